// Attention for many rows, on VK_KHR_cooperative_matrix.
//
// A subgroup keeps the queries and the sums of a fragment's rows in registers. The workgroup stages
// KEYS keys and values at a time, and each of the two is replaced while the other is in use.
//
// Vulkan does not say which row an element of a fragment is in, so finding a row's peak takes a
// trip through shared memory. That is rare: any number near the peak serves as well, so the old one
// is kept until some score is SLACK above it.
#version 460
//! variant attention_matrices_{f16: BFLOAT=0 | bf16: BFLOAT=1}
//! optimize off
#pragma use_vulkan_memory_model
#extension GL_KHR_shader_subgroup_vote : require

#include "matrix_units.glsl"
#include "attention.glsl"

layout(constant_id = 7) const uint SUBGROUPS = 4;
layout(constant_id = 8) const uint KEYS = 64; // Up to 4 fragments.
// Whether to see if the sums are laid out as a first operand is, and so can become one in place.
layout(constant_id = 9) const bool MAY_CONVERT_IN_PLACE = false;

const float SLACK = 8.0;
const uint SUBGROUP_SIZE = WORKGROUP / SUBGROUPS, ROWS = SUBGROUPS * FRAGMENT;
const uint SLICES = (SIZE + FRAGMENT - 1) / FRAGMENT, ACROSS = KEYS / FRAGMENT;

// A tile has a line for each key, with a vector after it that shifts the banks. At first the same
// memory holds the queries.
const uint VECTORS = SLICES * FRAGMENT / 8, PITCH = VECTORS + 1, TILE = KEYS * PITCH;
const uint LOADS = (KEYS * VECTORS + WORKGROUP - 1) / WORKGROUP;
shared uvec4 tiles[(2 * KEYS > ROWS ? 2 * KEYS : ROWS) * PITCH];

// Each subgroup has room for a fragment of f32, one of ELEMENT, and a peak and total for each row.
const uint AREA = FRAGMENT * FRAGMENT;
shared float floats[SUBGROUPS * AREA], row_peaks[ROWS], row_totals[ROWS];
shared uvec4 elements[SUBGROUPS * AREA / 8];
#define FLOATS_START (gl_SubgroupID * AREA)
#define OWN_ROWS (gl_SubgroupID * FRAGMENT)
#define LANE gl_SubgroupInvocationID

#define Operand Fragment(ELEMENT, gl_MatrixUseA)
#define EACH_ELEMENT(e) [[unroll]] for (int e = 0; e < peaks.length(); e++)
// Shares out a subgroup's work on `count` things.
#define EACH_SHARED(i, count)                                                                  \
    [[unroll]] for (uint n = 0, i = LANE; n < (count); n += SUBGROUP_SIZE, i += SUBGROUP_SIZE) \
        if (i < (count))

Operand own_queries[SLICES], weights[ACROSS];
Sums sums[SLICES], scores[ACROSS], peaks, totals; // `totals` has yet to be summed along its rows.
uvec4 fetched[LOADS];
uint tile_start; // The first key in shared memory.

// The line of a tile, and the vector in that line, that this invocation's load `i` moves.
uvec2 place(uint i) {
    uint index = gl_LocalInvocationIndex + i * WORKGROUP;
    return uvec2(index / VECTORS, index % VECTORS);
}

void fetch(bool are_values, uint first) {
    EACH(i, LOADS) {
        uvec2 at = place(i);
        uint index = key_place(are_values ? values_at : keys_at, first + at.x) / 8 + at.y;
        bool is_padding = SIZE % FRAGMENT != 0 && at.y * 8 >= SIZE;
        fetched[i] = is_padding ? uvec4(0) : are_values ? values_quads[index] : keys_quads[index];
    }
}

void stash(bool are_values) {
    EACH(i, LOADS) if ((i + 1) * WORKGROUP <= KEYS * VECTORS || place(i).x < KEYS) {
        tiles[(are_values ? TILE : 0) + place(i).x * PITCH + place(i).y] = fetched[i];
    }
}

