//! `--validate`, `--check-nan`, `--profile`, `--trace` and `vkrun doctor`.

use std::{fs, process::Command, sync::OnceLock};

use serde_json::Value;

use crate::{
    support::skip,
    tool::{Ended, Tool},
};

/// It overruns 6 floats by 2, which stays within their memory's padding, and the layer skips it.
const OVERRUN: &str = "run overrun.comp --bind x=zeros:f32:6 --threads 6";
const NORMALIZE: &str = "run normalize.comp --bind v=list:f32:3,4,0,0 --threads 2";

fn with_broken_shaders() -> Tool {
    let tool = Tool::new();
    for name in ["overrun.comp", "normalize.comp"] {
        tool.write(name, fs::read(format!("examples/broken/{name}")).unwrap());
    }
    tool
}

/// If not, the test counts as skipped, at least in part.
fn has_new_layer(tool: &Tool) -> bool {
    static IS_NEW: OnceLock<bool> = OnceLock::new();
    let is_new =
        *IS_NEW.get_or_init(|| !tool.call("doctor").text(0).contains("validation layer 1.3."));
    if !is_new {
        skip("it needs validation layer 1.4");
    }
    is_new
}

#[test]
fn an_overrun_is_shown_as_a_compiler_would_show_it() {
    let tool = with_broken_shaders();
    let ended = tool.call(&format!("{OVERRUN} --validate"));
    ended.says(1, "]: access out of bounds: it reaches byte ");
    ended.says(1, "  --> overrun.comp:10\n   |\n10 |     x[i] = float(i);\n   |\n");
    assert!(!ended.stderr.contains("0x"), "{}", ended.stderr);
    if has_new_layer(&tool) {
        ended.says(1, "   = binding `x` (0.0), 24 bytes\n");
        ended.says(1, "at overrun.comp:10 came 2 times");
    }
    tool.call(&format!("{OVERRUN} --validate -v")).says(1, "The Vulkan spec states");
    tool.call("run overrun.comp --bind x=zeros:f32:8 --threads 8 --validate").text(0);
}

