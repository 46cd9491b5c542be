#version 450
// Moves each key to its place. Keys with the same digit keep their order.
#include "digits.glsl"
layout(binding = 0) readonly buffer Keys { uint keys[]; };
layout(binding = 1) readonly buffer Starts { uint starts[]; };
layout(binding = 2) writeonly buffer Sorted { uint sorted[]; };
shared uint digits[BLOCK];

void main() {
    uint i = gl_GlobalInvocationID.x, local = gl_LocalInvocationID.x;
    uint key = i < keys.length() ? keys[i] : 0, digit = digit_of(key);
    digits[local] = digit;
    barrier();

    uint rank = 0;
    for (uint other = 0; other < local; other++) rank += uint(digits[other] == digit);
    if (i < keys.length()) sorted[starts[slot_of(digit)] + rank] = key;
}
