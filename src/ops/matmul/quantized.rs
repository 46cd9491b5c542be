//! The product with quantised weights, which the kernel turns into `f16` as it goes.

use super::{
    Epilogue, MatmulPath, Product, VECTOR, dispatch::Dispatches, operand::Matrices,
    product::as_one_matrix, units::Units,
};
use crate::{
    Result,
    ops::{
        Weights, call::room, dequantize::chunks, dyn_tensor::DynTensor, op::Op, storage::Storage,
    },
};

/// So many rows of weights are a multiple of any load's bytes, and whole tiles.
const ROW_MULTIPLE: usize = 256;
/// Each tile of rows converts the weights again. From the second on, a copy in `f16` is faster.
const MOST_ROWS: usize = 128;

impl Product {
    /// `x` times the transpose of `weights`. Returns `false`, having done nothing, unless that
    /// kernel suits the device and the operands.
    pub(in crate::ops) fn record_quantized(
        &self,
        op: &Op,
        x: &DynTensor,
        weights: &Weights,
        epilogue: &Epilogue,
        out: &DynTensor,
    ) -> Result<bool> {
        let units = Units::of(op, [x.storage, Storage::F16]);
        let is_wanted = match self.path {
            Some(path) => path == MatmulPath::DirectMatrices && units.subgroup.is_some(),
            None => units.has_measured_tiles() && x.layout.len() <= MOST_ROWS * weights.shape()[1],
        };
        let (true, Some(format), Some((x, epilogue, out))) =
            (is_wanted, weights.format(), as_one_matrix(x, epilogue, out))
        else {
            return Ok(false);
        };
        let ([outputs, inputs], bindable) = (weights.shape(), weights.bindable_rows(op, format));
        let slab = if bindable >= outputs { outputs } else { bindable - bindable % ROW_MULTIPLE };
        let mut tensors = [&x, &out].into_iter().chain(&epilogue.bias).chain(&epilogue.residual);
        let fits = slab > 0 && tensors.all(|it| it.layout.span() <= room(op, it.storage));
        let (true, Some(a), Some(result)) = (
            fits && epilogue.fuses_with_floats(op, &out),
            Matrices::along(&x, true).filter(|a| a.has_vectors(VECTOR)),
            Matrices::along(&out, true),
        ) else {
            return Ok(false);
        };

        let direct = Self { path: Some(MatmulPath::DirectMatrices), tunes: false };
        for rows in chunks(outputs, slab) {
            let first_word = weights.data.select(0, rows.start * format.pitch / 4)?;
            let b = Matrices::of_blocks(first_word, format, [rows.len(), inputs]);
            let batch = out.select(0, 0)?.select(0, rows.start)?;
            let result = Matrices { batch, line_length: rows.len(), ..result.clone() };
            let matrices = [&a, &b, &result];
            let plan = direct.choose(op, matrices)?;
            let epilogue = epilogue.slice(2, 1, rows)?;
            Dispatches::record(op, plan, matrices, &epilogue)?;
        }
        Ok(true)
    }
}
