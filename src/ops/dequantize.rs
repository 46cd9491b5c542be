//! Weights as a tensor of floats.

use std::{marker::PhantomData, ops::Range};

use super::{
    Float, Weights,
    call::{Call, MAX_ELEMENTS, room},
    copy::{contiguous, copy_into, fill_with, write_as},
    dyn_tensor::DynTensor,
    indexing::Selection,
    kernel::{Source, workgroup_size},
    layout::{Dims, replaced},
    op::Op,
    storage::Storage,
    weights::{NameWith, UNIT},
};
use crate::{
    Tensor,
    error::{Result, ensure},
};

const WORKGROUP: usize = 256;

/// Weights as floats, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Dequantize<'a, T: Float> {
    weights: &'a Weights,
    rows: Option<&'a DynTensor>,
    result: PhantomData<T>,
}

/// The values of `weights`, which are computed in `f32` and then rounded to `T`.
pub fn dequantize<T: Float>(weights: &Weights) -> Dequantize<'_, T> {
    Dequantize { weights, rows: None, result: PhantomData }
}

runnable!(Dequantize<Float>);

impl<'a, T: Float> Dequantize<'a, T> {
    /// Takes only these rows, as [`gather`](super::gather) does. That is an embedding.
    #[doc(alias("embedding", "get_rows"))]
    pub fn rows(self, rows: &'a Tensor<u32>) -> Self {
        Self { rows: Some(rows.untyped()), ..self }
    }

    fn name(&self) -> NameWith<'a> {
        NameWith("dequantize", self.weights)
    }

    fn inputs(&self) -> [Option<&DynTensor>; 2] {
        [self.name().input(), self.rows]
    }

    fn shape(&self) -> Result<Dims> {
        let all = self.weights.shape();
        Ok(replaced(&all, 0, self.rows.map_or(&all[..1], DynTensor::shape)))
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        self.inputs().into_iter().flatten().try_for_each(|input| out.check_apart(input))?;
        let (weights, [all_rows, columns]) = (self.weights, self.weights.shape());
        if out.is_empty() {
            return Ok(());
        }
        let gathers = |indices, out: &DynTensor| {
            Selection { indices, axis: 0, by_element: false }.gather(op, &weights.data, out)
        };
        let shape = [out.layout.len() / columns, columns];
        let is_readable = weights.format().is_some() && all_rows > 0;
        match self.rows {
            None if weights.quantization().is_none() => copy_into(op, &weights.data, out),
            None => dequantize_into(op, weights, RowSelection::Range(0..all_rows), out),
            Some(_) if all_rows == 0 => fill_with(op, 0, out),
            Some(indices) if !is_readable => {
                write_as(op, weights.data.storage, out, |out| gathers(indices, out))
            }
            Some(indices) => {
                let indices = contiguous(op, indices)?.reshape(&shape[..1])?;
                let Ok(rows) = out.reshape(&shape) else {
                    let dense = op.temporary(out.storage, &shape)?;
                    dequantize_into(op, weights, RowSelection::Indices(&indices), &dense)?;
                    return copy_into(op, &dense.reshape(out.shape())?, out);
                };
                dequantize_into(op, weights, RowSelection::Indices(&indices), &rows)
            }
        }
    }
}

/// Which rows of some weights to take.
#[derive(Clone)]
pub(super) enum RowSelection<'a> {
    Range(Range<usize>),
    /// The same, once this tensor has been computed. A graph would otherwise dequantise the weights
    /// of all its layers at once, and hold them all.
    RangeAfter(Range<usize>, &'a DynTensor),
    /// A contiguous vector.
    Indices(&'a DynTensor),
}

/// `weights` have a format, and `out` is a matrix.
pub(super) fn dequantize_into(
    op: &Op,
    weights: &Weights,
    selection: RowSelection,
    out: &DynTensor,
) -> Result<()> {
    let ([all_rows, columns], rows) = (weights.shape(), out.shape()[0]);
    let Some(format) = weights.format().filter(|_| !out.is_empty()) else { return Ok(()) };
    if out.layout.stride(1) != 1 || out.storage == Storage::F64 {
        let storage = if out.storage == Storage::F64 { Storage::F32 } else { out.storage };
        let dense = op.temporary(storage, out.shape())?;
        dequantize_into(op, weights, selection, &dense)?;
        return copy_into(op, &dense, out);
    }
    let (pitch, room) = (out.layout.stride(0), room(op, out.storage).min(MAX_ELEMENTS));
    let slab = weights.bindable_rows(op, format);
    ensure!(
        slab > 0 && columns <= room,
        LimitExceeded,
        "a row of `{op}` is more than {} can bind (maxStorageBufferRange)",
        op.device().name()
    );
    let workgroup = workgroup_size(op.device().limits(), WORKGROUP);
    let dispatch = |written: Range<usize>, bound: Range<usize>| {
        let out = out.slice(0, written.clone())?;
        let mut call: Call = Call::without_walk(op, Source::Dequantize);
        let indices_origin = match selection {
            RowSelection::Range(_) => 0,
            RowSelection::RangeAfter(_, earlier) => call.wait_for(0, earlier).map(|()| 0)?,
            RowSelection::Indices(it) => {
                call.bind(0, it, it.layout.offset + written.start, written.len())?
            }
        };
        let origins = [
            indices_origin,
            weights.bind(&mut call, 1, format, bound.clone())?,
            call.bind_octets(2, &out)?,
        ];
        (format.specialize(&mut call))
            .constant("WORKGROUP", workgroup)
            .constant("GATHERS", matches!(selection, RowSelection::Indices(_)));
        let units = columns / UNIT;
        let sizes = [format.pitch, pitch, units, written.len(), bound.start, bound.len(), all_rows];
        call.run((written.len() * units).div_ceil(workgroup), &[&origins[..], &sizes].concat())
    };

    let most = (room - columns) / pitch.max(1) + 1;
    match &selection {
        RowSelection::Range(all) | RowSelection::RangeAfter(all, _) => chunks(rows, most.min(slab))
            .try_for_each(|it| dispatch(it.clone(), all.start + it.start..all.start + it.end)),
        RowSelection::Indices(_) => chunks(rows, most).try_for_each(|written| {
            chunks(all_rows, slab).try_for_each(|bound| dispatch(written.clone(), bound))
        }),
    }
}

/// `0..len` in ranges of at most `most`.
pub(super) fn chunks(len: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(most).map(move |start| start..len.min(start.saturating_add(most)))
}
