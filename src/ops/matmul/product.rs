//! Brings a product into the form that its kernel wants, and into sizes that the device can bind.

use super::{
    MatmulPath,
    dispatch::Dispatches,
    epilogue::Epilogue,
    operand::{Matrices, Windows},
    plan::Plan,
    subject::Subject,
    tiling::{Tiling, VECTOR},
};
use crate::{
    Result,
    error::ensure,
    ops::{
        call::{check_length, room},
        copy::{copy_into, fill_with},
        dyn_tensor::DynTensor,
        kernel::CPU_STEPS,
        op::Op,
        storage::Storage,
    },
};

pub(in crate::ops) struct Product {
    pub path: Option<MatmulPath>,
    /// Whether to time its plans first.
    pub tunes: bool,
}

/// One of a product's three sizes.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    M,
    N,
    K,
}

impl Product {
    /// If either operand is `f64`, both are.
    pub fn record(
        &self,
        op: &Op,
        mut a: DynTensor,
        mut b: DynTensor,
        epilogue: &Epilogue,
        out: &DynTensor,
    ) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        if a.is_empty() {
            (a, b) = zero_factors(op, a.storage, out.shape())?;
        }
        let shares_b = b.rank() == 2 && a.rank() > 2;
        if shares_b && let Some((a, epilogue, out)) = as_one_matrix(&a, epilogue, out) {
            return self.record(op, a, b, &epilogue, &out);
        }
        let Some(result) = Matrices::along(out, true) else {
            let dense = op.temporary(out.storage, out.shape())?;
            self.record(op, a, b, epilogue, &dense)?;
            return copy_into(op, &dense, out);
        };

