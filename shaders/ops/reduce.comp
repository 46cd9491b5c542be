// Reduces each part of each row to a sum, an extreme, or the place of the maximum.
//
// A team takes a part. Where a row has several, a second dispatch reduces their results. Extremes
// are found on integer keys that sort as the values do, with NaN above all.
#version 460
//! variant reduce_{wide: NARROW=0 | any: NARROW=1}

#include "tensor.glsl"
#include "walk.glsl"
#include "team.glsl"

const uint SUM = 0, MIN = 1, MAX = 2, ARGMAX = 3;

layout(constant_id = 4) const uint KIND = SUM;
// Between the two dispatches of ARGMAX, an element is a value followed by its place.
layout(constant_id = 5) const bool READS_PAIRS = false;
layout(constant_id = 6) const bool WRITES_PAIRS = false;
layout(constant_id = 7) const uint QUADS = 4; // That a lane has in flight.

INPUT(x, 0)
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

uvec4 to_keys(uvec4 words) {
    if (KIND == SUM) return words;
    uint flip = KIND == MIN ? ~0u : 0;
    if (!IS_FLOAT(x_TYPE)) return words ^ (x_TYPE == I32 ? SIGN : 0) ^ flip;
    // Negating the magnitude gives both zeros one key.
    uvec4 keys = mix(-words, words | SIGN, below(words, SIGN));
    return mix(keys ^ flip, uvec4(~0u), is_nan(words));
}

uint from_key(uint key) {
    if (KIND == SUM) {
        return IS_FLOAT(x_TYPE) ? floatBitsToUint(uintBitsToFloat(key) / divisor) : key;
    }
    if (IS_FLOAT(x_TYPE) && key == ~0u) return floatBitsToUint(NAN);
    if (KIND == MIN) key = ~key;
    if (!IS_FLOAT(x_TYPE)) return key ^ (x_TYPE == I32 ? SIGN : 0);
    return key >= SIGN ? key - SIGN : -key;
}

// Of two (key, place) pairs. (0, NOWHERE) changes nothing.
uvec2 combine(uvec2 a, uvec2 b) {
    if (KIND == ARGMAX) return b.x > a.x || (b.x == a.x && b.y < a.y) ? b : a;
    if (KIND != SUM) return uvec2(max(a.x, b.x), 0);
    if (!IS_FLOAT(x_TYPE)) return uvec2(a.x + b.x, 0);
    return uvec2(floatBitsToUint(uintBitsToFloat(a.x) + uintBitsToFloat(b.x)), 0);
}

TEAM_REDUCTION(team_combine, uvec2, combine)

uvec2 reduce_quad(uint origin, uvec4 places, uint end) {
    bvec4 valid = below(places, end);
    uvec4 at = origin + places * stride;
    uvec4 keys = mix(uvec4(0), to_keys(x_load(at, valid)), valid);
    if (READS_PAIRS) places = x_load(at + 1, valid);
    places = mix(uvec4(NOWHERE), places, valid);
    return combine(combine(uvec2(keys.x, places.x), uvec2(keys.y, places.y)),
                   combine(uvec2(keys.z, places.z), uvec2(keys.w, places.w)));
}

void main() {
    uint blocks = div_ceil(walk.count, TEAMS);
    uint index = group_index() % blocks * TEAMS + team(), part = group_index() / blocks;
    if (part >= parts) return;
    uvec3 row = locate(walk, index);
    uint end = index < walk.count ? min((part + 1) * part_length, row_length) : 0;

    uvec4 own = x_ALIGNED ? lane() * 4 + QUAD : lane() + LANES * QUAD;
    uvec2 total = uvec2(0, NOWHERE);
    for (uint start = part * part_length; start < end; start += QUADS * LANES * 4) {
        [[unroll]] for (uint i = 0; i < QUADS; i++) {
            total = combine(total, reduce_quad(row.x, start + i * LANES * 4 + own, end));
        }
    }
    total = team_combine(total);

    if (lane() != 0 || index >= walk.count) return;
    uint value = KIND == ARGMAX && !WRITES_PAIRS ? total.y : from_key(total.x);
    uint at = row.z + part * (WRITES_PAIRS ? 2 : 1);
    result_store(at + QUAD, bvec4(true, WRITES_PAIRS, false, false), uvec4(value, total.y, 0, 0));
}
