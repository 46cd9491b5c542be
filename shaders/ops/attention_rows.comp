// Attention for a few rows at a time, on any device. For one token its cost is that of reading the
// keys and values once.
//
// A team takes KEYS keys at a time, and its lanes share out the elements of a head. Each team has a
// running peak and total of its own, so nothing is shared between teams until the end. A team of
// more than one lane lies within a subgroup, and has at least ROWS lanes.
//
// A lane holds row `slot ^ own_row` in each slot, and keeps the peak and the total of its own row
// alone. So lanes that trade with each other always want the same slots, and none repeats the work
// of softmax for all rows.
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

shared vec2 measures[ROWS][TEAMS];
shared vec4 team_sums[TEAMS][2 * LANES];
shared bool is_last;

Octet own_queries[ROWS][OCTETS], sums[ROWS][OCTETS];
uint team, lane, own_row;
float peak, total;
uvec2 seen;
uint mask_row;

// Where this lane's octet starts in a head, and how many of its elements exist.
uvec2 octet_at(uint i) {
    uint first = (i * LANES + lane) * 8;
    return uvec2(first, SIZE % (8 * LANES) == 0 ? 8 : SIZE - min(first, SIZE));
}

#if SHUFFLES
#define TRADE subgroupShuffleXor
#else
#define TRADE(value, distance) (value)
#endif

// The team's sum for this lane's own row. No loop has a shuffle, which would keep it rolled.
vec4 sum_over_lanes(vec4 products[4]) {
    if (ROWS > 2) products[2] += TRADE(products[3], 1);
    vec4 sum = products[0];
    if (LANES > 1) sum += TRADE(ROWS > 1 ? products[1] : sum, 1);
    if (LANES > 2) sum += TRADE(ROWS > 2 ? products[2] : sum, 2);
    if (LANES > 4) sum += TRADE(sum, 4);
    if (LANES > 8) sum += TRADE(sum, 8);
    if (LANES > 16) sum += TRADE(sum, 16);
    return sum;
}

void take_keys(uint first) {
    Octet own_keys[KEYS][OCTETS], own_values[KEYS][OCTETS];
    EACH(j, KEYS) EACH(i, OCTETS) {
        uvec2 at = octet_at(i);
        own_keys[j][i] = keys_octet(key_place(keys_at, first + j * TEAMS) + at.x, at.y);
        own_values[j][i] = values_octet(key_place(values_at, first + j * TEAMS) + at.x, at.y);
    }
    vec4 products[4];
    float zero = after_noted_loads(0.0);
    EACH(slot, 4) products[slot] = vec4(zero);
    EACH(slot, ROWS) EACH(j, KEYS) EACH(i, OCTETS) {
        products[slot][j] = plus_dot(products[slot][j], own_queries[slot][i], own_keys[j][i]);
    }

    vec4 scores = sum_over_lanes(products);
    float old_peak = peak;
    EACH(j, 4) {
        float bias = j < KEYS ? bias_of(seen, mask_row, first + j * TEAMS) : HIDDEN;
        scores[j] = bias == HIDDEN ? HIDDEN : HAS_MASK ? scores[j] + bias : scores[j];
        peak = scores[j] > peak ? scores[j] : peak;
    }
    vec4 weights[4];
    float decays[4];
    weights[0] = exp2(scores - peak);
    decays[0] = exp2(old_peak - peak);
    total = total * decays[0] + dot(weights[0], vec4(1));
#define SHARE(slot)                                                                            \
    weights[slot] = slot == 0 ? weights[0] : TRADE(weights[0], slot),                          \
    decays[slot] = slot == 0 ? decays[0] : TRADE(decays[0], slot)
    UNROLLED(ROWS, SHARE)

    EACH(slot, ROWS) EACH(i, OCTETS) {
        Octet sum = Octet(sums[slot][i].low * decays[slot], sums[slot][i].high * decays[slot]);
        EACH(j, KEYS) {
            sum.low += weights[slot][j] * own_values[j][i].low;
            sum.high += weights[slot][j] * own_values[j][i].high;
        }
        sums[slot][i] = sum;
    }
}

void store_sums(uint row, uint quad, Partial own) {
    if (!COMBINES) {
        store_quad(row, quad, own.sums, own.peak, own.total);
    } else if (row < rows && quad < QUADS && busy_parts == 1) {
        finish_quad(row, quad, own.sums, own.total);
    } else if (row < rows && quad < QUADS) {
        part_quads[part_row(part, row) + quad] = own.sums;
        if (quad == 0) part_quads[part_row(part, row) + QUADS] = vec4(own.peak, own.total, 0, 0);
    }
}

// The teams' sums pass through shared memory an octet at a time, in the order of the slots.
void combine_teams() {
    if (lane < ROWS) measures[lane][team] = vec2(peak, total);
    // This copy may leave the registers, since the loop below is not unrolled.
    Octet copies[ROWS * OCTETS];
    EACH(slot, ROWS) EACH(i, OCTETS) copies[slot * OCTETS + i] = sums[slot][i];
    [[dont_unroll]] for (uint i = 0; i < ROWS * OCTETS; i++) {
        team_sums[team][2 * lane] = copies[i].low;
        team_sums[team][2 * lane + 1] = copies[i].high;
        barrier();
        if (SELF < 2 * LANES) {
            uint row = i / OCTETS ^ SELF / 2 % ROWS;
            Partial all = NO_PARTIAL;
            for (uint other = 0; other < TEAMS; other++) {
                all.peak = max(all.peak, measures[row][other].x);
            }
            for (uint other = 0; other < TEAMS; other++) {
                float decay = exp2(measures[row][other].x - all.peak);
                all.sums += team_sums[other][SELF] * decay;
                all.total += measures[row][other].y * decay;
            }
            store_sums(first_row + row, i % OCTETS * 2 * LANES + SELF, all);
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
    for (uint index = SELF; index < min(ROWS, rows - first_row) * QUADS; index += WORKGROUP) {
        uint row = first_row + index / QUADS, quad = index % QUADS;
        Partial all = NO_PARTIAL;
        for (uint first = 0; first < busy_parts; first += IN_FLIGHT) {
            vec4 loaded[IN_FLIGHT][2];
            float top = all.peak;
            EACH(i, IN_FLIGHT) {
                uint start = part_row(min(first + i, busy_parts - 1), row);
                loaded[i][0] = part_quads[start + quad];
                loaded[i][1] = part_quads[start + QUADS];
                top = max(top, loaded[i][1].x);
            }
            all = combine(all, Partial(vec4(0), top, 0.0));
            EACH(i, IN_FLIGHT) {
                float decay = first + i < busy_parts ? exp2(loaded[i][1].x - top) : 0.0;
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
    own_row = lane % ROWS;
    seen = seen_by(min(first_row + own_row, rows - 1));
    mask_row = place_of(mask_at, min(first_row + own_row, rows - 1));
    peak = LEAST_PEAK;
    total = 0.0;
    EACH(slot, ROWS) EACH(i, OCTETS) {
        uint start = place_of(queries_at, min(first_row + (slot ^ own_row), rows - 1));
        Octet query = queries_octet(start + octet_at(i).x, octet_at(i).y);
        own_queries[slot][i] = Octet(query.low * scale, query.high * scale);
        sums[slot][i] = Octet(vec4(0), vec4(0));
    }
    noted_loads = 0;
    [[dont_unroll]] for (uint first = begin; first < end; first += KEYS * TEAMS) {
        take_keys(first + team);
    }
    combine_teams();
    if (COMBINES && busy_parts > 1) combine_parts_if_last();
}
