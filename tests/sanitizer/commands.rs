//! The sanitizer in each command of the tool.

use vkrun::{Compiler, Language};

use crate::tool::{Ended, Tool};

const REVERSE: &str = "#version 450
layout(local_size_x = 16) in;
layout(binding = 0) buffer Y { uint y[]; };
shared uint copy[16];
void main() {
    uint l = gl_LocalInvocationID.x;
    copy[l] = y[l];
    if (WAITS == 1) barrier();
    if (l == 0) y[0] = copy[15];
}
";

const JOB: &str = "reverse.comp --bind y=iota:u32:16 --groups 1";

fn tool() -> Tool {
    let tool = Tool::new();
    tool.write("reverse.comp", REVERSE);
    tool
}

#[test]
fn a_race_shows_both_lines_and_needs_no_layer() {
    let tool = tool();
    let mut command = tool.command(&format!("run {JOB} -D WAITS=0 --repeat 3"));
    let ended =
        Ended::of(command.env("VKRUN_SANITIZE", "1").env("VK_LAYER_PATH", tool.path("data")));
    let expected = "\
error[vkrun-race]: `copy[15]` is read while another invocation writes it
 --> reverse.comp:9
  |
9 |     if (l == 0) y[0] = copy[15];
  |
  = read by invocation (0, 0, 0) of group (0, 0, 0)
 --> reverse.comp:7
  |
7 |     copy[l] = y[l];
  |
  = written by invocation (15, 0, 0) of group (0, 0, 0), with no barrier() between them
  = kernel `reverse`
note: error[vkrun-race] at reverse.comp:9 came 3 times
";
    assert_eq!((ended.status, &*ended.stderr), (Some(1), expected));
    let mut turned_off = tool.command(&format!("run {JOB} -D WAITS=0 --sanitize=off"));
    assert_eq!(Ended::of(turned_off.env("VKRUN_SANITIZE", "1")).status, Some(0));
    tool.call(&format!("run {JOB} -D WAITS=0 --sanitize=races"))
        .says(2, "--sanitize: `races` is not a sanitizer mode");
}

#[test]
fn a_benchmark_fails_the_variant_that_has_a_finding() {
    let sweep = "--sweep W=0,1 -D WAITS={W} --max-time 0 --min-time 0 --sanitize --json";
    let report = tool().call(&format!("bench {JOB} {sweep}")).json(1);
    assert_eq!(report["results"][0]["reason"], "the sanitizer reported an error");
    assert!(report["results"][1]["reason"].is_null(), "{report}");
    assert_eq!(report["messages"][0]["other_source"], "reverse.comp:7");
}

#[test]
fn an_amber_script_fails_on_a_finding() {
    let tool = tool();
    for (waits, status) in [(0, 1), (1, 0)] {
        let script = format!(
            "#!amber\nSHADER compute reverse GLSL\n{}END\n\
             BUFFER y DATA_TYPE uint32 SIZE 16 FILL 1\n\
             PIPELINE compute p\nATTACH reverse\n\
             BIND BUFFER y AS storage DESCRIPTOR_SET 0 BINDING 0\nEND\n\
             RUN p 1 1 1\nEXPECT y IDX 4 EQ 1\n",
            REVERSE.replace("WAITS", &waits.to_string())
        );
        tool.write("reverse.amber", script);
        let ended = tool.call("test reverse.amber --sanitize");
        assert_eq!(
            (ended.status, ended.stderr.contains("error[vkrun-race]")),
            (Some(status), status == 1),
            "{ended:?}"
        );
    }
}

#[test]
fn two_findings_in_one_line_are_not_folded() {
    let tool = Tool::new();
    let source = "#version 450
        layout(binding = 0) buffer Y { uint y[]; };
        void main() { uint a[2] = uint[](1, y[1]), b[2] = uint[](3, y[1]); \
            y[0] = a[y[0]] + b[y[0]]; }";
    tool.write("two.comp", source);
    let report =
        tool.call("run two.comp --bind y=fill:u32:2:2 --groups 1 --sanitize --json").json(1);
    assert_eq!(report["messages"].as_array().unwrap().len(), 2, "{report}");
}

