//! Every other kind of binding, from the command line.

use serde_json::json;

use crate::tool::Tool;

const MIRROR: &str = "shaders/mirror.comp --bind source=data/rgb.png --threads 3,2";

#[test]
fn uniform_blocks_are_filled_by_member_or_from_data() {
    let tool = Tool::new();
    let line = "shaders/uniforms.comp --groups 1 --bind y=zeros:f32:5 --print y --push corner=8,9 \
        --uniform light.gain=1 --uniform colour=2,3,4 --uniform Light.weights=5,6";
    let expected = json!([1.0, 4.0, 6.0, -7.0, 9.0]);
    assert_eq!(tool.outputs(&format!("{line} --uniform camera.gain=-7"))["y"], expected);
    assert_eq!(tool.outputs(&format!("{line} --bind camera=list:i32:-7"))["y"], expected);
    tool.refuses(&format!("{line} --uniform gain=1"), "among `light.gain` and `camera.gain`");
    tool.refuses(line, "or --uniform for each member");
}

#[test]
fn descriptor_arrays_are_bound_by_element() {
    let tool = Tool::new();
    let line = "shaders/arrays.comp --groups 1 --bind sum=zeros:i32:1 --print sum \
        --bind parts[1]=list:i32:7 --bind parts[0]=list:i32:4 --bind parts[2]=parts[0]";
    if tool.has("shaderStorageBufferArrayDynamicIndexing") {
        assert_eq!(tool.outputs(&format!("{line} -D LENGTH=3"))["sum"], json!([474]));
    }
    if tool.has("runtimeDescriptorArray") {
        assert_eq!(tool.outputs(&format!("{line} -D LENGTH="))["sum"], json!([474]));
    }
    tool.refuses(&format!("{line} -D LENGTH=3 --bind parts[3]=sum"), "has no element 3");
    tool.refuses(&format!("{line} -D LENGTH=3 --bind parts=sum"), "name its elements");
}

#[test]
fn a_pointer_takes_data_or_a_buffer() {
    let tool = Tool::new();
    let line = "shaders/pointers.comp --threads 2 --push from=list:f32:1,2 --buffer b=zeros:f32:2";
    tool.refuses(&format!("{line} --push to=4096"), "a pointer takes data, a buffer or 0");
    if tool.has("bufferDeviceAddress") {
        assert_eq!(tool.outputs(&format!("{line} --push to=b --print b"))["b"], json!([2.0, 3.0]));
        let in_place = tool.outputs(&format!("{line} --push to=from --repeat 3 --print from"));
        assert_eq!(in_place["from"], json!([4.0, 5.0]));
    }
}

#[test]
fn a_png_goes_through_images_and_back() {
    let tool = Tool::new();
    let outputs = tool.outputs(&format!(
        "{MIRROR} -D FORMAT=rgba8 --bind mirrored=zeros:u8:2x3x4 --print mirrored \
         --save mirrored=once.png"
    ));
    let first_row = json!([90, 105, 120, 255, 45, 60, 75, 255, 0, 15, 30, 255]);
    assert_eq!(json!(outputs["mirrored"].as_array().unwrap()[..12]), first_row);

    // Mirrored again, through floats, it is the picture that it was.
    let again = "shaders/mirror.comp --bind source=once.png --threads 3,2 -D FORMAT=rgba32f \
        --bind mirrored=zeros:f32:2x3x4";
    tool.outputs(&format!("{again} --expect mirrored=data/rgb.png --save mirrored=twice.png"));
    tool.call(&format!("run {again} --expect mirrored=once.png")).says(1, "12 of 24 values");
    tool.outputs(&format!(
        "{MIRROR} -D FORMAT=rgba8 --bind mirrored=once.png --expect source=twice.png"
    ));
}

#[test]
fn data_that_does_not_fit_an_image_is_refused() {
    let tool = Tool::new();
    let refuses = |data: &str, words| {
        tool.refuses(&format!("{MIRROR} -D FORMAT=rgba8 --bind mirrored={data}"), words);
    };
    refuses("zeros:u8:24", "the image needs the shape HEIGHTxWIDTH or HEIGHTxWIDTHxCHANNELS");
    refuses("zeros:u8:2x3", "rgba8unorm has 4 values for each texel");
    refuses("zeros:f32:2x3x4", "the data is f32, but rgba8unorm holds u8; add --convert");
    refuses("source --format source=r32float", "is r32float, but the shader declares rgba8unorm");
}

