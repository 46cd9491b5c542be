//! When to submit a batch.
//!
//! The first batch after a pause is small, so that the GPU starts early. Batches then double, so
//! that submitting costs next to nothing. Whatever its size, a batch ends once its expected GPU
//! time reaches a budget far below a driver's two-second watchdog.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

const FIRST_BATCH: usize = 16;
pub(crate) const LARGEST_BATCH: usize = 512;

/// Batches this large repay the waking of a thread to record them.
const LONG_RUN: usize = 128;

/// The most GPU time that a batch of several commands should take, in nanoseconds.
pub(crate) const BUDGET: f32 = 100e6;

/// The most batches that may be on the GPU's queue before the host waits.
pub(crate) const MAX_IN_FLIGHT: usize = 16;

/// The expected time of a copy or fill: a slow bus moves four bytes in a nanosecond.
pub(crate) fn transfer_cost(bytes: u64) -> f32 {
    bytes as f32 / 4.0
}

/// What one workgroup of a kernel costs, as last measured.
#[derive(Debug, Default)]
pub(crate) struct GroupCost(AtomicU32);

impl GroupCost {
    /// The cost that is assumed if the queue has no timestamps, in nanoseconds.
    const GUESS: f32 = 1000.0;

    /// The expected time of a dispatch. Until a kernel is measured, it gets a batch to itself.
    #[inline]
    pub(crate) fn of(&self, groups: u64) -> f32 {
        match self.0.load(Relaxed) {
            0 => BUDGET,
            bits => f32::from_bits(bits) * groups as f32,
        }
    }

    /// Updates the cost from a batch that held `groups` workgroups of the kernel. Each kernel in a
    /// batch is charged the whole batch's time. That overestimates, which makes batches smaller,
    /// but only where they take long.
    pub(crate) fn learn(&self, batch_time: Option<Duration>, groups: u64) {
        let cost = batch_time
            .map_or(Self::GUESS, |time| time.as_nanos().max(1) as f32 / groups.max(1) as f32);
        self.0.store(cost.to_bits(), Relaxed);
    }
}

/// The time that a recording took when it last ran, if that has been measured.
#[derive(Debug, Default)]
pub(crate) struct MeasuredCost(AtomicU32);

impl MeasuredCost {
    /// In nanoseconds.
    pub(crate) fn get(&self) -> Option<f32> {
        Some(self.0.load(Relaxed)).filter(|&bits| bits != 0).map(f32::from_bits)
    }

    pub(crate) fn set(&self, time: Duration) {
        self.0.store((time.as_nanos().max(1) as f32).to_bits(), Relaxed);
    }
}

/// The size of the open batch, and the limit on it.
#[derive(Debug)]
pub(crate) struct Pacer {
    limit: usize,
    commands: usize,
    cost: f32,
}

impl Default for Pacer {
    fn default() -> Self {
        Self { limit: FIRST_BATCH, commands: 0, cost: 0.0 }
    }
}

impl Pacer {
    /// Whether the batch must be submitted before work of this cost is added.
    #[inline]
    pub(crate) fn is_full(&self, cost: f32) -> bool {
        self.commands >= self.limit || self.cost > 0.0 && self.cost + cost > BUDGET
    }

    /// Whether work of this cost makes the batch worth timing. A single short batch is not timed,
    /// because the timestamps would add noticeably to its latency.
    #[inline]
    pub(crate) fn wants_timing(&self, cost: f32) -> bool {
        self.limit > FIRST_BATCH || self.cost + cost > BUDGET / 16.0
    }

    #[inline]
    pub(crate) fn add(&mut self, commands: usize, cost: f32) {
        self.commands += commands;
        self.cost += cost;
    }

    /// Whether over a hundred commands have come since the last pause, so that more are likely.
    pub(crate) fn is_long_run(&self) -> bool {
        self.limit >= LONG_RUN
    }

    /// Starts the next batch of a steady stream.
    pub(crate) fn go_on(&mut self) {
        *self = Self { limit: (self.limit * 2).min(LARGEST_BATCH), ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    fn batches(costs: &[f32]) -> Vec<Vec<f32>> {
        let mut pacer = Pacer::default();
        let mut batches = vec![Vec::new()];
        for &cost in costs {
            if pacer.is_full(cost) {
                pacer.go_on();
                batches.push(Vec::new());
            }
            pacer.add(1, cost);
            batches.last_mut().unwrap().push(cost);
        }
        batches
    }

    #[test]
    fn light_batches_start_small_and_double_up_to_a_bound() {
        let sizes: Vec<_> = batches(&[2000.0; 1600]).iter().map(Vec::len).collect();
        assert_eq!(sizes, [16, 32, 64, 128, 256, 512, 512, 80]);
    }

    #[test]
    fn a_kernel_is_feared_until_it_is_measured() {
        let cost = GroupCost::default();
        assert_eq!(cost.of(1), BUDGET);
        cost.learn(Some(Duration::from_micros(100)), 50);
        assert_eq!(cost.of(3), 6000.0);
        cost.learn(None, 50);
        assert_eq!(cost.of(3), 3.0 * GroupCost::GUESS);
    }

    proptest! {
        #[test]
        fn only_a_lone_command_exceeds_the_budget(costs in vec(1.0..1.5 * BUDGET, 1..80)) {
            for batch in batches(&costs) {
                prop_assert!(batch.len() == 1 || batch.iter().sum::<f32>() <= BUDGET);
            }
        }
    }
}