#[test]
fn every_example_shader_is_clean() {
    let (tool, root) = (Tool::new(), std::env::current_dir().unwrap());
    let product = "--bind a=iota:f32:32x32 --bind b=fill:f32:32x32:1 --bind c=uninit:f32:32x32 \
                   --push n=32 --push k=32 --print c";
    let transposition =
        "--bind x=iota:f32:64x64 --bind y=uninit:f32:64x64 --push n=64 --groups 2,2 --print y";
    let examples = [
        ("scale.comp", "--bind x=iota:f32:100 --push factor=2 --threads 100 --print x".to_owned()),
        (
            "blur.comp",
            "--bind source=random:u8:9x11x4 --bind blurred=zeros:u8:9x11x4 --threads 11,9 \
             --print blurred"
                .to_owned(),
        ),
        (
            "06_shipping/shaders/square.comp",
            "-D T=int --bind x=iota:i32:100 --threads 100 --print x".to_owned(),
        ),
        ("transpose/direct.comp", transposition.to_owned()),
        ("transpose/tiled.comp", format!("{transposition} -D PAD=1")),
        ("matmul/naive.comp", format!("{product} --threads 32,32")),
        ("matmul/tiled.comp", format!("{product} -D TILE=16 -D PER=2 --groups 2,2")),
    ];
    for (name, arguments) in examples {
        tool.write("example.comp", std::fs::read(root.join("examples").join(name)).unwrap());
        let outputs = |flag| tool.outputs(&format!("example.comp {arguments} {flag}"));
        assert_eq!(outputs("--sanitize=all"), outputs(""), "{name}");
    }
}

/// Slang, DXC and `glslang -gV` give lines in this form, and not by `OpLine`.
#[test]
fn lines_come_from_non_semantic_debug_information_too() {
    let tool = Tool::new();
    let source = r#"
        OpCapability Shader
        OpExtension "SPV_KHR_non_semantic_info"
        %debug = OpExtInstImport "NonSemantic.Shader.DebugInfo.100"
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        %file = OpString "clear.slang"
        %void = OpTypeVoid
        %bool = OpTypeBool
        %uint = OpTypeInt 32 0
        %0 = OpConstant %uint 0
        %1 = OpConstant %uint 1
        %4 = OpConstant %uint 4
        %array = OpTypeArray %uint %4
        %to_array = OpTypePointer Function %array
        %to_uint = OpTypePointer Function %uint
        %signature = OpTypeFunction %void
        %source = OpExtInst %void %debug DebugSource %file

        %main = OpFunction %void None %signature
        %start = OpLabel
        %values = OpVariable %to_array Function
        %line_1 = OpExtInst %void %debug DebugLine %source %1 %1 %0 %0
        OpBranch %loop
        %loop = OpLabel
        %i = OpPhi %uint %0 %start %next %step
        OpLoopMerge %end %step None
        OpBranch %step
        %step = OpLabel
        %line_4 = OpExtInst %void %debug DebugLine %source %4 %4 %0 %0
        %element = OpAccessChain %to_uint %values %i
        OpStore %element %0
        %next = OpIAdd %uint %i %1
        %goes_on = OpULessThanEqual %bool %next %4
        OpBranchConditional %goes_on %loop %end
        %end = OpLabel
        OpReturn
        OpFunctionEnd"#;
    // The assembler may know only the first version of the set.
    let words = Compiler::new().source(Language::Assembly, "clear", source).unwrap();
    let mut module: Vec<u8> = bytemuck::cast_slice(words.spirv()).to_vec();
    let last_digit = module.windows(4).position(|bytes| bytes == b".100").unwrap() + 3;
    for digit in *b"02" {
        module[last_digit] = digit;
        tool.write("clear.spv", &module);
        let report =
            tool.call("run clear.spv --groups 1 --sanitize --validate=core --json").json(1);
        let [message] = &report["messages"].as_array().unwrap()[..] else { panic!("{report}") };
        assert_eq!([&message["id"], &message["source"]], ["vkrun-memory", "clear.slang:4"]);
    }
}
