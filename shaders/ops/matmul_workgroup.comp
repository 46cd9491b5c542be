// The matrix product on VK_NV_cooperative_matrix2.
//
// A tile is one matrix of workgroup scope, which the driver stages through shared memory. It uses
// wide loads only where it can prove the alignment, hence the masks, and overlaps loads with
// products only within unrolled code. Loads check their bounds only at the edges.
//
// It takes neither parts of k, nor a residual, nor windows.
#version 460
//! variant matmul_workgroup_{f16: BFLOAT=0 | bf16: BFLOAT=1}
//! optimize off
//! target 1.6
#pragma use_vulkan_memory_model
#extension GL_NV_cooperative_matrix2 : require

#include "matrix_units.glsl"
#include "matmul.glsl"

layout(constant_id = 12) const uint UNROLL = 1;
layout(constant_id = 13) const bool WHOLE_TILES = false; // Whether no load meets an edge.
// Whether the result is aligned as an operand is, and has a type that sums can have: not bf16.
layout(constant_id = 14) const bool STORE_TILE = false;

layout(binding = 0) readonly buffer AElements { ELEMENT a_elements[]; };
layout(binding = 1) readonly buffer BElements { ELEMENT b_elements[]; };

#define Tile(T, rows, columns, use) coopmat<T, gl_ScopeWorkgroup, rows, columns, use>
#define SumTile(T) Tile(T, TILE_M, TILE_N, gl_MatrixUseAccumulator)
#define ALIGNED(index) ((index) & ~7u)

const int UNCHECKED = gl_CooperativeMatrixClampModeUndefinedNV;
const int CHECKED = gl_CooperativeMatrixClampModeConstantNV;

SumTile(float) sums;
Tile(ELEMENT, TILE_M, TILE_K, gl_MatrixUseA) a_tile;
Tile(ELEMENT, TILE_K, TILE_N, gl_MatrixUseB) b_tile;

// Declares `window`: the part of a matrix with `extent` that starts `at` and has `span`.
#define WINDOW(mode, extent, stride, at, span)                                                 \
    tensorLayoutNV<2, mode> window = createTensorLayoutNV(2, mode);                            \
    window = setTensorLayoutDimensionNV(window, extent.x, ALIGNED(extent.y));                  \
    window = setTensorLayoutStrideNV(window, ALIGNED(stride), 1);                              \
    window = sliceTensorLayoutNV(window, at.x, span.x, ALIGNED(at.y), span.y);

#define IN_MEMORY_ORDER(operand, outer, k) (ALONG_K(operand) ? uvec2(outer, k) : uvec2(k, outer))

#define LOAD(mode, tile, elements, operand, start) {                                           \
    uvec2 extent = IN_MEMORY_ORDER(operand, outer[operand], k);                                \
    uvec2 at = IN_MEMORY_ORDER(operand, corner[operand], start);                               \
    uvec2 span = IN_MEMORY_ORDER(operand, TILE_OUTER(operand), TILE_K);                        \
    WINDOW(mode, extent, strides[operand], at, span)                                           \
    uint first = ALIGNED(origin[operand]);                                                     \
    if (ALONG_K(operand) == (operand == A)) coopMatLoadTensorNV(tile, elements, first, window); \
    else coopMatLoadTensorNV(tile, elements, first, window, createTensorViewNV(2, false, 1, 0)); \
}

#define STEP(mode, start) {                                                                    \
    LOAD(mode, a_tile, a_elements, A, start)                                                   \
    LOAD(mode, b_tile, b_elements, B, start)                                                   \
    sums = coopMatMulAdd(a_tile, b_tile, sums);                                                \
}

float finish_element(const in uint row, const in uint column, const in float sum) {
    return finish(uvec4(min(corner.y + column, size.y - 1)), FIRST_ONLY, vec4(sum)).x;
}

float store_element(const in uint row, const in uint column, const in float value) {
    uvec2 at = corner + uvec2(row, column);
    bvec4 valid = bvec4(all(lessThan(at, size)), false, false, false);
    result_store(uvec4(origin.z + at.x * strides.z + at.y), valid, floatBitsToUint(vec4(value)));
    return value;
}

void store() {
    coopMatPerElementNV(sums, sums, finish_element);
    if (!STORE_TILE) {
        coopMatPerElementNV(sums, sums, store_element);
        return;
    }
    WINDOW(CHECKED, size, strides.z, corner, uvec2(TILE_M, TILE_N))
    if (result_TYPE == F32) coopMatStoreTensorNV(sums, result_quads, origin.z / 4, window);
#if !BFLOAT
    else coopMatStoreTensorNV(SumTile(ELEMENT)(sums), result_quads, origin.z / 8, window);
#endif
}

void main() {
    if (!find_tile()) return;
    sums = SumTile(float)(0.0);
    // Never true. The validation layer (1.4.341) does not count a tensor load as an access, and
    // reports a false hazard on a binding that has no other.
    if (k == 0) sums = SumTile(float)(float(a_elements[0]) + float(b_elements[0]));

    uint start = 0;
    if (WHOLE_TILES || all(lessThanEqual(corner + uvec2(TILE_M, TILE_N), outer))) {
        [[dont_unroll]] for (; start + UNROLL * TILE_K <= k; start += UNROLL * TILE_K) {
            [[unroll]] for (uint i = 0; i < UNROLL; i++) STEP(UNCHECKED, start + i * TILE_K)
        }
    }
    if (!WHOLE_TILES) {
        [[dont_unroll]] for (; start < k; start += TILE_K) STEP(CHECKED, start)
    }
    store();
}
