// Writes rows of quantised weights as floats. An invocation takes a unit.
#version 460
//! variant dequantize_{wide | any: NARROW}

#include "tensor.glsl"
#include "octets.glsl"
#include "weights.glsl"

// Whether `indices` picks the rows. Otherwise they are the bound ones, in order.
layout(constant_id = 4) const bool GATHERS = false;

layout(binding = 0) readonly buffer Indices { uint indices[]; };
OCTET_OUTPUT(result, 2)

layout(push_constant) uniform Arguments {
    uint indices_origin, weights_origin, result_origin;
    uint row_bytes, result_pitch;
    uint units, rows; // Of the result.
    uint first_row, bound_rows, all_rows; // Of the weights.
};

void main() {
    uint index = group_index() * WORKGROUP + gl_LocalInvocationIndex;
    uint row = index / units, own = index % units;
    if (row >= rows) return;
    uint picked = GATHERS ? indices[indices_origin + row] : first_row + row;
    bool is_bound = picked - first_row < bound_rows;
    if (!is_bound && (picked < all_rows || first_row > 0)) return;

    uint start = weights_origin + (is_bound ? picked - first_row : 0) * row_bytes;
    Unit unit = load_unit(false, start, own);
    EACH(i, 4) {
        precise vec4 weights = (unit.values[i] - float(ZERO)) * unit.scales[i / 2];
        if (HAS_MINIMA) weights += unit.minima[i / 2];
        unit.values[i] = is_bound ? weights : vec4(0);
    }
    uvec2 at = result_origin + row * result_pitch + unit_places(own);
    EACH(run, 2) result_store_octet(at[run], Octet(unit.values[2 * run], unit.values[2 * run + 1]));
}
