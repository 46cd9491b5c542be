// Adds up the parts of a product in a fixed order, and finishes it. A team takes a quad of the
// result, and its lanes share out the parts.
#version 460
//! variant matmul_parts_{wide | any: NARROW}

#include "tensor.glsl"
#include "matmul.glsl"
#include "team.glsl"

layout(binding = 0) readonly buffer Parts { vec4 part_quads[]; };

TEAM_REDUCTION(team_sum, vec4, PLUS)

const uint IN_FLIGHT = 4;

void main() {
    uint index = group_index() * TEAMS + team(), quads = div_ceil(size.y, 4);
    uint column = index % quads * 4, row = index / quads % size.x;
    matrix = index / quads / size.x;
    uint parts = matrix < walk.count ? div_ceil(k, part_length) : 0;

    vec4 sum = vec4(0);
    for (uint first = lane(); first < parts; first += IN_FLIGHT * LANES) {
        [[unroll]] for (uint i = 0; i < IN_FLIGHT; i++) {
            uint next = first + i * LANES;
            sum += next < parts ? part_quads[part_quad(next, row, column)] : vec4(0);
        }
    }
    sum = team_sum(sum);
    origin = locate(walk, matrix);
    if (lane() == 0 && parts > 0) finish_and_store(row, column, sum);
}
