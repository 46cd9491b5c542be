// Multiply-adds on registers, with no loads: the peak of the arithmetic units.
//
// Each invocation steps CHAINS pairs of numbers, which hides the units' latency, and writes their
// total. The factor and the addend are push constants, so the compiler cannot fold the steps. It
// may regroup integer steps even so; there, each chain's addend is another chain.
//
//! variant arithmetic_f32 PAIR=vec2
//! variant arithmetic_f16 PAIR=f16vec2 HALF
//! variant arithmetic_u32 PAIR=uvec2 INTEGER
#version 450
#extension GL_EXT_control_flow_attributes : require
#ifdef HALF
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif

layout(local_size_x_id = 0) in;

const uint CHAINS = 8;
const uint STEPS_PER_ROUND = 32;
// Invocations this far apart start from the same numbers.
const uint PERIOD = 61;

layout(binding = 0) writeonly buffer Totals { uint totals[]; };
layout(push_constant) uniform Arguments {
    uint rounds;
    uint factor;
    uint addend;
};

#ifdef HALF
// NVIDIA's driver runs pairs at half the rate if their halves are made and used one by one, so they
// come and go as words. From 1024 to 2048, the bits of an f16 count in ones.
const uint PAIR_OF_1024 = 0x64006400;

PAIR constant(uint bits) { return unpackFloat2x16(bits); }
PAIR pair(uint x, uint y) { return unpackFloat2x16(PAIR_OF_1024 + x + (y << 16)); }
uint sum(PAIR both) {
    uint counts = packFloat2x16(both) - PAIR_OF_1024;
    return (counts & 0xffff) + (counts >> 16);
}
#else
PAIR constant(uint value) { return PAIR(value); }
PAIR pair(uint x, uint y) { return PAIR(x, y); }
uint sum(PAIR both) { return uint(both.x) + uint(both.y); }
#endif

void main() {
    uint start = gl_GlobalInvocationID.x % PERIOD;
    PAIR chains[CHAINS];
    [[unroll]] for (uint c = 0; c < CHAINS; c++) {
        chains[c] = pair(start + 2 * c, start + 2 * c + 1);
    }

    for (uint r = 0; r < rounds; r++) {
        [[unroll]] for (uint s = 0; s < STEPS_PER_ROUND; s++) {
            [[unroll]] for (uint c = 0; c < CHAINS; c++) {
#ifdef INTEGER
                chains[c] = chains[c] * factor + chains[(c + CHAINS / 2) % CHAINS];
#else
                chains[c] = fma(chains[c], constant(factor), constant(addend));
#endif
            }
        }
    }

    uint total = 0;
    [[unroll]] for (uint c = 0; c < CHAINS; c++) {
        total += sum(chains[c]);
    }
    totals[gl_GlobalInvocationID.x] = total;
}
