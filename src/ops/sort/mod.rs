//! Sorting, and the greatest few.

mod radix;

use self::radix::{Order, Outputs};
use super::{
    Element,
    call::check_length,
    copy::{as_type, copy_into, without_bytes, write_as},
    dyn_tensor::DynTensor,
    formula::{Builder, Function},
    indexing::Selection,
    layout::{Dims, replaced},
    op::Op,
    storage::Storage,
};
use crate::{
    Context, Result, Tensor,
    error::{Error, ensure},
};

/// A sort, ready to run.
///
/// It is stable: equal elements keep their order, in either direction. −0 equals +0, and NaN is
/// greater than any number.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Sort<'a, T: Element> {
    x: &'a Tensor<T>,
    sorting: Sorting,
}

/// The elements along the last axis, from the least.
pub fn sort<T: Element>(x: &Tensor<T>) -> Sort<'_, T> {
    Sort { x, sorting: Sorting::default() }
}

/// The `k` greatest elements along the last axis, from the greatest.
///
/// ```
/// use vkrun::{Context, Tensor, ops};
///
/// let ctx = Context::new()?;
/// let x = Tensor::upload(&ctx, &[3.0f32, 9.0, 1.0, 9.0, 4.0], &[5])?;
/// let (values, indices) = ops::top_k(&x, 3).run_with_indices(&ctx)?;
/// assert_eq!(values.to_vec()?, [9.0, 9.0, 4.0]);
/// assert_eq!(indices.to_vec()?, [1, 3, 4]);
/// # Ok::<(), vkrun::Error>(())
/// ```
#[doc(alias = "topk")]
pub fn top_k<T: Element>(x: &Tensor<T>, k: usize) -> Sort<'_, T> {
    Sort { x, sorting: Sorting { axis: None, descending: true, kept: Some(k) } }
}

runnable!(Sort<Element>);

impl<T: Element> Sort<'_, T> {
    /// Sorts along `axis`, in place of the last.
    pub fn axis(mut self, axis: usize) -> Self {
        self.sorting.axis = Some(axis);
        self
    }

    /// Whether the greatest comes first. With `false`, [`top_k`] gives the least.
    pub fn descending(mut self, descending: bool) -> Self {
        self.sorting.descending = descending;
        self
    }

    /// As [`run`](Self::run), and also returns where along the axis each element came from.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    #[track_caller]
    pub fn run_with_indices(&self, ctx: &Context) -> Result<(Tensor<T>, Tensor<u32>)> {
        let named = |error: Error| error.context(self.name());
        let shape = self.shape().map_err(named)?;
        // SAFETY: a sort writes both outputs in whole, and they are returned only then.
        let (values, indices) =
            unsafe { (Tensor::uninit(ctx, &shape), Tensor::uninit(ctx, &shape)) };
        let (values, indices) = (values.map_err(named)?, indices.map_err(named)?);
        self.run_into_with_indices(ctx, &values, &indices)?;
        Ok((values, indices))
    }

    /// As [`run_into`](Self::run_into), and also writes where along the axis each element came
    /// from.
    ///
    /// # Errors
    /// As [`run_into`](Self::run_into), for either output.
    #[track_caller]
    pub fn run_into_with_indices(
        &self,
        ctx: &Context,
        values: &Tensor<T>,
        indices: &Tensor<u32>,
    ) -> Result<()> {
        let (name, inputs) = (self.name(), self.inputs());
        let (values, indices) = (values.untyped(), indices.untyped());
        let op = Op::new(ctx, &name, &inputs, values);
        let record = || {
            let shape = self.shape()?;
            values.check_output(&shape)?;
            indices.check_output(&shape)?;
            indices.check_apart(values)?;
            let outputs = Outputs { values: Some(values), indices: Some(indices) };
            self.sorting.record(&op, self.x.untyped(), outputs)
        };
        record().map_err(|error| error.context(name))
    }

    fn name(&self) -> &'static str {
        if self.sorting.kept.is_some() { "top_k" } else { "sort" }
    }

    fn inputs(&self) -> [Option<&DynTensor>; 1] {
        [Some(self.x.untyped())]
    }

    fn shape(&self) -> Result<Dims> {
        self.sorting.shape(self.x.untyped())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        self.sorting.record(op, self.x.untyped(), Outputs { values: Some(out), indices: None })
    }
}

/// The indices of a [`Sort`], ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Argsort<'a> {
    x: &'a DynTensor,
    sorting: Sorting,
}

/// Where along the last axis each element of the [`sort`] comes from.
pub fn argsort<T: Element>(x: &Tensor<T>) -> Argsort<'_> {
    Argsort { x: x.untyped(), sorting: Sorting::default() }
}

runnable!(impl Argsort<'_> => u32);

impl Argsort<'_> {
    /// Sorts along `axis`, in place of the last.
    pub fn axis(mut self, axis: usize) -> Self {
        self.sorting.axis = Some(axis);
        self
    }

    /// Whether the greatest comes first.
    pub fn descending(mut self, descending: bool) -> Self {
        self.sorting.descending = descending;
        self
    }

    fn name(&self) -> &'static str {
        "argsort"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 1] {
        [Some(self.x)]
    }

    fn shape(&self) -> Result<Dims> {
        self.sorting.shape(self.x)
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        self.sorting.record(op, self.x, Outputs { values: None, indices: Some(out) })
    }
}

