//! A shape and strides over a buffer.

use std::{any::type_name, fmt, ops::RangeBounds};

use super::{
    Element, copy,
    dyn_tensor::DynTensor,
    layout::{Layout, count},
};
use crate::{
    Buffer, Context, SealedBind, Target,
    error::{Result, ensure, error},
};

/// An n-dimensional view of a [`Buffer`], for the kernels in [`ops`](crate::ops).
///
/// Element `[i, j, …]` is the buffer's element `offset + i * strides[0] + j * strides[1] + …`.
/// Clones and views share that buffer, and cost no work on the device. A contiguous tensor can be
/// [bound](crate::Dispatch::bind) to your own kernel, which sees just its elements.
///
/// ```
/// use vkrun::{Context, Tensor, ops};
///
/// let ctx = Context::new()?;
/// let x = Tensor::upload(&ctx, &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3])?;
/// assert_eq!(x.transpose(0, 1)?.to_vec()?, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
///
/// // Writing to a view changes the tensor that it is a view of.
/// let last_column = x.select(1, 2)?;
/// ops::mul(&last_column, 10.0).run_into(&ctx, &last_column)?;
/// assert_eq!(ops::sum(&x).axis(1).run(&ctx)?.to_vec()?, [33.0, 69.0]);
/// # Ok::<(), vkrun::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor<T: Element> {
    buffer: Buffer<T>,
    untyped: DynTensor,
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
    #[track_caller]
    pub fn upload(ctx: &Context, data: &[T], shape: &[usize]) -> Result<Self> {
        Self::new(ctx.upload(data)?, shape)
    }

    /// A new tensor of zeros.
    ///
    /// # Errors
    /// If memory runs out.
    #[track_caller]
    pub fn zeros(ctx: &Context, shape: &[usize]) -> Result<Self> {
        Self::new(ctx.zeros(count(shape)?)?, shape)
    }

    /// A new tensor that holds whatever its memory last held, for a kernel or an operation's
    /// `run_into` to write.
    ///
    /// # Safety
    /// Each element must be written before it is read.
    ///
    /// # Errors
    /// If memory runs out.
    #[track_caller]
    #[doc(alias = "empty")]
    pub unsafe fn uninit(ctx: &Context, shape: &[usize]) -> Result<Self> {
        let untyped = DynTensor::uninit(ctx, T::STORAGE, shape)?;
        Ok(Self { buffer: untyped.bytes.cast()?, untyped })
    }

    fn over(buffer: Buffer<T>, layout: Layout) -> Result<Self> {
        Ok(Self {
            untyped: DynTensor { bytes: buffer.cast()?, storage: T::STORAGE, layout },
            buffer,
        })
    }

    fn with(&self, layout: Layout) -> Self {
        Self { buffer: self.buffer.clone(), untyped: self.untyped.with(layout) }
    }

    pub(super) fn untyped(&self) -> &DynTensor {
        &self.untyped
    }

    /// The buffer that this is a view of.
    pub fn buffer(&self) -> &Buffer<T> {
        &self.buffer
    }

    /// The size of each axis. A single number has none.
    pub fn shape(&self) -> &[usize] {
        self.untyped.shape()
    }

    /// The elements between neighbours along each axis.
    pub fn strides(&self) -> &[usize] {
        &self.untyped.layout.strides
    }

    /// The first element's index in the buffer.
    pub fn offset(&self) -> usize {
        self.untyped.layout.offset
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.untyped.layout.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.untyped.is_empty()
    }

    /// Whether the elements lie in row-major order without gaps.
    pub fn is_contiguous(&self) -> bool {
        self.untyped.layout.is_contiguous()
    }

    /// A view of the same elements, in the same order, with another shape.
    ///
    /// # Errors
    /// If the counts differ, or no strides can give that view. [`copy`] the tensor first, then.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.with(self.untyped.layout.reshape(shape)?))
    }

    /// A view whose axis `i` is this one's axis `axes[i]`.
    ///
    /// # Errors
    /// Unless `axes` names each axis once.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        Ok(self.with(self.untyped.layout.permute(axes)?))
    }

    /// A view with two axes exchanged.
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        Ok(self.with(self.untyped.layout.transpose(a, b)?))
    }

    /// A view of `range` along `axis`.
    ///
    /// # Errors
    /// If there is no such axis, or the range is not within it.
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        Ok(self.with(self.untyped.layout.slice(axis, range)?))
    }

    /// A view of the elements at `index` along `axis`, without that axis.
    ///
    /// # Errors
    /// If there is no such axis or index.
    pub fn select(&self, axis: usize, index: usize) -> Result<Self> {
        Ok(self.with(self.untyped.layout.select(axis, index)?))
    }

    /// A view that repeats along new leading axes, and along those of size 1.
    ///
    /// # Errors
    /// If another axis differs from `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.with(self.untyped.layout.broadcast(shape)?))
    }

    /// Waits for the elements, and returns them in row-major order.
    ///
    /// # Errors
    /// As [`Buffer::to_vec`]. A view that is not contiguous is first copied on its buffer's
    /// context.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        if !self.is_contiguous() {
            return copy(self).run(&self.buffer.context())?.to_vec();
        }
        self.buffer.slice(self.offset()..self.offset() + self.len())?.to_vec()
    }
}

impl<'a, T: Element> SealedBind<'a> for &'a Tensor<T> {
    fn bind_to(self, target: &mut Target<'_, 'a>) -> Result<()> {
        ensure!(
            self.is_contiguous(),
            InvalidArgument,
            "a tensor of shape {:?} with strides {:?} is not contiguous, so it cannot be bound; \
             bind an `ops::copy` of it, or bind its `buffer` and push its offset and strides",
            self.shape(),
            self.strides()
        );
        let range = self.offset()..self.offset() + self.len();
        target.place_elements(&self.buffer, range.clone()).or_else(|refusal| {
            let (_, skipped) = self.buffer.slice(range)?.align_down();
            Err(match skipped {
                0 => refusal,
                _ => error!(
                    InvalidArgument,
                    "a tensor at offset {} starts {skipped} elements past a place where the device \
                     can bind it (minStorageBufferOffsetAlignment); bind an `ops::copy` of it, or \
                     bind its `buffer` and push its offset",
                    self.offset()
                ),
            })
        })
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
