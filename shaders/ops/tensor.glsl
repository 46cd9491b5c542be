// Typed access to tensors, four elements (a quad) at a time.
//
// An element's type is a specialisation constant, so one module serves them all. In registers
// every element is a 32-bit word: an integer, or the bits of an f32. Storing 16-bit and 8-bit
// elements needs device features, so a kernel has variants with NARROW and with BYTES.

#extension GL_EXT_control_flow_attributes : require
#if NARROW
#extension GL_EXT_shader_16bit_storage : require
#endif
#if BYTES
#extension GL_EXT_shader_8bit_storage : require
#endif

#include "float.glsl"
#include "storage.glsl"

const uvec4 QUAD = uvec4(0, 1, 2, 3);

#define EACH(i, count) [[unroll]] for (uint i = 0; i < (count); i++)
// NVIDIA's compiler may leave a loop rolled if it has a subgroup operation, which moves the arrays
// that it indexes out of registers. This calls a function with each index up to a count of 4. Even
// a call that is not made has an index in range, or RADV 25.0 would crash on an array of fragments.
#define UNROLLED(count, function)                                                              \
    function(0);                                                                               \
    if ((count) > 1) function(1 % (count));                                                    \
    if ((count) > 2) function(2 % (count));                                                    \
    if ((count) > 3) function(3 % (count));

layout(local_size_x_id = 0, local_size_x = 128) in;
layout(constant_id = 0) const uint WORKGROUP = 128;

// The host folds a long line of workgroups into two axes, so a few at the end may be surplus.
uint group_index() {
    return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
}

uint reversed_group_index() {
    return gl_NumWorkGroups.x * gl_NumWorkGroups.y - 1 - group_index();
}

// Four places, `step` apart. Layer 1.4.341 can fold a specialisation constant times a vector into
// invalid code and then report that, so the product is left to the driver.
uvec4 spaced(uint first, uint step) {
    return first + step * QUAD;
}

uint div_ceil(uint a, uint b) {
    return (a + b - 1) / b;
}

// To save registers, NVIDIA's compiler starts a load only once the one before has been used. A
// kernel that waits on memory notes its loads, and makes what it computes first seem to depend on
// them all.
uint noted_loads = 0;

uint noted(uint word) {
    noted_loads |= word;
    return word;
}

uvec2 noted(uvec2 words) {
    return uvec2(noted(words.x), words.y);
}

uvec4 noted(uvec4 words) {
    return uvec4(noted(words.x), words.yzw);
}

float after_noted_loads(float value) {
    uint nothing = noted_loads & OPAQUE(0);
    noted_loads = 0;
    return FLOATS(WORDS(value) | nothing);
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
    return type == BF16 ? uvec4(pairs << 16, pairs & 0xffff0000u).xzyw : split(pairs);
}

// Whether the driver's own conversion to f16 rounds to the nearest. Vulkan lets it round toward
// zero, which also turns an overflow into 65,504.
layout(constant_id = 99) const bool PACKS_TO_NEAREST = false;

uvec4 nearest_f16(uvec4 words) {
    uvec4 size = min(magnitude(words), TWO_TO(16));
    uvec4 normal = (size - TWO_TO(-15) + 0xfffu + (size >> 13 & 1u)) >> 13;
    // The last place of 0.5 is that of a subnormal f16, so the addition does the rounding.
    uvec4 subnormal = WORDS(FLOATS(size) + 0.5) - TWO_TO(-1);
    uvec4 halves = mix(normal, subnormal, below(size, TWO_TO(-14))) | (words & SIGN) >> 16;
    return mix(halves, uvec4(0x7e00), is_nan(words));
}

uvec2 narrow(uint type, uvec4 words) {
    vec4 x = uintBitsToFloat(words);
    if (type == F16 && PACKS_TO_NEAREST) return uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw));
    if (type == F16) return join(nearest_f16(words));
    if (type != BF16) return join(words);
    uvec4 nearest_even = mix(words + 0x7fffu + (words >> 16 & 1u), uvec4(NAN), is_nan(words));
    return nearest_even.xz >> 16 | nearest_even.yw & 0xffff0000u;
}

