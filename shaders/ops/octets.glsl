// Access to eight neighbouring floats. Where a binding is aligned, the host promises here that they
// start at a multiple of eight, so that 16-bit elements are one memory access.

struct Octet {
    vec4 low, high;
};

float plus_dot(float sum, Octet a, Octet b) {
    EACH(i, 4) sum = fma(a.low[i], b.low[i], sum);
    EACH(i, 4) sum = fma(a.high[i], b.high[i], sum);
    return sum;
}

#if NARROW
#define NARROW_OCTET_LOAD(name)                                                                \
    if (IS_NARROW(name##_TYPE) && name##_ALIGNED) {                                            \
        uvec4 pairs = noted(count > 0 ? name##_quads[at / 8] : uvec4(0));                      \
        return Octet(FLOATS(widen(name##_TYPE, pairs.xy)), FLOATS(widen(name##_TYPE, pairs.zw))); \
    }
#define NARROW_OCTET_STORE(name)                                                               \
    if (IS_NARROW(name##_TYPE) && name##_ALIGNED) {                                            \
        uvec2 low = narrow(name##_TYPE, WORDS(octet.low));                                     \
        name##_quads[at / 8] = uvec4(low, narrow(name##_TYPE, WORDS(octet.high)));             \
        return;                                                                                \
    }
#else
#define NARROW_OCTET_LOAD(name)
#define NARROW_OCTET_STORE(name)
#endif

// Declares `name_octet` too, which gives zeros after the first `count` elements.
#define OCTET_INPUT(name, slot)                                                                \
    INPUT(name, slot)                                                                          \
    Octet name##_octet(uint at, uint count) {                                                  \
        NARROW_OCTET_LOAD(name)                                                                \
        return Octet(FLOATS(noted(name##_load(at + QUAD, below(QUAD, count)))),                \
                     FLOATS(noted(name##_load(at + 4 + QUAD, below(4 + QUAD, count)))));       \
    }

#define OCTET_OUTPUT(name, slot)                                                               \
    OUTPUT(name, slot)                                                                         \
    void name##_store_octet(uint at, Octet octet) {                                            \
        NARROW_OCTET_STORE(name)                                                               \
        name##_store(at + QUAD, bvec4(true), WORDS(octet.low));                                \
        name##_store(at + 4 + QUAD, bvec4(true), WORDS(octet.high));                           \
    }
