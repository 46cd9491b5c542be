// Scans tiles that hold parts of several rows. It serves what scan.comp does not: short rows, rows
// that lie side by side in memory, 64-bit types, other operators, and segments.
//
// The invocations form a grid over the tile, so that neighbours load and store neighbouring
// elements. In shared memory the tile is one run of rows, which is scanned with a restart at the
// head of each. Where a row has several tiles, one dispatch writes their totals, the host has those
// scanned, and another dispatch starts each tile from the carry that they give.
#version 460
//! variant scan_tiles_{wide | any: NARROW | long: LONG | double: DOUBLE}

#include "element.glsl"
#include "walk.glsl"

const uint INCLUSIVE = 0, EXCLUSIVE = 1, TOTALS = 2;

layout(constant_id = 4) const uint ITEMS = 16; // For each invocation.
layout(constant_id = 5) const uint OPERATOR = SUM;
layout(constant_id = 6) const uint MODE = INCLUSIVE;
// Whether neighbouring invocations take neighbouring rows, rather than neighbours in a row.
layout(constant_id = 7) const bool ACROSS = false;
// Whether the grid spans a row, so that an invocation's items are in different rows.
layout(constant_id = 8) const bool WHOLE_ROWS = false;
layout(constant_id = 9) const bool HAS_CARRIES = false;
// Whether the scan also restarts where the key changes. All rows have the same keys.
layout(constant_id = 10) const bool SEGMENTED = false;

ELEMENT_INPUT(x, 0)
ELEMENT_INPUT(carries, 1)
ELEMENT_OUTPUT(result, 2)
layout(binding = 3) readonly buffer Keys { uint keys[]; };

layout(push_constant) uniform Arguments {
    Walk walk; // Over the rows.
    uvec3 strides; // Along a row. Carries and totals have an element for each tile.
    uint row_length;
    uvec2 grid; // Invocations along a row, and across rows.
    uint keys_origin;
};

// A gap after every 32 elements keeps strided accesses in different banks.
#define SPACED(i) ((i) + (i) / 32)
shared Value tile[SPACED(WORKGROUP * ITEMS)];
shared Value totals[WORKGROUP];
shared bool restarts[WORKGROUP];

uvec2 extent, corner; // Of the tile: along a row, and across rows.
uint tile_in_row;

Value then(Value a, Value b) {
    return combine(OPERATOR, x_TYPE, a, b);
}

bool starts_segment(uint place) {
    if (!SEGMENTED || place == 0 || place >= row_length) return place == 0;
    return keys[keys_origin + place] != keys[keys_origin + place - 1];
}

bool takes_carry(uvec2 item) {
    return HAS_CARRIES && item.x == 0 && !starts_segment(corner.x);
}

Value carry(uvec3 row) {
    return carries_get(row.y + (tile_in_row - 1) * strides.y);
}

uvec2 item_of(uvec2 own, uint i) {
    return own + i * (WHOLE_ROWS ? uvec2(0, grid.y) : uvec2(grid.x, 0));
}

bool exists(uvec2 item) {
    return all(lessThan(corner + item, uvec2(row_length, walk.count)));
}

// The scan of the invocations' totals, by doubling. It returns that of the invocation before.
Value scan_totals(Value total, bool restarted) {
    uint self = gl_LocalInvocationIndex;
    for (uint distance = 1;; distance *= 2) {
        totals[self] = total;
        restarts[self] = restarted;
        barrier();
        if (distance >= WORKGROUP) return totals[max(self, 1) - 1];
        if (self >= distance && !restarted) {
            total = then(totals[self - distance], total);
            restarted = restarts[self - distance];
        }
        barrier();
    }
}

// Each invocation scans ITEMS neighbours. What is past the end of a row reaches no element of it.
void scan_tile(bool is_in_grid) {
    uint first = gl_LocalInvocationIndex * ITEMS, place = first % extent.x, restart = ITEMS;
    Value own[ITEMS], total = Value(0);
    [[unroll]] for (uint i = 0; i < ITEMS; i++) {
        Value value = is_in_grid ? tile[SPACED(first + i)] : Value(0);
        bool is_head = place == 0 || SEGMENTED && starts_segment(corner.x + place);
        own[i] = total = i == 0 || is_head ? value : then(total, value);
        if (is_head) restart = min(restart, i);
        place = place + 1 < extent.x ? place + 1 : 0;
    }
    Value before = scan_totals(total, restart < ITEMS);
    [[unroll]] for (uint i = 0; i < ITEMS; i++) {
        tile[SPACED(first + i)] = i < restart ? then(before, own[i]) : own[i];
    }
}

void main() {
    // Mesa misreads a choice between two vectors of specialisation constants.
    extent = uvec2(grid.x * (WHOLE_ROWS ? 1 : ITEMS), grid.y * (WHOLE_ROWS ? ITEMS : 1));
    uint tiles = div_ceil(row_length, extent.x), blocks = div_ceil(walk.count, extent.y);
    uint group = group_index(), self = gl_LocalInvocationIndex;
    if (group >= tiles * blocks) return;
    tile_in_row = ACROSS ? group / blocks : group % tiles;
    corner = uvec2(tile_in_row, ACROSS ? group % blocks : group / tiles) * extent;
    uvec2 own = ACROSS ? uvec2(self / grid.y, self % grid.y) : uvec2(self % grid.x, self / grid.x);
    bool is_in_grid = self < grid.x * grid.y;

    Value values[ITEMS];
    [[unroll]] for (uint i = 0; i < ITEMS; i++) {
        uvec2 item = item_of(own, i);
        uint at = locate(walk, corner.y + item.y).x + (corner.x + item.x) * strides.x;
        values[i] = is_in_grid && exists(item) ? x_get(at) : Value(0);
    }
    // A row of several tiles is not WHOLE_ROWS, so only a first item can be at the start of a tile.
    Value carried = Value(0);
    if (is_in_grid && exists(own) && takes_carry(own)) {
        carried = carry(locate(walk, corner.y + own.y));
        values[0] = then(carried, values[0]);
    }
    [[unroll]] for (uint i = 0; i < ITEMS; i++) {
        uvec2 item = item_of(own, i);
        if (is_in_grid) tile[SPACED(item.y * extent.x + item.x)] = values[i];
    }
    barrier();
    scan_tile(is_in_grid);
    barrier();

    uint last = min(extent.x, row_length - corner.x) - 1;
    [[unroll]] for (uint i = 0; i < ITEMS; i++) {
        uvec2 item = item_of(own, i);
        if (!is_in_grid || !exists(item) || MODE == TOTALS && item.x != last) continue;
        uint slot = item.y * extent.x + item.x - uint(MODE == EXCLUSIVE);
        Value value = MODE == EXCLUSIVE && item.x == 0 ? carried : tile[SPACED(slot)];
        uint place = MODE == TOTALS ? tile_in_row : corner.x + item.x;
        result_set(locate(walk, corner.y + item.y).z + place * strides.z, value);
    }
}
