// The elementwise functions, on words. Where GLSL leaves a result undefined, these give the one
// that C and Rust do. docs/ops.md states their accuracy, and tests/ops/accuracy.rs holds them to
// it.

#include "activation.glsl"
#include "arithmetic.glsl"
#include "exponential.glsl"
#include "trigonometry.glsl"

// A module has one family of functions, since a driver takes longer to specialise a larger one.
#define ARITHMETIC 0
#define TRANSCENDENTAL 1
#define GATE 2

// The rest of the host's `Function`.
const uint NEG = 7, ABS = 8, RECIP = 9, SQRT = 10, RSQRT = 11, EXP = 12, LOG = 13, SIN = 14,
           COS = 15, ERF = 16, FLOOR = 17, CEIL = 18, ROUND = 19, ADD = 20, SUB = 21, MUL = 22,
           DIV = 23, MINIMUM = 24, MAXIMUM = 25, POW = 26;

// erf(x) / x, for |x| below 1.
vec4 erf_series(vec4 size) {
    vec4 z = size * size;
    vec4 series = -0.026666006 + z * (0.0048323176 + z * (-0.00048879813 - z * 2.4412424e-5));
    return 1.1283791 + z * (-0.37612227 + z * (0.11279081 + z * series));
}

// erf(x), unless x is NaN or tiny.
uvec4 error_function(uvec4 x) {
    vec4 size = tail_size(x), far = 1.0 - 2.0 * tail(GELU, size * 1.41421356);
    return WORDS(mix(far, size * erf_series(size), lessThan(size, vec4(1)))) | x & SIGN;
}

// A gate as in `activate`, with a tail that is accurate however small it is. `value` is the same as
// a plain float, which may have been flushed to zero.
Scaled accurate_gate(uint function, uvec4 x, out vec4 value) {
    vec4 size = FLOATS(min(magnitude(x), function >= SILU ? TWO_TO(7) : TWO_TO(4)));
    // The square's rounding would cost gelu up to 100 units in the last place.
    vec4 high = function == GELU ? leading(size) : size;
    vec4 low = function == GELU ? 0.5 * (high - size) * (size + high) : NOTHING;
    Scaled decay = scaled_exp(tail_rate(function, high, -1.0), low);
    vec4 weight = FLOATS(uvec4(max(127 + decay.exponent, 0)) << 23);
    vec4 rest = decay.fraction * tail_factor(function, size, decay.fraction * weight);
    bvec4 negative = is_negative(x);
    value = mix(1.0 - rest * weight, rest * weight, negative);
    return Scaled(mix(value, rest, negative), mix(ivec4(0), decay.exponent, negative));
}

uvec4 gated(uint function, uvec4 x) {
    vec4 unused;
    Scaled gate = accurate_gate(function, x, unused);
    if (function == SIGMOID) return keep_nan(x, compose(gate.fraction, gate.exponent));
    Scaled factor = decompose(min(x, SIGN | TWO_TO(7)));
    uvec4 size = compose(gate.fraction * factor.fraction, gate.exponent + factor.exponent);
    return keep_nan(x, size | x & SIGN);
}

uvec4 to_whole(uint function, uvec4 x) {
    // A subnormal rounds as the least normal number does, which no device flushes.
    vec4 value = FLOATS(mix(x, x | LEAST_NORMAL, is_tiny(x, LEAST_NORMAL)));
    value = function == FLOOR ? floor(value) : function == CEIL ? ceil(value) : roundEven(value);
    return mix(x, WORDS(value) | x & SIGN, below(magnitude(x), TWO_TO(23)));
}

// Integers that sort as the floats do, with -0 below +0.
ivec4 sort_keys(uvec4 x) {
    return ivec4(mix(x, x ^ ~SIGN, is_negative(x)));
}

uvec4 extreme(uvec4 x, uvec4 y, bool greatest) {
    bvec4 y_is_greater = lessThan(sort_keys(x), sort_keys(y));
    return keep_nan(x, keep_nan(y, greatest ? mix(x, y, y_is_greater) : mix(y, x, y_is_greater)));
}

uvec4 ordinary_quotient(uvec4 x, uvec4 y, bool is_narrow, out bvec4 rare) {
    if (is_narrow) {
        uvec4 result = WORDS(FLOATS(x) / FLOATS(y));
        rare = is_suspect(OPAQUE(result));
        return result;
    }
    rare = not(can_divide(x, y));
    return WORDS(divide(abs(FLOATS(x)), abs(FLOATS(y)))) | (x ^ y) & SIGN;
}

uvec4 ordinary_power(uvec4 x, uvec4 y, bool is_narrow, out bvec4 rare) {
    vec4 low, high;
    if (is_narrow) high = FLOATS(y) * short_log2(abs(FLOATS(x)));
    else high = log2_of_power(ivec4(magnitude(x)), FLOATS(y), low);
    uvec4 result = is_narrow ? WORDS(exp2(high)) : compose_normal(long_exp2(high, low));
    rare = either(is_suspect(x), above(magnitude(OPAQUE(WORDS(high))), WORDS(120.0)));
    IF_RARE(is_negative(x)) result = with_sign_of_power(result, x, y);
    return result;
}

