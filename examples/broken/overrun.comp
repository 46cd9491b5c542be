// Broken: it lacks `if (i < x.length())`, so the last group's surplus invocations run off the end.
#version 450

layout(local_size_x = 8) in;

layout(binding = 0) buffer X { float x[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    x[i] = float(i);
}