        check_length(a.shape()[a.rank() - 1])?;
        let (a, b) = (Matrices::new(op, &a, false)?, Matrices::new(op, &b, false)?);
        let plan = self.choose(op, [&a, &b, &result])?;
        if !epilogue.fuses(op, &plan.tiling, out) {
            return in_two_dispatches(op, a.batch.storage, epilogue, out, |sums| {
                self.record(op, a.view(), b.view(), &Epilogue::default(), sums)
            });
        }
        match side_to_cut(op, plan, [&a, &b, &result], epilogue) {
            Some(Side::K) => self.cut_sums(op, [a.view(), b.view()], epilogue, out),
            Some(side) => self.cut_result(op, side, [a.view(), b.view()], epilogue, out),
            None => self.run(op, plan, [&a, &b, &result], epilogue),
        }
    }

    /// For a convolution, with a matrix for each group. `firsts` is where the windows of each
    /// start. `out` is dense but for the groups, the bias has every group's columns, and both fit a
    /// binding.
    pub fn record_windows(
        &self,
        op: &Op,
        firsts: DynTensor,
        windows: Windows,
        b: &DynTensor,
        epilogue: &Epilogue,
        out: &DynTensor,
    ) -> Result<()> {
        let a = Matrices::of_windows(firsts.clone(), windows);
        let (weights, result) = (Matrices::new(op, b, false)?, Matrices::new(op, out, true)?);
        let plan = self.choose(op, [&a, &weights, &result])?;
        ensure!(
            side_to_cut(op, plan, [&a, &weights, &result], epilogue).is_none(),
            LimitExceeded,
            "`{op}` is too large for {}: a group's weights, and the lines under a window, must each \
             fit one binding (maxStorageBufferRange); work on slices",
            op.device().name()
        );
        // A walk that is divided among bindings would lose its place in the bias.
        let is_whole = [&a, &weights, &result]
            .into_iter()
            .all(|it| it.batch.layout.span() - 1 + it.span() <= room(op, it.batch.storage));
        if epilogue.fuses(op, &plan.tiling, out) && (is_whole || epilogue.bias.is_none()) {
            return self.run(op, plan, [&a, &weights, &result], epilogue);
        }
        let by_group = |bias: &DynTensor| bias.reshape(&[out.shape()[0], 1, out.shape()[2]]);
        let bias = epilogue.bias.as_ref().map(by_group).transpose()?;
        in_two_dispatches(op, b.storage, &Epilogue { bias, ..epilogue.clone() }, out, |sums| {
            self.record_windows(op, firsts, windows, b, &Epilogue::default(), sums)
        })
    }

    /// The plan that was tuned for such a product, or else the one that the model finds fastest.
    pub(super) fn choose(&self, op: &Op, matrices: [&Matrices; 3]) -> Result<Plan> {
        let subject = Subject::of(matrices, self.path);
        op.ctx.adapter().choices().get(subject.key(), || Ok(subject.plans(op)?[0].0))
    }

    fn run(
        &self,
        op: &Op,
        plan: Plan,
        matrices: [&Matrices; 3],
        epilogue: &Epilogue,
    ) -> Result<()> {
        // A residual may be the output, which tuning overwrites, and the choice does not depend on
        // it.
        let for_tuning = self.tunes.then(|| Epilogue { residual: None, ..epilogue.clone() });
        let epilogue = for_tuning.as_ref().unwrap_or(epilogue);
        let run = |op: &Op, plan: Plan| {
            let [a, b] = for_kernel(op, &plan.tiling, [matrices[0], matrices[1]])?;
            Dispatches::record(op, plan, [&a, &b, matrices[2]], epilogue)
        };
        run(op, plan)?;
        if !self.tunes {
            return Ok(());
        }
        let fits = |plan| side_to_cut(op, plan, matrices, epilogue).is_none();
        Subject::of(matrices, self.path).tune(op, fits, run, &matrices[2].view())
    }

    /// Computes each half of the result's rows or columns on its own.
    fn cut_result(
        &self,
        op: &Op,
        side: Side,
        [a, b]: [DynTensor; 2],
        epilogue: &Epilogue,
        out: &DynTensor,
    ) -> Result<()> {
        let axis = out.rank() - if side == Side::M { 2 } else { 1 };
        halves(out.shape()[axis]).into_iter().try_for_each(|half| {
            let (a, b) = match side {
                Side::M => (a.slice(a.rank() - 2, half.clone())?, b.clone()),
                _ => (a.clone(), b.slice(b.rank() - 1, half.clone())?),
            };
            let epilogue = epilogue.slice(out.rank(), axis, half.clone())?;
            self.record(op, a, b, &epilogue, &out.slice(axis, half)?)
        })
    }

    /// Adds the product over the second half of `k` to that over the first.
    fn cut_sums(
        &self,
        op: &Op,
        [a, b]: [DynTensor; 2],
        epilogue: &Epilogue,
        out: &DynTensor,
    ) -> Result<()> {
        if !epilogue.is_sum() || out.storage != a.storage.widened() {
            return in_two_dispatches(op, a.storage, epilogue, out, |sums| {
                self.record(op, a.clone(), b.clone(), &Epilogue::default(), sums)
            });
        }
        let so_far = Epilogue { residual: Some(out.clone()), ..Epilogue::default() };
        let mut parts = halves(b.shape()[b.rank() - 2]).into_iter().zip([epilogue, &so_far]);
        parts.try_for_each(|(half, epilogue)| {
            let (a, b) = (a.slice(a.rank() - 1, half.clone())?, b.slice(b.rank() - 2, half)?);
            self.record(op, a, b, epilogue, out)
        })
    }
}

/// Has `multiply` write the plain sums for operands of type `operands`, and then finishes them.
fn in_two_dispatches(
    op: &Op,
    operands: Storage,
    epilogue: &Epilogue,
    out: &DynTensor,
    multiply: impl FnOnce(&DynTensor) -> Result<()>,
) -> Result<()> {
    let sums = op.temporary(operands.widened(), out.shape())?;
    multiply(&sums)?;
    epilogue.apply(op, &sums, out)
}

/// A cut at a power of two keeps the second half as well aligned as the first.
fn halves(size: usize) -> [std::ops::Range<usize>; 2] {
    let cut = size.next_power_of_two() / 2;
    [0..cut, cut..size]
}

