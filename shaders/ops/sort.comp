// A stable radix sort of rows, eight bits at a time from the lowest, with an index for each value.
//
// WHOLE_TILES sorts one tile, or several short rows, by every digit without leaving the workgroup.
// A longer row takes a dispatch of COUNT, a prefix sum and a dispatch of SCATTER for each digit.
//
// Elements keep their own bits. The key that orders them is computed each time that it is needed.
// They are ranked with masks in shared memory, so no size of subgroup is assumed.
#version 460
//! variant sort_{wide | any: NARROW}

#include "tensor.glsl"
#include "sort.glsl"

const uint WHOLE_TILES = 0, COUNT = 1, SCATTER = 2;

layout(constant_id = 4) const uint STAGE = WHOLE_TILES;

// For each row, digit and tile: how many elements it has, or how many go before them.
layout(binding = 3) buffer Counts { uint counts[]; };

const uint BINS = 256, RUN = 16, LAST_BIN = BINS - 1;
const uint TEAM = 32, TEAMS = WORKGROUP / TEAM;

// While ranking: each team's count for each bin, and then its masks. Afterward: the tile.
const uint MASKS = TEAMS * BINS;
shared uint memory[2 * MASKS];
shared uint starts[BINS], run_sums[BINS / RUN];

uint words[ITEMS], payloads[ITEMS], bins[ITEMS], places[ITEMS];
uint count, rounds; // The elements in this tile, and the items that hold them.

#define EACH_ITEM [[unroll]] for (uint i = 0; i < ITEMS; i++) if (i < rounds)
#define EACH_BIN [[unroll]] for (uint first = 0; first < BINS; first += WORKGROUP)
#define OWN_BIN (first + gl_LocalInvocationIndex)

// A team has a run of the tile, and takes TEAM neighbours in each round.
uint slot(uint i) {
    return (gl_LocalInvocationIndex / TEAM * rounds + i) * TEAM + gl_LocalInvocationIndex % TEAM;
}

uint bin_of(uint word, uint digit) {
    return key_of(word) >> 8 * digit & LAST_BIN;
}

// Leaves each team's count of each bin in `memory`, and each item's rank among them in `places`.
void rank_in_teams() {
    uint own = gl_LocalInvocationIndex / TEAM * BINS, bit = 1u << gl_LocalInvocationIndex % TEAM;
    [[unroll]] for (uint first = 0; first < 2 * MASKS; first += WORKGROUP) memory[OWN_BIN] = 0;
    barrier();
    EACH_ITEM {
        uint at = own + bins[i];
        atomicOr(memory[MASKS + at], bit);
        barrier();
        uint peers = memory[MASKS + at], earlier = memory[at];
        barrier();
        places[i] = earlier + bitCount(peers & bit - 1);
        if (places[i] == earlier) {
            memory[at] = earlier + bitCount(peers);
            memory[MASKS + at] = 0;
        }
        barrier();
    }
}

// Turns the teams' counts into offsets within a bin, and finds where each bin starts.
void sum_counts() {
    EACH_BIN {
        uint sum = 0;
        [[unroll]] for (uint at = 0; at < MASKS; at += BINS) {
            uint own = memory[at + OWN_BIN];
            memory[at + OWN_BIN] = sum;
            sum += own;
        }
        starts[OWN_BIN] = sum;
    }
    barrier();
    uint run = gl_LocalInvocationIndex, sum = 0;
    if (run < BINS / RUN) {
        [[unroll]] for (uint i = 0; i < RUN; i++) {
            uint own = starts[run * RUN + i];
            starts[run * RUN + i] = sum;
            sum += own;
        }
        run_sums[run] = sum;
    }
    barrier();
    EACH_BIN {
        sum = 0;
        [[unroll]] for (uint i = 0; i < BINS / RUN; i++) sum += i < OWN_BIN / RUN ? run_sums[i] : 0;
        starts[OWN_BIN] += sum;
    }
    barrier();
}

#define MOVE(values)                                                                           \
    barrier();                                                                                 \
    EACH_ITEM memory[places[i]] = values[i];                                                   \
    barrier();                                                                                 \
    EACH_ITEM values[i] = memory[slot(i)];

// Sorts the tile by `bins`. The slots past `count` are in the last bin, so they stay at the end.
void sort_by_bins() {
    EACH_ITEM bins[i] = slot(i) < count ? bins[i] : LAST_BIN;
    rank_in_teams();
    sum_counts();
    uint own = gl_LocalInvocationIndex / TEAM * BINS;
    EACH_ITEM places[i] += starts[bins[i]] + memory[own + bins[i]];
    MOVE(words)
    MOVE(payloads)
    barrier();
}

// The payload is the element's first slot. The number of its row is the most significant digit.
void sort_whole_tile(uint first_row, uint tile, uint span) {
    EACH_ITEM {
        payloads[i] = slot(i);
        uvec3 row = locate(walk, first_row + slot(i) / span);
        words[i] = slot(i) < count ? load(row, tile * TILE + slot(i) % span) : 0;
    }
    uint passes = digit + uint(findMSB(count / span - 1) + 8) / 8;
    [[dont_unroll]] for (uint pass = 0; pass < passes; pass++) {
        if (pass < digit) EACH_ITEM bins[i] = bin_of(words[i], pass);
        if (pass >= digit) EACH_ITEM bins[i] = payloads[i] / span >> 8 * (pass - digit) & LAST_BIN;
        sort_by_bins();
    }
    EACH_ITEM if (slot(i) < count && slot(i) % span < kept) {
        uvec3 row = locate(walk, first_row + slot(i) / span);
        uint index = index_at(row, tile * TILE + payloads[i] % span);
        store(row, tile * kept + slot(i) % span, words[i], index);
    }
}

void main() {
    uint tiles = div_ceil(row_length, TILE), tile = group_index() % tiles;
    uint first_row = group_index() / tiles * rows_per_tile;
    if (first_row >= walk.count) return;
    uint span = min(row_length - tile * TILE, TILE);
    count = span * min(rows_per_tile, walk.count - first_row);
    rounds = div_ceil(count, WORKGROUP);
    if (STAGE == WHOLE_TILES) {
        sort_whole_tile(first_row, tile, span);
        return;
    }

    uvec3 row = locate(walk, first_row);
    uint first_count = first_row * BINS * tiles + tile;
    EACH_ITEM {
        uint place = tile * TILE + slot(i);
        words[i] = slot(i) < count ? load(row, place) : 0;
        payloads[i] = STAGE == SCATTER && slot(i) < count ? index_at(row, place) : 0;
    }
    EACH_ITEM bins[i] = bin_of(words[i], digit);
    if (STAGE == COUNT) {
        EACH_BIN starts[OWN_BIN] = 0;
        barrier();
        EACH_ITEM if (slot(i) < count) atomicAdd(starts[bins[i]], 1);
        barrier();
        EACH_BIN counts[first_count + OWN_BIN * tiles] = starts[OWN_BIN];
        return;
    }
    // Sorting the tile first makes neighbours write to neighbouring places.
    sort_by_bins();
    EACH_BIN starts[OWN_BIN] = counts[first_count + OWN_BIN * tiles] - starts[OWN_BIN];
    barrier();
    EACH_ITEM if (slot(i) < count) {
        store(row, starts[bin_of(words[i], digit)] + slot(i), words[i], payloads[i]);
    }
}
