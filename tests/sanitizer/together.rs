//! All the checks at once, on a graph. `scripts/pass fallbacks` runs this under each profile.

use vkrun::{Feature, Runtime, SanitizerMode, SanitizerModes, ValidationMode, ValidationModes};

use crate::{
    is_software, messages_on,
    support::{self, has_or_skip, kernel, seam::Seam},
};

/// A bug for each mode, which the push constant picks by its place in [`MODES`]. Any other number
/// leaves only line 8.
const BUGS: &str = "#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer Y { float y[]; };
layout(push_constant) uniform P { uint bug; float zero; };
shared float cell, never;
void main() {
    uint l = gl_LocalInvocationIndex;
    y[l] += 1;
    if (bug == 0) y[l + 8] = 1;
    if (bug == 1) cell = l;
    if (bug == 2) y[l] = never > 0 ? 1 : 2;
    if (bug == 3 && l < 3) barrier();
    if (bug == 4) y[l] = 8 / uint(zero);
    while (bug == 5) y[l] += 1;
    if (bug == 6) y[l] /= zero;
}";

const MODES: [SanitizerMode; 7] = {
    use SanitizerMode::*;
    [Memory, Race, Init, Sync, Math, Loop, Nan]
};

#[test]
fn each_mode_finds_its_bug_beside_the_layer_the_profiler_and_the_check_for_nans() {
    if !is_software() {
        return;
    }
    let mut layer = ValidationModes::STANDARD;
    if Runtime::new(support::config()).unwrap().layer_version().unwrap().minor() >= 4 {
        layer = layer.with(ValidationMode::Gpu);
    } else {
        support::skip("with an old layer's `gpu` mode too, the kernel takes minutes to compile");
    }
    let config = support::config()
        .validation_modes(layer)
        .sanitize(SanitizerModes::ALL)
        .loop_budget(100)
        .check_non_finite(true);
    let found = messages_on(&Seam::profile(), config, |ctx| {
        let (bugs, y) = (kernel(ctx, BUGS), ctx.zeros::<f32>(8)?);
        let (graph, ()) = ctx.capture(|ctx| {
            let run = |bug: u32| {
                ctx.dispatch(&bugs)
                    .bind("y", &y)
                    .push("bug", bug)
                    .push("zero", 0.0f32)
                    .groups(1)
                    .run()
            };
            (0..=MODES.len() as u32).try_for_each(run)
        })?;
        ctx.start_profile()?;
        graph.replay()?;
        let profile = ctx.finish_profile()?;
        assert_eq!(profile.kernels().iter().map(|it| it.count).sum::<u32>(), 8);
        assert_eq!(y.to_vec()?, [f32::INFINITY; 8]);
        Ok(())
    });
    let place = |it: &vkrun::Message| (it.id().to_owned(), it.location().map(|it| it.line()));
    let mut found = Vec::from_iter(found.iter().map(place));
    let mut expected =
        Vec::from_iter(MODES.iter().zip(9..).map(|(it, line)| (format!("vkrun-{it}"), Some(line))));
    expected.push(("vkrun-non-finite".into(), None));
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
fn lines_are_counted_while_the_other_checks_are_on() {
    let config = crate::config().check_non_finite(true);
    let mut ids = None;
    let found = messages_on(&Seam::profile(), config, |ctx| {
        if !has_or_skip(ctx.physical_device(), Feature::SubgroupShuffle) {
            return Ok(());
        }
        // SAFETY: the bugs that are picked stay inside the buffer, and end.
        let counter = unsafe { ctx.adapter().kernel(&support::shader(BUGS)?).count_lines(ctx) }?;
        let y = ctx.zeros::<f32>(8)?;
        let run = |ctx, bug: u32| {
            counter
                .dispatch(ctx)
                .bind("y", &y)
                .push("bug", bug)
                .push("zero", 0.0f32)
                .groups(1)
                .run()
        };
        run(ctx, 7)?;
        run(ctx, 6)?;
        let lines = counter.lines()?;
        let line = lines.iter().find(|it| it.text.trim() == "y[l] += 1;").unwrap();
        assert_eq!((line.executions, line.bytes_written), (16, 64));
        ids = Some(["vkrun-non-finite"]);
        Ok(())
    });
    assert!(found.iter().map(|it| it.id()).eq(ids.into_iter().flatten()), "{found:#?}");
}
