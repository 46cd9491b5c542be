// Casts, as Rust's `as`: a float is cut toward zero and saturates, NaN becomes zero, and integers
// wrap. A store or `settle` then rounds or wraps the register to the type's own width.

// A result as it would be after a store and a load. A compiler can then neither fuse nor reorder
// two operations, so a formula gives the same bits however it is divided among dispatches.
// NVIDIA's compiler would take widening to undo narrowing, if it saw the two together.
UNARY(uvec4, float_settle) {
    return OPAQUE(type == F32 ? x : widen(type, OPAQUE(narrow(type, x))));
}
UNARY(uvec4, integer_settle) { return IS_BYTE(type) ? from_bytes(type, to_bytes(type, x)) : x; }
UNARY(u64vec4, double_settle) { return OPAQUE(x); }
UNARY(u64vec4, long_settle) { return x; }

#define CAST(To, name, From) To name(const uint from, const uint to, const From x)

CAST(uvec4, float_to_float, uvec4) { return x; }
CAST(uvec4, integer_to_integer, uvec4) { return x; }
CAST(u64vec4, double_to_double, u64vec4) { return x; }
CAST(u64vec4, long_to_long, u64vec4) { return x; }
CAST(uvec4, long_to_integer, u64vec4) { return uvec4(x); }
CAST(u64vec4, integer_to_long, uvec4) { return IS_SIGNED(from) ? u64vec4(ivec4(x)) : u64vec4(x); }
CAST(u64vec4, long_to_double, u64vec4) { return doubleBitsToUint64(dvec4(i64vec4(x))); }

CAST(u64vec4, integer_to_double, uvec4) {
    return doubleBitsToUint64(IS_SIGNED(from) ? dvec4(ivec4(x)) : dvec4(x));
}

// Before a second rounding, one bit stands for all that an f32 might lose, so that this is exact.
CAST(uvec4, integer_to_float, uvec4) {
    uvec4 size = integer_abs(from, x), sticky = (size | (size & 0xffu) + 0xffu) & ~0xffu;
    if (to != F32) size = mix(sticky, size, below(size, 1u << 24));
    return WORDS(vec4(size)) | x & (IS_SIGNED(from) ? SIGN : 0);
}

// The integer of type `to` that is nearest to a magnitude with a sign.
uvec4 saturate(uint to, uvec4 size, bvec4 negative) {
    uint most = (IS_BYTE(to) ? 0xffu : ~0u) >> uint(IS_SIGNED(to));
    return mix(min(size, most), IS_SIGNED(to) ? -min(size, most + 1) : uvec4(0), negative);
}

CAST(uvec4, float_to_integer, uvec4) {
    uvec4 size = mix(magnitude(x), uvec4(0), is_nan(x));
    uvec4 cut = mix(uvec4(~0u), uvec4(bounded(size, TWO_TO(32) - 1)), below(size, TWO_TO(32)));
    return saturate(to, cut, is_negative(x));
}

// The casts from and to f64 work on the bits, so they keep subnormals on any device.
const uint BIAS_DIFFERENCE = 1023 - 127;

CAST(u64vec4, float_to_double, uvec4) {
    u64vec4 size = u64vec4(normalised(x)) + (uint64_t(BIAS_DIFFERENCE) << 23) << 29;
    size = mix(mix(size | DOUBLE_INFINITY, size, is_finite(x)), u64vec4(0), is_zero(x));
    return size | u64vec4(x & SIGN) << 32;
}

// digits / 2^shift, rounded to the nearest even. If a second rounding to the 16-bit type `to`
// follows, this one sets the last bit of an inexact result instead, so that the two act as one.
uvec4 round_digits(uint to, u64vec4 digits, u64vec4 shift) {
    u64vec4 kept = digits >> shift, half_way = u64vec4(1) << shift - 1;
    if (to != F32) return uvec4(kept) | uvec4(notEqual(kept << shift, digits));
    return uvec4(digits + half_way - 1 + (kept & 1) >> shift);
}

CAST(uvec4, double_to_float, u64vec4) {
    u64vec4 size = x & ~DOUBLE_SIGN;
    ivec4 exponent = ivec4(size >> 52) - int(BIAS_DIFFERENCE);
    uvec4 result = round_digits(to, digits_of(size), u64vec4(clamp(30 - exponent, 29, 60)));
    result = mix(result + (uvec4(max(exponent, 1) - 1) << 23), uvec4(INFINITY),
                 greaterThan(exponent, ivec4(254)));
    return mix(result, uvec4(NAN), greaterThan(size, u64vec4(DOUBLE_INFINITY)))
         | uvec4(x >> 32) & SIGN;
}

CAST(uvec4, long_to_float, u64vec4) {
    u64vec4 size = long_abs(I64, x);
    uvec4 high = uvec4(size >> 32);
    ivec4 top = mix(32 + findMSB(high), findMSB(uvec4(size)), is(high, 0));
    // Only 2^63 has its top bit set, and halving that loses nothing.
    uvec4 digits = round_digits(to, size << u64vec4(63 - max(top, 0)) >> 1, u64vec4(39));
    return mix(digits + (uvec4(126 + top) << 23), uvec4(0), lessThan(top, ivec4(0)))
         | uvec4(x >> 32) & SIGN;
}

CAST(u64vec4, double_to_long, u64vec4) {
    u64vec4 size = x & ~DOUBLE_SIGN, scale = clamp(size >> 52, 1022ul, 1086ul);
    u64vec4 cut = mix(digits_of(size) << 11 >> min(1086 - scale, 63ul), u64vec4(0),
                      either(equal(scale, u64vec4(1022)), bvec4(double_is_nan(F64, x))));
    return mix(-min(cut, DOUBLE_SIGN), min(cut, ~DOUBLE_SIGN), equal(size, x));
}

CAST(u64vec4, float_to_long, uvec4) {
    return double_to_long(F64, to, float_to_double(from, F64, x));
}

CAST(uvec4, double_to_integer, u64vec4) {
    u64vec4 size = double_to_long(from, I64, x & ~DOUBLE_SIGN);
    return saturate(to, uvec4(min(size, 0xfffffffful)), is_negative(uvec4(x >> 32)));
}
