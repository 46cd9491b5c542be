//! The cache of dropped buffers, and the limit on memory.

use vkrun::ErrorKind::OutOfMemory;

use super::MIB;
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
