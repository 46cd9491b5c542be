// sin and cos. Vulkan promises only 11 bits of the built-ins, and only up to pi.
//
// An angle is reduced to a number of quarter turns and a rest of at most pi / 4. The rest must keep
// its relative accuracy, since near a zero of the function it is the result.

// Cody and Waite's reduction: pi / 2 is taken off in parts, whose products with a count of up to
// 12 bits are exact.
const float MODERATE_ANGLE = 6400.0;

vec4 reduce_moderate(vec4 x, out ivec4 quarters) {
    vec4 n = nearest(x, 0.63661977, quarters);
    x = plus_product(plus_product(x, n, -1.57080078125), n, 4.453584551811218e-6);
    return plus_product(plus_product(x, n, 8.706138032721356e-10), n, -6.223372e-14);
}

// The bits of 1 / (2 pi), from 32 places before the point.
const uint TURNS_PER_RADIAN[8] = {0u,          0x28be60dbu, 0x9391054au, 0x7f09d5f4u,
                                  0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau};

// The 32 of those bits that start at `offset`, which is below 160, plus `word` words.
uvec4 turn_bits(uvec4 offset, uint word) {
    uvec4 first = uvec4(0), second = uvec4(0), shift = offset % 32;
    [[unroll]] for (uint i = 0; i < 5; i++) {
        first = mix(first, uvec4(TURNS_PER_RADIAN[word + i]), is(offset / 32, i));
        second = mix(second, uvec4(TURNS_PER_RADIAN[word + i + 1]), is(offset / 32, i));
    }
    return first << shift | second >> 1 >> 31 - shift;
}

// Payne and Hanek's reduction, for a large magnitude. The angle is an integer of 24 bits times a
// power of two. The bits of 1 / (2 pi) that would give whole turns are skipped, and the next 96
// give the fraction of a turn in 64-bit fixed point.
vec4 reduce_large(uvec4 size, out ivec4 quarters) {
    uvec4 digits = size % LEAST_NORMAL | LEAST_NORMAL, offset = (size >> 23) - 150 + 32;
    uvec4 high, low, third, unused, carry;
    umulExtended(digits, turn_bits(offset, 1), high, low);
    umulExtended(digits, turn_bits(offset, 2), third, unused);
    low = uaddCarry(low, third, carry);
    // The low word counts as signed from here on, so that the two never cancel.
    high += digits * turn_bits(offset, 0) + carry + (low >> 31);
    quarters = ivec4((high + (1u << 29)) >> 30);
    vec4 rest = vec4(ivec4(high) - (quarters << 30)) + vec4(ivec4(low)) * FLOATS(TWO_TO(-32));
    return rest * 1.46291808e-9; // 2 pi / 2^32
}

// The sine of so many quarter turns plus r.
uvec4 sine(uvec4 quarters, vec4 r) {
    vec4 z = r * r;
    vec4 odd = r + r * z * (-0.16666655 + z * (0.008332188 - z * 0.00019517995));
    vec4 even = 1.0 + z * (-0.5 + z * (0.041666646 + z * (-0.0013887301 + z * 2.4430663e-5)));
    return WORDS(mix(even, odd, is(quarters & 1u, 0))) ^ quarters << 30 & SIGN;
}

// For a finite x, which is either `large` or not.
uvec4 sine_or_cosine(uvec4 x, bool cosine, bool large) {
    uvec4 size = magnitude(x);
    ivec4 quarters;
    vec4 r = large ? reduce_large(size, quarters) : reduce_moderate(FLOATS(size), quarters);
    if (cosine) return sine(uvec4(quarters + 1), r);
    return mix(sine(uvec4(quarters), r), size, below(size, TWO_TO(-12))) ^ x & SIGN;
}
