// Of each row: softmax(x * scale + addend), or norm(x) * weight + addend.
//
// A team takes a row. If the row fits its registers, QUADS quads a lane, memory is read once and
// written once. For a norm, a longer row is read again in each pass. So is a row whose norm the
// usual way cannot give accurately: one that is huge, tiny or nearly constant.
//
// For softmax, a longer row is cut into parts that fit, with a team for each. One dispatch measures
// the parts, and a third writes the result. The second combines the measures: its `x` is the parts'
// peaks, and its `addend` their sums.
//
// Rows that lie side by side are the columns of a slab. If its width is odd, writing them would
// split the memory's sectors, which takes a third longer. So the third dispatch FOLDS a dense slab:
// it sees several lines as one, whose width and start are aligned.
#version 460
//! variant normalize_{wide: NARROW=0 | any: NARROW=1}
//! optimize off

#include "tensor.glsl"
#include "walk.glsl"
#include "team.glsl"
#include "arithmetic.glsl"

const uint SOFTMAX = 0, LAYER_NORM = 1, RMS_NORM = 2;
const uint WHOLE_ROWS = 0, MEASURE_PARTS = 1, COMBINE_PARTS = 2, WRITE_PARTS = 3;

layout(constant_id = 4) const uint KIND = SOFTMAX;
layout(constant_id = 5) const uint QUADS = 1;
layout(constant_id = 6) const bool ROW_FITS = true;
layout(constant_id = 7) const bool HAS_ADDEND = false;
layout(constant_id = 8) const bool HAS_WEIGHT = false;
// Whether the device does its arithmetic on infinities and NaN as IEEE 754 says.
layout(constant_id = 9) const bool KEEPS_INFINITIES = false;
layout(constant_id = 10) const uint STAGE = WHOLE_ROWS;
layout(constant_id = 11) const bool FOLDS = false;

INPUT(x, 0)
INPUT(addend, 1)
OUTPUT(result, 2)
INPUT(weight, 3)

// In place of the result and the weight: all the peaks, and then all the sums.
#define part_measures result_words
#define row_measures weight_words

layout(push_constant) uniform Arguments {
    Walk walk; // Over the rows.
    uvec3 strides; // Along a row.
    uint row_length;
    uint weight_origin;
    float epsilon;
    // The host's `Scale`: a logit is (x * x_scale + addend * addend_scale) / addend_scale.
    float x_scale;
    float addend_scale;
    float exponent_scale; // log2(e) / addend_scale
    uint slab_width, slab_size; // Before it was folded.
};

TEAM_REDUCTION(team_max, float, max)
TEAM_REDUCTION(team_sum, float, PLUS)
TEAM_REDUCTION(team_sums, vec2, PLUS)

uvec3 row;
uint index, part, parts; // The row's number in the walk, and this team's part of it.
uint end; // Zero for a team that has no row to work on, which must still reach every barrier.
vec4 held[QUADS];
uint first_column = 0; // Of this team's part, unless `row` starts there.
uint measured_rows, measured_index;

uvec4 columns(uint start, uint i) {
    start += first_column;
    return start + i * LANES * 4 + (result_ALIGNED ? lane() * 4 + QUAD : spaced(lane(), LANES));
}

uvec4 load_x(uvec4 at) {
    return x_load(row.x + at * strides.x, below(at, end));
}

uvec4 load_addend(uvec4 at) {
    return addend_load(row.y + at * strides.y, below(at, end));
}

// Scaled logits are within 2^126 of zero, so these finite numbers can stand for the others: minus
// infinity, and infinity or NaN. Without KEEPS_INFINITIES, softmax then does no arithmetic on
// those.
const float HIDDEN = -1.7014118e38, SPOILT = 1.7014118e38;

bvec4 spoils(uvec4 words) {
    return either(greaterThanEqual(ivec4(words), ivec4(INFINITY)), above(words, MINUS_INFINITY));
}

