//! A kernel that crashes a software driver or never ends fails alone, and is named.

#![cfg(target_os = "linux")]

use serde_json::{Value, json};

use crate::{support::skip, tool::Tool};

/// `FAULT` is 0 for a right shader, 1 for a bad address, 2 for years of work and 3 for a wrong
/// value.
const FAULTY: &str = "#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(buffer_reference) buffer Word { uint value; };
layout(binding = 0) buffer Y { uint y[]; };
void main() {
#if FAULT == 1
    y[0] = Word(uvec2(y[1] + 64, 0)).value;
#elif FAULT == 2
    for (uint i = 0; i < y[1] + 60000; i++) atomicAdd(y[0], i);
#else
    y[0] = 7 + FAULT;
#endif
}
";

const QUICK: &str = "--min-time 0 --max-time 0 --warm-up 0";
const CRASHED: &str = "crashed with SIGSEGV (a segmentation fault) while running";

/// None on a GPU, which these shaders would only hang or reset.
fn on_software() -> Option<Tool> {
    let tool = Tool::new();
    if tool.device()["kind"] != "cpu" {
        skip("the device is no software driver");
        return None;
    }
    tool.write("faulty.comp", FAULTY);
    tool.write("right.comp", FAULTY.replace("FAULT", "0"));
    tool.has("bufferDeviceAddress").then_some(tool)
}

fn column(report: &Value, key: &str) -> Value {
    report["results"].as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[track_caller]
fn assert_has(text: &Value, words: &str) {
    assert!(text.as_str().unwrap().contains(words), "`{words}` is not in {text}");
}

#[test]
fn run_names_the_kernel_that_crashed_and_saves_nothing() {
    let Some(tool) = on_software() else { return };
    let dispatch = |name: &str, fault: u32| {
        format!(
            "[[dispatch]]\nshader = 'faulty.comp'\nname = '{name}'\ndefine.FAULT = {fault}\n\
             bind.y = 'y'\ngroups = 4\n"
        )
    };
    let dispatches = [dispatch("before", 0), dispatch("wild", 1), dispatch("after", 0)].concat();
    tool.write("job.toml", format!("buffers.y = 'zeros:u32:2'\n{dispatches}"));
    let ended = tool.call("run job.toml --save y=y.npy --json");
    ended.says(3, &format!("error: {CRASHED} kernel `wild` (job.toml:9)"));
    assert_has(&ended.json(3)["error"], CRASHED);
    assert!(!tool.path("y.npy").exists());
}

#[test]
fn a_sweep_goes_on_after_each_crash() {
    let Some(tool) = on_software() else { return };
    let sweep =
        format!("bench faulty.comp --bind y=zeros:u32:2 -D FAULT={{F%4}} --groups 1 {QUICK}");
    for check in ["--check y", "--expect y=list:u32:7,0"] {
        let line = format!("{sweep} --sweep F=0,1,3,5,4,9 {check} --tune -o out.json");
        assert_eq!(tool.call(&line).text(3).matches(CRASHED).count(), 3);
        let report: Value = serde_json::from_slice(&tool.read("out.json")).unwrap();
        let right = if check == "--check y" { "variants" } else { "reference" };
        assert_eq!(
            column(&report, "check"),
            json!([right, "failed", "failed", "failed", right, "failed"])
        );
        let rows = &report["results"];
        assert!(rows[0]["time_ns"]["median"].as_f64().unwrap() > 0.0);
        assert_ne!(rows[0]["winner"], rows[4]["winner"]);
        assert_has(&rows[1]["reason"], &format!("{CRASHED} kernel `faulty"));
        assert_has(&rows[2]["reason"], "is 10, expected 7");
        assert_eq!([&report["device"], &rows[5]["device"]], [&tool.device()["name"]; 2]);
    }
    let report = tool.call(&format!("{sweep} --sweep F=1 --json")).json(3);
    assert_eq!(column(&report, "check"), json!(["failed"]));
}

#[test]
fn compare_names_the_side_that_crashed() {
    let Some(tool) = on_software() else { return };
    let job = "--bind y=zeros:u32:2 -D FAULT={F%4} --groups 1 --sweep F=0,1,4";
    let report = tool.call(&format!("compare faulty.comp right.comp {job} {QUICK} --json")).json(3);
    let rows = &report["results"];
    assert!(rows[0]["ratio"].is_f64() && rows[2]["ratio"].is_f64());
    assert_eq!(rows[1]["verdict"], "failed");
    assert_has(&rows[1]["reason"], &format!("{CRASHED} kernel `faulty"));
}

#[test]
fn the_other_scripts_run_after_one_has_crashed() {
    let Some(tool) = on_software() else { return };
    for (name, fault) in [("good", "0"), ("bad", "1")] {
        let script = format!(
            "#!amber\nSHADER compute s GLSL\n{}END\nBUFFER y DATA_TYPE uint32 SIZE 2 FILL 0\n\
             PIPELINE compute {name}\nATTACH s\n\
             BIND BUFFER y AS storage DESCRIPTOR_SET 0 BINDING 0\n\
             END\nRUN {name} 1 1 1\nEXPECT y IDX 0 EQ 7\n",
            FAULTY.replace("FAULT", fault)
        );
        tool.write(&format!("{name}.amber"), script);
    }
    let ended = tool.call("test good.amber bad.amber good.amber bad.amber");
    let lines: Vec<&str> = ended.text(3).lines().collect();
    assert_eq!([lines[0], lines[2]], ["pass  good.amber"; 2]);
    assert!(lines[1].starts_with(&format!("FAIL  bad.amber: {CRASHED} pipeline `bad`")));
    assert_eq!(lines[3..], [lines[1], "2 passed, 2 failed, 0 skipped"]);
}

#[test]
fn a_timeout_ends_a_kernel_that_takes_too_long() {
    let Some(tool) = on_software() else { return };
    let job = "faulty.comp --bind y=zeros:u32:2";
    // Lavapipe ends long loops, so the work is in the number of workgroups.
    let many = "--groups 40000,40000";
    let line = format!("run {job} -D FAULT=2 {many} --timeout 50ms");
    tool.call(&line).says(3, "timed out after 50ms while running kernel `faulty");
    let line = format!("bench {job} -D FAULT={{F%4}} {many} --sweep F=2,6 --timeout 50ms --json");
    let report = tool.call(&line).json(3);
    (0..2).for_each(|row| assert_has(&report["results"][row]["reason"], "timed out after 50ms"));
    let line = format!("bench {job} -D FAULT=0 --groups 1 {QUICK} --timeout 600s --json");
    assert!(tool.call(&line).json(0)["results"][0]["time_ns"].is_object());
    tool.call(&format!("run {job} --timeout 0")).says(2, "expected a time above 0");
}
