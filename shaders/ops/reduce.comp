// Reduces each part of each row to a sum, an extreme, the place of an extreme, or its moments: the
// sums of the squared and of the plain distances from the row's centre.
//
// A team takes a part. Where a row has several, a second dispatch reduces their results. Extremes
// are found on integer keys that sort as the values do, with NaN above all. A sum of floats may
// overflow on its way to a result that does not, so one that is not finite is taken again, scaled
// down.
#version 460
//! variant reduce_{wide | any: NARROW | bytes: BYTES}

#include "tensor.glsl"
#include "walk.glsl"
#include "team.glsl"
#include "arithmetic.glsl"

const uint SUM = 0, MIN = 1, MAX = 2, ARGMIN = 3, ARGMAX = 4, MOMENTS = 5;

layout(constant_id = 4) const uint KIND = SUM;
// Between two dispatches, an element is a pair: a value and its place, a sum and the scaled sum, or
// the two moments.
layout(constant_id = 5) const bool READS_PAIRS = false;
layout(constant_id = 6) const bool WRITES_PAIRS = false;
layout(constant_id = 7) const uint QUADS = 4; // That a lane has in flight.

const bool FINDS_PLACE = KIND == ARGMIN || KIND == ARGMAX;
const bool FINDS_LEAST = KIND == MIN || KIND == ARGMIN;

INPUT(x, 0)
layout(binding = 1) readonly buffer Centres { float centres[]; };
OUTPUT(result, 2)

layout(push_constant) uniform Arguments {
    Walk walk; // Over the rows.
    uint row_length;
    uint stride;
    uint parts;
    uint part_length;
    float divisor;
};

const uint NOWHERE = ~0u;
const int HEADROOM = 32; // A row has at most 2^31 elements.

bool sums_floats() {
    if (KIND != SUM) return false;
    return IS_FLOAT(x_TYPE);
}

uvec4 to_keys(uvec4 words) {
    if (KIND == SUM) return words;
    uint flip = FINDS_LEAST ? ~0u : 0;
    if (!IS_FLOAT(x_TYPE)) return words ^ (IS_SIGNED(x_TYPE) ? SIGN : 0) ^ flip;
    // Negating the magnitude gives both zeros one key.
    uvec4 keys = mix(-words, words | SIGN, below(words, SIGN));
    return mix(keys ^ flip, uvec4(~0u), is_nan(words));
}

uint from_key(uint key) {
    if (KIND == SUM || KIND == MOMENTS) return key;
    if (IS_FLOAT(x_TYPE) && key == ~0u) return NAN;
    if (FINDS_LEAST) key = ~key;
    if (!IS_FLOAT(x_TYPE)) return key ^ (IS_SIGNED(x_TYPE) ? SIGN : 0);
    return key >= SIGN ? key - SIGN : -key;
}

// Of two (key, place) pairs, or of two pairs of moments.
uvec2 combine(uvec2 a, uvec2 b) {
    if (KIND == MOMENTS) return WORDS(FLOATS(a) + FLOATS(b));
    if (FINDS_PLACE) return b.x > a.x || (b.x == a.x && b.y < a.y) ? b : a;
    if (KIND != SUM) return uvec2(max(a.x, b.x), 0);
    if (!IS_FLOAT(x_TYPE)) return uvec2(a.x + b.x, 0);
    return uvec2(WORDS(FLOATS(a.x) + FLOATS(b.x)), 0);
}

TEAM_REDUCTION(team_combine, uvec2, combine)

uint origin, begin, end; // Of this team's part.
float centre;

// x / 2^HEADROOM, or zero if that is subnormal. It works on the exponent, because a compiler may
// take a common factor out of a sum, which would bring the overflow back.
uvec4 scaled_down(uvec4 x) {
    uvec4 lowered = mix(x - (HEADROOM << 23), uvec4(0), below(magnitude(x), (HEADROOM + 1) << 23));
    return mix(x, lowered, is_finite(x));
}

uvec2 moments_of_quad(uvec4 at, bvec4 valid) {
    vec4 x = FLOATS(x_load(at, valid));
    precise vec4 distances = READS_PAIRS ? FLOATS(x_load(at + 1, valid)) : x - centre;
    distances = mix(vec4(0), distances, valid);
    vec4 squares = READS_PAIRS ? x : distances * distances;
    return WORDS(vec2(dot(squares, vec4(1)), dot(distances, vec4(1))));
}

