//! Which queue carries a copy over the bus.

use crate::{
    context::{Context, command::Arg, core::Streams, stream::Stream},
    error::Result,
    raw::{Action, Point},
};

/// The choice of queue for all the copies of one transfer.
pub(super) struct Route<'a> {
    context: &'a Context,
    /// The user's buffers, as opposed to staging.
    ends: &'a [Arg<'a>],
    /// `None` for the main queue.
    transfer_queue: Option<TransferQueueOrder>,
}

/// The main stream's timeline values at the moment when a transfer chose the transfer queue.
struct TransferQueueOrder {
    /// The last batch that conflicts with the copies.
    after: u64,
    /// The last batch of all.
    newest: u64,
}

impl Context {
    /// Chooses the transfer queue if, on the main queue, the copy would wait behind work that it
    /// does not depend on. Without such work the main queue is faster: on an H100 it has 1.5 times
    /// the bandwidth.
    pub(super) fn route<'a>(&'a self, ends: &'a [Arg<'a>]) -> Result<Route<'a>> {
        let mut route = Route { context: self, ends, transfer_queue: None };
        let Some(queue) = self.adapter().transfer_queue() else { return Ok(route) };
        let Streams { main, transfer, .. } = &mut *self.core.lock_now()?;
        let after = route.last_conflict(main)?;
        if main.has_work_after(after)? {
            if transfer.is_none() {
                *transfer = Some(Stream::new(self.adapter().device(), queue)?);
            }
            // Submit the earlier work now. Otherwise it would share a batch with the wait for the
            // copies, and be delayed by that wait.
            route.transfer_queue = Some(TransferQueueOrder { after, newest: main.flush()?.value });
        }
        Ok(route)
    }
}

impl Route<'_> {
    fn last_conflict(&self, main: &Stream) -> Result<u64> {
        self.ends.iter().try_fold(0, |last, end| {
            Ok(main.last_conflict(end.resolve(&self.context.core)?).max(last))
        })
    }

    /// Submits a copy between separate ranges of equal size, and gives the point at which it is
    /// done. Later work on the context comes after it. `from` and `to` must each be one of the
    /// route's `ends`, or a staging buffer that only this route uses.
    pub(super) fn copy(&self, from: Arg<'_>, to: Arg<'_>) -> Result<Point> {
        let core = &self.context.core;
        let mut streams = core.lock()?;
        let Streams { main, transfer, .. } = &mut *streams;
        let operands = [from.resolve(core)?, to.resolve(core)?];
        let (Some(order), Some(transfer)) = (&self.transfer_queue, transfer) else {
            // SAFETY: both are this device's buffers, and the caller checked the ranges.
            unsafe { main.record(&Action::Copy, &operands) }?;
            return main.flush();
        };
        // The lock was released after the route was chosen, so other threads may have queued work
        // on these buffers since.
        let after = match main.has_work_after(order.newest)? {
            true => self.last_conflict(main)?,
            false => order.after,
        };
        if after > 0 {
            transfer.wait_for(main.flush_to(after)?);
        }
        // SAFETY: as above.
        let done =
            unsafe { transfer.record(&Action::Copy, &operands) }.and_then(|()| transfer.flush());
        let done = match done {
            Ok(done) => done,
            Err(cause) => {
                // If the copy were kept for a retry, it would run at a time that the main stream
                // cannot order against. So the transfer stream is dropped. That happens after
                // unlocking, because dropping it waits for its earlier copies.
                let (cause, _failed) = (transfer.abandon(cause), streams.transfer.take());
                drop(streams);
                return Err(cause);
            }
        };
        main.wait_for(done.clone());
        self.ends.iter().filter_map(|end| end.operand()).for_each(|end| _ = main.hold(end));
        Ok(done)
    }
}
