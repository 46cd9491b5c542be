// to[i] = from[i] + 1, through device addresses.
#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 1) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(push_constant) uniform Parameters { Floats from; Floats to; };

void main() { to.at[gl_GlobalInvocationID.x] = from.at[gl_GlobalInvocationID.x] + 1.0; }
