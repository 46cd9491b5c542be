//! A shape and strides over a buffer.

use std::{any::type_name, fmt, ops::RangeBounds};

use super::{
    Element, copy,
    layout::{Layout, count},
    view::View,
};
use crate::{
    Buffer, Context,
    error::{Result, ensure},
};

/// An n-dimensional view of a [`Buffer`], for the kernels in [`ops`](crate::ops).
///
/// Element `[i, j, …]` is the buffer's element `offset + i * strides[0] + j * strides[1] + …`.
/// Clones and views share that buffer, and cost no work on the device.
#[derive(Clone)]
pub struct Tensor<T: Element> {
    buffer: Buffer<T>,
    view: View,
}

impl<T: Element> Tensor<T> {
    /// The whole of `buffer`, in row-major order.
    ///
    /// # Errors
    /// If the shape has more or fewer elements than the buffer.
    pub fn new(buffer: Buffer<T>, shape: &[usize]) -> Result<Self> {
        let (needed, found) = (count(shape)?, buffer.len());
        ensure!(
            needed == found,
            InvalidArgument,
            "shape {shape:?} has {needed} elements, but the data has {found}"
        );
        Self::over(buffer, Layout::contiguous(shape)?)
    }

    /// Any view of `buffer`. Strides and offset count elements.
    ///
    /// # Errors
    /// If an element lies outside the buffer.
    pub fn strided(
        buffer: Buffer<T>,
        shape: &[usize],
        strides: &[usize],
        offset: usize,
    ) -> Result<Self> {
        let layout = Layout::new(shape, strides, offset, buffer.len())?;
        Self::over(buffer, layout)
    }

    /// A new tensor with `data` in row-major order.
    ///
    /// # Errors
    /// If the shape has more or fewer elements than the data, or memory runs out.
    pub fn upload(ctx: &Context, data: &[T], shape: &[usize]) -> Result<Self> {
        Self::new(ctx.upload(data)?, shape)
    }

    /// A new tensor of zeros.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn zeros(ctx: &Context, shape: &[usize]) -> Result<Self> {
        Self::new(ctx.zeros(count(shape)?)?, shape)
    }

    pub(super) fn unwritten(ctx: &Context, shape: &[usize]) -> Result<Self> {
        let view = View::unwritten(ctx, T::STORAGE, shape)?;
        Ok(Self { buffer: view.bytes.cast()?, view })
    }

    fn over(buffer: Buffer<T>, layout: Layout) -> Result<Self> {
        Ok(Self { view: View { bytes: buffer.cast()?, storage: T::STORAGE, layout }, buffer })
    }

    fn with(&self, layout: Layout) -> Self {
        Self { buffer: self.buffer.clone(), view: self.view.with(layout) }
    }

    pub(super) fn view(&self) -> &View {
        &self.view
    }

    /// The buffer that this is a view of.
    pub fn buffer(&self) -> &Buffer<T> {
        &self.buffer
    }

    /// The size of each axis. A single number has none.
    pub fn shape(&self) -> &[usize] {
        self.view.shape()
    }

    /// The elements between neighbours along each axis.
    pub fn strides(&self) -> &[usize] {
        &self.view.layout.strides
    }

    /// The first element's index in the buffer.
    pub fn offset(&self) -> usize {
        self.view.layout.offset
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.view.layout.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.view.is_empty()
    }

    /// Whether the elements lie in row-major order without gaps.
    pub fn is_contiguous(&self) -> bool {
        self.view.layout.is_contiguous()
    }

    /// A view of the same elements, in the same order, with another shape.
    ///
    /// # Errors
    /// If the counts differ, or no strides can give that view. [`copy`] the tensor first, then.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.with(self.view.layout.reshape(shape)?))
    }

    /// A view whose axis `i` is this one's axis `axes[i]`.
    ///
    /// # Errors
    /// Unless `axes` names each axis once.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        Ok(self.with(self.view.layout.permute(axes)?))
    }

    /// A view with two axes exchanged.
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        Ok(self.with(self.view.layout.transpose(a, b)?))
    }

    /// A view of `range` along `axis`.
    ///
    /// # Errors
    /// If there is no such axis, or the range is not within it.
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        Ok(self.with(self.view.layout.slice(axis, range)?))
    }

    /// A view of the elements at `index` along `axis`, without that axis.
    ///
    /// # Errors
    /// If there is no such axis or index.
    pub fn select(&self, axis: usize, index: usize) -> Result<Self> {
        Ok(self.with(self.view.layout.select(axis, index)?))
    }

    /// A view that repeats along new leading axes, and along those of size 1.
    ///
    /// # Errors
    /// If another axis differs from `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.with(self.view.layout.broadcast(shape)?))
    }

    /// Waits for the elements, and returns them in row-major order.
    ///
    /// # Errors
    /// As [`Buffer::to_vec`]. A view that is not contiguous is first copied on its buffer's context.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        if !self.is_contiguous() {
            return copy(self).run(&self.buffer.context())?.to_vec();
        }
        self.buffer.slice(self.offset()..self.offset() + self.len())?.to_vec()
    }
}

impl<T: Element> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tensor")
            .field("type", &type_name::<T>())
            .field("shape", &self.shape())
            .field("strides", &self.strides())
            .field("offset", &self.offset())
            .finish()
    }
}
