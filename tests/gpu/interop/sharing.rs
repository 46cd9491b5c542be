//! The application's buffers, images and semaphores in our work, and ours in its.

use std::sync::Arc;
use std::time::Duration;

use ash::vk;
use vkrun::interop::Semaphore;
use vkrun::{Context, ErrorKind, Extent, Format, Version};

use super::host::{Enabling, Host, with_host};
use super::{PATIENCE, add_indices};
use crate::support::{self, assert_error, seam::Detail, seam::Seam};

const USAGE: vk::BufferUsageFlags = vk::BufferUsageFlags::from_raw(
    vk::BufferUsageFlags::STORAGE_BUFFER.as_raw()
        | vk::BufferUsageFlags::TRANSFER_SRC.as_raw()
        | vk::BufferUsageFlags::TRANSFER_DST.as_raw(),
);

/// The application's semaphore, as a handle and as vkrun sees it.
fn shared_timeline(host: &Host, ctx: &Context) -> (vk::Semaphore, Semaphore) {
    let timeline = host.timeline();
    // SAFETY: it is a timeline of this device, and its owner destroys it.
    (timeline.handle, unsafe { Semaphore::wrap(ctx.adapter(), timeline.handle, timeline) })
}

#[test]
fn the_host_and_a_kernel_take_turns_on_the_hosts_buffer() {
    with_host(Enabling::TheLeast, |host| {
        let (ctx, theirs) = (host.context()?, host.buffer(4, USAGE));
        let (handle, turn) = shared_timeline(host, &ctx);
        // SAFETY: the buffer is as described, and each value is signalled before it is awaited.
        unsafe {
            let ours = ctx.wrap_buffer::<u32>(theirs.handle, 4, theirs.clone())?;
            host.submit(handle, 1, |cb| host.device.cmd_fill_buffer(cb, theirs.handle, 0, 16, 100));
            ctx.wait_for(&turn, 1)?;
            add_indices(&ctx, &ours)?;
            assert_eq!(ours.to_vec()?, [100, 101, 102, 103]);
            add_indices(&ctx, &ours)?;
            ctx.signal(&turn, 2)?;
            host.submit(handle, 3, |cb| host.device.cmd_fill_buffer(cb, theirs.handle, 0, 4, 7));
        }
        turn.wait(3, PATIENCE)?;
        assert_eq!((turn.value()?, theirs.to_vec()), (3, vec![7, 102, 104, 106]));
        Ok(())
    });
}

#[test]
fn a_wrapped_buffer_is_held_while_work_uses_it_and_never_destroyed() {
    with_host(Enabling::TheLeast, |host| {
        let (ctx, theirs) = (host.context()?, host.buffer(4, USAGE));
        // SAFETY: the buffer is as described, and the host leaves it alone.
        let ours = unsafe { ctx.wrap_buffer::<u32>(theirs.handle, 4, theirs.clone())? };
        assert_eq!(ours.slice(1..)?.raw_range()?.buffer, theirs.handle);
        ours.fill(5)?;
        drop(ours);
        assert_eq!(Arc::strong_count(&theirs), 2);
        ctx.wait()?;
        assert_eq!((Arc::strong_count(&theirs), host.seam.count("vkDestroyBuffer")), (1, 0));
        Ok(())
    });
}

#[test]
fn a_kernel_paints_the_hosts_image() {
    use vk::{ImageLayout as Layout, ImageUsageFlags as Usage, PipelineStageFlags as Stage};
    const PAINT: &str = "#version 450
        layout(binding = 0, r32ui) uniform writeonly uimage2D picture;
        void main() {
            uvec2 at = gl_GlobalInvocationID.xy;
            imageStore(picture, ivec2(at), uvec4(10 * at.y + at.x));
        }";
    with_host(Enabling::TheLeast, |host| {
        let (ctx, usage) = (host.context()?, Usage::STORAGE | Usage::TRANSFER_SRC);
        let (theirs, texels) = (host.image([3, 2], usage), host.buffer(6, USAGE));
        let (handle, turn) = shared_timeline(host, &ctx);
        let colour = vk::ImageAspectFlags::COLOR;
        let whole = vk::ImageSubresourceRange::default().aspect_mask(colour);
        let general = [vk::ImageMemoryBarrier::default()
            .image(theirs.handle)
            .new_layout(Layout::GENERAL)
            .subresource_range(whole.level_count(1).layer_count(1))];
        let layer = vk::ImageSubresourceLayers::default().aspect_mask(colour).layer_count(1);
        let all = [vk::BufferImageCopy::default()
            .image_subresource(layer)
            .image_extent(vk::Extent3D { width: 3, height: 2, depth: 1 })];
        let (device, any) = (&host.device, Stage::ALL_COMMANDS);
        // SAFETY: the image is as described, and each value is signalled before it is awaited.
        unsafe {
            let wrap = |usage| {
                ctx.wrap_image(
                    theirs.handle,
                    Format::R32Uint,
                    Extent::d2(3, 2),
                    usage,
                    theirs.clone(),
                )
            };
            assert_error(wrap(Usage::TRANSFER_SRC), ErrorKind::InvalidArgument, &["STORAGE"]);
            let ours = wrap(usage)?;
            assert_eq!(ours.raw_handle(), theirs.handle);
            host.submit(handle, 1, |cb| {
                device.cmd_pipeline_barrier(cb, any, any, Default::default(), &[], &[], &general);
            });
            ctx.wait_for(&turn, 1)?;
            ctx.dispatch(&support::kernel(&ctx, PAINT))
                .bind("picture", &ours)
                .groups([3, 2])
                .run()?;
            ctx.signal(&turn, 2)?;
            host.submit(handle, 3, |cb| {
                device.cmd_copy_image_to_buffer(
                    cb,
                    theirs.handle,
                    Layout::GENERAL,
                    texels.handle,
                    &all,
                );
            });
        }
        turn.wait(3, PATIENCE)?;
        assert_eq!(texels.to_vec(), [0, 1, 2, 10, 11, 12]);
        Ok(())
    });
}

