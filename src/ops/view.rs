//! A tensor without its Rust type, which is what the kernels' hosts work on.

use super::{
    element::Storage,
    layout::{Layout, count},
};
use crate::{
    Buffer, Context,
    error::{Result, ensure, error},
};

#[derive(Clone, Debug)]
pub(super) struct View {
    pub bytes: Buffer<u8>,
    pub storage: Storage,
    pub layout: Layout,
}

impl View {
    /// New memory for an intermediate result. A kernel must write it before anything reads it.
    pub fn unwritten(ctx: &Context, storage: Storage, shape: &[usize]) -> Result<Self> {
        let size = count(shape)?.checked_mul(storage.size());
        let size = size.ok_or_else(|| error!(LimitExceeded, "shape {shape:?} is too large"))?;
        // SAFETY: every operation writes its whole output, and returns it only if that is queued.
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

    /// The same elements, to be moved rather than computed with.
    pub fn as_bits(&self) -> Self {
        Self { storage: self.storage.bits(), ..self.clone() }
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
    pub fn is_aligned(&self, index: usize, n: usize) -> bool {
        (self.bytes.offset_bytes() as usize / self.storage.size() + index).is_multiple_of(n)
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
            self.is_empty() || input.is_empty() || !self.memory()?.overlaps(&input.memory()?),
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

    /// Refuses an input that shares memory with this output, unless it is the same elements.
    pub fn check_same_or_apart(&self, input: &Self) -> Result<()> {
        let same = self.storage.size() == input.storage.size()
            && self.layout.steps_like(&input.layout)
            && self.memory()?.same_range(&input.memory()?);
        if same { Ok(()) } else { self.check_apart(input) }
    }
}
