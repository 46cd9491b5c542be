// exp, log and pow. Vulkan's `exp` may be off by 3 + 2|x| units in the last place, and its `log` by
// 2^-21, which near 1 is every digit. The polynomials here are minimax fits to the relative error.
//
// `precise` spreads to all that a value is computed from, within one function. So the small terms,
// which may as well be fused, have functions of their own.

// A constant's HIGH part has 12 bits, so that its product with another such number is exact.
const float LN_2 = 0.69314718, LN_2_HIGH = 0.693115234375, LN_2_LOW = 3.1946183e-5;

// Unlike +0, this changes no number that it is added to, so a compiler can leave the addition out.
const vec4 NOTHING = vec4(-0.0);

// a + b, which a compiler may not merge with the operations around it.
vec4 plus(vec4 a, vec4 b) {
    precise vec4 sum = a + b;
    return sum;
}

// e^(x + low), for |x| up to 2,000 and a small `low`.
Scaled scaled_exp(vec4 x, vec4 low) {
    ivec4 exponent;
    vec4 n = nearest(x + low, LOG2_E, exponent);
    vec4 r = plus(plus_product(x, n, -LN_2_HIGH), low - n * LN_2_LOW);
    vec4 series = 0.16666514 + r * (0.041666403 + r * (0.008369525 + r * 0.0013940621));
    return Scaled(1.0 + r * (1.0 + r * (0.5 + r * series)), exponent);
}

// Splits a `normalised` magnitude into (1 + f) * 2^exponent, with 1 + f between the roots of 1/2
// and 2, and returns f.
vec4 near_one(ivec4 size, out vec4 exponent) {
    const int ROOT_OF_HALF = 0x3f3504f3;
    ivec4 whole = ((size >> 1) - (ROOT_OF_HALF >> 1)) >> 22;
    exponent = vec4(whole);
    return plus(intBitsToFloat(size - (whole << 23)), vec4(-1));
}

vec4 logarithm(ivec4 size) {
    vec4 exponent, f = near_one(size, exponent);
    vec4 series = 0.14180832 + f * (-0.13128582 + f * (0.12884027 - f * 0.07862816));
    series = 0.33333316 + f * (-0.2500081 + f * (0.20002304 + f * (-0.16624546 + f * series)));
    vec4 small_terms = f * f * (f * series - 0.5) + exponent * LN_2_LOW;
    return plus_product(plus(f, small_terms), exponent, LN_2_HIGH);
}

// log2 x to about 18 bits, for a positive, normal x.
vec4 short_log2(vec4 x) {
    vec4 f = x - 1.0;
    vec4 series = 1.0 + f * (-0.5 + f * (1.0 / 3.0 + f * (-0.25 + f * (0.2 - f * (1.0 / 6.0)))));
    return mix(log2(x), LOG2_E * f * series, lessThan(abs(f), vec4(0.125)));
}

const float SLOPE = 2.8853901, SLOPE_HIGH = 2.8857421875, SLOPE_LOW = -3.521057e-4; // 2 / ln 2

// SLOPE * atanh(high + low), less SLOPE_HIGH * high.
vec4 atanh_terms(vec4 high, vec4 low) {
    vec4 s = high + low, z = s * s;
    vec4 series = 0.9617967 + z * (0.5770789 + z * (0.41192204 + z * 0.3366009));
    return s * z * series + (SLOPE_LOW * high + SLOPE * low);
}

// log2 to about 29 bits, as 12 leading bits and `low`. With s = f / (2 + f), the logarithm of 1 + f
// is 2 atanh(s), whose first term is kept exact and whose others are a hundredth of it.
vec4 long_log2(ivec4 size, out vec4 low) {
    vec4 exponent, f = near_one(size, exponent), f_high = leading(f);
    vec4 inverse = 1.0 / (2.0 + f), s = leading(f * inverse);
    vec4 left = plus_product(plus_product(f, s, -2.0), -s, f_high);
    vec4 terms = atanh_terms(s, plus_product(left, s, plus(f_high, -f)) * inverse);
    vec4 high = leading(exponent + SLOPE_HIGH * s + terms);
    low = plus(plus_product(plus(exponent, -high), s, SLOPE_HIGH), terms);
    return high;
}

// 2^r, less 1 + LN_2_HIGH * high, where r = high + low.
vec4 exp2_terms(vec4 r, vec4 high, vec4 low) {
    vec4 series = 0.0013333407 + r * (0.00015455991 + r * 1.5322303e-5);
    series = 0.2402265 + r * (0.05550411 + r * (0.009618078 + r * series));
    return r * r * series + (LN_2_LOW * high + LN_2 * low);
}

// 2^(x + low), for a small `low`. Its error before the last rounding is under half a unit in the
// last place, so a result that a float can hold is exact.
Scaled long_exp2(vec4 x, vec4 low) {
    ivec4 exponent;
    vec4 offset = plus(x, -nearest(x + low, 1.0, exponent));
    vec4 r = plus(offset, low);
    // With no bits below 2^-11, its product with LN_2_HIGH can be added to 1 exactly.
    precise vec4 high = r + 6144.0 - 6144.0, rest = offset - high + low;
    vec4 head = plus_product(vec4(1), high, LN_2_HIGH);
    return Scaled(plus(head, exp2_terms(r, high, rest)), exponent);
}

// y * log2 of a magnitude, as the result and a small `low`. The exponent multiplies the logarithm's
// error, so that must be longer than a float.
vec4 log2_of_power(ivec4 size, vec4 y, out vec4 low) {
    vec4 log_low, log_high = long_log2(size, log_low), y_high = leading(y);
    low = plus(y, -y_high) * log_high + y * log_low;
    precise vec4 high = y_high * log_high;
    return high;
}

// x^y from |x|^y. It is NaN where x is negative and finite, and y is no integer.
uvec4 with_sign_of_power(uvec4 size, uvec4 x, uvec4 y) {
    // All larger floats are even.
    vec4 halved = 0.5 * FLOATS(min(magnitude(y), TWO_TO(25))), parity = halved - floor(halved);
    bvec4 odd = equal(parity, vec4(0.5));
    bvec4 even = both(equal(parity, vec4(0)), not(is_tiny(y, TWO_TO(0))));
    bvec4 is_real = either(either(odd, even), outside(x, SIGN + 1, MINUS_INFINITY - 1));
    return mix(uvec4(NAN), size | mix(uvec4(0), x & SIGN, odd), is_real);
}

// As C's `pow`, for any values.
uvec4 power(uvec4 x, uvec4 y) {
    // The result saturates well before either bound, unless the base is 1.
    vec4 low, high = log2_of_power(normalised(x), bounded(y, TWO_TO(40)), low);
    Scaled parts = long_exp2(bounded(WORDS(high), TWO_TO(8)), bounded(WORDS(low), TWO_TO(0)));
    uvec4 limit = mix(uvec4(0), uvec4(INFINITY), equal(is_zero(x), is_negative(y)));
    uvec4 size = compose(parts.fraction, parts.exponent);
    size = mix(size, limit, either(is_zero(x), is_infinite(x)));
    uvec4 result = keep_nan(x, keep_nan(y, with_sign_of_power(size, x, y)));
    return mix(result, uvec4(TWO_TO(0)), either(is(x, TWO_TO(0)), is_zero(y)));
}
