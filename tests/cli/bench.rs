//! `vkrun bench`.

use serde_json::{Value, json};

use crate::tool::Tool;

/// Six samples and no more.
pub const QUICK: &str = "--warm-up 0 --max-time 0";
pub const DATA: &str = "--bind x=random:f32:256 --bind y=zeros:f32:256 --threads 256";

/// The rows of a benchmark of `swept.comp` that ends with `status` and no validation message.
#[track_caller]
fn rows(tool: &Tool, arguments: &str, status: i32) -> Vec<Value> {
    let line = format!("bench shaders/swept.comp {arguments} {QUICK} --validate=core,sync --json");
    let report = tool.call(&line).json(status);
    assert_eq!(report["messages"], json!([]));
    report["results"].as_array().unwrap().clone()
}

fn column(rows: &[Value], key: &str) -> Value {
    rows.iter().map(|row| row[key].clone()).collect()
}

fn warnings(row: &Value) -> Vec<&str> {
    row["warnings"].as_array().unwrap().iter().map(|w| w["id"].as_str().unwrap()).collect()
}

#[test]
fn a_result_has_the_fixed_keys_and_its_environment() {
    let tool = Tool::new();
    let line = format!(
        "bench shaders/swept.comp {DATA} --bytes 8*256 --flops 256 --no-ceilings {QUICK} --json"
    );
    let report = tool.call(&line).json(0);
    assert_eq!((&report["format_version"], &report["device"]), (&json!(1), &tool.device()["name"]));
    assert_eq!(report["environment"]["devices"][0]["name"], report["device"]);
    let row = &report["results"][0];
    assert_eq!(json!([row["name"], row["params"], row["check"]]), json!(["swept", {}, "none"]));
    let [low, median, high] =
        ["low", "median", "high"].map(|k| row["time_ns"][k].as_f64().unwrap());
    assert!(0.0 < low && low <= median && median <= high);
    for (rate, work) in [("gbps", 2048.0), ("gflops", 256.0)] {
        assert!((row[rate].as_f64().unwrap() * median / work - 1.0).abs() < 1e-9);
    }
    assert!(warnings(row).contains(&"unchecked") && !warnings(row).contains(&"zero-data"));
}

#[test]
fn doubtful_conditions_are_named() {
    let zeros = "--bind x=zeros:f32:64 --bind y=zeros:f32:64 --threads 64";
    let warm = rows(&Tool::new(), zeros, 0);
    assert!(
        ["zero-data", "fits-cache", "validation"].iter().all(|w| warnings(&warm[0]).contains(w))
    );
    let cold = rows(&Tool::new(), &format!("{zeros} --cache cold"), 0);
    assert!(!warnings(&cold[0]).contains(&"fits-cache"));
}

#[test]
fn a_wrong_variant_is_failed_untimed_and_never_wins() {
    let sweep = "--sweep WG=16,32,64 -D WG={WG} -D BAD=16 --tune";
    let fixed = "--bind x=fill:f32:256:3 --bind y=zeros:f32:256 --threads 256";
    for (check, name) in [
        (format!("{fixed} --expect y=fill:f32:256:6"), "reference"),
        (format!("{DATA} --sweep N=256 --reference jobs/swept-reference.toml"), "reference"),
        (format!("{DATA} --check y"), "variants"),
    ] {
        let rows = rows(&Tool::new(), &format!("{sweep} {check}"), 1);
        assert_eq!(column(&rows, "check"), json!(["failed", name, name]));
        assert_eq!(json!([rows[0]["time_ns"], rows[0]["winner"]]), json!([null, false]));
        assert!(rows[0]["reason"].as_str().unwrap().contains("128"), "{}", rows[0]["reason"]);
        assert_ne!(rows[1]["winner"], rows[2]["winner"]);
    }
}

#[test]
fn a_variant_with_a_validation_error_is_failed_and_saves_nothing() {
    let tool = Tool::new();
    tool.write("overrun.comp", std::fs::read("examples/broken/overrun.comp").unwrap());
    let job = "overrun.comp --sweep N=6,8 --bind x=zeros:f32:{N} --threads 6 --save x={N}.npy";
    let report = tool.call(&format!("bench {job} --tune {QUICK} --validate=gpu --json")).json(1);
    let rows = report["results"].as_array().unwrap();
    assert_eq!(column(rows, "check"), json!(["failed", "none"]));
    assert_eq!(column(rows, "winner"), json!([false, true]));
    assert_eq!(["6.npy", "8.npy"].map(|name| tool.path(name).exists()), [false, true]);
}

