//! Max and average pooling.

use super::{
    planes,
    window::{Kind, Window},
};
use crate::{
    Result, Tensor,
    error::ensure,
    ops::{
        Element, Float,
        copy::{as_type, reshaped, without_bytes, write_as},
        dyn_tensor::DynTensor,
        layout::Dims,
        op::Op,
        reduce::{Reduction, reduce_rows},
    },
};

/// A pooling over the last two axes, ready to run. Each pair of numbers is along the height, and
/// then along the width.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Pool2d<'a, T: Element> {
    x: &'a Tensor<T>,
    kind: Kind,
    window: Window,
}

/// The greatest element in each `window`, or NaN if there is one. Padding is never the greatest.
pub fn max_pool2d<T: Element>(x: &Tensor<T>, window: [usize; 2]) -> Pool2d<'_, T> {
    let window = Window { size: window, stride: window, padding: [0; 2], dilation: [1; 2] };
    Pool2d { x, kind: Kind::Maximum, window }
}

/// The mean of each `window`.
pub fn avg_pool2d<T: Float>(x: &Tensor<T>, window: [usize; 2]) -> Pool2d<'_, T> {
    Pool2d { kind: Kind::Average, ..max_pool2d(x, window) }
}

runnable!(Pool2d<Element>);

impl<T: Element> Pool2d<'_, T> {
    /// How far the window moves in one step. By default, that is its own size.
    pub fn stride(mut self, stride: [usize; 2]) -> Self {
        self.window.stride = stride;
        self
    }

    /// How far the window may reach past each edge. It must be less than the window's size.
    pub fn padding(mut self, padding: [usize; 2]) -> Self {
        self.window.padding = padding;
        self
    }

    /// Whether a mean counts the padding as zeros, as it does by default, or leaves it out.
    #[doc(alias = "count_include_pad")]
    pub fn count_padding(self, count: bool) -> Self {
        let average = if count { Kind::Average } else { Kind::AverageOfInside };
        Self { kind: if self.kind == Kind::Maximum { self.kind } else { average }, ..self }
    }

    fn name(&self) -> &'static str {
        if self.kind == Kind::Maximum { "max_pool2d" } else { "avg_pool2d" }
    }

    fn inputs(&self) -> [Option<&DynTensor>; 1] {
        [Some(self.x.untyped())]
    }

    fn shape(&self) -> Result<Dims> {
        let (shape, Window { size, padding, .. }) = (self.x.shape(), self.window);
        let (places, (others, plane)) = (self.window.places(shape)?, planes(shape)?);
        ensure!(
            (0..2).all(|axis| padding[axis] < size[axis] && plane[axis] > 0),
            InvalidArgument,
            "with padding {padding:?}, a window of {size:?} can have no element of shape {shape:?}"
        );
        Ok(others.iter().copied().chain(places).collect())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        let x = self.x.untyped();
        out.check_apart(x)?;
        if out.is_empty() {
            return Ok(());
        }
        let (others, plane @ [height, width]) = planes(x.shape())?;
        if self.window.size == plane && self.window.padding == [0; 2] {
            // A reduction shares a plane among invocations, which a window does not.
            let mean = Reduction::Sum { divisor: (height * width) as f64 };
            let reduction = if self.kind == Kind::Maximum { Reduction::Max } else { mean };
            let rows = reshaped(op, x, &[others, &[height * width]].concat())?;
            return reduce_rows(op, reduction, &rows, &out.reshape(others)?);
        }
        let x = as_type(op, x, without_bytes(x.storage))?;
        write_as(op, x.storage, out, |out| self.window.record(op, self.kind, &x, None, out))
    }
}