#[test]
fn repeats_are_folded_and_json_has_the_kernel_and_the_line() {
    let tool = with_broken_shaders();
    let dispatch = "[[dispatch]]\nshader = 'overrun.comp'\nthreads = 6\nbind = { x = 'x' }\n";
    tool.write("twice.toml", format!("[buffers]\nx = 'zeros:f32:6'\n{dispatch}{dispatch}"));
    let ended = Ended::of(tool.command("run twice.toml --json").env("VKRUN_VALIDATE", "gpu"));
    let report = ended.json(1);
    let [message] = &report["messages"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(message["severity"], "error");
    assert!(message["kernel"].as_str().unwrap().starts_with("overrun"), "{message}");
    assert_eq!(message["source"], "overrun.comp:10");
    assert!(message["count"].as_u64().unwrap() >= 2);
    assert_eq!(ended.stderr.matches("access out of bounds").count(), 1);
}

#[test]
fn printf_output_goes_to_standard_error_and_fails_nothing() {
    let ended = with_broken_shaders().call(&format!("{NORMALIZE} --validate=printf"));
    assert_eq!(ended.text(0), "");
    ended.says(0, "] v[0] has length 5.0\n");
    ended.says(0, "] v[1] has length 0.0\n");
}

#[test]
fn a_bad_printf_format_fails_the_run_and_is_no_output() {
    let tool = Tool::new();
    let header = "#version 450\n#extension GL_EXT_debug_printf : require";
    tool.write("say.comp", format!("{header}\nvoid main() {{ debugPrintfEXT(\"%s\", 1); }}"));
    let ended = tool.call("run say.comp --groups 1 --validate=printf");
    ended.says(1, "error[vkrun-printf-format]: printf format \"%s\": `%s` prints text");
    ended.says(1, "--> say.comp:3\n");
    tool.call("run say.comp --groups 1").text(0);
}

/// Debian 12's loader refuses the extension that sets a new layer up.
#[test]
fn a_new_layer_works_under_the_systems_own_loader() {
    let tool = with_broken_shaders();
    if !has_new_layer(&tool) {
        return;
    }
    let libraries = Command::new("/sbin/ldconfig").arg("-p").output().map(|it| it.stdout);
    let libraries = String::from_utf8(libraries.unwrap_or_default()).unwrap();
    let Some(loader) = libraries.split_whitespace().find(|it| it.ends_with("/libvulkan.so.1"))
    else {
        return skip("ldconfig knows no loader");
    };
    let call =
        |line| Ended::of(tool.command(&format!("{line} --validate")).env("VKRUN_LOADER", loader));
    call(OVERRUN).says(1, "--> overrun.comp:10\n");
    call(NORMALIZE).says(0, "] v[0] has length 5.0\n");
}

#[test]
fn a_nan_fails_the_run_only_when_asked() {
    let tool = with_broken_shaders();
    tool.call(NORMALIZE).text(0);
    tool.call(&format!("{NORMALIZE} --check-nan")).says(1, "wrote NaN to element 2 of `v`");
}

#[test]
fn a_profile_is_a_result_and_its_trace_has_the_dispatch_on_both_tracks() {
    let tool = with_broken_shaders();
    let report = tool.call(&format!("{NORMALIZE} --profile --repeat 2 --json")).json(0);
    let kernel = &report["profile"]["kernels"][0];
    let ns = |key: &str| kernel[key].as_u64().unwrap();
    assert!(kernel["count"] == 2 && ns("min_ns") + ns("max_ns") == ns("total_ns"), "{kernel}");
    let ended = tool.call(&format!("{NORMALIZE} --profile --trace trace.json"));
    assert!(ended.text(0).ends_with("100.0%\n"));
    let trace: Value = serde_json::from_slice(&tool.read("trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let dispatches =
        events.filter(|event| event["name"].as_str().unwrap().starts_with("normalize"));
    let mut tracks: Vec<_> = dispatches.map(|event| event["tid"].as_u64().unwrap()).collect();
    tracks.sort_unstable();
    assert_eq!(tracks, [1, 2]);
}

/// The doctor's findings under these variables, as `health topic: text => cure`.
#[track_caller]
fn doctor(variables: &[(&str, &str)], status: i32) -> String {
    let tool = Tool::new();
    let report =
        Ended::of(tool.command("doctor --json").envs(variables.iter().copied())).json(status);
    assert_eq!(report["can_run"], status == 0);
    let line = |finding: &Value| {
        let [health, topic, text, cure] =
            ["health", "topic", "text", "cure"].map(|key| finding[key].as_str().unwrap_or(""));
        assert_eq!(cure.is_empty(), matches!(health, "ok" | "note"), "{finding}");
        format!("{health} {topic}: {text} => {cure}")
    };
    report["findings"].as_array().unwrap().iter().map(line).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_has(report: &str, lines: &[&str]) {
    lines.iter().for_each(|line| assert!(report.contains(line), "no `{line}` in:\n{report}"));
}

#[test]
fn the_doctor_goes_from_the_loader_to_a_kernel() {
    let report = doctor(&[], 0);
    assert!(!report.contains("no folder"), "{report}");
    assert_has(&report, &["ok loader", "ok driver", "ok device", "chosen by `", "ok compiler"]);
    assert_has(&report, &["modes at once: core,sync,gpu", "ok kernel"]);
    let info = Tool::new().call("info --json").json(0);
    let is_cpu = |device: &Value| device["kind"] == "cpu";
    let only_software = info["devices"].as_array().unwrap().iter().all(is_cpu);
    assert_eq!(report.contains("warning device: there is only a software device"), only_software);
}

#[test]
fn the_doctor_warns_if_and_only_if_the_driver_ends_long_loops() {
    let tool = Tool::new();
    let shader = "#version 450\nlayout(binding = 0) buffer Y { uint y[]; };\n\
                  void main() { while (y[0] < 100000) atomicAdd(y[0], 1); }";
    tool.write("long.comp", shader);
    let ended = tool.call("run long.comp --bind y=zeros:u32:1 --groups 1 --print y");
    let count = ended.text(0).trim_matches(|c: char| !c.is_ascii_digit());
    let report = doctor(&[], 0);
    match count {
        "100000" => assert!(!report.contains("loops"), "{report}"),
        _ => assert_has(&report, &[&format!("loops after {count} iterations")]),
    }
}

#[test]
fn the_doctor_exits_3_with_the_cause_when_no_kernel_can_run() {
    let no_loader = doctor(&[("VKRUN_LOADER", "./none.so")], 3);
    assert_has(&no_loader, &["note loader: ./none.so: ", "problem loader", "(VKRUN_LOADER)"]);
    let no_folder = doctor(&[("VKRUN_LOADER", "/nowhere/none.so")], 3);
    assert_has(&no_folder, &["note loader: no folder /nowhere", "problem loader"]);
    let no_driver = doctor(&[("VK_DRIVER_FILES", "none.json")], 3);
    assert_has(&no_driver, &["problem driver", "VK_DRIVER_FILES=none.json hides every other"]);
    let no_match = doctor(&[("VKRUN_DEVICE", "name:nobody")], 3);
    assert_has(&no_match, &["not chosen by `name:nobody`", "problem device"]);
    assert_has(&doctor(&[("VKRUN_DEVICE", "fastest")], 3), &["problem environment: VKRUN_DEVICE"]);
}

#[test]
fn the_doctor_only_warns_of_a_missing_layer_or_compiler() {
    let report = doctor(&[("VK_LAYER_PATH", "none"), ("PATH", "none")], 0);
    assert_has(&report, &["warning layer", "VK_LAYER_PATH=none can hide layers"]);
    assert_eq!(report.contains("warning compiler"), !cfg!(feature = "shaderc"));
}

#[test]
fn the_guides_commands_print_what_it_shows() {
    let (tool, guide) = (Tool::new(), fs::read_to_string("docs/debugging.md").unwrap());
    if !has_new_layer(&tool) {
        return;
    }
    if tool.device()["kind"] != "cpu" {
        return skip("the guide shows a software device");
    }
    for name in ["overrun", "normalize", "sum"] {
        let path = format!("examples/broken/{name}.comp");
        tool.write(&path, fs::read(&path).unwrap());
    }
    let examples: Vec<&str> = guide.split("```console\n$ vkrun ").skip(1).collect();
    assert_eq!(examples.len(), 6);
    for example in examples {
        let (line, shown) = example.split("```").next().unwrap().split_once('\n').unwrap();
        assert_eq!(tool.call(line).stderr, shown, "{line}");
    }
}
