// What the kernels for cooperative matrices share. Every line of an operand starts at a multiple
// of 16 bytes and has a multiple of 8 elements; the host packs an operand that does not.

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#if BFLOAT
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int16 : require
#define ELEMENT bfloat16_t
#define ELEMENT_TYPE BF16
#define UNPACK(word) uintBitsToBFloat16EXT(unpackUint2x16(word))
#else
#define ELEMENT float16_t
#define ELEMENT_TYPE F16
#define UNPACK unpackFloat2x16
#endif

#define NARROW 1
#include "tensor.glsl"

layout(constant_id = 19) const uint FRAGMENT = 16; // The side of the device's square matrices.

#define Fragment(T, use) coopmat<T, gl_ScopeSubgroup, FRAGMENT, FRAGMENT, use>
#define Sums Fragment(float, gl_MatrixUseAccumulator)

const int ROW_MAJOR = gl_CooperativeMatrixLayoutRowMajor;
const int COLUMN_MAJOR = gl_CooperativeMatrixLayoutColumnMajor;

// Two ELEMENT as a word.
uint pack(vec2 values) {
    return narrow(ELEMENT_TYPE, WORDS(values.xyxy)).x;
}
