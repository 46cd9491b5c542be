// A workgroup as teams of LANES invocations, each of which reduces to one value.
//
// The reduction goes through shared memory in a fixed order, so it is the same on every run and
// at every subgroup size. The kernels that use it wait on device memory, which hides its cost.

layout(constant_id = 2) const uint LANES = 1; // A power of two.
// Neighbouring invocations are in so many neighbouring teams, before the next lane of the first.
layout(constant_id = 3) const uint NEIGHBOURS = 1;

const uint TEAMS = WORKGROUP / LANES;
const uint LEADERS = LANES > 64 ? 16 : LANES > 8 ? 8 : LANES;

uint team() {
    uint self = gl_LocalInvocationIndex;
    return self % NEIGHBOURS + (NEIGHBOURS < TEAMS ? self / (NEIGHBOURS * LANES) * NEIGHBOURS : 0);
}

uint lane() {
    return gl_LocalInvocationIndex / NEIGHBOURS % LANES;
}

// Declares `T name(T)`, which gives every lane its team's result. The whole workgroup calls it.
#define TEAM_REDUCTION(name, T, combine)                                                       \
    shared T name##_values[WORKGROUP];                                                         \
    T name(T value) {                                                                          \
        if (LANES == 1) return value;                                                          \
        uint self = gl_LocalInvocationIndex, first = self - lane() * NEIGHBOURS;               \
        name##_values[self] = value;                                                           \
        barrier();                                                                             \
        if (LANES > LEADERS) {                                                                 \
            if (lane() < LEADERS) {                                                            \
                [[unroll]] for (uint i = LEADERS; i < LANES; i += LEADERS) {                   \
                    value = combine(value, name##_values[self + i * NEIGHBOURS]);              \
                }                                                                              \
                name##_values[self] = value;                                                   \
            }                                                                                  \
            barrier();                                                                         \
        }                                                                                      \
        value = name##_values[first];                                                          \
        [[unroll]] for (uint i = 1; i < LEADERS; i++) {                                        \
            value = combine(value, name##_values[first + i * NEIGHBOURS]);                     \
        }                                                                                      \
        barrier();                                                                             \
        return value;                                                                          \
    }

#define PLUS(a, b) ((a) + (b))
