//! Moves bytes between the host and buffers, and between buffers.
//!
//! | Case | Path |
//! | --- | --- |
//! | The host can reach the buffer, and the GPU is done with it | Copied in place |
//! | A small write | Through the staging ring |
//! | A small read | Through one staging buffer |
//! | A large write or read | In chunks, on several threads, while the bus carries earlier ones |

mod chunked;
mod copy;
mod readback;
mod ring;
mod route;

use std::{num::NonZero, sync::OnceLock, thread};

use bytemuck::Pod;
pub use readback::Readback;

use super::{Buffer, Context, command::Arg};
use crate::{
    error::{Bytes, Result, error},
    plan::chunks,
};

impl<T: Pod> Buffer<T> {
    /// Replaces the contents with `data`, after the work queued so far. `data` is copied before
    /// this returns.
    ///
    /// # Errors
    /// If the lengths differ, the buffer is frozen or mapped, or during a capture.
    #[doc(alias("cudaMemcpy", "cudaMemcpyHostToDevice"))]
    pub fn write(&self, data: &[T]) -> Result<()> {
        self.check_len("write", data.len())?;
        self.context().write(self.arg(true), bytemuck::cast_slice(data))
    }

    /// Waits for the last write to the buffer, and gives its contents.
    ///
    /// # Errors
    /// If the buffer is mapped, the device is lost, or during a capture.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut data = host_vec(self.len())?;
        self.read_into(&mut data)?;
        Ok(data)
    }

    /// As [`to_vec`](Self::to_vec), into memory that the caller has.
    ///
    /// # Errors
    /// Also if the lengths differ.
    #[doc(alias("cudaMemcpy", "cudaMemcpyDeviceToHost"))]
    #[track_caller]
    pub fn read_into(&self, data: &mut [T]) -> Result<()> {
        self.check_len("read", data.len())?;
        self.context().read(self.arg(false), bytemuck::cast_slice_mut(data))?;
        self.check_written()
    }
}

impl Context {
    pub(super) fn write(&self, target: Arg<'_>, bytes: &[u8]) -> Result<()> {
        self.forbid_capture("write a buffer from the host")?;
        let _span = self.core.observer.host_span("write");
        if !self.write_in_place(target, bytes)? {
            match bytes.len() <= ring::LARGEST_WRITE {
                true => self.write_through_ring(target, bytes),
                false => self.write_in_chunks(target, bytes),
            }?;
        }
        target.note_written();
        self.adapter().deliver_messages()
    }

    fn read(&self, source: Arg<'_>, bytes: &mut [u8]) -> Result<()> {
        self.forbid_capture("read back a buffer")?;
        let _span = self.core.observer.host_span("read");
        if !self.read_in_place(source, bytes)? {
            match bytes.len() <= chunks::CHUNK {
                true => self.start_read(source)?.finish(bytes),
                false => self.read_in_chunks(source, bytes),
            }?;
        }
        self.adapter().deliver_messages()
    }

    /// Writes straight into mapped memory if the GPU is done with the buffer, and returns whether
    /// it did. It never waits for the GPU, because the caller can stage the write instead.
    fn write_in_place(&self, target: Arg<'_>, bytes: &[u8]) -> Result<bool> {
        let main = &self.core.lock_now()?.main;
        let target = target.resolve(&self.core)?;
        if bytes.is_empty() {
            return Ok(true);
        }
        if !target.resource.is_mapped() || !main.is_complete(main.last_conflict(target))? {
            return Ok(false);
        }
        // SAFETY: the GPU is done with the buffer, and the lock keeps out every other use.
        unsafe { target.resource.buffer().write(target.offset, bytes) }.map(|()| true)
    }

    /// Says whether that was possible.
    fn read_in_place(&self, source: Arg<'_>, bytes: &mut [u8]) -> Result<bool> {
        let mut streams = self.core.lock_now()?;
        let operand = source.resolve(&self.core)?;
        if bytes.is_empty() || !operand.resource.buffer().is_cached() {
            return Ok(bytes.is_empty());
        }
        let writer = streams.main.last_conflict(operand);
        let written = streams.main.flush_to(writer)?;
        drop(streams);
        written.wait()?;

        let main = &mut self.core.lock_now()?.main;
        main.release_resources();
        source.check(&self.core)?;
        // Another thread may have queued a write meanwhile.
        if main.last_conflict(operand) != writer {
            return Ok(false);
        }
        // SAFETY: the last write is done, and the lock keeps out new ones.
        unsafe { operand.resource.buffer().read(operand.offset, bytes) }.map(|()| true)
    }
}

/// Zeroed pages cost nothing until they are written.
fn host_vec<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        error!(
            OutOfMemory,
            "the host has no room for {}",
            Bytes(len as u64 * size_of::<T>() as u64)
        )
    })
}

/// How many threads can run at once. The answer is cached, because the query reads files.
pub(super) fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, NonZero::get))
}

/// Runs `work` on up to `count` threads, this one among them. The threads must take jobs from one
/// shared list, because fewer of them run if one cannot be started.
pub(super) fn on_threads(count: usize, work: impl Fn() + Sync) {
    thread::scope(|scope| {
        for _ in 1..count {
            if let Err(cause) = thread::Builder::new().spawn_scoped(scope, &work) {
                log::debug!("going on with fewer threads: {cause}");
            }
        }
        work();
    });
}
