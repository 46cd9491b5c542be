// Squares each value in place: the kernel that `vkrun doctor` runs.
#version 450

layout(local_size_x = 64) in;

layout(binding = 0) buffer Values { uint values[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < values.length()) {
        values[i] *= values[i];
    }
}