uvec4 pack_octet(Octet octet) {
    return uvec4(narrow(ELEMENT_TYPE, WORDS(octet.low)), narrow(ELEMENT_TYPE, WORDS(octet.high)));
}

void load_queries() {
    EACH(i, (ROWS * VECTORS + WORKGROUP - 1) / WORKGROUP) if (place(i).x < ROWS) {
        uvec2 at = place(i);
        uint start = place_of(queries_at, min(first_row + at.x, rows - 1)) + at.y * 8;
        tiles[at.x * PITCH + at.y] = pack_octet(queries_octet(start, at.y * 8 < SIZE ? 8 : 0));
    }
    barrier();
    EACH(i, SLICES) {
        coopMatLoad(own_queries[i], tiles, OWN_ROWS * PITCH + i * FRAGMENT / 8, PITCH, ROW_MAJOR);
    }
    barrier();
}

void put_floats(Sums fragment) {
    subgroupBarrier();
    coopMatStore(fragment, floats, FLOATS_START, FRAGMENT, ROW_MAJOR);
    subgroupBarrier();
}

Sums get_floats() {
    Sums fragment;
    subgroupBarrier();
    coopMatLoad(fragment, floats, FLOATS_START, FRAGMENT, ROW_MAJOR);
    subgroupBarrier();
    return fragment;
}

vec4 quad_of_floats(uint quad) {
    vec4 values;
    EACH(i, 4) values[i] = floats[FLOATS_START + quad * 4 + i];
    return values;
}

Operand to_operand(Sums fragment, bool in_place) {
    Operand operand;
    if (in_place) {
        EACH_ELEMENT(e) operand[e] = ELEMENT(fragment[e]);
        return operand;
    }
    put_floats(fragment);
    EACH_SHARED(i, AREA / 8) {
        Octet octet = Octet(quad_of_floats(2 * i), quad_of_floats(2 * i + 1));
        elements[FLOATS_START / 8 + i] = pack_octet(octet);
    }
    subgroupBarrier();
    coopMatLoad(operand, elements, FLOATS_START / 8, FRAGMENT / 8, ROW_MAJOR);
    return operand;
}

bool are_laid_out_alike() {
    if (!MAY_CONVERT_IN_PLACE || own_queries[0].length() != peaks.length()) return false;
    EACH_SHARED(i, AREA) floats[FLOATS_START + i] = float(i);
    Sums numbers = get_floats();
    Operand converted = to_operand(numbers, false);
    bool are_alike = true;
    EACH_ELEMENT(e) are_alike = are_alike && float(converted[e]) == numbers[e];
    return subgroupAll(are_alike);
}

void find_scores() {
    EACH(j, ACROSS) scores[j] = Sums(0.0);
    EACH(i, SLICES) EACH(j, ACROSS) {
        Fragment(ELEMENT, gl_MatrixUseB) operand;
        coopMatLoad(operand, tiles, j * FRAGMENT * PITCH + i * FRAGMENT / 8, PITCH, COLUMN_MAJOR);
        scores[j] = coopMatMulAdd(own_queries[i], operand, scores[j]);
    }
}

// A lane works out the biases of part of one row.
void scale_with_biases(uint j) {
    uint row = min(first_row + OWN_ROWS + LANE % FRAGMENT, rows - 1);
    uint mask_row = place_of(mask_at, row), first = tile_start + j * FRAGMENT;
    uvec2 seen = seen_by(row);
    subgroupBarrier();
    EACH_SHARED(i, AREA) floats[FLOATS_START + i] = bias_of(seen, mask_row, first + i / FRAGMENT);
    subgroupBarrier();
    Sums biases;
    coopMatLoad(biases, floats, FLOATS_START, FRAGMENT, COLUMN_MAJOR);
    EACH_ELEMENT(e) {
        scores[j][e] = biases[e] == HIDDEN ? HIDDEN : fma(scores[j][e], scale, biases[e]);
    }
}