// With `scaled`, the terms of a sum are divided by 2^HEADROOM.
uvec2 reduce_quad(uvec4 places, bool scaled) {
    bvec4 valid = below(places, end);
    uvec4 at = origin + places * stride;
    if (KIND == MOMENTS) return moments_of_quad(at, valid);
    uvec4 keys = mix(uvec4(0), to_keys(x_load(at + uint(scaled && READS_PAIRS), valid)), valid);
    if (scaled && !READS_PAIRS) keys = scaled_down(keys);
    if (FINDS_PLACE && READS_PAIRS) places = x_load(at + 1, valid);
    places = mix(uvec4(NOWHERE), places, valid);
    return combine(combine(uvec2(keys.x, places.x), uvec2(keys.y, places.y)),
                   combine(uvec2(keys.z, places.z), uvec2(keys.w, places.w)));
}

uvec2 reduce_lane(bool scaled) {
    uvec4 own = x_ALIGNED ? lane() * 4 + QUAD : spaced(lane(), LANES);
    uvec2 total = uvec2(0, KIND == MOMENTS ? 0 : NOWHERE);
    for (uint start = begin; start < end; start += QUADS * LANES * 4) {
        uvec2 step = reduce_quad(start + own, scaled);
        [[unroll]] for (uint i = 1; i < QUADS; i++) {
            step = combine(step, reduce_quad(start + i * LANES * 4 + own, scaled));
        }
        total = combine(total, step);
    }
    return total;
}

bool overflowed(uint sum) {
    // No sum of f16 comes near the greatest f32.
    return x_TYPE != F16 && !is_finite(uvec4(OPAQUE(sum))).x;
}

shared float scaled_sums[WORKGROUP];

// The team's scaled sum, by its first lane alone, with Kahan's compensation.
uint add_scaled_sums() {
    precise float sum = 0.0, excess = 0.0;
    float plain = 0.0;
    [[dont_unroll]] for (uint i = 0; i < LANES; i++) {
        float term = scaled_sums[gl_LocalInvocationIndex + i * NEIGHBOURS];
        precise float corrected = term - excess, next = sum + corrected;
        excess = next - sum - corrected;
        sum = next;
        plain += term;
    }
    // Compensation turns a true infinity into NaN.
    return overflowed(WORDS(plain)) ? WORDS(plain) : WORDS(sum);
}

// What a team writes for its sum of floats: the result, or the pair for the next dispatch.
uvec2 finish_sum(uint sum) {
    vec4 count = vec4(divisor), total = FLOATS(uvec4(sum));
    bool needs_care = result_TYPE == F32 && divisor != 1.0;
    uint result = WORDS(total / count).x;
    [[dont_flatten]] if (needs_care) result = WORDS(divide(total, count)).x;
    [[dont_flatten]] if (is_suspect(uvec4(OPAQUE(result))).x) {
        uint scaled = overflowed(sum) ? add_scaled_sums() : scaled_down(uvec4(sum)).x;
        if (WRITES_PAIRS) return uvec2(sum, scaled);
        uvec4 mean = quotient(uvec4(OPAQUE(overflowed(sum) ? scaled : sum)), WORDS(count));
        return times_two_to(mean, overflowed(sum) ? HEADROOM : 0).xx;
    }
    return uvec2(result, scaled_down(uvec4(sum)).x);
}

void main() {
    uint blocks = div_ceil(walk.count, TEAMS), part = 0;
    [[dont_flatten]] if (group_index() >= blocks) part = group_index() / blocks;
    uint index = (group_index() - part * blocks) * TEAMS + team();
    if (part >= parts) return;
    uvec3 row = locate(walk, index);
    origin = row.x;
    begin = part * part_length;
    end = index < walk.count ? min(begin + part_length, row_length) : 0;
    centre = KIND == MOMENTS && !READS_PAIRS && end > 0 ? centres[row.y] : 0.0;

    uvec2 total = reduce_lane(false);
    if (sums_floats() && x_TYPE != F16) {
        float scaled = FLOATS(scaled_down(total.xxxx).x);
        [[dont_flatten]] if (overflowed(total.x)) scaled = FLOATS(reduce_lane(true).x);
        // The barriers of the reduction make it visible.
        scaled_sums[gl_LocalInvocationIndex] = scaled;
    }
    total = team_combine(total);

    if (lane() != 0 || index >= walk.count) return;
    if (sums_floats()) total = finish_sum(total.x);
    else total.x = FINDS_PLACE && !WRITES_PAIRS ? total.y : from_key(total.x);
    uint at = row.z + part * (WRITES_PAIRS ? 2 : 1);
    result_store(at + QUAD, bvec4(true, WRITES_PAIRS, false, false), uvec4(total, 0, 0));
}
