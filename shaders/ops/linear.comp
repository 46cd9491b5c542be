// A few rows of `x` times the transpose of a matrix of weights, with what comes before and after.
//
// Its cost is that of reading the weights once. A team takes PAIRS pairs of their rows, and in each
// step its lanes take a unit each. A pair is what one invocation finishes: two elements that rotate
// together, a gate and what it multiplies, or else two neighbours.
//
// A unit's elements of `x` are far from the next one's, which is slow to load. So a workgroup
// brings as much of `x` as fits to shared memory, and its teams then go on without barriers. The
// norm's factor is the same for a whole row of `x`, so it is applied to the sums.
//
// Turning quantised weights into floats takes longer than reading them. With INTEGERS, each run of
// `x` is rounded to 16-bit integers and a scale instead, and their two bytes are multiplied in
// turn.
#version 460
//! variant linear_{wide | any: NARROW}
//! variant linear_integers_{wide: INTEGERS | any: INTEGERS NARROW}
#if INTEGERS
#extension GL_EXT_integer_dot_product : require
#define RUN 16
#endif

#define SECOND_WEIGHTS 4

#include "tensor.glsl"
#include "activation.glsl"
#include "octets.glsl"
#include "weights.glsl"

layout(constant_id = 2) const uint CHUNK = 64; // The units of `x` in shared memory; whole steps.
layout(constant_id = 3) const uint TEAMS = 4;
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

// The bindings, as indices into `origins`.
const uint X = 0, WEIGHTS = 1, RESULT = 2, GAIN = 3, BIAS = 4, RESIDUAL = 5, TURNS = 6, PLACES = 7;

layout(push_constant) uniform Arguments {
    uint origins[8];
    uint x_pitch, row_bytes, result_pitch, residual_pitch;
    uint rows, columns, units;
    uint head_size;
    uint partner; // How far apart the two of a pair are.
    uint table_rows; // Of a result that is scattered into.
    float epsilon;
};

const uint LANES = WORKGROUP / TEAMS;
// A lane has a sum for each row of `x` and of weights, and then one of the squares of each row.
const uint SQUARES = ROWS * 2 * PAIRS, SUMS = SQUARES + (HAS_NORM ? ROWS : 0);

// For each row of `x`: two lines for each run of a unit, perhaps one of their factors, and perhaps
// half a line of their squares. Afterward, a line for each sum of a team. The gaps shift the banks.
const uint X_PITCH = CHUNK + 2, FACTORS = 4 * X_PITCH;
const uint RUN_SQUARES = FACTORS + (RUN == 16 ? CHUNK : 0);
const uint X_ROW = RUN_SQUARES + (HAS_NORM ? CHUNK / 2 : 0), OCTETS = RUN / 8;
const uint LEADERS = 4, LINES = TEAMS * SUMS, PITCH = LANES / 4 + (LANES > 16 ? 1 : 0);
shared uvec4 memory[ROWS * X_ROW > LINES * PITCH ? ROWS * X_ROW : LINES * PITCH];

// The factors are its scale, and then its sum if the weights have minima, or else what their zero
// adds to a product.
struct Run {
    uvec4 lines[2];
    uvec2 factors;
};

float sums[SQUARES + ROWS];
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

#if INTEGERS
// The lines are the high bytes and the low bytes.
Run prepare(Octet x[OCTETS]) {
    const float MOST = 127 * 256 + 127;
    vec4 quads[4] = vec4[](x[0].low, x[0].high, x[1].low, x[1].high);
    uvec4 sizes = uvec4(TWO_TO(-100)), high, low;
    EACH(i, 4) sizes = max(sizes, magnitude(WORDS(quads[i])));
    float size = FLOATS(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)));
    // Adding 1.5 * 2^23 rounds to an integer, whose bits are then those of the mantissa. With 128
    // more, the high byte leaves a low one that is signed.
    const float SHIFT = 12582912.0 + 128.0;
    uint sum = -16 * WORDS(SHIFT);
    EACH(i, 4) {
        uvec4 words = WORDS(fma(quads[i], vec4(MOST / size), vec4(SHIFT)));
        sum += words.x + words.y + words.z + words.w;
        uvec2 pairs = words.xy & 0xffffu | words.zw << 16;
        high[i] = pairs.x >> 8 & 0x00ff00ffu | pairs.y & 0xff00ff00u;
        low[i] = (pairs.x & 0x00ff00ffu | pairs.y << 8 & 0xff00ff00u) ^ 0x80808080u;
    }
    uvec2 factors = WORDS(vec2(1, int(sum)) * (size / MOST));
    if (!HAS_MINIMA) factors.y = sum * (MAGIC - ZERO);
    return Run(uvec4[](high, low), factors);
}

