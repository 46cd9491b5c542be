// What the two cooperative-matrix products share. Every line of an operand starts at a multiple
// of 16 bytes and has a multiple of 8 elements; the host packs an operand that does not.

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#if BFLOAT
#extension GL_EXT_bfloat16 : require
#define ELEMENT bfloat16_t
#else
#define ELEMENT float16_t
#endif

#define NARROW 1
#include "matmul.glsl"
