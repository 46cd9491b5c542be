#version 450
// One generation of Conway's Game of Life on a torus. It also paints the cells.

layout(local_size_x = 8, local_size_y = 8) in;

layout(binding = 0) readonly buffer Before { uint before[]; };
layout(binding = 1) writeonly buffer After { uint after[]; };
layout(binding = 2, rgba8) uniform writeonly image2D picture;

const vec4 ALIVE = vec4(255, 176, 32, 255) / 255.0;
const vec4 DEAD = vec4(16, 24, 48, 255) / 255.0;

void main() {
    ivec2 size = imageSize(picture);
    ivec2 cell = ivec2(gl_GlobalInvocationID.xy);
    if (any(greaterThanEqual(cell, size))) return;

    uint block = 0; // the living among the nine cells around and including this one
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) {
            ivec2 other = (cell + ivec2(dx, dy) + size) % size;
            block += before[other.y * size.x + other.x];
        }
    }
    int index = cell.y * size.x + cell.x;
    bool alive = block == 3 || (block == 4 && before[index] == 1);
    after[index] = uint(alive);
    imageStore(picture, cell, alive ? ALIVE : DEAD);
}