vec4 scaled_logits(uvec4 at, uvec4 x, float factor) {
    if (STAGE == COMBINE_PARTS) return mix(vec4(HIDDEN), FLOATS(x), below(at, end));
    uvec4 addend = HAS_ADDEND ? load_addend(at) : uvec4(0);
    // A long row computes these in two dispatches, and must get the same bits in both.
    precise vec4 logits = FLOATS(x) * factor;
    if (HAS_ADDEND) logits = plus_product(logits, FLOATS(addend), addend_scale);
    if (KEEPS_INFINITIES) return FLOATS(mix(uvec4(MINUS_INFINITY), WORDS(logits), below(at, end)));

    x ^= WORDS(x_scale) & SIGN;
    bvec4 hidden = either(is(x, MINUS_INFINITY), is(addend, MINUS_INFINITY));
    logits = mix(logits, vec4(HIDDEN), either(hidden, not(below(at, end))));
    return mix(logits, vec4(SPOILT), either(spoils(x), spoils(addend)));
}

void hold(uint start) {
    uvec4 words[QUADS];
    EACH(i, QUADS) {
        words[i] = load_x(columns(start, i));
        noted(x_ALIGNED ? words[i].x : words[i].x | words[i].y | words[i].z | words[i].w);
    }
    float factor = after_noted_loads(x_scale);
    EACH(i, QUADS) {
        uvec4 at = columns(start, i);
        held[i] = KIND == SOFTMAX ? scaled_logits(at, words[i], factor) : FLOATS(words[i]);
    }
}

// A lane's sum. A long row has thousands of rounds, so their errors are compensated (Kahan).
struct Total {
    vec2 sum, excess;
};
const Total NO_TOTAL = Total(vec2(0), vec2(0));

float across(vec4 terms) {
    return terms.x + terms.y + (terms.z + terms.w);
}

void add_round(inout Total total, vec4 first_terms, vec4 second_terms) {
    vec2 terms = vec2(across(first_terms), across(second_terms));
    precise vec2 corrected = terms - total.excess, sum = total.sum + corrected;
    precise vec2 excess = sum - total.sum - corrected;
    total = Total(sum, excess);
}

// Runs `body` on each of this lane's quads: `held[i]`, from the columns `at`. What it adds to
// `terms` and `squares` is summed in `total`.
#define PASS(body)                                                                             \
    total = NO_TOTAL;                                                                          \
    for (uint start = 0; start < (ROW_FITS ? 1 : end); start += QUADS * LANES * 4) {           \
        vec4 terms = vec4(0), squares = vec4(0);                                               \
        if (!ROW_FITS) hold(start);                                                            \
        [[unroll]] for (uint i = 0; i < QUADS; i++) {                                          \
            uvec4 at = columns(start, i);                                                      \
            bvec4 valid = below(at, end);                                                      \
            body;                                                                              \
        }                                                                                      \
        if (ROW_FITS) total.sum = vec2(across(terms), across(squares));                        \
        else add_round(total, terms, squares);                                                 \
    }

void store(uvec4 at, bvec4 valid, uvec4 words) {
    vec4 y = FLOATS(words);
    if (HAS_WEIGHT) y *= FLOATS(weight_load(weight_origin + at, valid));
    if (HAS_ADDEND && KIND != SOFTMAX) y += FLOATS(load_addend(at));
    result_store(row.z + at * strides.z, valid, WORDS(y));
}

// A distance from the peak is cut at `farthest`, where its weight is zero, so that none
// overflows.
vec4 weigh(vec4 distance, float farthest) {
    if (!KEEPS_INFINITIES) distance = bounded(WORDS(distance), WORDS(farthest));
    return exp2(distance * exponent_scale);
}

