// Arithmetic with the results of IEEE 754 on any device.
//
// The functions on floats are for moderate magnitudes, and those on words are for any values.
// `precise` stops a compiler from simplifying the expressions that recover a rounding error, which
// are zero in exact arithmetic.

// x - a * b, without a rounding error, where the two nearly cancel.
vec4 remainder(vec4 x, vec4 a, vec4 b) {
    vec4 a_high = leading(a), b_high = leading(b);
    precise vec4 a_low = a - a_high, b_low = b - b_high;
    x = plus_product(plus_product(x, -a_high, b_high), -a_high, b_low);
    return plus_product(plus_product(x, -a_low, b_high), -a_low, b_low);
}

// A correction is made a little smaller, so that its own error never spoils a right estimate.
const float DAMPING = 0.999999;

// Vulkan lets a division be off by 2.5 units in the last place, so that 21 / 7 need not be 3. One
// correction by the remainder removes that error.
vec4 divide(vec4 x, vec4 y) {
    vec4 estimate = x / y;
    return plus_product(estimate, remainder(x, estimate, y), DAMPING / y);
}

// Whether `divide` can be trusted with these.
bvec4 can_divide(uvec4 x, uvec4 y) {
    const uint LEAST = TWO_TO(-40), MOST = TWO_TO(40);
    bvec4 extreme = either(is_tiny(x, LEAST), above(magnitude(x), MOST));
    return not(either(extreme, outside(magnitude(y), LEAST, MOST)));
}

// Corrected as in `divide`.
vec4 square_root(vec4 x) {
    vec4 estimate = sqrt(x);
    return plus_product(estimate, remainder(x, estimate, estimate), 0.5 * DAMPING * inversesqrt(x));
}

// The integer nearest to x * factor, which is below 2^22, as a float and as `whole`. Adding a
// number whose last place is 1 rounds it, and is faster on a GPU than `round` and a conversion.
vec4 nearest(vec4 x, float factor, out ivec4 whole) {
    const float SHIFTER = 12582912.0; // 1.5 * 2^23
    vec4 shifted = plus_product(vec4(SHIFTER), x, factor);
    precise vec4 rounded = shifted - SHIFTER;
    whole = ivec4(WORDS(shifted) - WORDS(SHIFTER));
    return rounded;
}

// Whether both are below 2^-63, whose word is a single bit, and not both zero. Any larger sum loses
// a subnormal in its rounding anyway.
bvec4 is_small_sum(uvec4 x, uvec4 y) {
    return is_tiny(x | y, TWO_TO(-63));
}

uvec4 small_sum(uvec4 x, uvec4 y) {
    return times_two_to(WORDS(FLOATS(times_two_to(x, 64)) + FLOATS(times_two_to(y, 64))), -64);
}

// Puts in the sign, and the results that a zero, an infinity or a NaN among the operands decides.
uvec4 with_limits(uvec4 size, bvec4 zero, bvec4 infinite, uvec4 x, uvec4 y) {
    size = mix(mix(size, uvec4(0), zero), uvec4(INFINITY), infinite);
    return keep_nan(x, keep_nan(y, mix(size | (x ^ y) & SIGN, uvec4(NAN), both(zero, infinite))));
}

uvec4 product(uvec4 x, uvec4 y) {
    Scaled a = decompose(x), b = decompose(y);
    uvec4 size = compose(a.fraction * b.fraction, a.exponent + b.exponent);
    bvec4 zero = either(is_zero(x), is_zero(y)), infinite = either(is_infinite(x), is_infinite(y));
    return with_limits(size, zero, infinite, x, y);
}

uvec4 quotient(uvec4 x, uvec4 y) {
    Scaled a = decompose(x), b = decompose(y);
    uvec4 size = compose(divide(a.fraction, b.fraction), a.exponent - b.exponent);
    bvec4 zero = either(is_zero(x), is_infinite(y)), infinite = either(is_infinite(x), is_zero(y));
    return with_limits(size, zero, infinite, x, y);
}

// The result of a function of positive numbers, given its values at zero and at infinity.
uvec4 on_positives(uvec4 x, uvec4 result, uvec4 at_zero, uint at_infinity) {
    result = mix(mix(result, uvec4(at_infinity), is(x, INFINITY)), uvec4(NAN), above(x, INFINITY));
    return mix(result, at_zero, is_zero(x));
}

// The square root, or its inverse.
uvec4 root(uvec4 x, bool inverted) {
    Scaled a = decompose(x);
    vec4 fraction = FLOATS(WORDS(a.fraction) + (uvec4(a.exponent & 1) << 23));
    uvec4 halved = uvec4(a.exponent >> 1) << 23;
    if (inverted) return on_positives(x, WORDS(inversesqrt(fraction)) - halved, x | INFINITY, 0);
    return on_positives(x, WORDS(square_root(fraction)) + halved, x, INFINITY);
}
