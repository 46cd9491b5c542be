// Addressing, loads and stores. Each width has functions of its own, so that a kernel needs the
// device features of just the types that it uses.

uint argument(const uint index) { return arguments[index]; }

// Where the first element is in a binding. It is less than 256, so it takes a byte of arguments 1
// and 2.
uint origin(const uint slot) { return arguments[1 + slot / 4] >> slot % 4 * 8 & 0xffu; }

uint later_quad(const uint first, const uint i) {
    return first + i * WORKGROUP < arguments[0] ? first + i * WORKGROUP : first;
}

uint quotient_of(const uint a, const uint b) { return a / b; }
uint remainder_of(const uint a, const uint b) { return a % b; }
uint quads_in(const uint row_length) { return div_ceil(row_length, 4); }
uint advance(const uint at, const uint steps, const uint stride) { return at + steps * stride; }

uvec4 aligned_columns(const uint quad) { return quad * 4 + QUAD; }

// Single accesses coalesce best when neighbouring invocations take neighbouring elements.
uvec4 spread_columns(const uint quad, const uint row_length) {
    uvec4 columns = spaced(quad, quads_in(row_length));
    return mix(uvec4(quad), columns, below(columns, row_length));
}

uvec4 addresses(const uint row, const uvec4 columns, const uint stride) {
    return row + columns * stride;
}

uvec4 offset_by(const uvec4 at, const uvec4 offsets) { return at + offsets; }

uvec4 word_number(const uint word) { return uvec4(word); }
u64vec4 long_number(const uint low, const uint high) { return u64vec4(uint64_t(high) << 32 | low); }

#define VIEW(T, name, slot, access) layout(binding = slot) access buffer name##_Block { T name[]; };

#define EVERY_VIEW(name, slot, access)                                                         \
    VIEW(uint8_t, name##_bytes, slot, access)                                                  \
    VIEW(uint16_t, name##_halves, slot, access)                                                \
    VIEW(uint, name##_words, slot, access)                                                     \
    VIEW(uint64_t, name##_longs, slot, access)                                                 \
    VIEW(uvec2, name##_pairs, slot, access)                                                    \
    VIEW(uvec4, name##_quads, slot, access)                                                    \
    VIEW(u64vec4, name##_long_quads, slot, access)

#define FOUR(T, view, at) T(view[(at).x]), T(view[(at).y]), T(view[(at).z]), T(view[(at).w])
#define LOAD(V, name, value) V name(const uint type, const uvec4 at) { return value; }

// In place, other invocations change the other bytes of a word while it is read.
#define WORD_OF(name, byte) atomicLoad(name##_words[(byte) / 4], gl_ScopeDevice, 0, 0)
#define WORDS_OF(name, at) \
    uvec4(WORD_OF(name, at.x), WORD_OF(name, at.y), WORD_OF(name, at.z), WORD_OF(name, at.w))

// `load_quad_*` is for an aligned quad. `load_8_by_words` is for a device that cannot load a byte.
#define LOADS(name, slot)                                                                      \
    EVERY_VIEW(name, slot, readonly)                                                           \
    LOAD(uvec4, load_8_##slot, from_bytes(type, uvec4(FOUR(uint, name##_bytes, at))))          \
    LOAD(uvec4, load_8_by_words_##slot, from_bytes(type, WORDS_OF(name, at) >> at % 4 * 8))    \
    LOAD(uvec4, load_16_##slot, widen(type, join(uvec4(FOUR(uint, name##_halves, at)))))       \
    LOAD(uvec4, load_32_##slot, uvec4(FOUR(uint, name##_words, at)))                           \
    LOAD(u64vec4, load_64_##slot, u64vec4(FOUR(uint64_t, name##_longs, at)))                   \
    LOAD(uvec4, load_quad_8_##slot, from_bytes(type, name##_words[at.x / 4].xxxx >> QUAD * 8)) \
    LOAD(uvec4, load_quad_16_##slot, widen(type, name##_pairs[at.x / 4]))                      \
    LOAD(uvec4, load_quad_32_##slot, name##_quads[at.x / 4])                                   \
    LOAD(u64vec4, load_quad_64_##slot, name##_long_quads[at.x / 4])

#define EACH_INPUT(then) then(1) then(2) then(3) then(4) then(5) then(6) then(7)
#define NUMBERED_INPUT(slot) LOADS(input##slot, slot)
EACH_INPUT(NUMBERED_INPUT)

EVERY_VIEW(result, 0, writeonly)
VIEW(uint, result_atomic_words, 0, )

// An element is stored where `wanted` is not zero. An aligned quad is wanted as a whole.
#define STORE(V, name) void name(const uint type, const uvec4 at, const uvec4 wanted, const V x)
#define EACH_WANTED [[unroll]] for (uint i = 0; i < 4; i++) if (wanted[i] != 0)

STORE(uvec4, store_8) {
    uvec4 bytes = to_bytes(type, x);
    EACH_WANTED result_bytes[at[i]] = uint8_t(bytes[i]);
}

// The other bytes of a word may belong to other invocations, or to no element at all. Both steps
// depend on the value, so that in place neither can come before the load.
STORE(uvec4, store_8_by_words) {
    uvec4 shifts = at % 4 * 8, bytes = to_bytes(type, x) << shifts;
    EACH_WANTED {
        atomicAnd(result_atomic_words[at[i] / 4], ~(0xffu << shifts[i]) | bytes[i]);
        atomicOr(result_atomic_words[at[i] / 4], bytes[i]);
    }
}

STORE(uvec4, store_16) {
    uvec4 halves = split(narrow(type, x));
    EACH_WANTED result_halves[at[i]] = uint16_t(halves[i]);
}

STORE(uvec4, store_32) { EACH_WANTED result_words[at[i]] = x[i]; }
STORE(u64vec4, store_64) { EACH_WANTED result_longs[at[i]] = x[i]; }

STORE(uvec4, store_quad_8) { if (wanted.x != 0) result_words[at.x / 4] = byte_quad(type, x); }
STORE(uvec4, store_quad_16) { if (wanted.x != 0) result_pairs[at.x / 4] = narrow(type, x); }
STORE(uvec4, store_quad_32) { if (wanted.x != 0) result_quads[at.x / 4] = x; }
STORE(u64vec4, store_quad_64) { if (wanted.x != 0) result_long_quads[at.x / 4] = x; }
