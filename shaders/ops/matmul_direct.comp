// The matrix product on VK_KHR_cooperative_matrix, with one operand loaded straight into fragments.
//
// On NVIDIA's GPUs the workgroups of a compute unit have 48 KiB of shared memory between them, and
// its bandwidth bounds matmul_subgroup.comp. Here each subgroup has its own lines of the DIRECT
// operand, which is contiguous along k. Only the other is staged, so two stages fit, and a step
// needs one barrier.
//
// Of each 32 terms, a lane loads eight neighbours as one vector. A fragment wants others from that
// lane, but a sum may take its terms in any order, so the staged operand is reordered to match.
//
// That rests on which lane holds which element of a fragment, and Vulkan leaves this open. So the
// kernel also tries a known product, and starts over in a slow way if the layout is another.
#version 460
//! variant matmul_direct_{f16: BFLOAT=0 | bf16: BFLOAT=1}
//! optimize off
#pragma use_vulkan_memory_model
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require

#include "matrix_units.glsl"
#include "matmul.glsl"

layout(constant_id = 12) const uint SUBGROUPS_M = 1; // One of these two is 1.
layout(constant_id = 13) const uint SUBGROUPS_N = 4;

layout(binding = 0) readonly buffer AVectors { uvec4 a_vectors[]; };
layout(binding = 1) readonly buffer BVectors { uvec4 b_vectors[]; };

const uint DIRECT = B_ALONG_K ? B : A, STAGED = 1 - DIRECT;
const uint DOWN = TILE_M / (SUBGROUPS_M * FRAGMENT), ACROSS = TILE_N / (SUBGROUPS_N * FRAGMENT);
const uint OWN = DIRECT == A ? DOWN : ACROSS; // Fragments of the direct operand, in a slice of k.
const uint SLICES = TILE_K / FRAGMENT;

// The staged tile lies as it does in the operand, with a vector after each line that shifts the
// banks.
const uint LINES = ALONG_K(STAGED) ? TILE_OUTER(STAGED) : TILE_K;
const uint VECTORS = (ALONG_K(STAGED) ? TILE_K : TILE_OUTER(STAGED)) / 8, PITCH = VECTORS + 1;
const uint STAGE = LINES * PITCH, LOADS = (LINES * VECTORS + WORKGROUP - 1) / WORKGROUP;
shared uvec4 tiles[2 * STAGE];

// The layout: a lane has two lines of a fragment, LINE and LINE + 8, and on each the places PLACE,
// PLACE + 1, PLACE + 8 and PLACE + 9. The lines of `b` are its columns.
#define LINE (gl_SubgroupInvocationID / 4)
#define QUARTER (gl_SubgroupInvocationID % 4)
#define PLACE (2 * QUARTER)

uvec2 position_of(uint element) {
    return uvec2(LINE + element / 4 * 8, PLACE + element % 2 + element / 2 % 2 * 8);
}

Fragment(ELEMENT, gl_MatrixUseA) a_fragments[SLICES][DOWN];
Fragment(ELEMENT, gl_MatrixUseB) b_fragments[SLICES][ACROSS];
Sums sums[DOWN][ACROSS];
uvec4 staged[LOADS], direct[2 * OWN][SLICES / 2];
uint staged_starts[LOADS], direct_starts[2 * OWN]; // In vectors.
uvec2 own; // The first row and column of this subgroup within the tile.

uvec4 load_vector(uint operand, uint index, uint term) {
    if (!WHOLE_STEPS && term >= depth) return uvec4(0);
    return operand == A ? a_vectors[index] : b_vectors[index];
}

// The line of the staged tile, and the vector in that line, that this invocation's load `i` moves.
uvec2 place(uint i) {
    uint self = gl_LocalInvocationIndex;
    return uvec2(self / VECTORS + i * (WORKGROUP / VECTORS), self % VECTORS);
}

bool is_in_tile(uint i) {
    return (i + 1) * WORKGROUP <= LINES * VECTORS || place(i).x < LINES;
}

// Past the outer edge any value will do, for it reaches only sums that are never stored.
uint line_start(uint operand, uint line) {
    line = min(corner[operand] + line, outer[operand] - 1);
    return (origin[operand] + (operand == A ? a_row(line) : line * strides.y)) / 8;
}

