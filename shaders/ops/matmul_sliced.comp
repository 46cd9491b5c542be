// The matrix product on VK_KHR_cooperative_matrix, for results too small to fill the device with
// large tiles. `a` is contiguous along k.
//
// Small tiles are bound by the cache's bandwidth, so the best is the one that gives each compute
// unit exactly one workgroup. The tile's sides are therefore arguments. It is a grid of cells of
// TILE_M x TILE_N, a power of two of them each way, which may overhang it. A cell has at least
// two subgroups. Each takes a slice of k, and loads both operands straight into fragments, with no
// barrier. At the end they add their sums in a fixed order, through shared memory.
//
// Of every 32 terms, a lane loads eight neighbours from each operand. Those are not the terms that
// a fragment wants from that lane, but a sum may take its terms in any order.
#version 460
//! variant matmul_sliced_{f16: BFLOAT=0 | bf16: BFLOAT=1}
//! optimize off
#pragma use_vulkan_memory_model
#extension GL_KHR_shader_subgroup_vote : require

#define OWN_ARGUMENT tile_sides
#define TILE uvec2(tile_sides & 0xffff, tile_sides >> 16)
#define PINS_LOADS true
#include "matrix_units.glsl"
#include "matmul.glsl"
#include "direct/layout.glsl"
#include "direct/operands.glsl"

const uint DOWN = TILE_M / FRAGMENT, ACROSS = TILE_N / FRAGMENT; // ACROSS is 2 or 4.
const uint RUNS = TILE_K / (2 * FRAGMENT); // Of 32 terms.

// Where `b` is contiguous along n, a lane loads so many neighbouring columns at each of its terms.
const uint COLUMNS = 2 * ACROSS;

// One row of fragments from each subgroup.
const uint ROW_QUADS = TILE_N / 4, BLOCK = FRAGMENT * ROW_QUADS;
shared vec4 blocks[SUBGROUPS * BLOCK]; // SUBGROUPS is at most 16.
shared bool has_the_layout;

Sums sums[DOWN][ACROSS];
uvec4 a_held[RUNS][2 * DOWN], b_held[RUNS][8];
uint a_starts[2 * DOWN], b_starts[2 * ACROSS]; // In loads.
uvec2 grid_bits; // The logarithms of the cells down and across.

#define CELL_BITS (grid_bits.x + grid_bits.y)
#define SLICES (SUBGROUPS >> CELL_BITS)

uvec2 cell_corner(uint cell) {
    uvec2 at = uvec2(cell, cell >> grid_bits.x) & (uvec2(1) << grid_bits) - 1;
    return corner + at * uvec2(TILE_M, TILE_N);
}

// Past the tile's edge a lane repeats the last line, which costs no more traffic.
void find_starts() {
    uvec2 first = cell_corner(gl_SubgroupID), last = min(corner + TILE, outer) - 1;
    EACH(i, 2 * DOWN) a_starts[i] = (origin.x + a_row(min(first.x + 8 * i + LINE, last.x))) / 8;
    EACH(j, 2 * ACROSS) {
        b_starts[j] = B_ALONG_K
            ? (origin.y + min(first.y + dealt_line(j), last.y) * strides.y) / 8
            : (origin.y + min(first.y + LINE * COLUMNS, last.y)) / COLUMNS;
    }
}

uvec4 load_columns(uint term) {
    uint at = b_starts[0] + term * (strides.y / COLUMNS);
    return COLUMNS == 8 ? load_vector(B, at) : b_quads[at].xyxy;
}

void fetch(uint start) {
    EACH(run, RUNS) {
        uint term = start + 32 * run + 8 * QUARTER;
        EACH(j, B_ALONG_K ? 2 * ACROSS : 8) {
            b_held[run][j] = !has_term(term) ? uvec4(0)
                : B_ALONG_K ? load_vector(B, b_starts[j % (2 * ACROSS)] + term / 8)
                            : load_columns(term + j);
        }
        EACH(i, 2 * DOWN) {
            a_held[run][i] =
                has_term(term) ? load_vector(A, a_starts[i] + a_term(term) / 8) : uvec4(0);
        }
    }
}

// `pair` is the first or the second four of a lane's terms.
void multiply(uint run, uint pair) {
    Fragment(ELEMENT, gl_MatrixUseB) second[ACROSS];
    EACH(j, ACROSS) EACH(e, 8) {
        second[j][e] = B_ALONG_K ? UNPACK(b_held[run][2 * j + e / 4][2 * pair + e % 4 / 2])[e % 2]
                                 : UNPACK(b_held[run][4 * pair + e % 4][j])[e / 4];
    }
    EACH(i, DOWN) {
        Fragment(ELEMENT, gl_MatrixUseA) first;
        EACH(e, 8) first[e] = UNPACK(a_held[run][2 * i + e / 4][2 * pair + e % 4 / 2])[e % 2];
        EACH(j, ACROSS) sums[i][j] = coopMatMulAdd(first, second[j], sums[i][j]);
    }
}

