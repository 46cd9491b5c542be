// Reads a matrix of weights, of floats or in one of GGUF's block formats. Its rows are multiples of
// 32 weights, and an invocation takes them a unit at a time: two runs of RUN weights.
//
// Blocks start at any even byte, but they are read as words, so no device feature is needed.

// A run of 16 takes fewer instructions for each weight. It has only `bytes`, and no `values`.
#ifndef RUN
#define RUN 8
#endif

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
    uvec4 bytes[2]; // Of each run, if it is quantised: each value less its MAGIC, as a signed byte.
    vec2 scales, minima;
};

const bool IS_QUANTIZED = FORMAT >= Q4_0;
const bool HAS_MINIMA = FORMAT == Q4_1 || FORMAT == Q5_1 || FORMAT == Q4_K || FORMAT == Q5_K;
// Converting an integer to a float is slow on GPUs. So it is put into the mantissa of an f16 whose
// last places are ones, which adds 64 to it, or 1,024 if it has eight bits.
const uint MAGIC = !IS_QUANTIZED ? 0 : FORMAT == Q8_0 ? 1024 + 128 : 64;
const uint ZERO = MAGIC + (FORMAT == Q4_0 ? 8 : FORMAT == Q5_0 ? 16 : FORMAT == Q6_K ? 32 : 0);

// The even bytes and the odd ones, as pairs of f16.
uvec2 byte_halves(uint bytes) {
    // With one of its constants in a register, masking and setting bits is one instruction.
    uint bits = (FORMAT == Q8_0 ? 0x64806480u : 0x54005400u) | gl_LocalInvocationIndex & OPAQUE(0);
    return FORMAT == Q8_0 ? uvec2(bytes, bytes >> 8) & 0x00ff00ffu ^ bits
                          : uvec2(bytes << 4, bytes >> 4) & 0x03f003f0u | bits;
}

vec4 byte_values(uint bytes) {
    uvec2 halves = byte_halves(bytes);
    return vec4(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y)).xzyw;
}

// Where in its row each run of a unit starts. The two share their bytes, if those hold nibbles.
uvec2 unit_places(uint unit) {
    const uint APART = FORMAT == Q6_K ? 64 : FORMAT >= Q4_K ? 32 : 16;
    return unit * RUN / APART * 2 * APART + unit * RUN % APART + uvec2(0, APART);
}

uint block_word; // The word in which the block starts.
bool starts_halfway;

// The rows that share a block's offset then share the work on it. OPAQUE keeps the compiler from
// going back to bytes, which would cost two instructions for each load.
void seek(uint row, uint offset) {
    block_word = WORD_ROWS ? OPAQUE(row / 4) + OPAQUE(offset / 4) : OPAQUE((row + offset) / 4);
    starts_halfway = (WORD_ROWS ? offset : row + offset) % 4 != 0;
}

uint word_at(bool is_second, uint index) {
    return VIEW(is_second, singles, block_word + index);
}

// A word of the block. In the formats of 32, they are counted from after the scale and the minimum.
uint body_word(bool is_second, uint index) {
    uint low = word_at(is_second, index), high = word_at(is_second, index + 1);
    uint between = low >> 16 | high << 16;
    if (FORMAT == Q6_K) return starts_halfway ? between : low;
    return HAS_MINIMA || starts_halfway ? high : between;
}

uvec4 load_run(bool is_second, uint index) {
    if (FORMAT == Q4_K || FORMAT == Q5_K) {
        if (RUN == 16) return VIEW(is_second, vectors, block_word / 4 + index / 4);
        return VIEW(is_second, doubles, block_word / 2 + index / 2).xyxy;
    }
    uvec4 words = uvec4(0);
    EACH(i, RUN / 4) words[i] = body_word(is_second, index + i);
    return words;
}

// The low nibbles are the first run, and the high nibbles the second.
uvec4[2] nibbles(uvec4 bytes) {
    return uvec4[](bytes & 0x0f0f0f0fu, bytes >> 4 & 0x0f0f0f0fu);
}

Unit unit_of(uvec4 bytes[2], vec2 scales, vec2 minima) {
    Unit unit;
    unit.bytes = bytes;
    EACH(i, 4) unit.values[i] = byte_values(bytes[i / 2][i % 2]);
    unit.scales = scales;
    unit.minima = minima;
    return unit;
}

