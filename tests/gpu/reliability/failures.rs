//! Time-outs, a pipeline that fails, a submit that fails, and a lost device.

use std::{thread, time::Duration};

use ash::vk;
use vkrun::{Context, ErrorKind};

use super::jobs::{self, Kernels, all_stepped, iota, small_job};
use crate::support::{
    self, assert_error,
    seam::{Gpu, Seam},
    with_context_on, with_runtime_on,
};

#[test]
fn a_timed_out_wait_frees_nothing() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let kernels = Kernels::new(ctx)?;
        let (temporary, y) = (ctx.upload(&iota(1000))?, ctx.zeros::<u32>(1000)?);
        ctx.wait()?;

        let stall = seam.stall();
        kernels.map(ctx, &temporary, &y, 1)?;
        drop((temporary, kernels));
        seam.record();
        for timeout in [Duration::ZERO, Duration::from_millis(20)] {
            assert_error(ctx.wait_timeout(timeout), ErrorKind::Timeout, &[]);
        }
        let frees =
            |name: &str| ["vkDestroy", "vkFree", "vkReset"].iter().any(|f| name.starts_with(f));
        assert_eq!(seam.calls().iter().map(|call| call.name).find(|name| frees(name)), None);
        // Had the temporary gone back to the adapter, this would take it, and the layer would object.
        let other = Context::with_adapter(ctx.adapter())?;
        let taker = other.upload(&[9u32; 1000])?;
        other.flush()?;
        drop(stall);

        ctx.wait_timeout(Duration::MAX)?;
        assert_eq!(y.to_vec()?, all_stepped(&iota(1000), 1));
        assert_eq!(taker.to_vec()?, [9; 1000]);
        Ok(())
    });
}

#[test]
fn a_waiting_thread_does_not_keep_others_from_the_context() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let (kernels, y) = (Kernels::new(ctx)?, ctx.zeros::<u32>(4)?);
        ctx.wait()?;
        let waits = seam.count("vkWaitSemaphores");
        thread::scope(|scope| {
            let stall = seam.stall();
            kernels.step(ctx, &y, 1)?;
            let waiter = scope.spawn(|| ctx.wait());
            while seam.count("vkWaitSemaphores") == waits && !waiter.is_finished() {
                thread::yield_now();
            }
            kernels.step(ctx, &y, 1)?;
            ctx.flush()?;
            drop(stall);
            waiter.join().unwrap()?;
            assert_eq!(y.to_vec()?, [4; 4]);
            Ok(())
        })
    });
}

#[test]
fn a_pipeline_that_fails_to_compile_leaves_other_kernels_working() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        // SAFETY: both shaders check their indices.
        let build = |shader| unsafe { ctx.kernel(shader) };
        let step = build(&jobs::STEP)?;
        seam.fail_always("vkCreateComputePipelines", vk::Result::ERROR_UNKNOWN);
        assert_error(build(&jobs::MAP), ErrorKind::Driver, &["vkCreateComputePipelines"]);
        let y = ctx.zeros::<u32>(4)?;
        ctx.dispatch(&step).bind("y", &y).push("k", 2u32).threads(4).run()?;
        assert_eq!(y.to_vec()?, [2; 4]);
        // The failure is not cached.
        seam.heal();
        small_job(ctx)
    });
}

#[test]
fn a_failed_submit_keeps_its_work_for_the_next_one() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let (kernels, y) = (Kernels::new(ctx)?, ctx.upload(&iota(100))?);
        kernels.step(ctx, &y, 1)?;
        seam.fail_always("vkQueueSubmit", vk::Result::ERROR_OUT_OF_HOST_MEMORY);
        assert_error(ctx.flush(), ErrorKind::OutOfMemory, &[]);
        assert_error(ctx.wait(), ErrorKind::OutOfMemory, &[]);
        assert_error(y.to_vec(), ErrorKind::OutOfMemory, &[]);
        seam.heal();
        kernels.step(ctx, &y, 2)?;
        assert_eq!(y.to_vec()?, all_stepped(&all_stepped(&iota(100), 1), 2));
        Ok(())
    });
}

