// Counts the invocations of the first subgroup.
#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 128) in;
layout(binding = 0) writeonly buffer Size { uint size; };

void main() {
    uint count = subgroupAdd(1u);
    if (gl_LocalInvocationIndex == 0) size = count;
}
