//! `vkrun info`, the global flags and the help.

use serde_json::Value;

use crate::tool::{Ended, Tool};

#[test]
fn info_describes_the_device_that_a_run_uses() {
    let tool = Tool::new();
    let device = tool.device();
    let report = tool.call("run shaders/nothing.comp --groups 1 --json").json(0);
    assert_eq!(device["name"], report["device"]);
    assert_eq!(device["supported"], true);
    assert!(
        ["discrete", "integrated", "virtual", "cpu"].contains(&device["kind"].as_str().unwrap())
    );
    let memory = &device["memory"];
    let total = memory["total"].as_u64().unwrap();
    assert!(total >= 1 << 28 && memory["unified"].as_u64().unwrap() <= total);
    assert!(memory["used"].is_u64() || memory.get("used") == Some(&Value::Null));

    let heading = format!("{}: {} (selected)\n", device["index"], device["name"].as_str().unwrap());
    assert!(tool.call("info").text(0).contains(&heading));
}

#[test]
fn devices_are_listed_even_when_none_matches() {
    let info = Tool::new().call("info --json --device name:no-such-maker").json(3);
    assert_eq!(info.get("selected"), Some(&Value::Null));
    assert_eq!(info["devices"][0]["index"], 0);
}

#[test]
fn the_flag_overrides_the_environment() {
    let tool = Tool::new();
    let with_variable = |line| Ended::of(tool.command(line).env("VKRUN_DEVICE", "99"));
    with_variable("info").says(3, "99");
    assert_eq!(with_variable("--device 0 info --json").json(0)["selected"], 0);
    let mut run = tool.command("run shaders/nothing.comp --groups 1 --validate=off");
    Ended::of(run.env("VKRUN_VALIDATE", "1").env("VK_LAYER_PATH", "none")).text(0);
    let mut bench = tool.command("bench --only round-trip --device 99");
    Ended::of(bench.env("VKRUN_DEVICE", "nonsense")).says(3, "99");
}

#[test]
fn bad_global_flags_are_bad_usage() {
    let tool = Tool::new();
    tool.call("info --device fastest").says(2, "--device: ");
    tool.call("info --validate=everything").says(2, "--validate: ");
    tool.call("run").says(2, "SHADER|JOB.toml");
    let error = tool.call("info --json --bogus").json(2);
    assert!(error["status"] == 2 && error["error"].as_str().unwrap().contains("--bogus"));
}

#[test]
fn help_and_completions_need_no_vulkan() {
    let tool = Tool::new();
    let call = |line: &str| Ended::of(tool.command(line).env("VKRUN_LOADER", "no-loader"));
    for command in
        ["", "info", "doctor", "inspect", "run", "test", "bench", "compare", "completions"]
    {
        assert!(call(&format!("{command} --help")).text(0).contains("\nExample"), "{command}");
    }
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(call(&format!("completions {shell}")).text(0).contains("subgroup-size"), "{shell}");
    }
    call("info").says(3, "no-loader");
}