#[test]
fn a_lost_device_fails_every_later_call_and_a_new_adapter_works() {
    let seam = Seam::profile();
    with_runtime_on(&seam, support::config(), |runtime| {
        let (ctx, other) = (&support::context(runtime)?, support::context(runtime)?);
        let (kernels, y) = (Kernels::new(ctx)?, ctx.upload(&iota(100))?);
        let (graph, ()) = ctx.capture(|ctx| kernels.step(ctx, &y, 1))?;
        let pinned = ctx.pinned::<u32>(4)?;
        let unsubmitted = other.zeros::<u32>(4)?;
        let stall = seam.stall();
        let read_back = y.read_async()?;
        kernels.step(ctx, &y, 1)?;

        seam.fail("vkQueueSubmit", 0, vk::Result::ERROR_DEVICE_LOST);
        let calls = [
            ("flush", ctx.flush()),
            ("wait", ctx.wait()),
            ("dispatch", kernels.step(ctx, &y, 1)),
            ("replay", graph.replay()),
            ("fill", y.fill(1)),
            ("write", y.write(&iota(100))),
            ("to_vec", y.to_vec().map(drop)),
            ("read-back", read_back.wait().map(drop)),
            ("map", pinned.map().map(drop)),
            ("zeros", ctx.zeros::<u32>(4).map(drop)),
            ("kernel", Kernels::new(ctx).map(drop)),
            ("another context", unsubmitted.to_vec().map(drop)),
            ("a new context", Context::with_adapter(ctx.adapter()).map(drop)),
        ];
        drop(stall);
        let not_lost: Vec<_> = calls
            .iter()
            .filter(|(_, result)| {
                !result.as_ref().is_err_and(|e| e.kind() == ErrorKind::DeviceLost)
            })
            .collect();
        assert!(not_lost.is_empty(), "{not_lost:?}");

        let fresh = support::context(runtime)?;
        assert!(fresh.adapter() != ctx.adapter());
        small_job(&fresh)
    });
}

#[test]
fn threads_that_wait_hear_of_a_lost_device() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let (kernels, y) = (Kernels::new(ctx)?, ctx.zeros::<u32>(4)?);
        ctx.wait()?;
        thread::scope(|scope| {
            let stall = seam.stall();
            kernels.step(ctx, &y, 1)?;
            ctx.flush()?;
            let waiters = [scope.spawn(|| ctx.wait()), scope.spawn(|| y.to_vec().map(drop))];
            seam.fail("vkQueueSubmit", 0, vk::Result::ERROR_DEVICE_LOST);
            let lost = kernels.step(ctx, &y, 1).and_then(|()| ctx.flush());
            drop(stall);
            assert_error(lost, ErrorKind::DeviceLost, &[]);
            for waiter in waiters {
                assert_error(waiter.join().unwrap(), ErrorKind::DeviceLost, &[]);
            }
            Ok(())
        })
    });
}

#[test]
fn data_that_never_came_from_another_adapter_is_an_error_wherever_it_went() {
    let (source, consumer) = (Seam::profile(), Seam::profile());
    with_context_on(&source, |far| {
        with_context_on(&consumer, |near| {
            let x = far.upload(&iota(64))?;
            let (y, z) =
                (near.zeros::<u32>(64)?, Context::with_adapter(near.adapter())?.zeros(64)?);
            let stall = source.stall();
            y.copy_from(&x)?;
            z.copy_from(&y)?;
            let read_backs = [y.read_async()?, z.read_async()?];
            source.fail("vkGetSemaphoreCounterValue", 0, vk::Result::ERROR_DEVICE_LOST);
            for read_back in read_backs {
                assert_error(read_back.wait(), ErrorKind::DeviceLost, &["another adapter"]);
            }
            drop(stall);
            small_job(&Context::with_adapter(near.adapter())?)
        });
        Ok(())
    });
}

#[test]
fn a_submission_that_finds_the_device_lost_is_waited_for() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        ctx.zeros::<u32>(4)?;
        seam.fail("vkQueueSubmit", 0, vk::Result::ERROR_DEVICE_LOST);
        assert_error(ctx.flush(), ErrorKind::DeviceLost, &[]);
        assert_eq!(seam.count("vkQueueWaitIdle"), 1, "until then, its commands count as pending");
        Ok(())
    });
}

