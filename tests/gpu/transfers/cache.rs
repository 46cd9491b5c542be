//! The cache of dropped buffers, and the limit on memory.

use vkrun::{Context, ErrorKind::OutOfMemory, interop::Semaphore};

use super::{MIB, machines};
use crate::support::{assert_error, config, context, seam::Seam, with_runtime, with_runtime_on};

#[test]
fn dropped_buffers_are_cached_up_to_a_bound_until_trimmed() {
    let seam = Seam::profile();
    with_runtime_on(&seam, config().memory_cache_limit(20 * MIB as u64), |runtime| {
        let ctx = context(runtime)?;
        let stats = || {
            let stats = ctx.adapter().memory_stats();
            [stats.live_bytes, stats.cached_bytes, stats.peak_bytes]
                .map(|bytes| bytes as usize / MIB)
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
fn another_contexts_dropped_buffer_does_not_count_whether_or_not_its_work_is_done() {
    type Use = fn(&vkrun::Buffer<u8>) -> vkrun::Result<()>;
    let uses: [Use; 4] = [
        |buffer| buffer.fill(1),
        |buffer| buffer.context().flush(),
        |buffer| buffer.slice(..4)?.to_vec().map(drop),
        |buffer| buffer.context().capture(|_| buffer.fill(1))?.0.replay(),
    ];
    with_runtime(config().memory_limit(16 * MIB as u64), |runtime| {
        let mut idle = Vec::new();
        for last_use in uses.iter().cycle().take(5) {
            let ctx = context(runtime)?;
            last_use(&ctx.zeros::<u8>(12 * MIB)?)?;
            idle.push(ctx);
        }
        // Of another size, so that it cannot simply take the cached one.
        idle[0].zeros::<u8>(10 * MIB).map(drop)
    });
}

#[test]
fn a_context_that_waits_for_a_users_semaphore_is_not_waited_for_when_memory_is_short() {
    with_runtime(config().memory_limit(16 * MIB as u64), |runtime| {
        let (blocked, other) = (context(runtime)?, context(runtime)?);
        let semaphore = Semaphore::new(blocked.adapter())?;
        // SAFETY: the signal is submitted first, since the wait is not flushed until after it.
        unsafe { blocked.wait_for(&semaphore, 1) }?;
        drop(blocked.zeros::<u8>(12 * MIB)?);
        assert_error(other.zeros::<u8>(10 * MIB), OutOfMemory, &["limit"]);
        // SAFETY: the semaphore is at 0.
        unsafe { other.signal(&semaphore, 1) }?;
        blocked.wait()?;
        other.zeros::<u8>(10 * MIB).map(drop)
    });
}

#[test]
fn contexts_that_go_idle_after_a_read_pass_one_buffer_on() {
    with_runtime(config(), |runtime| {
        let contexts = [(); 8].map(|()| context(runtime).unwrap());
        for ctx in &contexts {
            assert_eq!(ctx.zeros::<u8>(MIB)?.slice(..4)?.to_vec()?, [0; 4]);
        }
        let stats = contexts[0].adapter().memory_stats();
        assert_eq!((stats.live_bytes, stats.cached_bytes), (0, MIB as u64));
        Ok(())
    });
}

#[test]
fn staging_is_counted_and_bounded_by_the_cache_limit_and_trim_frees_everything() {
    for (seam, limit) in machines().into_iter().zip([0, 0, 3 * MIB as u64]) {
        with_runtime_on(&seam, config().memory_cache_limit(limit), |runtime| {
            let (ctx, mut random) = (context(runtime)?, fastrand::Rng::with_seed(1));
            let x = ctx.zeros::<u8>(2 * MIB)?;
            x.slice(..4)?.write(&[1; 4])?;
            let stats = || ctx.adapter().memory_stats();
            for _ in 0..40 {
                let len = random.usize(1..2 * MIB);
                let read = x.slice(..len)?.read_async()?;
                assert!(stats().host_live_bytes >= len as u64);
                read.wait()?;
                assert!(
                    stats().host_cached_bytes <= limit && stats().host_live_bytes < 2 * MIB as u64
                );
                assert_eq!(stats().reserved_bytes, seam.allocated_bytes());
            }
            assert_eq!(stats().host_cached_bytes > 0, limit > 0);
            drop(x);
            ctx.wait()?;
            ctx.adapter().trim();
            assert_eq!((stats().reserved_bytes, seam.allocated_bytes()), (0, 0));
            assert_eq!(ctx.upload(&[7u8])?.to_vec()?, [7]);
            Ok(())
        });
    }
}

#[test]
fn a_long_profile_reuses_its_queries_and_trim_frees_them() {
    let seam = Seam::profile();
    let unchecked = vkrun::RuntimeConfig::new().validation(vkrun::Validation::Off);
    with_runtime_on(&seam, unchecked, |runtime| {
        let ctx = Context::with_adapter(&runtime.default_adapter()?)?;
        let x = ctx.zeros::<u32>(1)?;
        ctx.start_profile()?;
        (0..30_000).try_for_each(|i| x.fill(i))?;
        let fills = ctx.finish_profile()?.spans().iter().filter(|span| span.name == "fill").count();
        assert_eq!(fills, 2 * 30_000, "one on the host and one on the device");
        // Keeping every query would take 235 pools.
        assert!(seam.live()["QueryPool"] <= 80, "{:?}", seam.live());
        ctx.adapter().trim();
        assert!(
            seam.live()["QueryPool"] == 1 && seam.live()["CommandPool"] == 1,
            "{:?}",
            seam.live()
        );
        Ok(())
    });
}
