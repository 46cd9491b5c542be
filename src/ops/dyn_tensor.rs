//! A tensor whose element type is known only at run time.

use std::ops::Range;

use super::{layout::Layout, overlap::Footprint, storage::Storage};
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
        let layout = Layout::contiguous(shape)?;
        let size = layout.len().checked_mul(storage.size());
        let size = size.ok_or_else(|| error!(LimitExceeded, "shape {shape:?} is too large"))?;
        // SAFETY: an operation writes each intermediate result in whole before it reads it, and
        // `Tensor::uninit` passes the duty on to its caller.
        let bytes = unsafe { ctx.uninit(size)? };
        Ok(Self { bytes, storage, layout })
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub fn rank(&self) -> usize {
        self.layout.rank()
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

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.with(self.layout.reshape(shape)?))
    }

    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        Ok(self.with(self.layout.permute(axes)?))
    }

    pub fn slice(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        Ok(self.with(self.layout.slice(axis, range)?))
    }

    pub fn select(&self, axis: usize, index: usize) -> Result<Self> {
        Ok(self.with(self.layout.select(axis, index)?))
    }

    /// The view with a new axis of size 1 before `axis`.
    pub fn with_unit_axis(&self, axis: usize) -> Self {
        self.with(self.layout.repeated(axis, &[1]))
    }

    /// The same memory as untyped bits, which kernels move without changing them.
    pub fn as_bits(&self) -> Self {
        Self { storage: self.storage.bits(), ..self.clone() }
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

    /// Whether each row, which is contiguous, is made of aligned runs of eight elements.
    pub fn has_octets(&self) -> bool {
        let Layout { shape, offset, .. } = &self.layout;
        let last = self.rank() - 1;
        self.is_aligned(*offset, 8)
            && shape[last].is_multiple_of(8)
            && (0..last).all(|axis| self.layout.stride(axis).is_multiple_of(8))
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

    /// Where the first element is in the allocation, in bytes.
    fn first_byte(&self) -> usize {
        self.bytes.offset_bytes() as usize + self.layout.offset * self.storage.size()
    }

    fn footprint(&self) -> Footprint {
        Footprint::new(self.first_byte(), self.storage.size(), self.layout.steps())
    }

    /// Refuses an input that shares an element with this output.
    pub fn check_apart(&self, input: &Self) -> Result<()> {
        ensure!(
            !self.bytes.overlaps(&input.bytes)
                || self.is_empty()
                || input.is_empty()
                || !self.footprint().may_meet(&input.footprint()),
            InvalidArgument,
            "the output (shape {:?} at offset {}) overlaps an input (shape {:?} at offset {}); an \
             operation that works in place needs exactly the same view",
            self.shape(),
            self.layout.offset,
            input.shape(),
            input.layout.offset
        );
        Ok(())
    }

    /// Whether `input`, which broadcasts to this shape, is the very same elements.
    pub fn is_same_view(&self, input: &Self) -> bool {
        self.bytes.overlaps(&input.bytes)
            && self.storage.size() == input.storage.size()
            && self.first_byte() == input.first_byte()
            && self.layout.steps_like(&input.layout)
    }

    /// Refuses an input that shares an element with this output, unless it is the same view.
    #[inline]
    pub fn check_same_or_apart(&self, input: &Self) -> Result<()> {
        let is_fine = !self.bytes.overlaps(&input.bytes) || self.is_same_view(input);
        if is_fine { Ok(()) } else { self.check_apart(input) }
    }
}
