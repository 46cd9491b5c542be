// Reads a matrix of weights, of floats or in one of GGUF's block formats. Its rows are multiples of
// 32 weights, and an invocation takes them a unit at a time: two runs of eight.
//
// Blocks start at any even byte, but they are read as words, so no device feature is needed.

// The host's `Format`.
const uint FLOAT32 = 0, FLOAT16 = 1, BFLOAT16 = 2;
const uint Q4_0 = 3, Q4_1 = 4, Q5_0 = 5, Q5_1 = 6, Q8_0 = 7, Q4_K = 8, Q5_K = 9, Q6_K = 10;

layout(constant_id = 30) const uint FORMAT = FLOAT32;
// Whether every row starts at a word. The rows then share the work of finding a unit in them.
layout(constant_id = 31) const bool WORD_ROWS = false;

#define WEIGHT_VIEWS(name, slot)                                                               \
    layout(binding = slot) readonly buffer name##_Singles { uint name##_singles[]; };          \
    layout(binding = slot) readonly buffer name##_Doubles { uvec2 name##_doubles[]; };         \
    layout(binding = slot) readonly buffer name##_Vectors { uvec4 name##_vectors[]; };

// A kernel may read two matrices of one format.
WEIGHT_VIEWS(first, 1)
#ifdef SECOND_WEIGHTS
WEIGHT_VIEWS(second, SECOND_WEIGHTS)
#define VIEW(is_second, view, index) noted((is_second) ? second_##view[index] : first_##view[index])
#else
#define VIEW(is_second, view, index) noted(first_##view[index])
#endif

// A weight is `(value - ZERO) * scale + minimum`, with the scale and the minimum of its run.
struct Unit {
    vec4 values[4];
    uvec4 bytes; // If it is quantised: each value less its MAGIC, as a signed byte.
    vec2 scales, minima;
};

const bool IS_QUANTIZED = FORMAT >= Q4_0;
const bool HAS_MINIMA = FORMAT == Q4_1 || FORMAT == Q5_1 || FORMAT == Q4_K || FORMAT == Q5_K;
// Converting an integer to a float is slow on GPUs. So it is put into the mantissa of an f16 whose
// last places are ones, which adds 64 to it, or 1,024 if it has eight bits.
const uint MAGIC = !IS_QUANTIZED ? 0 : FORMAT == Q8_0 ? 1024 + 128 : 64;
const uint ZERO = MAGIC + (FORMAT == Q4_0 ? 8 : FORMAT == Q5_0 ? 16 : FORMAT == Q6_K ? 32 : 0);

vec4 byte_values(uint bytes) {
    // With one of its constants in a register, masking and setting bits is one instruction.
    uint bits = (FORMAT == Q8_0 ? 0x64806480u : 0x54005400u) | gl_LocalInvocationIndex & OPAQUE(0);
    uvec2 halves = FORMAT == Q8_0 ? uvec2(bytes, bytes >> 8) & 0x00ff00ffu ^ bits
                                  : uvec2(bytes << 4, bytes >> 4) & 0x03f003f0u | bits;
    return vec4(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y)).xzyw;
}

// Where in its row each run of a unit starts.
uvec2 unit_places(uint unit) {
    if (FORMAT == Q6_K) return unit / 8 * 128 + unit % 8 * 8 + uvec2(0, 64);
    if (FORMAT >= Q4_K) return unit / 4 * 64 + unit % 4 * 8 + uvec2(0, 32);
    return unit / 2 * 32 + unit % 2 * 8 + uvec2(0, 16);
}

uint base; // The word from which the functions below count. They take an even number of bytes.

uint word_at(bool is_second, uint at) {
    return VIEW(is_second, singles, base + at / 4);
}

uint load_half(bool is_second, uint at) {
    return word_at(is_second, at) >> at % 4 * 8;
}

uint bridge(uint at, uint low, uint high) {
    return at % 4 == 0 ? low : low >> 16 | high << 16;
}

uint load_word(bool is_second, uint at) {
    return bridge(at, word_at(is_second, at), word_at(is_second, at + 2));
}

uvec2 load_run(bool is_second, uint at) {
    if (FORMAT == Q4_K || FORMAT == Q5_K) return VIEW(is_second, doubles, base / 2 + at / 8);
    uvec2 words = uvec2(word_at(is_second, at), word_at(is_second, at + 4));
    if (HAS_MINIMA) return words;
    uint last = word_at(is_second, at + 6);
    return uvec2(bridge(at, words.x, words.y), bridge(at, words.y, last));
}

// The low nibbles of eight bytes are the first run, and the high nibbles the second.
uvec4 nibbles(uvec2 bytes) {
    return uvec4(bytes, bytes >> 4) & 0x0f0f0f0fu;
}

Unit unit_of(uvec4 bytes, vec2 scales, vec2 minima) {
    Unit unit;
    unit.bytes = bytes;
    EACH(i, 4) unit.values[i] = byte_values(bytes[i]);
    unit.scales = scales;
    unit.minima = minima;
    return unit;
}

