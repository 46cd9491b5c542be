//! The mean and variance of rows, by two passes, so that a large mean costs no digits.

use super::{
    kernel::{Kind, Pass},
    rows::{Reduction, bindable_length, reduce_rows},
};
use crate::{
    Result,
    ops::{
        dyn_tensor::DynTensor,
        formula::{Builder, Term},
        op::Op,
        storage::Storage,
    },
};

/// Of each row, in the type in which it is computed. Each tensor keeps the last axis, with size 1.
pub(in crate::ops) struct Moments {
    /// The mean, but for its rounding.
    centres: DynTensor,
    /// The sums of the squared and of the plain distances from that.
    squares: DynTensor,
    distances: DynTensor,
    length: usize,
}

impl Moments {
    /// Along the last axis of `x`, which holds floats and is not empty.
    pub fn of(op: &Op, x: &DynTensor) -> Result<Self> {
        let (axis, wide) = (x.rank() - 1, x.storage.widened());
        let (shape, length) = (&x.shape()[..axis], x.shape()[axis]);
        let centres = op.temporary(wide, shape)?;
        reduce_rows(op, Reduction::Sum { divisor: length as f64 }, x, &centres)?;
        let pairs = op.temporary(wide, &[shape, &[2]].concat())?;
        let (squares, distances) = (pairs.select(axis, 0)?, pairs.select(axis, 1)?);
        if wide == Storage::F32 && length <= bindable_length(op, x) {
            Pass::new(Kind::Moments, 1.0, Some(&centres)).record(op, x, &squares)?;
        } else {
            let terms = Builder::default();
            let distance = terms.read(x).cast(wide) - terms.read(&centres.with_unit_axis(axis));
            for (term, sums) in [(distance * distance, &squares), (distance, &distances)] {
                reduce_rows(op, Reduction::SUM, &term.evaluate(op, x.shape())?, sums)?;
            }
        }
        let [centres, squares, distances] =
            [centres, squares, distances].map(|it| it.with_unit_axis(axis));
        Ok(Self { centres, squares, distances, length })
    }

    /// What the centre lacks of the mean.
    fn drift<'b>(&self, terms: &'b Builder) -> Term<'b> {
        terms.read(&self.distances) * terms.number(self.centres.storage, 1.0 / self.length as f64)
    }

    /// `value`, less the mean of its row.
    pub fn centred<'b>(&self, terms: &'b Builder, value: Term<'b>) -> Term<'b> {
        value - terms.read(&self.centres) - self.drift(terms)
    }

    pub fn variance<'b>(&self, terms: &'b Builder, correction: usize) -> Term<'b> {
        let wide = self.centres.storage;
        let squares = terms.read(&self.squares) - terms.read(&self.distances) * self.drift(terms);
        let count = terms.number(wide, self.length.saturating_sub(correction) as f64);
        squares.max(terms.zero(wide)) / count
    }
}
