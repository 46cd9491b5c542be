// The matrix product for every device and type, in f32 arithmetic.
//
// A workgroup steps along k. While it multiplies one pair of tiles from shared memory, the next
// pair is on its way into registers. Each invocation keeps QUADS_M x QUADS_N blocks of 4 x 4 sums,
// spread over the tile so that neighbours read neighbouring quads.
#version 460
//! variant matmul_tiled_{wide: NARROW=0 | any: NARROW=1}

#include "tensor.glsl"
#include "matmul.glsl"

layout(constant_id = 12) const uint QUADS_M = 1;
layout(constant_id = 13) const uint QUADS_N = 1;
layout(constant_id = 14) const uint STAGES = 2; // With two, a step needs only one barrier.
layout(constant_id = 15) const bool UNROLL = true;

const uint PATCH_N = 8;

INPUT(a, 0)
INPUT(b, 1)

const uint DOWN = TILE_M / (4 * QUADS_M), ACROSS = TILE_N / (4 * QUADS_N); // Invocations.
const uint LOADS_A = TILE_M * TILE_K / (4 * WORKGROUP), LOADS_B = TILE_N * TILE_K / (4 * WORKGROUP);

// In shared memory each k has a line: a's column, b's row, and a quad that shifts the banks.
const uint PITCH = TILE_M + TILE_N + 4;
shared float tiles[STAGES * TILE_K * PITCH];

vec4 fetched[LOADS_A + LOADS_B];
vec4 sums[QUADS_M * 4][QUADS_N];

// The outer index and the k, within its tile, at which this invocation's quad `i` starts.
uvec2 place(uint operand, uint i) {
    uint quads = (ALONG_K(operand) ? TILE_K : TILE_OUTER(operand)) / 4;
    uint self = gl_LocalInvocationIndex;
    uvec2 at = uvec2(self / quads + i * (WORKGROUP / quads), self % quads * 4);
    return ALONG_K(operand) ? at : at.yx;
}

vec4 fetch_quad(uint operand, uint i, uint start) {
    uvec2 at = place(operand, i) + uvec2(corner[operand], start);
    bool aligned = operand == A ? a_ALIGNED : b_ALIGNED;
    // Past the outer edge any value will do, for it reaches only sums that are never stored.
    uvec4 outers = aligned && !ALONG_K(operand) ? min(at.x, outer[operand] - 4) + QUAD
                 : min(at.x + (ALONG_K(operand) ? uvec4(0) : QUAD), outer[operand] - 1);
    uvec4 ks = at.y + (ALONG_K(operand) ? QUAD : uvec4(0));
    uvec4 index = origin[operand] + (ALONG_K(operand) ? outers * strides[operand] + ks
                                                      : ks * strides[operand] + outers);
    if (operand == A && A_IS_WINDOWS) index = origin.x + a_row(outers.x) + a_term(at.y) + QUAD;
    bvec4 valid = WHOLE_STEPS ? bvec4(true) : below(ks, depth);
    return uintBitsToFloat(operand == A ? a_load(index, valid) : b_load(index, valid));
}

void fetch(uint start) {
    [[unroll]] for (uint i = 0; i < LOADS_A; i++) fetched[i] = fetch_quad(A, i, start);
    [[unroll]] for (uint i = 0; i < LOADS_B; i++) fetched[LOADS_A + i] = fetch_quad(B, i, start);
}

void stash_quad(uint operand, uint i, uint stage, vec4 quad) {
    uvec2 at = place(operand, i);
    uint first = (stage * TILE_K + at.y) * PITCH + operand * TILE_M + at.x;
    uint step = ALONG_K(operand) ? PITCH : 1;
    [[unroll]] for (uint j = 0; j < 4; j++) tiles[first + j * step] = quad[j];
}

void stash(uint stage) {
    [[unroll]] for (uint i = 0; i < LOADS_A; i++) stash_quad(A, i, stage, fetched[i]);
    [[unroll]] for (uint i = 0; i < LOADS_B; i++) stash_quad(B, i, stage, fetched[LOADS_A + i]);
}

vec4 shared_quad(uint quad) {
    return vec4(tiles[quad * 4], tiles[quad * 4 + 1], tiles[quad * 4 + 2], tiles[quad * 4 + 3]);
}

// Adds the outer product of one line's column and row.
void multiply_line(uint line, uvec2 own) {
    uint first = line * (PITCH / 4);
    vec4 row[QUADS_N];
    [[unroll]] for (uint j = 0; j < QUADS_N; j++) {
        row[j] = shared_quad(first + TILE_M / 4 + own.y + j * ACROSS);
    }
    [[unroll]] for (uint i = 0; i < QUADS_M; i++) {
        vec4 column = shared_quad(first + own.x + i * DOWN);
        [[unroll]] for (uint r = 0; r < 4; r++) {
            [[unroll]] for (uint j = 0; j < QUADS_N; j++) {
                sums[i * 4 + r][j] = fma(vec4(column[r]), row[j], sums[i * 4 + r][j]);
            }
        }
    }
}

void multiply(uint stage, uvec2 own) {
    const uint RUN = UNROLL ? TILE_K : 1;
    [[dont_unroll]] for (uint first = 0; first < TILE_K; first += RUN) {
        [[unroll]] for (uint i = 0; i < RUN; i++) multiply_line(stage * TILE_K + first + i, own);
    }
}

void main() {
    if (!find_tile()) return;
    // Neighbours form patches PATCH_N wide, which read fewer distinct quads than a line would.
    uint self = gl_LocalInvocationIndex;
    uvec2 own = uvec2(self / PATCH_N % DOWN, self / (PATCH_N * DOWN) * PATCH_N + self % PATCH_N);
    [[unroll]] for (uint i = 0; i < QUADS_M * 4; i++) {
        [[unroll]] for (uint j = 0; j < QUADS_N; j++) sums[i][j] = vec4(0);
    }

    uint steps = div_ceil(depth, TILE_K);
    fetch(0);
    [[dont_unroll]] for (uint step = 0; step < steps; step++) {
        if (STAGES == 1) barrier();
        stash(step % STAGES);
        barrier();
        fetch(min(step + 1, steps - 1) * TILE_K);
        multiply(step % STAGES, own);
    }

    [[unroll]] for (uint i = 0; i < QUADS_M * 4; i++) {
        uint row = corner.x + (own.x + i / 4 * DOWN) * 4 + i % 4;
        [[unroll]] for (uint j = 0; j < QUADS_N; j++) {
            store_sums(row, corner.y + (own.y + j * ACROSS) * 4, sums[i][j]);
        }
    }
}
