// Scans tiles that hold parts of several rows. It serves what scan.comp does not: short rows, rows
// that lie side by side in memory, 64-bit types, other operators, and segments.
//
// The invocations form a grid over the tile, in the order of memory. Each scans a run of ITEMS
// elements, with a restart at the head of a row, and then the runs' totals are scanned. Where
// enough rows lie side by side, an invocation loads its run DIRECT. Otherwise neighbours load and
// store neighbouring elements, and the runs are cut from the tile in shared memory.
//
// Where a row has several tiles, one workgroup takes them IN_TURN. If that would leave the device
// idle, one dispatch writes the tiles' totals, the host has those scanned, and another dispatch
// starts each tile from the carry that they give.
//
// Integer arithmetic, not memory, bounds this kernel, so little of it is done for each element.
#version 460
//! variant scan_tiles_{wide | any: NARROW | long: LONG | double: DOUBLE}

#include "element.glsl"
#include "walk.glsl"

// CARRIES is TOTALS for tiles that are all whole.
const uint INCLUSIVE = 0, EXCLUSIVE = 1, TOTALS = 2, CARRIES = 3;

// Up to 32. An odd number keeps the runs in different banks of shared memory.
layout(constant_id = 4) const uint ITEMS = 15;
layout(constant_id = 5) const uint OPERATOR = SUM;
layout(constant_id = 6) const uint MODE = INCLUSIVE;
layout(constant_id = 7) const bool DIRECT = false;
// Whether a row is within one run, if DIRECT. Otherwise, whether the grid spans a row, so that an
// invocation loads from different rows.
layout(constant_id = 8) const bool SHORT_ROWS = false;
layout(constant_id = 9) const bool HAS_CARRIES = false;
// Whether the scan also restarts where the key changes. All rows have the same keys.
layout(constant_id = 10) const bool SEGMENTED = false;
// Whether the elements that an invocation loads are evenly spaced.
layout(constant_id = 11) const bool EVEN_STEPS = true;
// All long rows of one width have the same grid, so it can be constant, which saves arithmetic.
layout(constant_id = 12) const uint FIXED_ALONG = 0;
layout(constant_id = 13) const uint FIXED_ACROSS = 0;
layout(constant_id = 14) const bool IN_TURN = false;

ELEMENT_INPUT(x, 0)
ELEMENT_INPUT(carries, 1)
ELEMENT_OUTPUT(result, 2)
layout(binding = 3) readonly buffer Keys { uint keys[]; };

layout(push_constant) uniform Arguments {
    Walk walk; // Over the rows.
    uvec3 strides; // Along a row. Carries and totals have an element for each tile.
    uint row_length;
    uvec2 given_grid; // Invocations along a row, and across rows.
    uint keys_origin;
    uint given_neighbours; // The rows that the grid covers before it moves along them.
    uint period;     // The tiles across rows if DIRECT, and else along one. Workgroups go that way.
};

const bool ONE_RUN = DIRECT && SHORT_ROWS, STEPS_ACROSS = !DIRECT && SHORT_ROWS;

// While the runs are in registers, it holds two sets of their totals and of whether they restart.
shared Value tile[WORKGROUP * (DIRECT ? 4 : ITEMS)];
#define TOTAL(side, run) tile[(side) * WORKGROUP + (run)]
#define RESTARTED(side, run) TOTAL(2 + (side), run)
// For each row, the total of the tiles that this workgroup has taken.
shared Value running_totals[IN_TURN ? WORKGROUP : 1];

uvec2 grid;
uint neighbours;
uvec2 extent, corner; // Of the tile: along a row, and across rows.
uint tile_in_row;
Value values[ITEMS];

#define EACH_ITEM [[unroll]] for (uint i = 0; i < ITEMS; i++)

Value then(Value a, Value b) {
    return combine(OPERATOR, x_TYPE, a, b);
}

// A choice without a branch. Lavapipe takes minutes to compile a chain of branches.
Value either(bool condition, Value a, Value b) {
    return condition ? a : b;
}

