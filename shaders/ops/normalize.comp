// Of each row: softmax(x * scale + addend), or norm(x) * weight + addend.
//
// A team takes a row. If the row fits its registers, QUADS quads a lane, memory is read once and
// written once. A longer row is read again in each pass.
#version 460
//! variant normalize_{wide: NARROW=0 | any: NARROW=1}
//! optimize off

#include "tensor.glsl"
#include "walk.glsl"
#include "team.glsl"

const uint SOFTMAX = 0, LAYER_NORM = 1, RMS_NORM = 2;

layout(constant_id = 4) const uint KIND = SOFTMAX;
layout(constant_id = 5) const uint QUADS = 1;
layout(constant_id = 6) const bool ROW_FITS = true;
layout(constant_id = 7) const bool HAS_ADDEND = false;
layout(constant_id = 8) const bool HAS_WEIGHT = false;

INPUT(x, 0)
INPUT(addend, 1)
OUTPUT(result, 2)
INPUT(weight, 3)

layout(push_constant) uniform Arguments {
    Walk walk; // Over the rows.
    uvec3 strides; // Along a row.
    uint row_length;
    uint weight_origin;
    float scale;
    float epsilon;
};

TEAM_REDUCTION(team_max, float, max)
TEAM_REDUCTION(team_sum, float, PLUS)

const uint ROUND = LANES * QUADS * 4; // The columns that a team holds at once.

uvec3 row;
uint end; // Zero for a team past the last row, which must still reach every barrier.
vec4 held[QUADS];

uvec4 columns(uint start, uint i) {
    return start + i * LANES * 4 + (result_ALIGNED ? lane() * 4 + QUAD : lane() + LANES * QUAD);
}

vec4 plus_addend(vec4 y, uvec4 at) {
    if (HAS_ADDEND) y += uintBitsToFloat(addend_load(row.y + at * strides.y, below(at, end)));
    return y;
}

void hold(uint start) {
    [[unroll]] for (uint i = 0; i < QUADS; i++) {
        uvec4 at = columns(start, i);
        held[i] = uintBitsToFloat(x_load(row.x + at * strides.x, below(at, end)));
        if (KIND == SOFTMAX) held[i] = plus_addend(held[i] * scale, at);
    }
}

// Runs `body` on each of this lane's quads: `held[i]`, from the columns `at`.
#define PASS(body)                                                                             \
    for (uint start = 0; start < (ROW_FITS ? 1 : end); start += ROUND) {                       \
        if (!ROW_FITS) hold(start);                                                            \
        [[unroll]] for (uint i = 0; i < QUADS; i++) {                                          \
            uvec4 at = columns(start, i);                                                      \
            bvec4 valid = below(at, end);                                                      \
            body;                                                                              \
        }                                                                                      \
    }

float row_sum(vec4 sums) {
    return team_sum(sums.x + sums.y + (sums.z + sums.w));
}

void store(uvec4 at, bvec4 valid, vec4 y) {
    if (HAS_WEIGHT) y *= uintBitsToFloat(weight_load(weight_origin + at, valid));
    if (KIND != SOFTMAX) y = plus_addend(y, at);
    result_store(row.z + at * strides.z, valid, floatBitsToUint(y));
}

void softmax() {
    // The lowest finite number, so that a fully masked row never subtracts infinity from itself.
    vec4 peaks = vec4(-3.402823466e38), sums = vec4(0);
    PASS(peaks = mix(peaks, max(peaks, held[i]), valid))
    float peak = team_max(max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
    PASS(held[i] = mix(vec4(0), exp(held[i] - peak), valid); sums += held[i])
    float sum = row_sum(sums);
    float factor = floatBitsToUint(sum) == 0 ? 0.0 : 1.0 / sum;
    PASS(store(at, valid, (ROW_FITS ? held[i] : exp(held[i] - peak)) * factor))
}

// The variance is taken about the mean, in a pass of its own, so a large mean costs no digits.
void norm() {
    vec4 sums = vec4(0), squares = vec4(0);
    float mean = 0.0;
    if (KIND == LAYER_NORM) {
        PASS(sums += mix(vec4(0), held[i], valid))
        mean = row_sum(sums) / float(row_length);
    }
    PASS(vec4 centred = mix(vec4(0), held[i] - mean, valid); squares += centred * centred)
    float factor = inversesqrt(row_sum(squares) / float(row_length) + epsilon);
    PASS(store(at, valid, (held[i] - mean) * factor))
}

void main() {
    uint index = group_index() * TEAMS + team();
    row = locate(walk, index);
    end = index < walk.count ? row_length : 0;
    if (ROW_FITS) hold(0);
    if (KIND == SOFTMAX) softmax(); else norm();
}
