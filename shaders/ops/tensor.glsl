// Typed access to tensors, four elements (a quad) at a time.
//
// An element's type is a specialisation constant, so one module serves them all. In registers
// every element is a 32-bit word: an integer, or the bits of an f32. Only storing 16-bit elements
// needs a device feature, so each kernel is built with and without NARROW.

#extension GL_EXT_control_flow_attributes : require
#if NARROW
#extension GL_EXT_shader_16bit_storage : require
#endif

// The host's `Storage`.
const uint F32 = 0, I32 = 1, U32 = 2, F16 = 3, BF16 = 4, BITS16 = 5;

const uvec4 QUAD = uvec4(0, 1, 2, 3);
const uint SIGN = 0x80000000u, INFINITY_BITS = 0x7f800000u;
#define INFINITY uintBitsToFloat(INFINITY_BITS)
#define NAN uintBitsToFloat(0x7fc00000u)

#define IS_FLOAT(type) ((type) != I32 && (type) != U32)

layout(local_size_x_id = 0, local_size_x = 128) in;
layout(constant_id = 0) const uint WORKGROUP = 128;

// The host folds a long line of workgroups into two axes, so a few at the end may be surplus.
uint group_index() {
    return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
}

uint div_ceil(uint a, uint b) {
    return (a + b - 1) / b;
}

bvec4 below(uvec4 index, uint end) {
    return lessThan(index, uvec4(end));
}

// By the bits, since a driver may assume that floats are never NaN.
bvec4 is_nan(uvec4 words) {
    return greaterThan(words & ~SIGN, uvec4(INFINITY_BITS));
}

#if NARROW
uvec2 join(uvec4 halves) {
    return halves.xz | halves.yw << 16;
}

uvec4 split(uvec2 pairs) {
    return uvec4(pairs & 0xffffu, pairs >> 16).xzyw;
}

uvec4 widen(uint type, uvec2 pairs) {
    if (type == F16) return floatBitsToUint(vec4(unpackHalf2x16(pairs.x), unpackHalf2x16(pairs.y)));
    return type == BF16 ? split(pairs) << 16 : split(pairs);
}

uvec2 narrow(uint type, uvec4 words) {
    vec4 x = uintBitsToFloat(words);
    if (type == F16) return uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw));
    uvec4 nearest_even = (words + 0x7fffu + (words >> 16 & 1u)) >> 16;
    return join(type == BF16 ? mix(nearest_even, uvec4(0x7fc0), is_nan(words)) : words);
}

#define NARROW_VIEWS(name, slot, access)                                                       \
    layout(binding = slot) access buffer name##_Halves { uint16_t name##_halves[]; };          \
    layout(binding = slot) access buffer name##_Pairs { uvec2 name##_pairs[]; };

#define NARROW_LOAD(name)                                                                      \
    if (name##_TYPE >= F16) {                                                                  \
        uvec2 pairs = uvec2(0);                                                                \
        if (name##_ALIGNED) {                                                                  \
            if (valid.x) pairs = name##_pairs[at.x / 4];                                       \
        } else {                                                                               \
            [[unroll]] for (uint i = 0; i < 4; i++) {                                          \
                if (valid[i]) words[i] = uint(name##_halves[at[i]]);                           \
            }                                                                                  \
            pairs = join(words);                                                               \
        }                                                                                      \
        return widen(name##_TYPE, pairs);                                                      \
    }

#define NARROW_STORE(name)                                                                     \
    if (name##_TYPE >= F16) {                                                                  \
        uvec2 pairs = narrow(name##_TYPE, words);                                              \
        if (name##_ALIGNED) {                                                                  \
            if (valid.x) name##_pairs[at.x / 4] = pairs;                                       \
        } else {                                                                               \
            [[unroll]] for (uint i = 0; i < 4; i++) {                                          \
                if (valid[i]) name##_halves[at[i]] = uint16_t(split(pairs)[i]);                \
            }                                                                                  \
        }                                                                                      \
        return;                                                                                \
    }
#else
#define NARROW_VIEWS(name, slot, access)
#define NARROW_LOAD(name)
#define NARROW_STORE(name)
#endif

// With `name_ALIGNED` the host promises that every quad is four neighbours that start at a
// multiple of four, and is valid or invalid as a whole. It is then one memory access.
#define VIEWS(name, slot, access)                                                              \
    layout(constant_id = 100 + slot) const uint name##_TYPE = F32;                               \
    layout(constant_id = 200 + slot) const bool name##_ALIGNED = false;                          \
    layout(binding = slot) access buffer name##_Words { uint name##_words[]; };                \
    layout(binding = slot) access buffer name##_Quads { uvec4 name##_quads[]; };               \
    NARROW_VIEWS(name, slot, access)

// Declares `name_load`, which gives the elements `at`, and zero where they are not `valid`.
#define INPUT(name, slot)                                                                      \
    VIEWS(name, slot, readonly)                                                                \
    uvec4 name##_load(uvec4 at, bvec4 valid) {                                                 \
        uvec4 words = uvec4(0);                                                                \
        NARROW_LOAD(name)                                                                      \
        if (name##_ALIGNED) {                                                                  \
            if (valid.x) words = name##_quads[at.x / 4];                                       \
        } else {                                                                               \
            [[unroll]] for (uint i = 0; i < 4; i++) {                                          \
                if (valid[i]) words[i] = name##_words[at[i]];                                  \
            }                                                                                  \
        }                                                                                      \
        return words;                                                                          \
    }

// Declares `name_store`, which writes the `valid` ones of the elements `at`.
#define OUTPUT(name, slot)                                                                     \
    VIEWS(name, slot, writeonly)                                                               \
    void name##_store(uvec4 at, bvec4 valid, uvec4 words) {                                    \
        NARROW_STORE(name)                                                                     \
        if (name##_ALIGNED) {                                                                  \
            if (valid.x) name##_quads[at.x / 4] = words;                                       \
        } else {                                                                               \
            [[unroll]] for (uint i = 0; i < 4; i++) {                                          \
                if (valid[i]) name##_words[at[i]] = words[i];                                  \
            }                                                                                  \
        }                                                                                      \
    }

const bvec4 FIRST_ONLY = bvec4(true, false, false, false);
