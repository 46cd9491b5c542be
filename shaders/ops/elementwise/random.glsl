// Random numbers from an element's index, x, and a seed, y. Every step is an integer operation or
// an exact conversion, so each device gives the same bits.

// Philox2x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011).
void philox(inout uvec4 first, inout uvec4 second, uvec4 key) {
    [[unroll]] for (uint i = 0; i < 10; i++) {
        uvec4 high, low;
        umulExtended(first, uvec4(0xd256d193u), high, low);
        first = high ^ key ^ second;
        second = low;
        key += 0x9e3779b9u;
    }
}

// It takes as many bits as the type has digits, so that none rounds up to 1.
BINARY(uvec4, float_uniform) {
    uvec4 bits = x, unused = uvec4(0);
    philox(bits, unused, y);
    int digits = type == F32 ? 24 : type == F16 ? 11 : 8;
    return WORDS(vec4(bits >> 32 - digits) * FLOATS(TWO_TO(-digits)));
}

u64vec4 double_uniform(const uint type, const uvec4 x, const uvec4 y) {
    uvec4 high = x, low = uvec4(0);
    philox(high, low, y);
    return doubleBitsToUint64(dvec4(high) * two_to(-32) + dvec4(low >> 11) * two_to(-53));
}

// Below, "Qn" is a fixed-point number with n bits after the point. This multiplies by one in Q32.
uvec4 times_fraction(uvec4 x, uvec4 fraction) {
    uvec4 high, low;
    umulExtended(x, fraction, high, low);
    return high;
}

// -ln u in Q27, for u in Q32 that is not zero. Powers of two, and then the second, fourth and
// eighth roots of two, bring u near 1, where the series is short.
uvec4 minus_log(uvec4 u) {
    const uint LN_2_Q27 = 93032640;
    const uvec3 INVERSE_ROOTS = uvec3(3037000499u, 3611622602u, 3938502375u);
    const uvec3 ROOTS_LESS_1 = uvec3(1779033703u, 812638371u, 388727751u);
    uvec4 doublings = uvec4(31 - findMSB(u)), sum = doublings * LN_2_Q27;
    u <<= doublings;
    [[unroll]] for (uint i = 0; i < 3; i++) {
        bvec4 is_low = below(u, INVERSE_ROOTS[i]);
        u = mix(u, u + times_fraction(u, uvec4(ROOTS_LESS_1[i])), is_low);
        sum = mix(sum, sum + (LN_2_Q27 >> i + 1), is_low);
    }
    uvec4 gap = -u, series = uvec4(0);
    [[unroll]] for (uint n = 7; n >= 2; n--) series = times_fraction(series + ~0u / n, gap);
    return sum + (gap + times_fraction(series, gap) >> 5);
}

// The root in Q29 of a number in Q26, by Newton's method for the inverse root, which is in Q30.
uvec4 fixed_root(uvec4 x) {
    uvec4 shift = uvec4(31 - findMSB(x | 1)) / 2, fraction = x << 2 * shift;
    uvec4 inverse = 0x88000000u - times_fraction(fraction, uvec4(0x4d000000u));
    [[unroll]] for (uint i = 0; i < 4; i++) {
        uvec4 square = times_fraction(times_fraction(inverse, fraction) << 1, inverse);
        inverse = times_fraction(inverse, (3u << 29) - square << 1) << 1;
    }
    return times_fraction(inverse, fraction) << 1 >> shift << 1;
}

// sin(x pi / 2) in Q31, for x in Q32, by Taylor's series.
uvec4 fixed_sine(uvec4 x) {
    const uint TERMS[7] = {3373259426u, 1387197337u, 171138612u, 10053990u, 344545u, 7728u, 122u};
    uvec4 square = times_fraction(x, x), series = uvec4(0);
    [[unroll]] for (int i = 6; i >= 0; i--) series = TERMS[i] - times_fraction(series, square);
    return times_fraction(series, x);
}

// Box and Muller's transform. The magnitude is cut to 24 digits, so that its conversion is exact.
BINARY(uvec4, float_normal) {
    uvec4 radial = x, angular = uvec4(1);
    philox(radial, angular, y);
    // In Q26, the logarithm's bits are twice the logarithm.
    uvec4 size = times_fraction(fixed_root(minus_log(radial | 1)), fixed_sine(angular << 1));
    uvec4 excess = uvec4(max(findMSB(size) - 23, 0));
    return WORDS(vec4(size >> excess << excess) * FLOATS(TWO_TO(-28))) | angular & SIGN;
}
