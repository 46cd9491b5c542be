// Attention for a few rows at a time, on any device. For one token its cost is that of reading the
// keys and values once.
//
// A team takes KEYS keys at a time, and its lanes share out the elements of a head. Each team has a
// running peak and total of its own, so nothing is shared between teams until the end. A team of
// more than one lane lies within a subgroup.
#version 460
//! variant attention_rows_{wide | any: NARROW}
//! variant attention_teams_{wide: SHUFFLES | any: SHUFFLES NARROW}
//! optimize off
#if SHUFFLES
#extension GL_KHR_shader_subgroup_shuffle : require
#define SELF (gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID)
#else
#define SELF gl_LocalInvocationIndex
#endif

#include "tensor.glsl"
#include "attention.glsl"

layout(constant_id = 2) const uint LANES = 1; // A power of two.
layout(constant_id = 7) const uint ROWS = 1;
layout(constant_id = 8) const uint KEYS = 4;

const uint TEAMS = WORKGROUP / LANES, OCTETS = (SIZE + 8 * LANES - 1) / (8 * LANES);

shared vec2 measures[ROWS][TEAMS];
shared vec4 team_sums[TEAMS][2 * LANES];

Octet own_queries[ROWS][OCTETS], sums[ROWS][OCTETS];
float peaks[ROWS], totals[ROWS];
uvec2 seen[ROWS];
uint mask_rows[ROWS];
uint team, lane;

// Where this lane's octet starts in a head, and how many of its elements exist.
uvec2 octet_at(uint i) {
    uint first = (i * LANES + lane) * 8;
    return uvec2(first, SIZE % (8 * LANES) == 0 ? 8 : SIZE - min(first, SIZE));
}

float team_sum(float value) {
#if SHUFFLES
    [[unroll]] for (uint step = 1; step < LANES; step *= 2) value += subgroupShuffleXor(value, step);
#endif
    return value;
}

void take_keys(uint first) {
    Octet own_keys[KEYS][OCTETS], own_values[KEYS][OCTETS];
    EACH(j, KEYS) EACH(i, OCTETS) {
        uvec2 at = octet_at(i);
        own_keys[j][i] = keys_octet(key_place(keys_at, first + j * TEAMS) + at.x, at.y);
        own_values[j][i] = values_octet(key_place(values_at, first + j * TEAMS) + at.x, at.y);
    }
    EACH(row, ROWS) {
        float scores[KEYS], peak = peaks[row];
        EACH(j, KEYS) {
            float product = 0.0, bias = bias_of(seen[row], mask_rows[row], first + j * TEAMS);
            EACH(i, OCTETS) {
                Octet query = own_queries[row][i], key = own_keys[j][i];
                product += dot(query.low, key.low) + dot(query.high, key.high);
            }
            product = team_sum(product);
            scores[j] = bias == HIDDEN ? HIDDEN : HAS_MASK ? product + bias : product;
            peak = scores[j] > peak ? scores[j] : peak;
        }
        float decay = exp2(peaks[row] - peak);
        peaks[row] = peak;
        totals[row] *= decay;
        EACH(i, OCTETS) sums[row][i] = Octet(sums[row][i].low * decay, sums[row][i].high * decay);
        EACH(j, KEYS) {
            float weight = exp2(scores[j] - peak);
            totals[row] += weight;
            EACH(i, OCTETS) {
                sums[row][i].low += weight * own_values[j][i].low;
                sums[row][i].high += weight * own_values[j][i].high;
            }
        }
    }
}

void combine_teams(uint row) {
    float peak = LEAST_PEAK, total = 0.0;
    for (uint other = 0; other < TEAMS; other++) peak = max(peak, measures[row][other].x);
    float decay = exp2(peaks[row] - peak);
    EACH(i, OCTETS) {
        team_sums[team][2 * lane] = sums[row][i].low * decay;
        team_sums[team][2 * lane + 1] = sums[row][i].high * decay;
        barrier();
        if (SELF < 2 * LANES) {
            vec4 sum = vec4(0);
            for (uint other = 0; other < TEAMS; other++) {
                sum += team_sums[other][SELF];
                if (i == 0) total += measures[row][other].y * exp2(measures[row][other].x - peak);
            }
            store_quad(first_row + row, i * 2 * LANES + SELF, sum, peak, total);
        }
        barrier();
    }
}

void main() {
    if (!find_block(ROWS, KEYS * TEAMS)) return;
    team = SELF / LANES;
    lane = SELF % LANES;
    EACH(row, ROWS) {
        uint own = min(first_row + row, rows - 1);
        seen[row] = seen_by(own);
        mask_rows[row] = place_of(mask_at, own);
        peaks[row] = LEAST_PEAK;
        totals[row] = 0.0;
        EACH(i, OCTETS) {
            Octet query = queries_octet(place_of(queries_at, own) + octet_at(i).x, octet_at(i).y);
            own_queries[row][i] = Octet(query.low * scale, query.high * scale);
            sums[row][i] = Octet(vec4(0), vec4(0));
        }
    }
    [[dont_unroll]] for (uint first = begin; first < end; first += KEYS * TEAMS) take_keys(first + team);

    if (lane == 0) EACH(row, ROWS) measures[row][team] = vec2(peaks[row], totals[row]);
    barrier();
    EACH(row, ROWS) combine_teams(row);
}
