//! Sizes at the edges, failed allocations, recycling, and memory types of other GPUs.

use ash::vk::{self, MemoryPropertyFlags as Flags, PhysicalDeviceType as Kind};
use vkrun::{Context, ErrorKind, Result};

use super::jobs::{Kernels, all_stepped, iota, small_job};
use crate::support::{
    self, assert_error,
    seam::{Detail, Gpu, MemoryLayout, Seam},
    with_context, with_context_on,
};

#[test]
fn every_operation_takes_zero_elements() {
    with_context(|ctx| {
        let kernels = Kernels::new(ctx)?;
        let full = ctx.upload(&iota(64))?;
        let empties = [ctx.upload::<u32>(&[])?, ctx.zeros(0)?, ctx.pinned(0)?, full.slice(64..64)?];
        for empty in &empties {
            empty.write(&[])?;
            empty.fill(9)?;
            empty.copy_from(&full.slice(0..0)?)?;
            full.slice(3..3)?.copy_from(empty)?;
            kernels.step(ctx, empty, 1)?;
            kernels.map(ctx, &full, empty, 1)?;
            empty.read_into(&mut [])?;
            assert_eq!(empty.to_vec()?, [0u32; 0]);
            assert_eq!(empty.read_async()?.wait()?, [0u32; 0]);
        }
        ctx.dispatch(&kernels.step).bind("y", &full).push("k", 1u32).groups([4, 0, 1]).run()?;
        assert_eq!(full.to_vec()?, iota(64));
        Ok(())
    });
}

/// Writes, fills and copies ranges that start and end anywhere in a word.
fn change_odd_ranges(ctx: &Context) -> Result<()> {
    for len in [1usize, 3, 5, 257] {
        let mut model: Vec<u8> = (0..len).map(|i| i as u8 ^ 0x5a).collect();
        let (before, buffer) = (ctx.upload(&[0xaau8; 3])?, ctx.upload(&model)?);
        let after = ctx.upload(&[0xbbu8; 3])?;
        let edges = [0, 1, 2, 3, 4, 5, 255, 256, 257].into_iter().filter(|&edge| edge <= len);
        let ranges = edges.clone().flat_map(|end| edges.clone().map(move |start| start..end));
        for (round, range) in ranges.filter(|range| !range.is_empty()).enumerate() {
            let view = buffer.slice(range.clone())?;
            for way in 0..3 {
                let first = (3 * round + way) as u8;
                let stride = u8::from(way != 1);
                let bytes: Vec<u8> =
                    (0..range.len()).map(|i| first.wrapping_add(i as u8 * stride)).collect();
                match way {
                    0 => view.write(&bytes)?,
                    1 => view.fill(first)?,
                    _ => view.copy_from(&ctx.upload(&bytes)?)?,
                }
                model[range.clone()].copy_from_slice(&bytes);
                assert_eq!(buffer.to_vec()?, model, "way {way}, {range:?} of {len}");
                assert_eq!(view.to_vec()?, bytes);
            }
        }
        assert_eq!((before.to_vec()?, after.to_vec()?), (vec![0xaa; 3], vec![0xbb; 3]));
    }
    Ok(())
}

#[test]
fn partial_changes_to_odd_sized_buffers_are_exact() {
    with_context(change_odd_ranges);
}

#[test]
fn a_binding_above_the_limit_is_refused_and_a_slice_of_it_works() {
    let gpu = Gpu::profile().limits(|limits| limits.max_storage_buffer_range = 1 << 20);
    with_context_on(&Seam::new().gpu(gpu), |ctx| {
        let (kernels, y) = (Kernels::new(ctx)?, ctx.zeros::<u32>(3 << 18)?);
        let words = ["3 MiB", "1 MiB", "maxStorageBufferRange"];
        assert_error(kernels.step(ctx, &y, 1), ErrorKind::LimitExceeded, &words);
        kernels.step(ctx, &y.slice(2 << 18..)?, 5)?;
        assert_eq!(y.slice((2 << 18) - 1..(2 << 18) + 1)?.to_vec()?, [0, 5]);
        Ok(())
    });
}

