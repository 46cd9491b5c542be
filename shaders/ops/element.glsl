// Access to one element at a time, for the kernels that also have variants for 64-bit types: LONG
// for i64, and DOUBLE for f64. A `Value` is an integer or the bits of a `Real`.

#if LONG || DOUBLE
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#endif

#include "tensor.glsl"

#if LONG || DOUBLE
#define Value uint64_t
const Value VALUE_SIGN = 1ul << 63, VALUE_INFINITY = 0x7fful << 52;

#define LONG_VIEW(name, slot, access)                                                          \
    const uint name##_TYPE = LONG_TYPE;                                                        \
    layout(binding = slot) access buffer name##_Longs { uint64_t name##_longs[]; };

#define ELEMENT_INPUT(name, slot)                                                              \
    LONG_VIEW(name, slot, readonly)                                                            \
    Value name##_get(uint at) { return name##_longs[at]; }

#define ELEMENT_OUTPUT(name, slot)                                                             \
    LONG_VIEW(name, slot, writeonly)                                                           \
    void name##_set(uint at, Value value) { name##_longs[at] = value; }
#else
#define Value uint
const Value VALUE_SIGN = SIGN, VALUE_INFINITY = INFINITY;

#define ELEMENT_INPUT(name, slot)                                                              \
    INPUT(name, slot)                                                                          \
    Value name##_get(uint at) { return name##_load(uvec4(at), FIRST_ONLY).x; }

#define ELEMENT_OUTPUT(name, slot)                                                             \
    OUTPUT(name, slot)                                                                         \
    void name##_set(uint at, Value value) { name##_store(uvec4(at), FIRST_ONLY, uvec4(value)); }
#endif

#if DOUBLE
#define LONG_TYPE F64
#define Real double
#define REAL uint64BitsToDouble
#define VALUE doubleBitsToUint64
#elif LONG
// This variant has no floats.
#define LONG_TYPE I64
#define Real uint64_t
#define REAL
#define VALUE
#else
#define Real float
#define REAL FLOATS
#define VALUE WORDS
#endif

// The host's `Operator`.
const uint SUM = 0, PRODUCT = 1, MIN = 2, MAX = 3;

// Integers that sort as the values do, with -0 below +0.
Value order_key(uint type, Value x) {
    if (IS_FLOAT(type)) return x < VALUE_SIGN ? x | VALUE_SIGN : ~x;
    return IS_SIGNED(type) ? x ^ VALUE_SIGN : x;
}

// An extreme is NaN if either operand is.
Value combine(uint operation, uint type, Value a, Value b) {
    if (operation == SUM || operation == PRODUCT) {
        precise Real result = operation == SUM ? REAL(a) + REAL(b) : REAL(a) * REAL(b);
        return IS_FLOAT(type) ? VALUE(result) : operation == SUM ? a + b : a * b;
    }
    if (IS_FLOAT(type) && max(a << 1, b << 1) > VALUE_INFINITY << 1) return a << 1 > b << 1 ? a : b;
    return (order_key(type, a) < order_key(type, b)) == (operation == MAX) ? b : a;
}
