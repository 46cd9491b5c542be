//! A tensor whose element type is known only at run time.

use super::{
    layout::{Layout, count},
    storage::Storage,
};
use crate::{
    Buffer, Context,
    error::{Result, ensure, error},
};

/// What every operation works on. [`Tensor<T>`](super::Tensor) is a typed wrapper around it.
#[derive(Clone, Debug)]
pub(super) struct DynTensor {
    pub bytes: Buffer<u8>,
    pub storage: Storage,
    pub layout: Layout,
}

impl DynTensor {
    /// New memory for an intermediate result. A kernel must write it before anything reads it.
    #[track_caller]
    pub fn uninit(ctx: &Context, storage: Storage, shape: &[usize]) -> Result<Self> {
        let size = count(shape)?.checked_mul(storage.size());
        let size = size.ok_or_else(|| error!(LimitExceeded, "shape {shape:?} is too large"))?;
        // SAFETY: an operation writes each intermediate result in whole before it reads it, and
        // `Tensor::uninit` passes the duty on to its caller.
        let bytes = unsafe { ctx.uninit(size)? };
        Ok(Self { bytes, storage, layout: Layout::contiguous(shape)? })
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub fn is_empty(&self) -> bool {
        self.layout.len() == 0
    }

    pub fn with(&self, layout: Layout) -> Self {
        Self { bytes: self.bytes.clone(), storage: self.storage, layout }
    }

    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.with(self.layout.broadcast(shape)?))
    }

    /// `len` elements of the buffer, from `start`.
    pub fn range(&self, start: usize, len: usize) -> Result<Buffer<u8>> {
        let size = self.storage.size();
        self.bytes.slice(start * size..(start + len) * size)
    }

    /// Whether the buffer's element `index` is a multiple of `n` elements into its allocation.
    /// `n` is a power of two.
    pub fn is_aligned(&self, index: usize, n: usize) -> bool {
        let size = self.storage.size();
        (self.bytes.offset_bytes() as usize + index * size) & (n * size - 1) == 0
    }

    fn memory(&self) -> Result<Buffer<u8>> {
        self.range(self.layout.offset, self.layout.span())
    }

    pub fn check_output(&self, shape: &[usize]) -> Result<()> {
        ensure!(
            self.shape() == shape,
            InvalidArgument,
            "the result has shape {shape:?}, but the output has shape {:?}",
            self.shape()
        );
        ensure!(
            self.layout.is_nested(),
            InvalidArgument,
            "the output's strides {:?} let elements of its shape {shape:?} share memory; write \
             into a tensor that is not broadcast",
            self.layout.strides
        );
        Ok(())
    }

    /// Refuses an input that shares memory with this output.
    pub fn check_apart(&self, input: &Self) -> Result<()> {
        ensure!(
            !self.bytes.overlaps(&input.bytes)
                || self.is_empty()
                || input.is_empty()
                || !self.memory()?.overlaps(&input.memory()?),
            InvalidArgument,
            "the output (shape {:?} at offset {}) overlaps an input (shape {:?} at offset {}); only \
             an elementwise operation works in place, on exactly the same view",
            self.shape(),
            self.layout.offset,
            input.shape(),
            input.layout.offset
        );
        Ok(())
    }

    /// Refuses an input that shares memory with this output, unless it broadcasts to the very same
    /// elements.
    pub fn check_same_or_apart(&self, input: &Self) -> Result<()> {
        if !self.bytes.overlaps(&input.bytes) {
            return Ok(());
        }
        let first_byte =
            |it: &Self| it.bytes.offset_bytes() as usize + it.layout.offset * it.storage.size();
        let same = self.storage.size() == input.storage.size()
            && first_byte(self) == first_byte(input)
            && self.layout.steps_like(&input.layout);
        if same { Ok(()) } else { self.check_apart(input) }
    }
}
