// Samples two textures at `u`: one with a sampler of its own, and one with a separate one.
#version 450
layout(local_size_x = 1) in;
layout(binding = 0) uniform sampler2D combined;
layout(binding = 1) uniform texture2D plain;
layout(binding = 2) uniform sampler separate;
layout(binding = 3) writeonly buffer Y { vec2 y; };
layout(push_constant) uniform Parameters { float u; };

void main() {
    vec2 at = vec2(u, 0.5);
    y = vec2(textureLod(combined, at, 0).r, textureLod(sampler2D(plain, separate), at, 0).r);
}
