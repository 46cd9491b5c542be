//! Timestamps of other GPUs.

use std::time::Duration;

use vkrun::ErrorKind;

use super::jobs::small_job;
use crate::support::{
    assert_error,
    seam::{Gpu, Seam},
    with_context_on,
};

/// The time between two timestamps at which the device's counter shows `ticks`.
fn time_between(period: f32, bits: u32, ticks: [u64; 2]) -> Duration {
    let seam = Seam::new().gpu(Gpu::profile().timestamps(period, bits));
    let mut elapsed = Duration::ZERO;
    with_context_on(&seam, |ctx| {
        let start = ctx.timestamp()?;
        // The start is read first, and may be read again.
        let mut first = None;
        seam.rewrite_timestamps(move |now| ticks[usize::from(*first.get_or_insert(now) != now)]);
        assert_eq!(start.since(&start)?, Duration::ZERO);
        small_job(ctx)?;
        elapsed = ctx.timestamp()?.since(&start)?;
        Ok(())
    });
    elapsed
}

#[test]
fn a_fractional_period_gives_the_right_time() {
    // The start is far beyond what an f64 holds exactly.
    let start = (1 << 60) + 1;
    assert_eq!(time_between(52.08, 64, [start, start + 100_000]), Duration::from_nanos(5_208_000));
}

#[test]
fn a_counter_of_36_bits_may_wrap() {
    assert_eq!(time_between(10.0, 36, [(1 << 36) - 300, 200]), Duration::from_nanos(5000));
}

#[test]
fn without_valid_bits_timestamps_are_unavailable() {
    let seam = Seam::new().gpu(Gpu::profile().timestamps(1.0, 0));
    with_context_on(&seam, |ctx| {
        assert_error(ctx.timestamp(), ErrorKind::Unsupported, &["timestamp"]);
        small_job(ctx)
    });
    assert_eq!(seam.count("vkCmdWriteTimestamp"), 0);
}

#[test]
fn queries_that_turn_available_after_their_batch_are_waited_for() {
    let seam = Seam::profile();
    seam.delay_queries();
    with_context_on(&seam, |ctx| {
        // A kernel's first batch is timed for pacing.
        let start = ctx.timestamp()?;
        small_job(ctx)?;
        ctx.wait()?;
        ctx.timestamp()?.since(&start)?;
        ctx.start_profile()?;
        small_job(ctx)?;
        assert_eq!(ctx.finish_profile()?.kernels().len(), 1);

        // Nor does it matter if the driver says so even to a call that waits.
        seam.fail_times("vkGetQueryPoolResults", 0, 5, vkrun::ash::vk::Result::NOT_READY);
        ctx.timestamp()?.since(&start).map(drop)
    });
}