void find_starts() {
    EACH(i, LOADS) {
        uvec2 at = place(i);
        uint vector = min(corner[STAGED] / 8 + at.y, outer[STAGED] / 8 - 1);
        staged_starts[i] = ALONG_K(STAGED) ? line_start(STAGED, at.x)
                                           : (origin[STAGED] + at.x * strides[STAGED]) / 8 + vector;
    }
    // The columns of `b` are dealt out so that a lane ends up with four neighbouring sums.
    EACH(i, 2 * OWN) {
        uint line = DIRECT == A ? LINE + i % 2 * 8 : LINE / 2 * 4 + LINE % 2 + i % 2 * 2;
        direct_starts[i] = line_start(DIRECT, own[DIRECT] + i / 2 * FRAGMENT + line);
    }
}

uint vector_offset(uint operand, uint term) {
    return (operand == A ? a_term(term) : term) / 8;
}

void fetch(uint step) {
    uint start = step_start(step);
    EACH(i, LOADS) {
        uint term = start + (ALONG_K(STAGED) ? place(i).y * 8 : place(i).x);
        uint offset = ALONG_K(STAGED) ? vector_offset(STAGED, term) : start * (strides[STAGED] / 8);
        staged[i] = is_in_tile(i) ? load_vector(STAGED, staged_starts[i] + offset, term) : uvec4(0);
    }
    EACH(i, 2 * OWN) EACH(pair, SLICES / 2) {
        uint term = start + pair * 32 + QUARTER * 8;
        direct[i][pair] = load_vector(DIRECT, direct_starts[i] + vector_offset(DIRECT, term), term);
    }
}

// Word w of a lane's vector q, of the four in 32 terms, takes the place of word q of vector w.
void take_fetched(uint stage) {
    EACH(i, LOADS) if (is_in_tile(i)) {
        uvec2 at = place(i);
        if (ALONG_K(STAGED)) {
            uint first = stage * STAGE + at.x * PITCH + at.y / 4 * 4;
            EACH(word, 4) tiles[first + word][at.y % 4] = staged[i][word];
        } else {
            uint line = at.x & ~30u | (at.x & 6u) << 2 | (at.x & 24u) >> 2;
            tiles[stage * STAGE + line * PITCH + at.y] = staged[i];
        }
    }
    EACH(slice, SLICES) EACH(i, OWN) EACH(e, 8) {
        ELEMENT value = UNPACK(direct[2 * i + e / 4][slice / 2][slice % 2 * 2 + e / 2 % 2])[e % 2];
        if (DIRECT == A) a_fragments[slice][i][e] = value;
        else b_fragments[slice][i][e] = value;
    }
}

void multiply(uint stage, uint slice) {
    EACH(index, DIRECT == A ? ACROSS : DOWN) {
        uvec2 at = ALONG_K(STAGED) ? uvec2(index, slice) : uvec2(slice, index);
        uint start = stage * STAGE + at.x * FRAGMENT * PITCH + at.y * FRAGMENT / 8;
        if (DIRECT == A) coopMatLoad(b_fragments[slice][index], tiles, start, PITCH, ROW_MAJOR);
        else if (A_ALONG_K) coopMatLoad(a_fragments[slice][index], tiles, start, PITCH, ROW_MAJOR);
        else coopMatLoad(a_fragments[slice][index], tiles, start, PITCH, COLUMN_MAJOR);
        EACH(other, OWN) {
            uint i = DIRECT == A ? other : index, j = DIRECT == A ? index : other;
            sums[i][j] = coopMatMulAdd(a_fragments[slice][i], b_fragments[slice][j], sums[i][j]);
        }
    }
}

// No load is in flight across the end of a step: NVIDIA's compiler would wait for it there. Which
// side of the barrier is the better place for them was found by timing.
void take_step(uint step) {
    const bool FETCHES_FIRST = SUBGROUPS_M * SUBGROUPS_N <= 4;
    if (FETCHES_FIRST) fetch(step + 1);
    barrier();
    if (!FETCHES_FIRST) fetch(step + 1);
    EACH(slice, SLICES) multiply(step % 2, slice);
    take_fetched(~step % 2);
}

// Copying the sums first keeps them in registers even if the driver declines to unroll the stores.
vec4 quads[2 * DOWN][ACROSS];

// A lane has two pairs of each row of a fragment. It trades one with its neighbour, to have a quad.
void trade_pairs(uint i, uint j) {
    vec4 top = quads[2 * i][j], bottom = quads[2 * i + 1][j];
    bool is_even = QUARTER % 2 == 0;
    vec4 given = is_even ? vec4(top.zw, bottom.zw) : vec4(top.xy, bottom.xy);
    vec4 traded = subgroupShuffleXor(given, 1);
    quads[2 * i][j] = is_even ? vec4(top.xy, traded.xy) : vec4(traded.xy, top.zw);
    quads[2 * i + 1][j] = is_even ? vec4(bottom.xy, traded.zw) : vec4(traded.zw, bottom.zw);
}