#[test]
fn a_misaligned_binding_is_refused_and_an_aligned_slice_works() {
    let gpu = Gpu::profile().limits(|limits| limits.min_storage_buffer_offset_alignment = 256);
    with_context_on(&Seam::new().gpu(gpu), |ctx| {
        let (kernels, y) = (Kernels::new(ctx)?, ctx.zeros::<u32>(128)?);
        let refused = kernels.step(ctx, &y.slice(36..)?, 1);
        assert_error(refused, ErrorKind::InvalidArgument, &["144", "256"]);
        kernels.step(ctx, &y.slice(64..)?, 5)?;
        assert_eq!(y.to_vec()?, [[0; 64], [5; 64]].concat());
        Ok(())
    });
}

#[test]
fn huge_sizes_never_wrap() {
    let is_refusal = |kind| matches!(kind, ErrorKind::LimitExceeded | ErrorKind::OutOfMemory);
    with_context(|ctx| {
        for len in [usize::MAX / 2, usize::MAX / 4, usize::MAX / 4 + 1, usize::MAX] {
            assert!(is_refusal(ctx.zeros::<f32>(len).unwrap_err().kind()));
            assert!(is_refusal(ctx.pinned::<f32>(len).unwrap_err().kind()));
            assert!(is_refusal(ctx.zeros::<u8>(len).unwrap_err().kind()));
        }
        let Ok(len) = usize::try_from((1u64 << 32) + 16) else { return Ok(()) };
        // SAFETY: only bytes that have been written are read.
        match unsafe { ctx.uninit::<u8>(len) } {
            Ok(huge) => {
                assert_eq!(huge.len(), len);
                let (head, tail) = (huge.slice(..16)?, huge.slice(len - 16..)?);
                head.write(&[1; 16])?;
                tail.write(&[2; 16])?;
                assert_eq!((head.to_vec()?, tail.to_vec()?), (vec![1; 16], vec![2; 16]));
            }
            Err(error) => {
                assert!(is_refusal(error.kind()), "{error:?}");
                support::skip("the device refuses a buffer of over 4 GiB");
            }
        }
        small_job(ctx)
    });
}

#[test]
fn work_goes_on_after_a_failed_allocation() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let y = ctx.upload(&iota(100))?;
        Kernels::new(ctx)?.step(ctx, &y, 1)?;
        seam.fail_always("vkAllocateMemory", vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
        assert_error(ctx.zeros::<u8>(100 << 20), ErrorKind::OutOfMemory, &["100 MiB"]);
        seam.heal();
        assert_eq!(y.to_vec()?, all_stepped(&iota(100), 1));
        small_job(ctx)
    });
}

#[test]
fn a_full_heap_is_emptied_of_dropped_buffers_before_an_allocation_fails() {
    let host = [Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED];
    let layout =
        MemoryLayout::default().heap(128 << 20, &[Flags::DEVICE_LOCAL]).heap(1 << 30, &host);
    with_context_on(&Seam::new().gpu(Gpu::profile().discrete(layout)), |ctx| {
        for mebibytes in [70, 90, 75, 100] {
            // The last one is dropped, but the work that zeroes it has not even been submitted.
            let buffer = ctx.zeros::<u8>(mebibytes << 20)?;
            assert_eq!(buffer.len(), mebibytes << 20);
        }
        assert_error(ctx.zeros::<u8>(200 << 20), ErrorKind::OutOfMemory, &["200 MiB"]);
        small_job(ctx)
    });
}

#[test]
fn ten_thousand_small_buffers_take_a_handful_of_allocations() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let buffers = (0..10_000u32).map(|i| ctx.upload(&[i; 16])).collect::<Result<Vec<_>>>()?;
        for i in (0..10_000).step_by(101) {
            assert_eq!(buffers[i].to_vec()?, [i as u32; 16]);
        }
        let allocations = seam.count("vkAllocateMemory");
        assert!(allocations <= 8, "{allocations} allocations");
        Ok(())
    });
}

#[test]
fn recycled_buffers_read_as_zeros() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let other = Context::with_adapter(ctx.adapter())?;
        let round = |wait: bool| -> Result<()> {
            for (len, taker) in [(1, ctx), (257, &other), (4096, ctx), ((1 << 20) + 1, &other)] {
                ctx.zeros::<u8>(len)?.fill(0xff)?;
                ctx.pinned::<u8>(len)?.fill(0xff)?;
                if wait {
                    ctx.wait()?;
                }
                for buffer in [taker.zeros::<u8>(len)?, taker.pinned(len)?, ctx.zeros(len)?] {
                    assert!(buffer.to_vec()? == vec![0; len], "{len} bytes");
                }
            }
            Ok(())
        };
        (0..4).try_for_each(|i| round(i % 2 == 0))?;
        // Without this, the memory might have been fresh from the driver each time.
        let allocations = seam.count("vkAllocateMemory");
        (0..4).try_for_each(|i| round(i % 2 == 0))?;
        assert_eq!(seam.count("vkAllocateMemory"), allocations);
        Ok(())
    });
}