// The sums are scaled even if no peak moves, since a branch would copy them all.
void raise_peaks() {
    Sums tops = scores[0], decays = Sums(1.0);
    bool is_above = false;
    EACH_ELEMENT(e) {
        EACH(j, ACROSS) tops[e] = max(tops[e], scores[j][e]);
        is_above = is_above || tops[e] - peaks[e] > SLACK;
    }
    if (subgroupAny(is_above)) {
        put_floats(tops);
        if (LANE < FRAGMENT) {
            float peak = row_peaks[OWN_ROWS + LANE];
            EACH(i, FRAGMENT) peak = max(peak, floats[FLOATS_START + LANE * FRAGMENT + (LANE ^ i)]);
            EACH(i, FRAGMENT) floats[FLOATS_START + LANE * FRAGMENT + (LANE ^ i)] = peak;
            row_peaks[OWN_ROWS + LANE] = peak;
        }
        Sums raised = get_floats();
        EACH_ELEMENT(e) decays[e] = exp2(peaks[e] - raised[e]);
        peaks = raised;
    }
    totals = totals * decays;
    EACH(i, SLICES) sums[i] = sums[i] * decays;
}

void weigh(uint j, bool in_place) {
    Sums own;
    EACH_ELEMENT(e) own[e] = exp2(scores[j][e] - peaks[e]);
    totals += own;
    weights[j] = to_operand(own, in_place);
}

void add_values(bool in_place) {
#define WEIGH(j) weigh(j, in_place)
    UNROLLED(ACROSS, WEIGH)
    EACH(j, ACROSS) EACH(i, SLICES) {
        Fragment(ELEMENT, gl_MatrixUseB) operand;
        uint start = TILE + j * FRAGMENT * PITCH + i * FRAGMENT / 8;
        coopMatLoad(operand, tiles, start, PITCH, ROW_MAJOR);
        sums[i] = coopMatMulAdd(weights[j], operand, sums[i]);
    }
}

void take_keys(bool converts_in_place) {
    if (begin == end) return;
    // The block's first and last rows bound the keys that all of them see.
    uint first_seen = seen_by(min(first_row + ROWS, rows) - 1).x;
    uint end_seen = min(seen_by(first_row).y, end);
    fetch(false, begin);
    stash(false);
    [[dont_unroll]] for (tile_start = begin; tile_start < end; tile_start += KEYS) {
        fetch(true, tile_start);
        barrier();
        find_scores();
        if (HAS_MASK || tile_start < first_seen || tile_start + KEYS > end_seen) {
            UNROLLED(ACROSS, scale_with_biases)
        } else {
            EACH(j, ACROSS) scores[j] *= scale;
        }
        raise_peaks();
        stash(true);
        fetch(false, tile_start + KEYS);
        barrier();
        add_values(converts_in_place);
        stash(false);
    }
}

void store() {
    put_floats(totals);
    if (LANE < FRAGMENT) {
        vec4 total = vec4(0);
        EACH(i, FRAGMENT / 4) total += quad_of_floats(LANE * FRAGMENT / 4 + i);
        row_totals[OWN_ROWS + LANE] = dot(total, vec4(1));
    }
    // Picking a fragment by comparing keeps the sums in registers, though the loop is not unrolled.
    [[dont_unroll]] for (uint slice = 0; slice < SLICES; slice++) {
        subgroupBarrier();
        EACH(i, SLICES) if (i == slice) {
            coopMatStore(sums[i], floats, FLOATS_START, FRAGMENT, ROW_MAJOR);
        }
        subgroupBarrier();
        EACH_SHARED(i, AREA / 4) {
            uint row = OWN_ROWS + i * 4 / FRAGMENT;
            uint quad = (slice * FRAGMENT + i * 4 % FRAGMENT) / 4;
            store_quad(first_row + row, quad, quad_of_floats(i), row_peaks[row], row_totals[row]);
        }
    }
}

void main() {
    if (!find_block(ROWS, KEYS)) return;
    load_queries();
    if (LANE < FRAGMENT) row_peaks[OWN_ROWS + LANE] = LEAST_PEAK;
    peaks = Sums(LEAST_PEAK);
    totals = Sums(0.0);
    EACH(i, SLICES) sums[i] = Sums(0.0);
    if (are_laid_out_alike()) take_keys(true);
    else take_keys(false);
    store();
}
