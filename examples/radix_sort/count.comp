#version 450
// Counts the keys of each block that have each digit.
#include "digits.glsl"
layout(binding = 0) readonly buffer Keys { uint keys[]; };
layout(binding = 1) writeonly buffer Counts { uint counts[]; };
shared uint tally[DIGITS];

void main() {
    uint i = gl_GlobalInvocationID.x, local = gl_LocalInvocationID.x;
    if (local < DIGITS) tally[local] = 0;
    barrier();
    if (i < keys.length()) atomicAdd(tally[digit_of(keys[i])], 1);
    barrier();
    if (local < DIGITS) counts[slot_of(local)] = tally[local];
}
