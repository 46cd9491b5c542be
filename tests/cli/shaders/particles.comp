#version 450
struct Particle { vec3 position; float mass; uint id; };
layout(local_size_x = 1) in;
layout(binding = 0) buffer Particles { Particle p[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    p[i].position += p[i].mass;
    p[i].id += 100;
}
