// Slides a window over planes: for the maximum, the average, or a sum with each plane's own
// weights, which is a depthwise convolution.
//
// An invocation computes BAND outputs, one below the other, so that it loads each weight once for
// all of them. Neighbouring invocations write neighbouring elements, whether those are in one plane
// or, with the channels last, in several.
#version 460
//! variant window_{wide | any: NARROW | long: LONG | double: DOUBLE}

#define MAX_AXES 2
#include "element.glsl"
#include "walk.glsl"
#include "activation.glsl"

const uint MAXIMUM = 0, AVERAGE = 1, AVERAGE_OF_INSIDE = 2, WEIGHTED = 3;

layout(constant_id = 4) const uint KIND = MAXIMUM;
layout(constant_id = 5) const uint ACTIVATION = IDENTITY; // Not for DOUBLE.
layout(constant_id = 6) const uint BAND = 4;

ELEMENT_INPUT(x, 0)
ELEMENT_INPUT(weights, 1) // A plane's bias follows its weights.
ELEMENT_OUTPUT(result, 2)

// Each pair is down, and then across.
layout(push_constant) uniform Arguments {
    Walk walk; // Over the planes.
    uvec2 x_size, x_strides, result_size, result_strides;
    uvec2 window, step, padding, dilation;
    uint interleaved; // The planes that lie side by side in the result.
    uint weight_stride;
};

Value finish(Value total, uint inside, uint bias_at) {
    if (KIND == MAXIMUM) return total;
    if (KIND == AVERAGE) return VALUE(REAL(total) / Real(window.x * window.y));
    if (KIND == AVERAGE_OF_INSIDE) return VALUE(REAL(total) / Real(inside));
    total = VALUE(REAL(total) + REAL(weights_get(bias_at)));
#if !LONG && !DOUBLE
    total = activate(ACTIVATION, uvec4(total)).x;
#endif
    return total;
}

void main() {
    uint index = group_index() * WORKGROUP + gl_LocalInvocationIndex;
    uint bands = div_ceil(result_size.x, BAND), line = index / interleaved / result_size.y;
    uvec2 first = uvec2(line % bands * BAND, index / interleaved % result_size.y);
    if (line / bands >= walk.count / interleaved) return;
    uvec3 plane = locate(walk, line / bands * interleaved + index % interleaved);

    Value totals[BAND];
    uint inside[BAND];
    [[unroll]] for (uint i = 0; i < BAND; i++) totals[i] = Value(0), inside[i] = 0;
    uvec2 tap = uvec2(0);
    for (uint n = 0; n < window.x * window.y; n++) {
        Real weight = KIND == WEIGHTED ? REAL(weights_get(plane.y + n * weight_stride)) : Real(1);
        [[unroll]] for (uint i = 0; i < BAND; i++) {
            // A place in the padding before the plane wraps round to a large number.
            uvec2 at = (first + uvec2(i, 0)) * step + tap * dilation - padding;
            bool is_inside = all(lessThan(at, x_size));
            uint index = plane.x + at.x * x_strides.x + at.y * x_strides.y;
            Value value = is_inside ? x_get(index) : Value(0);
            if (KIND != MAXIMUM) {
                totals[i] = VALUE(REAL(totals[i]) + weight * REAL(value));
            } else if (is_inside) {
                totals[i] = inside[i] == 0 ? value : combine(MAX, x_TYPE, totals[i], value);
            }
            inside[i] += uint(is_inside);
        }
        tap = tap.y + 1 < window.y ? tap + uvec2(0, 1) : uvec2(tap.x + 1, 0);
    }

    [[unroll]] for (uint i = 0; i < BAND; i++) {
        if (first.x + i >= result_size.x) return;
        uint at = plane.z + (first.x + i) * result_strides.x + first.y * result_strides.y;
        result_set(at, finish(totals[i], inside[i], plane.y + window.x * window.y * weight_stride));
    }
}
