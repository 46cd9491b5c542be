// Reads one texel from each kind of texel storage, into a texel buffer.
#version 450
layout(local_size_x = 1) in;
layout(binding = 0) uniform isampler1D line;
layout(binding = 1, r32i) uniform readonly iimage3D volume;
layout(binding = 2, r32i) uniform readonly iimage2DArray layers;
layout(binding = 3) uniform isamplerBuffer table;
layout(binding = 4, rgba32i) uniform writeonly iimageBuffer y;

void main() {
    ivec3 at = ivec3(3, 0, 1);
    imageStore(y, 0, ivec4(texelFetch(line, 2, 0).g, imageLoad(volume, at).r,
                           imageLoad(layers, at).r, texelFetch(table, 1).r));
}
