//! Lets a buffer leave its context.

use std::sync::{Arc, atomic::Ordering};

use bytemuck::Pod;

use super::{
    Buffer, Context,
    handle::{Handle, Sharing},
};
use crate::{
    error::{Result, ensure, error},
    raw::{Operand, Point},
};

impl<T: Pod> Buffer<T> {
    /// Hands the buffer to another context of the same adapter, without copying or blocking.
    /// That context's later work waits for the earlier work on the buffer.
    ///
    /// # Errors
    /// If a view or a graph holds the buffer, it is frozen or shared, or the adapters differ.
    /// The buffer then stays where it was.
    pub fn move_to(&mut self, context: &Context) -> Result<()> {
        context.forbid_capture("move a buffer")?;
        ensure!(
            self.handle.core.adapter == *context.adapter(),
            InvalidArgument,
            "a buffer cannot move to another adapter; bring its contents over with `copy_from`"
        );
        let (handle, done) = self.release("move")?;
        if !Arc::ptr_eq(&handle.core, &context.core) {
            let pending_copies = handle.core.lock_now()?.main.pending_copies.clone();
            let main = &mut context.core.lock()?.main;
            main.pending_copies.inherit(&pending_copies);
            main.wait_for(done);
            main.hold(Operand::write(handle.resource()?, 0, 1));
        }
        handle.core = context.core.clone();
        Ok(())
    }

    /// Makes the buffer read-only for good, so that every context of the adapter may use it.
    /// It waits for the work that is queued on the buffer.
    ///
    /// # Errors
    /// If a view or a graph holds the buffer, or it is already frozen or shared.
    pub fn freeze(&mut self) -> Result<()> {
        self.open_to_all("freeze", Sharing::Frozen)
    }

    /// Lets every context of the adapter read and write the buffer. It waits for the work that
    /// is queued on it.
    ///
    /// # Safety
    /// Nothing orders one context's uses against another's. Where one writes the buffer, the caller
    /// must [`wait`](Context::wait) for the earlier of the two before starting the later. The
    /// buffer's own methods count as uses by the context that it came from.
    ///
    /// # Errors
    /// As for [`freeze`](Self::freeze).
    pub unsafe fn share(&mut self) -> Result<()> {
        self.open_to_all("share", Sharing::Shared)
    }

    fn open_to_all(&mut self, verb: &str, sharing: Sharing) -> Result<()> {
        let (handle, done) = self.release(verb)?;
        handle.core.wait_for_results(&done)?;
        handle.sharing = sharing;
        Ok(())
    }

    /// Checks that this is the only handle to the buffer, and submits the work that uses it.
    fn release(&mut self, verb: &str) -> Result<(&mut Handle, Point)> {
        self.context().forbid_capture(&format!("{verb} a buffer"))?;
        let handle = Arc::get_mut(&mut self.handle).ok_or_else(|| {
            error!(
                InvalidArgument,
                "cannot {verb} a buffer while a clone, a view or a graph holds it"
            )
        })?;
        ensure!(
            handle.sharing == Sharing::Owned,
            InvalidArgument,
            "cannot {verb} {handle}, which is frozen or shared"
        );
        ensure!(
            !handle.mapped.load(Ordering::Acquire),
            InvalidArgument,
            "cannot {verb} {handle}, which is mapped"
        );
        let done = {
            let main = &mut handle.core.lock_now()?.main;
            main.flush_to(main.last_conflict(Operand::write(handle.resource()?, 0, 1)))?
        };
        Ok((handle, done))
    }
}