// The peak of the logits, and the sum of their weights, which it leaves in `held`.
vec2 measure(float farthest) {
    Total total;
    vec4 peaks = vec4(HIDDEN);
    // Unlike `max`, this is defined for a NaN, which it passes over.
    PASS(peaks = mix(peaks, held[i], greaterThan(held[i], peaks)))
    float peak = team_max(max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
    // `exp2` may lose a NaN, and SwiftShader's does. The sum of the distances is NaN just if one
    // is.
    vec4 distances = vec4(0);
    PASS(precise vec4 distance = held[i] - peak;
         distances += distance;
         held[i] = weigh(distance, farthest);
         terms += STAGE == COMBINE_PARTS ? held[i] * FLOATS(load_addend(at)) : held[i])
    bool is_spoilt = KEEPS_INFINITIES && isnan(across(distances));
    return vec2(peak, team_sum(is_spoilt ? FLOATS(NAN) : total.sum.x));
}

void softmax() {
    float farthest = 256.0 * addend_scale;
    vec2 measures = vec2(0, 1);
    if (STAGE != WRITE_PARTS) {
        measures = measure(farthest);
    } else if (end > 0) {
        measures = FLOATS(uvec2(row_measures[measured_index],
                                row_measures[measured_rows + measured_index]));
    }
    float peak = measures.x, sum = measures.y;
    if (STAGE == MEASURE_PARTS || STAGE == COMBINE_PARTS) {
        if (lane() != 0 || end == 0) return;
        part_measures[part * walk.count + index] = WORDS(peak);
        part_measures[(parts + part) * walk.count + index] = WORDS(sum);
        return;
    }
    Total total;
    bool is_hidden = KEEPS_INFINITIES ? WORDS(sum) == 0 : peak == HIDDEN;
    float factor = is_hidden ? 0.0 : 1.0 / sum;
    uint nan = !KEEPS_INFINITIES && peak == SPOILT ? NAN : 0;
    PASS(precise vec4 distance = held[i] - peak;
         vec4 y = STAGE == WHOLE_ROWS ? held[i] : weigh(distance, farthest);
         store(at, valid, WORDS(y * factor) | nan))
}

float row_mean(float sum) {
    return divide(vec4(sum), vec4(row_length)).x;
}

// It is `precise` because a drift is too small to be added to the mean before both are subtracted.
vec4 centre(vec4 x, float mean) {
    precise vec4 centred = x - mean;
    return KIND == LAYER_NORM ? centred : x;
}

// The variance is taken about the mean, in a pass of its own, so a large mean costs no digits. That
// pass also finds the drift: what the mean lost by rounding. Returns whether the row was stored.
bool norm() {
    Total total;
    float mean = 0.0, drift = 0.0;
    if (KIND == LAYER_NORM) {
        PASS(terms += held[i])
        mean = team_sum(total.sum.x) / float(row_length);
    }
    PASS(if (KIND == LAYER_NORM) held[i] = mix(vec4(0), centre(held[i], mean), valid);
         terms += held[i];
         squares += held[i] * held[i])
    vec2 sums = KIND == LAYER_NORM ? team_sums(total.sum) : vec2(0, team_sum(total.sum.y));
    if (KIND == LAYER_NORM) drift = row_mean(sums.x);
    float spread = sums.y / float(row_length) - drift * drift + epsilon;
    // No square overflowed, none that matters underflowed, and the subtraction cancelled little.
    bool accurate = !outside(uvec4(OPAQUE(WORDS(spread))), TWO_TO(-90), TWO_TO(90)).x;
    accurate = accurate && drift * drift <= spread;
    float factor = inversesqrt(spread);
    if (!accurate) end = 0;
    PASS(vec4 y = ROW_FITS ? held[i] : centre(held[i], mean);
         store(at, valid, WORDS(centre(y, drift) * factor)))
    return accurate;
}

// x * 2^shift, where that does not overflow. A result that would be subnormal is zero.
vec4 shifted(uvec4 x, int shift) {
    ivec4 size = mix(normalised(x) + (shift << 23), ivec4(0), is_zero(x));
    return FLOATS(mix(uvec4(size), uvec4(0), lessThan(size, ivec4(LEAST_NORMAL))) | x & SIGN);
}

// As PASS, with `x` read again and multiplied by 2^shift. It is rarely run, so it is kept small,
// except that long rows must take few rounds: lavapipe 22.3 ends all loops after 65,535.
#define SCALED_PASS(body)                                                                      \
    total = NO_TOTAL;                                                                          \
    [[dont_unroll]] for (uint start = 0; start < end; start += SCALED_QUADS * LANES * 4) {     \
        vec4 terms = vec4(0), squares = vec4(0);                                               \
        [[unroll]] for (uint i = 0; i < SCALED_QUADS; i++) {                                   \
            uvec4 at = columns(start, i), words = load_x(at);                                  \
            bvec4 valid = below(at, end);                                                      \
            vec4 x = shifted(words, shift);                                                    \
            body;                                                                              \
        }                                                                                      \
        add_round(total, terms, squares);                                                      \
    }
const uint SCALED_QUADS = ROW_FITS ? 1 : 2;

// A norm does not change when the row is scaled, and epsilon with its square. So this brings the
// largest magnitude near 1, and takes the mean from the first element, which is exact for a
// constant row.
void scaled_norm() {
    const float HAS_INFINITY = 128.0, HAS_NAN = 129.0;
    Total total;
    int shift = 0;
    uvec4 sizes = uvec4(0);
    SCALED_PASS(sizes = max(sizes, magnitude(words)))
    sizes = uvec4(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)));
    float top = team_max(is_nan(sizes).x ? HAS_NAN : float(decompose(sizes).exponent.x));

    uvec4 least = WORDS(vec4(epsilon));
    shift = -max(int(top), decompose(least).exponent.x / 2);
    // However small epsilon becomes, it must keep a constant row from being 0 / 0.
    least = mix(max(times_two_to(least, 2 * shift), TWO_TO(-120)), uvec4(0), is_zero(least));

    float mean = 0.0, drift = 0.0;
    if (KIND == LAYER_NORM) {
        float first = shifted(load_x(QUAD), shift).x;
        SCALED_PASS(terms += mix(vec4(0), centre(x, first), valid))
        precise float rounded = first + row_mean(team_sum(total.sum.x));
        mean = rounded;
        SCALED_PASS(terms += mix(vec4(0), centre(x, mean), valid))
        drift = row_mean(team_sum(total.sum.x));
    }
    SCALED_PASS(vec4 y = mix(vec4(0), centre(centre(x, mean), drift), valid); squares += y * y)
    float spread = row_mean(team_sum(total.sum.y)) + FLOATS(least.x);

    bool all_nan = top == HAS_INFINITY ? KIND == LAYER_NORM : top == HAS_NAN || spread == 0.0;
    float factor = top == HAS_INFINITY ? 0.0 : inversesqrt(spread);
    SCALED_PASS(bvec4 nan = either(bvec4(all_nan), not(is_finite(words)));
                vec4 y = centre(centre(x, mean), drift) * factor;
                store(at, valid, mix(WORDS(y), uvec4(NAN), nan)))
}

