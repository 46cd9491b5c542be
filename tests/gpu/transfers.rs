//! Transfers, the memory cache, and buffers that change contexts.

use std::{
    pin::pin,
    sync::{Arc, mpsc},
    task::{self, Poll, Wake},
};

use vkrun::{
    Context,
    ErrorKind::{InvalidArgument, OutOfMemory},
    Result,
    ash::vk::PhysicalDeviceType,
};

use crate::support::{
    assert_error, config, context, kernel,
    process::PATIENCE,
    seam::{Call, Detail, Family, Gpu, MemoryLayout, Seam},
    with_context, with_context_on, with_runtime, with_runtime_on,
};

const MIB: usize = 1 << 20;

const INCREMENT: &str = "#version 450
layout(binding = 0) readonly buffer From { uint from[]; };
layout(binding = 1) writeonly buffer To { uint to[]; };
void main() { to[0] = from[0] + 1; }";

fn card(id: u8, queues: impl IntoIterator<Item = Family>) -> Gpu {
    Gpu::new("card", PhysicalDeviceType::DISCRETE_GPU, id)
        .memory(MemoryLayout::discrete())
        .queues(queues)
}

/// The real device, then a card with one queue, then one with a transfer queue too.
fn machines() -> [Seam; 3] {
    let two = [Family::general(2), Family::transfer(1)];
    [Seam::profile(), Seam::new().gpu(card(1, [Family::general(1)])), Seam::new().gpu(card(1, two))]
}

fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[test]
fn every_size_of_transfer_is_exact_and_in_order() {
    let sizes = [1, MIB / 4, MIB / 4 + 1, 4 * MIB + 1, 21 * MIB + 3];
    let data = noise(21 * MIB + 3, 1);
    for seam in machines() {
        with_context_on(&seam, |ctx| {
            for len in sizes {
                let (whole, copy) = (ctx.zeros::<u8>(len + 2)?, ctx.zeros::<u8>(len + 2)?);
                let inner = whole.slice(1..=len)?;
                whole.fill(9)?;
                ctx.flush()?;
                // Work in between sends the write to the second queue, if there is one.
                copy.fill(1)?;
                inner.write(&data[..len])?;
                copy.copy_from(&whole)?;
                inner.write(&vec![4; len])?;
                assert!(copy.to_vec()? == [&[9], &data[..len], &[9]].concat(), "{len}");
                assert!(inner.to_vec()? == vec![4; len], "{len}");
            }
            Ok(())
        });
    }
}

#[test]
fn a_transfer_takes_the_second_queue_only_to_pass_unrelated_work() {
    let [_, _, seam] = machines();
    let families = || {
        let family = |call: Call| match call.detail {
            Detail::Submit { family, .. } => Some(family),
            _ => None,
        };
        let families: Vec<_> = seam.calls().into_iter().filter_map(family).collect();
        seam.record();
        families
    };
    with_context_on(&seam, |ctx| {
        let (data, x, other) = (noise(MIB, 6), ctx.zeros::<u8>(MIB)?, ctx.zeros::<u8>(4)?);
        ctx.wait()?;
        seam.record();
        x.write(&data)?;
        assert_eq!(families(), [0]);
        other.fill(1)?;
        assert_eq!(x.slice(..4)?.to_vec()?, data[..4]);
        assert_eq!(families(), [0, 1]);
        ctx.wait()?;
        seam.record();
        other.fill(2)?;
        x.write(&vec![3; MIB])?;
        assert_eq!(families(), [0, 1]);
        other.copy_from(&x.slice(MIB - 4..)?)?;
        assert_eq!(other.to_vec()?, [3; 4]);
        Ok(())
    });
}

#[test]
fn small_writes_go_round_the_ring_without_overtaking_the_gpu() {
    const PART: usize = 100_003;
    let data = noise(40 * PART, 2);
    with_context_on(&Seam::new().gpu(card(1, [Family::general(1)])), |ctx| {
        let target = ctx.zeros::<u8>(data.len())?;
        for (i, part) in data.chunks(PART).enumerate() {
            target.slice(i * PART..(i + 1) * PART)?.write(part)?;
        }
        assert!(target.to_vec()? == data);
        Ok(())
    });
}

#[test]
fn unified_memory_needs_no_staging() {
    let seam = Seam::new();
    with_context_on(&seam, |ctx| {
        if !ctx.physical_device().is_unified() {
            crate::support::skip("the device's memory is not unified");
            return Ok(());
        }
        let data = noise(5 * MIB, 3);
        assert!(ctx.upload(&data)?.to_vec()? == data);
        assert_eq!(seam.count("vkCmdCopyBuffer") + seam.count("vkQueueSubmit"), 0);
        Ok(())
    });
}

