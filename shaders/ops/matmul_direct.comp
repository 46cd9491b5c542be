// The matrix product on VK_KHR_cooperative_matrix, with one operand loaded straight into fragments.
//
// On NVIDIA's GPUs the workgroups of a compute unit have 48 KiB of shared memory between them, and
// its bandwidth bounds matmul_subgroup.comp. Here each subgroup has its own lines of the DIRECT
// operand. Only the other is STAGED, so two stages fit, and a step needs one barrier.
//
// A lane loads neighbours in memory, and a fragment wants other elements from that lane. But a sum
// may take its terms in any order, and a tile its lines, so the staged operand and the sums are
// reordered to match. The files in direct/ say how, for each form of the direct operand.
//
// That rests on the layout of fragments, which direct/layout.glsl describes and tests.
#version 460
//! variant matmul_direct_{f16: BFLOAT=0 | bf16: BFLOAT=1 | quantized: BFLOAT=0 QUANTIZED}
//! optimize off
#pragma use_vulkan_memory_model
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require

#include "matrix_units.glsl"
#include "matmul.glsl"
#include "direct/layout.glsl"

// Whether `a` is the direct operand. The fragments then hold the transpose of the product.
layout(constant_id = 12) const bool SWAPS = false;
layout(constant_id = 14) const bool PINS_LOADS = false; // As in matmul_subgroup.comp.

const uint DIRECT = SWAPS ? A : B, STAGED = 1 - DIRECT;
const uint DOWN = TILE_OUTER(STAGED) / FRAGMENT, SLICES = TILE_K / FRAGMENT;
const uint ACROSS = TILE_OUTER(DIRECT) / (SUBGROUPS * FRAGMENT);

// The staged tile lies as it does in the operand, with a vector after each line that shifts the
// banks.
const uint LINES = ALONG_K(STAGED) ? TILE_OUTER(STAGED) : TILE_K;
const uint VECTORS = (ALONG_K(STAGED) ? TILE_K : TILE_OUTER(STAGED)) / 8, PITCH = VECTORS + 1;
const uint STAGE = LINES * PITCH, LOADS = (LINES * VECTORS + WORKGROUP - 1) / WORKGROUP;
shared uvec4 tiles[2 * STAGE];

Sums sums[DOWN][ACROSS];
uvec4 staged[LOADS];
uint staged_starts[LOADS]; // In vectors.
uint first_line; // Of the direct operand, for this subgroup.

// This lane's line `i` of the direct operand, if that is contiguous along k. Past the edge any will
// do, for it reaches only sums that are never stored.
uint own_line(uint i) {
    return min(first_line + dealt_line(i), outer[DIRECT] - 1);
}

#if QUANTIZED
#include "direct/quantized.glsl"
#else
#include "direct/floats.glsl"
#endif

// The line of the staged tile, and the vector in that line, that this invocation's load `i` moves.
uvec2 place(uint i) {
    uint self = gl_LocalInvocationIndex;
    return uvec2(self / VECTORS + i * (WORKGROUP / VECTORS), self % VECTORS);
}

bool is_in_tile(uint i) {
    return (i + 1) * WORKGROUP <= LINES * VECTORS || place(i).x < LINES;
}

void find_staged_starts() {
    EACH(i, LOADS) {
        uvec2 at = place(i);
        uint row = min(corner.x + at.x, outer.x - 1);
        uint vector = min(corner[STAGED] / 8 + at.y, outer[STAGED] / 8 - 1);
        staged_starts[i] = ALONG_K(STAGED) ? (origin.x + a_row(row)) / 8
                                           : (origin[STAGED] + at.x * strides[STAGED]) / 8 + vector;
    }
}

void fetch(uint step) {
    uint start = step_start(step);
    EACH(i, LOADS) {
        uint term = start + (ALONG_K(STAGED) ? place(i).y * 8 : place(i).x);
        uint offset = ALONG_K(STAGED) ? a_vector(term) : start * (strides[STAGED] / 8);
        bool is_there = is_in_tile(i) && has_staged_term(term);
        staged[i] = is_there ? load_vector(STAGED, staged_starts[i] + offset) : uvec4(0);
    }
    fetch_direct(start);
}

// Where the direct operand is contiguous along k, a lane has the vector q of the four in 32 terms.
// So word w of that vector of the other takes the place of word q of vector w.
void take_fetched(uint stage) {
    EACH(i, LOADS) if (is_in_tile(i)) {
        uvec2 at = place(i);
        uvec4 vector = in_direct_order(staged[i]);
        if (ALONG_K(STAGED) && ALONG_K(DIRECT)) {
            uint first = stage * STAGE + at.x * PITCH + at.y / 4 * 4;
            EACH(word, 4) tiles[first + word][at.y % 4] = vector[word];
        } else {
            uint line = ALONG_K(DIRECT) ? at.x & ~30u | (at.x & 6u) << 2 | (at.x & 24u) >> 2 : at.x;
            tiles[stage * STAGE + line * PITCH + at.y] = vector;
        }
    }
    EACH(i, 2 * ACROSS) EACH(j, HELD) held[i][j] = fetched[i][j];
}

