// A few rows of `x` times the transpose of a matrix of weights, with what comes before and after.
//
// Its cost is that of reading the weights once. A team takes PAIRS pairs of their rows, and its lanes
// share out the units. A pair is what one invocation finishes: two elements that rotate together, a
// gate and what it multiplies, or else two neighbours. The norm's factor is the same for a whole row
// of `x`, so it is applied to the sums.
#version 460
//! variant linear_{wide | any: NARROW}

#define SECOND_WEIGHTS 4

#include "tensor.glsl"
#include "activation.glsl"
#include "octets.glsl"
#include "weights.glsl"

layout(constant_id = 2) const uint LANES = 32; // A power of two, and at least LEADERS.
layout(constant_id = 4) const uint ROWS = 1;
layout(constant_id = 5) const uint PAIRS = 2;
layout(constant_id = 6) const uint ACTIVATION = IDENTITY;
layout(constant_id = 7) const bool HAS_NORM = false;
layout(constant_id = 8) const bool HAS_BIAS = false;
layout(constant_id = 9) const bool IS_GATED = false;
layout(constant_id = 10) const bool ROTATES = false;
layout(constant_id = 11) const bool HAS_RESIDUAL = false;
layout(constant_id = 12) const bool SCATTERS = false;

OCTET_INPUT(x, 0)
OUTPUT(result, 2)
OCTET_INPUT(gain, 3)
INPUT(bias, 4) // In place of the second weights.
INPUT(residual, 5)
layout(binding = 6) readonly buffer Turns { float turns[]; };
layout(binding = 7) readonly buffer Places { uint places[]; };

layout(push_constant) uniform Arguments {
    uint origins[8];
    uint x_pitch, row_bytes, result_pitch, residual_pitch;
    uint rows, columns, units;
    uint head_size;
    uint partner; // How far apart the two of a pair are.
    uint table_rows; // Of a result that is scattered into.
    float epsilon;
};

const uint TEAMS = WORKGROUP / LANES, LEADERS = 8;
// For each row of `x`, a lane has a sum for each row of weights, and then the sum of the squares.
const uint SQUARES = 2 * PAIRS, SUMS = SQUARES + (HAS_NORM ? 1 : 0);
// The gap keeps the leaders of different lines in different banks.
const uint LINES = TEAMS * ROWS * SUMS, PITCH = LANES + (LANES > LEADERS ? LEADERS : 0);
shared float partial[LINES * PITCH];

float sums[ROWS][SQUARES + 1];
uint starts[2 * PAIRS]; // The bytes at which the team's rows of weights start.

// The rows of weights in a pair. Past the last, any will do.
uvec2 columns_of(uint pair) {
    if (IS_GATED) return uvec2(pair);
    if (!ROTATES) return 2 * pair + uvec2(0, 1);
    return pair + pair / partner * partner + uvec2(0, partner);
}

float across(vec4 terms) {
    return terms.x + terms.y + (terms.z + terms.w);
}

// To save registers, NVIDIA's compiler would start each load only when the one before has been used.
// So the sums seem to depend on all of them.
float after_loads(float value) {
#ifdef NO_WITNESS
    return value;
#endif
    return FLOATS(WORDS(value) | loaded & OPAQUE(0));
}

void add_unit(uint index, uint first_row) {
    loaded = 0;
    Unit own[2 * PAIRS];
    EACH(i, 2 * PAIRS) own[i] = load_unit(IS_GATED && i % 2 == 1, starts[i], index);
    uvec2 at = unit_places(index);
    Octet values[ROWS][2];
    EACH(run, 2) {
        Octet gains = gain_octet(origins[3] + at[run], HAS_NORM ? 8 : 0);
        EACH(row, ROWS) {
            Octet x = x_octet(origins[0] + min(first_row + row, rows - 1) * x_pitch + at[run], 8);
            if (HAS_NORM) {
                sums[row][SQUARES] = plus_dot(sums[row][SQUARES], x, x);
                x = Octet(x.low * gains.low, x.high * gains.high);
            }
            if (row == 0) loaded |= WORDS(x.low.x) | WORDS(x.high.x);
            values[row][run] = x;
        }
    }
    EACH(row, ROWS) EACH(run, 2) {
        float total = after_loads(across(values[row][run].low + values[row][run].high));
        EACH(i, 2 * PAIRS) {
            Unit unit = own[i];
            float sum = IS_QUANTIZED ? -float(ZERO) * total : run == 0 ? after_loads(sums[row][i]) : sums[row][i];
            sum = plus_dot(sum, Octet(unit.values[2 * run], unit.values[2 * run + 1]), values[row][run]);
            sums[row][i] = IS_QUANTIZED ? fma(sum, unit.scales[run], sums[row][i]) : sum;
            if (HAS_MINIMA) sums[row][i] = fma(total, unit.minima[run], sums[row][i]);
        }
    }
}

