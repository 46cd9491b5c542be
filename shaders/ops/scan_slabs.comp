// Prefix sums down the columns of dense slabs: matrices whose lines follow each other in memory.
//
// Memory takes a third longer to write in pieces that split its sectors, as the columns of a slab
// of odd width would. So a tile is whole lines. It is moved in the order of memory, from an
// aligned start, and scanned in shared memory. There each column is cut into runs, with an
// invocation for each.
//
// A workgroup takes the tiles of a segment in turn, and loads each while it scans the one before.
// Where a slab has several segments, one dispatch writes their totals, the host has those scanned,
// and another dispatch starts each segment from the carry that they give.
#version 460
//! variant scan_slabs_{wide | any: NARROW}

#include "element.glsl"
#include "walk.glsl"

const uint INCLUSIVE = 0, EXCLUSIVE = 1, TOTALS = 2;

layout(constant_id = 4) const uint LOADS = 14;
layout(constant_id = 5) const uint COLUMNS = 1; // That an invocation scans, if a column is one run.
layout(constant_id = 6) const uint MAX_RUN = 13; // Where there are several, each is this long.
// The runs' totals are added in groups of GROUP. This bounds their number, and is 0 for one run.
layout(constant_id = 7) const uint GROUPS = 0;
layout(constant_id = 8) const uint MODE = INCLUSIVE;
layout(constant_id = 9) const bool HAS_CARRIES = false;

ELEMENT_INPUT(x, 0)
ELEMENT_INPUT(carries, 1)
ELEMENT_OUTPUT(result, 2)

layout(push_constant) uniform Arguments {
    Walk walk; // Over the slabs. Carries and totals have a line for each segment but the last.
    uint width;
    uint slab_size, segment_size, segments; // The sizes count elements.
    uint runs, run_length;
};

const uint ALIGNMENT = 32; // A tile has at least so many elements fewer than the workgroup loads.
const uint GROUP = 8;
const uint TOTALS_IN_FLIGHT = 32;
const bool HAS_RUNS = GROUPS > 0;

shared Value tile[MODE == TOTALS ? 1 : WORKGROUP * LOADS];
shared Value run_totals[HAS_RUNS ? WORKGROUP : 1], group_totals[GROUPS > 1 ? WORKGROUP / 2 : 1];

uvec3 origin; // Of the slab.
uint end;     // Of the segment, within the slab.
uint column, run;
Value fetched[LOADS], carried[COLUMNS];

// Adding this changes no value, not even -0.
#define NOTHING (IS_FLOAT(x_TYPE) && MODE != EXCLUSIVE ? VALUE_SIGN : 0)
#define TILE_SIZE (runs * run_length * width)
#define EACH_COLUMN(j) EACH(j, COLUMNS) if (column + j * WORKGROUP < width && run < runs)

Value plus(Value a, Value b) {
    return combine(SUM, x_TYPE, a, b);
}

// From each run's total, the total of the runs before it, and that of its column.
uvec2 scan_totals(Value own) {
    uint self = gl_LocalInvocationIndex, first = self - run % GROUP * width;
    Value before = NOTHING, total = NOTHING;
    run_totals[self] = own;
    barrier();
    EACH(i, GROUP) {
        if (i == run % GROUP) before = total;
        total = plus(total, run - run % GROUP + i < runs ? run_totals[first + i * width] : NOTHING);
    }
    if (GROUPS == 1) return uvec2(before, total);
    if (run % GROUP == 0 && run < runs) group_totals[run / GROUP * width + column] = total;
    barrier();
    total = NOTHING;
    EACH(i, GROUPS) {
        if (i == run / GROUP) before = plus(total, before);
        total = plus(total, i * GROUP < runs ? group_totals[i * width + column] : NOTHING);
    }
    return uvec2(before, total);
}