void trade_row(uint i) {
#define TRADE(j) trade_pairs(i, j)
    UNROLLED(ACROSS, TRADE)
}

void store() {
    EACH(i, DOWN) EACH(j, ACROSS) EACH(e, 8) quads[2 * i + e / 4][j][e % 4] = sums[i][j][e];
    if (DIRECT == A) {
        UNROLLED(DOWN, trade_row)
    }
    uint quad = DIRECT == A ? QUARTER / 2 + QUARTER % 2 * 2 : QUARTER;
    uvec2 first = corner + own + uvec2(LINE, quad * 4);
#define EACH_QUAD(then)                                                                        \
    EACH(i, 2 * DOWN) EACH(j, ACROSS) then(first.x + i * 8, first.y + j * 16, quads[i][j])
    if (part_length >= k) EACH_QUAD(finish_and_store);
    else EACH_QUAD(store_part);
}

bool has_the_sizes() {
    return FRAGMENT == 16 && WORKGROUP == 32 * SUBGROUPS_M * SUBGROUPS_N && sums[0][0].length() == 8
        && a_fragments[0][0].length() == 8 && b_fragments[0][0].length() == 8;
}

// Multiplies a matrix of the numbers up to 255 by one that shifts and scales its lines.
bool has_the_layout() {
    if (!has_the_sizes()) return false;
    Fragment(ELEMENT, gl_MatrixUseA) a;
    Fragment(ELEMENT, gl_MatrixUseB) b;
    uint self = gl_LocalInvocationIndex;
    barrier();
    if (self < 32) EACH(word, 4) {
        tiles[STAGE + self][word] = pack(vec2(8 * self + 2 * word) + vec2(0, 1));
    }
    barrier();
    if (DIRECT == A) coopMatLoad(b, tiles, STAGE, 2, COLUMN_MAJOR);
    else coopMatLoad(a, tiles, STAGE, 2, ROW_MAJOR);
    EACH(e, 8) {
        uvec2 at = position_of(e);
        ELEMENT value = ELEMENT(float(at.y == (at.x + 1) % 16 ? at.x + 1 : 0));
        if (DIRECT == A) a[e] = value;
        else b[e] = value;
    }
    Sums product = coopMatMulAdd(a, b, Sums(0.0));
    bool is_right = true;
    EACH(e, 8) {
        uvec2 at = position_of(e);
        uint next = at[DIRECT] + 1;
        is_right = is_right && product[e] == float((at[STAGED] * 16 + next % 16) * next);
    }
    return subgroupAll(is_right);
}

float element(uint operand, uint line, uint term) {
    line = min(line, outer[operand] - 1);
    uint at = origin[operand] + (!ALONG_K(operand) ? term * strides[operand] + line
                                 : operand == A    ? a_row(line) + a_term(term)
                                                   : line * strides.y + term);
    return float(UNPACK(load_vector(operand, at / 8, 0)[at % 8 / 2])[at % 2]);
}

void multiply_slowly() {
    for (uint quad = gl_LocalInvocationIndex; quad < TILE_M * TILE_N / 4; quad += WORKGROUP) {
        uvec2 at = corner + uvec2(quad * 4 / TILE_N, quad * 4 % TILE_N);
        vec4 sum = vec4(0);
        [[dont_unroll]] for (uint term = 0; term < depth; term++) {
            EACH(i, 4) sum[i] += element(A, at.x, term) * element(B, at.y + i, term);
        }
        store_sums(at.x, at.y, sum);
    }
}

void main() {
    if (!find_tile()) return;
    own = uvec2(gl_SubgroupID % SUBGROUPS_M * DOWN, gl_SubgroupID / SUBGROUPS_M * ACROSS);
    own *= FRAGMENT;
    find_starts();
    EACH(i, DOWN) EACH(j, ACROSS) sums[i][j] = Sums(0.0);
    if (has_the_sizes()) {
        fetch(0);
        take_fetched(0);
        [[dont_unroll]] for (uint step = 0; step < div_ceil(depth, TILE_K); step++) take_step(step);
    }
    // Checking last keeps the loop out of a branch that the compiler cannot see through.
    if (has_the_layout()) store();
    else multiply_slowly();
}
