// Broken: it divides by a length that can be 0. It also prints each length.
#version 450
#extension GL_EXT_debug_printf : require

layout(local_size_x = 8) in;

layout(binding = 0) buffer V { vec2 v[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < v.length()) {
        float size = length(v[i]);
        debugPrintfEXT("v[%u] has length %.1f", i, size);
        v[i] /= size;
    }
}
