//! Faults in the Vulkan calls that the sanitizer, the check for NaNs and the profiler add to a
//! dispatch. It must run only if its call succeeds, and its bugs must not go unmentioned.

use vkrun::{Buffer, Context, Result, Runtime, SanitizerMode, SanitizerModes};

use super::survives;
use crate::support::{
    self,
    sweep::{Trial, sweep},
};

/// On one element it writes out of bounds, and with an infinite `k` it writes an infinity.
const BUGGY: &str = "#version 450
layout(local_size_x = 2) in;
layout(binding = 0) buffer Y { float y[]; };
layout(push_constant) uniform Arguments { float k; };
void main() { y[gl_LocalInvocationIndex] += k; }";

/// What the work accepted so far must have done.
struct Ledger {
    ctx: Context,
    y: Buffer<f32>,
    value: f32,
    /// The ids of the findings that it must have caused.
    findings: Vec<&'static str>,
}

impl Ledger {
    fn check(&self) -> Result<()> {
        assert_eq!(self.y.to_vec()?, [self.value], "accepted work vanished, or refused work ran");
        Ok(())
    }
}

fn dispatches(trial: &mut Trial, ledger: &mut Ledger) -> Result<()> {
    let Ledger { ctx, y, value, findings } = ledger;
    let (buggy, grid) = (support::kernel(ctx, BUGGY), ctx.upload(&[1u32; 3])?);
    // SAFETY: any bits are a float, and the shader takes no index from the buffer.
    let unset = unsafe { ctx.uninit::<f32>(2) }?;
    let (graph, ()) = ctx.capture(|ctx| {
        unset.fill(1.0)?;
        ctx.dispatch(&buggy).bind("y", &unset).push("k", 1.0f32).groups(1).run()
    })?;

    if trial.wants("checked replay") {
        trial.begin("checked replay");
        graph.replay()?;
        assert_eq!(unset.to_vec()?, [2.0; 2]);
    }
    if trial.wants("checked dispatch") {
        ctx.start_profile()?;
        trial.begin("checked dispatch");
        let mut dispatch = ctx.dispatch(&buggy);
        // SAFETY: the grid is one workgroup, and the sanitizer stops the write out of bounds.
        unsafe { dispatch.indirect(&grid) }.bind("y", &*y).push("k", f32::INFINITY).run()?;
        (*value, *findings) = (f32::INFINITY, vec!["vkrun-memory", "vkrun-non-finite"]);
    }
    trial.begin("read-back");
    ledger.check()
}

fn workload(trial: &mut Trial) {
    trial.begin("start-up");
    let modes = SanitizerModes::from(SanitizerMode::Memory).with(SanitizerMode::Init);
    let config = trial.config().sanitize(modes).check_non_finite(true);
    let runtime = Runtime::new(config).unwrap();
    let ctx = support::context(&runtime).unwrap();
    let y = ctx.upload(&[1.0]).unwrap();
    let mut ledger = Ledger { ctx, y, value: 1.0, findings: Vec::new() };
    if let Err(error) = dispatches(trial, &mut ledger) {
        survives(trial.explain(&error), ledger.check());
    }
    trial.begin("shutdown");

    let mut said = Vec::from_iter(trial.take_messages().iter().map(|it| it.id().to_owned()));
    said.sort();
    said.dedup();
    // After a fault, the notice stands for the findings that are missing.
    let mut expected = ledger.findings;
    if trial.seam.injected() > 0 && said.iter().any(|id| id == "vkrun-not-checked") {
        expected.retain(|id| said.iter().any(|it| it == id));
        expected.push("vkrun-not-checked");
    }
    assert_eq!(said, expected);
}

#[test]
fn every_fault_in_a_checked_dispatch_is_survived() {
    sweep("checked dispatch", workload);
}

#[test]
fn every_fault_in_a_checked_replay_is_survived() {
    sweep("checked replay", workload);
}
