//! Buffers and semaphores as opaque file descriptors, for another API or another process.

use std::os::fd::OwnedFd;

use bytemuck::Pod;

use super::Semaphore;
use crate::{
    context::{Buffer, Context, buffer::size_of_many},
    error::{Result, ensure},
    raw::{
        self, Timeline, fork,
        interop::{ExternalMemory, OwnershipTransfer},
    },
    runtime::Adapter,
};

impl Context {
    /// A new buffer of `len` zeros, for [`Buffer::export_fd`]. It has an allocation of its own,
    /// which the adapter's cache, limit and statistics leave out.
    ///
    /// # Errors
    /// If the device cannot export memory, memory runs out, or this is a capture.
    pub fn exportable<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.forbid_capture("make a buffer to export")?;
        let (device, (size, words)) = (self.adapter().device(), self.sizes::<T>(len)?);
        let buffer = self.core.allocate(|| raw::Buffer::exportable(device, words))?;
        let buffer = self.buffer_of(buffer, size);
        self.zero_now(&buffer.handle)?;
        Ok(buffer)
    }

    /// The first `len` elements of exported memory, as a buffer of this context. Call
    /// [`Buffer::acquire_from_external`] before using what the other side wrote.
    ///
    /// # Safety
    /// The same driver must have exported `fd` as an opaque descriptor, from memory that `memory`
    /// describes. The two sides must not use the memory at the same time, as for
    /// [`Buffer::export_fd`].
    ///
    /// # Errors
    /// If the device cannot import memory, or the memory is another device's or too small.
    pub unsafe fn import_fd<T: Pod>(
        &self,
        fd: OwnedFd,
        memory: ExternalMemory,
        len: usize,
    ) -> Result<Buffer<T>> {
        let (size, words) = self.sizes::<T>(len)?;
        // SAFETY: the caller's promise.
        let buffer = unsafe { raw::Buffer::import(self.adapter().device(), words, fd, memory)? };
        Ok(self.buffer_of(buffer, size))
    }

    /// The size of `len` elements, and that of their `VkBuffer`, which is whole words.
    fn sizes<T: Pod>(&self, len: usize) -> Result<(u64, u64)> {
        fork::check()?;
        let size = size_of_many::<T>(len)?;
        self.adapter().buffers().capacity(size)?;
        Ok((size, size.max(1).next_multiple_of(4)))
    }
}

impl<T: Pod> Buffer<T> {
    /// A new file descriptor for its memory, in which this view starts at
    /// [`offset_bytes`](Self::offset_bytes). The memory lives until both sides have let go of it.
    ///
    /// # Safety
    /// The two sides must not use the memory at the same time. End vkrun's use with
    /// [`release_to_external`](Self::release_to_external) and [`Context::signal`]; resume it with
    /// [`Context::wait_for`] and [`acquire_from_external`](Self::acquire_from_external).
    ///
    /// # Errors
    /// If it does not come from [`Context::exportable`].
    pub unsafe fn export_fd(&self) -> Result<(OwnedFd, ExternalMemory)> {
        self.resource()?.buffer().export()
    }

    /// Releases ownership of its memory to the other side, after the work queued so far. This is
    /// the release half of a [queue family ownership transfer][spec].
    ///
    /// # Safety
    /// No work may use any view of it until [`acquire_from_external`](Self::acquire_from_external).
    ///
    /// # Errors
    /// If it is neither exportable nor imported, or during a capture.
    ///
    /// [spec]: https://docs.vulkan.org/spec/latest/chapters/resources.html#resources-external-sharing
    pub unsafe fn release_to_external(&self) -> Result<()> {
        self.transfer_ownership(OwnershipTransfer::Release)
    }

    /// Acquires ownership of its memory from the other side, for later work.
    ///
    /// # Safety
    /// The other side must be done with it by then: see [`Context::wait_for`].
    ///
    /// # Errors
    /// If it is neither exportable nor imported, or during a capture.
    pub unsafe fn acquire_from_external(&self) -> Result<()> {
        self.transfer_ownership(OwnershipTransfer::Acquire)
    }

    fn transfer_ownership(&self, direction: OwnershipTransfer) -> Result<()> {
        let (context, buffer) = (self.context(), self.handle.resource()?.buffer());
        ensure!(
            buffer.is_shared(),
            InvalidArgument,
            "{} is neither exportable nor imported",
            self.handle
        );
        if self.handle.size == 0 {
            // An empty view has no contents to transfer, and a batch would not keep its buffer
            // alive.
            return context.forbid_capture("hand over a buffer");
        }
        let (family, whole) =
            (context.core.queue().family(), Buffer::<u8>::whole(self.handle.clone()));
        // SAFETY: the barrier is for this buffer alone, on the context's queue.
        unsafe {
            let commands = context.raw_commands().writes(&whole);
            commands.record(|_, commands| buffer.transfer_ownership(commands, family, direction))
        }
    }
}

impl Semaphore {
    /// A new semaphore at 0, for [`export_fd`](Self::export_fd).
    ///
    /// # Errors
    /// If the device cannot export timeline semaphores.
    pub fn exportable(adapter: &Adapter) -> Result<Self> {
        Ok(Self::of(Timeline::exportable(adapter.device())?, true))
    }

    /// A new file descriptor for it.
    ///
    /// # Errors
    /// If it does not come from [`exportable`](Self::exportable).
    pub fn export_fd(&self) -> Result<OwnedFd> {
        ensure!(
            self.is_exportable,
            InvalidArgument,
            "only `Semaphore::exportable` makes semaphores to export"
        );
        fork::check()?;
        // SAFETY: as just checked.
        unsafe { self.timeline.export() }
    }

    /// The semaphore behind a file descriptor.
    ///
    /// # Safety
    /// The same driver must have exported `fd` as an opaque descriptor, from a timeline semaphore
    /// on the same physical device.
    ///
    /// # Errors
    /// If the device cannot import timeline semaphores.
    pub unsafe fn import_fd(adapter: &Adapter, fd: OwnedFd) -> Result<Self> {
        // SAFETY: the caller's promise.
        let timeline = unsafe { Timeline::import(adapter.device(), fd)? };
        Ok(Self::of(timeline, false))
    }
}
