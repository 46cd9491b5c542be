//! `--lines` and `--isa`, as the tool shows them. The counter's own tests are in `tests/sanitizer`.

use serde_json::{Value, json};

use crate::tool::{BRIEFLY, Tool};

fn line<'a>(of: &'a Value, text: &str) -> &'a Value {
    let lines = of["lines"].as_array().unwrap();
    lines.iter().find(|it| it["text"].as_str().unwrap().contains(text)).unwrap()
}

fn tool() -> Option<Tool> {
    Some(Tool::with_examples()).filter(|it| it.has("subgroupShuffle"))
}

#[test]
fn the_transposition_goes_from_scattered_through_conflicts_to_neither() {
    let Some(tool) = tool() else { return };
    let run = |flags| {
        let flags = format!("{flags} --set N=64 --reference examples/transpose/direct.toml");
        tool.call(&format!(
            "run examples/transpose/{flags} --lines --sanitize --validate=core,sync --json"
        ))
        .json(0)
    };
    let [direct, tiled, padded] = ["direct.toml", "tiled.toml", "tiled.toml --set PAD=1"].map(run);
    let lanes = direct["subgroup_size"].as_f64().unwrap().min(32.0);
    let write = line(&direct, "= value");
    assert_eq!(write["source"], "examples/transpose/direct.comp:12");
    assert_eq!(
        (&write["executions"], &write["bytes_written"]),
        (&json!(64 * 64), &json!(4 * 64 * 64))
    );
    assert_eq!(write["coalescing"], 1.0 / lanes.min(8.0));
    assert_eq!(line(&direct, "float value")["coalescing"], 1.0);
    for (report, ways) in [(&tiled, lanes), (&padded, 1.0)] {
        let write = line(report, "= tile[");
        assert_eq!((&write["coalescing"], &write["bank_ways"]), (&json!(1.0), &json!(ways)));
        assert_eq!(write["bank_conflicts"], (64.0 * 64.0 / lanes * (ways - 1.0)) as u64);
        assert_eq!(report["messages"], json!([]));
    }
}

#[test]
fn the_counts_add_up_over_rounds_and_leave_the_results_alone() {
    let Some(tool) = tool() else { return };
    let flags = "run examples/scale.comp --bind x=iota:f32:5 --push factor=2 --threads 5 \
                 --rounds 3 --repeat 2 --print x --lines";
    let report = tool.call(&format!("{flags} --json")).json(0);
    assert_eq!(report["outputs"]["x"], json!([0.0, 64.0, 128.0, 192.0, 256.0]));
    assert_eq!(line(&report, "*= ")["flops"], 30);
    let text = tool.call(flags);
    assert!(text.text(0).contains("240 B of buffer traffic and 30 flops"), "{}", text.stdout);
}

#[test]
fn a_benchmark_takes_its_work_from_the_counts_and_its_report_has_a_heat_map() {
    let Some(tool) = tool() else { return };
    tool.write(
        "a.comp",
        "#version 450\nlayout(binding = 0) buffer B { float x[]; };\n\
        void main() {\n for (int i = 0; i < K; i++) x[0] *= 1.0; // <b>\n}",
    );
    let flags = format!(
        "bench a.comp --bind x=iota:f32:1 --groups 1 --sweep K=2,5 -D K={{K}} --lines --tune \
         --json {BRIEFLY}"
    );
    let work = |row: &Value| {
        ["gbps", "gflops"].map(|it| {
            (row[it].as_f64().unwrap() * row["time_ns"]["median"].as_f64().unwrap()).round()
        })
    };
    let rows = &tool.call(&format!("{flags} --out a.html --out a.json")).json(0)["results"];
    assert_eq!([work(&rows[0]), work(&rows[1])], [[16.0, 2.0], [40.0, 5.0]]);
    assert_ne!(rows[0]["winner"], rows[1]["winner"]);
    assert_eq!(line(&rows[1], "for (")["executions"], 6);
    assert_eq!(work(&tool.call(&format!("{flags} --bytes 8")).json(0)["results"][1]), [8.0, 5.0]);

    let html = String::from_utf8(tool.read("a.html")).unwrap();
    assert!(html.contains("<h2>Lines of a K=5") && html.contains("x[0] *= 1.0; // &lt;b&gt;</td>"));
    tool.call("compare a.json a.json").text(0);
}

#[test]
fn spirv_without_lines_still_gives_its_totals() {
    let Some(tool) = tool() else { return };
    let compiled =
        tool.command_of("glslc").args(["examples/scale.comp", "-O", "-o", "a.spv"]).status();
    assert!(compiled.unwrap().success());
    let ended = tool.call("run a.spv --bind 0=iota:f32:5 --push 0=2 --threads 5 --lines --json");
    ended.says(0, "the SPIR-V has no lines");
    let lines = &ended.json(0)["lines"];
    assert_eq!((&lines[0]["source"], &lines[0]["bytes_read"]), (&Value::Null, &json!(20)));
}

#[test]
fn a_driver_gives_its_assembly_or_is_said_to_have_none() {
    let ended = Tool::with_examples().call("run examples/job.toml --isa --json");
    let has_assembly = ended.json(0)["isa"].is_array();
    assert_ne!(has_assembly, ended.stderr.contains("gives no assembly"), "{}", ended.stderr);
}

mod radv {
    use super::*;

    #[test]
    #[ignore = "it needs AMD's driver: use scripts/radv"]
    fn every_command_prints_the_assembly_even_from_the_cache() {
        let tool = Tool::with_examples();
        for line in [
            "inspect examples/scale.comp",
            "run examples/scale.comp --bind x=iota:f32:4 --push factor=2 --threads 4",
        ] {
            assert!(!tool.call(line).text(0).contains("s_endpgm"));
            for _ in 0..2 {
                let ended = tool.call(&format!("{line} --isa"));
                assert!(ended.text(0).contains("v_mul_f32") && ended.stdout.contains("s_endpgm"));
            }
        }
    }
}
