//! Sums, products, extremes and variances, of everything or along some axes.

mod kernel;
mod moments;
mod rows;

use std::{cmp::Reverse, marker::PhantomData};

use self::rows::{Stages, bindable_length};
pub(super) use self::{
    moments::Moments,
    rows::{Reduction, reduce_rows},
};
use super::{
    Bool, Element, Float,
    call::{check_length, room},
    copy::{fill_with, reshaped},
    dyn_tensor::DynTensor,
    formula::Builder,
    layout::Dims,
    op::Op,
    storage::Storage,
};
use crate::{Result, Tensor, error::ensure};

/// Shorter runs than this would have about as many results as elements.
const WORTH_A_STAGE: usize = 8;

#[derive(Clone, Copy, Debug)]
enum Goal {
    Plain(Reduction),
    Mean,
    Variance { correction: usize },
}

/// A reduction with a result of type `T`, ready to run. It covers every element, and gives the
/// shape `[]`, unless [`axis`](Self::axis) or [`axes`](Self::axes) is set.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Reduce<'a, T: Element> {
    name: &'static str,
    goal: Goal,
    /// The result for no elements, if there is one.
    of_nothing: Option<f64>,
    x: &'a DynTensor,
    axes: Option<Dims>,
    keepdim: bool,
    result: PhantomData<T>,
}

/// The sum. Integers wrap. The sum of nothing is 0.
pub fn sum<T: Element>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce::new("sum", Goal::Plain(Reduction::SUM), Some(0.0), x.untyped())
}

/// The product. Integers wrap. The product of nothing is 1.
pub fn prod<T: Element>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce::new("prod", Goal::Plain(Reduction::Product), Some(1.0), x.untyped())
}

/// The mean. The mean of nothing is NaN.
pub fn mean<T: Float>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce::new("mean", Goal::Mean, Some(f64::NAN), x.untyped())
}

/// The sum of the squared distances from the mean, over the number of elements less `correction`:
/// 0 for a population, and 1 for a sample. The variance of nothing is NaN.
#[doc(alias("var", "std"))]
pub fn variance<T: Float>(x: &Tensor<T>, correction: usize) -> Reduce<'_, T> {
    Reduce::new("variance", Goal::Variance { correction }, Some(f64::NAN), x.untyped())
}

/// The least element, or NaN if there is one. There must be an element.
pub fn min<T: Element>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce::new("min", Goal::Plain(Reduction::Min), None, x.untyped())
}

/// The greatest element, or NaN if there is one. There must be an element.
pub fn max<T: Element>(x: &Tensor<T>) -> Reduce<'_, T> {
    Reduce::new("max", Goal::Plain(Reduction::Max), None, x.untyped())
}

/// The index of the first element that is the [`min`], in row-major order over the reduced axes.
pub fn argmin<T: Element>(x: &Tensor<T>) -> Reduce<'_, u32> {
    Reduce::new("argmin", Goal::Plain(Reduction::Argmin), None, x.untyped())
}

/// The index of the first element that is the [`max`], in row-major order over the reduced axes.
pub fn argmax<T: Element>(x: &Tensor<T>) -> Reduce<'_, u32> {
    Reduce::new("argmax", Goal::Plain(Reduction::Argmax), None, x.untyped())
}

/// Whether some element is true.
pub fn any(x: &Tensor<Bool>) -> Reduce<'_, Bool> {
    Reduce::new("any", Goal::Plain(Reduction::Max), Some(0.0), x.untyped())
}

/// Whether no element is false.
pub fn all(x: &Tensor<Bool>) -> Reduce<'_, Bool> {
    Reduce::new("all", Goal::Plain(Reduction::Min), Some(1.0), x.untyped())
}

/// A sum of booleans would be one too, where its user most likely wants a count.
pub(super) fn refuse_booleans(storage: Storage) -> Result<()> {
    ensure!(
        storage != Storage::Bool,
        InvalidArgument,
        "booleans cannot be summed; to count them, `ops::cast` them to `u32`"
    );
    Ok(())
}

runnable!(Reduce<Element>);

impl<'a, T: Element> Reduce<'a, T> {
    fn new(name: &'static str, goal: Goal, of_nothing: Option<f64>, x: &'a DynTensor) -> Self {
        Self { name, goal, of_nothing, x, axes: None, keepdim: false, result: PhantomData }
    }

    /// Reduces along `axis` alone.
    pub fn axis(self, axis: usize) -> Self {
        self.axes(&[axis])
    }

