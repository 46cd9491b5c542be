//! Waits for, and signals, timelines that someone else uses too.

use std::sync::Arc;

use super::Stream;
use crate::{error::Result, raw::Point};

impl Stream {
    /// Makes all later work, but no earlier work, wait for a point. Whoever raises it may have
    /// written any resource, so the host and the transfer queue must wait too.
    pub(in crate::context) fn wait_for_foreign(&mut self, point: Point) -> Result<()> {
        self.flush()?;
        self.wait_for(point);
        self.foreign_write = self.open.value;
        self.open.needs_host_barrier = true;
        Ok(())
    }

    /// Submits the queued work, which then raises a timeline to the point.
    pub(in crate::context) fn signal(&mut self, point: Point) -> Result<()> {
        // One that a failed submission left behind is below this one, or is this one.
        self.open.signals.retain(|known| !Arc::ptr_eq(&known.timeline, &point.timeline));
        self.open.signals.push(point);
        self.flush().map(drop)
    }
}
