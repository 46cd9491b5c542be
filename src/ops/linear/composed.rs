//! A linear layer as several operations, for many rows or where the fused kernel cannot do it.

use super::{Layer, fused::Fused};
use crate::{
    Feature, Result,
    ops::{
        Weights,
        copy::as_type,
        dequantize::{RowSelection, chunks, dequantize_into},
        dyn_tensor::DynTensor,
        formula::Builder,
        indexing::Selection,
        layout::replaced,
        matmul::{Epilogue, Product},
        normalize::rms_norm_into,
        op::Op,
        storage::Storage,
    },
};

/// Quantised weights become floats this many at a time, which bounds the memory for them.
const SLAB_WEIGHTS: usize = 1 << 26;

/// With `places`, `out` is the table that they index.
pub(super) fn record(
    op: &Op,
    layer: &Layer,
    x: &DynTensor,
    out: &DynTensor,
    places: Option<&DynTensor>,
) -> Result<()> {
    let Layer { weights, bias, activation, up, rotary, residual, .. } = *layer;
    let shape = replaced(x.shape(), x.rank() - 1, &[weights.shape()[0]]);
    if let Some(indices) = places {
        let rows = op.temporary(out.storage, &shape)?;
        record(op, layer, x, &rows, None)?;
        return Selection { indices, axis: 0, by_element: false }.scatter(op, &rows, out);
    }

    let x = prepared(op, layer, x, out.storage)?;
    let between = if layer.round_to_f16 { out.storage } else { out.storage.widened() };
    let temporary = || op.temporary(between, &shape);
    let multiply = |weights, epilogue: &Epilogue, out: &DynTensor| {
        multiply(op, layer, &x, weights, epilogue, out)
    };
    let residual = residual.map(|residual| residual.broadcast(&shape)).transpose()?;
    let first = Epilogue { bias: bias.cloned(), activation, residual: None };
    if up.is_none() && rotary.is_none() {
        return multiply(weights, &Epilogue { residual, ..first }, out);
    }
    let mut so_far = temporary()?;
    multiply(weights, &first, &so_far)?;
    if let Some(up) = up {
        let (second, terms, wide) = (temporary()?, Builder::default(), out.storage.widened());
        multiply(up, &Epilogue::default(), &second)?;
        let is_last = rotary.is_none() && residual.is_none();
        let product = terms.read(&so_far).cast(wide) * terms.read(&second).cast(wide);
        product.store(op, if is_last { out } else { &so_far })?;
    }
    if let Some(rotary) = rotary {
        let axis = shape.len() - 1;
        let heads = replaced(&shape, axis, &[shape[axis] / rotary.size(), rotary.size()]);
        let rotated = if residual.is_some() { temporary()? } else { out.clone() };
        rotary.apply(op, &so_far.reshape(&heads)?, &rotated.reshape(&heads)?)?;
        so_far = rotated;
    }
    match residual {
        Some(_) => {
            let sums = as_type(op, &so_far, out.storage.widened())?;
            Epilogue { residual, ..Epilogue::default() }.apply(op, &sums, out)
        }
        None => Ok(()),
    }
}

/// `x` after any norm, in the type in which it is multiplied.
fn prepared(op: &Op, layer: &Layer, x: &DynTensor, result: Storage) -> Result<DynTensor> {
    let (own, is_few) = (layer.weights.data.storage, layer.has_few(op, x));
    let types = [x.storage, own, layer.up.map_or(own, |up| up.data.storage), result];
    let rounds =
        layer.round_to_f16 && !is_few && op.device().has(Feature::StorageBuffer16BitAccess);
    let storage = match x.storage {
        _ if types.contains(&Storage::F64) => Storage::F64,
        _ if rounds && own == Storage::Bf16 => own,
        Storage::F32 if rounds => Storage::F16,
        narrow if layer.norm.is_some() && !rounds && is_few => narrow.widened(),
        same => same,
    };
    let Some((gain, epsilon)) = layer.norm else { return as_type(op, x, storage) };
    let x = as_type(op, x, if storage == Storage::F64 { storage } else { x.storage })?;
    let normed = op.temporary(storage, x.shape())?;
    rms_norm_into(op, &x, gain, epsilon, &normed).map(|()| normed)
}

fn multiply(
    op: &Op,
    layer: &Layer,
    x: &DynTensor,
    weights: &Weights,
    epilogue: &Epilogue,
    out: &DynTensor,
) -> Result<()> {
    if x.rank() == 1 {
        let residual = epilogue.residual.as_ref().map(|it| it.with_unit_axis(0));
        let epilogue = Epilogue { residual, ..epilogue.clone() };
        return multiply(
            op,
            layer,
            &x.with_unit_axis(0),
            weights,
            &epilogue,
            &out.with_unit_axis(0),
        );
    }
    let how = Product { path: layer.path, tunes: false };
    let product = |matrix: &DynTensor, epilogue: &Epilogue, out: &DynTensor| {
        let b = matrix.permute(&[1, 0])?;
        how.record(op, x.clone(), b, epilogue, out)
    };
    let ([outputs, inputs], axis) = (weights.shape(), out.rank() - 1);
    let is_few = layer.has_few(op, x);
    if weights.quantization().is_none() {
        let is_converted =
            x.storage == Storage::F64 || layer.round_to_f16 && x.storage.size() == 2 && !is_few;
        let storage = if is_converted { x.storage } else { weights.data.storage };
        return product(&as_type(op, &weights.data, storage)?, epilogue, out);
    }
    if is_few && x.storage != Storage::F64 {
        let (plain, sums) = (Layer::plain(weights), op.temporary(Storage::F32, out.shape())?);
        if let Some(fused) = Fused::new(op, &plain, x, &sums, None)? {
            fused.record(op)?;
            return epilogue.apply(op, &sums, out);
        }
    }
    if how.record_quantized(op, x, weights, epilogue, out)? {
        return Ok(());
    }
    let slab = (SLAB_WEIGHTS / inputs.max(1)).next_multiple_of(256).clamp(1, outputs);
    let floats = op.temporary(x.storage, &[slab, inputs])?;
    chunks(outputs, slab).try_for_each(|rows| {
        let floats = floats.slice(0, 0..rows.len())?;
        dequantize_into(op, weights, RowSelection::RangeAfter(rows.clone(), x), &floats)?;
        product(&floats, &epilogue.slice(out.rank(), axis, rows.clone())?, &out.slice(axis, rows)?)
    })
}
