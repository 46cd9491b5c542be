// Prefix sums of rows, in one pass over memory.
//
// A workgroup scans one tile, publishes the tile's total, and looks back at the tiles before it
// for their sum (Merrill and Garland's decoupled look-back), with two changes:
//
// - That sum is defined as the totals added one by one from the left. Resuming it from whichever
//   running sum is ready gives the same bits, so floats do not depend on timing.
// - Vulkan does not promise that another workgroup makes progress. After PATIENCE looks, this one
//   computes the missing totals itself, so it never waits without bound.
#version 460
//! variant scan_{wide: NARROW=0 | any: NARROW=1}
//! optimize off
#extension GL_KHR_memory_scope_semantics : require

#include "tensor.glsl"
#include "walk.glsl"

layout(constant_id = 4) const uint QUADS = 1; // For each invocation.
layout(constant_id = 5) const bool EXCLUSIVE = false;
layout(constant_id = 6) const bool CHAINED = false; // Whether a row has several tiles.
layout(constant_id = 7) const uint WINDOW = 64;     // The tiles seen in one look.
// For contiguous rows of 32-bit elements that are not whole, aligned quads. The tiles then start up
// to three elements before the row, so that all but the first and the last are made of such quads.
layout(constant_id = 8) const bool SKEWED = false;

const uint PATIENCE = 64;
const uint TILE = WORKGROUP * QUADS * 4;
const uint RUN = 16, RUNS = WORKGROUP / RUN;

INPUT(x, 0)
OUTPUT(result, 2)

// Zeroed by the host. A status is two words, each with a state above half of the value, so it needs
// neither 64-bit atomics nor a fence: it is whole when both states agree.
layout(binding = 1) coherent buffer TileStatuses {
    uint next_ticket;
    uint statuses[];
};
const uint MISSING = 0, TOTAL = 1, RUNNING_SUM = 2;

layout(push_constant) uniform Arguments {
    Walk walk; // Over the rows.
    uint row_length;
    uint x_stride;
    uint result_stride;
};

// A gap after every 32 words keeps strided accesses in different banks.
#define SPACED(i) ((i) + (i) / 32)
shared uint quad_sums[SPACED(WORKGROUP * QUADS)];
shared uint own_sums[SPACED(WORKGROUP)];
shared uint run_sums[RUNS];
shared uint seen_states[WINDOW], seen_values[WINDOW];
shared uint after_sum, after_gap; // One past the last running sum, and the last missing status.
shared uint ticket;

uvec3 row;
uint skew;
uint first_status; // Of this row.
uvec4 sums[QUADS];

uint add(uint a, uint b) {
    precise float sum = uintBitsToFloat(a) + uintBitsToFloat(b);
    return IS_FLOAT(x_TYPE) ? floatBitsToUint(sum) : a + b;
}

uvec4 add(uint a, uvec4 b) {
    return uvec4(add(a, b.x), add(a, b.y), add(a, b.z), add(a, b.w));
}

uvec4 columns(uint tile, uint i) {
    return tile * TILE + (i * WORKGROUP + gl_LocalInvocationIndex) * 4 - skew + QUAD;
}

bool is_inner(uint tile) {
    return SKEWED && tile > 0 && (tile + 1) * TILE - skew <= row_length;
}

// Replaces each of `quad_sums` by the sum of those before it, and returns the sum of all.
uint scan_quad_sums() {
    uint self = gl_LocalInvocationIndex, before[QUADS], sum = 0;
    [[unroll]] for (uint i = 0; i < QUADS; i++) {
        before[i] = sum;
        sum = add(sum, quad_sums[SPACED(self * QUADS + i)]);
    }
    own_sums[SPACED(self)] = sum;
    barrier();
    if (self < RUNS) {
        uint run[RUN];
        [[unroll]] for (uint i = 0; i < RUN; i++) run[i] = own_sums[SPACED(self * RUN + i)];
        sum = 0;
        [[unroll]] for (uint i = 0; i < RUN; i++) {
            own_sums[SPACED(self * RUN + i)] = sum;
            sum = add(sum, run[i]);
        }
        run_sums[self] = sum;
    }
    barrier();
    uint base = 0, total = 0;
    [[unroll]] for (uint i = 0; i < RUNS; i++) {
        if (i == self / RUN) base = total;
        total = add(total, run_sums[i]);
    }
    base = add(base, own_sums[SPACED(self)]);
    [[unroll]] for (uint i = 0; i < QUADS; i++) {
        quad_sums[SPACED(self * QUADS + i)] = add(base, before[i]);
    }
    return total;
}