#define NARROW_VIEWS(name, slot, access)                                                       \
    layout(binding = slot) access buffer name##_Halves { uint16_t name##_halves[]; };          \
    layout(binding = slot) access buffer name##_Pairs { uvec2 name##_pairs[]; };

#define NARROW_LOAD(name)                                                                      \
    if (IS_NARROW(name##_TYPE)) {                                                              \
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
    if (IS_NARROW(name##_TYPE)) {                                                              \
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

#if BYTES
// Registers from the low bytes of words. Any byte but zero is a true boolean.
uvec4 from_bytes(uint type, uvec4 words) {
    if (type == I8) return uvec4(ivec4(words << 24) >> 24);
    return type == BOOL ? min(words & 0xffu, 1u) : words & 0xffu;
}

uvec4 to_bytes(uint type, uvec4 words) {
    return type == BOOL ? min(words, 1u) : words & 0xffu;
}

uint byte_quad(uint type, uvec4 words) {
    uvec4 bytes = to_bytes(type, words) << QUAD * 8;
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

#define BYTE_VIEW(name, slot, access)                                                          \
    layout(binding = slot) access buffer name##_Bytes { uint8_t name##_bytes[]; };

#define BYTE_LOAD(name)                                                                        \
    if (IS_BYTE(name##_TYPE)) {                                                                \
        if (name##_ALIGNED) {                                                                  \
            if (valid.x) words = name##_words[at.x / 4].xxxx >> QUAD * 8;                      \
        } else {                                                                               \
            [[unroll]] for (uint i = 0; i < 4; i++) {                                          \
                if (valid[i]) words[i] = uint(name##_bytes[at[i]]);                            \
            }                                                                                  \
        }                                                                                      \
        return from_bytes(name##_TYPE, words);                                                 \
    }

#define BYTE_STORE(name)                                                                       \
    if (IS_BYTE(name##_TYPE)) {                                                                \
        if (name##_ALIGNED) {                                                                  \
            if (valid.x) name##_words[at.x / 4] = byte_quad(name##_TYPE, words);               \
        } else {                                                                               \
            [[unroll]] for (uint i = 0; i < 4; i++) {                                          \
                if (valid[i]) name##_bytes[at[i]] = uint8_t(to_bytes(name##_TYPE, words)[i]);  \
            }                                                                                  \
        }                                                                                      \
        return;                                                                                \
    }
#else
#define BYTE_VIEW(name, slot, access)
#define BYTE_LOAD(name)
#define BYTE_STORE(name)
#endif

// With `name_ALIGNED` the host promises that every quad is four neighbours that start at a
// multiple of four, and is valid or invalid as a whole. It is then one memory access.
#define VIEWS(name, slot, access)                                                              \
    layout(constant_id = 100 + slot) const uint name##_TYPE = F32;                             \
    layout(constant_id = 200 + slot) const bool name##_ALIGNED = false;                        \
    layout(binding = slot) access buffer name##_Words { uint name##_words[]; };                \
    layout(binding = slot) access buffer name##_Quads { uvec4 name##_quads[]; };               \
    NARROW_VIEWS(name, slot, access)                                                           \
    BYTE_VIEW(name, slot, access)

// Declares `name_load`, which gives the elements `at`, and zero where they are not `valid`.
#define INPUT(name, slot)                                                                      \
    VIEWS(name, slot, readonly)                                                                \
    uvec4 name##_load(uvec4 at, bvec4 valid) {                                                 \
        uvec4 words = uvec4(0);                                                                \
        NARROW_LOAD(name)                                                                      \
        BYTE_LOAD(name)                                                                        \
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
        BYTE_STORE(name)                                                                       \
        if (name##_ALIGNED) {                                                                  \
            if (valid.x) name##_quads[at.x / 4] = words;                                       \
        } else {                                                                               \
            [[unroll]] for (uint i = 0; i < 4; i++) {                                          \
                if (valid[i]) name##_words[at[i]] = words[i];                                  \
            }                                                                                  \
        }                                                                                      \
    }

const bvec4 FIRST_ONLY = bvec4(true, false, false, false);
