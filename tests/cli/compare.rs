//! `vkrun compare`.

use std::fs;

use serde_json::{Value, json};

use crate::{
    bench::{DATA, QUICK},
    tool::{BRIEFLY, Ended, Tool},
};

/// A folder with a result file of format 1 as `a.json`, and a changed copy as `b.json`.
fn with_files(change: impl FnOnce(&mut Value)) -> Tool {
    let (tool, sample) = (Tool::new(), fs::read("tests/formats/results-1.json").unwrap());
    let mut changed = serde_json::from_slice(&sample).unwrap();
    change(&mut changed);
    tool.write("a.json", sample);
    tool.write("b.json", changed.to_string());
    tool
}

fn gated(change: impl FnOnce(&mut Value)) -> Ended {
    with_files(change).call("compare a.json b.json --fail-above 5% --json")
}

fn slow_down(file: &mut Value, factor: f64) {
    for end in file["results"][0]["time_ns"].as_object_mut().unwrap().values_mut() {
        *end = (end.as_f64().unwrap() * factor).into();
    }
}

#[test]
fn a_file_of_format_1_is_the_same_as_itself_with_no_driver() {
    let tool = with_files(|_| {});
    let mut command = tool.command("compare a.json b.json --fail-above 0% --json");
    let report = Ended::of(command.env("VKRUN_LOADER", tool.path("absent"))).json(0);
    let rows = report["results"].as_array().unwrap();
    assert!(rows.len() > 3);
    assert!(rows.iter().all(|row| row["verdict"] == "same" && row["ratio"] == 1.0), "{report}");
}

#[test]
fn robust_buffer_access_follows_the_flag_or_else_the_variable_and_a_difference_is_named() {
    let tool = with_files(|_| {});
    let bench = |flag: &str, variable: &str| {
        let line =
            format!("bench shaders/nothing.comp --groups 1 {BRIEFLY} --json -o b.json {flag}");
        Ended::of(tool.command(&line).env("VKRUN_ROBUST_BUFFER_ACCESS", variable))
    };
    bench("", "maybe").says(2, "VKRUN_ROBUST_BUFFER_ACCESS: `maybe`");
    for (flag, variable, is_robust) in [
        ("", "", true),
        ("", " Off", false),
        ("--robust-buffer-access on", "0", true),
        ("--robust-buffer-access=off", "1", false),
    ] {
        let device = &bench(flag, variable).json(0)["environment"]["devices"][0];
        assert_eq!(device["robust_buffer_access"], is_robust, "{flag} with `{variable}`");
        let warnings = tool.call("compare a.json b.json --json").json(0)["warnings"].to_string();
        let is_named = warnings.contains("robust buffer access differs: on in A and off in B");
        assert_eq!(is_named, !is_robust, "{warnings}");
    }
}

#[test]
fn a_regression_fails_only_behind_the_gate() {
    let row = &gated(|file| slow_down(file, 2.0)).json(1)["results"][0];
    assert_eq!(row["verdict"], "slower");
    assert!((row["ratio"].as_f64().unwrap() - 2.0).abs() < 1e-9);
    assert_eq!(gated(|file| slow_down(file, 1.04)).json(0)["results"][0]["verdict"], "slower");
    assert_eq!(gated(|file| slow_down(file, 0.5)).json(0)["results"][0]["verdict"], "faster");
    let tool = with_files(|file| slow_down(file, 2.0));
    assert!(tool.call("compare a.json b.json -o c.html -o c.csv").text(0).contains("slower"));
    assert!(String::from_utf8(tool.read("c.html")).unwrap().contains("<td>slower</td>"));
}

#[test]
fn the_gate_says_why_files_cannot_be_compared() {
    gated(|file| file["device"] = "another".into()).says(1, "the devices differ");
    gated(|file| file["results"] = json!([])).says(1, "no row was measured on both sides");
    gated(|file| file["results"][0]["check"] = "failed".into()).says(1, "B is wrong");
    gated(|file| _ = file["results"].as_array_mut().unwrap().remove(0))
        .says(1, "B has no such row");
    gated(|file| file["format_version"] = 2.into()).says(2, "update vkrun");
    gated(|file| *file = json!([1])).says(2, "not a result file");
    with_files(|_| {}).call("compare a.json shaders/swept.comp").says(2, "one of each");
}

#[test]
fn results_are_printed_even_if_a_file_cannot_be_written() {
    let tool = with_files(|_| {});
    fs::create_dir(tool.path("taken.csv")).unwrap();
    let ended = tool.call("compare a.json b.json -o taken.csv --json");
    ended.says(2, "cannot write `taken.csv`");
    assert_eq!(ended.json(2)["results"][0]["verdict"], "same");
}

#[test]
fn warnings_and_parameters_have_the_form_that_bench_gives_them() {
    let tool = with_files(|file| file["environment"]["validation"] = true.into());
    let report = tool.call("compare a.json b.json -o c.csv --json").json(0);
    let text = "validation differs: off in A and on in B";
    assert_eq!(report["warnings"], json!([{ "id": "conditions", "text": text }]));
    assert!(tool.read("c.csv").starts_with(b"name,params.N,params.TILE,params.PER,a_ns,"));
}

#[test]
fn what_bench_writes_compare_reads() {
    let tool = Tool::new();
    tool.call(&format!("bench shaders/swept.comp {DATA} {QUICK} -o new.json")).text(0);
    let report = tool.call("compare new.json new.json --fail-above 1% --json").json(0);
    assert_eq!(report["results"][0]["verdict"], "same");
}

#[test]
fn two_jobs_are_checked_against_each_other_before_they_are_timed() {
    let tool = Tool::new();
    let source = String::from_utf8(tool.read("shaders/swept.comp")).unwrap();
    tool.write("new.comp", source.replace("#define BAD 0", "#define BAD 32"));
    let jobs = format!("shaders/swept.comp new.comp {DATA} --check y {QUICK} --validate=core,sync");
    let report = tool.call(&format!("compare {jobs} --sweep WG=64,32 -D WG={{WG}} --json")).json(1);
    let [right, wrong] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(right["low"].as_f64().unwrap() <= right["high"].as_f64().unwrap());
    assert_eq!(right["b"]["check"], "variants");
    assert_eq!(json!([wrong["verdict"], wrong["ratio"]]), json!(["failed", null]));
    assert_eq!(report["messages"], json!([]));
    tool.call(&format!("compare {jobs} -D WG=13")).says(2, "thirteen does not compile");
    tool.call(&format!("compare {jobs} --save y=y.npy")).says(2, "saves no data");
}