// Leaves the sums within each quad in `sums`, and what precedes each quad in `quad_sums`.
uint scan_tile(uint tile) {
    [[dont_flatten]] if (is_inner(tile)) {
        EACH(i, QUADS) sums[i] = x_quads[(row.x + columns(tile, i).x) / 4];
    } else EACH(i, QUADS) {
        uvec4 at = columns(tile, i);
        sums[i] = x_load(row.x + at * x_stride, below(at, row_length));
    }
    [[unroll]] for (uint i = 0; i < QUADS; i++) {
        [[unroll]] for (uint j = 1; j < 4; j++) sums[i][j] = add(sums[i][j - 1], sums[i][j]);
        quad_sums[SPACED(i * WORKGROUP + gl_LocalInvocationIndex)] = sums[i].w;
    }
    barrier();
    return scan_quad_sums();
}

#define RELAXED gl_ScopeDevice, gl_StorageSemanticsNone, gl_SemanticsRelaxed

void publish(uint tile, uint state, uint value) {
    uint part = gl_LocalInvocationIndex;
    if (part >= 2) return;
    uint word = state << 16 | (value >> 16 * part & 0xffffu);
    atomicStore(statuses[(first_status + tile) * 2 + part], word, RELAXED);
}

// Reads the statuses of `count` tiles into shared memory.
void look(uint begin, uint count) {
    uint self = gl_LocalInvocationIndex;
    barrier();
    if (self == 0) after_sum = after_gap = 0;
    barrier();
    if (self < count) {
        uint at = (first_status + begin + self) * 2;
        uint low = atomicLoad(statuses[at], RELAXED), high = atomicLoad(statuses[at + 1], RELAXED);
        uint state = low >> 16 == high >> 16 ? low >> 16 : MISSING;
        seen_states[self] = state;
        seen_values[self] = high << 16 | (low & 0xffffu);
        if (state == RUNNING_SUM) atomicMax(after_sum, self + 1);
        if (state == MISSING) atomicMax(after_gap, self + 1);
    }
    barrier();
}

// The sum of the tiles before `tile`, if their workgroups publish it soon enough.
bool look_back(uint tile, out uint sum) {
    uint count = min(tile, WINDOW);
    for (uint attempt = 0; attempt < PATIENCE; attempt++) {
        look(tile - count, count);
        if (after_sum > after_gap) {
            sum = seen_values[after_sum - 1];
            for (uint i = after_sum; i < count; i++) sum = add(sum, seen_values[i]);
            return true;
        }
    }
    return false;
}

// The same sum, without waiting for anyone. It overwrites the scanned tile.
uint fall_back(uint tile) {
    uint sum = 0;
    for (uint begin = 0; begin < tile; begin += WINDOW) {
        uint count = min(tile - begin, WINDOW);
        look(begin, count);
        if (after_sum > 0) sum = seen_values[after_sum - 1];
        for (uint i = after_sum; i < count; i++) {
            uint total = seen_values[i];
            if (seen_states[i] == MISSING) total = scan_tile(begin + i);
            sum = add(sum, total);
            barrier();
        }
    }
    return sum;
}

void main() {
    uint index = group_index(), tiles = div_ceil(row_length + (SKEWED ? 3 : 0), TILE);
    if (CHAINED) {
        // Tiles go to workgroups in the order that they start, so the earlier ones are under way.
        if (gl_LocalInvocationIndex == 0) ticket = atomicAdd(next_ticket, 1);
        barrier();
        index = ticket;
    }
    if (index >= walk.count * tiles) return;
    uint tile = index % tiles;
    row = locate(walk, index / tiles);
    skew = SKEWED ? row.x % 4 : 0;
    first_status = index - tile;

    uint total = scan_tile(tile), before = 0;
    if (CHAINED) {
        if (tile > 0) {
            publish(tile, TOTAL, total);
            if (!look_back(tile, before)) {
                before = fall_back(tile);
                scan_tile(tile);
            }
        }
        publish(tile, RUNNING_SUM, add(before, total));
    }
    barrier();

    bool stores_quads = is_inner(tile) && row.z % 4 == skew;
    [[unroll]] for (uint i = 0; i < QUADS; i++) {
        uvec4 at = columns(tile, i), within = EXCLUSIVE ? uvec4(0, sums[i].xyz) : sums[i];
        within = add(quad_sums[SPACED(i * WORKGROUP + gl_LocalInvocationIndex)], within);
        within = add(before, within);
        if (stores_quads) result_quads[(row.z + at.x) / 4] = within;
        else result_store(row.z + at * result_stride, below(at, row_length), within);
    }
}
