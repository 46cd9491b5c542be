//! A small module cannot make either pass take memory or time without bound.

#![cfg(target_os = "linux")]

use vkrun::{
    Compiler, Context, ErrorKind, Language, Message, Result, RuntimeConfig, SanitizerModes, Shader,
    Validation, Version,
};

use crate::{
    messages_on,
    support::{self, assert_error, process},
    without_compiler,
};

/// Runs a test with 256 MiB to spare, on a device that refuses every pipeline.
fn under_a_cap(test: impl FnOnce(&Context) -> Result<()>, check: impl FnOnce(&[Message])) {
    process::isolated(|| {
        let config = RuntimeConfig::new().validation(Validation::Off).sanitize(SanitizerModes::ALL);
        check(&messages_on(&without_compiler(), config, |ctx| {
            let status = std::fs::read_to_string("/proc/self/status")?;
            let used = status.lines().find_map(|line| line.strip_prefix("VmData:")).unwrap();
            let used: u64 = used.trim().trim_end_matches(" kB").parse().unwrap();
            let most = (used << 10) + (256 << 20);
            let cap = libc::rlimit { rlim_cur: most, rlim_max: most };
            // SAFETY: the pointer is to a local.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &raw const cap) }, 0);
            test(ctx)
        }));
    });
}

/// Builds a kernel up to its pipeline.
#[track_caller]
fn rewrite(ctx: &Context, shader: &Shader) {
    // SAFETY: the device refuses every pipeline, so the module is neither compiled nor run.
    assert_error(unsafe { ctx.kernel(shader) }, ErrorKind::OutOfMemory, &["Pipelines"]);
}

fn assemble(globals: &str, body: &str) -> Result<Shader> {
    let text = format!(
        "OpCapability Shader
         OpMemoryModel Logical GLSL450
         OpEntryPoint GLCompute %main \"main\"
         OpExecutionMode %main LocalSize 1 1 1
         %void = OpTypeVoid
         %fn = OpTypeFunction %void
         %uint = OpTypeInt 32 0
         {globals}
         %main = OpFunction %void None %fn
         %start = OpLabel
         {body}
         OpReturn
         OpFunctionEnd"
    );
    Compiler::new().target(Version::new(1, 3)).source(Language::Assembly, "test", &text)
}

#[track_caller]
fn says(messages: &[Message], words: &str) {
    let [message] = messages else { panic!("{messages:#?}") };
    assert!(message.id() == "vkrun-not-checked" && message.summary().contains(words), "{message}");
}

#[test]
fn a_kernel_whose_checks_would_be_too_large_runs_without_them() {
    // Each copy is checked for 4,096 unset numbers, so all would take 4 GB of code.
    let source = format!(
        "#version 450
         shared uint to[4096];
         void main() {{ uint from[4096]; {} }}",
        "to = from;".repeat(10_000)
    );
    under_a_cap(
        |ctx| support::shader(&source).map(|shader| rewrite(ctx, &shader)),
        |messages| says(messages, "above the limit of 16 MiB"),
    );
}

#[test]
fn the_lines_of_a_kernel_that_is_too_large_are_not_counted() {
    let test = |ctx: &Context| {
        let globals = "%len = OpConstant %uint 60000\n%array = OpTypeArray %uint %len";
        let body = format!("%all = OpCompositeConstruct %array {}", "%len ".repeat(60_000));
        let mut words = assemble(globals, &body)?.spirv().to_vec();
        let end = words.len() - 2;
        let repeats = words[end - 60_003..end].repeat(70);
        words.splice(end..end, repeats);
        let shader = Shader::from_spirv(bytemuck::cast_slice(&words))?;
        // SAFETY: the device refuses every pipeline, so the module is neither compiled nor run.
        let counter = unsafe { ctx.adapter().kernel(&shader).count_lines(ctx) };
        assert_error(counter, ErrorKind::LimitExceeded, &["above the limit of 16 MiB"]);
        Ok(())
    };
    under_a_cap(test, support::assert_no_messages);
}

#[test]
fn a_type_that_doubles_a_hundred_times_is_not_walked() {
    let doubling =
        String::from_iter((1..=100).map(|i| format!("%t{i} = OpTypeStruct %t{0} %t{0}\n", i - 1)));
    let globals = format!(
        "%t0 = OpTypeStruct
         {doubling}
         %two = OpConstant %uint 2
         %array = OpTypeArray %t100 %two
         %to_array = OpTypePointer Function %array
         %to_element = OpTypePointer Function %t100"
    );
    let body = "%variable = OpVariable %to_array Function
                %index = OpIAdd %uint %two %two
                %element = OpAccessChain %to_element %variable %index
                %value = OpLoad %t100 %element";
    let test = |ctx: &Context| assemble(&globals, body).map(|shader| rewrite(ctx, &shader));
    under_a_cap(test, support::assert_no_messages);
}

#[test]
fn a_number_of_a_billion_bits_is_not_checked_byte_by_byte() {
    let test = |ctx: &Context| {
        assemble("%huge = OpTypeInt 1000000000 0", "").map(|shader| rewrite(ctx, &shader))
    };
    under_a_cap(test, |messages| says(messages, "a type of 1000000000 bits"));
}
