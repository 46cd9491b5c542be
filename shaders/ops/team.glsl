// A workgroup as teams of LANES invocations, each of which reduces to one value.
//
// The reduction goes through shared memory in a fixed order, so it is the same on every run and
// at every subgroup size. The kernels that use it wait on device memory, which hides its cost.

layout(constant_id = 2) const uint LANES = 1; // A power of two.
// Whether neighbouring invocations are in neighbouring teams, rather than in the same one.
layout(constant_id = 3) const bool INTERLEAVED = false;

const uint TEAMS = WORKGROUP / LANES;
const uint LANE_STEP = INTERLEAVED ? TEAMS : 1;
const uint LEADERS = LANES > 64 ? 16 : LANES > 8 ? 8 : LANES;

uint team() {
    return INTERLEAVED ? gl_LocalInvocationIndex % TEAMS : gl_LocalInvocationIndex / LANES;
}

uint lane() {
    return INTERLEAVED ? gl_LocalInvocationIndex / TEAMS : gl_LocalInvocationIndex % LANES;
}

// Declares `T name(T)`, which gives every lane its team's result. The whole workgroup calls it.
#define TEAM_REDUCTION(name, T, combine)                                                       \
    shared T name##_values[WORKGROUP];                                                         \
    T name(T value) {                                                                          \
        if (LANES == 1) return value;                                                          \
        uint self = gl_LocalInvocationIndex, first = self - lane() * LANE_STEP;                \
        name##_values[self] = value;                                                           \
        barrier();                                                                             \
        if (LANES > LEADERS) {                                                                 \
            if (lane() < LEADERS) {                                                            \
                [[unroll]] for (uint i = LEADERS; i < LANES; i += LEADERS) {                   \
                    value = combine(value, name##_values[self + i * LANE_STEP]);               \
                }                                                                              \
                name##_values[self] = value;                                                   \
            }                                                                                  \
            barrier();                                                                         \
        }                                                                                      \
        value = name##_values[first];                                                          \
        [[unroll]] for (uint i = 1; i < LEADERS; i++) {                                        \
            value = combine(value, name##_values[first + i * LANE_STEP]);                      \
        }                                                                                      \
        barrier();                                                                             \
        return value;                                                                          \
    }

#define PLUS(a, b) ((a) + (b))
