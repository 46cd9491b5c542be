//! Reduces rows of any type and length, by whichever kernel can.

use super::kernel::{Kind, Pass};
use crate::{
    Feature, Result,
    ops::{
        call::{check_length, room},
        copy::{as_type, without_bytes, write_as},
        dyn_tensor::DynTensor,
        formula::{Builder, Function},
        op::Op,
        scan::{Operator, fold},
        storage::Storage,
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::ops) enum Reduction {
    /// Only floats may have another divisor than 1.
    Sum {
        divisor: f64,
    },
    Product,
    Min,
    Max,
    Argmin,
    Argmax,
}

impl Reduction {
    pub const SUM: Self = Self::Sum { divisor: 1.0 };

    pub(super) fn finds_place(self) -> bool {
        matches!(self, Self::Argmin | Self::Argmax)
    }
}

/// The elements of a row of `x` that one dispatch can bind.
pub(super) fn bindable_length(op: &Op, x: &DynTensor) -> usize {
    match x.layout.stride(x.rank() - 1) {
        0 => usize::MAX,
        stride => room(op, x.storage).div_ceil(stride),
    }
}

/// Reduces along the last axis of `x`, which is not empty. `out` has the other axes.
pub(in crate::ops) fn reduce_rows(
    op: &Op,
    reduction: Reduction,
    x: &DynTensor,
    out: &DynTensor,
) -> Result<()> {
    let length = x.shape()[out.rank()];
    check_length(length)?;
    let (fits, is_long) = (length <= bindable_length(op, x), x.storage.size() == 8);
    let (kind, operator, divisor) = match reduction {
        Reduction::Argmin if is_long || !fits => return find_place(op, Reduction::Min, x, out),
        Reduction::Argmax if is_long || !fits => return find_place(op, Reduction::Max, x, out),
        _ if !fits => return in_slabs(op, reduction, x, out),
        Reduction::Sum { divisor } => (Some(Kind::Sum), Operator::Sum, divisor),
        Reduction::Product => (None, Operator::Product, 1.0),
        Reduction::Min => (Some(Kind::Min), Operator::Min, 1.0),
        Reduction::Max => (Some(Kind::Max), Operator::Max, 1.0),
        Reduction::Argmin => (Some(Kind::Argmin), Operator::Min, 1.0),
        Reduction::Argmax => (Some(Kind::Argmax), Operator::Max, 1.0),
    };
    let kind = kind.filter(|_| !is_long);
    let takes_bytes = kind.is_some() && op.device().has(Feature::StorageBuffer8BitAccess);
    if x.storage.size() == 1 && !takes_bytes {
        return reduce_rows(op, reduction, &as_type(op, x, x.storage.widened())?, out);
    }
    write_as(op, if takes_bytes { out.storage } else { without_bytes(out.storage) }, out, |out| {
        if let Some(kind) = kind {
            return Pass::new(kind, divisor as f32, None).record(op, x, out);
        }
        fold(op, operator, x, out)?;
        if divisor == 1.0 {
            return Ok(());
        }
        let terms = Builder::default();
        (terms.read(out) / terms.number(out.storage, divisor)).store(op, out)
    })
}

/// For rows that span more than a binding.
fn in_slabs(op: &Op, reduction: Reduction, x: &DynTensor, out: &DynTensor) -> Result<()> {
    let (axis, length) = (out.rank(), x.shape()[out.rank()]);
    // Half of a binding is left for the other axes, and a power of two keeps the slabs aligned.
    let slab = 1 << (bindable_length(op, x) / 2).max(1).ilog2();
    let stages = Stages::new(op, reduction, x, &[out.shape(), &[length.div_ceil(slab)]].concat())?;
    for (index, start) in (0..length).step_by(slab).enumerate() {
        let rows = x.slice(axis, start..length.min(start + slab))?;
        stages.first(op, &rows, &stages.partial.select(axis, index)?)?;
    }
    stages.second(op, out)
}

/// A reduction of parts of each row, and then of their results. It does not find places.
pub(super) struct Stages {
    reduction: Reduction,
    /// Whether a result is the kernel's pair, from which a sum recovers that overflowed on the way.
    has_pairs: bool,
    pub partial: DynTensor,
}

impl Stages {
    /// `shape` is that of the result, and then the axes along which the parts lie.
    pub fn new(op: &Op, reduction: Reduction, x: &DynTensor, shape: &[usize]) -> Result<Self> {
        let wide = x.storage.widened();
        let has_pairs = matches!(reduction, Reduction::Sum { .. }) && wide == Storage::F32;
        let words = op.temporary(wide, &[shape, &[1 + usize::from(has_pairs)]].concat())?;
        Ok(Self { reduction, has_pairs, partial: words.select(shape.len(), 0)? })
    }

    /// `rows` fit a binding, and `results` is part of `partial`.
    pub fn first(&self, op: &Op, rows: &DynTensor, results: &DynTensor) -> Result<()> {
        if self.has_pairs {
            let mut pass = Pass::new(Kind::Sum, 1.0, None);
            pass.writes_pairs = true;
            return pass.record(op, rows, results);
        }
        let is_sum = matches!(self.reduction, Reduction::Sum { .. });
        reduce_rows(op, if is_sum { Reduction::SUM } else { self.reduction }, rows, results)
    }

    pub fn second(&self, op: &Op, out: &DynTensor) -> Result<()> {
        let parts = self.partial.layout.len() / out.layout.len();
        let rows = self.partial.reshape(&[out.shape(), &[parts]].concat())?;
        let (true, Reduction::Sum { divisor }) = (self.has_pairs, self.reduction) else {
            return reduce_rows(op, self.reduction, &rows, out);
        };
        let mut pass = Pass::new(Kind::Sum, divisor as f32, None);
        pass.reads_pairs = true;
        pass.record(op, &rows, out)
    }
}

/// The least index at which a row has its `extreme`, which may be NaN.
fn find_place(op: &Op, extreme: Reduction, x: &DynTensor, out: &DynTensor) -> Result<()> {
    let (axis, terms) = (out.rank(), Builder::default());
    let extremes = op.temporary(x.storage, out.shape())?;
    reduce_rows(&op.unchecked(), extreme, x, &extremes)?;
    let (value, extreme) = (terms.read(x), terms.read(&extremes.with_unit_axis(axis)));
    let is_it = value.with(Function::Eq, extreme) | value.with(Function::Ne, value);
    let places = is_it.select(terms.coordinate(x.shape(), axis), terms.literal(u32::MAX));
    reduce_rows(op, Reduction::Min, &places.evaluate(op, x.shape())?, out)
}
