//! Safe code cannot free, read or alias memory that the GPU is using. What the compiler refuses is
//! tested in `docs/reliability.md`; this is what is refused, or waited for, at run time.

use std::thread;

use ash::vk::ObjectType;
use vkrun::{Context, ErrorKind, Extent, Format};

use super::jobs::{Kernels, all_stepped, iota, small_job};
use crate::support::{
    assert_error,
    seam::{Detail, Seam},
    with_context, with_context_on,
};

const REFUSED: ErrorKind = ErrorKind::InvalidArgument;

#[test]
fn mapping_waits_for_the_gpu_whether_it_writes_or_reads() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let (kernels, x, y) = (Kernels::new(ctx)?, ctx.pinned::<u32>(4)?, ctx.pinned::<u32>(4)?);
        for (buffer, expected) in [(&x, 0), (&y, 5)] {
            ctx.wait()?;
            let waits = seam.count("vkWaitSemaphores");
            thread::scope(|scope| {
                let stall = seam.stall();
                kernels.map(ctx, &x, &y, 5)?;
                let mapper = scope.spawn(|| buffer.map().map(|mapped| mapped[0]));
                while seam.count("vkWaitSemaphores") == waits {
                    assert!(!mapper.is_finished(), "mapped while the GPU was busy");
                    thread::yield_now();
                }
                drop(stall);
                mapper.join().unwrap().map(|first| assert_eq!(first, expected))
            })?;
        }
        Ok(())
    });
}

#[test]
fn mapped_memory_can_be_neither_mapped_again_nor_given_to_the_gpu() {
    with_context(|ctx| {
        let (kernels, y, plain) = (Kernels::new(ctx)?, ctx.pinned::<u32>(4)?, ctx.zeros(4)?);
        let foreign = Context::with_adapter(ctx.adapter())?.zeros::<u32>(4)?;
        let (graph, ()) = ctx.capture(|ctx| kernels.step(ctx, &y, 1))?;
        let alias = y.slice(..)?;
        let mut mapped = y.map()?;
        mapped.fill(2);
        let attempts = [
            ("map", alias.map().map(drop)),
            ("map a cast", alias.cast::<u8>()?.map().map(drop)),
            ("write by a kernel", kernels.step(ctx, &alias, 1)),
            ("read by a kernel", kernels.map(ctx, &alias, &plain, 1)),
            ("replay", graph.replay()),
            ("fill", alias.fill(1)),
            ("write", alias.write(&[1; 4])),
            ("copy to", alias.copy_from(&plain)),
            ("copy from", plain.copy_from(&alias)),
            ("copy to, from another context", alias.copy_from(&foreign)),
            ("copy from, to another context", foreign.copy_from(&alias)),
            ("to_vec", alias.to_vec().map(drop)),
            ("read_async", alias.read_async().map(drop)),
        ];
        for (attempt, outcome) in attempts {
            assert_eq!(outcome.map_err(|error| error.kind()), Err(REFUSED), "{attempt}");
        }
        drop(mapped);
        graph.replay()?;
        assert_eq!(y.to_vec()?, [7; 4]);
        Ok(())
    });
}

#[test]
fn a_leaked_mapping_only_locks_its_buffer() {
    with_context(|ctx| {
        let y = ctx.pinned::<u32>(4)?;
        std::mem::forget(y.map()?);
        assert_error(y.fill(1), REFUSED, &["mapped"]);
        drop(y);
        assert_eq!(*ctx.pinned::<u32>(4)?.map()?, [0; 4]);
        small_job(ctx)
    });
}

#[test]
fn another_context_cannot_use_a_buffer_until_its_last_other_handle_is_gone() {
    with_context(|ctx| {
        let (kernels, other) = (Kernels::new(ctx)?, Context::with_adapter(ctx.adapter())?);
        let mut y = ctx.upload(&iota(64))?;
        assert_error(kernels.step(&other, &y, 1), REFUSED, &["context"]);

        let view = y.slice(..1)?;
        assert_error(y.move_to(&other), REFUSED, &[]);
        assert_error(y.freeze(), REFUSED, &[]);
        drop(view);
        let (graph, ()) = ctx.capture(|ctx| kernels.step(ctx, &y, 1))?;
        graph.replay()?;
        assert_error(y.move_to(&other), REFUSED, &[]);
        assert_error(y.freeze(), REFUSED, &[]);
        drop(graph);

        y.move_to(&other)?;
        kernels.step(&other, &y, 2)?;
        y.freeze()?;
        for ctx in [ctx, &other] {
            assert_error(kernels.step(ctx, &y, 3), REFUSED, &["frozen"]);
        }
        assert_error(y.fill(0), REFUSED, &["frozen"]);
        assert_eq!(y.to_vec()?, all_stepped(&all_stepped(&iota(64), 1), 2));
        Ok(())
    });
}

#[test]
fn memory_that_is_dropped_in_use_is_not_handed_to_the_host() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let (kernels, y) = (Kernels::new(ctx)?, ctx.zeros::<u32>(64)?);
        let x = ctx.pinned::<u32>(64)?;
        x.map()?.copy_from_slice(&iota(64));
        // Not submitted yet, so a write by the host now would come before the kernel's read.
        kernels.map(ctx, &x, &y, 1)?;
        drop(x);
        for ctx in [&Context::with_adapter(ctx.adapter())?, ctx] {
            ctx.pinned::<u32>(64)?.map()?.fill(u32::MAX);
        }
        assert_eq!(y.to_vec()?, all_stepped(&iota(64), 1));
        Ok(())
    });
}

#[test]
fn an_object_is_named_only_while_no_other_thread_can_use_it() {
    let seam = Seam::profile();
    let named =
        |kind| seam.calls().iter().filter(|call| call.detail == Detail::Name { of: kind }).count();
    with_context_on(&seam, |ctx| {
        // The first is at the start of its block, which stays in use.
        let (first, buffer) = (ctx.zeros::<u8>(4)?, ctx.zeros::<u8>(4)?);
        let image = ctx.image(Format::R32Uint, Extent::d1(1))?;
        seam.record();
        let (buffer, image) = (buffer.named("alone"), image.named("alone"));
        assert_eq!(buffer.slice(..)?.named("view").name().as_deref(), Some("view"));
        assert_eq!(image.clone().named("clone").name().as_deref(), Some("clone"));
        assert_eq!([ObjectType::BUFFER, ObjectType::IMAGE].map(named), [1, 1]);

        drop(first);
        ctx.wait()?;
        ctx.adapter().trim();
        ctx.zeros::<u8>(4)?;
        assert_eq!(named(ObjectType::DEVICE_MEMORY), 0);
        Ok(())
    });
}
