// What the matrix products share:
//
//     result[m, n] = ACTIVATION(a[m, k] * b[k, n] + bias[n]) + residual[m, n]
//
// Each operand is contiguous either along k or along its other axis, which is called its outer
// axis here. The result is contiguous along n, and the residual has the result's strides.
//
// Where there are too few tiles to fill the device, k is cut into parts with a workgroup for each.
// They write their sums as f32 to a buffer in the result's place, and matmul_parts.comp goes on.

#include "walk.glsl"
#include "activation.glsl"

layout(constant_id = 4) const bool A_ALONG_K = true;
layout(constant_id = 5) const bool B_ALONG_K = false;
layout(constant_id = 6) const bool HAS_BIAS = false;
layout(constant_id = 7) const uint ACTIVATION = IDENTITY;
layout(constant_id = 8) const uint TILE_M = 32;
layout(constant_id = 9) const uint TILE_N = 32;
layout(constant_id = 10) const uint TILE_K = 32;
layout(constant_id = 11) const bool WHOLE_STEPS = false; // Whether TILE_K divides k.
layout(constant_id = 20) const bool HAS_RESIDUAL = false;
layout(constant_id = 21) const bool A_IS_WINDOWS = false;
// Whether k is in parts is otherwise an argument, so that one pipeline serves every shape.
layout(constant_id = 22) const bool IS_ONE_PART = false;

const uint BAND = 8;

OUTPUT(result, 2)
INPUT(bias, 3)
INPUT(residual, 4)

layout(push_constant) uniform Arguments {
    Walk walk; // Over the batch.
    uvec3 strides; // Of each matrix, along the axis that is not contiguous.
    uint k;
    uvec2 size;  // m and n.
    uvec2 outer; // The same, with any padding that the operands have.
    uint bias_origin;
    uint residual_origin;
    uint part_length; // A multiple of TILE_K, or k.
#ifdef OWN_ARGUMENT
    uint OWN_ARGUMENT;
#endif
};

// The rows and columns of a tile.
#ifndef TILE
#define TILE uvec2(TILE_M, TILE_N)
#endif

// The operands, as indices into `strides`, `outer`, `origin` and `corner`.
const uint A = 0, B = 1;
#define ALONG_K(operand) ((operand) == A ? A_ALONG_K : B_ALONG_K)
#define TILE_OUTER(operand) ((operand) == A ? TILE_M : TILE_N)

uvec3 origin; // Of this workgroup's matrices.
uvec2 corner; // The first row and column of its tile.
uint matrix;  // Its number in the batch.
uint part, first_term, depth; // The terms that it sums. `origin` is at the first, unless
                              // `b` is quantised.

// In a convolution, a row of `a` is a window of an image, and its terms are the channels of each
// pixel in turn. The batch is the groups, and the walk's last two axes hold the geometry.
#define WINDOWS walk.axes[2] // How many across and down; the strides down and between images.
#define PIXELS walk.axes[3]  // A pixel's channels, and pixels across; the strides across and down.

// Where `a` is contiguous along k, its element is at the sum of these.
uint a_row(uint row) {
    if (!A_IS_WINDOWS) return row * strides.x;
    uint line = row / WINDOWS.x, image = line / WINDOWS.y;
    return row % WINDOWS.x * strides.x + line % WINDOWS.y * WINDOWS.z + image * WINDOWS.w;
}

uint a_term(uint term) {
    if (!A_IS_WINDOWS) return term;
    term += first_term;
    uint pixel = term / PIXELS.x;
    return term % PIXELS.x + pixel % PIXELS.y * PIXELS.z + pixel / PIXELS.y * PIXELS.w;
}

// The first term of a step. The step after the last, which is fetched but not used, repeats it.
uint step_start(uint step) {
    return min(step, (depth - 1) / TILE_K) * TILE_K;
}

// Starts on a layer, which is one part of one matrix, unless that is past the last.
bool enter(uint layer, uint its_part) {
    part = its_part;
    matrix = layer - part * walk.count;
    first_term = part * part_length;
    depth = min(part_length, k - first_term);
    origin = locate(walk, matrix);
#if !QUANTIZED
    if (!A_IS_WINDOWS) origin.x += first_term * (A_ALONG_K ? 1 : strides.x);
    origin.y += first_term * (B_ALONG_K ? 1 : strides.y);
#endif
    return first_term < k;
}

// Tiles go down bands of BAND rows, so that those in flight share their operands in the cache.
bool find_tile() {
    uint down = div_ceil(size.x, TILE_M), across = div_ceil(size.y, TILE_N);
    uint layer = group_index() / (down * across), index = group_index() % (down * across);
    uint top = index / (BAND * across) * BAND, height = min(BAND, down - top);
    index -= top * across;
    corner = uvec2((top + index % height) * TILE_M, index / height * TILE_N);
    return enter(layer, layer / walk.count);
}

vec4 finish(uvec4 columns, bvec4 valid, vec4 sums) {
    uint first = bias_origin + (A_IS_WINDOWS ? matrix * size.y : 0);
    if (HAS_BIAS) sums += FLOATS(bias_load(first + columns, valid));
    return FLOATS(activate(ACTIVATION, WORDS(sums)));
}

// The next four take a quad that starts inside the result. They have no branch if it is aligned.
bvec4 valid_columns(uvec2 at) {
    return result_ALIGNED ? bvec4(true) : below(at.y + QUAD, size.y);
}

vec4 finish_quad(uvec2 at, vec4 sums) {
    uint first = origin.z - walk.origin.z + residual_origin + at.x * strides.z + at.y;
    sums = finish(at.y + QUAD, valid_columns(at), sums);
    return HAS_RESIDUAL ? sums + FLOATS(residual_load(first + QUAD, valid_columns(at))) : sums;
}

void store_quad(uvec2 at, vec4 values) {
    result_store(origin.z + at.x * strides.z + at.y + QUAD, valid_columns(at), WORDS(values));
}

// The parts lie one after another, and their rows are whole quads.
void store_part_quad(uvec2 at, vec4 sums) {
    uint row = (part * walk.count + matrix) * size.x + at.x;
    result_quads[row * div_ceil(size.y, 4) + at.y / 4] = WORDS(sums);
}

bool is_inside(uvec2 at) {
    return all(lessThan(at, size));
}

void store_sums(uint row, uint column, vec4 sums) {
    uvec2 at = uvec2(row, column);
    if (!is_inside(at)) return;
    if (IS_ONE_PART || part_length >= k) store_quad(at, finish_quad(at, sums));
    else store_part_quad(at, sums);
}
