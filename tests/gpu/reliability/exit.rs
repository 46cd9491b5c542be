//! Ending: the process with work in flight, and handles in any order and at any time.

use std::{any::Any, cell::RefCell, panic, thread};

use vkrun::{Collector, Context, Extent, Format, Result, Runtime};

use super::jobs::{Kernels, iota, small_job};
use crate::support::{
    self,
    process::{self, Usage},
    seam::Seam,
};

/// One of each kind of handle, with work submitted and more recorded.
fn busy_handles(ctx: Context) -> Result<Vec<Box<dyn Any + Send>>> {
    let kernels = Kernels::new(&ctx)?;
    let (x, y) = (ctx.upload(&iota(1 << 16))?, ctx.pinned::<u32>(1 << 16)?);
    let image = ctx.image(Format::R32Uint, Extent::d2(256, 256))?;
    let (graph, ()) = ctx.capture(|ctx| (0..8).try_for_each(|k| kernels.step(ctx, &x, k)))?;
    graph.replay()?;
    image.copy_from_buffer(&x)?;
    let read_back = x.read_async()?;
    ctx.flush()?;
    kernels.map(&ctx, &x, &y, 1)?;
    Ok(vec![
        Box::new(ctx.adapter().clone()),
        Box::new(x.slice(..10)?),
        Box::new((x, y)),
        Box::new(image),
        Box::new(graph),
        Box::new(read_back),
        Box::new(kernels),
        Box::new(ctx),
    ])
}

#[test]
fn a_process_can_end_with_work_in_flight() {
    const WAY: &str = "VKRUN_TEST_EXIT";
    if !process::is_child() {
        for way in ["return", "forget", "exit", "exit from a thread"].iter().cycle().take(100) {
            process::run(process::child().env(WAY, way));
        }
        return;
    }
    let ctx = Context::new().unwrap();
    let y = ctx.zeros::<u32>(1 << 20).unwrap();
    let kernels = Kernels::new(&ctx).unwrap();
    (0..4).try_for_each(|k| kernels.step(&ctx, &y, k)).and_then(|()| ctx.flush()).unwrap();
    match std::env::var(WAY).unwrap().as_str() {
        "return" => {}
        "forget" => std::mem::forget((ctx, y, kernels)),
        "exit" => std::process::exit(0),
        _ => thread::spawn(|| std::process::exit(0)).join().unwrap(),
    }
}

/// Gives `end` every handle of a runtime, the runtime's own included.
fn end_with(end: impl FnOnce(Vec<Box<dyn Any + Send>>)) {
    let (seam, inbox) = (Seam::profile(), Collector::new());
    let runtime = Runtime::new(support::config().collect(&inbox).entry(seam.entry())).unwrap();
    let mut handles = support::context(&runtime).and_then(busy_handles).unwrap();
    handles.push(Box::new(runtime));
    end(handles);
    support::assert_no_messages(&inbox.take());
    seam.assert_clean();
}

#[test]
fn handles_can_be_dropped_in_any_order() {
    // Each handle goes last once, after the others in a random order.
    for last in 0..9 {
        end_with(|mut handles| {
            assert_eq!(handles.len(), 9);
            let _last = handles.swap_remove(last);
            fastrand::Rng::with_seed(last as u64).shuffle(&mut handles);
            drop(handles);
        });
    }
}

