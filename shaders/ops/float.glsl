// The parts of an f32, as integers.
//
// A driver may flush subnormals to zero, and may compile as if no float were ever infinite, NaN or
// a negative zero. So the kernels recognise and make those values as words, with integer
// operations, and leave only ordinary values to the floating-point unit.

const uint SIGN = 0x80000000u, INFINITY = 0x7f800000u, NAN = 0x7fc00000u;
const uint MINUS_INFINITY = SIGN | INFINITY, LEAST_NORMAL = 0x00800000u;

#define FLOATS uintBitsToFloat
#define WORDS floatBitsToUint
// The word of 2^n, for n from -126 to 127.
#define TWO_TO(n) (uint(127 + (n)) << 23)

// A branch that ordinary values never take, and so must not pay for.
#define IF_RARE(condition) [[dont_flatten]] if (any(condition))

bvec4 below(uvec4 a, uint end) {
    return lessThan(a, uvec4(end));
}

bvec4 above(uvec4 a, uint last) {
    return greaterThan(a, uvec4(last));
}

bvec4 is(uvec4 a, uint word) {
    return equal(a, uvec4(word));
}

bvec4 either(bvec4 a, bvec4 b) {
    return mix(a, bvec4(true), b);
}

bvec4 both(bvec4 a, bvec4 b) {
    return mix(bvec4(false), a, b);
}

// Magnitudes sort as unsigned integers, with NaN above infinity.
uvec4 magnitude(uvec4 words) {
    return words & ~SIGN;
}

bvec4 is_negative(uvec4 words) {
    return above(words, ~SIGN);
}

bvec4 is_zero(uvec4 words) {
    return is(magnitude(words), 0);
}

bvec4 is_finite(uvec4 words) {
    return below(magnitude(words), INFINITY);
}

bvec4 is_infinite(uvec4 words) {
    return is(magnitude(words), INFINITY);
}

bvec4 is_nan(uvec4 words) {
    return above(magnitude(words), INFINITY);
}

// Whether the magnitude is below `end`, but not zero.
bvec4 is_tiny(uvec4 words, uint end) {
    return below(magnitude(words) - 1, end - 1);
}

// Whether the words are outside the range from `first` to `last`.
bvec4 outside(uvec4 words, uint first, uint last) {
    return above(words - first, last - first);
}

// The word of a result that may have overflowed. A compiler that assumes finite floats may drop a
// test of those bits, unless it cannot tell where they came from. The grid always has one layer.
#define OPAQUE(word) ((word) ^ (gl_NumWorkGroups.z - 1))

// Whether a result is zero, tiny, infinite or NaN, as it is when the floating-point unit has
// flushed a subnormal that mattered, or has met a value for which Vulkan leaves the result open.
bvec4 is_suspect(uvec4 result) {
    return outside(result << 1, TWO_TO(-100) << 1, (INFINITY - 1) << 1);
}

uvec4 keep_nan(uvec4 x, uvec4 result) {
    return mix(result, x, is_nan(x));
}

// x, with its magnitude cut to that of the word `most`. NaN is cut too.
vec4 bounded(uvec4 x, uint most) {
    return FLOATS(min(magnitude(x), most) | x & SIGN);
}

// The leading 12 bits. The product of two such numbers is exact, as are those with what is left
// over, which stands in for the fused multiply-add that Vulkan does not promise.
vec4 leading(vec4 x) {
    return FLOATS(WORDS(x) & 0xfffff000u);
}

// Whether the driver is known to leave a chain of `fma` calls as it is written.
layout(constant_id = 98) const bool KEEPS_FMA = false;

// c + a * b, where the product is exact and the sum must not be rearranged. Fused or not, the
// result is the same. But only the two separate operations can be marked `precise`.
vec4 plus_product(vec4 c, vec4 a, vec4 b) {
    if (KEEPS_FMA) return fma(a, b, c);
    precise vec4 result = c + a * b;
    return result;
}

vec4 plus_product(vec4 c, vec4 a, float b) {
    return plus_product(c, a, vec4(b));
}

// The magnitude as if exponents had no lower bound: a subnormal gets a leading 1, and an exponent
// field that is negative. Zero comes out as 2^-276.
ivec4 normalised(uvec4 words) {
    uvec4 size = magnitude(words);
    return ivec4(mix(size, WORDS(vec4(size)) - (149u << 23), below(size, LEAST_NORMAL)));
}

// fraction * 2^exponent, for values that may be outside the range of normal floats.
struct Scaled {
    vec4 fraction;
    ivec4 exponent;
};

// The magnitude, with a fraction in [1, 2). Infinity comes out as 2^128.
Scaled decompose(uvec4 words) {
    ivec4 size = normalised(words);
    return Scaled(FLOATS(uvec4(size) % LEAST_NORMAL | TWO_TO(0)), (size >> 23) - 127);
}

// The nearest float, which may be subnormal or infinite. The fraction is positive and normal.
uvec4 compose(vec4 fraction, ivec4 exponent) {
    uvec4 words = WORDS(fraction), digits = words % LEAST_NORMAL | LEAST_NORMAL;
    ivec4 biased = ivec4(words >> 23) + exponent;
    uvec4 shift = uvec4(clamp(1 - biased, 1, 25));
    uvec4 nearest_even = (digits + (uvec4(1) << shift - 1) - 1 + (digits >> shift & 1u)) >> shift;
    uvec4 result = mix(words + (uvec4(exponent) << 23), nearest_even, lessThan(biased, ivec4(1)));
    return mix(result, uvec4(INFINITY), greaterThan(biased, ivec4(254)));
}

// The same, for a result that is known to be normal.
uvec4 compose_normal(Scaled x) {
    return WORDS(x.fraction) + (uvec4(x.exponent) << 23);
}

// x * 2^n, for any x.
uvec4 times_two_to(uvec4 x, int n) {
    Scaled parts = decompose(x);
    uvec4 result = compose(parts.fraction, parts.exponent + n) | x & SIGN;
    return mix(x, result, is_tiny(x, INFINITY));
}