// A block of 32 has a scale, perhaps a minimum, perhaps a word of fifth bits, and then its bytes.
Unit load_small_block(bool is_second, uint row, uint unit) {
    const uint FIFTHS = FORMAT == Q5_0 || FORMAT == Q5_1 ? 1 : 0, UNITS = 16 / RUN;
    seek(row, unit / UNITS * ((HAS_MINIMA ? 4 : 2) + 4 * FIFTHS + (FORMAT == Q8_0 ? 32 : 16)));
    uint first = unit % UNITS * RUN, head_word = word_at(is_second, 0);
    vec2 head = unpackHalf2x16(!HAS_MINIMA && starts_halfway ? head_word >> 16 : head_word);
    uvec4 low = load_run(is_second, FIFTHS + first / 4), bytes[2] = nibbles(low);
    if (FORMAT == Q8_0) bytes = uvec4[](low, load_run(is_second, first / 4 + 4));
    // The product has a copy of four bits for each byte.
    if (FIFTHS != 0) EACH(run, 2) {
        uvec4 bits = uvec4(body_word(is_second, 0) >> first) >> 16 * run + 4 * QUAD;
        bytes[run] |= (bits & 15u) * 0x02040810u & 0x10101010u;
    }
    return unit_of(bytes, head.xx, HAS_MINIMA ? head.yy : vec2(0));
}

// A block of 256 has two f16, which multiply the six-bit scale and minimum of each 32 weights.
// Those of the last four have their low bits in a third word, and their high bits in the first two.
Unit load_k_block(bool is_second, uint row, uint unit) {
    const uint FIFTHS = FORMAT == Q5_K ? 8 : 0, UNITS = 128 / RUN;
    seek(row, unit / UNITS * (144 + 4 * FIFTHS));
    uint first = unit % UNITS * (RUN / 4), pair = first / 8;
    uvec4 head = VIEW(is_second, vectors, block_word / 4);
    uvec4 bytes[2] = nibbles(load_run(is_second, 4 + FIFTHS + first));
    if (FIFTHS != 0) {
        uvec4 bits = load_run(is_second, 4 + first % 8) >> 2 * pair;
        EACH(run, 2) bytes[run] |= bits << 4 - run & 0x10101010u;
    }
    uvec2 last = uvec2(head.w, head.w >> 4) & 0x0f0f0f0fu | head.yz >> 2 & 0x30303030u;
    uvec2 both = (pair < 2 ? head.yz : last) >> pair % 2 * 16;
    vec4 factors = byte_values(both.x & 0xffffu | both.y << 16) - 64.0;
    vec2 outer = unpackHalf2x16(head.x);
    return unit_of(bytes, outer.x * factors.xy, -outer.y * factors.zw);
}

// 128 bytes of low nibbles, 64 of high bits, a signed scale for each 16 weights, and an f16.
Unit load_six_bit_block(bool is_second, uint row, uint unit) {
    const uint UNITS = 128 / RUN;
    seek(row, unit / UNITS * 210);
    uint first = unit % UNITS * (RUN / 4), late = starts_halfway ? 2 : 0;
    uvec4 bits = load_run(is_second, 32 + first / 16 * 8 + first % 8) >> first / 8 % 2 * 2;
    uvec4 bytes[2] = nibbles(load_run(is_second, first));
    EACH(run, 2) bytes[run] |= bits << 4 - 4 * run & 0x30303030u;
    uint scale = late + 192 + first / 16 * 8 + first % 16 / 4;
    uvec2 words = uvec2(word_at(is_second, scale / 4), word_at(is_second, scale / 4 + 1));
    vec2 factors = vec2(ivec2(words << 24 - scale % 4 * 8) >> 24);
    return unit_of(bytes, unpackHalf2x16(word_at(is_second, 52) >> 8 * late).x * factors, vec2(0));
}

vec4 float_values(uvec2 words) {
    if (FORMAT == FLOAT16) return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y));
    return FLOATS(uvec4(words << 16, words & 0xffff0000u).xzyw);
}

// `row` is the byte at which the row starts.
Unit load_unit(bool is_second, uint row, uint index) {
    if (FORMAT == Q6_K) return load_six_bit_block(is_second, row, index);
    if (FORMAT >= Q4_K) return load_k_block(is_second, row, index);
    if (IS_QUANTIZED) return load_small_block(is_second, row, index);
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