#[test]
fn samplers_take_their_options() {
    let tool = Tool::new();
    let line = "shaders/samplers.comp --groups 1 --bind y=zeros:f32:2 --bind plain=combined \
        --bind combined=list:u8:51,153 --shape combined=1x2 --atol 0.003";
    let samples = |options: &str, expected: &str| {
        tool.outputs(&format!("{line} {options} --expect y=list:f32:{expected}"));
    };
    samples("--push u=0.625 --sampler combined=linear", "0.5,0.6");
    samples("--push u=1.25 --sampler separate=repeat", "0.6,0.2");
    samples("--push u=1.25 --sampler combined=clamp-to-border,opaque-white", "1,0.6");
    tool.refuses(&format!("{line} --sampler separate=liner"), "did you mean `linear`?");
    tool.refuses(&format!("{line} --sampler plain=linear"), "`plain` takes no sampler");
}

#[test]
fn lines_volumes_layers_and_texel_buffers_take_their_shapes_and_formats() {
    let tool = Tool::new();
    let line = "shaders/texels.comp --groups 1 --bind line=iota:i16:3x2 --bind y=zeros:i32:4 \
        --bind volume=iota:i32:2x3x4 --bind layers=iota:i32:3x2x5 --bind table=iota:i8:8 --print y";
    assert_eq!(tool.outputs(line)["y"], json!([5, 15, 13, 1]));
    assert_eq!(
        tool.outputs(&format!("{line} --format table=rgba8sint"))["y"],
        json!([5, 15, 13, 4])
    );
}

#[test]
fn a_required_subgroup_size_is_what_the_shader_gets() {
    let tool = Tool::new();
    let line = "shaders/subgroups.comp --groups 1 --bind size=zeros:u32:1 --print size";
    if tool.has("subgroupSizeControl") && tool.has("computeFullSubgroups") {
        let size = &tool.device()["subgroups"]["max_size"];
        let outputs = tool.outputs(&format!("{line} --full-subgroups --subgroup-size {size}"));
        assert_eq!(outputs["size"], json!([size]));
    }
    tool.call(&format!("run {line} --subgroup-size 1024")).says(3, "subgroup");
    let job = "[[dispatch]]\nshader = 'shaders/nothing.comp'\ngroups = 1\nsubgroup_size = 1024";
    tool.write("job.toml", job);
    tool.call("run job.toml").says(3, "subgroup");
}

#[test]
fn true_and_false_reach_every_kind_of_constant() {
    let tool = Tool::new();
    tool.write(
        "flags.comp",
        "#version 450
         layout(binding = 0) writeonly buffer O { uint o[]; };
         layout(binding = 1) uniform U { bool lit; bool list[2]; };
         layout(push_constant) uniform P { bool on; bvec2 pair; float gain; };
         layout(constant_id = 0) const bool FAST = false;
         void main() {
             bool flags[] = {on, pair.x, pair.y, lit, list[0], list[1], FAST};
             for (int i = 0; i < 7; i++) o[i] = flags[i] ? uint(gain) : 0;
         }",
    );
    tool.write(
        "flags.toml",
        "print = ['o']
         [[dispatch]]
         shader = 'flags.comp'
         groups = 1
         bind = { o = 'zeros:u32:7' }
         push = { on = true, pair = [false, true], gain = 7 }
         uniform = { lit = true, list = [true, false] }
         spec = { FAST = true }",
    );
    assert_eq!(tool.outputs("flags.toml")["o"], json!([7, 0, 7, 7, 7, 0, 7]));
    let flags = "--push on=false --push pair=True,0 --uniform lit=FALSE --spec FAST=0";
    assert_eq!(tool.outputs(&format!("flags.toml {flags}"))["o"], json!([0, 7, 0, 0, 7, 0, 0]));
    tool.refuses("flags.toml --push gain=true", "true is a bool, but the type is f32");
}

#[test]
fn two_blocks_with_one_number_are_both_named() {
    let tool = Tool::new();
    let source = "#version 450
        layout(binding = 3) buffer A { float a[]; };
        layout(binding = 3) buffer B { float b[]; };
        void main() { b[0] = a[0]; }";
    tool.write("a.comp", source);
    let ended = tool.call("run a.comp --bind a=iota:f32:1 --bind b=iota:f32:1 --groups 1");
    for words in ["binding 0.3 is given twice", "`a`", "`b`", "its own binding number"] {
        ended.says(2, words);
    }
}