/// New tensors of `x` in ascending order along `axis`, and of where each element came from.
pub(super) fn sorted_with_indices(
    op: &Op,
    x: &DynTensor,
    axis: usize,
) -> Result<(DynTensor, DynTensor)> {
    Sorting { axis: Some(axis), ..Sorting::default() }.with_indices(op, x)
}

/// The same for the `kept` greatest along the last axis, in descending order.
pub(super) fn greatest_with_indices(
    op: &Op,
    x: &DynTensor,
    kept: usize,
) -> Result<(DynTensor, DynTensor)> {
    Sorting { axis: None, descending: true, kept: Some(kept) }.with_indices(op, x)
}

#[derive(Clone, Copy, Debug, Default)]
struct Sorting {
    axis: Option<usize>,
    descending: bool,
    /// How many are wanted, if not all.
    kept: Option<usize>,
}

impl Sorting {
    fn axis(&self, x: &DynTensor) -> Result<usize> {
        self.axis.map_or_else(|| x.layout.last_axis(), Ok)
    }

    fn shape(&self, x: &DynTensor) -> Result<Dims> {
        let axis = self.axis(x)?;
        let length = x.layout.size(axis)?;
        let kept = self.kept.unwrap_or(length);
        ensure!(
            kept <= length,
            InvalidArgument,
            "axis {axis} of shape {:?} has fewer than {kept} elements",
            x.shape()
        );
        Ok(replaced(x.shape(), axis, &[kept]))
    }

    fn with_indices(&self, op: &Op, x: &DynTensor) -> Result<(DynTensor, DynTensor)> {
        let values = op.temporary(x.storage, &self.shape(x)?)?;
        let indices = op.temporary(Storage::U32, values.shape())?;
        self.record(op, x, Outputs { values: Some(&values), indices: Some(&indices) })?;
        Ok((values, indices))
    }

    fn record(&self, op: &Op, x: &DynTensor, outputs: Outputs) -> Result<()> {
        let axis = self.axis(x)?;
        check_length(x.shape()[axis])?;
        outputs.values.into_iter().chain(outputs.indices).try_for_each(|it| it.check_apart(x))?;
        if x.is_empty() || self.kept == Some(0) {
            return Ok(());
        }
        let along = |it: &DynTensor| it.with(it.layout.with_last(axis));
        let (x, values, indices) =
            (along(x), outputs.values.map(along), outputs.indices.map(along));
        let outputs = Outputs { values: values.as_ref(), indices: indices.as_ref() };
        if x.storage.size() == 8 {
            return self.record_long(op, &x, outputs);
        }
        let order = Order::new(x.storage, self.descending);
        let x = as_type(op, &x, without_bytes(x.storage))?;
        let Some(values) = outputs.values else { return radix::sort(op, order, &x, outputs) };
        write_as(op, x.storage, values, |values| {
            radix::sort(op, order, &x, Outputs { values: Some(values), ..outputs })
        })
    }

    /// Sorts 64-bit elements by the low word of their keys, and that order by the high word.
    fn record_long(&self, op: &Op, x: &DynTensor, outputs: Outputs) -> Result<()> {
        let (terms, axis, shape) = (Builder::default(), x.rank() - 1, x.shape());
        let long = |value: f64| terms.number(Storage::I64, value);
        let mut key = terms.read(&x.as_bits());
        if x.storage.is_float() {
            let size = key.with(Function::And, long(i64::MAX as f64));
            let signed = key.below(long(0.0)).select(size.apply(Function::Neg), size);
            let infinity = long(f64::INFINITY.to_bits() as f64);
            key = infinity.below(size).select(long(i64::MAX as f64), signed);
        }
        let pick = |table: &DynTensor, indices: &DynTensor, out: &DynTensor| {
            Selection { indices, axis, by_element: true }.gather(op, table, out)
        };
        let argsort = |keys: &DynTensor, kept: usize| {
            let indices = op.temporary(Storage::U32, &replaced(shape, axis, &[kept]))?;
            let outputs = Outputs { values: None, indices: Some(&indices) };
            radix::sort(op, Order::new(keys.storage, self.descending), keys, outputs)
                .map(|()| indices)
        };

        let by_low = argsort(&key.cast(Storage::U32).evaluate(op, shape)?, shape[axis])?;
        let high = key.with(Function::Shr, long(32.0)).cast(Storage::I32).evaluate(op, shape)?;
        let ordered_high = op.temporary(Storage::I32, shape)?;
        pick(&high, &by_low, &ordered_high)?;
        let by_high = argsort(&ordered_high, self.kept.unwrap_or(shape[axis]))?;
        let indices = op.temporary(Storage::U32, by_high.shape())?;
        pick(&by_low, &by_high, &indices)?;
        outputs.values.map_or(Ok(()), |values| pick(x, &indices, values))?;
        outputs.indices.map_or(Ok(()), |out| copy_into(op, &indices, out))
    }
}
