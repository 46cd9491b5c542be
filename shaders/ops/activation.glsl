// Activation functions, shared by the elementwise kernel and the matrix products.

// The first values of the host's `Function`.
const uint IDENTITY = 0, RELU = 1, GELU = 2, GELU_TANH = 3, SILU = 4, SIGMOID = 5, TANH = 6;

vec4 keep_nan(vec4 x, vec4 result) {
    return mix(result, x, is_nan(floatBitsToUint(x)));
}

// 1 - erf(x) for x >= 0, within 1.5e-7 (Abramowitz and Stegun, 7.1.26).
vec4 erf_complement(vec4 x) {
    vec4 t = 1.0 / (1.0 + 0.3275911 * x);
    vec4 series = 1.421413741 + t * (-1.453152027 + t * 1.061405429);
    return t * (0.254829592 + t * (-0.284496736 + t * series)) * exp(-x * x);
}

vec4 sigmoid(vec4 x) {
    return 1.0 / (1.0 + exp(-x));
}

// The built-in overflows on some drivers, and loses small arguments on others.
vec4 hyperbolic_tangent(vec4 x) {
    vec4 s = x * x;
    vec4 series = x + x * s * (-1.0 / 3.0 + s * (2.0 / 15.0 - s * (17.0 / 315.0)));
    return mix(2.0 * sigmoid(2.0 * x) - 1.0, series, lessThan(abs(x), vec4(0.2)));
}

vec4 activate(uint function, vec4 x) {
    if (function == IDENTITY) return x;
    // The gated functions are max(x, 0) - |x| * tail(|x|). Every tail is zero by 128, so the
    // bound changes nothing, except that infinity is not multiplied by zero.
    vec4 result = max(x, 0.0), size = min(abs(x), 128.0);
    switch (function) {
    case GELU: result -= size * 0.5 * erf_complement(size * 0.70710678); break;
    case GELU_TANH: result -= size * sigmoid(-size * (1.59576912 + 0.07135482 * size * size)); break;
    case SILU: result -= size * sigmoid(-size); break;
    case SIGMOID: result = sigmoid(x); break;
    case TANH: result = hyperbolic_tangent(x); break;
    }
    return keep_nan(x, result);
}