#[test]
fn pinned_buffers_cross_the_bus_in_one_copy_each_way() {
    let data = noise(9 * MIB, 4);
    for seam in machines() {
        with_context_on(&seam, |ctx| {
            let (up, down) = (ctx.pinned::<u8>(data.len())?, ctx.pinned::<u8>(data.len())?);
            let device = ctx.zeros::<u8>(data.len())?;
            up.map()?.copy_from_slice(&data);
            ctx.flush()?;
            ctx.zeros::<u8>(4)?;
            device.copy_from(&up)?;
            down.copy_from(&device)?;
            device.fill(0)?;
            up.map()?.fill(0);
            assert!(*down.map()? == *data);
            assert_eq!(seam.count("vkCmdCopyBuffer"), 2);
            assert_error(device.map(), InvalidArgument, &["pinned"]);
            Ok(())
        });
    }
}

#[test]
fn fills_take_patterns_of_any_size() {
    with_context(|ctx| {
        let (doubles, triples) = (ctx.zeros::<f64>(50_001)?, ctx.zeros::<[u8; 3]>(5)?);
        doubles.slice(1..)?.fill(0.1)?;
        triples.slice(1..4)?.fill([1, 2, 3])?;
        assert!(doubles.to_vec()? == [vec![0.0], vec![0.1; 50_000]].concat());
        assert_eq!(triples.to_vec()?, [[0; 3], [1, 2, 3], [1, 2, 3], [1, 2, 3], [0; 3]]);
        let overlap = doubles.slice(..9)?.copy_from(&doubles.slice(8..17)?);
        assert_error(overlap, InvalidArgument, &["overlap"]);
        assert_error(doubles.write(&[0.0]), InvalidArgument, &["1 elements", "50001"]);
        Ok(())
    });
}

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.send(()).unwrap();
    }
}

#[test]
fn a_pending_read_is_a_snapshot_that_can_be_polled_or_awaited() {
    for seam in machines() {
        with_context_on(&seam, |ctx| {
            let x = ctx.upload(&[1u32, 2])?;
            let stall = seam.stall();
            let (polled, awaited) = (x.read_async()?, x.read_async()?);
            x.fill(0)?;
            assert!(!polled.is_ready());

            let (sender, woken) = mpsc::channel();
            let (waker, mut awaited) = (Arc::new(Signal(sender)).into(), pin!(awaited));
            let mut poll = || awaited.as_mut().poll(&mut task::Context::from_waker(&waker));
            assert!(poll().is_pending());
            drop(stall);
            woken.recv_timeout(PATIENCE).unwrap();
            assert!(matches!(poll(), Poll::Ready(Ok(values)) if values == [1, 2]));
            assert!(polled.is_ready());
            assert_eq!(polled.wait()?, [1, 2]);
            Ok(())
        });
    }
}

#[test]
fn dropped_buffers_are_cached_up_to_a_bound_until_trimmed() {
    let seam = Seam::profile();
    with_runtime_on(&seam, config().memory_cache_limit(20 * MIB as u64), |runtime| {
        let ctx = context(runtime)?;
        let stats = || {
            let stats = ctx.adapter().memory_stats();
            [stats.live, stats.cached, stats.peak].map(|bytes| bytes as usize / MIB)
        };
        let buffers = [(); 3].map(|()| ctx.zeros::<u8>(8 * MIB).unwrap());
        ctx.wait()?;
        assert_eq!(stats(), [24, 0, 24]);
        drop(buffers);
        assert_eq!(stats(), [0, 16, 24]);

        let made = seam.count("vkCreateBuffer");
        let again = ctx.zeros::<u8>(8 * MIB - 100)?;
        assert_eq!((stats(), seam.count("vkCreateBuffer")), ([8, 8, 24], made));
        ctx.adapter().trim();
        assert_eq!(stats(), [8, 0, 24]);
        drop(again);
        Ok(())
    });
}

#[test]
fn a_memory_limit_refuses_what_does_not_fit_and_counts_no_dropped_buffer() {
    with_runtime(config().memory_limit(10 * MIB as u64), |runtime| {
        let ctx = context(runtime)?;
        let first = ctx.zeros::<u8>(6 * MIB)?;
        assert_error(ctx.zeros::<u8>(5 * MIB), OutOfMemory, &["5 MiB", "limit of 10 MiB", "6 MiB"]);
        first.fill(1)?;
        drop(first);
        assert!(ctx.zeros::<u8>(9 * MIB)?.to_vec()? == vec![0; 9 * MIB]);
        Ok(())
    });
}

#[test]
fn buffers_move_and_are_copied_between_contexts_whose_work_is_not_yet_submitted() {
    for seam in machines() {
        with_runtime_on(&seam, config().queues(2), |runtime| {
            let a = &context(runtime)?;
            let (b, increment) = (&Context::with_adapter(a.adapter())?, kernel(a, INCREMENT));
            let mut x = a.zeros::<u32>(1)?;
            let (copy, back) = (b.zeros::<u32>(1)?, a.zeros::<u32>(1)?);
            for ctx in [a, b, a, b] {
                x.move_to(ctx)?;
                ctx.dispatch(&increment).bind("from", &x).bind("to", &x).groups(1).run()?;
            }
            x.move_to(a)?;
            copy.copy_from(&x)?;
            x.fill(0)?;
            back.copy_from(&copy)?;
            assert_eq!([back.to_vec()?, x.to_vec()?], [[4], [0]]);
            Ok(())
        });
    }
}

