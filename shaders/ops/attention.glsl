// What the kernels of attention share.
//
// A problem is one key head of one sequence. Its rows are the queries, each with all the heads that
// share the key head in turn. A workgroup takes a block of rows, and goes through their keys with a
// running peak and total, so that the scores are never stored. Scores count in powers of two.
//
// Where there are too few blocks to fill the device, the keys are cut into parts with a workgroup
// for each. They write a row's sums, peak and total as f32 to a buffer in the result's place, and
// attention_parts.comp goes on.

#include "octets.glsl"

layout(constant_id = 4) const uint SIZE = 64; // Of a head.
layout(constant_id = 5) const bool HAS_LENGTH = false;
layout(constant_id = 6) const bool HAS_MASK = false;
layout(constant_id = 10) const uint LEAST_PART = 64; // In keys.

OCTET_INPUT(keys, 0)
OCTET_INPUT(values, 1)
OUTPUT(result, 2)
OCTET_INPUT(queries, 3)
layout(binding = 4) readonly buffer Lengths { uint lengths[]; };
INPUT(mask, 5)

layout(push_constant) uniform Arguments {
    // The origin, and the strides between sequences, heads and rows.
    uvec4 keys_at, values_at, result_at, queries_at, mask_at;
    uint mask_stride; // Between keys.
    uint lengths_origin, lengths_stride;
    uint problems, key_heads, group, query_count, key_count;
    uint before, after; // How far from its own position a query sees.
    uint parts;
    float scale;
};

// These finite numbers stand for minus infinity, on which a driver need not do arithmetic. A hidden
// score is so far below the least peak that its weight is zero.
const float HIDDEN = -1e38, LEAST_PEAK = -1e37, LEAST_SCORE = -1e36, LOG2_E = 1.442695;
const uint QUADS = (SIZE + 3) / 4;

// A quad of a row, over some of its keys.
struct Partial {
    vec4 sums;
    float peak, total;
};
const Partial NO_PARTIAL = Partial(vec4(0), LEAST_PEAK, 0.0);

Partial combine(Partial a, Partial b) {
    float peak = max(a.peak, b.peak);
    vec2 decays = exp2(vec2(a.peak, b.peak) - peak);
    float total = dot(vec2(a.total, b.total), decays);
    return Partial(a.sums * decays.x + b.sums * decays.y, peak, total);
}

uint problem, sequence, key_head, block, first_row, rows;
uint part, busy_parts; // The parts after those have no keys.
uint length;     // Of the sequence.
uint begin, end; // The keys that this workgroup goes through.

uint place_of(uvec4 at, uint row) {
    return at.x + sequence * at.y + (key_head * group + row % group) * at.z + row / group * at.w;
}

// The keys that a row sees are from x up to y. The last query is at the last key.
uvec2 seen_by(uint row) {
    int position = int(length - query_count + row / group);
    ivec2 ends = position + ivec2(-int(before), int(after) + 1);
    return uvec2(clamp(ends, 0, int(length)));
}

void find_problem(uint index) {
    problem = index;
    sequence = problem / key_heads;
    key_head = problem % key_heads;
    rows = query_count * group;
}

// The last rows go first, because they see the most keys. Parts are multiples of `step` keys.
bool find_block(uint block_rows, uint step) {
    uint blocks = div_ceil(query_count * group, block_rows), layer = group_index() / blocks;
    first_row = (blocks - 1 - group_index() % blocks) * block_rows;
    part = layer / problems;
    if (part >= parts) return false;
    find_problem(layer % problems);
    block = problem * blocks + first_row / block_rows;
    length = key_count;
    if (HAS_LENGTH) length = min(lengths[lengths_origin + sequence * lengths_stride], length);
    uint first = seen_by(first_row).x, last = seen_by(min(first_row + block_rows, rows) - 1).y;
    // A few more steps cost less than combining parts.
    uint each = max(div_ceil(last - first, parts), LEAST_PART);
    each = (last - first <= 4 * step ? 4 : div_ceil(each, step)) * step;
    busy_parts = max(div_ceil(last - first, each), 1);
    begin = min(first + part * each, last);
    end = min(begin + each, last);
    return true;
}

// Past the end, the last key stands in. What lies beyond it need not be a number.
uint key_place(uvec4 at, uint key) {
    return at.x + sequence * at.y + key_head * at.z + min(key, end - 1) * at.w;
}

// What is added to a score, or HIDDEN.
float bias_of(uvec2 seen, uint mask_row, uint key) {
    bool is_seen = key >= seen.x && key < min(seen.y, end);
    if (!HAS_MASK) return is_seen ? 0.0 : HIDDEN;
    uvec4 word = mask_load(uvec4(mask_row + key * mask_stride), both(FIRST_ONLY, bvec4(is_seen)));
    if (!is_seen || word.x == MINUS_INFINITY) return HIDDEN;
    return bounded(word, WORDS(-LEAST_SCORE)).x * LOG2_E;
}

// Where a part's row starts, in quads. The last holds the peak and the total.
uint part_row(uint part, uint row) {
    return ((problem * rows + row) * parts + part) * (QUADS + 1);
}

// A row that sees nothing is zeros.
void finish_quad(uint row, uint quad, vec4 sums, float total) {
    uvec4 places = quad * 4 + QUAD;
    vec4 mean = WORDS(total) == 0 ? vec4(0) : sums / total;
    result_store(place_of(result_at, row) + places, below(places, SIZE), WORDS(mean));
}

void store_quad(uint row, uint quad, vec4 sums, float peak, float total) {
    if (row >= rows || quad >= QUADS) return;
    if (parts == 1) {
        finish_quad(row, quad, sums, total);
        return;
    }
    result_quads[part_row(part, row) + quad] = WORDS(sums);
    if (quad == 0) result_quads[part_row(part, row) + QUADS] = WORDS(vec4(peak, total, 0, 0));
}
