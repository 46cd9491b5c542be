// How matmul_direct.comp reads quantised weights. They are the direct operand `b`, whose stride
// is in bytes, and `a` is contiguous along k.
//
// Of each four units, a lane takes one, and turns it into f16 in registers. Each of its runs stands
// for a vector of floats.

#include "../weights.glsl"

const uint UNIT = 2 * RUN, HELD = SLICES / 4;

layout(binding = 0) readonly buffer AVectors { uvec4 a_vectors[]; };

uvec4 load_vector(uint operand, uint index) {
    return a_vectors[index];
}

Unit fetched[2 * ACROSS][HELD], held[2 * ACROSS][HELD];
uint b_starts[2 * ACROSS];

void find_direct_starts() {
    EACH(i, 2 * ACROSS) b_starts[i] = origin.y * 4 + own_line(i) * strides.y;
}

// Past the last unit, `a` is zeros.
void fetch_direct(uint start) {
    EACH(i, 2 * ACROSS) EACH(group, HELD) {
        uint unit = (first_term + start) / UNIT + 4 * group + QUARTER;
        if (!WHOLE_STEPS) unit = min(unit, k / UNIT - 1);
        fetched[i][group] = load_unit(false, b_starts[i], unit);
    }
}

// Of one of this lane's lines in a slice, one of its four places.
ELEMENT held_element(uint slice, uint line, uint place) {
    Unit unit = held[line][slice / 4];
    uint run = slice / 2 % 2;
    f16vec2 values = UNPACK(byte_halves(unit.bytes[run][slice % 2])[place / 2]) - ELEMENT(ZERO);
    f16vec2 scale = f16vec2(unit.scales[run]), minimum = f16vec2(unit.minima[run]);
    return (HAS_MINIMA ? fma(values, scale, minimum) : values * scale)[place % 2];
}

// The unit, within the part, and the run for which a vector of the staged tile stands.
uvec2 run_at(uint term) {
    return uvec2(term / 64 * 4 + term / 8 % 4, term / 32 % 2);
}

bool has_staged_term(uint term) {
    return has_term(run_at(term).x * UNIT);
}

uint a_vector(uint term) {
    uvec2 places = unit_places(first_term / UNIT + run_at(term).x);
    return (run_at(term).y == 0 ? places.x : places.y) / 8;
}

// `byte_halves` pairs the first of four with the third.
uvec4 in_direct_order(uvec4 vector) {
    uvec2 even = vector.xz & 0xffffu | vector.yw << 16;
    return uvec4(even, vector.xz >> 16 | vector.yw & 0xffff0000u).xzyw;
}

uint sum_place(uint line, uint neighbour) {
    return 2 * line + neighbour;
}

float slow_sum(uint row, uint column) {
    float sum = 0.0;
    [[dont_unroll]] for (uint term = first_term; term < first_term + depth; term += UNIT) {
        Unit unit = load_unit(false, origin.y * 4 + column * strides.y, term / UNIT);
        EACH(run, 2) {
            uvec4 a = a_vectors[(origin.x + a_row(row) + unit_places(term / UNIT)[run]) / 8];
            EACH(i, 2) {
                vec4 values = (unit.values[2 * run + i] - float(ZERO)) * unit.scales[run];
                sum += dot(vec4(UNPACK(a[2 * i]), UNPACK(a[2 * i + 1])), values + unit.minima[run]);
            }
        }
    }
    return sum;
}
