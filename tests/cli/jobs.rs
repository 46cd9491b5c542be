//! Job files.

use serde_json::json;

use crate::tool::{Ended, Tool};

const CHAIN: &str = r#"
print = ["y"]

[buffers]
y = "list:f32:1,2"

[[dispatch]]
shader = "shaders/scale.comp"
bind = { x = "y" }
push = { factor = 3 }
threads = 2

[[dispatch]]
shader = "shaders/saxpy.comp"
include = ["shaders/include"]
bind = { x = "list:f32:10,20", y = "y" }
push = { a = 1, n = 2 }
threads = 2
"#;

#[test]
fn the_sample_of_version_1_still_runs() {
    let tool = Tool::new();
    tool.write("jobs/job-1.toml", std::fs::read("tests/formats/job-1.toml").unwrap());
    let outputs = tool.outputs("jobs/job-1.toml");
    assert_eq!(outputs["y"], json!([6.0, 10.0, 14.0, 18.0, 22.0, 26.0]));
    // Users' references depend on the random values, so they are part of the format.
    assert_eq!(outputs["noise"], json!([0.80909467, 0.38903916]));
    assert_eq!(outputs["dice"], json!([2, 1, 5, 3]));
    tool.outputs("jobs/job-1.toml --expect y=y.npy --expect y=all.npz:result");
}

#[test]
fn flags_override_the_job() {
    let tool = Tool::new();
    tool.write("chain.toml", CHAIN);
    assert_eq!(tool.outputs("chain.toml")["y"], json!([13.0, 26.0]));
    assert_eq!(tool.outputs("chain.toml --push a=2")["y"], json!([23.0, 46.0]));
    assert_eq!(tool.outputs("chain.toml --bind y=list:f32:0,5")["y"], json!([10.0, 35.0]));
    assert_eq!(tool.outputs("chain.toml --groups 0")["y"], json!([1.0, 2.0]));
}

#[test]
fn an_array_in_bind_fills_a_descriptor_array() {
    let tool = Tool::new();
    let job = r#"
        [[dispatch]]
        shader = "shaders/arrays.comp"
        define.LENGTH = 3
        bind = { parts = ["list:i32:1", "list:i32:2", "list:i32:3"], sum = "zeros:i32:1" }
        groups = 1
    "#;
    tool.write("arrays.toml", job);
    if tool.has("shaderStorageBufferArrayDynamicIndexing") {
        assert_eq!(tool.outputs("arrays.toml --print sum")["sum"], json!([123]));
    }
}

#[test]
fn errors_point_at_the_line() {
    let tool = Tool::new();
    let cases = [
        ("print", "prnit", "job.toml:2: unknown key `prnit`; did you mean `print`?"),
        ("[\"y\"]", "[\"z\"]", "job.toml:2: there is no buffer or image `z`"),
        ("list:f32:1,2", "gone.npy", "job.toml:5: cannot read `gone.npy`"),
        ("scale.comp", "gone.comp", "job.toml:8: cannot read"),
        ("list:f32:1,2", "list:f64:1,2", "job.toml:9: the data is f64"),
        ("{ x = \"y\" }", "{ x = \"yy\" }", "job.toml:9: `yy` is neither data"),
        ("factor = 3", "factor = true", "job.toml:10: true is a bool"),
        ("y = \"y\"", "y = \"zeros:f32:2\"", "job.toml:16: `y` already has data, from job.toml:5"),
        ("n = 2", "n = -2", "job.toml:17: -2 is out of range for u32"),
        ("n = 2", "n = ", "job.toml:17: "),
    ];
    for (from, to, words) in cases {
        tool.write("job.toml", CHAIN.replace(from, to));
        tool.refuses("job.toml", words);
    }
}

#[test]
fn files_work_as_windows_editors_save_them() {
    let tool = Tool::new();
    let as_saved = |text: &str| format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"));
    let job = r#"print = ["x"]
        [[dispatch]]
        shader = "à l'échelle.COMP"
        bind.x = "mes données.NPZ:a"
        push.factor = 2
        threads = 3"#;
    let shader = String::from_utf8(tool.read("shaders/scale.comp")).unwrap();
    tool.write("été 1/JOB.TOML", as_saved(job));
    tool.write("été 1/à l'échelle.COMP", as_saved(&shader));
    tool.write("été 1/mes données.NPZ", tool.read("data/stored.npz"));
    let ended = Ended::of(tool.command("run").arg("été 1/JOB.TOML"));
    assert_eq!(ended.text(0), "x = [2.0, 4.0, 6.0]\n");
}

#[test]
fn braces_in_a_job_file_mean_the_same_to_run_and_bench() {
    let (tool, quick) = (Tool::new(), crate::bench::QUICK);
    let shader = "#version 450\nlayout(binding = 0) buffer X { int x; };
        void main() { int v[] = V; x = v[1]; }";
    tool.write("pick.comp", shader);
    let job = "pick.comp --bind x=zeros:i32:1 --groups 1 --expect x=list:i32:7";
    tool.outputs(&format!("{job} -D V={{1,7}}"));
    let tuning = "--sweep A=7 -D V={{1,{A}}} --tune --save-winner best.toml";
    tool.call(&format!("bench {job} {tuning} {quick}")).text(0);
    tool.outputs("best.toml");
    tool.call(&format!("bench best.toml {quick}")).text(0);
    tool.refuses("jobs/swept-reference.toml", "has a variable; set it with --sweep");
}