void take_steps() {
    uint start = (gl_SubgroupID >> CELL_BITS) * TILE_K;
    [[dont_unroll]] for (; start < depth; start += SLICES * TILE_K) {
        fetch(start);
        // This costs no instruction, and keeps all the loads in flight together.
        controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsBuffer,
                       gl_SemanticsAcquireRelease);
        EACH(run, RUNS) EACH(pair, 2) multiply(run, pair);
    }
}

// Every other row of a block has the halves of its lines exchanged, which shifts the banks.
uint shifted(uint row, uint quad) {
    return quad ^ row % 2 * 4;
}

// A lane's quad j of a row is at 4 * j + QUARTER. The row of fragments is picked by comparing, as
// in matmul_subgroup.comp.
void share(uint fragment_row) {
    EACH(i, DOWN) if (i == fragment_row) EACH(lower, 2) {
        vec4 quads[ACROSS];
        EACH(j, ACROSS) EACH(e, 4) {
            uint at = B_ALONG_K ? 4 * j + e : e % 2 * COLUMNS + 2 * j + e / 2;
            quads[at / 4][at % 4] = sums[i][j][4 * lower + e];
        }
        uint first = gl_SubgroupID * BLOCK + (8 * lower + LINE) * ROW_QUADS;
        EACH(j, ACROSS) blocks[first + shifted(LINE, 4 * j + QUARTER)] = quads[j];
    }
}

vec4 sum_of_slices(uint index) {
#define SLICE(i) blocks[index + ((i) * BLOCK << CELL_BITS)]
#define FOUR_SLICES(i) ((SLICE(i) + SLICE(i + 1)) + (SLICE(i + 2) + SLICE(i + 3)))
    if (SLICES == 2) return SLICE(0) + SLICE(1);
    vec4 sum = FOUR_SLICES(0);
    if (SLICES > 4) sum += FOUR_SLICES(4);
    if (SUBGROUPS > 8 && SLICES > 8) sum += FOUR_SLICES(8) + FOUR_SLICES(12);
    return sum;
}

void store_blocks(uint fragment_row) {
    uint index = gl_LocalInvocationIndex;
    [[dont_unroll]] for (; index < BLOCK << CELL_BITS; index += WORKGROUP) {
        uint row = index % BLOCK / ROW_QUADS, quad = shifted(row, index % ROW_QUADS);
        if (!B_ALONG_K) quad = quad % 4 * ACROSS + quad / 4;
        uvec2 at = cell_corner(index / BLOCK) + uvec2(fragment_row * FRAGMENT + row, 4 * quad);
        if (all(lessThan(at, corner + TILE))) store_sums(at.x, at.y, sum_of_slices(index));
    }
}

// Returns whether the fragments have the layout. The subgroup with the fewest steps tests that.
bool try_to_store() {
    if (gl_SubgroupID == SUBGROUPS - 1) {
        Fragment(ELEMENT, gl_MatrixUseA) numbers;
        EACH(e, 8) numbers[e] = ELEMENT(float(16 * position_of(e).x + position_of(e).y));
        bool is_right = multiplies_as_expected(numbers);
        if (subgroupElect()) has_the_layout = is_right;
    }
    [[dont_unroll]] for (uint i = 0; i < min(DOWN, div_ceil(TILE.x, FRAGMENT)); i++) {
        if (i > 0) barrier();
        share(i);
        barrier();
        if (has_the_layout) store_blocks(i);
    }
    return has_the_layout;
}

// Exact for a `number` below 2^20, and a quarter of the work of dividing integers.
uint quotient(uint number, uint divisor) {
    return uint((float(number) + 0.5) / float(divisor));
}

void main() {
    uint down = quotient(size.x - 1, TILE.x) + 1, across = quotient(size.y - 1, TILE.y) + 1;
    uint column = quotient(group_index(), down), layer = quotient(group_index(), down * across);
    corner = uvec2(group_index() - column * down, column - layer * across) * TILE;
    if (!enter(layer, quotient(layer, walk.count))) return;
    grid_bits = findMSB((TILE - 1) / uvec2(TILE_M, TILE_N)) + 1;
    find_starts();
    EACH(i, DOWN) EACH(j, ACROSS) sums[i][j] = Sums(0.0);
    if (has_the_sizes()) take_steps();
    if (!has_the_sizes() || !try_to_store()) multiply_slowly();
}