// A quotient and a remainder, which are often known without dividing.
uvec2 div_mod(uint n, uint divisor) {
    [[dont_flatten]] if (divisor == 1) return uvec2(n, 0);
    [[dont_flatten]] if ((divisor & divisor - 1) == 0) {
        return uvec2(n >> findMSB(divisor), n & divisor - 1);
    }
    return uvec2(n / divisor, n % divisor);
}

bool starts_segment(uint place) {
    if (!SEGMENTED || place == 0 || place >= row_length) return place == 0;
    return keys[keys_origin + place] != keys[keys_origin + place - 1];
}

// A bit for each element at which the scan restarts, in a run that begins at `place` of the tile.
uint find_heads(uint place) {
    uint heads = place == 0 ? 1 : 0;
    if (STEPS_ACROSS) {
        for (uint i = extent.x - place; i < ITEMS; i += extent.x) heads |= 1u << i;
    }
    [[dont_unroll]] for (uint i = 0; SEGMENTED && i < ITEMS; i++) {
        heads |= uint(starts_segment(corner.x + place)) << i;
        place = place + 1 < extent.x ? place + 1 : 0;
    }
    return heads;
}

// Scans the runs' totals by doubling, and returns the total before `run`.
Value scan_totals(uint run, Value total, bool restarted) {
    // Where it is known where rows start, one barrier is faster than doubling.
    if (FIXED_ALONG > 0 && !SEGMENTED) {
        TOTAL(0, run) = total;
        barrier();
        uint place = run % grid.x;
        Value before = TOTAL(0, run - place);
        [[unroll]] for (uint i = 1; i + 1 < FIXED_ALONG; i++) {
            before = either(i < place, then(before, TOTAL(0, run - place + min(i, place))), before);
        }
        return before;
    }
    uint reach = STEPS_ACROSS ? div_ceil(extent.x - 1, ITEMS) : grid.x - 1;
    for (uint distance = 1, side = 0;; distance *= 2, side ^= 1) {
        TOTAL(side, run) = total;
        RESTARTED(side, run) = Value(restarted);
        barrier();
        if (distance >= reach) return TOTAL(side, max(run, 1) - 1);
        if (run >= distance && !restarted) {
            total = then(TOTAL(side, run - distance), total);
            restarted = RESTARTED(side, run - distance) != 0;
        }
    }
}

// Scans `values`, which begin at `start` of the tile. What is past the end of a row reaches no
// element of it.
void scan_run(uint run, uvec2 start) {
    uint heads = find_heads(start.x);
    Value carried = Value(0);
    if ((HAS_CARRIES || IN_TURN) && start.x == 0 && corner.y + start.y < walk.count
        && start.y < grid.y && !starts_segment(corner.x)) {
        if (IN_TURN) {
            carried = running_totals[start.y];
        } else {
            uint row = locate(walk, corner.y + start.y).y;
            carried = carries_get(row + (tile_in_row - 1) * strides.y);
        }
        values[0] = then(carried, values[0]);
    }
    const bool HAS_INNER_HEADS = STEPS_ACROSS || SEGMENTED;
    [[unroll]] for (uint i = 1; i < ITEMS; i++) {
        bool is_head = (heads & (HAS_INNER_HEADS ? 1u << i : 0)) != 0;
        values[i] = either(is_head, values[i], then(values[i - 1], values[i]));
    }

    Value before = carried;
    if (!ONE_RUN) {
        before = scan_totals(run, values[ITEMS - 1], heads != 0);
        uint unrestarted = ~heads & heads - 1;
        EACH_ITEM {
            bool continues = (unrestarted & (HAS_INNER_HEADS ? 1u << i : 1)) != 0;
            values[i] = either(continues, then(before, values[i]), values[i]);
        }
    }
    if (IN_TURN && start.x + ITEMS == extent.x && start.y < grid.y) {
        running_totals[start.y] = values[ITEMS - 1];
    }
    if (MODE == EXCLUSIVE) EACH_ITEM {
        Value own = values[i];
        values[i] = (heads & 1u << i) != 0 ? carried : before;
        before = own;
    }
}