// A block of 32 has a scale, perhaps a minimum, perhaps a word of fifth bits, and then its bytes.
Unit load_small_block(bool is_second, uint row, uint unit) {
    const uint HEAD = HAS_MINIMA ? 4 : 2, FIFTHS = FORMAT == Q5_0 || FORMAT == Q5_1 ? 4 : 0;
    const uint SIZE = HEAD + FIFTHS + (FORMAT == Q8_0 ? 32 : 16);
    uint block = row + unit / 2 * SIZE, run = block + HEAD + FIFTHS + unit % 2 * 8;
    vec2 head = unpackHalf2x16(load_half(is_second, block));
    uvec2 low = load_run(is_second, run);
    uvec4 bytes = FORMAT == Q8_0 ? uvec4(low, load_run(is_second, run + 16)) : nibbles(low);
    if (FIFTHS != 0) {
        uint fifths = load_word(is_second, block + HEAD) >> unit % 2 * 8;
        uvec4 bits = uvec4(fifths) >> uvec4(0, 4, 16, 20);
        // The product has a copy of the four bits for each byte.
        bytes |= (bits & 15u) * 0x02040810u & 0x10101010u;
    }
    return unit_of(bytes, head.xx, HAS_MINIMA ? head.yy : vec2(0));
}

// A block of 256 has two f16, which multiply the six-bit scale and minimum of each 32 weights.
// Those of the last four have their low bits in a third word, and their high bits in the first two.
Unit load_k_block(bool is_second, uint row, uint unit) {
    const uint FIFTHS = FORMAT == Q5_K ? 32 : 0;
    uint block = row + unit / 16 * (144 + FIFTHS), pair = unit % 16 / 4;
    uvec4 head = VIEW(is_second, vectors, base / 4 + block / 16);
    uvec4 bytes = nibbles(load_run(is_second, block + 16 + FIFTHS + unit % 16 * 8));
    if (FIFTHS != 0) {
        uvec2 bits = load_run(is_second, block + 16 + unit % 4 * 8) >> 2 * pair;
        bytes |= uvec4(bits << 4, bits << 3) & 0x10101010u;
    }
    uvec2 last = uvec2(head.w, head.w >> 4) & 0x0f0f0f0fu | head.yz >> 2 & 0x30303030u;
    uvec2 both = (pair < 2 ? head.yz : last) >> pair % 2 * 16;
    vec4 factors = byte_values(both.x & 0xffffu | both.y << 16) - 64.0;
    vec2 outer = unpackHalf2x16(head.x);
    return unit_of(bytes, outer.x * factors.xy, -outer.y * factors.zw);
}

// 128 bytes of low nibbles, 64 of high bits, a signed scale for each 16 weights, and an f16.
Unit load_six_bit_block(bool is_second, uint row, uint unit) {
    uint block = row + unit / 16 * 210, own = unit % 16;
    uvec2 bits = load_run(is_second, block + 128 + own / 8 * 32 + own % 4 * 8) >> own / 4 % 2 * 2;
    uvec4 bytes = nibbles(load_run(is_second, block + own * 8));
    bytes |= uvec4(bits << 4, bits) & 0x30303030u;
    uint scale = block + 192 + own / 8 * 8 + own % 8 / 2;
    ivec2 words = ivec2(word_at(is_second, scale), word_at(is_second, scale + 4));
    vec2 factors = vec2(bitfieldExtract(words, int(scale % 4 * 8), 8));
    return unit_of(bytes, unpackHalf2x16(load_half(is_second, block + 208)).x * factors, vec2(0));
}

vec4 float_values(uvec2 words) {
    if (FORMAT == FLOAT16) return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y));
    return FLOATS(uvec4(words << 16, words & 0xffff0000u).xzyw);
}

// `row` is the byte at which the row starts.
Unit load_unit(bool is_second, uint row, uint index) {
    base = WORD_ROWS ? row / 4 : 0;
    uint rest = WORD_ROWS ? 0 : row;
    if (FORMAT == Q6_K) return load_six_bit_block(is_second, rest, index);
    if (FORMAT >= Q4_K) return load_k_block(is_second, rest, index);
    if (IS_QUANTIZED) return load_small_block(is_second, rest, index);
    Unit unit;
    EACH(run, 2) {
        uint at = row / 16 + unit_places(index)[run] / (FORMAT == FLOAT32 ? 4 : 8);
        uvec4 words = VIEW(is_second, vectors, at);
        unit.values[2 * run] = FORMAT == FLOAT32 ? FLOATS(words) : float_values(words.xy);
        unit.values[2 * run + 1] =
            FORMAT == FLOAT32 ? FLOATS(VIEW(is_second, vectors, at + 1)) : float_values(words.zw);
    }
    unit.scales = vec2(1);
    unit.minima = vec2(0);
    return unit;
}
