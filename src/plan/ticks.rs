//! From a queue's timestamps to time.

use std::time::Duration;

/// A queue's clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    mask: u64,
    nanos_per_tick: f64,
}

impl Clock {
    /// `None` if the queue has no timestamps.
    pub(crate) fn new(valid_bits: u32, nanos_per_tick: f32) -> Option<Self> {
        (valid_bits > 0).then(|| Self {
            mask: u64::MAX >> 64u32.saturating_sub(valid_bits),
            nanos_per_tick: nanos_per_tick.into(),
        })
    }

    /// The time between two readings. The counter may have wrapped once.
    pub(crate) fn between(self, start: u64, end: u64) -> Duration {
        let ticks = end.wrapping_sub(start) & self.mask;
        Duration::from_nanos((ticks as f64 * self.nanos_per_tick).round() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_scale_and_counters_wrap() {
        assert_eq!(Clock::new(64, 52.08).unwrap().between(5, 105).as_nanos(), 5208);
        assert_eq!(Clock::new(36, 1.0).unwrap().between((1 << 36) - 3, 4).as_nanos(), 7);
        assert!(Clock::new(0, 1.0).is_none());
    }
}
