// result = FUNCTION(a, b), or a cast or copy of a, or rows of a picked by b, on any strides.
//
// Each invocation takes one quad of a row. The walk finds the row.
#version 460
//! variant elementwise_{wide: NARROW=0 | any: NARROW=1}

#include "tensor.glsl"
#include "walk.glsl"
#include "function.glsl"

layout(constant_id = 4) const uint FUNCTION = IDENTITY;
layout(constant_id = 5) const bool A_IS_CONSTANT = false;
layout(constant_id = 6) const bool B_IS_CONSTANT = false;
layout(constant_id = 7) const bool ONE_ROW = false;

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

void main() {
    uint index = group_index() * WORKGROUP + gl_LocalInvocationIndex;
    uint quads = div_ceil(row_length, 4);
    if (index >= walk.count * quads) return;
    uint quad = ONE_ROW ? index : index % quads;
    uvec3 row = ONE_ROW ? walk.origin : locate(walk, index / quads);

    // Single accesses coalesce best when neighbouring invocations take neighbouring elements.
    uvec4 columns = result_ALIGNED ? quad * 4 + QUAD : quad + quads * QUAD;
    bvec4 valid = result_ALIGNED ? bvec4(true) : below(columns, row_length);

    uvec4 y = B_IS_CONSTANT ? constants.yyyy : b_load(row.y + columns * strides.y, valid);
    uvec4 at = row.x + columns * strides.x;
    bvec4 readable = valid;
    if (FUNCTION == GATHER) {
        at += y * table_stride;
        readable = mix(bvec4(false), valid, below(y, table_rows));
    }
    uvec4 x = A_IS_CONSTANT ? constants.xxxx : a_load(at, readable);

    if (FUNCTION == IDENTITY || FUNCTION == GATHER) {
        x = convert(TYPE, result_TYPE, x);
    } else if (IS_FLOAT(TYPE)) {
        x = floatBitsToUint(float_function(FUNCTION, uintBitsToFloat(x), uintBitsToFloat(y)));
    } else {
        x = integer_function(FUNCTION, TYPE == I32, x, y);
    }
    result_store(row.z + columns * strides.z, valid, x);
}