// Leaves LEADERS sums at the start of each line of `partial`.
void reduce_lanes(uint team, uint lane) {
    EACH(row, ROWS) EACH(i, SUMS) partial[((team * ROWS + row) * SUMS + i) * PITCH + lane] = sums[row][i];
    barrier();
    if (LANES == LEADERS) return;
    for (uint job = gl_LocalInvocationIndex; job < LINES * LEADERS; job += WORKGROUP) {
        uint first = job / LEADERS * PITCH + job % LEADERS;
        float sum = 0.0;
        EACH(i, LANES / LEADERS) sum += partial[first + i * LEADERS];
        partial[first] = sum;
    }
    barrier();
}

float total(uint line) {
    vec4 halves = vec4(0);
    EACH(i, LEADERS) halves[i % 4] += partial[line * PITCH + i];
    return across(halves);
}

void main() {
    uint self = gl_LocalInvocationIndex, team = self / LANES, lane = self % LANES;
    uint blocks = div_ceil(rows, ROWS), first_row = 0, block = group_index();
    [[dont_flatten]] if (blocks > 1) {
        first_row = block % blocks * ROWS;
        block /= blocks;
    }
    uint first_pair = (block * TEAMS + team) * PAIRS;

    // The first lanes each finish a pair, and load now what they will need for that.
    uint row = first_row + lane / PAIRS;
    uvec4 own = columns_of(first_pair + lane % PAIRS).xyxy;
    bool finishes = lane < ROWS * PAIRS && row < rows && own.x < columns;
    bvec4 valid = bvec4(finishes, finishes && !IS_GATED && own.y < columns, false, false);
    vec4 biases = HAS_BIAS ? FLOATS(bias_load(origins[4] + own, valid)) : vec4(0);
    vec4 addends = vec4(0);
    if (HAS_RESIDUAL) addends = FLOATS(residual_load(origins[5] + row * residual_pitch + own, valid));
    vec2 turn = vec2(1, 0);
    if (ROTATES && finishes) {
        uint cosine = origins[6] + row * head_size + own.x % head_size;
        turn = vec2(turns[cosine], turns[cosine + partner]);
    }
    uint place = SCATTERS && finishes ? places[origins[7] + row] : row;

    EACH(i, 2 * PAIRS) {
        uint column = min(columns_of(first_pair + i / 2)[i % 2], columns - 1);
        starts[i] = origins[IS_GATED && i % 2 == 1 ? 4 : 1] + column * row_bytes;
    }
    EACH(i, ROWS) EACH(j, SQUARES + 1) sums[i][j] = 0.0;
    [[dont_unroll]] for (uint unit = lane; unit < units; unit += LANES) add_unit(unit, first_row);
    reduce_lanes(team, lane);
    if (!finishes || SCATTERS && place >= table_rows) return;

    uint lines = (team * ROWS + lane / PAIRS) * SUMS, line = lines + lane % PAIRS * 2;
    vec2 pair = vec2(total(line), total(line + 1));
    if (HAS_NORM) pair *= inversesqrt(total(lines + SQUARES) / float(16 * units) + epsilon);
    vec4 y = FLOATS(activate(ACTIVATION, WORDS(pair.xyxy + biases)));
    if (IS_GATED) y.x *= pair.y;
    if (ROTATES) y.xy = y.x * turn + y.y * vec2(-turn.y, turn.x);
    result_store(origins[2] + place * result_pitch + own, valid, WORDS(y + addends));
}