// Finds the tile, and returns this invocation's place in the grid.
uvec2 find_place() {
    uint self = gl_LocalInvocationIndex;
    grid = given_grid;
    neighbours = given_neighbours;
    if (FIXED_ALONG > 0) {
        grid.x = FIXED_ALONG;
        grid.y = neighbours = FIXED_ACROSS;
    }
    // Mesa misreads a choice between two vectors of specialisation constants.
    extent = uvec2(grid.x * (STEPS_ACROSS ? 1 : ITEMS), grid.y * (STEPS_ACROSS ? ITEMS : 1));
    // The next dispatch starts with what this one has left in the cache.
    uint group = MODE == CARRIES ? reversed_group_index() : group_index();
    uvec2 block = SHORT_ROWS ? uvec2(group, 0) : div_mod(group, period);
    if (DIRECT && !SHORT_ROWS) block = block.yx;
    if (IN_TURN) block = uvec2(group, 0);
    tile_in_row = block.y;
    corner = block.yx * extent;
    if (ONE_RUN) return uvec2(0, self);
    uvec2 across = div_mod(self, neighbours), along = div_mod(across.x, grid.x);
    return uvec2(along.y, along.x * neighbours + across.y);
}

// `own` is this invocation's place in the grid.
void scan_tile(uvec2 own) {
    bool is_in_grid = own.y < grid.y;

    // Of the elements that this invocation loads and stores, the first `count` exist.
    uvec2 first = uvec2(own.x * (DIRECT ? ITEMS : 1), own.y), place = corner + first;
    uvec2 step = uvec2(DIRECT ? 1 : STEPS_ACROSS ? 0 : grid.x, STEPS_ACROSS ? grid.y : 0);
    uint left = STEPS_ACROSS ? walk.count - place.y : row_length - place.x;
    uint count = MODE == CARRIES ? ITEMS : div_ceil(left, step.x + step.y);
    if (!is_in_grid || place.x >= row_length || place.y >= walk.count) count = 0;
    uvec3 row = locate(walk, place.y), start = row + place.x * strides;
    uvec3 pitch = STEPS_ACROSS ? locate(walk, step.y) - walk.origin : step.x * strides;
#define AT(i)                                                                                  \
    (EVEN_STEPS ? start + (i) * pitch : locate(walk, place.y + (i) * step.y) + place.x * strides)

    // Most runs are whole, and need no test for each element.
    if (count >= ITEMS) EACH_ITEM values[i] = x_get(AT(i).x);
    else EACH_ITEM values[i] = i < count ? x_get(AT(i).x) : Value(0);
    if (DIRECT) {
        scan_run(is_in_grid ? own.y * grid.x + own.x : gl_LocalInvocationIndex, first);
    } else {
        uint slot = first.y * extent.x + first.x, slots = step.y * extent.x + step.x;
        uint run = gl_LocalInvocationIndex;
        if (is_in_grid) EACH_ITEM tile[slot + i * slots] = values[i];
        barrier();
        EACH_ITEM values[i] = is_in_grid ? tile[run * ITEMS + i] : Value(0);
        barrier();
        scan_run(run, div_mod(run * ITEMS, extent.x).yx);
        barrier();
        EACH_ITEM tile[run * ITEMS + i] = values[i];
        barrier();
        if (is_in_grid) EACH_ITEM values[i] = tile[slot + i * slots];
    }

    if (MODE < TOTALS && count >= ITEMS) {
        EACH_ITEM result_set(AT(i).z, values[i]);
        return;
    }
    uint last = min(corner.x + extent.x, row_length) - 1;
    EACH_ITEM if (i < count) {
        if (MODE < TOTALS) {
            result_set(AT(i).z, values[i]);
        } else if ((MODE == TOTALS || i == ITEMS - 1) && place.x + i * step.x == last) {
            uint first_total = STEPS_ACROSS ? AT(i).z - place.x * strides.z : row.z;
            result_set(first_total + tile_in_row * strides.z, values[i]);
        }
    }
}

void main() {
    uvec2 own = find_place();
    if (corner.x >= row_length || corner.y >= walk.count) return;
    [[dont_unroll]] do {
        scan_tile(own);
        if (IN_TURN) barrier();
        corner.x += extent.x;
    } while (IN_TURN && corner.x < row_length);
}