uvec4 ordinary_gated(uint function, uint type, uvec4 x, out bvec4 rare) {
    if (type != F32) {
        uvec4 result = activate(function, x);
        // An f16 has no room for a result whose tail is near the subnormals.
        rare = type == F16 ? bvec4(false) : below(result << 1, TWO_TO(-100) << 1);
        return result;
    }
    vec4 gate;
    accurate_gate(function, x, gate);
    uvec4 result = WORDS(function == SIGMOID ? gate : gate * FLOATS(x));
    rare = function == SIGMOID ? either(is_suspect(result), is_nan(x)) : is_suspect(result);
    return result;
}

// The result for ordinary values. Where it sets `rare`, `rare_function` must give the result.
//
// A result that is about to be rounded to a 16-bit `type` comes from the built-in functions where
// they are accurate enough. Twice the elements pass through memory in the same time, so there is
// less to spend on each.
uvec4 ordinary_function(uint function, uint type, uvec4 x, uvec4 y, out bvec4 rare) {
    vec4 a = FLOATS(x), b = FLOATS(y);
    bool is_narrow = type != F32;
    rare = bvec4(false);
    switch (function) {
#if FAMILY == ARITHMETIC
    case RELU: return rectify(x);
    case NEG: return x ^ SIGN;
    case ABS: return magnitude(x);
    case FLOOR:
    case CEIL:
    case ROUND: return to_whole(function, x);
    case MINIMUM:
    case MAXIMUM: return extreme(x, y, function == MAXIMUM);
    // No f16 is subnormal as an f32, and neither is the sum or product of two.
    case ADD:
    case SUB:
        if (type != F16) rare = is_small_sum(x, y);
        return WORDS(function == ADD ? a + b : a - b);
    case MUL:
        if (type != F16) rare = either(is_tiny(x, TWO_TO(-63)), is_tiny(y, TWO_TO(-63)));
        return WORDS(a * b);
    case DIV: return ordinary_quotient(x, y, is_narrow, rare);
    case RECIP: return ordinary_quotient(uvec4(TWO_TO(0)), x, is_narrow, rare);
    case SQRT:
    case RSQRT:
        rare = outside(x, TWO_TO(-63), TWO_TO(63));
        return WORDS(function == RSQRT ? inversesqrt(a) : is_narrow ? sqrt(a) : square_root(a));
#elif FAMILY == TRANSCENDENTAL
    case EXP:
        rare = above(magnitude(x), WORDS(87.0));
        return is_narrow ? WORDS(exp(a)) : compose_normal(scaled_exp(a, NOTHING));
    case LOG:
        rare = outside(x, LEAST_NORMAL, INFINITY - 1);
        return WORDS(is_narrow ? LN_2 * short_log2(a) : logarithm(ivec4(x)));
    case SIN:
    case COS:
        rare = above(magnitude(x), WORDS(MODERATE_ANGLE));
        return sine_or_cosine(x, function == COS, false);
    case POW: return ordinary_power(x, y, is_narrow, rare);
#else
    case TANH: return hyperbolic_tangent(x);
    case ERF:
        rare = is_suspect(x);
        return error_function(x);
    default: return ordinary_gated(function, type, x, rare);
#endif
    }
    return x;
}

// The result where `ordinary_function` has set `rare`.
uvec4 rare_function(uint function, uvec4 x, uvec4 y) {
    switch (function) {
#if FAMILY == ARITHMETIC
    case ADD: return small_sum(x, y);
    case SUB: return small_sum(x, y ^ SIGN);
    case MUL: return product(x, y);
    case DIV: return quotient(x, y);
    case RECIP: return quotient(uvec4(TWO_TO(0)), x);
    case SQRT: return root(x, false);
    case RSQRT: return root(x, true);
#elif FAMILY == TRANSCENDENTAL
    case EXP: {
        Scaled parts = scaled_exp(bounded(x, TWO_TO(7)), NOTHING);
        return keep_nan(x, compose(parts.fraction, parts.exponent));
    }
    case LOG:
        return on_positives(x, WORDS(logarithm(normalised(x))), uvec4(MINUS_INFINITY), INFINITY);
    case SIN:
    case COS: return mix(uvec4(NAN), sine_or_cosine(x, function == COS, true), is_finite(x));
    case POW: return power(x, y);
#else
    case ERF:
        return mix(product(x, WORDS(erf_series(vec4(0)))), TWO_TO(0) | x & SIGN, is_infinite(x));
    default: return gated(function, x);
#endif
    }
    return x;
}

// Rare elements are taken one at a time. Four at once would need more registers, and so leave room
// for fewer invocations even when there is no rare element.
uvec4 float_function(uint function, uint type, uvec4 x, uvec4 y) {
    bvec4 rare;
    uvec4 result = ordinary_function(function, type, x, y, rare);
    IF_RARE(rare) {
        [[dont_unroll]] for (uint i = 0; i < 4; i++) {
            if (rare.x) result.x = rare_function(function, x.xxxx, y.xxxx).x;
            x = x.yzwx, y = y.yzwx, rare = rare.yzwx, result = result.yzwx;
        }
    }
    return result;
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
    if (IS_FLOAT(to)) return WORDS(from == I32 ? vec4(ivec4(words)) : vec4(words));
    uvec4 size = mix(magnitude(words), uvec4(0), is_nan(words));
    uvec4 cut = mix(uvec4(~0u), uvec4(FLOATS(size)), below(size, TWO_TO(32)));
    if (to == U32) return mix(cut, uvec4(0), is_negative(words));
    return mix(min(cut, ~SIGN), -min(cut, SIGN), is_negative(words));
}
