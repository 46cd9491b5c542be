// The elementwise functions. Where GLSL leaves a result undefined, these give the one that C and
// Rust do.

#include "activation.glsl"

// The rest of the host's `Function`.
const uint NEG = 7, ABS = 8, RECIP = 9, SQRT = 10, RSQRT = 11, EXP = 12, LOG = 13, SIN = 14,
           COS = 15, ERF = 16, FLOOR = 17, CEIL = 18, ROUND = 19, ADD = 20, SUB = 21, MUL = 22,
           DIV = 23, MINIMUM = 24, MAXIMUM = 25, POW = 26;

// The result of a function of non-negative numbers, given its limits at both ends.
vec4 on_positives(vec4 x, vec4 result, float at_zero, float at_infinity) {
    result = mix(result, vec4(at_zero), equal(x, vec4(0)));
    result = mix(result, vec4(at_infinity), equal(floatBitsToUint(x), uvec4(INFINITY_BITS)));
    return keep_nan(x, mix(result, vec4(NAN), lessThan(x, vec4(0))));
}

// sin(x + half_turns * pi). Vulkan promises only 11 bits of the built-in, and only up to pi.
vec4 sine(vec4 x, float half_turns) {
    vec4 n = roundEven(x * 0.318309886 + half_turns), k = n - half_turns;
    // Pi in parts whose products with k are exact up to about 2^13.
    precise vec4 r = x - k * 3.140625 - k * 9.675025940e-4 - k * 1.509957990e-7;
    r = clamp(r, -1.6, 1.6);
    vec4 s = r * r;
    vec4 tail = -1.0 / 5040.0 + s * (1.0 / 362880.0 - s * (1.0 / 39916800.0));
    r += r * s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * tail));
    r = mix(r, -r, notEqual(fract(n * 0.5), vec4(0)));
    return mix(vec4(NAN), r, below(floatBitsToUint(x) & ~SIGN, INFINITY_BITS));
}

vec4 error_function(vec4 x) {
    vec4 s = x * x;
    vec4 series = 1.128379167 * x * (1.0 + s * (-1.0 / 3.0 + s * (0.1 - s * (1.0 / 42.0))));
    vec4 result = sign(x) * (1.0 - erf_complement(min(abs(x), 8.0)));
    return keep_nan(x, mix(result, series, lessThan(abs(x), vec4(0.25))));
}

vec4 power(vec4 x, vec4 y) {
    vec4 size = abs(x);
    vec4 result = exp2(y * on_positives(size, log2(size), -INFINITY, INFINITY));
    result = mix(result, vec4(1), equal(size, vec4(1)));
    vec4 negative = mix(result, -result, equal(fract(y * 0.5), vec4(0.5)));
    vec4 root = mix(vec4(NAN), result, equal(floatBitsToUint(size), uvec4(INFINITY_BITS)));
    negative = mix(root, negative, equal(y, floor(y)));
    result = keep_nan(x, keep_nan(y, mix(result, negative, lessThan(x, vec4(0)))));
    result = mix(result, vec4(1), equal(floatBitsToUint(x), floatBitsToUint(vec4(1))));
    return mix(result, vec4(1), equal(floatBitsToUint(y) & ~SIGN, uvec4(0)));
}

vec4 float_function(uint function, vec4 x, vec4 y) {
    switch (function) {
    case NEG: return -x;
    case ABS: return abs(x);
    case RECIP: return 1.0 / x;
    case SQRT: return on_positives(x, sqrt(x), 0.0, INFINITY);
    case RSQRT: return on_positives(x, inversesqrt(x), INFINITY, 0.0);
    case EXP: return keep_nan(x, exp(x));
    case LOG: return on_positives(x, log(x), -INFINITY, INFINITY);
    case SIN:
    case COS: return sine(x, function == COS ? 0.5 : 0.0);
    case ERF: return error_function(x);
    case FLOOR: return floor(x);
    case CEIL: return ceil(x);
    case ROUND: return roundEven(x);
    case ADD: return x + y;
    case SUB: return x - y;
    case MUL: return x * y;
    case DIV: return x / y;
    case MINIMUM: return keep_nan(x, keep_nan(y, min(x, y)));
    case MAXIMUM: return keep_nan(x, keep_nan(y, max(x, y)));
    case POW: return power(x, y);
    default: return activate(function, x);
    }
}

uvec4 negate_where(uvec4 x, uvec4 sign_bit) {
    return mix(-x, x, below(sign_bit, SIGN));
}

// Arithmetic wraps, and a division by zero gives zero.
uvec4 integer_function(uint function, bool is_signed, uvec4 x, uvec4 y) {
    uint sign = is_signed ? SIGN : 0;
    uvec4 size_x = negate_where(x, x & sign), size_y = negate_where(y, y & sign);
    switch (function) {
    case RELU: return max(x ^ sign, sign) ^ sign;
    case NEG: return -x;
    case ABS: return size_x;
    case ADD: return x + y;
    case SUB: return x - y;
    case MUL: return x * y;
    case DIV: return negate_where(size_x / max(size_y, 1u) * min(size_y, 1u), (x ^ y) & sign);
    case MINIMUM: return min(x ^ sign, y ^ sign) ^ sign;
    case MAXIMUM: return max(x ^ sign, y ^ sign) ^ sign;
    default: return x;
    }
}

// As Rust's `as`: a float is cut toward zero and saturates, and NaN becomes zero.
uvec4 convert(uint from, uint to, uvec4 words) {
    if (IS_FLOAT(from) == IS_FLOAT(to)) return words;
    if (IS_FLOAT(to)) return floatBitsToUint(from == I32 ? vec4(ivec4(words)) : vec4(words));
    vec4 x = uintBitsToFloat(mix(words, uvec4(0), is_nan(words)));
    uvec4 cut = to == I32 ? uvec4(ivec4(max(x, -2147483648.0))) : uvec4(max(x, 0.0));
    bvec4 fits = lessThan(x, vec4(to == I32 ? 2147483648.0 : 4294967296.0));
    return mix(uvec4(to == I32 ? ~SIGN : ~0u), cut, fits);
}