/// The size to halve, if a matrix or its packed copy would span more than a binding, or if a
/// workgroup would take more steps than a CPU device allows.
fn side_to_cut(op: &Op, plan: Plan, matrices: [&Matrices; 3], epilogue: &Epilogue) -> Option<Side> {
    let [a, b, result] = matrices;
    let k = a.columns();
    let [a_packed, b_packed] = packed_sizes(&plan.tiling, a, b);
    let addends = epilogue.bias.iter().chain(&epilogue.residual).map(|it| it.storage);
    let largest = addends.chain([result.batch.storage]).max_by_key(|storage| storage.size());
    let each = [
        (a, a_packed, a.batch.storage, [Side::M, Side::K]),
        (b, b_packed, b.batch.storage, [Side::K, Side::N]),
        (result, None, largest.unwrap_or(Storage::F32), [Side::M, Side::N]),
    ];
    let too_large = each.into_iter().find_map(|(matrices, packed, storage, [rows, columns])| {
        let room = room(op, storage);
        if matrices.span() > room {
            let cuts_lines = matrices.lines > 1 && matrices.line_length <= room / 2;
            return Some(if cuts_lines == matrices.row_major { rows } else { columns });
        }
        let is_tall = matrices.rows() > matrices.columns();
        let side = if is_tall { rows } else { columns };
        let can_shrink = matrices.lines * matrices.line_length > 1;
        packed.filter(|[height, width]| height * width > room && can_shrink).map(|_| side)
    });
    let too_deep = !op.device().is_gpu() && plan.part_length(k) > CPU_STEPS * plan.tiling.k;
    too_large.or(too_deep.then_some(Side::K))
}

/// A product with `k` = 0 is computed as the product of a column of zeros and a row of zeros.
fn zero_factors(op: &Op, storage: Storage, result: &[usize]) -> Result<(DynTensor, DynTensor)> {
    let zero = op.temporary(storage, &[])?;
    fill_with(op, 0, &zero)?;
    let (m, n) = (result[result.len() - 2], result[result.len() - 1]);
    Ok((zero.broadcast(&[m, 1])?, zero.broadcast(&[1, n])?))
}

/// A batch whose matrices share one `b` is merged into one taller product where the strides allow,
/// because that fills more tiles.
pub(super) fn as_one_matrix(
    a: &DynTensor,
    epilogue: &Epilogue,
    out: &DynTensor,
) -> Option<(DynTensor, Epilogue, DynTensor)> {
    let merge = |view: &DynTensor| {
        let columns = *view.shape().last()?;
        view.reshape(&[view.layout.len() / columns, columns]).ok()
    };
    let residual = match &epilogue.residual {
        Some(residual) => Some(merge(residual)?),
        None => None,
    };
    Some((merge(a)?, Epilogue { residual, ..epilogue.clone() }, merge(out)?))
}

/// The rows and columns of the copy that replaces an operand which the matrix units cannot load.
/// It is whole tiles.
fn packed_sizes(tiling: &Tiling, a: &Matrices, b: &Matrices) -> [Option<[usize; 2]>; 2] {
    let ragged = |operand: &Matrices| tiling.uses_matrix_units() && !operand.has_vectors(VECTOR);
    // Both operands must have the same k, so both are packed if padding increases it.
    let grows = !a.columns().is_multiple_of(VECTOR) && (ragged(a) || ragged(b));
    let k = if grows { a.columns().next_multiple_of(tiling.k) } else { a.columns() };
    [
        (grows || ragged(a)).then(|| [a.rows().next_multiple_of(tiling.m), k]),
        (grows || ragged(b)).then(|| [k, b.columns().next_multiple_of(tiling.n)]),
    ]
}

/// The operands, or copies of them, as the kernel of `tiling` can read them.
fn for_kernel(op: &Op, tiling: &Tiling, [a, b]: [&Matrices; 2]) -> Result<[Matrices; 2]> {
    if tiling.path() == MatmulPath::FewRows && !a.row_major {
        return Ok([Matrices::new(op, &a.view(), true)?, b.clone()]);
    }
    let packed = |operand: &Matrices, size: Option<[usize; 2]>| {
        size.map_or_else(
            || Ok(operand.clone()),
            |[rows, columns]| operand.packed(op, rows, columns),
        )
    };
    let [a_size, b_size] = packed_sizes(tiling, a, b);
    Ok([packed(a, a_size)?, packed(b, b_size)?])
}
