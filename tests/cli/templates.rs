//! `vkrun inspect --job`.

use serde_json::json;

use crate::tool::Tool;

#[test]
fn the_job_of_each_kind_of_shader_runs_as_it_is_written() {
    let tool = Tool::with_examples();
    let own =
        ["arrays", "mirror", "nothing", "particles", "samplers", "scale", "texels", "uniforms"];
    let examples = ["blur.comp", "n_body/step.wgsl", "radix_sort/scatter.comp"];
    let shaders = own
        .map(|it| format!("shaders/{it}.comp"))
        .into_iter()
        .chain(examples.map(|it| format!("examples/{it}")));
    for (index, shader) in shaders.enumerate() {
        let written = tool
            .call(&format!("inspect {shader} -D LENGTH=2 -D FORMAT=rgba8 --job jobs/{index}.toml"));
        assert_eq!(written.status, Some(0), "{shader}: {}", written.stderr);
        let ran = tool.call(&format!("run jobs/{index}.toml --validate=core"));
        let job = String::from_utf8(tool.read(&format!("jobs/{index}.toml"))).unwrap();
        if ran.stderr.contains("lacks") {
            crate::support::skip(format_args!("the device lacks what {shader} needs"));
        } else {
            assert_eq!(ran.status, Some(0), "{job}\n{}", ran.stderr);
        }
    }
}

#[test]
fn the_job_has_every_binding_and_constant_and_the_flags_that_were_given() {
    let tool = Tool::new();
    let source = "#version 450
        layout(local_size_x_id = 0) in;
        layout(constant_id = 0) const uint WIDTH = 4;
        layout(constant_id = 1) const int ADD = 5;
        layout(binding = 0) writeonly buffer Y { int y[]; };
        layout(binding = 1) uniform Params { ivec2 pair; };
        layout(push_constant) uniform Push { uint n; };
        void main() { y[gl_GlobalInvocationID.x] = int(n + WIDTH) + ADD + MORE + pair.y; }";
    tool.write("a \"b\".comp", source);
    let mut command = tool.command("inspect -D MORE=100 --spec ADD=20 --job");
    tool.write("job.toml", command.arg("a \"b\".comp").output().unwrap().stdout);
    assert_eq!(tool.outputs("job.toml --set N=4")["y"], json!([129, 129, 129, 129]));
    tool.call("inspect shaders/scale.comp --job job.toml").says(2, "exists already");
}
