// The functions on f32, f16 and bf16 that round. Where GLSL leaves a result undefined, these give
// the one that C and Rust do. docs/ops.md states their accuracy, and tests/ops/accuracy.rs holds
// them to it.
//
// A result that is about to be rounded to a 16-bit type comes from the built-in functions where
// they are accurate enough. Twice the elements pass through memory in the same time, so there is
// less to spend on each.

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

// A subnormal rounds as the least normal number does, which no device flushes.
vec4 before_rounding(uvec4 x) {
    return FLOATS(mix(x, x | LEAST_NORMAL, is_tiny(x, LEAST_NORMAL)));
}

uvec4 after_rounding(uvec4 x, vec4 whole) {
    return mix(x, WORDS(whole) | x & SIGN, below(magnitude(x), TWO_TO(23)));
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

// Returns `ordinary`, but where `rare` is then set, `exact`: an expression of `a` and `b`, which
// stand for x and y.
//
// Rare elements are taken one at a time. Four at once would need more registers, and so leave room
// for fewer invocations even when there is no rare element.
#define RETURN(x, y, ordinary, exact)                                                          \
    uvec4 result = ordinary;                                                                   \
    IF_RARE(rare) {                                                                            \
        uvec4 xs = x, ys = y;                                                                  \
        [[dont_unroll]] for (uint i = 0; i < 4; i++) {                                         \
            uvec4 a = xs.xxxx, b = ys.xxxx;                                                    \
            if (rare.x) result.x = (exact).x;                                                  \
            xs = xs.yzwx, ys = ys.yzwx, rare = rare.yzwx, result = result.yzwx;                \
        }                                                                                      \
    }                                                                                          \
    return result;

UNARY(uvec4, float_floor) { return after_rounding(x, floor(before_rounding(x))); }
UNARY(uvec4, float_ceil) { return after_rounding(x, ceil(before_rounding(x))); }
UNARY(uvec4, float_round) { return after_rounding(x, roundEven(before_rounding(x))); }
UNARY(uvec4, float_tanh) { return hyperbolic_tangent(x); }

// No f16 is subnormal as an f32, and neither is the sum or product of two.
BINARY(uvec4, float_add) {
    bvec4 rare = both(bvec4(type != F16), is_small_sum(x, y));
    RETURN(x, y, WORDS(FLOATS(x) + FLOATS(y)), small_sum(a, b))
}

BINARY(uvec4, float_sub) {
    bvec4 rare = both(bvec4(type != F16), is_small_sum(x, y));
    RETURN(x, y, WORDS(FLOATS(x) - FLOATS(y)), small_sum(a, b ^ SIGN))
}

BINARY(uvec4, float_mul) {
    bvec4 rare = both(bvec4(type != F16), either(is_tiny(x, TWO_TO(-63)), is_tiny(y, TWO_TO(-63))));
    RETURN(x, y, WORDS(FLOATS(x) * FLOATS(y)), product(a, b))
}

BINARY(uvec4, float_div) {
    bvec4 rare;
    RETURN(x, y, ordinary_quotient(x, y, type != F32, rare), quotient(a, b))
}

UNARY(uvec4, float_recip) { return float_div(type, uvec4(TWO_TO(0)), x); }

UNARY(uvec4, float_sqrt) {
    bvec4 rare = outside(x, TWO_TO(-63), TWO_TO(63));
    RETURN(x, x, WORDS(type == F32 ? square_root(FLOATS(x)) : sqrt(FLOATS(x))), root(a, false))
}

UNARY(uvec4, float_rsqrt) {
    bvec4 rare = outside(x, TWO_TO(-63), TWO_TO(63));
    RETURN(x, x, WORDS(inversesqrt(FLOATS(x))), root(a, true))
}

uvec4 extreme_exp(uvec4 x) {
    Scaled parts = scaled_exp(bounded(x, TWO_TO(7)), NOTHING);
    return keep_nan(x, compose(parts.fraction, parts.exponent));
}

UNARY(uvec4, float_exp) {
    bvec4 rare = above(magnitude(x), WORDS(87.0));
    vec4 value = FLOATS(x);
    RETURN(x, x, type == F32 ? compose_normal(scaled_exp(value, NOTHING)) : WORDS(exp(value)),
           extreme_exp(a))
}

UNARY(uvec4, float_log) {
    bvec4 rare = outside(x, LEAST_NORMAL, INFINITY - 1);
    RETURN(x, x, WORDS(type == F32 ? logarithm(ivec4(x)) : LN_2 * short_log2(FLOATS(x))),
           on_positives(a, WORDS(logarithm(normalised(a))), uvec4(MINUS_INFINITY), INFINITY))
}

BINARY(uvec4, float_pow) {
    bvec4 rare;
    RETURN(x, y, ordinary_power(x, y, type != F32, rare), power(a, b))
}

uvec4 of_any_angle(uvec4 x, bool cosine) {
    bvec4 rare = above(magnitude(x), WORDS(MODERATE_ANGLE));
    RETURN(x, x, sine_or_cosine(x, cosine, false),
           mix(uvec4(NAN), sine_or_cosine(a, cosine, true), is_finite(a)))
}

UNARY(uvec4, float_sin) { return of_any_angle(x, false); }
UNARY(uvec4, float_cos) { return of_any_angle(x, true); }

UNARY(uvec4, float_erf) {
    bvec4 rare = is_suspect(x);
    RETURN(x, x, error_function(x),
           mix(product(a, WORDS(erf_series(vec4(0)))), TWO_TO(0) | a & SIGN, is_infinite(a)))
}

uvec4 gate_function(uint function, uint type, uvec4 x) {
    bvec4 rare;
    RETURN(x, x, ordinary_gated(function, type, x, rare), gated(function, a))
}

UNARY(uvec4, float_gelu) { return gate_function(GELU, type, x); }
UNARY(uvec4, float_gelu_tanh) { return gate_function(GELU_TANH, type, x); }
UNARY(uvec4, float_silu) { return gate_function(SILU, type, x); }
UNARY(uvec4, float_sigmoid) { return gate_function(SIGMOID, type, x); }