#[test]
fn each_size_has_its_own_check_and_its_own_winner() {
    let sweep = "--sweep N=128..256*2 --sweep WG=32,64 -D WG={WG} --groups {ceil_div(N,WG)} \
                 --bind x=random:f32:{N} --bind y=zeros:f32:{N} --tune";
    for (check, name) in
        [("--check y", "variants"), ("--reference jobs/swept-reference.toml", "reference")]
    {
        let tool = Tool::new();
        let rows = rows(&tool, &format!("{sweep} {check} --save-winner jobs/best-{{N}}.toml"), 0);
        assert_eq!(rows[2]["params"], json!({"N": 256, "WG": 32}));
        assert_eq!(column(&rows, "check"), json!([name, name, name, name]));
        let winners: Vec<_> = rows.iter().filter(|row| row["winner"] == true).collect();
        assert_eq!(winners.len(), 2);
        for params in winners.iter().map(|row| &row["params"]) {
            let job = format!("jobs/best-{}.toml", params["N"]);
            let saved = tool.call(&format!("bench {job} {QUICK} --json")).json(0);
            assert_eq!(saved["results"][0]["kernels"][0]["local_size"][0], params["WG"]);
            let outputs = tool.outputs(&format!("{job} --print y"));
            assert_eq!(outputs["y"].as_array().unwrap().len(), params["N"]);
        }
    }
    let line = format!("bench shaders/swept.comp {sweep} {QUICK} --save-winner best.toml");
    Tool::new().call(&line).says(2, "there are 2 winners");
}

#[test]
fn a_variant_that_does_not_compile_or_fit_is_a_row_with_its_reason() {
    let tool = Tool::new();
    tool.write(
        "sized.comp",
        "#version 450\nlayout(local_size_x_id = 0) in;\n#if WG == 13\n#error unlucky\n#endif\n\
         layout(binding = 0) buffer X { uint x[]; };\nvoid main() { x[0] = 1; }",
    );
    let bench = |sizes: &str| {
        let sweep = format!("--sweep WG={sizes} -D WG={{WG}} --spec 0={{WG}}");
        tool.call(&format!(
            "bench sized.comp {sweep} --bind x=zeros:u32:1 --groups 1 {QUICK} --json"
        ))
    };
    let rows = &bench("13,1,1000000").json(0)["results"];
    assert!(rows[0]["reason"].as_str().unwrap().contains("unlucky"));
    assert_eq!(json!([rows[1]["reason"], rows[1]["batch"]]), json!([null, 1]));
    assert!(rows[2]["reason"].as_str().unwrap().contains("1000000"));
    bench("13").says(2, "unlucky");
    bench("1000000,2000000").text(3);
}

#[test]
fn devices_can_be_swept() {
    let tool = Tool::new();
    let device = tool.device();
    let sweep = format!("--sweep D={},99 --device {{D}}", device["index"]);
    let rows = rows(&tool, &format!("{DATA} {sweep}"), 0);
    assert_eq!(column(&rows, "device"), json!([device["name"], ""]));
    assert!(rows[1]["reason"].as_str().unwrap().contains("99"));
}

#[test]
fn a_job_of_several_dispatches_is_one_row() {
    let tool = Tool::new();
    let dispatch = |x, y| {
        format!(
            "[[dispatch]]\nshader = 'shaders/swept.comp'\nbind = {{ x = '{x}', y = '{y}' }}\n\
             groups = 1\n"
        )
    };
    let top = "expect.a = 'fill:f32:64:4'\nbuffers = { a = 'fill:f32:64:1', b = 'zeros:f32:64' }\n";
    tool.write("twice.toml", format!("{top}{}{}", dispatch("a", "b"), dispatch("b", "a")));
    let report =
        tool.call(&format!("bench twice.toml {QUICK} --validate=core,sync --json")).json(0);
    let [row] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(json!([row["check"], row["batch"]]), json!(["reference", 1]));
    assert_eq!(row["kernels"].as_array().unwrap().len(), 2);
}

