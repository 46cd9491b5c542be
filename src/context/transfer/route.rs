//! Which queue carries a copy over the bus.

use crate::{
    context::{Context, core::Streams, handle::Arg, stream::Stream},
    error::Result,
    raw::{Action, Point},
};

/// The way for all the copies of one transfer.
pub(super) struct Route<'a> {
    context: &'a Context,
    /// The user's buffers, as opposed to staging.
    ends: &'a [Arg<'a>],
    /// `None` for the main queue.
    aside: Option<Aside>,
}

/// Where the main stream stood when a transfer chose the transfer queue.
struct Aside {
    /// The last batch that conflicts with the copies.
    after: u64,
    /// The last batch of all.
    newest: u64,
}

impl Context {
    /// A copy takes the transfer queue where it would otherwise wait behind work that it does not
    /// need. If there is none, the main queue is faster: an H100's carries half as much again.
    pub(super) fn route<'a>(&'a self, ends: &'a [Arg<'a>]) -> Result<Route<'a>> {
        let mut route = Route { context: self, ends, aside: None };
        let Some(queue) = self.adapter().transfer_queue() else { return Ok(route) };
        let Streams { main, side, .. } = &mut *self.core.lock_now()?;
        let after = route.last_conflict(main)?;
        if main.has_work_after(after)? {
            if side.is_none() {
                *side = Some(Stream::new(self.adapter().device(), queue)?);
            }
            // The batch that waits for the copies must not hold back the work before them.
            route.aside = Some(Aside { after, newest: main.flush()?.value });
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
    /// done. Later work on the context comes after it. Unless an end is one of the route's, it
    /// must be a staging buffer that only this route uses.
    pub(super) fn copy(&self, from: Arg<'_>, to: Arg<'_>) -> Result<Point> {
        let core = &self.context.core;
        let mut streams = core.lock()?;
        let Streams { main, side, .. } = &mut *streams;
        let operands = [from.resolve(core)?, to.resolve(core)?].into_iter();
        let (Some(aside), Some(side)) = (&self.aside, side) else {
            // SAFETY: both are this device's buffers, and the caller checked the ranges.
            unsafe { main.record(&Action::Copy, operands) }?;
            return main.flush();
        };
        // The lock was not held since the route was chosen, so other threads may have used the ends.
        let after = match main.has_work_after(aside.newest)? {
            true => self.last_conflict(main)?,
            false => aside.after,
        };
        if after > 0 {
            side.wait_for(main.flush_to(after)?);
        }
        // SAFETY: as above.
        let done = unsafe { side.record(&Action::Copy, operands) }.and_then(|()| side.flush());
        let done = match done {
            Ok(done) => done,
            Err(cause) => {
                // A copy left for a retry would run at a time that the main stream knows nothing
                // of. So the stream goes, after the lock, since it waits for its earlier copies.
                let (cause, _failed) = (side.abandon(cause), streams.side.take());
                drop(streams);
                return Err(cause);
            }
        };
        main.wait_for(done.clone());
        self.ends.iter().filter_map(|end| end.operand()).for_each(|end| main.hold(end));
        Ok(done)
    }
}
