// Combines the parts of attention in a fixed order. A workgroup takes a row, a team takes a quad of
// it, and the team's lanes share out the parts.
#version 460
//! variant attention_parts_{wide | any: NARROW}

#include "tensor.glsl"
#include "attention.glsl"
#include "team.glsl"

layout(binding = 0) readonly buffer Parts { vec4 part_quads[]; };

const uint IN_FLIGHT = 4;

struct Sums {
    vec4 sums;
    float peak, total;
};

Sums combine(Sums a, Sums b) {
    float peak = max(a.peak, b.peak);
    vec2 decays = exp2(vec2(a.peak, b.peak) - peak);
    return Sums(a.sums * decays.x + b.sums * decays.y, peak, dot(vec2(a.total, b.total), decays));
}

TEAM_REDUCTION(team_combine, Sums, combine)

void main() {
    uint row = group_index() % (query_count * group);
    find_problem(group_index() / (query_count * group));
    if (problem >= problems) return;
    for (uint first_quad = 0; first_quad < QUADS; first_quad += TEAMS) {
        uint quad = min(first_quad + team(), QUADS - 1);
        Sums own = Sums(vec4(0), LEAST_PEAK, 0.0);
        for (uint first = lane(); first < parts; first += IN_FLIGHT * LANES) EACH(i, IN_FLIGHT) {
            uint next = first + i * LANES, start = part_row(min(next, parts - 1), row);
            vec4 measures = part_quads[start + QUADS];
            own = combine(own, Sums(part_quads[start + quad], next < parts ? measures.x : HIDDEN, measures.y));
        }
        own = team_combine(own);
        if (lane() == 0 && first_quad + team() < QUADS) finish_quad(row, quad, own.sums, own.total);
    }
}
