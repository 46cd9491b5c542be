//! Many threads, many bindings, and much work without a wait.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    thread,
    time::Duration,
};

use vkrun::{Context, Result, RuntimeConfig, Validation};

use super::jobs::{ALIGNED, Kernels, iota, stepped};
use crate::support::{
    self,
    process::{self, Usage},
    seam::{Family, Gpu, Seam},
    with_context_on,
};

#[test]
fn eight_threads_share_one_kernel_and_one_queue() {
    for share_the_context in [true, false] {
        with_context_on(&Seam::new().gpu(Gpu::profile().queues([Family::general(1)])), |shared| {
            let kernels = &Kernels::new(shared)?;
            let work = move |id: u32| -> Result<()> {
                let own = Context::with_adapter(shared.adapter())?;
                let ctx = if share_the_context { shared } else { &own };
                let (y, mut expected) = (ctx.upload(&[id; 100])?, id);
                for round in 0..100 {
                    kernels.step(ctx, &y, id + round)?;
                    expected = stepped(expected, id + round);
                    if round % 10 == 9 {
                        assert_eq!(y.to_vec()?, [expected; 100], "thread {id}");
                    }
                }
                Ok(())
            };
            thread::scope(|scope| {
                let threads: Vec<_> = (0..8).map(|id| scope.spawn(move || work(id))).collect();
                threads.into_iter().try_for_each(|thread| thread.join().unwrap())
            })
        });
    }
}

#[test]
fn ten_thousand_sets_of_bindings_need_no_push_descriptors() {
    const SETS: usize = 10_000;
    let seam = Seam::new().gpu(Gpu::profile().hide(ash::khr::push_descriptor::NAME));
    with_context_on(&seam, |ctx| {
        let kernels = Kernels::new(ctx)?;
        let (x, y) = (ctx.upload(&iota(SETS * ALIGNED))?, ctx.zeros::<u32>(SETS * ALIGNED)?);
        for set in 0..SETS {
            let range = set * ALIGNED..(set + 1) * ALIGNED;
            kernels.map(ctx, &x.slice(range.clone())?, &y.slice(range)?, set as u32)?;
        }
        let expected = (0..SETS * ALIGNED).map(|i| stepped(i as u32, (i / ALIGNED) as u32));
        assert!(y.to_vec()?.into_iter().eq(expected));
        Ok(())
    });
    assert_eq!(seam.count("vkCmdPushDescriptorSetWithTemplateKHR"), 0);
    assert!(seam.count("vkCmdBindDescriptorSets") >= SETS);
}

/// The layer keeps records of its own for each command, which would be measured instead.
fn without_validation() -> RuntimeConfig {
    RuntimeConfig::new().validation(Validation::Off)
}

/// Chains dispatches through a new buffer each. `sample` is called after each tenth of them.
fn chain_temporaries(ctx: &Context, dispatches: u32, mut sample: impl FnMut()) -> Result<()> {
    let kernels = Kernels::new(ctx)?;
    let (mut last, mut expected) = (ctx.zeros::<u32>(1024)?.slice(..1)?, 0);
    for k in 1..=dispatches {
        // SAFETY: the one element in view is written before it is read.
        let next = unsafe { ctx.uninit::<u32>(1024) }?.slice(..1)?;
        kernels.map(ctx, &last, &next, k)?;
        (last, expected) = (next, stepped(expected, k));
        if k % (dispatches / 10) == 0 {
            sample();
        }
    }
    assert_eq!(last.to_vec()?, [expected]);
    Ok(())
}

#[test]
fn temporaries_are_recycled_safely() {
    support::with_context(|ctx| chain_temporaries(ctx, 3000, || {}));
}

#[test]
fn memory_levels_off_over_200_000_dispatches_with_temporaries_and_no_wait() {
    process::isolated(|| {
        let (seam, mut samples) = (Seam::profile(), Vec::new());
        support::with_runtime_on(&seam, without_validation(), |runtime| {
            chain_temporaries(&support::context(runtime)?, 200_000, || {
                let host = Usage::now().map_or(0, |usage| usage.resident_bytes);
                samples.push([host, seam.allocated_bytes()]);
            })
        });
        // Keeping the temporaries of the last seven tenths would take 547 MiB more.
        for (side, name) in ["host", "device"].into_iter().enumerate() {
            let most = |samples: &[[u64; 2]]| samples.iter().map(|s| s[side]).max().unwrap();
            assert!(most(&samples[3..]) <= most(&samples[..3]) + (32 << 20), "{name}: {samples:?}");
        }
    });
}

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static ALLOCATED_BYTES: Cell<usize> = const { Cell::new(0) };
}

/// Counts each thread's heap allocations. Those of the driver and the layer do not pass here.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it hands every request to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        ALLOCATED_BYTES.set(ALLOCATED_BYTES.get() + layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        ALLOCATED_BYTES.set(ALLOCATED_BYTES.get() + layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn a_dispatch_in_the_steady_state_allocates_nothing_on_the_heap() {
    let seam = Seam::profile();
    support::with_runtime_on(&seam, without_validation(), |runtime| {
        let ctx = &support::context(runtime)?;
        let kernels = Kernels::new(ctx)?;
        let buffers = (0..8).map(|_| ctx.zeros::<u32>(1)).collect::<Result<Vec<_>>>()?;
        let mut model = [0; 8];
        // With time standing still, batches are cut by count alone, however busy the machine is.
        seam.rewrite_timestamps(|_| 0);
        kernels.warm_up(ctx)?;
        // The mock loader allocates at a function's first call, and only a wait that blocks makes
        // one.
        let stall = seam.stall();
        buffers[0].fill(0)?;
        assert!(ctx.wait_timeout(Duration::from_millis(50)).is_err());
        drop(stall);
        // Each round is alike: stalled, it has as many batches in flight as every other.
        let mut round = || -> Result<usize> {
            let (before, stall) = (ALLOCATIONS.get(), seam.stall());
            for i in 0..400 {
                let (from, to) = (i % 8, (i * 3 + 1) % 8);
                kernels.map(ctx, &buffers[from], &buffers[to], 1)?;
                model[to] = stepped(model[from], 1);
            }
            drop(stall);
            ctx.wait()?;
            Ok(ALLOCATIONS.get() - before)
        };
        let counts = (0..24).map(|_| round()).collect::<Result<Vec<_>>>()?;
        assert!(counts[0] > 0, "the counter does not count");
        assert_eq!(counts[16..], [0; 8], "{counts:?}");
        assert_eq!(buffers[1].to_vec()?, [model[1]]);
        Ok(())
    });
}

#[test]
fn a_context_takes_no_more_memory_for_all_that_other_contexts_hold() {
    support::with_runtime(without_validation(), |runtime| {
        let mut kept = Vec::new();
        let mut bytes_of_one_more = || -> Result<usize> {
            let before = ALLOCATED_BYTES.get();
            let ctx = support::context(runtime)?;
            let buffers = (0..20).map(|_| ctx.zeros::<u32>(1)).collect::<Result<Vec<_>>>()?;
            let bytes = ALLOCATED_BYTES.get() - before;
            kept.push(buffers);
            Ok(bytes)
        };
        let bytes = (0..200).map(|_| bytes_of_one_more()).collect::<Result<Vec<_>>>()?;
        // The least of several, since lists that all contexts share double now and then.
        let (early, late) = (bytes[..10].iter().min().unwrap(), bytes[190..].iter().min().unwrap());
        assert!(*late < 2 * early, "from {early} to {late} bytes");
        Ok(())
    });
}