shared uint rows_left;

// Whether any team of the workgroup has a row left, since all must then reach the same barriers.
bool any_team(bool has_row_left) {
    if (TEAMS == 1 || LANES == 1) return has_row_left;
    if (has_row_left && lane() == 0) atomicOr(rows_left, 1);
    barrier();
    return rows_left != 0;
}

const uint PART = QUADS * LANES * 4;

// The folded slab starts up to a sector before the slab does. A team whose first element is there
// has none in the first line.
void find_folded_row() {
    uint sector = result_TYPE == F32 ? 8 : 16, width = walk.axes[0].w;
    uint slab = index / width, column = index - slab * width;
    row = locate(walk, slab * width);
    uint lead = row.z % sector, is_early = uint(column < lead);
    column += is_early * width - lead;
    row += column * walk.axes[0].xyz;
    first_column = part * PART - is_early;
    if (end > 0) end = div_ceil(slab_size - column, width);
    measured_rows = walk.count / width * slab_width;
    measured_index = slab * slab_width + column % slab_width;
}

void main() {
    uint blocks = div_ceil(walk.count, TEAMS);
    const bool IN_PARTS = STAGE == MEASURE_PARTS || STAGE == WRITE_PARTS;
    parts = IN_PARTS ? div_ceil(row_length, PART) : 1;
    // Writing starts with what measuring has left in the cache.
    uint group = STAGE == MEASURE_PARTS ? reversed_group_index() : group_index();
    part = IN_PARTS ? group / blocks : 0;
    index = (group - part * blocks) * TEAMS + team();
    row = locate(walk, index) + part * PART * strides;
    end = index < walk.count && part < parts ? row_length - part * PART : 0;
    measured_rows = walk.count;
    measured_index = index;
    if (FOLDS) find_folded_row();
    if (ROW_FITS) hold(0);
    if (KIND == SOFTMAX) {
        softmax();
        return;
    }
    // The barriers in `norm` order this before the other accesses.
    if (gl_LocalInvocationIndex == 0) rows_left = 0;
    bool has_row_left = !norm() && index < walk.count;
    end = has_row_left ? row_length : 0;
    if (any_team(has_row_left)) scaled_norm();
}
