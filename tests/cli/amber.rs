//! `vkrun test`.

use std::fs;

use serde_json::Value;

use crate::tool::{Ended, Tool};

/// Lines 2 to 9 of a script: a shader `s`, and a buffer `b` of 64 floats that is not bound yet.
const OPEN: &str = "SHADER compute s GLSL
#version 450
layout(binding = 0) buffer B { float b[]; };
void main() { b[0] = 1; }
END
BUFFER b DATA_TYPE float SIZE 64 FILL 0
PIPELINE compute p
ATTACH s
";
const BIND: &str = "BIND BUFFER b AS storage DESCRIPTOR_SET 0 BINDING 0";

/// Runs the scripts, which lack their first line, in one call. Each must end as `status`, for a
/// reason that holds its words.
#[track_caller]
fn assert_all(scripts: &[(&str, &str)], status: &str, exit_status: i32) {
    let (tool, mut line) = (Tool::new(), "test --json --validate=core,sync".to_owned());
    for (index, (script, _)) in scripts.iter().enumerate() {
        tool.write(&format!("{index}.amber"), format!("#!amber\n{script}"));
        line += &format!(" {index}.amber");
    }
    let report = tool.call(&line).json(exit_status);
    for (case, (script, words)) in report["cases"].as_array().unwrap().iter().zip(scripts) {
        let reason = case["reason"].as_str().unwrap_or_default();
        assert!(case["status"] == status && reason.contains(words), "{case} from:\n{script}");
    }
    assert_eq!((&report[status], &report["passed"]), (&scripts.len().into(), &0.into()));
    assert_eq!(report["messages"], Value::Array(Vec::new()));
}

#[test]
fn the_projects_scripts_pass() {
    let tool = Tool::new();
    let optional = [("subgroups", "subgroupSizeControl"), ("wide_and_narrow", "shaderFloat64")];
    let possible =
        optional.into_iter().filter(|(_, feature)| tool.has(feature)).map(|(name, _)| name);
    let names =
        ["bindings", "expectations", "images", "initialisers", "layouts", "sources", "spirv_1_4"];
    let paths: Vec<_> = (names.into_iter().chain(possible))
        .map(|name| fs::canonicalize(format!("tests/cli/scripts/{name}.amber")).unwrap())
        .collect();
    let mut command = tool.command("test --json --validate=core,sync");
    let report = Ended::of(command.args(&paths)).json(0);
    assert_eq!(report["passed"], paths.len(), "{report:#}");
    assert_eq!(report["messages"], Value::Array(Vec::new()));
}

#[test]
fn each_expectation_fails_just_past_its_edge() {
    let script = fs::read_to_string("tests/cli/scripts/expectations.amber").unwrap();
    let cases = [
        ("v IDX 0 EQ 10 200.0001", "`v` has 200.0 at byte 4, which is not EQ 200.0001 (1 of 2"),
        ("v IDX 8 EQ 0", "NaN at byte 8"),
        ("v IDX 8 LT 0", "not LT"),
        ("v IDX 0 TOLERANCE 1% EQ inf", "not EQ inf"),
        ("v IDX 0 NE 10", "not NE"),
        ("v IDX 0 LT 10", "not LT"),
        ("v IDX 0 LE 9.999", "not LE"),
        ("v IDX 0 GT 10", "not GT"),
        ("v IDX 0 GE 10.001", "not GE"),
        ("v IDX 0 TOLERANCE 0.5 2% EQ 9.49 204", "byte 0"),
        ("v IDX 0 TOLERANCE 0.5 2 % EQ 9.5 204.1", "byte 4"),
        ("a EQ_BUFFER c", "at byte 12, `a` has 4 and `c` has 8"),
        ("a RMSE_BUFFER c TOLERANCE 1.99", "is 2, not at most 1.99"),
        ("p IDX 0 0 SIZE 2 1 EQ_RGB 3 2 1", "B = 9.0 at 1, 0"),
        ("p IDX 0 0 SIZE 1 1 EQ_RGBA 3 2 1 5", "A = 4.0"),
        ("p EQ_HISTOGRAM_EMD_BUFFER brighter TOLERANCE 0.249", "is 0.25"),
    ];
    let scripts = cases.map(|(check, words)| (format!("{script}EXPECT {check}"), words));
    assert_all(&scripts.each_ref().map(|(script, words)| (script.as_str(), *words)), "failed", 1);
}

