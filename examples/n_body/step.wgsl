// Moves bodies that attract each other by one step of time.
struct Body {
    position: vec3f,
    mass: f32,
    velocity: vec3f,
}

@group(0) @binding(0) var<storage, read> before: array<Body>;
@group(0) @binding(1) var<storage, read_write> after: array<Body>;
@group(0) @binding(2) var<uniform> dt: f32;

// It keeps the force between close bodies finite.
const SOFTENING = 0.01;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let count = arrayLength(&before);
    if id.x >= count {
        return;
    }
    var body = before[id.x];
    for (var other = 0u; other < count; other++) {
        let towards = before[other].position - body.position;
        let nearness = inverseSqrt(dot(towards, towards) + SOFTENING);
        body.velocity += towards * (before[other].mass * nearness * nearness * nearness * dt);
    }
    body.position += body.velocity * dt;
    after[id.x] = body;
}
