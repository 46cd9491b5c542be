// The product of naive.comp, in tiles. n must be a multiple of TILE, and k of DEPTH.
//
// A workgroup makes TILE × TILE elements of c, from slices of a and b that it stages in shared
// memory. Each invocation keeps PER × PER of those elements in registers, so that one load from
// shared memory feeds PER multiply-adds.
#version 450
#extension GL_EXT_control_flow_attributes : require

#define SIDE (TILE / PER)
const uint DEPTH = 16;

layout(local_size_x = SIDE, local_size_y = SIDE) in;

layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Sizes { uint n; uint k; };

shared float slice_a[TILE][DEPTH];
shared float slice_b[DEPTH][TILE];

void main() {
    uvec2 corner = gl_WorkGroupID.xy * TILE;
    uvec2 own = gl_LocalInvocationID.xy;
    float sums[PER][PER];
    [[unroll]] for (uint e = 0; e < PER * PER; e++) {
        sums[e / PER][e % PER] = 0.0;
    }

    for (uint start = 0; start < k; start += DEPTH) {
        [[unroll]] for (uint first = 0; first < TILE * DEPTH; first += SIDE * SIDE) {
            uint e = first + gl_LocalInvocationIndex;
            if (e < TILE * DEPTH) {
                slice_a[e / DEPTH][e % DEPTH] = a[(corner.y + e / DEPTH) * k + start + e % DEPTH];
                slice_b[e / TILE][e % TILE] = b[(start + e / TILE) * n + corner.x + e % TILE];
            }
        }
        barrier();
        [[unroll]] for (uint i = 0; i < DEPTH; i++) {
            [[unroll]] for (uint e = 0; e < PER * PER; e++) {
                uint y = e / PER, x = e % PER;
                sums[y][x] += slice_a[own.y + y * SIDE][i] * slice_b[i][own.x + x * SIDE];
            }
        }
        barrier();
    }

    [[unroll]] for (uint e = 0; e < PER * PER; e++) {
        uvec2 at = corner + own + uvec2(e % PER, e / PER) * SIDE;
        c[at.y * n + at.x] = sums[e / PER][e % PER];
    }
}
