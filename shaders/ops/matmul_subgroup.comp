// The matrix product on VK_KHR_cooperative_matrix.
//
// The workgroup's subgroups form a grid over its tile, and each keeps a grid of fragments of sums.
// Operands pass from memory through registers and shared memory into fragments, and each of these
// moves runs ahead of the next. Shared memory holds just one pair of tiles: two pairs of the best
// size would not fit in 48 KiB.
#version 460
//! variant matmul_subgroup_{f16: BFLOAT=0 | bf16: BFLOAT=1}
//! optimize off
#pragma use_vulkan_memory_model
#extension GL_KHR_shader_subgroup_basic : require

#include "matrix_units.glsl"
#include "matmul.glsl"

layout(constant_id = 12) const uint SUBGROUPS_M = 2;
layout(constant_id = 13) const uint SUBGROUPS_N = 2;
// NVIDIA's compiler starts a small tile's loads as late as it can, to save registers that are not
// scarce. A load that is coherent cannot pass a barrier, and so stays where it is.
layout(constant_id = 14) const bool PINS_LOADS = false;

// Eight elements are moved as one vector.
layout(binding = 0) readonly buffer AVectors { uvec4 a_vectors[]; };
layout(binding = 1) readonly buffer BVectors { uvec4 b_vectors[]; };
layout(binding = 0) readonly workgroupcoherent buffer APinned { uvec4 a_pinned[]; };
layout(binding = 1) readonly workgroupcoherent buffer BPinned { uvec4 b_pinned[]; };

const uint SUBGROUPS = SUBGROUPS_M * SUBGROUPS_N, SUBGROUP_SIZE = WORKGROUP / SUBGROUPS;
const uint DOWN = TILE_M / (SUBGROUPS_M * FRAGMENT), ACROSS = TILE_N / (SUBGROUPS_N * FRAGMENT);
const uint SLICES = TILE_K / FRAGMENT; // Even.
const uint LOADS_A = TILE_M * TILE_K / (8 * WORKGROUP), LOADS_B = TILE_N * TILE_K / (8 * WORKGROUP);

// A tile lies in shared memory as it does in the operand, with a vector after each line that
// shifts the banks.
#define VECTORS(operand) ((ALONG_K(operand) ? TILE_K : TILE_OUTER(operand)) / 8)
#define PITCH(operand) (VECTORS(operand) + 1)
const uint A_SIZE = A_ALONG_K ? TILE_M * (TILE_K / 8 + 1) : TILE_K * (TILE_M / 8 + 1);
const uint B_SIZE = B_ALONG_K ? TILE_N * (TILE_K / 8 + 1) : TILE_K * (TILE_N / 8 + 1);
// At the end the same memory holds one fragment of sums for each subgroup.
const uint SUM_QUADS = FRAGMENT * FRAGMENT / 4;
shared uvec4 tiles[A_SIZE + B_SIZE > SUBGROUPS * SUM_QUADS ? A_SIZE + B_SIZE : SUBGROUPS * SUM_QUADS];

Fragment(ELEMENT, gl_MatrixUseA) a_fragments[2][DOWN];
Fragment(ELEMENT, gl_MatrixUseB) b_fragments[2][ACROSS];
Sums sums[DOWN][ACROSS];
uvec4 fetched[LOADS_A + LOADS_B];
uvec2 own; // The first row and column of this subgroup within the tile.

// The line of its tile, and the vector in that line, that this invocation's load `i` moves.
uvec2 place(uint operand, uint i) {
    uint self = gl_LocalInvocationIndex, line = self / VECTORS(operand);
    // Two lines of four vectors fill the banks once if they are four lines apart.
    if (VECTORS(operand) == 4) line = (line & ~7u) | (line & 1u) << 2 | (line & 7u) >> 1;
    return uvec2(line + i * (WORKGROUP / VECTORS(operand)), self % VECTORS(operand));
}

uvec4 fetch_vector(uint operand, uint i, uint start) {
    uvec2 at = place(operand, i);
    uint stride = strides[operand] / 8, index = origin[operand] / 8;
    // Past the outer edge any value will do, for it reaches only sums that are never stored.
    if (operand == A && A_IS_WINDOWS) {
        index += (a_row(min(corner.x + at.x, outer.x - 1)) + a_term(start + at.y * 8)) / 8;
    } else if (ALONG_K(operand)) {
        index += min(corner[operand] + at.x, outer[operand] - 1) * stride + at.y + start / 8;
    } else {
        index += min(corner[operand] / 8 + at.y, outer[operand] / 8 - 1) + (at.x + start) * stride;
    }
    if (!WHOLE_STEPS && start + (ALONG_K(operand) ? at.y * 8 : at.x) >= depth) return uvec4(0);
    if (PINS_LOADS) return operand == A ? a_pinned[index] : b_pinned[index];
    return operand == A ? a_vectors[index] : b_vectors[index];
}

void fetch(uint step) {
    uint start = step_start(step);
    [[unroll]] for (uint i = 0; i < LOADS_A + LOADS_B; i++) {
        fetched[i] = i < LOADS_A ? fetch_vector(A, i, start) : fetch_vector(B, i - LOADS_A, start);
    }
}

void stash_vector(uint operand, uint i, uvec4 vector) {
    uvec2 at = place(operand, i);
    tiles[operand * A_SIZE + at.x * PITCH(operand) + at.y] = vector;
}

