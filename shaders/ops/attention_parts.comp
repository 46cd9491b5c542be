// Combines the parts of attention in a fixed order. A workgroup takes a row, a team takes a quad of
// it, and the team's lanes share out the parts.
#version 460
//! variant attention_parts_{wide | any: NARROW}

#include "tensor.glsl"
#include "attention.glsl"
#include "team.glsl"

layout(binding = 0) readonly buffer Parts { vec4 part_quads[]; };

const uint IN_FLIGHT = 4;

TEAM_REDUCTION(team_combine, Partial, combine)

void main() {
    uint row = group_index() % (query_count * group);
    find_problem(group_index() / (query_count * group));
    if (problem >= problems) return;
    for (uint first_quad = 0; first_quad < QUADS; first_quad += TEAMS) {
        uint quad = min(first_quad + team(), QUADS - 1);
        Partial own = NO_PARTIAL;
        for (uint first = lane(); first < parts; first += IN_FLIGHT * LANES) EACH(i, IN_FLIGHT) {
            uint next = first + i * LANES, start = part_row(min(next, parts - 1), row);
            vec4 measures = part_quads[start + QUADS];
            float peak = next < parts ? measures.x : HIDDEN;
            own = combine(own, Partial(part_quads[start + quad], peak, measures.y));
        }
        own = team_combine(own);
        if (lane() == 0 && first_quad + team() < QUADS) finish_quad(row, quad, own.sums, own.total);
    }
}
