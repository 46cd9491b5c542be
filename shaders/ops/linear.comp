// A few rows of `x` times the transpose of a matrix of weights, with what comes before and after.
//
// Its cost is that of reading the weights once. A team takes PAIRS pairs of their rows, and in each
// step its lanes take a unit each. A pair is what one invocation finishes: two elements that rotate
// together, a gate and what it multiplies, or else two neighbours.
//
// A unit's elements of `x` are far from the next one's, which is slow to load. So the teams of a
// workgroup share them. The norm's factor is the same for a whole row of `x`, so it is applied to
// the sums.
//
// Turning quantised weights into floats takes longer than reading them. With INTEGERS, each run of
// `x` is rounded to 16-bit integers and a scale instead, and their two bytes are multiplied in
// turn.
#version 460
//! variant linear_{wide | any: NARROW}
//! variant linear_integers_{wide: INTEGERS | any: INTEGERS NARROW}
#if INTEGERS
#extension GL_EXT_integer_dot_product : require
#endif

#define SECOND_WEIGHTS 4

#include "tensor.glsl"
#include "activation.glsl"
#include "octets.glsl"
#include "weights.glsl"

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

const uint TEAMS = 4 * ROWS, LANES = WORKGROUP / TEAMS;
// A lane has a sum for each row of `x` and of weights, and then one of the squares that it loaded.
const uint SQUARES = ROWS * 2 * PAIRS, SUMS = SQUARES + (HAS_NORM ? 1 : 0);

// Two steps of `x`, with two lines for each run of a unit. Afterward, a line for each sum of a
// team. The gaps shift the banks.
const uint X_PITCH = LANES + 2, STEP = ROWS * 4 * X_PITCH;
const uint LEADERS = 4, LINES = TEAMS * SUMS, PITCH = LANES / 4 + (LANES > 16 ? 1 : 0);
shared uvec4 memory[2 * STEP > LINES * PITCH ? 2 * STEP : LINES * PITCH];

float sums[SQUARES + 1];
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
uint low_bytes(ivec4 values) {
    uvec4 bytes = (uvec4(values) & 0xffu) << QUAD * 8;
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

// The high and the low bytes; then the scale, the sum, and what the weights' zero adds to a
// product.
uvec4[2] prepare(Octet x) {
    const float MOST = 127 * 256 + 127;
    uvec4 sizes = max(magnitude(WORDS(x.low)), magnitude(WORDS(x.high)));
    float size = FLOATS(max(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), TWO_TO(-100)));
    // Adding 1.5 * 2^23 rounds to an integer, whose bits are then those of the mantissa.
    vec4 factor = vec4(MOST / size), shift = vec4(12582912.0);
    ivec4 low = ivec4(WORDS(fma(x.low, factor, shift)) - WORDS(shift));
    ivec4 high = ivec4(WORDS(fma(x.high, factor, shift)) - WORDS(shift));
    ivec4 both = low + high;
    int sum = both.x + both.y + both.z + both.w;
    uvec2 upper = uvec2(low_bytes(low + 128 >> 8), low_bytes(high + 128 >> 8));
    return uvec4[](uvec4(upper, low_bytes(low), low_bytes(high)),
                   uvec4(WORDS(vec2(1, sum) * (size / MOST)), sum * -int(ZERO - MAGIC), 0));
}

float plus_run(float sum, Unit unit, uint run, uvec4 x[2]) {
    ivec4 weights = ivec4(run == 0 ? unit.bytes.xyxy : unit.bytes.zwzw), own = ivec4(x[0]);
    int product = 0;
    EACH(i, 4) {
        if (i == 2) product = product * 256 + int(x[1].z);
        product += dotPacked4x8EXT(weights[i], own[i]);
    }
    sum = fma(float(product), unit.scales[run] * FLOATS(x[1].x), sum);
    return HAS_MINIMA ? fma(FLOATS(x[1].y), unit.minima[run], sum) : sum;
}
#else
uvec4[2] prepare(Octet x) {
    return uvec4[](WORDS(x.low), WORDS(x.high));
}

float plus_run(float sum, Unit unit, uint run, uvec4 words[2]) {
    Octet x = Octet(FLOATS(words[0]), FLOATS(words[1]));
    Octet weights = Octet(unit.values[2 * run], unit.values[2 * run + 1]);
    if (!IS_QUANTIZED) return plus_dot(sum, weights, x);
    float total = across(x.low + x.high);
    sum = fma(plus_dot(-float(ZERO) * total, weights, x), unit.scales[run], sum);
    return HAS_MINIMA ? fma(total, unit.minima[run], sum) : sum;
}
#endif

// Two teams bring each row of `x` to shared memory from `start` on, with a run for each lane.
void share_x(uint first_unit, uint first_row, uint start) {
    uint row = gl_LocalInvocationIndex / (2 * LANES), run = gl_LocalInvocationIndex % 2;
    uint place = gl_LocalInvocationIndex / 2 % LANES, unit = first_unit + place;
    if (row >= ROWS || unit >= units) return;
    uint at = run == 0 ? unit_places(unit).x : unit_places(unit).y;
    Octet gains = gain_octet(origins[GAIN] + at, HAS_NORM ? 8 : 0);
    Octet x = x_octet(origins[X] + min(first_row + row, rows - 1) * x_pitch + at, 8);
    sums[SQUARES] = plus_dot(sums[SQUARES], x, x);
    uvec4 words[2] = prepare(HAS_NORM ? Octet(x.low * gains.low, x.high * gains.high) : x);
    EACH(i, 2) memory[start + (row * 4 + run * 2 + i) * X_PITCH + place] = words[i];
}

void take_step(uint first_unit, uint first_row, uint start) {
    uint lane = gl_LocalInvocationIndex % LANES;
    Unit own[2 * PAIRS];
    EACH(i, 2 * PAIRS) {
        own[i] = load_unit(IS_GATED && i % 2 == 1, starts[i], min(first_unit + lane, units - 1));
    }
    uint weights_loaded = noted_loads;
    if (first_unit == 0) share_x(0, first_row, 0);
    barrier();
    // The next step's `x` is prepared while this step's weights arrive.
    share_x(first_unit + LANES, first_row, STEP - start);
    noted_loads = weights_loaded;
    start += WORDS(after_noted_loads(0.0));
    if (first_unit + lane >= units) return;

    EACH(row, ROWS) EACH(run, 2) {
        uint line = start + (row * 4 + run * 2) * X_PITCH + lane;
        uvec4 x[2] = uvec4[](memory[line], memory[line + X_PITCH]);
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
    EACH(i, SQUARES + 1) sums[i] = 0.0;
    uint start = 0;
    [[dont_unroll]] for (uint unit = 0; unit < units; unit += LANES) {
        take_step(unit, first_row, start);
        start = STEP - start;
    }
    reduce_lanes(team, lane);
    if (!finishes || SCATTERS && place >= table_rows) return;

    vec2 pair;
    EACH(i, 2) pair[i] = total(team, 2 * lane + i);
    if (HAS_NORM) {
        float squares = total(lane / PAIRS * 2, SQUARES) + total(lane / PAIRS * 2 + 1, SQUARES);
        pair *= inversesqrt(squares / float(16 * units) + epsilon);
    }
    vec4 y = FLOATS(activate(ACTIVATION, WORDS(pair.xyxy + biases)));
    if (IS_GATED) y.x *= pair.y;
    if (ROTATES) y.xy = y.x * turn + y.y * vec2(-turn.y, turn.x);
    result_store(origins[RESULT] + place * result_pitch + own, valid, WORDS(y + addends));
}
