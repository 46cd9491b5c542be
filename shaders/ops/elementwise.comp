// The parts of the elementwise kernels: addressing, loads, stores, and a function for each
// operation.
//
// This module never runs as it is. For each formula, the host writes a new body for `program`,
// which calls these functions by name, and drops all that it does not reach (src/ops/formula). The
// functions that it calls take `const` parameters, which SPIR-V passes by value.
//
// Each invocation takes QUADS quads, a workgroup apart. Where a quad or one of its elements would
// be past the end, it repeats the invocation's first, so that no access needs a test.
#version 460
//! optimize off
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

#define NARROW 1
#define BYTES 1
#include "tensor.glsl"
#include "activation.glsl"
#include "arithmetic.glsl"

layout(constant_id = 4) const uint QUADS = 1;

// The first is the number of quads. The host lays out the others for each formula.
layout(push_constant) uniform Arguments {
    uint arguments[32];
};

#define UNARY(V, name) V name(const uint type, const V x)
#define BINARY(V, name) V name(const uint type, const V x, const V y)

#include "elementwise/access.glsl"
#include "elementwise/exponential.glsl"
#include "elementwise/trigonometry.glsl"

// The families of functions. `float` is f32, f16 and bf16, and `integer` is the integers of up to
// 32 bits and booleans.
#define V uvec4
#define FLOAT(name) float_##name
#define INTEGER(name) integer_##name
#define BITS 32
#define FRACTION_BITS 23
#include "elementwise/exact.glsl"
#undef V
#undef FLOAT
#undef INTEGER
#undef BITS
#undef FRACTION_BITS

#define V u64vec4
#define FLOAT(name) double_##name
#define INTEGER(name) long_##name
#define BITS 64
#define FRACTION_BITS 52
#include "elementwise/exact.glsl"

#include "elementwise/float.glsl"
#include "elementwise/double.glsl"
#include "elementwise/convert.glsl"
#include "elementwise/random.glsl"

// The compiler drops a function that nothing calls.
void program(const uint first) {
    const uvec4 w = uvec4(0);
    const u64vec4 l = u64vec4(0);
    argument(0); origin(0); later_quad(0, 0); quotient_of(0, 1); remainder_of(0, 1); quads_in(0);
    advance(0, 0, 0); aligned_columns(0); spread_columns(0, 0); addresses(0, w, 0); offset_by(w, w);
    word_number(0); long_number(0, 0);

#define LOADS_OF(slot)                                                                         \
    load_8_##slot(0, w); load_16_##slot(0, w); load_32_##slot(0, w); load_64_##slot(0, w);     \
    load_8_by_words_##slot(0, w); load_quad_8_##slot(0, w); load_quad_16_##slot(0, w);         \
    load_quad_32_##slot(0, w); load_quad_64_##slot(0, w);
    EACH_INPUT(LOADS_OF)
    store_8(0, w, w, w); store_16(0, w, w, w); store_32(0, w, w, w); store_64(0, w, w, l);
    store_8_by_words(0, w, w, w); store_quad_8(0, w, w, w); store_quad_16(0, w, w, w);
    store_quad_32(0, w, w, w); store_quad_64(0, w, w, l);

#define OF_FLOATS(name) float_##name(0, w); double_##name(0, l);
#define OF_INTEGERS(name) integer_##name(0, w); long_##name(0, l);
#define OF_ALL(name) OF_FLOATS(name) OF_INTEGERS(name)
#define OF_TWO_FLOATS(name) float_##name(0, w, w); double_##name(0, l, l);
#define OF_TWO_INTEGERS(name) integer_##name(0, w, w); long_##name(0, l, l);
#define OF_ANY_TWO(name) OF_TWO_FLOATS(name) OF_TWO_INTEGERS(name)
    OF_ALL(settle) OF_ALL(neg) OF_ALL(abs) OF_ALL(relu) OF_INTEGERS(not)
    OF_FLOATS(gelu) OF_FLOATS(gelu_tanh) OF_FLOATS(silu) OF_FLOATS(sigmoid) OF_FLOATS(tanh)
    OF_FLOATS(recip) OF_FLOATS(sqrt) OF_FLOATS(rsqrt) OF_FLOATS(exp) OF_FLOATS(log) OF_FLOATS(sin)
    OF_FLOATS(cos) OF_FLOATS(erf) OF_FLOATS(floor) OF_FLOATS(ceil) OF_FLOATS(round)
    OF_FLOATS(is_nan) OF_FLOATS(is_inf) OF_FLOATS(is_finite)
    OF_ANY_TWO(add) OF_ANY_TWO(sub) OF_ANY_TWO(mul) OF_ANY_TWO(div) OF_ANY_TWO(remainder)
    OF_ANY_TWO(fmod) OF_ANY_TWO(minimum) OF_ANY_TWO(maximum) OF_TWO_FLOATS(pow)
    OF_ANY_TWO(eq) OF_ANY_TWO(ne) OF_ANY_TWO(lt) OF_ANY_TWO(le) OF_ANY_TWO(gt) OF_ANY_TWO(ge)
    OF_TWO_INTEGERS(and) OF_TWO_INTEGERS(or) OF_TWO_INTEGERS(xor) OF_TWO_INTEGERS(shl)
    OF_TWO_INTEGERS(shr)
    float_select(0, w, w, w); integer_select(0, w, w, w); double_select(0, w, l, l);
    long_select(0, w, l, l); float_uniform(0, w, w); double_uniform(0, w, w); float_normal(0, w, w);

#define CASTS(from, x) from##_to_float(0, 0, x); from##_to_integer(0, 0, x);                   \
                       from##_to_double(0, 0, x); from##_to_long(0, 0, x);
    CASTS(float, w) CASTS(integer, w) CASTS(double, l) CASTS(long, l)
}

void main() {
    uint first = group_index() * QUADS * WORKGROUP + gl_LocalInvocationIndex;
    if (first < arguments[0]) program(first);
}
