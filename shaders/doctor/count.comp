// Counts the iterations of a loop, so that `vkrun doctor` finds drivers that end long loops early.
#version 450

layout(local_size_x = 1) in;

layout(push_constant) uniform Arguments { uint iterations; };
// Volatile, so that no compiler replaces the loop by its result.
layout(binding = 0) volatile buffer Done { uint done; };

void main() {
    for (uint i = 0; i < iterations; i++) {
        done = i + 1;
    }
}