float plus_run(float sum, Unit unit, uint run, Run x) {
    int product = 0;
    EACH(line, 2) {
        if (line == 1) product = product * 256 + (HAS_MINIMA ? 0 : int(x.factors.y));
        EACH(i, 4) product += dotPacked4x8EXT(int(unit.bytes[run][i]), int(x.lines[line][i]));
    }
    sum = fma(float(product), unit.scales[run] * FLOATS(x.factors.x), sum);
    return HAS_MINIMA ? fma(FLOATS(x.factors.y), unit.minima[run], sum) : sum;
}
#else
Run prepare(Octet x[OCTETS]) {
    return Run(uvec4[](WORDS(x[0].low), WORDS(x[0].high)), uvec2(0));
}

float plus_run(float sum, Unit unit, uint run, Run shared_run) {
    Octet x = Octet(FLOATS(shared_run.lines[0]), FLOATS(shared_run.lines[1]));
    Octet weights = Octet(unit.values[2 * run], unit.values[2 * run + 1]);
    if (!IS_QUANTIZED) return plus_dot(sum, weights, x);
    float total = across(x.low + x.high);
    sum = fma(plus_dot(-float(ZERO) * total, weights, x), unit.scales[run], sum);
    return HAS_MINIMA ? fma(total, unit.minima[run], sum) : sum;
}
#endif

// Brings a run of a row of `x` to its place among the chunk's units.
void share_run(uint row, uint first_row, uint unit, uint place, uint run) {
    uint at = run == 0 ? unit_places(unit).x : unit_places(unit).y;
    Octet x[OCTETS], gains[OCTETS];
    EACH(i, OCTETS) {
        gains[i] = gain_octet(origins[GAIN] + at + 8 * i, HAS_NORM ? 8 : 0);
        x[i] = x_octet(origins[X] + min(first_row + row, rows - 1) * x_pitch + at + 8 * i, 8);
    }
    float zero = after_noted_loads(0.0), squares = zero;
    if (HAS_NORM) EACH(i, OCTETS) {
        squares = plus_dot(squares, x[i], x[i]);
        x[i].low = fma(x[i].low, gains[i].low, vec4(zero));
        x[i].high = fma(x[i].high, gains[i].high, vec4(zero));
    }
    Run prepared = prepare(x);
    uint start = row * X_ROW;
    EACH(i, 2) memory[start + (2 * run + i) * X_PITCH + place] = prepared.lines[i];
    if (RUN == 16) EACH(i, 2) memory[start + FACTORS + place][2 * run + i] = prepared.factors[i];
    if (HAS_NORM) memory[start + RUN_SQUARES + place / 2][place % 2 * 2 + run] = WORDS(squares);
}

void share_chunk(uint first_unit, uint first_row) {
    uint weights_loaded = noted_loads;
    noted_loads = 0;
    if (first_unit > 0) barrier();
    [[dont_unroll]]
    for (uint job = gl_LocalInvocationIndex; job < ROWS * CHUNK * 2; job += WORKGROUP) {
        uint row = ROWS == 1 ? 0 : job / (CHUNK * 2), place = job / 2 - row * CHUNK;
        if (first_unit + place < units)
            share_run(row, first_row, first_unit + place, place, job % 2);
    }
    barrier();
    noted_loads = weights_loaded;
}

