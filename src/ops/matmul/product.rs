//! Brings a product into the form that its kernel wants, and dispatches it.

use super::{
    MatmulPath,
    operand::Matrices,
    plan::{Method, Problem, Tiling, VECTOR, choose},
    units::Units,
};
use crate::{
    Result,
    ops::{
        Activation,
        call::{Call, Item, check_length, for_each_piece},
        dyn_tensor::DynTensor,
        elementwise::{contiguous, copy_into, fill_with},
        function::Function,
        kernel::Source,
        op::Op,
        storage::Storage,
        walk::{MAX_AXES, Walk},
    },
};

pub(super) struct Product<'a> {
    pub bias: Option<&'a DynTensor>,
    pub activation: Option<Activation>,
    pub path: Option<MatmulPath>,
}

impl Product<'_> {
    pub fn record(
        &self,
        op: &Op,
        mut a: DynTensor,
        mut b: DynTensor,
        out: &DynTensor,
    ) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        if a.is_empty() {
            (a, b) = zero_factors(op, a.storage, out.shape())?;
        }
        let (a, out) = as_one_matrix(&a, &b, out).unwrap_or((a, out.clone()));
        let Some(result) = Matrices::along(&out, true) else {
            let dense = DynTensor::uninit(op.ctx, out.storage, out.shape())?;
            self.record(op, a, b, &dense)?;
            return copy_into(op, &dense, &out);
        };

        let k = a.shape()[a.layout.rank() - 1];
        check_length(k)?;
        let mut b = Matrices::new(op, &b, false)?;
        let (batch, m, n) = (result.batch.layout.len(), result.rows(), result.columns());
        let problem = Problem { batch, m, n, k, b_row_major: b.row_major };
        let tiling = choose(&problem, &Units::of(op.ctx.physical_device(), a.storage), self.path)?;
        let mut a = Matrices::new(op, &a, tiling.path() == MatmulPath::FewRows)?;
        if tiling.uses_matrix_units() {
            pack(op, &mut a, &mut b, &tiling)?;
        }
        self.dispatch(op, &tiling, [&a, &b, &result])
    }

    fn dispatch(&self, op: &Op, tiling: &Tiling, matrices: [&Matrices; 3]) -> Result<()> {
        let [a, b, result] = matrices;
        let (m, n, k) = (result.rows(), result.columns(), a.columns());
        let bias = self.bias.map(|bias| contiguous(op, bias)).transpose()?;
        let walk = Walk::new(result.batch.shape(), matrices.map(|it| Some(&it.batch.layout)));
        let (tensors, spans) = (matrices.map(|m| Some(&m.batch)), matrices.map(Matrices::span));
        let activation = self.activation.map_or(Function::Identity, Activation::function) as usize;

        for_each_piece(op, walk, tensors, Item { noun: "matrix", spans }, MAX_AXES, |piece| {
            let mut call = Call::new(op, source(tiling.path()), piece, tensors, spans)?;
            let bias_quads = n.is_multiple_of(4) && tiling.path() != MatmulPath::WorkgroupMatrices;
            let bias_origin = call.bind_vector(bias.as_ref(), bias_quads)?;
            call.constant("WORKGROUP", tiling.workgroup)
                .constant("TILE_M", tiling.m)
                .constant("TILE_N", tiling.n)
                .constant("TILE_K", tiling.k)
                .constant("WHOLE_STEPS", k.is_multiple_of(tiling.k))
                .constant("A_ALONG_K", a.row_major)
                .constant("B_ALONG_K", !b.row_major)
                .constant("HAS_BIAS", bias.is_some())
                .constant("ACTIVATION", activation);
            specialize(&mut call, tiling, matrices);
            let groups = piece.count() * m.div_ceil(tiling.m) * n.div_ceil(tiling.n);
            let pitches = matrices.map(|matrices| matrices.pitch);
            call.run(
                groups,
                &[&pitches[..], &[k, m, n, a.rows(), b.columns(), bias_origin]].concat(),
            )
        })
    }
}

