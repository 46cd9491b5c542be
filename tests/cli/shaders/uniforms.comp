// Copies members of two uniform blocks and a push constant, whose layouts have gaps, to `y`.
#version 450
layout(local_size_x = 1) in;
layout(binding = 0) uniform Light { float gain; vec3 colour; float weights[2]; } light;
layout(binding = 1) uniform Camera { int gain; } camera;
layout(binding = 2) writeonly buffer Y { float y[5]; };
layout(push_constant) uniform Parameters { ivec2 corner; };

void main() { y = float[](light.gain, light.colour.z, light.weights[1], camera.gain, corner.y); }