    /// Reduces along these axes alone, which may be given in any order.
    pub fn axes(self, axes: &[usize]) -> Self {
        Self { axes: Some(axes.into()), ..self }
    }

    /// Whether the reduced axes stay in the result with size 1, so that it broadcasts against the
    /// operand. By default the result lacks them.
    #[doc(alias = "keepdims")]
    pub fn keepdim(self, keepdim: bool) -> Self {
        Self { keepdim, ..self }
    }

    fn name(&self) -> &'static str {
        self.name
    }

    fn inputs(&self) -> [Option<&DynTensor>; 1] {
        [Some(self.x)]
    }

    fn reduces(&self, axis: usize) -> bool {
        self.axes.as_ref().is_none_or(|axes| axes.contains(&axis))
    }

    fn shape(&self) -> Result<Dims> {
        let (shape, axes) = (self.x.shape(), self.axes.as_deref().unwrap_or_default());
        for (index, axis) in axes.iter().enumerate() {
            self.x.layout.size(*axis)?;
            let is_new = !axes[..index].contains(axis);
            ensure!(is_new, InvalidArgument, "{axes:?} names axis {axis} of shape {shape:?} twice");
        }
        let sizes = || shape.iter().enumerate().map(|(axis, &size)| (self.reduces(axis), size));
        ensure!(
            self.of_nothing.is_some() || sizes().all(|it| it != (true, 0)),
            InvalidArgument,
            "shape {shape:?} has no elements to choose from"
        );
        if let Goal::Plain(Reduction::Sum { .. }) = self.goal {
            refuse_booleans(self.x.storage)?;
        }
        let kept = sizes().filter(|&(is_reduced, _)| self.keepdim || !is_reduced);
        Ok(kept.map(|(is_reduced, size)| if is_reduced { 1 } else { size }).collect())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        out.check_apart(self.x)?;
        if self.x.is_empty() {
            return fill_with(op, out.storage.register(self.of_nothing.unwrap_or(0.0)), out);
        }
        let (mut reduced, kept): (Vec<_>, Vec<_>) =
            (0..self.x.rank()).partition(|&axis| self.reduces(axis));
        if !matches!(self.goal, Goal::Plain(reduction) if reduction.finds_place()) {
            // In memory order, more of them merge into one.
            reduced.sort_by_key(|&axis| Reverse(self.x.layout.strides[axis]));
        }
        let x = self.x.permute(&[&kept[..], &reduced].concat())?;
        let out = out.reshape(&x.shape()[..kept.len()])?;
        let length = x.layout.len() / out.layout.len();
        check_length(length)?;
        match self.goal {
            Goal::Plain(reduction) => reduce_last_axes(op, reduction, &x, &out),
            Goal::Mean => reduce_last_axes(op, Reduction::Sum { divisor: length as f64 }, &x, &out),
            Goal::Variance { correction } => {
                let rows = reshaped(op, &x, &[out.shape(), &[length]].concat())?;
                let (moments, terms) = (Moments::of(op, &rows)?, Builder::default());
                moments.variance(&terms, correction).store(op, &out.with_unit_axis(out.rank()))
            }
        }
    }
}

/// Reduces the axes of `x` that follow those of `out`.
fn reduce_last_axes(op: &Op, reduction: Reduction, x: &DynTensor, out: &DynTensor) -> Result<()> {
    let merged = |rank: usize| [&x.shape()[..rank], &[x.shape()[rank..].iter().product()]].concat();
    // Where they are not evenly spaced, the innermost that are go first, which saves a copy.
    let rows = (out.rank()..=x.rank()).find_map(|rank| x.reshape(&merged(rank)).ok());
    let is_stage = |rows: &DynTensor| {
        let length = rows.shape()[rows.rank() - 1];
        rows.rank() > out.rank() + 1
            && (WORTH_A_STAGE..=bindable_length(op, rows)).contains(&length)
            && x.layout.len() / out.layout.len() / length <= room(op, Storage::F64)
            && !reduction.finds_place()
    };
    let Some(rows) = rows.filter(is_stage) else {
        return reduce_rows(op, reduction, &reshaped(op, x, &merged(out.rank()))?, out);
    };
    let stages = Stages::new(op, reduction, x, &rows.shape()[..rows.rank() - 1])?;
    stages.first(op, &rows, &stages.partial)?;
    stages.second(op, out)
}
