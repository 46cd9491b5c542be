//! `--set`, `[variables]`, and `--reference` and `--save-failed` in `vkrun run`.

use serde_json::json;

use crate::tool::{BRIEFLY, Tool};

const JOB: &str = r#"
variables = { LENGTH = "{2 * N}", N = 1, DIGIT = 7 }
print = ["to"]
[[dispatch]]
shader = "shaders/step.comp"
bind = { from = "iota:u32:{LENGTH}", to = "zeros:u32:{LENGTH}" }
push = { digit = "{DIGIT}" }
threads = "{LENGTH}"
"#;

fn tool() -> Tool {
    let tool = Tool::new();
    tool.write("job.toml", JOB);
    tool
}

#[test]
fn a_flag_overrides_a_default_and_what_is_made_from_it() {
    let tool = tool();
    assert_eq!(tool.outputs("job.toml")["to"], json!([7, 17]));
    assert_eq!(tool.outputs("job.toml --set N=2 --push digit={N+1}")["to"], json!([3, 13, 23, 33]));
    let flags = "--bind from=iota:u32:{N} --bind to=from --push digit=0 --threads {N} --print to";
    assert_eq!(
        tool.outputs(&format!("shaders/step.comp --set N=3 {flags}"))["to"],
        json!([0, 10, 20])
    );
}

#[test]
fn a_count_in_the_form_of_a_float_works_in_expressions() {
    let outputs = tool().outputs("job.toml --set N=1e1 --threads {ceil_div(N,9)} --print to[:3]");
    assert_eq!(outputs["to[:3]"], json!([7, 17, 0]));
}

#[test]
fn inspect_takes_variables_and_without_any_braces_stay_text() {
    let tool = tool();
    tool.write(
        "a.comp",
        "#version 450\nconst int s[] = S; layout(local_size_x = s[0]) in; void main() {}",
    );
    let width = |flags| {
        let report = tool.call(&format!("inspect a.comp --json {flags}")).json(0);
        report["entry_points"][0]["local_size"][0].clone()
    };
    assert_eq!([width("-D S={3,4}"), width("--set W=4 -D S={{{W+1}}}")], [3, 5]);
    tool.outputs("a.comp -D S={3,4} --groups 1");
}

#[test]
fn mistakes_with_variables_are_named() {
    let tool = tool();
    tool.refuses("job.toml --set n=2", "nothing uses the variable `n` of --set");
    tool.refuses("job.toml --threads {M}", "`--set M=VALUE`");
    tool.refuses("job.toml --set N={LENGTH}", "depends on itself");
    tool.refuses("job.toml --set round=1", "`round` counts the rounds");
    tool.refuses("job.toml --seed {round}", "`seed` cannot change from round to round");
    tool.call("bench job.toml --set N=1 --sweep N=1,2").says(2, "both --sweep and --set");
    tool.call("bench job.toml --sweep DIGIT={N} --sweep N=2,3").says(2, "no --sweep defines `N`");
    tool.call("bench job.toml --set M=1").says(2, "nothing uses the variable `M`");
}

#[test]
fn a_sweep_overrides_defaults_and_every_argument_can_use_the_others() {
    let tool = tool();
    let line = "bench job.toml --set TOP=3 --sweep N=2..{TOP} --bytes 8*LENGTH --name d{DIGIT} \
                --save to=to{LENGTH}.txt --tune --save-winner best{LENGTH}.toml --json";
    let results = &tool.call(&format!("{line} {BRIEFLY}")).json(0)["results"];
    assert_eq!((&results[1]["name"], &results[1]["params"]), (&json!("d7"), &json!({"N": 3})));
    let bytes =
        results[1]["gbps"].as_f64().unwrap() * results[1]["time_ns"]["median"].as_f64().unwrap();
    assert_eq!(bytes.round(), 48.0);
    assert_eq!(tool.read("to4.txt"), b"7\n17\n27\n37\n");
    assert_eq!(tool.outputs("best6.toml")["to"], json!([7, 17, 27, 37, 47, 57]));
}

#[test]
fn compared_jobs_keep_their_own_defaults() {
    let tool = tool();
    tool.write("other.toml", JOB.replace("DIGIT = 7", "DIGIT = 8"));
    let compare = |flags| {
        tool.call(&format!(
            "compare job.toml other.toml --check to --warm-up 0s --max-time 1ms {flags}"
        ))
    };
    assert!(compare("").text(1).contains("to[0] is 8, expected 7"));
    compare("--set DIGIT=1").text(0);
}

#[test]
fn a_reference_gets_the_jobs_variables_and_a_failed_run_is_saved_only_on_request() {
    let tool = tool();
    tool.write("right.toml", JOB.replace("N = 1", "N = 50"));
    assert_eq!(tool.outputs("job.toml --reference right.toml --set DIGIT=2")["to"], json!([2, 12]));

    let wrong = "job.toml --reference right.toml --push digit=8 --save to=to.csv";
    let report = tool.call(&format!("run {wrong} --json")).json(1);
    assert_eq!(
        (&report["passed"], &report["mismatches"][0]["differing"]),
        (&json!(false), &json!(2))
    );
    assert!(!tool.path("to.csv").exists());
    tool.call(&format!("run {wrong} --save-failed")).says(1, "to[0] is 8, expected 7");
    assert_eq!(tool.read("to.csv"), b"8\n18\n");
    tool.call(&format!("bench {} --save-failed {BRIEFLY}", wrong.replace('8', "9"))).text(1);
    assert_eq!(tool.read("to.csv"), b"9\n19\n");
    tool.outputs(&format!("{wrong} --check from"));
}
