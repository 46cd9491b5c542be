//! Host memory that the device can reach, and the guard that lends it to the host.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    sync::atomic::Ordering,
};

use bytemuck::Pod;

use super::{Buffer, Context, handle::Sharing};
use crate::{
    error::{Result, ensure},
    plan::memory::MemoryDomain,
    raw::fork,
};

impl Context {
    /// A new buffer of `len` zeros in host memory, for [`Buffer::map`].
    ///
    /// The device copies between it and other buffers directly, with no staging. Kernels can bind
    /// it too, but on a discrete GPU each access then crosses the bus.
    ///
    /// # Errors
    /// If memory runs out, the size is above the device's limit, or this is a capture.
    #[doc(alias("cudaMallocHost", "cudaHostAlloc"))]
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.forbid_capture("make a pinned buffer")?;
        let buffer = self.allocate(len, MemoryDomain::Host)?;
        buffer.map_on(self)?.fill(T::zeroed());
        Ok(buffer)
    }
}

impl<T: Pod> Buffer<T> {
    /// Waits for the work on a [pinned](Context::pinned) buffer, and lends it to the host as a
    /// slice. Until the guard is dropped, every other use of any view of its memory is an error.
    ///
    /// # Errors
    /// If the buffer is not pinned, is frozen or shared, or is already mapped.
    pub fn map(&self) -> Result<Mapped<'_, T>> {
        self.map_on(&self.context())
    }

    fn map_on(&self, context: &Context) -> Result<Mapped<'_, T>> {
        context.forbid_capture("map a buffer")?;
        let (handle, all) = (&*self.handle, self.arg(true));
        ensure!(
            handle.domain == Some(MemoryDomain::Host) && handle.sharing == Sharing::Owned,
            InvalidArgument,
            "cannot map {handle}: that takes a buffer from `pinned` that is not frozen or shared"
        );
        let mut streams = context.core.lock_now()?;
        let operand = all.resolve(&context.core)?;
        let last = streams.main.last_conflict(operand);
        let done = streams.main.flush_to(last)?;
        handle.mapped.store(true, Ordering::Release);
        drop(streams);

        // From here on, dropping the guard clears the `mapped` flag, even if a later step fails.
        let mut guard = Mapped { buffer: self, elements: NonNull::from(&mut [][..]) };
        context.core.wait_for_results(&done)?;
        let start =
            operand.resource.buffer().acquire(all.offset..all.offset + all.size)?.cast::<T>();
        ensure!(
            start.is_aligned(),
            Unsupported,
            "mapped memory is not aligned to {} bytes",
            align_of::<T>()
        );
        // The host may write any of it, and may well look at only the part that is set.
        all.note_written();
        guard.elements = NonNull::slice_from_raw_parts(start, self.len());
        Ok(guard)
    }
}

/// A pinned buffer, lent to the host by [`Buffer::map`]. It dereferences to a slice.
pub struct Mapped<'a, T: Pod> {
    buffer: &'a Buffer<T>,
    elements: NonNull<[T]>,
}

// SAFETY: the guard is a unique borrow of the elements, as `&mut [T]` is.
unsafe impl<T: Pod + Send> Send for Mapped<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Pod + Sync> Sync for Mapped<'_, T> {}

impl<T: Pod> Deref for Mapped<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the borrowed buffer keeps the memory mapped, the device's earlier work is done,
        // and the flag refuses every other use.
        unsafe { self.elements.as_ref() }
    }
}

impl<T: Pod> DerefMut for Mapped<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and there is only one guard.
        unsafe { self.elements.as_mut() }
    }
}

impl<T: Pod> Drop for Mapped<'_, T> {
    fn drop(&mut self) {
        if fork::is_child() {
            return;
        }
        let (handle, start) = (&self.buffer.handle, self.buffer.offset_bytes());
        let lent = start..start + size_of_val(&**self) as u64;
        if let Err(cause) = handle.resource().and_then(|resource| resource.buffer().release(lent))
            && let Ok(mut streams) = handle.core.lock_now()
        {
            // The flush failed, so the device may never see what the host wrote.
            streams.main.poison(cause);
        }
        handle.mapped.store(false, Ordering::Release);
    }
}

impl<T: Pod> fmt::Debug for Mapped<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Mapped").field(self.buffer).finish()
    }
}
