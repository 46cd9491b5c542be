//! A stream's timestamps: the user's, and those that measure batches for pacing.

use std::sync::Arc;

use super::{Batch, Stream};
use crate::{
    error::{Result, error},
    plan::ticks::Clock,
    raw::{Query, QueryPool},
};

/// Query pools, of which the last is being used up.
#[derive(Default)]
pub(super) struct Queries {
    pools: Vec<Arc<QueryPool>>,
    next: u32,
}

impl Queries {
    /// Destroys the pools that no batch and no user holds.
    pub(super) fn trim(&mut self) {
        let current = self.pools.pop_if(|_| self.next != 0);
        self.pools.retain(|pool| Arc::strong_count(pool) > 1);
        self.pools.extend(current);
    }
}

impl Stream {
    /// Writes the time at which all earlier work is done, and before any later work starts.
    pub(in crate::context) fn timestamp(&mut self) -> Result<(Query, Clock)> {
        let name = self.device.info().name();
        let clock = self.clock.ok_or_else(|| {
            error!(Unsupported, "timestamps are unavailable on {name} (timestampValidBits is 0)")
        })?;
        self.barrier()?;
        let query = self.write_timestamp()?;
        self.open.queries.push(query.clone());
        Ok((query, clock))
    }

    fn write_timestamp(&mut self) -> Result<Query> {
        let mut encoder = self.open.recorder.encoder()?;
        let Queries { pools, next } = &mut self.queries;
        if *next == 0 {
            // Batches and users hold their queries, and with them the pool.
            let pool = match pools.iter().position(|pool| Arc::strong_count(pool) == 1) {
                Some(unused) => pools.swap_remove(unused),
                None => QueryPool::new(&self.device)?,
            };
            pools.push(pool);
        }
        let query = Query { pool: pools[pools.len() - 1].clone(), index: *next };
        *next = (*next + 1) % QueryPool::SIZE;
        // SAFETY: there is a clock, the queries go in order from an unused pool, and the stream
        // keeps its pools.
        unsafe { encoder.timestamp(&query) };
        Ok(query)
    }

    /// Times the open batch from here on, unless it is being timed or the queue has no clock.
    pub(super) fn start_timer(&mut self) -> Result<()> {
        if self.open.started.is_some() || self.clock.is_none() {
            return Ok(());
        }
        self.open.started = Some(self.write_timestamp()?);
        self.open.kernels.restart();
        self.open.recordings.restart();
        Ok(())
    }

    pub(super) fn stop_timer(&mut self) -> Result<()> {
        if self.open.started.is_some() {
            // An earlier one is from a submission that failed, and is written all the same.
            let ended = self.write_timestamp()?;
            self.open.queries.extend(self.open.ended.replace(ended));
        }
        Ok(())
    }

    /// Tells the kernels and recordings of a completed batch what it cost.
    pub(super) fn learn_from(&self, batch: &Batch) -> Result<()> {
        let time = match (self.clock, &batch.started, &batch.ended) {
            (None, ..) => None,
            (Some(clock), Some(start), Some(end)) => {
                Some(clock.between(start.ticks()?, end.ticks()?))
            }
            _ => return Ok(()),
        };
        for (kernel, groups) in batch.kernels.counted() {
            kernel.cost.learn(time, groups);
        }
        let Some(time) = time else { return Ok(()) };
        for (recording, replays) in batch.recordings.counted() {
            recording.measured.set(time.div_f64(replays as f64));
        }
        batch.eager_runs.counted().for_each(|(run, commands)| run.add_batch(time, commands));
        Ok(())
    }
}
