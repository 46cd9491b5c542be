//! `vkrun inspect`. No test here has a loader.

use serde_json::{Value, json};

use crate::tool::{Ended, Tool};

fn inspect(arguments: &str) -> Ended {
    let tool = Tool::new();
    Ended::of(tool.command(&format!("inspect {arguments}")).env("VKRUN_LOADER", "no-loader"))
}

fn entry_point(arguments: &str) -> Value {
    inspect(&format!("{arguments} --json")).json(0)["entry_points"][0].clone()
}

/// The values of these keys, for each object in the array.
fn rows(objects: &Value, keys: &[&str]) -> Value {
    let row = |object: &Value| Value::from_iter(keys.iter().map(|key| object[key].clone()));
    objects.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn json_gives_the_whole_interface() {
    let entry = entry_point("shaders/saxpy.comp -I shaders/include --spec 0=64");
    assert_eq!(
        rows(&json!([entry]), &["name", "local_size", "shared_bytes", "requires"]),
        json!([["main", [64, 1, 1], 0, []]])
    );
    assert_eq!(
        rows(&entry["bindings"], &["set", "binding", "name", "kind", "count", "writable"]),
        json!([
            [0, 0, "x", "storage_buffer", 1, false],
            [1, 2, "result", "storage_buffer", 1, true]
        ])
    );
    assert_eq!(entry["push_constants"]["size"], 8);
    assert_eq!(
        rows(&entry["push_constants"]["members"], &["name", "offset", "type"]),
        json!([["a", 0, "f32"], ["n", 4, "u32"]])
    );
    assert_eq!(
        rows(&entry["spec_constants"], &["id", "type", "default"]),
        json!([[0, "u32", 2], [1, "f32", 0.0]])
    );
    assert_eq!(entry["spec_constants"][1]["name"], "BIAS");
}

#[test]
fn what_is_absent_or_open_is_null() {
    let entry = entry_point("shaders/arrays.comp -D LENGTH=");
    assert_eq!(entry.get("push_constants"), Some(&Value::Null));
    assert_eq!(entry["bindings"][0].get("count"), Some(&Value::Null));
    assert!(entry["requires"].as_array().unwrap().contains(&json!("runtimeDescriptorArray")));
}

#[test]
fn the_text_has_a_row_for_each_binding_and_member() {
    let ended = inspect("shaders/uniforms.comp");
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let lines: Vec<String> = ended.text(0).lines().map(words).collect();
    for row in ["0.2 y storage buffer f32 4 write", "16 colour 3 × f32", "0 corner 2 × i32"] {
        assert!(lines.iter().any(|line| line == row), "`{row}` is not in {lines:#?}");
    }
}

#[test]
fn a_file_that_is_no_shader_is_bad_input() {
    inspect("data/grid.npy").says(2, "grid.npy");
    inspect("job.toml").says(2, "`job.toml` is no shader; `vkrun run` takes it");
    inspect("gone.comp").says(2, "cannot read `gone.comp`");
}

#[test]
fn a_matrix_shows_the_order_of_its_language() {
    let tool = Tool::new();
    tool.write(
        "m.hlsl",
        "RWStructuredBuffer<float> o : register(u0); cbuffer C : register(b1) { float2x3 m; };
         [numthreads(1, 1, 1)] void main() { o[0] = m[0][0]; }",
    );
    tool.write(
        "m.comp",
        "#version 450\nlayout(binding = 1) uniform C { mat3x2 m; }; void main() {}",
    );
    for (file, text, order) in
        [("m.hlsl", "row by row", "rows"), ("m.comp", "column by column", "columns")]
    {
        let ended = tool.call(&format!("inspect {file}"));
        assert!(ended.text(0).contains(&format!("6 × f32 (2 rows of 3, given {text})")), "{file}");
        let report = tool.call(&format!("inspect {file} --json")).json(0);
        let block =
            &report["entry_points"][0]["bindings"].as_array().unwrap().last().unwrap()["block"];
        assert_eq!(block["members"][0]["matrix"], json!({"rows": 2, "columns": 3, "order": order}));
    }
}
