// A box blur: each pixel becomes the mean of the square around it. The edges extend outwards.
#version 450

layout(local_size_x = 8, local_size_y = 8) in;
layout(constant_id = 0) const int RADIUS = 2;
layout(binding = 0, rgba8) uniform readonly image2D source;
layout(binding = 1, rgba8) uniform writeonly image2D blurred;

void main() {
    ivec2 centre = ivec2(gl_GlobalInvocationID.xy);
    if (any(greaterThanEqual(centre, imageSize(blurred)))) return;

    ivec2 last = imageSize(source) - 1;
    vec4 sum = vec4(0);
    for (int y = -RADIUS; y <= RADIUS; y++) {
        for (int x = -RADIUS; x <= RADIUS; x++) {
            sum += imageLoad(source, clamp(centre + ivec2(x, y), ivec2(0), last));
        }
    }
    int side = 2 * RADIUS + 1;
    imageStore(blurred, centre, sum / (side * side));
}
