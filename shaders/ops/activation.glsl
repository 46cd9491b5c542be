// Activation functions, shared by the elementwise kernel and the matrix products.
//
// All but relu and tanh rest on a gate that rises from 0 to 1, with gate(x) = 1 - gate(-x). Its
// tail, gate(-size), is computed as a factor times exp(-rate), which keeps its relative accuracy.
// The polynomials are minimax fits to the relative error.

// The first values of the host's `Function`, where zero stands for none.
const uint IDENTITY = 0, RELU = 1, GELU = 2, GELU_TANH = 3, SILU = 4, SIGMOID = 5, TANH = 6;

const float LOG2_E = 1.44269504;

// The normal distribution's tail beyond `size`, over exp(-size^2 / 2).
vec4 normal_tail_factor(vec4 size) {
    vec4 t = 1.0 / (1.0 + 0.3125 * size);
    vec4 series = -0.004528066 + t * (0.14036344 + t * (-0.1358063 + t * 0.03532907));
    return t * (0.12466234 + t * (0.12490345 + t * (0.10967172 + t * (0.10540446 + t * series))));
}

// The tail's rate, times `unit`.
vec4 tail_rate(uint function, vec4 size, float unit) {
    if (function == GELU) return size * size * (0.5 * unit);
    if (function == GELU_TANH) return size * (1.59576912 * unit + 0.071354816 * unit * size * size);
    return size * unit;
}

vec4 tail_factor(uint function, vec4 size, vec4 decay) {
    return function == GELU ? normal_tail_factor(size) : 1.0 / (1.0 + decay);
}

// The built-in exponential's error grows with the rate, as that of the rate's own rounding does.
vec4 tail(uint function, vec4 size) {
    vec4 decay = exp2(tail_rate(function, size, -LOG2_E));
    return decay * tail_factor(function, size, decay);
}

// |x|, cut to where every tail is zero. NaN is cut too.
vec4 tail_size(uvec4 x) {
    return FLOATS(min(magnitude(x), TWO_TO(7)));
}

// The built-in overflows on some drivers, and loses small arguments on others.
uvec4 hyperbolic_tangent(uvec4 x) {
    vec4 size = FLOATS(min(magnitude(x), TWO_TO(4))), z = size * size;
    vec4 series = 0.13331486 + z * (-0.053743172 + z * (0.020649709 - z * 0.005716203));
    vec4 near_zero = size + size * z * (-0.33333284 + z * series);
    vec4 far = 1.0 - 2.0 / (1.0 + exp2(2.0 * LOG2_E * size));
    vec4 result = mix(far, near_zero, lessThan(size, vec4(0.625)));
    return mix(WORDS(result) | x & SIGN, x, outside(magnitude(x), TWO_TO(-12), INFINITY));
}

// max(x, 0), which keeps a NaN of either sign.
uvec4 rectify(uvec4 x) {
    return mix(uvec4(0), x, outside(x, SIGN, MINUS_INFINITY));
}

// Results that would be subnormal, or whose tail would be, may be zero.
uvec4 activate(uint function, uvec4 x) {
    if (function == IDENTITY) return x;
    if (function == RELU) return rectify(x);
    if (function == TANH) return hyperbolic_tangent(x);
    vec4 size = tail_size(x), rest = tail(function, size);
    if (function == SIGMOID) return keep_nan(x, WORDS(mix(1.0 - rest, rest, is_negative(x))));
    vec4 positive_part = intBitsToFloat(max(ivec4(x), 0));
    return keep_nan(x, WORDS(positive_part - size * rest) | x & SIGN);
}
