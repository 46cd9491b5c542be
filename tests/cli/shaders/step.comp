#version 450
// to = 10 * from + digit
layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer From { uint from[]; };
layout(binding = 1) writeonly buffer To { uint to[]; };
layout(push_constant) uniform Push { uint digit; };
void main() {
    to[gl_GlobalInvocationID.x] = 10 * from[gl_GlobalInvocationID.x] + digit;
}
