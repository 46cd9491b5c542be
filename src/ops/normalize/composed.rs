//! Softmax and the norms in `f64`, made of reductions and formulas.

use super::{Normalization, Normalize};
use crate::{
    Result,
    ops::{
        dyn_tensor::DynTensor,
        formula::{Builder, Function, Term},
        op::Op,
        reduce::{Moments, Reduction, reduce_rows},
        storage::Storage::F64,
    },
};

/// Works along the last axis.
pub(super) fn record(
    op: &Op,
    normalize: &Normalize,
    x: &DynTensor,
    addend: Option<&DynTensor>,
    out: &DynTensor,
) -> Result<()> {
    let (terms, axis) = (Builder::default(), x.rank() - 1);
    let number = |value: f32| terms.number(F64, value.into());
    let addend = addend.map(|addend| terms.read(addend).cast(F64));
    // Masks and hidden rows bring infinities that do not reach the result.
    let inner = &op.unchecked();
    let reduced = |reduction, rows: &DynTensor| -> Result<Term> {
        let results = op.temporary(F64, &x.shape()[..axis])?;
        reduce_rows(inner, reduction, rows, &results)?;
        Ok(terms.read(&results.with_unit_axis(axis)))
    };
    let value = terms.read(x);
    let (centred, spread) = match normalize.kind {
        Normalization::Softmax => {
            let logit = addend.into_iter().fold(value * number(normalize.scale), |a, b| a + b);
            let rows = logit.evaluate(inner, x.shape())?;
            let peak = reduced(Reduction::Max, &rows)?.max(terms.number(F64, f64::MIN));
            (terms.read(&rows) - peak).apply(Function::Exp).store(inner, &rows)?;
            // Only a hidden row has a sum below 1.
            let sum = reduced(Reduction::SUM, &rows)?.max(number(1.0));
            return (terms.read(&rows) / sum).store(op, out);
        }
        Normalization::LayerNorm => {
            let moments = Moments::of(op, x)?;
            (moments.centred(&terms, value), moments.variance(&terms, 0))
        }
        Normalization::RmsNorm => {
            let mean = Reduction::Sum { divisor: x.shape()[axis] as f64 };
            (value, reduced(mean, &(value * value).evaluate(op, x.shape())?)?)
        }
    };
    let normed = centred / (spread + number(normalize.epsilon)).apply(Function::Sqrt);
    let weight = normalize.weight.map(|weight| terms.read(weight).cast(F64));
    let weighted = weight.into_iter().fold(normed, |a, b| a * b);
    addend.into_iter().fold(weighted, |a, b| a + b).store(op, out)
}