#[test]
fn a_read_back_sees_what_the_host_wrote_in_our_buffer() {
    with_host(Enabling::TheLeast, |host| {
        let ctx = host.context()?;
        let (ours, turn) = (ctx.upload(&[1u32, 2, 3, 4])?, Semaphore::new(ctx.adapter())?);
        let vk::DescriptorBufferInfo { buffer, offset, range } = ours.slice(1..3)?.raw_range()?;
        // SAFETY: each value is signalled before it is awaited.
        unsafe {
            ctx.signal(&turn, 1)?;
            host.submit(turn.raw_handle(), 2, |cb| {
                host.device.cmd_fill_buffer(cb, buffer, offset, range, 9);
            });
            ctx.wait_for(&turn, 2)?;
        }
        assert_eq!(ours.to_vec()?, [1, 9, 9, 4]);
        ctx.wait()
    });
}

#[test]
fn a_wait_holds_back_later_reads_but_not_earlier_work() {
    support::with_runtime_on(&Seam::new(), support::config(), |runtime| {
        if runtime.layer_version() < Some(Version::new(1, 4)) {
            // Layer 1.3.239 now and then reports a timeout of its own, as "likely a validation
            // bug".
            support::skip("an old layer loses track of a wait that comes before the host's signal");
            return Ok(());
        }
        let ctx = &support::context(runtime)?;
        let (gate, before) = (Semaphore::new(ctx.adapter())?, ctx.zeros::<u32>(2)?);
        let untouched = ctx.zeros::<u32>(1 << 20)?;
        add_indices(ctx, &before)?;
        let earlier = before.read_async()?;
        // SAFETY: the host signals it, below.
        unsafe { ctx.wait_for(&gate, 1)? };
        assert_eq!(earlier.wait()?, [0, 1]);
        let (device, handle) = (ctx.adapter().raw_handles().device, gate.raw_handle());
        let was_open = std::thread::scope(|scope| {
            let reader = scope.spawn(|| untouched.to_vec().and_then(|_| gate.value()));
            assert_error(gate.wait(1, Duration::from_millis(200)), ErrorKind::Timeout, &[]);
            let info = vk::SemaphoreSignalInfo::default().semaphore(handle).value(1);
            // SAFETY: it is at 0, and nothing else signals it.
            unsafe { device.signal_semaphore(&info) }.unwrap();
            reader.join().unwrap()
        });
        assert_eq!(was_open?, 1);
        Ok(())
    });
}

#[test]
fn a_signal_that_the_driver_refuses_is_kept_for_the_next_flush() {
    let seam = Seam::profile();
    support::with_context_on(&seam, |ctx| {
        let done = Semaphore::new(ctx.adapter())?;
        seam.fail_times("vkQueueSubmit", 0, 2, vk::Result::ERROR_OUT_OF_HOST_MEMORY);
        for _ in 0..2 {
            // SAFETY: the semaphore is at 0.
            assert_error(unsafe { ctx.signal(&done, 5) }, ErrorKind::OutOfMemory, &[]);
        }
        ctx.flush()?;
        done.wait(5, PATIENCE)
    });
}

#[test]
fn a_wait_lets_the_cpu_see_what_the_other_side_wrote() {
    let seam = Seam::profile();
    support::with_context_on(&seam, |ctx| {
        let gate = Semaphore::new(ctx.adapter())?;
        seam.record();
        // SAFETY: the semaphore is there already.
        unsafe { ctx.wait_for(&gate, 0)? };
        ctx.wait()?;
        let to_host = |detail: &Detail| {
            matches!(detail, Detail::Barrier { to_stages: vk::PipelineStageFlags::HOST, .. })
        };
        assert!(seam.calls().iter().any(|call| to_host(&call.detail)));
        Ok(())
    });
}

#[test]
fn a_semaphore_is_refused_in_a_capture_and_on_another_adapter() {
    support::with_context(|ctx| {
        let semaphore = Semaphore::new(ctx.adapter())?;
        // SAFETY: both calls fail.
        let captured = ctx.capture(|ctx| unsafe { ctx.signal(&semaphore, 1) });
        assert_error(captured, ErrorKind::InvalidArgument, &["capture"]);
        support::with_context(|other| {
            // SAFETY: as above.
            let waited = unsafe { other.wait_for(&semaphore, 0) };
            assert_error(waited, ErrorKind::InvalidArgument, &["another adapter"]);
            Ok(())
        });
        Ok(())
    });
}
