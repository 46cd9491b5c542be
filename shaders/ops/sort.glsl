// What the kernels that sort share: their operands, and the order of the elements.

#include "walk.glsl"

layout(constant_id = 5) const uint ITEMS = 16; // For each invocation, and at most 16.

const uint TILE = WORKGROUP * ITEMS;

// With READS_INDICES, each row of x is followed by a row of indices.
INPUT(x, 0)
layout(binding = 1) writeonly buffer Indices { uint indices[]; };
OUTPUT(result, 2)

const uint READS_INDICES = 1, WRITES_INDICES = 2, WRITES_VALUES = 4;

layout(push_constant) uniform Arguments {
    Walk walk; // Over the rows.
    uvec3 strides; // Along a row.
    uint row_length;
    uint kept; // The elements of each row or tile that are written.
    uint rows_per_tile;
    uint digit; // The one to sort by. For whole tiles, how many there are.
    uint flags;
    uint sign; // The type's sign bit, if it has one.
    uint infinity; // Zero for integers.
    uint flip; // All ones to sort downward.
};

// Both zeros have one key, and NaN has the greatest.
uint key_of(uint word) {
    uint size = word & sign - 1, key = word ^ sign;
    if (infinity != 0) key = size > infinity ? ~0u : size == word ? sign + size : sign - size;
    return key ^ flip;
}

uint load(uvec3 row, uint place) {
    return x_load(uvec4(row.x + place * strides.x), FIRST_ONLY).x;
}

uint index_at(uvec3 row, uint place) {
    return (flags & READS_INDICES) != 0 ? load(row, row_length + place) : place;
}

void store(uvec3 row, uint place, uint word, uint index) {
    uvec3 at = row + place * strides;
    if ((flags & WRITES_INDICES) != 0) indices[at.y] = index;
    if ((flags & WRITES_VALUES) != 0) result_store(at.zzzz, FIRST_ONLY, uvec4(word));
}