// An invocation stays in its columns, so this needs no tile. It goes backwards, to leave in the
// cache what the scan reads first.
void write_totals(uint first, uint segment) {
    const uint LINES = TOTALS_IN_FLIGHT / COLUMNS;
    uint stride = LINES * runs * width;
    [[dont_unroll]] for (uint left = div_ceil(end - first, stride); left > 0; left--) {
        uint start = first + (left - 1) * stride;
        Value values[COLUMNS][LINES];
        EACH(j, COLUMNS) EACH(i, LINES) {
            uint own = column + j * WORKGROUP, at = start + (i * runs + run) * width + own;
            values[j][i] = own < width && run < runs && at < end ? x_get(origin.x + at) : NOTHING;
        }
        EACH(j, COLUMNS) {
            Value total = values[j][0];
            EACH(i, LINES - 1) total = plus(total, values[j][i + 1]);
            carried[j] = plus(carried[j], total);
        }
    }
    if (HAS_RUNS) carried[0] = scan_totals(carried[0]).y;
    if (run == 0) EACH_COLUMN(j) {
        result_set(origin.z + segment * width + column + j * WORKGROUP, carried[j]);
    }
}

// Where in `tile` the tile begins that starts at this element of the slab.
uint lead(uint start) {
    return (origin.z + start) % ALIGNMENT;
}

// Runs `body` for each element that this invocation moves, which is `at` of the slab.
#define EACH_MOVED(start, body)                                                                \
    EACH(i, LOADS) {                                                                           \
        uint slot = gl_LocalInvocationIndex + i * WORKGROUP, at = start + slot - lead(start);  \
        if (at - start < min(TILE_SIZE, end - min(start, end))) body;                          \
    }

void fetch(uint start) {
    EACH(i, LOADS) fetched[i] = 0;
    EACH_MOVED(start, fetched[i] = x_get(origin.x + at))
}

// Every invocation of a column keeps its carry.
void scan_tile(uint first) {
    first += run * run_length * width + column;
    Value sums[COLUMNS][MAX_RUN + 1];
    EACH(j, COLUMNS) {
        sums[j][0] = NOTHING;
        EACH(i, MAX_RUN) {
            bool is_there = column + j * WORKGROUP < width && (HAS_RUNS ? run < runs : i < run_length);
            Value value = is_there ? tile[first + j * WORKGROUP + i * width] : NOTHING;
            sums[j][i + 1] = plus(sums[j][i], value);
        }
    }
    uvec2 totals = HAS_RUNS ? scan_totals(sums[0][MAX_RUN]) : uvec2(NOTHING);
    EACH_COLUMN(j) {
        Value before = plus(carried[j], totals.x);
        EACH(i, MAX_RUN) if (HAS_RUNS || i < run_length) {
            Value sum = sums[j][MODE == EXCLUSIVE ? i : i + 1];
            tile[first + j * WORKGROUP + i * width] = plus(before, sum);
        }
        carried[j] = plus(carried[j], HAS_RUNS ? totals.y : sums[j][MAX_RUN]);
    }
}

void write_sums(uint start, uint segment) {
    fetch(start);
    if (HAS_CARRIES && segment > 0) EACH_COLUMN(j) {
        carried[j] = carries_get(origin.y + (segment - 1) * width + column + j * WORKGROUP);
    }
    [[dont_unroll]] for (; start < end; start += TILE_SIZE) {
        EACH(i, LOADS) tile[gl_LocalInvocationIndex + i * WORKGROUP] = fetched[i];
        barrier();
        fetch(start + TILE_SIZE);
        scan_tile(lead(start));
        barrier();
        EACH_MOVED(start, result_set(origin.z + at, tile[slot]))
    }
}

void main() {
    uint slab = group_index() / segments, segment = group_index() % segments;
    if (slab >= walk.count) return;
    origin = locate(walk, slab);
    uint start = segment * segment_size;
    end = start + min(segment_size, slab_size - start);
    run = HAS_RUNS ? gl_LocalInvocationIndex / width : 0;
    column = gl_LocalInvocationIndex - run * width;
    EACH(j, COLUMNS) carried[j] = NOTHING;
    if (MODE == TOTALS) write_totals(start, segment);
    else write_sums(start, segment);
}
