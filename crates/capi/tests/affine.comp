#version 450
// x = FACTOR * x + terms.x + terms.y

layout(local_size_x = 4) in;
layout(constant_id = 0) const int FACTOR = 1;
layout(binding = 0) buffer X { int x[]; };
layout(push_constant) uniform Constants { ivec2 terms; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < x.length()) x[i] = FACTOR * x[i] + terms.x + terms.y;
}
