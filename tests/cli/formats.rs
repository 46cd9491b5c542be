//! The samples in `tests/formats` that the tool wrote with rounds, text data and line counts.

use serde_json::json;

use crate::tool::Tool;

fn with_samples(names: &[&str]) -> Tool {
    let tool = Tool::new();
    for name in names {
        tool.write(
            &format!("jobs/{name}"),
            std::fs::read(format!("tests/formats/{name}")).unwrap(),
        );
    }
    tool
}

#[test]
fn the_job_with_rounds_variables_and_parts_still_runs() {
    let tool = with_samples(&["job-1-rounds.toml", "particles-1.csv"]);
    let expected = json!({
        "a": [9234], "b": [923], "end": [92348], "arena[:,0]": [920, 9230, 92340],
        "p.mass": [0.5, -1.25], "p[1].position": [-1.0, 0.0, 1.0], "q.id": [105, 106],
    });
    assert_eq!(tool.outputs("jobs/job-1-rounds.toml"), expected);

    // Its `save_failed` saves although the added check fails.
    let failing = "--set FIRST=5 --expect a=list:u32:0 --save end=end.txt";
    tool.call(&format!("run jobs/job-1-rounds.toml {failing}")).says(1, "a[0] is 9567");
    assert_eq!(tool.read("end.txt"), b"95678\n");
}

#[test]
fn results_with_lines_assembly_and_hosts_are_still_compared() {
    for (name, median) in [("lines", 119_773.5), ("isa", 1.0), ("host", 61_161.0)] {
        let name = format!("results-1-{name}.json");
        let report =
            with_samples(&[&name]).call(&format!("compare jobs/{name} jobs/{name} --json"));
        let row = &report.json(0)["results"][0];
        assert_eq!(
            (&row["a"]["time_ns"]["median"], &row["ratio"]),
            (&json!(median), &json!(1.0)),
            "{row}"
        );
    }
}
