// Mirrors a picture from left to right, into an image of the format FORMAT.
#version 450
layout(local_size_x = 1) in;
layout(binding = 0, rgba8) uniform readonly image2D source;
layout(binding = 1, FORMAT) uniform writeonly image2D mirrored;

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    imageStore(mirrored, at, imageLoad(source, ivec2(imageSize(source).x - 1 - at.x, at.y)));
}
