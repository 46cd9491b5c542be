//! Seeded fuzzing of the two passes that rewrite a kernel: the sanitizer and the line counter.
//!
//! The modules are the gallery's, with some words changed. No driver ever compiles one.

use std::{
    io::Write,
    panic::{AssertUnwindSafe, catch_unwind},
    process::{Command, Stdio},
};

use fastrand::Rng;
use vkrun::{
    Collector, Context, ErrorKind, Runtime, RuntimeConfig, SanitizerModes, Severity, Shader,
    Validation,
};

use crate::{
    damage,
    fuzz::seeds,
    gallery::any_module,
    support::{self, seam::Seam},
    without_compiler,
};

/// A damaged module that still loads, with the name of its case.
fn damaged(seed: u64, most_changes: u8) -> Option<(&'static str, Shader)> {
    let rng = &mut Rng::with_seed(seed);
    let (name, original) = any_module(rng);
    let attempt = |_| {
        let (mut words, count) = (original.clone(), rng.u8(1..=most_changes));
        let whole = rng.u8(..=count) / 2 + u8::from(rng.u8(..4) == 0);
        (0..whole).for_each(|_| damage::rearrange(&mut words, rng));
        (whole..count).for_each(|_| damage::mutate(&mut words, rng));
        Shader::from_spirv(bytemuck::cast_slice(&words)).ok().filter(|_| words != original)
    };
    (0..20).find_map(attempt).map(|shader| (name, shader))
}

/// Runs one pass. Returns whether its result got as far as the pipeline, which is refused.
fn is_rewritten(ctx: &Context, shader: &Shader, counts_lines: bool) -> bool {
    let builder = ctx.adapter().kernel(shader);
    // SAFETY: the device refuses every pipeline, so the module is neither compiled nor run.
    let error = unsafe {
        if counts_lines { builder.count_lines(ctx).err() } else { builder.build().err() }
    };
    error.unwrap().kind() == ErrorKind::OutOfMemory
}

/// The layer itself can crash on an invalid module, so it gets only those that pass this.
fn is_valid(shader: &Shader) -> bool {
    let mut command = Command::new("spirv-val");
    command.args(["--target-env", "vulkan1.3", "-"]).stdin(Stdio::piped());
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let mut child = child.expect("the tests need spirv-val");
    child.stdin.take().unwrap().write_all(bytemuck::cast_slice(shader.spirv())).unwrap();
    child.wait().unwrap().success()
}

fn context(seam: &Seam, config: RuntimeConfig) -> Context {
    let config = config.sanitize(SanitizerModes::ALL).entry(seam.entry());
    support::context(&Runtime::new(config).unwrap()).unwrap()
}

#[test]
fn neither_pass_panics_on_a_damaged_module() {
    let config = RuntimeConfig::new().validation(Validation::Off).on_message(|_| {});
    let (seam, seeds) = (without_compiler(), seeds(60));
    let ctx = context(&seam, config);
    let (mut rewritten, mut panicked) = ([0, 0], Vec::new());
    for seed in seeds.clone() {
        let Some((name, shader)) = damaged(seed, 12) else { continue };
        for (count, counts_lines) in rewritten.iter_mut().zip([false, true]) {
            let outcome =
                catch_unwind(AssertUnwindSafe(|| is_rewritten(&ctx, &shader, counts_lines)));
            panicked.extend(outcome.is_err().then_some((seed, name)));
            *count += usize::from(outcome.unwrap_or(false));
        }
    }
    assert_eq!(panicked, [], "these seeds cause a panic");
    let least = seeds.count() / 5;
    assert!(rewritten.iter().all(|&count| count > least), "only {rewritten:?} were rewritten");
}

/// The layer passes a module through `spirv-val` before the sanitizer gets it, and again after.
#[test]
fn a_changed_module_that_is_still_valid_stays_valid_in_both_passes() {
    let (seam, inbox, seeds) = (without_compiler(), Collector::new(), seeds(100));
    let ctx = context(&seam, support::config().collect(&inbox));
    let (mut valid, mut failures) = (0, Vec::new());
    for seed in seeds.clone() {
        let Some((name, shader)) = damaged(seed, 1) else { continue };
        if is_valid(&shader) && is_rewritten(&ctx, &shader, false) {
            is_rewritten(&ctx, &shader, true);
            let errors = inbox.take().into_iter().filter(|it| it.severity() == Severity::Error);
            failures.extend(errors.map(|error| format!("seed {seed}, of {name}: {error}")));
            valid += 1;
        }
        inbox.take();
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(valid > seeds.count() / 20, "only {valid} modules were valid");
}
