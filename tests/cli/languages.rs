//! WGSL, Slang and DXC's HLSL.

use serde_json::json;

use crate::tool::{Ended, Tool};

const WGSL: &str = "\
override WIDTH: u32 = 1;
@id(7) override FACTOR: f32;
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(WIDTH)
fn scale(@builtin(global_invocation_id) id: vec3u) {
    x[id.x] *= FACTOR;
}
@compute @workgroup_size(1)
fn clear() { x[0] = 0; }
@fragment fn colour() -> @location(0) vec4f { return vec4f(); }";

const HLSL: &str = "\
RWStructuredBuffer<float> x : register(u0);
[numthreads(1, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) { x[id.x] *= 2; }";

const DATA: &str = "--bind x=list:f32:1,2 --print x";

#[test]
fn wgsl_runs_with_its_overrides_set_by_name_or_id() {
    let tool = Tool::new();
    tool.write("a.wgsl", format!("\u{feff}{}", WGSL.replace('\n', "\r\n")));
    let run = |flags: &str| tool.outputs(&format!("a.wgsl {DATA} --groups 1 {flags}"))["x"].clone();
    assert_eq!(run("--entry scale -D FACTOR=3"), json!([3.0, 2.0]));
    assert_eq!(run("--entry scale --spec 7=0.5 --spec WIDTH=2"), json!([0.5, 1.0]));
    assert_eq!(run("--entry clear"), json!([0.0, 2.0]));
    tool.refuses(&format!("a.wgsl {DATA} --groups 1 --entry scale"), "-D NAME=VALUE");
    tool.call("inspect a.wgsl -D FACTOR=1 -D OTHER=2").text(0);
    tool.call("inspect a.wgsl --spec WIDHT=2")
        .says(2, "no override `WIDHT`; it has `WIDTH` and `FACTOR`");
    tool.call("inspect a.wgsl --spec WIDTH=2.5").says(2, "override `WIDTH`: 2.5 is a float");
}

const OVERRIDES: &str = "\
const TWO = 2u;
override WIDTH = TWO;
override STEP = 0.1;
override TWICE = 2 * STEP;
@id(7) override FACTOR: i32;
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(WIDTH * 2) fn main() { x[0] = TWICE * f32(FACTOR); }";

#[test]
fn inspect_lists_overrides_even_if_one_has_no_value() {
    let tool = Tool::new();
    tool.write("a.wgsl", OVERRIDES);
    let report = tool.call("inspect a.wgsl --json").json(0);
    assert_eq!(
        report["overrides"],
        json!([
            {"id": null, "name": "WIDTH", "type": "u32", "default": 2, "required": false},
            {"id": null, "name": "STEP", "type": "f32", "default": 0.1, "required": false},
            {"id": null, "name": "TWICE", "type": "f32", "default": null, "required": false},
            {"id": 7, "name": "FACTOR", "type": "i32", "default": null, "required": true},
        ])
    );
    tool.call("inspect a.wgsl").says(0, "override `FACTOR` has no default, and is taken to be 1");
    let given = tool.call("inspect a.wgsl --spec 7=3");
    let words = Vec::from_iter(given.text(0).split_whitespace()).join(" ");
    let rows = "WIDTH u32 2 STEP f32 0.1 TWICE f32 computed FACTOR i32 none 7";
    assert!(words.contains(rows) && given.stderr.is_empty(), "{words}{}", given.stderr);
    tool.refuses(
        &format!("a.wgsl {DATA} --groups 1"),
        "a.wgsl:5: error: override `FACTOR` has no default; set it with --spec NAME=VALUE",
    );
}

#[test]
fn pushing_an_override_or_a_specialisation_constant_points_to_spec() {
    let tool = Tool::new();
    tool.write("a.wgsl", OVERRIDES);
    let push = |name| format!("a.wgsl {DATA} --groups 1 --spec 7=1 --push {name}=2");
    tool.refuses(&push("STEP"), "`STEP` is an override, not a push constant; use `--spec STEP=");
    tool.refuses(&push("OTHER"), "no push constant `OTHER`");
    tool.write(
        "a.comp",
        "#version 450
        layout(constant_id = 0) const float STEP = 1;
        layout(binding = 0) buffer B { float x[]; };
        void main() { x[0] = STEP; }",
    );
    tool.refuses(
        &format!("a.comp {DATA} --groups 1 --push STEP=2"),
        "`STEP` is a specialisation constant, not a push constant; use `--spec STEP=VALUE`",
    );
}

#[test]
fn the_job_of_a_wgsl_shader_has_its_overrides_and_either_flag_changes_them() {
    let tool = Tool::new();
    tool.write("a.wgsl", OVERRIDES);
    tool.call("inspect a.wgsl --job job.toml").text(0);
    let run = |flags: &str| tool.outputs(&format!("job.toml --set N=1 {flags}"))["x"].clone();
    assert_eq!(run(""), json!([0.2]));
    assert_eq!(run("--spec STEP=2 -D FACTOR=3"), json!([12.0]));
    tool.refuses("job.toml --spec 7=3", "one value by its name, and another by its id");
}

#[test]
fn wgsl_errors_and_findings_have_their_lines() {
    let tool = Tool::new();
    let flags = format!("a.wgsl {DATA} --entry scale -D FACTOR=2 --threads 3");
    for (mistake, words) in [("FACTRO", "FACTRO"), ("1u", "u32"), ("", "expected")] {
        tool.write("a.wgsl", WGSL.replace("*= FACTOR", &format!("*= {mistake}")));
        tool.refuses(&flags, "a.wgsl:6: error: ");
        tool.refuses(&flags, words);
    }
    tool.write("a.wgsl", WGSL);
    let message = &tool.call(&format!("run {flags} --sanitize --json")).json(1)["messages"][0];
    assert_eq!((&message["id"], &message["source"]), (&json!("vkrun-memory"), &json!("a.wgsl:6")));
}

#[test]
fn a_wgsl_struct_can_be_in_a_buffer_in_shared_memory_and_in_a_variable() {
    let tool = Tool::new();
    let source = "
        struct Pair { a: array<u32, 2>, b: u32 }
        @group(0) @binding(0) var<storage, read_write> x: array<Pair>;
        var<workgroup> tile: array<Pair, 3>;
        @compute @workgroup_size(2)
        fn main(@builtin(local_invocation_index) i: u32) {
            tile[i] = x[i];
            workgroupBarrier();
            var other = tile[1 - i];
            other.b += tile[i].a[1] + tile[2].b;
            x[i] = other;
        }";
    tool.write("a.wgsl", source);
    for flags in ["", "--sanitize", "--lines"] {
        let outputs =
            tool.outputs(&format!("a.wgsl --bind x=iota:u32:6 --groups 1 --print x {flags}"));
        assert_eq!(outputs["x"], json!([3, 4, 6, 0, 1, 6]), "{flags}");
    }
}

#[test]
fn wgsl_may_enable_halves_and_subgroups_and_only_its_own_lines_are_counted() {
    let tool = Tool::new();
    if !tool.has("shaderFloat16") {
        return;
    }
    let source = "enable f16;
        enable subgroups;
        @group(0) @binding(0) var<storage, read_write> x: array<f16>;
        @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) {
            for (var k = 0; k < 2; k++) { x[i] *= f16(subgroupAdd(1u)); }
        }";
    tool.write("a.wgsl", source);
    let report =
        tool.call("run a.wgsl --bind x=list:f16:1,2 --groups 1 --print x --lines --json").json(0);
    assert_eq!(report["outputs"]["x"], json!([4.0, 8.0]));
    assert!(report["lines"].as_array().unwrap().iter().all(|line| line["source"] != "a.wgsl:1"));
}

