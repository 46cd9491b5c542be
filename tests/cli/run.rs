//! `vkrun run` on plain buffers: arguments, checks and exit statuses.

use serde_json::json;

use crate::tool::{Ended, Tool};

const DOUBLE: &str = "shaders/scale.comp --push factor=2 --threads 8";
const SAXPY: &str = "shaders/saxpy.comp -I shaders/include --push a=2 --push n=6 --threads 6";

#[test]
fn a_shader_and_a_numpy_file_give_the_right_values() {
    let tool = Tool::new();
    let outputs = tool.outputs(&format!(
        "{SAXPY} --entry main --spec 0=4 --spec BIAS=100 --bind x=data/grid.npy \
         --bind y=fill:f32:6:10 --print y --expect y=list:f64:110,111,112,113,114,115"
    ));
    assert_eq!(outputs, json!({ "y": [110.0, 111.0, 112.0, 113.0, 114.0, 115.0] }));
}

#[test]
fn an_integer_push_constant_may_be_written_as_a_count_is() {
    let tool = Tool::new();
    let job = |n| SAXPY.replace("n=6", n) + " --bind x=fill:f32:6:1 --bind y=zeros:f32:6 --print y";
    assert_eq!(tool.outputs(&job("n=0.4e1")), json!({ "y": [2.0, 2.0, 2.0, 2.0, 0.0, 0.0] }));
    tool.call(&format!("run {}", job("n=4.5e0"))).says(2, "4.5 is a float");
}

#[test]
fn results_go_to_standard_output_and_the_rest_to_standard_error() {
    let ended = Tool::new().call(&format!("run {DOUBLE} --bind x=list:f32:0.1,inf --print x -v"));
    assert_eq!(ended.text(0), "x = [0.2, inf]\n");
    ended.says(0, "running on ");
}

#[test]
fn a_binding_answers_to_each_of_its_names() {
    let outputs = Tool::new().outputs(&format!(
        "{SAXPY} --bind 0=fill:f32:6:1 --bind Y=zeros:f32:6 --print result,y --print 1.2"
    ));
    let twos = [2.0; 6];
    assert_eq!(outputs, json!({ "result": twos, "y": twos, "1.2": twos }));
}

#[test]
fn one_buffer_can_be_bound_twice() {
    let outputs = Tool::new().outputs(&format!("{SAXPY} --bind x=y --bind y=iota:f32:6 --print x"));
    assert_eq!(outputs["x"], json!([0.0, 3.0, 6.0, 9.0, 12.0, 15.0]));
}

#[test]
fn each_way_to_give_a_size_runs_that_much() {
    let tool = Tool::new();
    let doubled = |size: &str| {
        let line = "shaders/scale.comp -D T=int --bind x=fill:i32:16:1 --push factor=2 --print x";
        let outputs = tool.outputs(&format!("{line} {size}"));
        outputs["x"].as_array().unwrap().iter().map(|x| x.as_i64().unwrap() - 1).sum::<i64>()
    };
    assert_eq!(doubled("--threads 5"), 8);
    assert_eq!(doubled("--threads 0"), 0);
    assert_eq!(doubled("--groups 3,1"), 12);
    assert_eq!(doubled("--indirect list:u32:1,1,1"), 4);
    assert_eq!(doubled("--groups 1 --repeat 3"), 4 * 7);
}

#[test]
fn random_data_follows_the_seed_and_the_name() {
    let tool = Tool::new();
    let line = "shaders/nothing.comp --groups 1 --buffer a=random:u32:4 --buffer b=random:u32:4 \
        --print a --print b";
    let first = tool.outputs(line);
    assert_ne!(first["a"], first["b"]);
    assert_eq!(tool.outputs(&format!("{line} --seed 0")), first);
    assert_ne!(tool.outputs(&format!("{line} --seed 1"))["a"], first["a"]);
}

#[test]
fn a_wrong_type_is_refused_with_the_flags_that_accept_it() {
    let tool = Tool::new();
    let line = format!("{DOUBLE} --bind x=data/f64.npy --print x");
    tool.refuses(&line, "--bind x: the data is f64, but the shader declares f32; add --convert");
    let converted = tool.outputs(&format!("{line} --convert"));
    assert_eq!(converted["x"], json!([0.0, 1.0, 2.0, 3.0, 4.0, 5.0]));
    let bits =
        tool.outputs(&format!("{DOUBLE} --bind x=list:u32:0x3f800000 --untyped x --print x"));
    assert_eq!(bits["x"], json!([0x4000_0000]));
}

#[test]
fn bytes_pass_as_any_type_with_a_warning_where_that_looks_wrong() {
    let tool = Tool::new();
    let ended = tool.call(&format!("run {DOUBLE} --bind x=list:u8:0,0,128,63 --print x"));
    assert_eq!(ended.text(0), "x = [0, 0, 0, 64]\n");
    ended.says(0, "warning: the u8 data of `x` is taken as the bytes of f32 values");
    let converted = tool.outputs(&format!("{DOUBLE} --bind x=list:u8:200 --convert --print x"));
    assert_eq!(converted["x"], json!([400.0]));
}

