// Adds up the parts of a product in a fixed order, and finishes it. A team takes a quad of the
// result, and its lanes share out the parts.
#version 460
//! variant matmul_parts_{wide | any: NARROW}

#define OWN_ARGUMENT part_count
#include "tensor.glsl"
#include "matmul.glsl"
#include "team.glsl"

layout(binding = 0) readonly buffer Parts { vec4 part_quads[]; };

TEAM_REDUCTION(team_sum, vec4, PLUS)

const uint IN_FLIGHT = 8;

void main() {
    uint quads = div_ceil(size.y, 4), part_size = walk.count * size.x * quads;
    uint index = group_index() * TEAMS + team(), parts = index < part_size ? part_count : 0;

    vec4 sum = vec4(0);
    for (uint first = lane(); first < parts; first += IN_FLIGHT * LANES) {
        vec4 loaded[IN_FLIGHT];
        EACH(i, IN_FLIGHT) {
            uint next = first + i * LANES;
            loaded[i] = next < parts ? part_quads[next * part_size + index] : vec4(0);
        }
        EACH(i, IN_FLIGHT) sum += loaded[i];
    }
    sum = team_sum(sum);
    uvec2 at = uvec2(index / quads % size.x, index % quads * 4);
    matrix = index / quads / size.x;
    origin = locate(walk, matrix);
    if (lane() == 0 && parts > 0) store_quad(at, finish_quad(at, sum));
}