/// Every way between host and device, small and large.
fn transfer_both_ways(ctx: &Context) -> Result<()> {
    let kernels = Kernels::new(ctx)?;
    for len in [1, 100, 70_001, 3 << 20] {
        let values = iota(len);
        let buffer = ctx.upload(&values)?;
        assert!(buffer.to_vec()? == values, "{len} elements");
        assert!(buffer.read_async()?.wait()? == values, "{len} elements, asynchronously");
    }
    let (pinned, neighbour) = (ctx.pinned::<u32>(5)?, ctx.pinned::<u32>(5)?);
    pinned.map()?.copy_from_slice(&iota(5));
    kernels.step(ctx, &pinned, 1)?;
    ctx.wait()?;
    neighbour.map()?.fill(9);
    pinned.slice(1..2)?.map()?[0] = 50;
    assert_eq!(*pinned.map()?, [1, 50, 7, 10, 13]);
    kernels.map(ctx, &neighbour, &pinned, 2)?;
    assert_eq!(*pinned.map()?, [29; 5]);
    change_odd_ranges(ctx)
}

/// Integrated GPUs and cards take different paths.
const KINDS: [Kind; 2] = [Kind::INTEGRATED_GPU, Kind::DISCRETE_GPU];

fn seam_with(kind: Kind, layout: MemoryLayout) -> Seam {
    let gpu = Gpu::profile().memory(layout).properties(move |properties| {
        properties.device_type = kind;
        properties.limits.non_coherent_atom_size = 256;
    });
    Seam::new().gpu(gpu)
}

#[test]
fn non_coherent_memory_is_flushed_and_invalidated_in_whole_atoms() {
    let layouts = [MemoryLayout::non_coherent(), MemoryLayout::never_coherent()];
    for seam in layouts.iter().flat_map(|it| KINDS.map(|kind| seam_with(kind, it.clone()))) {
        with_context_on(&seam, transfer_both_ways);
        assert!(seam.count("vkFlushMappedMemoryRanges") > 0);
        assert!(seam.count("vkInvalidateMappedMemoryRanges") > 0);
    }
}

#[test]
fn transfers_work_without_cached_memory() {
    for kind in KINDS {
        with_context_on(&seam_with(kind, MemoryLayout::uncached()), transfer_both_ways);
    }
}

/// The memory flags of the source and the target of each copy in a large upload and read-back.
fn copies_on(layout: MemoryLayout) -> Vec<(Flags, Flags)> {
    let seam = seam_with(Kind::DISCRETE_GPU, layout);
    seam.record();
    with_context_on(&seam, |ctx| {
        assert!(ctx.upload(&iota(1 << 20))?.to_vec()? == iota(1 << 20));
        Ok(())
    });
    let mut memories = std::collections::HashMap::new();
    let mut buffers = std::collections::HashMap::new();
    let mut copies = Vec::new();
    for call in seam.calls() {
        match call.detail {
            Detail::Allocation { memory, flags, .. } => _ = memories.insert(memory, flags),
            Detail::Binding { buffer, memory } => _ = buffers.insert(buffer, memories[&memory]),
            Detail::Copy { from, to } => copies.push((buffers[&from], buffers[&to])),
            _ => {}
        }
    }
    copies
}

#[test]
fn staging_stays_outside_the_bar_and_read_backs_use_cached_memory() {
    for layout in [MemoryLayout::discrete(), MemoryLayout::non_coherent()] {
        let (uploads, read_backs): (Vec<_>, Vec<_>) =
            copies_on(layout).into_iter().partition(|&(_, to)| to == Flags::DEVICE_LOCAL);
        assert!(!uploads.is_empty() && !read_backs.is_empty());
        for (from, _) in uploads {
            assert!(!from.contains(Flags::DEVICE_LOCAL), "staged in {from:?}");
        }
        for (from, to) in read_backs {
            assert_eq!(from, Flags::DEVICE_LOCAL);
            assert!(to.contains(Flags::HOST_CACHED), "read back through {to:?}");
        }
    }
}