#[test]
fn handles_can_be_dropped_on_many_threads_at_once() {
    end_with(|handles| {
        let threads: Vec<_> = handles.into_iter().map(|it| thread::spawn(|| drop(it))).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn handles_can_be_dropped_during_a_panic() {
    end_with(|handles| {
        let thread = thread::spawn(|| {
            let _handles = handles;
            panic::resume_unwind(Box::new("on purpose"))
        });
        assert!(thread.join().unwrap_err().is::<&str>());
    });
}

#[test]
fn a_panic_in_a_capture_or_under_a_mapping_leaves_the_context_usable() {
    support::with_context(|ctx| {
        let (kernels, y) = (Kernels::new(ctx)?, ctx.pinned::<u32>(4)?);
        let in_capture = panic::catch_unwind(panic::AssertUnwindSafe(|| {
            ctx.capture(|ctx| -> Result<()> {
                kernels.step(ctx, &y, 100)?;
                panic::resume_unwind(Box::new(()))
            })
        }));
        let under_mapping = panic::catch_unwind(panic::AssertUnwindSafe(|| {
            let _mapped = y.map().unwrap();
            panic::resume_unwind(Box::new(()))
        }));
        assert!(in_capture.is_err() && under_mapping.is_err());
        kernels.step(ctx, &y, 1)?;
        assert_eq!(y.to_vec()?, [1; 4]);
        Ok(())
    });
}

#[test]
fn handles_can_be_dropped_by_a_thread_local_destructor() {
    thread_local!(static HELD: RefCell<Vec<Box<dyn Any + Send>>> = const { RefCell::new(Vec::new()) });
    end_with(|handles| {
        let thread = thread::spawn(|| {
            // Set first, it is destroyed after whatever the job below leaves on this thread.
            HELD.set(handles);
            HELD.with_borrow(|held| {
                small_job(held.iter().find_map(|it| it.downcast_ref()).unwrap())
            })
        });
        thread.join().unwrap().unwrap();
    });
}

#[test]
fn two_hundred_runtimes_leave_no_memory_threads_or_descriptors_behind() {
    process::isolated(|| {
        if Usage::now().is_none() {
            return support::skip("there is no /proc");
        }
        let usage_after = |runtimes| {
            // The layer is left out, since its own leaks would be measured.
            let config = || vkrun::RuntimeConfig::new().validation(vkrun::Validation::Off);
            for _ in 0..runtimes {
                support::with_runtime(config(), |runtime| small_job(&support::context(runtime)?));
            }
            Usage::now().unwrap()
        };
        let (early, late) = (usage_after(40), usage_after(160));
        let grown = format!("from {early:?} to {late:?}");
        assert!(late.threads <= early.threads && late.descriptors <= early.descriptors, "{grown}");
        assert!(late.resident_bytes <= early.resident_bytes + (32 << 20), "{grown}");
    });
}

/// Runs `child` in a forked process, which then exits as a program does, and expects success.
#[cfg(unix)]
fn in_a_fork(child: impl FnOnce()) {
    // SAFETY: the test is alone in its process, and the C library keeps its allocator usable.
    match unsafe { libc::fork() } {
        0 => {
            // SAFETY: a plain call. Its signal ends a child that hangs.
            unsafe { libc::alarm(process::PATIENCE.as_secs() as u32 / 2) };
            let failed = panic::catch_unwind(panic::AssertUnwindSafe(child)).is_err();
            std::process::exit(failed.into())
        }
        pid => {
            let mut status = -1;
            // SAFETY: the pointer is to a live integer.
            assert_eq!(unsafe { libc::waitpid(pid, &mut status, 0) }, pid);
            assert_eq!(status, 0, "the forked child failed");
        }
    }
}

#[cfg(unix)]
#[test]
fn a_forked_child_gets_an_error_from_every_call_and_leaves_the_parents_objects_alone() {
    use vkrun::{ErrorKind, SamplerConfig, interop::Semaphore};

    process::isolated(|| {
        let seam = Seam::profile();
        let runtime = Runtime::new(support::config().entry(seam.entry())).unwrap();
        let ctx = support::context(&runtime).unwrap();
        let (x, kernels) = (ctx.upload(&[1u32]).unwrap(), Kernels::new(&ctx).unwrap());
        let (graph, ()) = ctx.capture(|ctx| kernels.step(ctx, &x, 1)).unwrap();
        let (read, semaphore) = (x.read_async().unwrap(), Semaphore::new(ctx.adapter()).unwrap());
        let others = support::context(&runtime).and_then(busy_handles).unwrap();
        let mut all = Some((runtime, ctx, x, kernels, graph, read, semaphore, others));

        in_a_fork(|| {
            let (runtime, ctx, x, kernels, graph, read, semaphore, _others) = all.take().unwrap();
            seam.record();
            for outcome in [
                kernels.step(&ctx, &x, 1),
                x.to_vec().map(drop),
                x.write(&[2]),
                x.texels(Format::R32Uint).map(drop),
                ctx.wait(),
                ctx.zeros::<u8>(1).map(drop),
                ctx.sampler(SamplerConfig::new()).map(drop),
                graph.replay(),
                read.wait().map(drop),
                semaphore.value().map(drop),
                Semaphore::new(ctx.adapter()).map(drop),
                Kernels::new(&ctx).map(drop),
                Context::with_adapter(ctx.adapter()).map(drop),
                Context::new().map(drop),
                runtime.default_adapter().map(drop),
                Runtime::new(support::config()).map(drop),
            ] {
                support::assert_error(outcome, ErrorKind::InvalidArgument, &["fork"]);
            }
            ctx.adapter().trim();
            drop((runtime, ctx, x, kernels, graph, semaphore, _others));
            assert!(seam.calls().is_empty(), "{:?}", seam.calls());
        });

        let (_, _, x, _, graph, ..) = all.as_ref().unwrap();
        graph.replay().unwrap();
        assert_eq!(x.to_vec().unwrap(), [4]);
        drop(all);
        seam.assert_clean();
    });
}

#[cfg(unix)]
#[test]
fn a_child_that_is_forked_before_the_first_use_works() {
    process::isolated(|| in_a_fork(|| small_job(&Context::new().unwrap()).unwrap()));
}
