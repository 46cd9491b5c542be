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
layout(constant_id = 7) const uint ROWS = 1; // Up to 4, as is KEYS.
layout(constant_id = 8) const uint KEYS = 4;
// Whether the last workgroup of a block to finish combines the parts, which saves a dispatch.
layout(constant_id = 9) const bool COMBINES = false;

layout(binding = 6) coherent buffer Parts { vec4 part_quads[]; };
layout(binding = 7) buffer Arrivals { uint arrivals[]; }; // For each block, and zero at first.

const uint TEAMS = WORKGROUP / LANES, OCTETS = (SIZE + 8 * LANES - 1) / (8 * LANES);

shared float team_peaks[ROWS][TEAMS], team_totals[ROWS][TEAMS];
shared vec4 team_sums[TEAMS][2 * LANES];
shared bool is_last;

Octet own_queries[ROWS][OCTETS], sums[ROWS][OCTETS];
vec4 products[ROWS];
float peaks[ROWS], totals[ROWS];
uvec2 seen[ROWS];
uint mask_rows[ROWS];
uint team, lane;

// Where this lane's octet starts in a head, and how many of its elements exist.
uvec2 octet_at(uint i) {
    uint first = (i * LANES + lane) * 8;
    return uvec2(first, SIZE % (8 * LANES) == 0 ? 8 : SIZE - min(first, SIZE));
}

void sum_over_lanes(uint row) {
#if SHUFFLES
    if (LANES > 1) products[row] += subgroupShuffleXor(products[row], 1);
    if (LANES > 2) products[row] += subgroupShuffleXor(products[row], 2);
    if (LANES > 4) products[row] += subgroupShuffleXor(products[row], 4);
    if (LANES > 8) products[row] += subgroupShuffleXor(products[row], 8);
    if (LANES > 16) products[row] += subgroupShuffleXor(products[row], 16);
#endif
}

void take_keys(uint first) {
    Octet own_keys[KEYS][OCTETS], own_values[KEYS][OCTETS];
    EACH(j, KEYS) EACH(i, OCTETS) {
        uvec2 at = octet_at(i);
        own_keys[j][i] = keys_octet(key_place(keys_at, first + j * TEAMS) + at.x, at.y);
        own_values[j][i] = values_octet(key_place(values_at, first + j * TEAMS) + at.x, at.y);
    }
    EACH(row, ROWS) {
        products[row] = vec4(0);
        EACH(j, KEYS) EACH(i, OCTETS) {
            Octet query = own_queries[row][i], key = own_keys[j][i];
            products[row][j] = plus_dot(products[row][j], query, key);
        }
    }
    UNROLLED(ROWS, sum_over_lanes)
    EACH(row, ROWS) {
        float scores[KEYS], peak = peaks[row];
        EACH(j, KEYS) {
            float product = products[row][j], bias = bias_of(seen[row], mask_rows[row], first + j * TEAMS);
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

void store_sums(uint row, uint quad, vec4 sums, vec2 measure) {
    if (!COMBINES) {
        store_quad(row, quad, sums, measure.x, measure.y);
    } else if (row < rows && quad < QUADS && busy_parts == 1) {
        finish_quad(row, quad, sums, measure.y);
    } else if (row < rows && quad < QUADS) {
        part_quads[part_row(part, row) + quad] = sums;
        if (quad == 0) part_quads[part_row(part, row) + QUADS] = measure.xyxy;
    }
}

void combine_teams() {
    if (lane == 0) EACH(row, ROWS) team_peaks[row][team] = peaks[row];
    barrier();
    // This copy may leave the registers, since the loop below is not unrolled.
    Octet scaled[ROWS * OCTETS];
    float block_peaks[ROWS];
    EACH(row, ROWS) {
        float peak = LEAST_PEAK;
        for (uint other = 0; other < TEAMS; other++) peak = max(peak, team_peaks[row][other]);
        float decay = exp2(peaks[row] - peak);
        EACH(i, OCTETS) scaled[row * OCTETS + i] = Octet(sums[row][i].low * decay, sums[row][i].high * decay);
        if (lane == 0) team_totals[row][team] = totals[row] * decay;
        block_peaks[row] = peak;
    }
    [[dont_unroll]] for (uint i = 0; i < ROWS * OCTETS; i++) {
        team_sums[team][2 * lane] = scaled[i].low;
        team_sums[team][2 * lane + 1] = scaled[i].high;
        barrier();
        if (SELF < 2 * LANES) {
            vec4 sum = vec4(0);
            vec2 measure = vec2(block_peaks[i / OCTETS], 0);
            for (uint other = 0; other < TEAMS; other++) {
                sum += team_sums[other][SELF];
                measure.y += team_totals[i / OCTETS][other];
            }
            store_sums(first_row + i / OCTETS, i % OCTETS * 2 * LANES + SELF, sum, measure);
        }
        barrier();
    }
}

// No workgroup waits for another, and the order of the sums does not depend on which is last.
void combine_parts_if_last() {
    memoryBarrierBuffer();
    barrier();
    if (SELF == 0) is_last = atomicAdd(arrivals[block], 1) == busy_parts - 1;
    barrier();
    if (!is_last) return;
    memoryBarrierBuffer();
    const uint IN_FLIGHT = 8;
    for (uint index = SELF; index < ROWS * QUADS && first_row + index / QUADS < rows; index += WORKGROUP) {
        uint row = first_row + index / QUADS, quad = index % QUADS;
        Partial all = NO_PARTIAL;
        for (uint first = 0; first < busy_parts; first += IN_FLIGHT) {
            vec4 loaded[IN_FLIGHT][2];
            float peak = all.peak;
            EACH(i, IN_FLIGHT) {
                uint start = part_row(min(first + i, busy_parts - 1), row);
                loaded[i][0] = part_quads[start + quad];
                loaded[i][1] = part_quads[start + QUADS];
                peak = max(peak, loaded[i][1].x);
            }
            all = combine(all, Partial(vec4(0), peak, 0.0));
            EACH(i, IN_FLIGHT) {
                float decay = first + i < busy_parts ? exp2(loaded[i][1].x - peak) : 0.0;
                all.sums += loaded[i][0] * decay;
                all.total += loaded[i][1].y * decay;
            }
        }
        finish_quad(row, quad, all.sums, all.total);
    }
}

void main() {
    if (!find_block(ROWS, KEYS * TEAMS) || COMBINES && part >= busy_parts) return;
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
    combine_teams();
    if (COMBINES && busy_parts > 1) combine_parts_if_last();
}
