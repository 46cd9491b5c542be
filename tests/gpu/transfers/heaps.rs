//! Devices whose preferred heaps are small.

use vkrun::{
    Context, ErrorKind, Extent, Format, Result,
    ash::vk::{self, MemoryPropertyFlags as Flags, PhysicalDeviceType as Kind},
};

use super::MIB;
use crate::support::{
    assert_error,
    seam::{Detail, Gpu, MemoryLayout, Seam},
    skip, with_context_on,
};

fn machine(kind: Kind, layout: MemoryLayout) -> Seam {
    Seam::new().gpu(Gpu::profile().memory(layout).properties(move |it| it.device_type = kind))
}

/// Makes a buffer, and shows that both of its ends work.
fn usable_buffer(ctx: &Context, len: usize) -> Result<vkrun::Buffer<u8>> {
    // SAFETY: only bytes that have been written are read.
    let buffer = unsafe { ctx.uninit::<u8>(len) }?;
    for (end, value) in [(buffer.slice(..4)?, 1), (buffer.slice(len - 4..)?, 2)] {
        end.fill(value)?;
        assert_eq!(end.to_vec()?, [value; 4]);
    }
    Ok(buffer)
}

#[test]
fn an_integrated_gpu_puts_what_its_carve_out_cannot_hold_in_the_hosts_memory() {
    let seam = machine(Kind::INTEGRATED_GPU, MemoryLayout::carve_out());
    with_context_on(&seam, |ctx| {
        drop(usable_buffer(ctx, 300 * MIB)?);
        assert_eq!(ctx.adapter().memory_stats().cached_bytes, 300 * MIB as u64);

        let large = [(); 4].map(|()| usable_buffer(ctx, 200 * MIB).unwrap());
        seam.record();
        let image = ctx.image(Format::Rgba32Float, Extent::d2(2048, 2048));
        if seam.calls().iter().any(|call| call.detail == Detail::ImageMemory { is_mappable: false })
        {
            skip("the real driver keeps images out of the host's memory");
            assert_error(image.clone(), ErrorKind::OutOfMemory, &["64 MiB"]);
        } else {
            image.clone()?;
        }
        let small = (0..100).map(|_| usable_buffer(ctx, 2 * MIB)).collect::<Result<Vec<_>>>()?;
        // A full heap is not asked again for every buffer.
        assert!(seam.count("vkAllocateMemory") < 40, "{}", seam.count("vkAllocateMemory"));
        drop((large, image, small));
        Ok(())
    });
}

#[test]
fn after_a_refusal_the_next_memory_type_is_tried() {
    let seam = machine(Kind::INTEGRATED_GPU, MemoryLayout::carve_out());
    with_context_on(&seam, |ctx| {
        seam.record();
        seam.fail_times("vkAllocateMemory", 0, 2, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
        usable_buffer(ctx, 100 * MIB)?;
        let first = seam.calls().into_iter().find_map(|call| match call.detail {
            Detail::Allocation { flags, .. } => Some(flags),
            _ => None,
        });
        assert!(first.unwrap().contains(Flags::HOST_CACHED));
        Ok(())
    });
}

#[test]
fn a_card_refuses_a_buffer_rather_than_put_it_across_the_bus() {
    with_context_on(&machine(Kind::DISCRETE_GPU, MemoryLayout::carve_out()), |ctx| {
        assert_error(ctx.zeros::<u8>(300 * MIB), ErrorKind::OutOfMemory, &["300 MiB"]);
        Ok(())
    });
}

#[test]
fn a_small_round_trip_on_a_card_takes_one_copy_and_two_barriers() {
    let seam = machine(Kind::DISCRETE_GPU, MemoryLayout::discrete());
    // A kernel that is slow or not yet measured gets a batch to itself. If that is done before the
    // copy is recorded, the copy needs no barrier.
    seam.rewrite_timestamps(|_| 0);
    with_context_on(&seam, |ctx| {
        let double = crate::support::kernel(
            ctx,
            "#version 450\nlayout(binding = 0) buffer X { uint x[]; }; void main() { x[0] *= 2; }",
        );
        let x = ctx.upload(&[0u32; 256])?;
        ctx.dispatch(&double).bind("x", &x).groups(1).run()?;
        ctx.wait()?;
        let calls = ["vkQueueSubmit", "vkCmdCopyBuffer", "vkCmdPipelineBarrier"];
        let before = calls.map(|call| seam.count(call));
        let counts = || std::array::from_fn(|i| seam.count(calls[i]) - before[i]);
        for trip in 1..4 {
            x.write(&[trip; 256])?;
            ctx.dispatch(&double).bind("x", &x).groups(1).run()?;
            assert_eq!(x.to_vec()?[..2], [2 * trip, trip]);
            assert_eq!(counts(), [1, 1, 2].map(|each| each * trip as usize));
        }
        // While the GPU may be using the buffer, a write has to take its turn in the queue.
        ctx.dispatch(&double).bind("x", &x).groups(1).run()?;
        x.write(&[9; 256])?;
        assert_eq!(x.to_vec()?, [9; 256]);
        Ok(())
    });
}

#[test]
fn small_buffers_take_only_a_share_of_a_cards_mapped_memory() {
    let seam = machine(Kind::DISCRETE_GPU, MemoryLayout::discrete());
    with_context_on(&seam, |ctx| {
        let upload = |_| ctx.upload(&[1u8; 16 << 10]);
        let buffers = (0..1030).map(upload).collect::<Result<Vec<_>>>()?;
        assert_eq!(seam.count("vkCmdCopyBuffer"), 6);
        assert!(buffers[1029].to_vec()? == buffers[0].to_vec()?);
        Ok(())
    });
}
