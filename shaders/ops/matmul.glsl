// What the matrix products share: result[m, n] = ACTIVATION(a[m, k] * b[k, n] + bias[n]).
//
// Each operand is contiguous either along k or along its other axis, which is called its outer
// axis here. The result is contiguous along n.

#include "tensor.glsl"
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

const uint BAND = 8;

OUTPUT(result, 2)
INPUT(bias, 3)

layout(push_constant) uniform Arguments {
    Walk walk; // Over the batch.
    uvec3 strides; // Of each matrix, along the axis that is not contiguous.
    uint k;
    uvec2 size;  // m and n.
    uvec2 outer; // The same, with any padding that the operands have.
    uint bias_origin;
};

// The operands, as indices into `strides`, `outer`, `origin` and `corner`.
const uint A = 0, B = 1;
#define ALONG_K(operand) ((operand) == A ? A_ALONG_K : B_ALONG_K)
#define TILE_OUTER(operand) ((operand) == A ? TILE_M : TILE_N)

uvec3 origin; // Of this workgroup's matrices.
uvec2 corner; // The first row and column of its tile.

// Tiles go down bands of BAND rows, so that those in flight share their operands in the cache.
bool find_tile() {
    uint down = div_ceil(size.x, TILE_M), across = div_ceil(size.y, TILE_N);
    uint matrix = group_index() / (down * across), index = group_index() % (down * across);
    uint top = index / (BAND * across) * BAND, height = min(BAND, down - top);
    index -= top * across;
    corner = uvec2((top + index % height) * TILE_M, index / height * TILE_N);
    origin = locate(walk, matrix);
    return matrix < walk.count;
}

vec4 finish(uvec4 columns, bvec4 valid, vec4 sums) {
    if (HAS_BIAS) sums += uintBitsToFloat(bias_load(bias_origin + columns, valid));
    return FLOATS(activate(ACTIVATION, WORDS(sums)));
}

void finish_and_store(uint row, uint column, vec4 sums) {
    uvec4 columns = column + QUAD;
    bvec4 valid = below(columns, row < size.x ? size.y : 0);
    uvec4 words = floatBitsToUint(finish(columns, valid, sums));
    result_store(origin.z + row * strides.z + columns, valid, words);
}