// Floats are on their way while `x` is prepared. For quantised weights that is slower, because the
// compiler unpacks them first.
void take_step(uint first_unit, uint first_row) {
    uint lane = gl_LocalInvocationIndex % LANES, place = first_unit % CHUNK + lane;
    if (IS_QUANTIZED && first_unit % CHUNK == 0) share_chunk(first_unit, first_row);
    Unit own[2 * PAIRS];
    EACH(i, 2 * PAIRS) {
        own[i] = load_unit(IS_GATED && i % 2 == 1, starts[i], min(first_unit + lane, units - 1));
    }
    if (!IS_QUANTIZED && first_unit % CHUNK == 0) share_chunk(first_unit, first_row);
    place += WORDS(after_noted_loads(0.0));
    if (first_unit + lane >= units) return;

    EACH(row, ROWS) EACH(run, 2) {
        uint start = row * X_ROW;
        Run x = Run(uvec4[](uvec4(0), uvec4(0)), uvec2(0));
        EACH(i, 2) x.lines[i] = memory[start + (2 * run + i) * X_PITCH + place];
        if (RUN == 16) EACH(i, 2) x.factors[i] = memory[start + FACTORS + place][2 * run + i];
        if (HAS_NORM) {
            sums[SQUARES + row] +=
                FLOATS(memory[start + RUN_SQUARES + place / 2][place % 2 * 2 + run]);
        }
        EACH(i, 2 * PAIRS) {
            sums[row * 2 * PAIRS + i] = plus_run(sums[row * 2 * PAIRS + i], own[i], run, x);
        }
    }
}

// Leaves each line as LEADERS quads that add up to its sum.
void reduce_lanes(uint team, uint lane) {
    barrier();
    EACH(i, SUMS) memory[(team * SUMS + i) * PITCH + lane / 4][lane % 4] = WORDS(sums[i]);
    barrier();
    if (LANES == 4 * LEADERS) return;
    for (uint job = gl_LocalInvocationIndex; job < LINES * LEADERS; job += WORKGROUP) {
        uint first = job / LEADERS * PITCH + job % LEADERS;
        vec4 sum = vec4(0);
        EACH(i, LANES / 4 / LEADERS) sum += FLOATS(memory[first + i * LEADERS]);
        memory[first] = WORDS(sum);
    }
    barrier();
}

float total(uint team, uint index) {
    vec4 sum = vec4(0);
    EACH(i, LEADERS) sum += FLOATS(memory[(team * SUMS + index) * PITCH + i]);
    return across(sum);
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
    vec4 biases = HAS_BIAS ? FLOATS(bias_load(origins[BIAS] + own, valid)) : vec4(0);
    vec4 addends = vec4(0);
    if (HAS_RESIDUAL) {
        addends = FLOATS(residual_load(origins[RESIDUAL] + row * residual_pitch + own, valid));
    }
    vec2 turn = vec2(1, 0);
    if (ROTATES && finishes) {
        uint cosine = origins[TURNS] + row * head_size + own.x % head_size;
        turn = vec2(turns[cosine], turns[cosine + partner]);
    }
    uint place = SCATTERS && finishes ? places[origins[PLACES] + row] : row;

    EACH(i, 2 * PAIRS) {
        uint column = min(columns_of(first_pair + i / 2)[i % 2], columns - 1);
        starts[i] = origins[IS_GATED && i % 2 == 1 ? SECOND_WEIGHTS : WEIGHTS] + column * row_bytes;
    }
    EACH(i, SUMS) sums[i] = 0.0;
    [[dont_unroll]] for (uint unit = 0; unit < units; unit += LANES) take_step(unit, first_row);
    reduce_lanes(team, lane);
    if (!finishes || SCATTERS && place >= table_rows) return;

    vec2 pair;
    EACH(i, 2) pair[i] = total(team, 2 * lane + i);
    if (HAS_NORM) {
        float squares = total(team, SQUARES + lane / PAIRS);
        pair *= inversesqrt(squares / float(2 * RUN * units) + epsilon);
    }
    vec4 y = FLOATS(activate(ACTIVATION, WORDS(pair.xyxy + biases)));
    if (IS_GATED) y.x *= pair.y;
    if (ROTATES) y.xy = y.x * turn + y.y * vec2(-turn.y, turn.x);
    result_store(origins[RESULT] + place * result_pitch + own, valid, WORDS(y + addends));
}