#[test]
fn slang_takes_pointers_to_arrays_and_buffers_as_parameters() {
    let tool = Tool::new();
    if !tool.has_program("slangc") || !tool.has("bufferDeviceAddress") {
        return;
    }
    let source = "struct Body { float3 at; float mass; };
        [shader(\"compute\")] [numthreads(1, 1, 1)]
        void go(uint3 id : SV_DispatchThreadID, uniform Body* bodies, uniform float* sums, uniform StructuredBuffer<float> more) {
            sums[id.x] = bodies[id.x].mass + more[0];
        }";
    tool.write("a.slang", source);
    tool.write("sums.csv", "0,0");
    let flags = "a.slang --push bodies=iota:struct:3 --push sums=sums.csv --bind more=list:f32:10 --print sums";
    assert_eq!(tool.outputs(&format!("{flags} --threads 2"))["sums"], json!([10.0, 11.0]));
    let overrun = tool.call(&format!("run {flags} --threads 3 --sanitize"));
    overrun.says(1, "it ends at byte 12 of");
    assert!(!overrun.stderr.contains("/* or */"), "{}", overrun.stderr);
}

#[test]
fn the_language_overrides_the_extension_and_a_wrong_one_gets_a_hint() {
    let tool = Tool::new();
    let wgsl = WGSL.replace("FACTOR: f32", "FACTOR = 2.0").replace("fn scale", "fn main");
    for (source, name, language) in [(HLSL, "HLSL", "hlsl"), (&wgsl, "WGSL", "wgsl")] {
        tool.write("a.comp", source);
        let flags = format!("a.comp {DATA} --threads 2");
        tool.refuses(&flags, &format!("it looks like {name}; name the file *.{language}"));
        assert_eq!(tool.outputs(&format!("{flags} --language {language}"))["x"], json!([2.0, 4.0]));
    }
    tool.write("job.toml", "[[dispatch]]\nshader = 'a.comp'\nlanguage = 'WGSL'\nthreads = 1");
    assert_eq!(tool.outputs(&format!("job.toml {DATA}"))["x"], json!([2.0, 2.0]));
    tool.refuses("a.comp --language cuda", "the languages are glsl, hlsl, wgsl, slang and spvasm");

    tool.write("a.comp", "#version 450\n// as [numthreads] in HLSL\noops");
    assert!(!tool.call("inspect a.comp").stderr.contains("hint"));
}

const SLANG: &str = "\
import lib.my_math;
#include \"offset.h\"
RWStructuredBuffer<float> x;
[shader(\"compute\")] [numthreads(1, 1, 1)]
void scale(uint3 id : SV_DispatchThreadID, uniform float2x2 m) {
    x[id.x] = grow(x[id.x]) + OFFSET + EXTRA + m[0][1];
}";

#[test]
fn slang_runs_and_a_change_in_anything_that_it_imports_is_seen() {
    let tool = Tool::with_empty_cache();
    if !tool.has_program("slangc") {
        return;
    }
    tool.write("src/a.slang", SLANG);
    tool.write(
        "src/lib/my-math.slang",
        "import \"../../base\";\npublic float grow(float v) { return v * base(); }",
    );
    tool.write("base.slang", "public float base() { return 2; }");
    tool.write("headers/offset.h", "#define OFFSET 10");
    let flags = format!("src/a.slang -I headers -D EXTRA=100 --push m=0,1000,0,0 {DATA}");
    let run = |more: &str| tool.outputs(&format!("{flags} --threads 2 {more}"))["x"].clone();
    assert_eq!(run(""), json!([1112.0, 1114.0]));
    assert!(!tool.call(&format!("run {flags} --threads 2 -vv")).stderr.contains("compiling `src"));
    tool.write("base.slang", "public float base() { return 3; }");
    assert_eq!(run(""), json!([1113.0, 1116.0]));
    tool.write("headers/offset.h", "#define OFFSET 20");
    assert_eq!(run(""), json!([1123.0, 1126.0]));

    let found = tool.call(&format!("run {flags} --threads 3 --sanitize --json")).json(1);
    assert_eq!(found["messages"][0]["source"], "src/a.slang:6");
    let counted = tool.call(&format!("run {flags} --threads 2 --lines --json")).json(0);
    let line =
        counted["lines"].as_array().unwrap().iter().find(|it| it["source"] == "src/a.slang:6");
    assert_eq!(
        (&line.unwrap()["executions"], &line.unwrap()["bytes_written"]),
        (&json!(2), &json!(8))
    );

    tool.write("src/lib/my-math.slang", "\npublic float grow(float v) { return oops; }");
    tool.refuses(&format!("{flags} --threads 2"), "error: src/lib/my-math.slang:2: ");
}

#[test]
fn a_compilers_warning_is_printed_once_in_every_run() {
    let glsl = "#version 450\n#extension GL_none : warn
        layout(binding = 0) buffer X { int x[]; }; void main() { x[0] = N; }";
    let slang = "RWStructuredBuffer<int> x;
        [numthreads(1, 1, 1)] void main() { float f = N; int i = f; x[0] = i; }";
    for (file, source, words) in [("a.comp", glsl, "GL_none"), ("a.slang", slang, "a.slang:2")] {
        let tool = Tool::with_empty_cache();
        if file == "a.slang" && !tool.has_program("slangc") {
            return;
        }
        tool.write(file, source);
        let job = format!("{file} --bind x=iota:i32:1 --groups 1");
        let sweep = "--sweep N=2,3 -D N={N} --max-time 1ms --warm-up 1ms --json";
        let run = format!("run {job} -D N=1 --sanitize");
        // The second run takes the shader from the cache.
        for line in [&run, &run, &format!("bench {job} {sweep}")] {
            let ended = tool.call(line);
            ended.text(0);
            assert_eq!(ended.stderr.matches(words).count(), 1, "{line}: {}", ended.stderr);
            assert!(!ended.stderr.contains("warning: warning"), "{}", ended.stderr);
        }
    }
}

#[test]
fn a_cached_warning_never_names_another_copy_of_the_source() {
    let tool = Tool::with_empty_cache();
    for file in ["a.comp", "b.comp", "a.comp"] {
        tool.write(file, "#version 450\n#extension GL_none : warn\nvoid main() {}");
        let ended = tool.call(&format!("inspect {file}"));
        ended.text(0);
        assert!(ended.stderr.contains(&format!("{file}:2")), "{}", ended.stderr);
    }
}

#[test]
fn a_missing_compiler_says_how_to_get_it_and_doctor_lists_them_all() {
    let tool = Tool::with_empty_cache();
    tool.write("a.hlsl", HLSL);
    let without_path = |line| Ended::of(tool.command(line).env("PATH", ""));
    without_path("inspect a.hlsl --language slang").says(3, "github.com/shader-slang/slang");
    without_path("inspect a.hlsl --dxc").says(3, "github.com/microsoft/DirectXShaderCompiler");
    let diagnosis = without_path("doctor");
    for words in ["naga, in process, compiles WGSL", "cannot run `slangc`", "cannot run `dxc`"] {
        assert!(diagnosis.text(0).contains(words), "{}", diagnosis.stdout);
    }
}

/// DXC is in no registry that the tests can reach. This script takes its arguments, and has glslang
/// do the work.
#[cfg(unix)]
const DXC_STAND_IN: &str = r#"#!/bin/sh
[ "$1" != --version ] || exec echo stand-in
echo "$*" >"$(dirname "$0")/arguments"
while [ $# -gt 1 ]; do
    case $1 in
    -E) more="$more -fentry-point=$2" ;;
    -D | -I) more="$more $1$2" ;;
    -Fo) more="$more -o $2" ;;
    esac
    shift
done
exec glslc -x hlsl -fshader-stage=compute -fauto-bind-uniforms $more "$1"
"#;

#[test]
#[cfg(unix)]
fn dxc_is_used_when_asked_for_and_gets_the_files_and_the_settings() {
    use std::{env, fs, os::unix::fs::PermissionsExt};
    let tool = Tool::with_empty_cache();
    tool.write("bin/dxc", DXC_STAND_IN);
    fs::set_permissions(tool.path("bin/dxc"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", tool.path("bin").display(), env::var("PATH").unwrap());
    let source = "#include <k.h>\nStructuredBuffer<float> y : register(t0);\n".to_owned() + HLSL;
    tool.write("a.hlsl", source.replace("*= 2", "*= K + L + y[0]").replace("main", "go"));
    let run = |flag: &str| {
        let flags = format!(
            "run a.hlsl -I inc -D L=10 --entry go --bind y=list:f32:100 {DATA} --threads 2"
        );
        Ended::of(tool.command(&format!("{flags} {flag}")).env("PATH", &path))
    };
    tool.write("inc/k.h", "#define K 1");
    assert_eq!(run("").text(0), "x = [111.0, 222.0]\n");
    assert!(!tool.path("bin/arguments").exists());
    assert_eq!(run("--dxc").text(0), "x = [111.0, 222.0]\n");
    let arguments = String::from_utf8(tool.read("bin/arguments")).unwrap();
    assert!(
        arguments.starts_with("-spirv -fspv-target-env=vulkan1.2 -T cs_6_6 -E go"),
        "{arguments}"
    );
    tool.write("inc/k.h", "#define K 2");
    assert_eq!(run("--dxc").text(0), "x = [112.0, 224.0]\n");
    tool.write("inc/k.h", "\noops oops;");
    run("--dxc").says(2, "error: inc/k.h:2: ");
}
