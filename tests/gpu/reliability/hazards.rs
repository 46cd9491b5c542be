//! Work runs in order without the user writing a barrier, and the layer would notice if it didn't.

use ash::vk;
use vkrun::{Buffer, Context, MessageKind, Result};

use super::jobs::{Kernels, all_stepped, iota, stepped};
use crate::support::{
    self,
    seam::{self, Detail, Seam},
    with_context, with_context_on,
};

const LEN: usize = 256;

/// A way to touch the buffer under test.
#[derive(Clone, Copy, Debug)]
enum Access {
    KernelReads,
    KernelWrites,
    KernelUpdates,
    CopyFrom,
    CopyTo,
    Fill,
    Upload,
}

impl Access {
    const ALL: [Self; 7] = [
        Self::KernelReads,
        Self::KernelWrites,
        Self::KernelUpdates,
        Self::CopyFrom,
        Self::CopyTo,
        Self::Fill,
        Self::Upload,
    ];

    fn run(self, kernels: &Kernels, it: &Buffer<u32>, other: &Buffer<u32>, k: u32) -> Result<()> {
        let ctx = &it.context().clone();
        match self {
            Self::KernelReads => kernels.map(ctx, it, other, k),
            Self::KernelWrites => kernels.map(ctx, other, it, k),
            Self::KernelUpdates => kernels.step(ctx, it, k),
            Self::CopyFrom => other.copy_from(it),
            Self::CopyTo => it.copy_from(other),
            Self::Fill => it.fill(k),
            Self::Upload => it.write(&vec![k; it.len()]),
        }
    }

    fn model(self, it: &mut [u32], other: &mut [u32], k: u32) {
        for (it, other) in it.iter_mut().zip(other) {
            match self {
                Self::KernelReads => *other = stepped(*it, k),
                Self::KernelWrites => *it = stepped(*other, k),
                Self::KernelUpdates => *it = stepped(*it, k),
                Self::CopyFrom => *other = *it,
                Self::CopyTo => *it = *other,
                Self::Fill | Self::Upload => *it = k,
            }
        }
    }
}

/// Two accesses to overlapping views, which nothing but their own hazard keeps in order.
fn run_pair(ctx: &Context, pair: [Access; 2], across_batches: bool) -> Result<()> {
    let kernels = Kernels::new(ctx)?;
    kernels.warm_up(ctx)?;
    let mut model = iota(LEN + LEN / 2);
    let mut other_models = [all_stepped(&iota(LEN), 1000), all_stepped(&iota(LEN), 2000)];
    let buffer = ctx.upload(&model)?;
    let others = [ctx.upload(&other_models[0])?, ctx.upload(&other_models[1])?];
    ctx.barrier()?;
    for (i, access) in pair.into_iter().enumerate() {
        let (range, k) = (i * LEN / 2..i * LEN / 2 + LEN, 7 + i as u32);
        access.run(&kernels, &buffer.slice(range.clone())?, &others[i], k)?;
        access.model(&mut model[range], &mut other_models[i], k);
        if across_batches {
            ctx.flush()?;
        }
    }
    assert_eq!(buffer.to_vec()?, model, "{pair:?}");
    assert_eq!([others[0].to_vec()?, others[1].to_vec()?], other_models, "{pair:?}");
    Ok(())
}

fn run_every_pair(across_batches: bool) {
    let mut pairs = Access::ALL.into_iter().flat_map(|a| Access::ALL.map(|b| [a, b]));
    with_context(|ctx| pairs.try_for_each(|pair| run_pair(ctx, pair, across_batches)));
}

#[test]
fn every_pair_of_accesses_runs_in_order() {
    run_every_pair(false);
}

#[test]
fn every_pair_of_accesses_runs_in_order_across_batches() {
    run_every_pair(true);
}

