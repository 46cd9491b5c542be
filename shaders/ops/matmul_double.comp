// The matrix product in f64, without bias, activation or residual, and with k in one part.
//
// A workgroup steps along k through a pair of tiles in shared memory. Each invocation keeps 4 x 4
// sums, spread over the tile so that neighbours read and write neighbouring elements.
#version 460

#include "tensor.glsl"
#include "matmul.glsl"

layout(binding = 0) readonly buffer ADoubles { double a_doubles[]; };
layout(binding = 1) readonly buffer BDoubles { double b_doubles[]; };
layout(binding = 2) writeonly buffer ResultDoubles { double result_doubles[]; };

// Each k has a line: a's column, b's row, and an element that shifts the banks.
const uint PITCH = TILE_M + TILE_N + 1, DOWN = TILE_M / 4, ACROSS = TILE_N / 4;
shared double tiles[TILE_K * PITCH];

double element(uint operand, uint line, uint term) {
    if (line >= outer[operand] || term >= k) return 0.0;
    uint at = ALONG_K(operand) ? line * strides[operand] + term : term * strides[operand] + line;
    if (operand == B) return b_doubles[origin.y + at];
    return a_doubles[origin.x + (A_IS_WINDOWS ? a_row(line) + a_term(term) : at)];
}

void load_tile(uint operand, uint start) {
    [[unroll]] for (uint first = 0; first < TILE_OUTER(operand) * TILE_K; first += WORKGROUP) {
        uint i = first + gl_LocalInvocationIndex, side = TILE_OUTER(operand);
        uvec2 at = ALONG_K(operand) ? uvec2(i / TILE_K, i % TILE_K) : uvec2(i % side, i / side);
        tiles[at.y * PITCH + operand * TILE_M + at.x] =
            element(operand, corner[operand] + at.x, start + at.y);
    }
}

dvec4 shared_quad(uvec4 at) {
    return dvec4(tiles[at.x], tiles[at.y], tiles[at.z], tiles[at.w]);
}

void main() {
    if (!find_tile()) return;
    uvec4 rows = spaced(gl_LocalInvocationIndex / ACROSS, DOWN);
    uvec4 columns = spaced(gl_LocalInvocationIndex % ACROSS, ACROSS);
    dmat4 sums = dmat4(0);
    for (uint start = 0; start < k; start += TILE_K) {
        load_tile(A, start);
        load_tile(B, start);
        barrier();
        [[unroll]] for (uint line = 0; line < TILE_K * PITCH; line += PITCH) {
            sums += outerProduct(shared_quad(line + TILE_M + columns), shared_quad(line + rows));
        }
        barrier();
    }
    [[unroll]] for (uint i = 0; i < 16; i++) {
        uvec2 at = corner + uvec2(rows[i / 4], columns[i % 4]);
        if (all(lessThan(at, size))) {
            result_doubles[origin.z + at.x * strides.z + at.y] = sums[i / 4][i % 4];
        }
    }
}
