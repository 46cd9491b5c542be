//! Rounds and swaps, and the examples that are built on them.

use serde_json::{Value, json};

use crate::tool::{BRIEFLY, Tool};

/// Each dispatch appends a digit, so the result spells out what ran.
const JOB: &str = r#"
rounds = 3
swap = [["a", "b"]]
print = ["a", "b", "end"]
variables = { DIGIT = "{round + 1}" }
buffers = { start = "list:u32:0", a = "uninit:u32:1", b = "zeros:u32:1", end = "zeros:u32:1" }
[[dispatch]]
shader = "shaders/step.comp"
bind = { from = "start", to = "a" }
push = { digit = 9 }
threads = 1
once = true
[[dispatch]]
name = "middle"
shader = "shaders/step.comp"
bind = { from = "a", to = "b" }
push = { digit = "{DIGIT}" }
threads = 1
[[dispatch]]
shader = "shaders/step.comp"
bind = { from = "a", to = "end" }
push = { digit = 8 }
threads = 1
once = true
"#;

fn numbers(values: &Value) -> Vec<f64> {
    values.as_array().unwrap().iter().map(|it| it.as_f64().unwrap()).collect()
}

#[test]
fn names_follow_their_swaps_and_what_runs_once_comes_first_or_last() {
    let tool = Tool::new();
    tool.write("job.toml", JOB);
    assert_eq!(
        tool.outputs("job.toml --sanitize"),
        json!({"a": [9123], "b": [912], "end": [91238]})
    );
    assert_eq!(
        tool.outputs("job.toml --rounds 4"),
        json!({"a": [91234], "b": [9123], "end": [912348]})
    );
    assert_eq!(tool.outputs("job.toml --rounds 0"), json!({"a": [9], "b": [0], "end": [98]}));
}

#[test]
fn flags_alone_can_rotate_three_buffers() {
    let flags = "shaders/step.comp --bind from=list:u32:1 --bind to=list:u32:0 \
                 --buffer old=list:u32:5 --push digit={round} --threads 1 --swap old,from \
                 --swap from,to --print old,from,to";
    let outputs = Tool::new().outputs(&format!("{flags} --rounds 4"));
    assert_eq!(outputs, json!({"old": [1012], "from": [10123], "to": [101]}));
}

#[test]
fn a_name_keeps_its_shape_through_a_swap() {
    let flags = "shaders/step.comp --bind from=iota:u32:2x2 --bind to=zeros:u32:4 --push digit=1 \
                 --threads 4";
    assert_eq!(
        Tool::new().outputs(&format!("{flags} --swap from,to --print from[1]"))["from[1]"],
        json!([21, 31])
    );
}

#[test]
fn rounds_share_their_kernels_and_their_warnings() {
    let flags = "examples/scale.comp --bind x=fill:u8:4:1 --push factor={round} -D A={round%2} \
                 --threads 1 --rounds 9";
    let ended = Tool::with_examples().call(&format!("bench {flags} --json {BRIEFLY}"));
    assert_eq!(ended.json(0)["results"][0]["kernels"].as_array().unwrap().len(), 2);
    assert_eq!(ended.stderr.matches("is taken as the bytes of").count(), 1);
}

#[test]
fn a_dispatch_of_nothing_is_no_pass() {
    let tool = Tool::new();
    tool.write("job.toml", JOB.replacen("threads = 1", "threads = 0", 1));
    let passes =
        &tool.call(&format!("bench job.toml --json {BRIEFLY}")).json(0)["results"][0]["passes"];
    assert_eq!(
        [&passes[0]["name"], &passes[1]["name"], &passes[2]],
        [&json!("middle"), &json!("step"), &Value::Null]
    );
    assert!(passes[1]["time_ns"].as_f64().unwrap() > 0.0);
}

#[test]
fn bad_rounds_and_swaps_are_refused() {
    let tool = Tool::new();
    tool.write("job.toml", JOB);
    tool.refuses(
        "job.toml --buffer b=zeros:u32:2",
        "`a` is u32 of shape [1] and `b` is u32 of shape [2]",
    );
    tool.refuses("job.toml --swap a,ende", "did you mean `end`?");
    tool.refuses("job.toml --swap a", "takes pairs of names");
    tool.refuses("job.toml --bind to=fill:u32:1:{round}", "cannot change between rounds");
    tool.refuses("job.toml --swap a,a", "with itself");
    tool.refuses("job.toml --rounds 1e7", "above the limit of 1000000");
    tool.refuses("job.toml --rounds 1e6", "above the limit of 100000 dispatches that differ");
}

#[test]
fn a_benchmark_times_each_pass_and_its_winner_keeps_the_rounds() {
    let tool = Tool::new();
    tool.write("job.toml", JOB);
    let line =
        format!("bench job.toml --sweep R=3 --rounds {{R}} --expect end=list:u32:91238 {BRIEFLY}");
    let row =
        &tool.call(&format!("{line} --tune --save-winner best.toml --json")).json(0)["results"][0];
    let passes = row["passes"].as_array().unwrap();
    let counts = Value::from_iter(passes.iter().map(|it| json!([it["name"], it["dispatches"]])));
    assert_eq!(counts, json!([["step", 1], ["middle", 3], ["step", 1]]));
    assert!(passes.iter().all(|it| it["time_ns"].as_f64().unwrap() > 0.0));
    assert_eq!(row["kernels"].as_array().unwrap().len(), 3);
    assert_eq!(tool.outputs("best.toml")["a"], json!([9123]));
    assert!(tool.call(&line).text(0).contains("Passes of job R=3"));
}

#[test]
fn the_radix_sort_sorts() {
    let tool = Tool::with_examples();
    for length in [1, 257, 5000] {
        let run = |flags| {
            numbers(
                &tool.outputs(&format!(
                    "examples/radix_sort/job.toml --set N={length} --print keys {flags}"
                ))["keys"],
            )
        };
        let mut keys = run("--rounds 0");
        keys.sort_by(f64::total_cmp);
        assert_eq!(run(if length == 257 { "--sanitize" } else { "" }), keys);
    }
}

#[test]
fn the_bodies_move_as_on_the_cpu() {
    let tool = Tool::with_examples();
    let run = |steps| {
        let flags = "--set N=70 --print bodies.position,bodies.velocity --sanitize";
        let outputs =
            tool.outputs(&format!("examples/n_body/job.toml --set STEPS={steps} {flags}"));
        ["position", "velocity"].map(|it| numbers(&outputs[format!("bodies.{it}")]))
    };
    let [mut position, mut velocity] = run(0);
    for _ in 0..3 {
        for (body, other) in (0..70).flat_map(|body| (0..70).map(move |other| (body, other))) {
            let towards =
                [0, 1, 2].map(|axis| position[3 * other + axis] - position[3 * body + axis]);
            let pull = (towards.iter().map(|it| it * it).sum::<f64>() + 0.01).powf(-1.5) / 70.0;
            (0..3).for_each(|axis| velocity[3 * body + axis] += towards[axis] * pull * 0.01);
        }
        position.iter_mut().zip(&velocity).for_each(|(at, speed)| *at += speed * 0.01);
    }
    assert!(velocity.iter().any(|it| it.abs() > 0.01));
    for (found, right) in run(3).concat().into_iter().zip([position, velocity].concat()) {
        assert!((found - right).abs() < 1e-6, "{found} is not {right}");
    }
}