void stash() {
    [[unroll]] for (uint i = 0; i < LOADS_A + LOADS_B; i++) {
        if (i < LOADS_A) stash_vector(A, i, fetched[i]);
        else stash_vector(B, i - LOADS_A, fetched[i]);
    }
}

uint fragment_start(uint operand, uint slice, uint i) {
    uvec2 at = uvec2(own[operand] + i * FRAGMENT, slice * FRAGMENT);
    if (!ALONG_K(operand)) at = at.yx;
    return operand * A_SIZE + at.x * PITCH(operand) + at.y / 8;
}

void load_fragments(uint slice) {
    [[unroll]] for (uint i = 0; i < DOWN; i++) {
        uint start = fragment_start(A, slice, i);
        if (A_ALONG_K) coopMatLoad(a_fragments[slice % 2][i], tiles, start, PITCH(A), ROW_MAJOR);
        else coopMatLoad(a_fragments[slice % 2][i], tiles, start, PITCH(A), COLUMN_MAJOR);
    }
    [[unroll]] for (uint j = 0; j < ACROSS; j++) {
        uint start = fragment_start(B, slice, j);
        if (B_ALONG_K) coopMatLoad(b_fragments[slice % 2][j], tiles, start, PITCH(B), COLUMN_MAJOR);
        else coopMatLoad(b_fragments[slice % 2][j], tiles, start, PITCH(B), ROW_MAJOR);
    }
}

void multiply(uint slice, uint first_row, uint end_row) {
    [[unroll]] for (uint i = first_row; i < end_row; i++) {
        [[unroll]] for (uint j = 0; j < ACROSS; j++) {
            sums[i][j] =
                coopMatMulAdd(a_fragments[slice % 2][i], b_fragments[slice % 2][j], sums[i][j]);
        }
    }
}

// A step's last slice stays in registers while its tiles are replaced. The products of so many of
// its rows overlap the stores, and those of the others the next loads.
const uint EARLY = DOWN * 3 / 4;

void take_all_but_the_last_slice() {
    [[unroll]] for (uint slice = 0; slice + 1 < SLICES; slice++) {
        load_fragments(slice + 1);
        multiply(slice, 0, DOWN);
    }
}

void take_steps() {
    fetch(1);
    barrier();
    load_fragments(0);
    [[dont_unroll]] for (uint step = 0; step < div_ceil(depth, TILE_K); step++) {
        take_all_but_the_last_slice();
        barrier();
        stash();
        fetch(step + 2);
        multiply(SLICES - 1, 0, EARLY);
        barrier();
        load_fragments(0);
        multiply(SLICES - 1, EARLY, DOWN);
    }
}

// The same, with the loop turned so that no load is in flight across its end.
void take_pinned_steps() {
    EACH(i, DOWN) a_fragments[1][i] = Fragment(ELEMENT, gl_MatrixUseA)(0.0);
    EACH(j, ACROSS) b_fragments[1][j] = Fragment(ELEMENT, gl_MatrixUseB)(0.0);
    [[dont_unroll]] for (uint step = 0; step < div_ceil(depth, TILE_K); step++) {
        fetch(step + 1);
        multiply(SLICES - 1, 0, EARLY);
        controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup,
                       gl_StorageSemanticsShared | gl_StorageSemanticsBuffer,
                       gl_SemanticsAcquireRelease);
        load_fragments(0);
        multiply(SLICES - 1, EARLY, DOWN);
        take_all_but_the_last_slice();
        barrier();
        stash();
    }
    multiply(SLICES - 1, 0, DOWN);
}

// A fragment's layout in registers is opaque, so it passes through shared memory. It is picked by
// comparing, not by indexing: a driver may decline to unroll so long a loop body, and an index that
// is not constant would then move all the sums out of registers.
void store_fragment(uint index) {
    uint base = gl_SubgroupID * SUM_QUADS;
    uvec2 first = corner + own + uvec2(index / ACROSS, index % ACROSS) * FRAGMENT;
    [[unroll]] for (uint i = 0; i < DOWN; i++) {
        [[unroll]] for (uint j = 0; j < ACROSS; j++) {
            if (i * ACROSS + j == index) {
                coopMatStore(sums[i][j], tiles, base, FRAGMENT / 4, ROW_MAJOR);
            }
        }
    }
    subgroupBarrier();
    [[unroll]] for (uint start = 0; start < SUM_QUADS; start += SUBGROUP_SIZE) {
        uint quad = start + gl_SubgroupInvocationID;
        if (SUM_QUADS % SUBGROUP_SIZE != 0 && quad >= SUM_QUADS) break;
        vec4 values = uintBitsToFloat(tiles[base + quad]);
        store_sums(first.x + quad * 4 / FRAGMENT, first.y + quad * 4 % FRAGMENT, values);
    }
    subgroupBarrier();
}

void main() {
    if (!find_tile()) return;
    own = uvec2(gl_SubgroupID % SUBGROUPS_M * DOWN, gl_SubgroupID / SUBGROUPS_M * ACROSS);
    own *= FRAGMENT;
    EACH(i, DOWN) EACH(j, ACROSS) sums[i][j] = Sums(0.0);
    fetch(0);
    stash();
    if (PINS_LOADS) take_pinned_steps();
    else take_steps();
    barrier();

    [[unroll]] for (uint index = 0; index < DOWN * ACROSS; index++) store_fragment(index);
}
