// result = FUNCTION(a, b), or a cast or copy of a, or rows of a picked by b, on any strides.
//
// Each invocation takes QUADS quads, a workgroup apart. The walk finds the row of each.
#version 460
//! variant elementwise_{wide: NARROW=0 | any: NARROW=1} FAMILY=ARITHMETIC
//! variant transcendental_{wide: NARROW=0 | any: NARROW=1} FAMILY=TRANSCENDENTAL
//! variant gate_{wide: NARROW=0 | any: NARROW=1} FAMILY=GATE

#include "tensor.glsl"
#include "walk.glsl"
#include "function.glsl"

layout(constant_id = 4) const uint FUNCTION = IDENTITY;
layout(constant_id = 5) const bool A_IS_CONSTANT = false;
layout(constant_id = 6) const bool B_IS_CONSTANT = false;
layout(constant_id = 7) const bool ONE_ROW = false;
layout(constant_id = 8) const uint QUADS = 1;

const uint GATHER = POW + 1;

INPUT(a, 0)
INPUT(b, 1)
OUTPUT(result, 2)

const uint TYPE = A_IS_CONSTANT ? result_TYPE : a_TYPE;

layout(push_constant) uniform Arguments {
    Walk walk; // Over the rows.
    uvec3 strides; // Along a row.
    uint row_length;
    uvec2 constants;
    uint table_rows; // For GATHER.
    uint table_stride;
};

struct Quad {
    uvec4 x, y, result_at;
    bvec4 valid;
};

Quad load(uint index) {
    uint quads = div_ceil(row_length, 4), quad = ONE_ROW ? index : index % quads;
    uvec3 row = ONE_ROW ? walk.origin : locate(walk, index / quads);
    bool exists = index < walk.count * quads;

    // Single accesses coalesce best when neighbouring invocations take neighbouring elements.
    uvec4 columns = result_ALIGNED ? quad * 4 + QUAD : quad + quads * QUAD;
    bvec4 valid = result_ALIGNED ? bvec4(exists) : below(columns, exists ? row_length : 0);

    uvec4 y = B_IS_CONSTANT ? constants.yyyy : b_load(row.y + columns * strides.y, valid);
    uvec4 at = row.x + columns * strides.x;
    bvec4 readable = valid;
    if (FUNCTION == GATHER) {
        at += y * table_stride;
        readable = both(valid, below(y, table_rows));
    }
    uvec4 x = A_IS_CONSTANT ? constants.xxxx : a_load(at, readable);
    return Quad(x, y, row.z + columns * strides.z, valid);
}

uvec4 compute(uvec4 x, uvec4 y) {
    if (FAMILY != ARITHMETIC) return float_function(FUNCTION, TYPE, x, y);
    if (FUNCTION == IDENTITY || FUNCTION == GATHER) return convert(TYPE, result_TYPE, x);
    if (IS_FLOAT(TYPE)) return float_function(FUNCTION, TYPE, x, y);
    return integer_function(FUNCTION, TYPE == I32, x, y);
}

void main() {
    uint first = group_index() * QUADS * WORKGROUP + gl_LocalInvocationIndex;
    Quad own[QUADS];
    [[unroll]] for (uint i = 0; i < QUADS; i++) own[i] = load(first + i * WORKGROUP);
    // The quads move up in turn, so this needs no indexing even if the driver keeps it as a loop.
    [[unroll]] for (uint i = 0; i < QUADS; i++) {
        if (!own[0].valid.x) return;
        result_store(own[0].result_at, own[0].valid, compute(own[0].x, own[0].y));
        [[unroll]] for (uint j = 1; j < QUADS; j++) own[j - 1] = own[j];
    }
}
