//! Brings a product into the form that its kernel wants, and dispatches it.

use super::{
    MatmulPath,
    operand::Matrices,
    plan::{Method, Problem, Tiling, VECTOR, choose},
    units::Units,
};
use crate::{
    Context, Result,
    ops::{
        Activation,
        element::Storage,
        elementwise::{contiguous, copy_into, fill_with},
        function::Function,
        launch::{Launch, check_length, split},
        view::View,
        walk::{MAX_AXES, Walk},
    },
};

pub(super) struct Product<'a> {
    pub bias: Option<&'a View>,
    pub activation: Option<Activation>,
    pub path: Option<MatmulPath>,
}

impl Product<'_> {
    pub fn record(&self, ctx: &Context, mut a: View, mut b: View, out: &View) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        if a.is_empty() {
            (a, b) = zero_factors(ctx, a.storage, out.shape())?;
        }
        let (a, out) = as_one_matrix(&a, &b, out).unwrap_or((a, out.clone()));
        let Some(result) = Matrices::along(&out, true) else {
            let dense = View::unwritten(ctx, out.storage, out.shape())?;
            self.record(ctx, a, b, &dense)?;
            return copy_into(ctx, &dense, &out);
        };

        let k = a.shape()[a.layout.rank() - 1];
        check_length(k)?;
        let mut b = Matrices::new(ctx, &b, false)?;
        let (batch, m, n) = (result.batch.layout.len(), result.rows(), result.columns());
        let problem = Problem { batch, m, n, k, b_row_major: b.row_major };
        let tiling = choose(&problem, &Units::of(ctx.physical_device(), a.storage), self.path)?;
        let mut a = Matrices::new(ctx, &a, tiling.path() == MatmulPath::FewRows)?;
        if tiling.uses_matrix_units() {
            pack(ctx, &mut a, &mut b, &tiling)?;
        }
        self.dispatch(ctx, &tiling, [&a, &b, &result])
    }

    fn dispatch(&self, ctx: &Context, tiling: &Tiling, matrices: [&Matrices; 3]) -> Result<()> {
        let [a, b, result] = matrices;
        let (m, n, k) = (result.rows(), result.columns(), a.columns());
        let bias = self.bias.map(|bias| contiguous(ctx, bias)).transpose()?;
        let batch = &result.batch.layout;
        let [a_batch, b_batch] = [a, b].map(|operand| operand.batch.layout.broadcast(&batch.shape));
        let walk = Walk::new(Some(&a_batch?), Some(&b_batch?), batch);
        let (views, spans) = (matrices.map(|m| Some(&m.batch)), matrices.map(Matrices::span));
        let activation = self.activation.map_or(Function::Identity, Activation::function) as u32;

        for piece in split(ctx, walk, views, spans, MAX_AXES)? {
            let mut launch = Launch::new(ctx, &piece, views, spans)?;
            let bias_quads = n.is_multiple_of(4) && tiling.path() != MatmulPath::WorkgroupMatrices;
            let bias_origin = launch.bind_vector(bias.as_ref(), bias_quads)?;
            launch
                .constant("WORKGROUP", tiling.workgroup)
                .constant("TILE_M", tiling.m)
                .constant("TILE_N", tiling.n)
                .constant("TILE_K", tiling.k)
                .constant("WHOLE_STEPS", k.is_multiple_of(tiling.k))
                .constant("A_ALONG_K", a.row_major)
                .constant("B_ALONG_K", !b.row_major)
                .constant("HAS_BIAS", bias.is_some())
                .constant("ACTIVATION", activation);
            let shader = specialize(&mut launch, tiling, matrices);
            let groups = piece.count() * m.div_ceil(tiling.m) * n.div_ceil(tiling.n);
            launch.run(&shader, groups, |dispatch| {
                dispatch
                    .push("strides", matrices.map(|matrices| matrices.pitch))
                    .push("k", k)
                    .push("size", [m, n])
                    .push("outer", [a.rows(), b.columns()])
                    .push("bias_origin", bias_origin);
            })?;
        }
        Ok(())
    }
}