fn source(path: MatmulPath) -> Source {
    match path {
        MatmulPath::FewRows => Source::MatmulRows,
        MatmulPath::Registers => Source::MatmulTiled,
        MatmulPath::SubgroupMatrices => Source::MatmulSubgroup,
        MatmulPath::WorkgroupMatrices => Source::MatmulWorkgroup,
    }
}

/// Sets the constants that are the method's own.
fn specialize(call: &mut Call, tiling: &Tiling, matrices: [&Matrices; 3]) {
    let [a, b, result] = matrices;
    if !matches!(tiling.method, Method::Workgroup { .. }) {
        for (slot, matrices) in matrices.into_iter().enumerate() {
            call.set_aligned(slot, matrices.has_vectors(4));
        }
    }
    match tiling.method {
        Method::FewRows { lanes } => {
            call.constant("LANES", lanes).constant("INTERLEAVED", b.row_major);
        }
        Method::Registers { quads: [m, n], stages, unroll } => {
            call.constant("QUADS_M", m).constant("QUADS_N", n).constant("STAGES", stages);
            call.constant("UNROLL", unroll);
        }
        Method::Subgroup { grid: [m, n], fragment, required_size } => {
            call.constant("SUBGROUPS_M", m).constant("SUBGROUPS_N", n);
            call.constant("FRAGMENT", fragment).require_subgroup_size(required_size);
        }
        Method::Workgroup { unroll } => {
            let whole_tiles = a.rows().is_multiple_of(tiling.m)
                && b.columns().is_multiple_of(tiling.n)
                && a.columns().is_multiple_of(tiling.k * unroll);
            call.constant("UNROLL", unroll).constant("WHOLE_TILES", whole_tiles);
            let store_tile = result.has_vectors(VECTOR) && result.batch.storage != Storage::Bf16;
            call.constant("STORE_TILE", store_tile);
        }
    }
}

/// A product with `k` = 0 is computed as the product of a column of zeros and a row of zeros.
fn zero_factors(op: &Op, storage: Storage, result: &[usize]) -> Result<(DynTensor, DynTensor)> {
    let zero = DynTensor::uninit(op.ctx, storage, &[])?;
    fill_with(op, 0, &zero)?;
    let (m, n) = (result[result.len() - 2], result[result.len() - 1]);
    Ok((zero.broadcast(&[m, 1])?, zero.broadcast(&[1, n])?))
}

/// A batch whose matrices share one `b` is merged into one taller product where the strides allow,
/// because that fills more tiles. Above this many elements it stays a batch, which can be split to
/// fit any device.
const MAX_MERGED: usize = 1 << 24;

fn as_one_matrix(a: &DynTensor, b: &DynTensor, out: &DynTensor) -> Option<(DynTensor, DynTensor)> {
    let merge = |view: &DynTensor| {
        let columns = *view.shape().last()?;
        let merged = view.layout.reshape(&[view.layout.len() / columns, columns]).ok()?;
        (merged.span() <= MAX_MERGED).then(|| view.with(merged))
    };
    let is_batch = b.layout.rank() == 2 && a.layout.rank() > 2;
    is_batch.then(|| merge(a).zip(merge(out)))?
}

/// Replaces operands that the matrix units cannot load by copies that are whole tiles.
fn pack(op: &Op, a: &mut Matrices, b: &mut Matrices, tiling: &Tiling) -> Result<()> {
    let k = a.columns();
    let ragged = |operand: &Matrices| !operand.has_vectors(VECTOR);
    // Both operands must have the same k, so both are packed if padding increases it.
    let grows = !k.is_multiple_of(VECTOR) && (ragged(a) || ragged(b));
    let k = if grows { k.next_multiple_of(tiling.k) } else { k };
    if grows || ragged(a) {
        *a = a.packed(op, a.rows().next_multiple_of(tiling.m), k)?;
    }
    if grows || ragged(b) {
        *b = b.packed(op, k, b.columns().next_multiple_of(tiling.n))?;
    }
    Ok(())
}
