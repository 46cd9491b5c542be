// shaders/bench/scale_add.comp, in wgpu's own language.

struct Constants { a: f32, count: u32 }

const ROW = 1024u * 256u;

@group(0) @binding(0) var<storage, read> x: array<vec4f>;
@group(0) @binding(1) var<storage, read> y: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> result: array<vec4f>;
var<immediate> constants: Constants;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let i = id.y * ROW + id.x;
    if i < constants.count {
        result[i] = constants.a * x[i] + y[i];
    }
}