/// Sets the constants that are the method's own, and returns its shader's name.
fn specialize(launch: &mut Launch, tiling: &Tiling, matrices: [&Matrices; 3]) -> String {
    let [a, b, result] = matrices;
    let element = if a.batch.storage == Storage::Bf16 { "bf16" } else { "f16" };
    if !matches!(tiling.method, Method::Workgroup { .. }) {
        for (slot, matrices) in matrices.into_iter().enumerate() {
            launch.set_aligned(slot, matrices.has_vectors(4));
        }
    }
    match tiling.method {
        Method::FewRows { lanes } => {
            launch.constant("LANES", lanes).constant("INTERLEAVED", b.row_major);
            launch.variant("matmul_rows")
        }
        Method::Registers { quads: [m, n], stages, unroll } => {
            launch.constant("QUADS_M", m).constant("QUADS_N", n).constant("STAGES", stages);
            launch.constant("UNROLL", unroll).variant("matmul_tiled")
        }
        Method::Subgroup { grid: [m, n], fragment, required_size } => {
            launch.constant("SUBGROUPS_M", m).constant("SUBGROUPS_N", n);
            launch.constant("FRAGMENT", fragment).require_subgroup_size(required_size);
            format!("ops/matmul_subgroup_{element}")
        }
        Method::Workgroup { unroll } => {
            let whole_tiles = a.rows().is_multiple_of(tiling.m)
                && b.columns().is_multiple_of(tiling.n)
                && a.columns().is_multiple_of(tiling.k * unroll);
            launch.constant("UNROLL", unroll).constant("WHOLE_TILES", whole_tiles);
            let store_tile = result.has_vectors(VECTOR) && result.batch.storage != Storage::Bf16;
            launch.constant("STORE_TILE", store_tile);
            format!("ops/matmul_workgroup_{element}")
        }
    }
}

/// A product over no terms is that of a column and a row of zeros.
fn zero_factors(ctx: &Context, storage: Storage, result: &[usize]) -> Result<(View, View)> {
    let zero = View::unwritten(ctx, storage, &[])?;
    fill_with(ctx, 0, &zero)?;
    let (m, n) = (result[result.len() - 2], result[result.len() - 1]);
    Ok((zero.broadcast(&[m, 1])?, zero.broadcast(&[1, n])?))
}

/// A batch that shares one `b` is one taller product, where the strides allow: it fills more
/// tiles. Past this many elements it stays a batch, which can be split to fit any device.
const MAX_MERGED: usize = 1 << 24;

fn as_one_matrix(a: &View, b: &View, out: &View) -> Option<(View, View)> {
    let merge = |view: &View| {
        let columns = *view.shape().last()?;
        let merged = view.layout.reshape(&[view.layout.len() / columns, columns]).ok()?;
        (merged.span() <= MAX_MERGED).then(|| view.with(merged))
    };
    let is_batch = b.layout.rank() == 2 && a.layout.rank() > 2;
    is_batch.then(|| merge(a).zip(merge(out)))?
}

/// Replaces operands that the matrix units cannot load by copies that are whole tiles.
fn pack(ctx: &Context, a: &mut Matrices, b: &mut Matrices, tiling: &Tiling) -> Result<()> {
    let k = a.columns();
    let ragged = |operand: &Matrices| !operand.has_vectors(VECTOR);
    // Both must agree on k, so both are packed if it grows.
    let grows = !k.is_multiple_of(VECTOR) && (ragged(a) || ragged(b));
    let k = if grows { k.next_multiple_of(tiling.k) } else { k };
    if grows || ragged(a) {
        *a = a.packed(ctx, a.rows().next_multiple_of(tiling.m), k)?;
    }
    if grows || ragged(b) {
        *b = b.packed(ctx, k, b.columns().next_multiple_of(tiling.n))?;
    }
    Ok(())
}
