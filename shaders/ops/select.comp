// Writes the first `kept` of each tile in sorted order, for up to half as many as the workgroup has
// invocations. It sorts only the few elements that can be among them.
//
// The elements are dealt into groups, and the first of each group is found. Nothing is wanted that
// comes after `kept` of those. What is left is ranked by counting.
#version 460
//! variant select_{wide | any: NARROW}

#include "tensor.glsl"
#include "sort.glsl"

// An entry is a key and a place in the tile, so no two are equal. Just `kept` groups, which are at
// most half, have any within the bound.
shared uvec2 entries[TILE / 2], bound;
shared uint entry_count;

const uint IN_FLIGHT = 8; // `entries` is padded to a multiple of this.

bool precedes(uvec2 a, uvec2 b) {
    return (uint(a.x < b.x) | uint(a.x == b.x) & uint(a.y < b.y)) != 0;
}

uvec2 earlier(uvec2 a, uvec2 b) {
    return precedes(a, b) ? a : b;
}

uint rank_among(uint count, uvec2 entry) {
    uint rank = 0;
    for (uint first = 0; first < count; first += IN_FLIGHT) EACH(i, IN_FLIGHT) {
        rank += uint(precedes(entries[first + i], entry));
    }
    return rank;
}

// The tiles' results, which the next dispatch takes, each start with their best. The skew keeps
// those from falling to the same few invocations.
uint place_of(uint i) {
    return i * WORKGROUP + (gl_LocalInvocationIndex + 5 * i) % WORKGROUP;
}

void find_bound(uvec2 first) {
    uint self = gl_LocalInvocationIndex, groups = max(4u << findMSB(kept - 1 | 1), 32);
    entries[self] = first;
    barrier();
    if (self < groups) {
        for (uint i = self + groups; i < WORKGROUP; i += groups) first = earlier(entries[i], first);
        entries[self] = first;
    }
    barrier();
    if (self < groups && rank_among(groups, first) == kept - 1) {
        bound = first;
        entry_count = 0;
    }
    barrier();
}

void main() {
    uint tiles = div_ceil(row_length, TILE), tile = group_index() % tiles;
    if (group_index() / tiles >= walk.count) return;
    uvec3 row = locate(walk, group_index() / tiles);
    uint self = gl_LocalInvocationIndex, span = min(row_length - tile * TILE, TILE);

    uvec2 own[ITEMS], first = uvec2(~0u);
    EACH(i, ITEMS) own[i].x = noted(load(row, tile * TILE + min(place_of(i), span - 1)));
    uint zero = WORDS(after_noted_loads(0.0));
    EACH(i, ITEMS) {
        own[i] = uvec2(place_of(i) < span ? key_of(own[i].x | zero) : ~0u, place_of(i));
        first = earlier(own[i], first);
    }
    find_bound(first);

    // The order in which they arrive does not change their ranks.
    EACH(i, ITEMS) if (!precedes(bound, own[i])) entries[atomicAdd(entry_count, 1)] = own[i];
    barrier();
    uint count = entry_count;
    if (count + self < div_ceil(count, IN_FLIGHT) * IN_FLIGHT) entries[count + self] = uvec2(~0u);
    barrier();
    for (uint i = self; i < count; i += WORKGROUP) {
        uint place = tile * TILE + min(entries[i].y, span - 1);
        uint word = load(row, place), index = index_at(row, place);
        uint rank = rank_among(count, entries[i]);
        if (rank < min(kept, span)) store(row, tile * kept + rank, word, index);
    }
}