/// The layer's reports on two dependent dispatches, and on nothing else, without their barrier.
fn hazards_without_the_barrier(seam: &Seam, across_batches: bool) -> Vec<String> {
    let messages = support::messages_of(seam, support::config(), |runtime| {
        let ctx = &support::context(runtime)?;
        let kernels = Kernels::new(ctx)?;
        let [x, y, z] = [ctx.zeros(LEN)?, ctx.zeros(LEN)?, ctx.zeros(LEN)?];
        kernels.warm_up(ctx)?;
        kernels.map(ctx, &x, &y, 1)?;
        // While stalled, the library cannot tell the layer that the first batch is over.
        let stall = seam.stall();
        seam.swallow_barriers(true);
        if across_batches {
            ctx.flush()?;
        }
        // The race is on values that nobody uses, so it is harmless on a real GPU.
        kernels.map(ctx, &y, &z, 2)?;
        ctx.flush()?;
        drop(stall);
        ctx.wait()
    });
    let hazards = messages.iter().filter(|message| message.kind() == MessageKind::Hazard);
    hazards.map(|message| message.text().to_owned()).collect()
}

#[test]
fn the_layer_catches_a_swallowed_barrier_through_either_debug_extension() {
    for seam in super::callbacks::both_extensions() {
        let texts = hazards_without_the_barrier(&seam, false);
        assert!(texts.iter().any(|text| text.contains("READ_AFTER_WRITE")), "{texts:?}");
    }
}

#[test]
fn the_layer_catches_a_swallowed_barrier_across_batches() {
    // SAFETY: the entry is a loader's.
    let layers = unsafe { seam::real_entry().enumerate_instance_layer_properties() }.unwrap();
    let layer =
        layers.iter().find(|l| l.layer_name_as_c_str() == Ok(c"VK_LAYER_KHRONOS_validation"));
    if layer.expect("no validation layer").spec_version < vk::make_api_version(0, 1, 4, 0) {
        return support::skip("layers before 1.4 do not check across batches");
    }
    let texts = hazards_without_the_barrier(&Seam::profile(), true);
    assert!(texts.iter().any(|text| text.contains("READ_AFTER_WRITE")), "{texts:?}");
}

/// No driver here, and no layer, minds a missing barrier to the host. So look at the calls.
#[test]
fn a_barrier_to_the_host_follows_the_last_write_that_the_host_reads() {
    let seam = Seam::profile();
    let assert_visible = |way: &str| {
        let calls = seam.calls();
        let writes = ["vkCmdDispatch", "vkCmdCopyBuffer", "vkCmdFillBuffer", "vkCmdUpdateBuffer"];
        let last_write = calls.iter().rposition(|call| writes.contains(&call.name)).expect(way);
        let barrier = calls[last_write..].iter().position(|call| {
            matches!(call.detail, Detail::Barrier { to_stages, to_access }
                if to_stages.contains(vk::PipelineStageFlags::HOST)
                    && to_access.intersects(vk::AccessFlags::HOST_READ | vk::AccessFlags::MEMORY_READ))
        });
        let after = &calls[last_write + barrier.unwrap_or_else(|| panic!("{way}: no barrier"))..];
        assert!(after.iter().any(|call| call.name == "vkQueueSubmit"), "{way}: not submitted");
        seam.record();
    };
    with_context_on(&seam, |ctx| {
        let kernels = Kernels::new(ctx)?;
        let (plain, pinned) = (ctx.zeros::<u32>(4)?, ctx.pinned::<u32>(4)?);
        seam.record();

        kernels.step(ctx, &plain, 1)?;
        assert_eq!(plain.to_vec()?, [1; 4]);
        assert_visible("to_vec");

        kernels.step(ctx, &plain, 1)?;
        assert_eq!(plain.read_async()?.wait()?, [4; 4]);
        assert_visible("read_async");

        kernels.step(ctx, &pinned, 2)?;
        assert_eq!(*pinned.map()?, [2; 4]);
        assert_visible("map");

        pinned.copy_from(&plain)?;
        ctx.wait()?;
        assert_eq!(*pinned.map()?, [4; 4]);
        assert_visible("map after a wait");

        let (graph, ()) = ctx.capture(|ctx| kernels.step(ctx, &pinned, 3))?;
        graph.replay()?;
        assert_eq!(*pinned.map()?, [15; 4]);
        assert_visible("map after a graph");
        Ok(())
    });
}
