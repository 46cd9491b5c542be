//! Memory and semaphores that pass between two devices as file descriptors.

use vkrun::interop::{ExternalMemory, Semaphore};
use vkrun::{Context, ErrorKind, Result};

use super::{PATIENCE, add_indices};
use crate::support::seam::{Gpu, MemoryLayout, Seam};
use crate::support::{self, assert_error};

/// Runs a test on contexts of two instances, which share nothing but the GPU.
fn with_strangers(test: impl FnOnce(&Context, &Context) -> Result<()>) {
    support::with_context_on(&Seam::new(), |ours| {
        support::with_context_on(&Seam::new(), |theirs| test(ours, theirs));
        Ok(())
    });
}

fn or_skip<T>(made: Result<T>) -> Result<Option<T>> {
    match made {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            support::skip(error);
            Ok(None)
        }
        made => made.map(Some),
    }
}

#[test]
fn exported_memory_is_shared_and_outlives_its_exporter() {
    with_strangers(|ours, theirs| {
        let Some(exported) = or_skip(ours.exportable::<u32>(3))? else { return Ok(()) };
        // SAFETY: the two sides take turns, with the host waiting in between.
        unsafe {
            let (fd, memory) = exported.export_fd()?;
            let imported = theirs.import_fd::<u32>(fd, memory, 3)?;
            let sides = [&exported, &imported, &exported, &imported];
            for (from, to) in sides.iter().zip(&sides[1..]) {
                add_indices(&from.context(), from)?;
                from.release_to_external()?;
                from.context().wait()?;
                to.acquire_from_external()?;
            }
            drop(exported);
            assert_eq!(imported.to_vec()?, [0, 3, 6]);
        }
        Ok(())
    });
}

#[test]
fn an_exported_semaphore_orders_two_devices() {
    with_strangers(|ours, theirs| {
        let Some(exported) = or_skip(Semaphore::exportable(ours.adapter()))? else { return Ok(()) };
        // SAFETY: it is the same GPU, and each value is signalled before it is awaited.
        unsafe {
            let imported = Semaphore::import_fd(theirs.adapter(), exported.export_fd()?)?;
            ours.signal(&exported, 1)?;
            theirs.wait_for(&imported, 1)?;
            theirs.signal(&imported, 2)?;
        }
        exported.wait(2, PATIENCE)
    });
}

#[test]
fn memory_that_does_not_fit_its_description_is_refused() {
    with_strangers(|ours, theirs| {
        let Some(exported) = or_skip(ours.exportable::<u8>(5))? else { return Ok(()) };
        let import = |change: fn(&mut ExternalMemory), len| {
            // SAFETY: each import fails before the driver sees it.
            unsafe {
                let (fd, mut memory) = exported.export_fd()?;
                change(&mut memory);
                theirs.import_fd::<u8>(fd, memory, len)
            }
        };
        let invalid = ErrorKind::InvalidArgument;
        assert_error(import(|_| (), 64 << 20), invalid, &["64 MiB", "the memory has"]);
        assert_error(import(|memory| memory.memory_type = 99, 5), invalid, &["type 99"]);
        assert_error(import(|memory| memory.device = Default::default(), 5), invalid, &["is on"]);
        assert_eq!(exported.to_vec()?, [0; 5]);
        Ok(())
    });
}

#[test]
fn ordinary_buffers_and_semaphores_cannot_be_exported() {
    support::with_context(|ctx| {
        let (buffer, invalid) = (ctx.zeros::<u8>(1)?, ErrorKind::InvalidArgument);
        // SAFETY: both calls fail.
        unsafe {
            assert_error(buffer.export_fd(), invalid, &["Context::exportable"]);
            assert_error(buffer.release_to_external(), invalid, &["neither exportable"]);
        }
        assert_error(Semaphore::new(ctx.adapter())?.export_fd(), invalid, &["exportable"]);
        Ok(())
    });
}

#[test]
fn a_device_without_the_extensions_names_them() {
    let (memory, semaphore) = (c"VK_KHR_external_memory_fd", c"VK_KHR_external_semaphore_fd");
    support::with_context_on(&Seam::new().gpu(Gpu::real().hide(memory).hide(semaphore)), |ctx| {
        assert_error(ctx.exportable::<u8>(1), ErrorKind::Unsupported, &["external_memory_fd"]);
        let semaphore = Semaphore::exportable(ctx.adapter());
        assert_error(semaphore, ErrorKind::Unsupported, &["external_semaphore_fd"]);
        Ok(())
    });
}

#[test]
fn an_empty_buffer_can_be_dropped_once_it_is_released() {
    support::with_context_on(&Seam::new(), |ctx| {
        let Some(empty) = or_skip(ctx.exportable::<u32>(0))? else { return Ok(()) };
        // SAFETY: nothing uses it afterwards.
        unsafe { empty.release_to_external() }?;
        drop(empty);
        ctx.wait()
    });
}

#[test]
fn exportable_memory_keeps_to_the_heap_and_to_the_count_of_allocations() {
    use ash::vk::MemoryPropertyFlags as Flags;
    let heap = MemoryLayout::default().heap(16 << 20, &[Flags::DEVICE_LOCAL]);
    let gpu = Gpu::real().memory(heap).limits(|limits| limits.max_memory_allocation_count = 3);
    let seam = Seam::new().gpu(gpu);
    support::with_context_on(&seam, |ctx| {
        let Some(first) = or_skip(ctx.exportable::<u8>(4))? else { return Ok(()) };
        assert_error(ctx.exportable::<u8>(17 << 20), ErrorKind::OutOfMemory, &["heap has 16 MiB"]);
        let _second = ctx.exportable::<u8>(4)?;
        assert_error(
            ctx.exportable::<u8>(4),
            ErrorKind::OutOfMemory,
            &["maxMemoryAllocationCount"],
        );
        assert_eq!(seam.count("vkAllocateMemory"), 2);
        drop(first);
        ctx.exportable::<u8>(4).map(drop)
    });
}
