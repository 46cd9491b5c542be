//! Long runs of dispatches, which a second thread records.

use std::{
    thread,
    time::{Duration, Instant},
};

use vkrun::{Context, Result, RuntimeConfig, Validation};

use crate::{
    reliability::jobs::{Kernels, all_stepped, iota},
    support::{
        self, process,
        seam::{Call, Detail, Seam},
        with_runtime_on,
    },
};

/// The thread is not used under validation.
fn config(thread: bool) -> RuntimeConfig {
    support::config().validation(Validation::Off).recording_thread(thread)
}

/// Runs of dispatches on two kernels, broken up by every other kind of command.
fn mixed_work(ctx: &Context, seam: &Seam) -> Result<()> {
    let kernels = Kernels::new(ctx)?;
    kernels.warm_up(ctx)?;
    let mut model = vec![iota(64); 5];
    let buffers: Vec<_> = model.iter().map(|it| ctx.upload(it)).collect::<Result<_>>()?;
    let one_group = ctx.upload(&[1u32; 3])?;
    let (graph, ()) = ctx.capture(|ctx| kernels.step(ctx, &buffers[0], 9))?;
    // A graph that has not been timed ends its batch.
    graph.replay().and_then(|()| ctx.wait()).map(|()| model[0] = all_stepped(&model[0], 9))?;
    seam.record();
    let mut random = fastrand::Rng::with_seed(1);
    // A batch starts with no barrier if the device is idle, so the device is made to seem busy
    // between the waits.
    let mut stall = None;
    for k in 0..6000 {
        if k % 2000 == 0 {
            drop(stall.take());
            ctx.wait()?;
            stall = Some(seam.stall());
        }
        let (to, from) = (random.usize(..5), random.usize(..4));
        let from = from + usize::from(from >= to);
        match random.u32(..400) {
            0 => buffers[to].copy_from(&buffers[from]).map(|()| model[to] = model[from].clone())?,
            1 => graph.replay().map(|()| model[0] = all_stepped(&model[0], 9))?,
            2 => ctx.barrier()?,
            3 => {
                let mut dispatch = ctx.dispatch(&kernels.step);
                // SAFETY: the grid is one group.
                unsafe { dispatch.bind("y", &buffers[to]).push("k", k).indirect(&one_group) }
                    .run()?;
                model[to] = all_stepped(&model[to], k);
            }
            4..300 => kernels
                .step(ctx, &buffers[to], k)
                .map(|()| model[to] = all_stepped(&model[to], k))?,
            _ => {
                kernels.map(ctx, &buffers[from], &buffers[to], k)?;
                model[to] = all_stepped(&model[from], k);
            }
        }
    }
    drop(stall);
    ctx.wait()?;
    for (buffer, values) in buffers.iter().zip(model) {
        assert_eq!(buffer.to_vec()?, values);
    }
    Ok(())
}

fn calls_of(config: RuntimeConfig, work: impl FnOnce(&Context, &Seam) -> Result<()>) -> Vec<Call> {
    let seam = Seam::profile();
    seam.record();
    // Batches that seem to take no time end at the same commands in every run.
    seam.rewrite_timestamps(|_| 0);
    with_runtime_on(&seam, config, |runtime| work(&support::context(runtime)?, &seam));
    seam.calls()
}

#[test]
fn the_driver_gets_the_same_commands_with_and_without_the_thread() {
    let commands = |thread| {
        let calls = calls_of(config(thread), mixed_work).into_iter();
        // Query pools are reused as batches complete, which depends on timing.
        let commands =
            calls.filter(|it| it.name.starts_with("vkCmd") && !it.name.contains("Query"));
        let barrier = |detail: Detail| matches!(detail, Detail::Barrier { .. }).then_some(detail);
        Vec::from_iter(commands.map(|it| (it.name, barrier(it.detail))))
    };
    let (with, without) = (commands(true), commands(false));
    let difference = with.iter().zip(&without).position(|(a, b)| a != b);
    assert_eq!(difference.map(|at| (at, &with[at], &without[at])), None);
    assert_eq!(with.len(), without.len());
}

#[test]
fn a_long_run_is_recorded_on_another_thread_and_a_short_one_is_not() {
    let elsewhere = |calls: &[Call]| calls.iter().any(|it| it.thread != thread::current().id());
    calls_of(config(true), |ctx, seam| {
        if !ctx.physical_device().has_extension("VK_KHR_push_descriptor") {
            support::skip("the device has no push descriptors");
            return Ok(());
        }
        let (kernels, y) = (Kernels::new(ctx)?, ctx.zeros(64)?);
        kernels.warm_up(ctx)?;
        for _ in 0..5 {
            (0..100).try_for_each(|k| kernels.step(ctx, &y, k)).and_then(|()| ctx.flush())?;
        }
        assert!(!elsewhere(&seam.calls()));

        // These stay in an open batch, so only the other thread can record them.
        (0..200).try_for_each(|k| kernels.step(ctx, &y, k))?;
        let start = Instant::now();
        while !elsewhere(&seam.calls()) {
            assert!(start.elapsed() < Duration::from_secs(60), "the thread never recorded");
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    });
    assert!(!elsewhere(&calls_of(config(false), mixed_work)));
}

#[test]
fn a_process_can_end_in_the_middle_of_a_long_run() {
    if !process::is_child() {
        return (0..10).for_each(|_| _ = process::run(&mut process::child()));
    }
    vkrun::init(config(true)).unwrap();
    let ctx = Context::new().unwrap();
    let (kernels, y) = (Kernels::new(&ctx).unwrap(), ctx.zeros(64).unwrap());
    (0..900).try_for_each(|k| kernels.step(&ctx, &y, k)).unwrap();
    std::process::exit(0);
}