void multiply(uint stage) {
    EACH(slice, SLICES) {
        Fragment(ELEMENT, gl_MatrixUseB) second[ACROSS];
        EACH(j, ACROSS) EACH(e, 8) second[j][e] = held_element(slice, 2 * j + e / 4, e % 4);
        EACH(i, DOWN) {
            uvec2 at = ALONG_K(STAGED) ? uvec2(i, slice) : uvec2(slice, i);
            uint start = stage * STAGE + at.x * FRAGMENT * PITCH + at.y * FRAGMENT / 8;
            Fragment(ELEMENT, gl_MatrixUseA) first;
            if (ALONG_K(STAGED)) coopMatLoad(first, tiles, start, PITCH, ROW_MAJOR);
            else coopMatLoad(first, tiles, start, PITCH, COLUMN_MAJOR);
            EACH(j, ACROSS) sums[i][j] = coopMatMulAdd(first, second[j], sums[i][j]);
        }
    }
}

void take_step(uint step, uint stage) {
    if (PINS_LOADS) {
        controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup,
                       gl_StorageSemanticsShared | gl_StorageSemanticsBuffer,
                       gl_SemanticsAcquireRelease);
    } else {
        barrier();
    }
    fetch(step + 1);
    multiply(stage);
    take_fetched(stage ^ 1);
}

// With two steps in the loop, what is fetched and what is held trade registers without a copy. No
// load is in flight across its end: NVIDIA's compiler would wait for it there.
void take_steps() {
    uint steps = div_ceil(depth, TILE_K);
    take_fetched(0);
    [[dont_unroll]] for (uint step = 0; step + 1 < steps; step += 2) {
        take_step(step, 0);
        take_step(step + 1, 1);
    }
    if (steps % 2 == 1) {
        barrier();
        multiply(0);
    }
}

// Copying the sums first keeps them in registers even if the driver declines to unroll the stores.
vec4 quads[2 * DOWN][ACROSS];

// Among the four lanes whose LINEs differ in their last two bits.
void transpose_quad(uint i, uint j) {
    vec4 quad = quads[i][j];
    bvec2 is_second = bvec2(LINE & 1u, LINE & 2u);
    vec2 traded = subgroupShuffleXor(is_second.x ? quad.xz : quad.yw, 4);
    quad = is_second.x ? vec4(traded, quad.yw).xzyw : vec4(quad.xz, traded).xzyw;
    traded = subgroupShuffleXor(is_second.y ? quad.xy : quad.zw, 8);
    quads[i][j] = is_second.y ? vec4(traded, quad.zw) : vec4(quad.xy, traded);
}

void transpose_row(uint i) {
#define QUAD_OF_ROW(j) transpose_quad(i % (2 * DOWN), j)
    UNROLLED(ACROSS, QUAD_OF_ROW)
}

// A tile that swaps has 2, 4, 6 or 8 fragments down.
void transpose_four_rows(uint first) {
#define ROW_OF_FOUR(i) transpose_row(4 * first + i)
    UNROLLED(4, ROW_OF_FOUR)
}

uvec2 quad_position(uint i, uint j) {
    uvec2 at = uvec2(corner[STAGED] + 8 * i, first_line + 16 * j + 4 * QUARTER);
    return SWAPS ? at.yx + uvec2(LINE % 4, LINE / 4 * 4) : at + uvec2(LINE, 0);
}

// Branches would make each store wait for the one before. So a lane stops at its first row past
// the edge, and in place of a quad past the other edge it stores the row's first quad again.
void store_rows(bool is_part) {
    EACH(i, 2 * DOWN) {
        if (!is_inside(quad_position(i, 0))) return;
        uvec2 places[ACROSS];
        vec4 values[ACROSS];
        EACH(j, ACROSS) {
            bool is_there = j == 0 || is_inside(quad_position(0, j));
            places[j] = mix(quad_position(i, 0), quad_position(i, j), bvec2(is_there));
            values[j] = mix(quads[i][0], quads[i][j], bvec4(is_there));
            if (!is_part) values[j] = finish_quad(places[j], values[j]);
        }
        EACH(j, ACROSS) {
            if (is_part) store_part_quad(places[j], values[j]);
            else store_quad(places[j], values[j]);
        }
    }
}

void store() {
    EACH(i, DOWN) EACH(j, ACROSS) EACH(e, 8) {
        uint index = sum_place(2 * j + e / 2 % 2, e % 2);
        quads[2 * i + e / 4][index / 4][index % 4] = sums[i][j][e];
    }
    if (SWAPS) {
        UNROLLED((DOWN + 1) / 2, transpose_four_rows)
    }
    if (part_length >= k) store_rows(false);
    else store_rows(true);
}

// This uses the second stage, before the first step does.
bool has_the_layout() {
    uint first = STAGE + 32 * gl_SubgroupID, self = gl_SubgroupInvocationID;
    uvec4 words;
    EACH(word, 4) words[word] = pack(vec2(8 * self + 2 * word) + vec2(0, 1));
    tiles[first + self] = words;
    subgroupBarrier();
    Fragment(ELEMENT, gl_MatrixUseA) numbers;
    coopMatLoad(numbers, tiles, first, 2, ROW_MAJOR);
    return multiplies_as_expected(numbers);
}

void main() {
    if (!find_tile()) return;
    first_line = corner[DIRECT] + gl_SubgroupID * ACROSS * FRAGMENT;
    find_staged_starts();
    find_direct_starts();
    EACH(i, DOWN) EACH(j, ACROSS) sums[i][j] = Sums(0.0);
    // The test fills the wait for the first loads. The steps are taken whatever it finds, which
    // keeps their loop out of a branch that the compiler cannot see through.
    bool is_right = has_the_sizes();
    if (is_right) {
        fetch(0);
        is_right = has_the_layout();
        take_steps();
    }
    if (is_right) store();
    else multiply_slowly();
}