#[test]
fn what_cannot_run_here_is_skipped_with_its_reason() {
    let huge = "SHADER compute s GLSL\n#version 450\nshared float x[1 << 24];
        void main() { x[0] = 1; }\nEND\nPIPELINE compute p\nATTACH s\nEND";
    let scripts = [
        ("SHADER vertex v PASSTHROUGH", ":2: it needs graphics"),
        ("PIPELINE graphics p", "graphics"),
        ("SHADER compute k OPENCL-C", "OpenCL"),
        ("DEVICE_FEATURE geometryShader", "geometryShader"),
        ("DEVICE_EXTENSION VK_NONE_such", "VK_NONE_such"),
        ("INSTANCE_EXTENSION VK_NONE_such", "VK_NONE_such"),
        ("IMAGE i FORMAT R8_UNORM MIP_LEVELS 2 DIM_1D WIDTH 2", "MIP_LEVELS"),
        (&format!("{OPEN}SUBGROUP s\nREQUIRED_SIZE 1024\nEND\nEND"), "subgroups of 1024"),
        (&format!("{OPEN}{BIND} DESCRIPTOR_OFFSET 1\nEND\nRUN p 1 1 1"), "the offset 1"),
        (&format!("{OPEN}{BIND}\nEND\nRUN p 1 4000000000 1"), "maxComputeWorkGroupCount"),
        (huge, "maxComputeSharedMemorySize"),
    ];
    assert_all(&scripts, "skipped", 0);
}

#[test]
fn a_wrong_script_is_bad_input_with_its_line() {
    let scripts = [
        ("\n\nBUFER b", ":4: `BUFER` is not known here; did you mean `BUFFER`?"),
        ("BUFFER b DATA_TYPE vec5<float> DATA 1 END", "vec5"),
        ("BUFFER b DATA_TYPE uint8 DATA\n1\n256\nEND", ":4: 256 is out of range"),
        ("BUFFER b DATA_TYPE int32 DATA 1.5 END", "float"),
        ("BUFFER b DATA_TYPE vec2<float> DATA 1 2 3 END", "takes 4 numbers"),
        ("BUFFER b DATA_TYPE float DATA 1", "no END"),
        ("BUFFER b DATA_TYPE float SIZE 1 FILL 0 0", "does not belong"),
        ("BUFFER b DATA_TYPE float SIZE 1 FILE BINARY none", "none"),
        ("BUFFER b DATA_TYPE float DATA 1 END\nEXPECT b IDX 0 EQ 1 1", ":3: byte 4 is beyond"),
        ("BUFFER b DATA_TYPE float DATA 1 END\nEXPECT b IDX 0 EQ", "a number"),
        ("IMAGE i WIDTH 2 DIM_2D FORMAT R8_UNORM", "needs a HEIGHT"),
        ("IMAGE i DIM_1D HEIGHT 2 WIDTH 2 FORMAT R8_UNORM", "HEIGHT of a 1D image"),
        ("IMAGE i DIM_1D WIDTH 2", "DATA_TYPE or a FORMAT"),
        ("IMAGE i WIDHT 2", "did you mean `WIDTH`?"),
        ("EXPECT c IDX 0 EQ 1", "no buffer `c`"),
        ("VIRTUAL_FILE ../out\nEND", "plain relative path"),
        ("SHADER compute s GLSL\n#version 450\nvoid main() { oops; }\nEND", ":4: s:2: error"),
        (&format!("{OPEN}END\nRUN p 1 1 1"), ":11: pipeline `p` does not BIND `b` (0.0)"),
        (&format!("{OPEN}{}\nEND\nRUN p 1 1 1", BIND.replace("storage", "uniform")), "line 10"),
        (&format!("{OPEN}{BIND} DESCRIPTOR_RANGE 260\nEND\nRUN p 1 1 1"), "256 bytes"),
    ];
    assert_all(&scripts, "failed", 2);
}

#[test]
fn every_script_is_reported_whatever_its_line_ends_and_name() {
    let (tool, good) = (Tool::new(), fs::read_to_string("examples/double.amber").unwrap());
    tool.write("un été/A.AMBER", format!("\u{feff}{good}\n\n").replace('\n', "\r\n"));
    tool.write("wrong.amber", good.replace("2 3 4 5", "2 3 4 6"));
    tool.write("draw.amber", "#!amber\nPIPELINE graphics p");
    let mut command = tool.command("test wrong.amber draw.amber");
    assert_eq!(
        Ended::of(command.arg("un été/A.AMBER")).text(1),
        "FAIL  wrong.amber:17: `x` has 5.0 at byte 12, which is not EQ 6.0 (1 of 4 values are wrong)
skip  draw.amber:2: it needs graphics, which vkrun does not support
pass  un été/A.AMBER
1 passed, 1 failed, 1 skipped
"
    );
    assert!(tool.call("test none.amber").text(2).contains("cannot read `none.amber`"));
}

#[test]
fn a_validation_error_fails_each_script_that_repeats_it() {
    let (tool, overrun) = (Tool::new(), OPEN.replace("b[0]", "b[6]").replace("SIZE 64", "SIZE 6"));
    tool.write("overrun.amber", format!("#!amber\n{overrun}{BIND}\nEND\nRUN p 1 1 1"));
    let report = tool.call("test overrun.amber overrun.amber --validate=gpu --json").json(1);
    assert_eq!(report["failed"], 2, "{report:#}");
}

#[test]
fn a_sound_script_needs_a_device() {
    let tool = Tool::new();
    tool.write("empty.amber", "#!amber");
    tool.call("test empty.amber --device 99").says(3, "99");
}