#[test]
fn a_failed_expectation_shows_the_differences_and_saves_nothing() {
    let tool = Tool::new();
    tool.write("out.npy", "old");
    let line = format!(
        "run {DOUBLE} --bind x=iota:f32:4 --expect x=list:f32:0,2.1,4,9 --save x=out.npy --print x"
    );
    let ended = tool.call(&format!("{line} --json"));
    ended.says(1, "2 of 4 values of `x` differ; the worst: x[3] is 6.0, expected 9.0 (off by 3.0)");
    ended.says(1, "\n  x[1] is 2.0, expected 2.1\n");
    let report = ended.json(1);
    assert_eq!(report["outputs"]["x"], json!([0.0, 2.0, 4.0, 6.0]));
    assert_eq!(report["mismatches"][0]["worst"]["index"], 3);
    assert_eq!(tool.read("out.npy"), b"old");

    tool.call(&format!("{line} --rtol 0.05")).says(1, "1 of 4 values");
    tool.call(&format!("{line} --atol 3")).text(0);
    assert!(tool.read("out.npy").starts_with(b"\x93NUMPY"));
}

#[test]
fn mistakes_in_the_arguments_are_named_without_a_device() {
    let tool = Tool::new();
    let good = "--bind x=zeros:f32:4 --push factor=2 --threads 4";
    let cases = [
        ("--bind x=", "--bind z=", "--bind z: there is no binding `z`"),
        ("--bind x=zeros:f32:4", "", "binding `x` has no data; add `--bind x=DATA`"),
        ("--bind x=", "--bind ", "--bind takes NAME=VALUE"),
        ("--push", "--bind x=iota:f32:4 --push", "`x` is given twice"),
        ("--push", "--bind 0=iota:f32:4 --push", "is given twice, under different names"),
        ("zeros:f32:4", "x.xlsx", "`x.xlsx` is not data; write FILE.npy"),
        ("zeros:f32:4", "gone.npy", "cannot read `gone.npy`"),
        ("factor", "factr", "no push constant `factr`; did you mean `factor`?"),
        ("--push factor=2", "", "add `--push NAME=VALUE` for `factor`"),
        ("=2", "=1e99", "--push factor: 1e99 is out of range for f32"),
        ("=2", "=1,5", "`factor` holds 1 × f32, and is given 2"),
        ("--threads 4", "", "the dispatch has no size"),
        ("--threads 4", "--threads 1,024", "leave out those for thousands"),
        ("--threads 4", "--threads 1,1,1,1", "more than three axes"),
        ("--threads", "--groups 1 --threads", "give only one of"),
        ("--threads", "--spec N=1 --threads", "--spec N: "),
        ("--threads", "--entry other --threads", "other"),
        ("--threads", "--print y --threads", "there is no buffer or image `y`"),
        ("--threads", "--shape y=2x2 --threads", "there is no buffer or image `y`"),
        ("--threads", "--save x=x.mat --threads", "`x.mat` is not FILE.npy"),
        ("--threads", "--expect x=zeros:f32:5 --threads", "`x` has 4 values, but 5 are expected"),
        ("--threads", "--rtol -1 --threads", "--rtol: `-1` is not a finite number"),
    ];
    for (from, to, words) in cases {
        let line = format!("run shaders/scale.comp {}", good.replace(from, to));
        Ended::of(tool.command(&line).env("VKRUN_LOADER", "no-loader")).says(2, words);
    }
}

#[test]
fn a_compile_error_gives_the_file_and_line() {
    let tool = Tool::new();
    tool.write("bad.comp", "#version 450\nvoid main() {\n    nonsense();\n}\n");
    let ended = tool.call("run bad.comp --groups 1 --json");
    ended.says(2, "bad.comp:3");
    assert!(ended.json(2)["error"].as_str().unwrap().contains("nonsense"));
}

#[test]
fn what_the_machine_cannot_do_is_status_3() {
    let tool = Tool::new();
    let line = "run shaders/nothing.comp --groups";
    tool.call(&format!("{line} 1 --device 99")).says(3, "99");
    tool.call(&format!("{line} 1,4000000000")).says(3, "maxComputeWorkGroupCount");
    Ended::of(tool.command(&format!("{line} 1")).env("VKRUN_LOADER", "gone")).says(3, "gone");
}

#[test]
fn invalid_spirv_is_refused_before_any_driver_is_loaded() {
    let tool = Tool::new();
    let mut command = tool.command("run shaders/invalid.spvasm --groups 1");
    Ended::of(command.env("VKRUN_LOADER", "no-loader")).says(2, "spirv-val finds");
}

#[test]
fn spirv_runs_without_any_other_program() {
    let tool = Tool::new();
    let shader = vkrun::Shader::from_file(tool.path("shaders/scale.comp")).unwrap();
    tool.write("scale.spv", bytemuck::cast_slice(shader.spirv()));
    let line = "run scale.spv --bind x=list:f32:4 --push factor=2 --threads 1 --print x -v";
    let ended = Ended::of(tool.command(line).env("PATH", tool.path("empty")));
    assert_eq!(ended.text(0), "x = [8.0]\n");
    ended.says(0, "spirv-val does not run");
}

#[test]
fn a_validation_error_fails_the_run_and_saves_nothing() {
    let tool = Tool::new();
    let checked = String::from_utf8(tool.read("shaders/scale.comp")).unwrap();
    tool.write("unchecked.comp", checked.replace("if (i < x.length())", ""));
    let line = "--bind x=iota:f32:3 --push factor=2 --threads 3 --save x=x.npy --validate=gpu";
    tool.call(&format!("run unchecked.comp {line}")).says(1, "nothing was saved");
    assert!(!tool.path("x.npy").exists());
    tool.call(&format!("run shaders/scale.comp {line}")).text(0);
    assert!(tool.path("x.npy").exists());
}