#[test]
fn a_frozen_buffer_serves_every_context_and_a_shared_one_can_be_written() {
    with_context(|a| {
        let (increment, mut weights, mut tally) =
            (kernel(a, INCREMENT), a.zeros::<u32>(1)?, a.zeros::<u32>(1)?);
        weights.fill(41)?;
        weights.freeze()?;
        let read_on_own_context = || -> Result<Vec<u32>> {
            let ctx = Context::with_adapter(a.adapter())?;
            let out = ctx.zeros::<u32>(1)?;
            ctx.dispatch(&increment).bind("from", &weights).bind("to", &out).groups(1).run()?;
            out.to_vec()
        };
        std::thread::scope(|scope| {
            for thread in [(); 4].map(|()| scope.spawn(read_on_own_context)) {
                assert_eq!(thread.join().unwrap().unwrap(), [42]);
            }
        });
        assert_error(weights.write(&[0]), InvalidArgument, &["frozen"]);
        assert_error(weights.fill(0), InvalidArgument, &["frozen"]);

        let b = Context::with_adapter(a.adapter())?;
        // SAFETY: `b` is waited for before `a` reads it.
        unsafe { tally.share() }?;
        b.dispatch(&increment).bind("from", &weights).bind("to", &tally).groups(1).run()?;
        b.wait()?;
        assert_eq!(tally.to_vec()?, [42]);
        Ok(())
    });
}

#[test]
fn copies_between_adapters_do_not_block_and_may_cross() {
    let seam = Seam::new().gpus([card(1, [Family::general(1)]), card(2, [Family::general(1)])]);
    let data = noise(MIB + 1, 5);
    with_runtime_on(&seam, config(), |runtime| {
        let [a, b] =
            ["0", "1"].map(|i| Context::with_adapter(&runtime.create_adapter(i).unwrap()).unwrap());
        let (mut source, there, back) =
            (a.upload(&data)?, b.zeros(data.len())?, a.zeros(data.len())?);
        let stall = seam.stall();
        source.slice(..1)?.fill(7)?;
        there.copy_from(&source)?;
        there.slice(1..2)?.fill(8)?;
        back.copy_from(&there)?;
        drop(stall);
        assert!(back.to_vec()? == [&[7, 8], &data[2..]].concat());
        assert_error(source.move_to(&b), InvalidArgument, &["another adapter", "copy_from"]);
        Ok(())
    });
}

#[test]
fn the_second_queue_waits_for_work_that_another_thread_adds_during_a_transfer() {
    let [_, _, seam] = machines();
    with_context_on(&seam, |ctx| {
        let (x, other) = (ctx.zeros::<u8>(6 * MIB)?, ctx.zeros::<u8>(4)?);
        ctx.wait()?;
        other.fill(1)?;
        let submits = seam.count("vkQueueSubmit");
        std::thread::scope(|scope| {
            let stall = seam.stall();
            let writer = scope.spawn(|| x.write(&vec![2; 6 * MIB]));
            // The fill and two chunks go out. The third chunk needs the first one's staging.
            while seam.count("vkQueueSubmit") < submits + 3 && !writer.is_finished() {
                std::thread::yield_now();
            }
            x.fill(3)?;
            drop(stall);
            writer.join().unwrap()
        })?;
        assert!(x.to_vec()? == [vec![3; 4 * MIB], vec![2; 2 * MIB]].concat());
        Ok(())
    });
}

#[test]
fn a_waker_that_panics_does_not_stop_other_wakers() {
    struct Signal(Option<mpsc::Sender<()>>);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            let Some(sender) = &self.0 else { std::panic::resume_unwind(Box::new(())) };
            sender.send(()).unwrap();
        }
    }

    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let (x, (sender, woken)) = (ctx.upload(&[7u32])?, mpsc::channel());
        let stall = seam.stall();
        let mut reads = [x.read_async()?, x.read_async()?];
        for (read, sender) in reads.iter_mut().zip([None, Some(sender)]) {
            let waker = Arc::new(Signal(sender)).into();
            assert!(pin!(read).poll(&mut task::Context::from_waker(&waker)).is_pending());
        }
        drop(stall);
        woken.recv_timeout(PATIENCE).unwrap();
        Ok(())
    });
}

#[test]
fn contexts_get_the_least_used_queue_and_give_it_back() {
    let seam = Seam::new().gpu(card(1, [Family::general(4)]));
    let queue_of = |ctx: &Context| {
        seam.record();
        ctx.zeros::<u32>(1).and_then(|_| ctx.wait()).unwrap();
        seam.calls().into_iter().find_map(|call| match call.detail {
            Detail::Submit { queue, .. } => Some(queue),
            _ => None,
        })
    };
    with_runtime_on(&seam, config().queues(3), |runtime| {
        let [a, b, c, d] = [(); 4].map(|()| context(runtime).unwrap());
        assert_eq!([&a, &b, &c, &d].map(queue_of), [0, 1, 2, 0].map(Some));
        drop(c);
        assert_eq!(queue_of(&context(runtime)?), Some(2));
        Ok(())
    });
}