#[test]
fn a_loss_that_the_driver_fails_to_explain_is_still_a_loss() {
    let gpu = Gpu::real()
        .add_extension(c"VK_EXT_device_fault")
        .edit(|features: &mut vk::PhysicalDeviceFaultFeaturesEXT| features.device_fault = vk::TRUE);
    for nth in 0..2 {
        let seam = Seam::new().gpu(gpu.clone());
        with_context_on(&seam, |ctx| {
            ctx.zeros::<u32>(4)?;
            seam.fail("vkQueueSubmit", 0, vk::Result::ERROR_DEVICE_LOST);
            seam.fail("vkGetDeviceFaultInfoEXT", nth, vk::Result::ERROR_OUT_OF_HOST_MEMORY);
            assert_error(ctx.flush(), ErrorKind::DeviceLost, &["kernels in flight"]);
            assert_eq!(seam.injected(), 2);
            Ok(())
        });
    }
}

#[test]
fn a_copy_from_another_adapter_outlasts_failed_signals_or_costs_the_device() {
    let consumer = Seam::profile();
    support::with_context(|far| {
        with_runtime_on(&consumer, support::config(), |runtime| {
            let (x, y) = (far.upload(&iota(64))?, support::context(runtime)?.zeros::<u32>(64)?);
            consumer.fail_times("vkSignalSemaphore", 0, 3, vk::Result::ERROR_OUT_OF_HOST_MEMORY);
            y.copy_from(&x)?;
            y.context().wait_timeout(Duration::from_secs(60))?;
            assert_eq!(y.to_vec()?, iota(64));

            consumer.fail_always("vkSignalSemaphore", vk::Result::ERROR_OUT_OF_HOST_MEMORY);
            y.copy_from(&x)?;
            assert_error(y.to_vec(), ErrorKind::DeviceLost, &["stuck", "vkSignalSemaphore"]);
            consumer.heal();
            small_job(&support::context(runtime)?)
        });
        Ok(())
    });
}

#[test]
fn a_reset_that_only_raises_the_counters_is_a_lost_device_for_every_kind_of_wait() {
    type Wait = fn(&Context, &vkrun::Buffer<u32>) -> vkrun::Result<()>;
    let waits: [Wait; 5] = [
        |ctx, _| ctx.wait(),
        |_, y| y.to_vec().map(drop),
        |_, y| y.read_async()?.wait().map(drop),
        |ctx, _| ctx.timestamp().and_then(|start| ctx.timestamp()?.since(&start)).map(drop),
        |ctx, _| vkrun::interop::Semaphore::new(ctx.adapter())?.wait(1, Duration::ZERO),
    ];
    // The reset comes before the wait, or while the wait is blocked in the driver.
    for (wait, while_blocked) in waits.map(|it| (it, false)).into_iter().chain([(waits[1], true)]) {
        let seam = Seam::profile();
        with_context_on(&seam, |ctx| {
            let (y, _stall) = (ctx.zeros::<u32>(100)?, seam.stall());
            Kernels::new(ctx)?.step(ctx, &y, 1)?;
            ctx.flush()?;
            let outcome = thread::scope(|scope| {
                if !while_blocked {
                    seam.reset_silently();
                }
                let waiter = scope.spawn(|| wait(ctx, &y));
                while seam.count("vkWaitSemaphores") == 0 && !waiter.is_finished() {
                    thread::yield_now();
                }
                seam.reset_silently();
                waiter.join().unwrap()
            });
            assert_error(outcome, ErrorKind::DeviceLost, &["reset", "kernels in flight: `shader`"]);
            assert!(ctx.adapter().is_lost());
            Ok(())
        });
    }
}

#[test]
fn a_wait_can_be_interrupted_whether_it_spins_or_sleeps_and_the_work_goes_on() {
    for (spin, sleeps) in [(Duration::ZERO, true), (Duration::MAX, false)] {
        let seam = Seam::profile();
        with_runtime_on(&seam, support::config().spin_time(spin), |runtime| {
            let ctx = support::context(runtime)?;
            let (y, stall) = (ctx.zeros::<u32>(4)?, seam.stall());
            Kernels::new(&ctx)?.step(&ctx, &y, 5)?;
            let mut answers = [false, true].into_iter();
            let outcome = ctx.wait_interruptible(|| answers.next().unwrap());
            assert_error(outcome, ErrorKind::Interrupted, &["the work goes on"]);
            assert_eq!(seam.count("vkWaitSemaphores") > 0, sleeps);
            drop(stall);
            ctx.wait_interruptible(|| false)?;
            assert_eq!(y.to_vec()?, [5; 4]);
            Ok(())
        });
    }
}