#[test]
fn mistakes_in_the_flags_are_refused() {
    let tool = Tool::new();
    for (arguments, words) in [
        ("--sweep WG=1,2", "nothing uses the sweep variable `WG`"),
        ("--sweep WG=1 -D WG={WH}", "no --sweep defines `WH`"),
        ("--repeat 100001", "above the limit of 100000 for a job that is timed"),
        ("--bytes 4*", "--bytes: in `4*`"),
        ("--bytes 0", "must be above 0"),
        ("--check z", "`z`"),
        ("--out report.pdf", "must end in"),
        ("--out nowhere/report.json", "no folder `nowhere`"),
        ("--tune", "--sweep"),
    ] {
        tool.call(&format!("bench shaders/swept.comp {DATA} {QUICK} {arguments}")).says(2, words);
    }
    tool.call("bench --threads 4").says(2, "need a shader");
    tool.call("bench --only saxpi").says(2, "no `saxpi`");
}

#[test]
fn every_format_is_written_and_names_stay_text() {
    let tool = Tool::new();
    let files = "-o r.json -o r.csv -o r.md -o r.HTML";
    let line = format!(
        "bench shaders/swept.comp {DATA} {QUICK} --name =<b>|{{batch}} --sweep batch=1 {files}"
    );
    assert!(tool.call(&line).text(0).contains("=<b>|1"));
    let text = |name| String::from_utf8(tool.read(name)).unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&text("r.json")).unwrap()["results"][0]["name"],
        "=<b>|1"
    );
    assert!(text("r.csv").lines().nth(1).unwrap().starts_with("'=<b>|1,"));
    assert!(text("r.csv").starts_with("name,params.batch,device,"));
    assert!(text("r.md").contains(r"| =\<b\>\|1 |"));
    assert!(text("r.HTML").contains("<h1>=&lt;b&gt;|1</h1>") && !text("r.HTML").contains("<b>"));
}

#[test]
fn the_suite_is_verified_and_its_ceilings_are_cached() {
    let tool = Tool::with_empty_cache();
    let suite = tool.call(&format!("bench {QUICK} --json")).json(0);
    let rows = suite["results"].as_array().unwrap();
    assert_eq!(rows.len(), 13);
    for row in rows.iter().filter(|row| row["check"] != "reference") {
        assert!(row["name"] == "arithmetic/matrix" || row["name"] == "arithmetic/f16", "{row}");
    }
    let ceilings = &suite["environment"]["devices"][0]["ceilings"];

    for (work, name, rate) in
        [("--bytes 1e9 --flops 1", "memory", "gbps"), ("--bytes 1 --flops 1e9", "f32", "gflops")]
    {
        let report =
            tool.call(&format!("bench shaders/swept.comp {DATA} {work} {QUICK} --json")).json(0);
        assert_eq!(&report["environment"]["devices"][0]["ceilings"], ceilings);
        let row = &report["results"][0];
        let share = row[rate].as_f64().unwrap() / ceilings[name].as_f64().unwrap();
        assert_eq!(row["ceiling"]["name"], name);
        assert!((row["ceiling"]["share"].as_f64().unwrap() / share - 1.0).abs() < 1e-9);
    }
}

#[test]
fn the_example_in_the_manual_is_right_and_ceilings_are_measured_when_missing() {
    let tool = Tool::with_empty_cache();
    let example = std::fs::canonicalize("examples/matmul").unwrap();
    let line =
        format!("--sweep N=64 --sweep TILE=32,64 --sweep PER=4,8 --flops 2*N**3 {QUICK} --json");
    let mut command = tool.command("bench");
    command.arg(example.join("tiled.toml")).arg("--reference").arg(example.join("naive.toml"));
    let report = crate::tool::Ended::of(command.args(line.split(' '))).json(0);
    for row in report["results"].as_array().unwrap() {
        assert_eq!(json!([row["check"], row["ceiling"]["name"]]), json!(["reference", "f32"]));
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_keeps_what_is_done() {
    use std::{
        io::{BufRead, BufReader},
        process::{Command, Stdio},
    };

    let tool = Tool::new();
    let line =
        format!("bench shaders/swept.comp {DATA} --sweep I=1..4000 --name v{{I}} -v -o r.json");
    let mut child =
        tool.command(&line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("finished v2")));
    let signal = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
    lines.for_each(drop);
    assert_eq!(child.wait().unwrap().code(), Some(130));

    let report: Value = serde_json::from_slice(&tool.read("r.json")).unwrap();
    let rows = report["results"].as_array().unwrap();
    assert!(report["interrupted"] == true && (2..4000).contains(&rows.len()));
    assert!(rows.iter().all(|row| row["time_ns"].is_object()));
}
