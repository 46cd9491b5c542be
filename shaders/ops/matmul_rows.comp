// The matrix product for a few rows, whose cost is that of reading b once.
//
// A team computes four columns of all TILE_M rows. Its lanes share out k in 4 x 4 blocks of b, and
// teams interleave when b is contiguous along n, so that loads coalesce in either layout. The
// rows of a are contiguous.
#version 460
//! variant matmul_rows_{wide: NARROW=0 | any: NARROW=1}

#include "tensor.glsl"
#include "matmul.glsl"
#include "team.glsl"

INPUT(a, 0)
INPUT(b, 1)

TEAM_REDUCTION(team_sum, vec4, PLUS)

const uint BLOCKS = TILE_K / (4 * LANES); // That a lane has in flight.

// Column j of the block is b[ks[j], columns].
mat4 load_block(uvec4 ks, uvec4 columns) {
    mat4 block;
    [[unroll]] for (uint j = 0; j < 4; j++) {
        uvec4 at = B_ALONG_K ? columns[j] * strides.y + ks : ks[j] * strides.y + columns;
        bvec4 valid = B_ALONG_K ? below(ks, columns[j] < size.y ? depth : 0)
                                : below(columns, ks[j] < depth ? size.y : 0);
        block[j] = uintBitsToFloat(b_load(origin.y + at, valid));
    }
    return B_ALONG_K ? transpose(block) : block;
}

void main() {
    if (!find_tile()) return;
    uint column = corner.y + team() * 4;
    vec4 sums[TILE_M];
    [[unroll]] for (uint i = 0; i < TILE_M; i++) sums[i] = vec4(0);

    for (uint start = 0; start < depth; start += TILE_K) {
        [[unroll]] for (uint j = 0; j < BLOCKS; j++) {
            uvec4 ks = start + (j * LANES + lane()) * 4 + QUAD;
            mat4 block = load_block(ks, column + QUAD);
            [[unroll]] for (uint i = 0; i < TILE_M; i++) {
                uint row = corner.x + i;
                bvec4 valid = below(ks, row < size.x ? depth : 0);
                sums[i] += block * uintBitsToFloat(a_load(origin.x + row * strides.x + ks, valid));
            }
        }
    }

    [[unroll]] for (uint i = 0; i < TILE_M; i++) {
        vec4 sum = team_sum(sums[i]);
        if (lane() == 0) store_sums(corner.x + i, column, sum);
    }
}
