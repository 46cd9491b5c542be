//! Prefix sums, and the other work that their kernels do.

mod look_back;
mod slabs;
mod tiles;

pub(super) use self::tiles::Operator;
use self::tiles::{Mode, Tiles};
use super::{
    Element,
    call::check_length,
    copy::{as_type, without_bytes, write_as},
    dyn_tensor::DynTensor,
    layout::Dims,
    op::Op,
    reduce::refuse_booleans,
};
use crate::{Result, Tensor};

/// A row of up to this many elements would leave most of a workgroup of its own idle.
const SHORT: usize = 512;

/// A prefix sum, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct PrefixSum<'a, T: Element> {
    x: &'a Tensor<T>,
    axis: Option<usize>,
    exclusive: bool,
}

/// The sum of each element and all those before it along the last axis. Integers wrap.
#[doc(alias("cumsum", "scan"))]
pub fn prefix_sum<T: Element>(x: &Tensor<T>) -> PrefixSum<'_, T> {
    PrefixSum { x, axis: None, exclusive: false }
}

runnable!(PrefixSum<Element>);

impl<T: Element> PrefixSum<'_, T> {
    /// Sums along `axis`, in place of the last.
    pub fn axis(self, axis: usize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// Whether to leave each element out of its own sum, so that the first is 0.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    fn name(&self) -> &'static str {
        "prefix_sum"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 1] {
        [Some(self.x.untyped())]
    }

    fn shape(&self) -> Result<Dims> {
        Ok(self.x.shape().into())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        let x = self.x.untyped();
        let axis = self.axis.map_or_else(|| x.layout.last_axis(), Ok)?;
        check_length(x.layout.size(axis)?)?;
        refuse_booleans(x.storage)?;
        out.check_apart(x)?;
        if out.is_empty() {
            return Ok(());
        }
        prefix_sum_into(op, x, axis, self.exclusive, out)
    }
}

/// `x` is not empty.
pub(super) fn prefix_sum_into(
    op: &Op,
    x: &DynTensor,
    axis: usize,
    exclusive: bool,
    out: &DynTensor,
) -> Result<()> {
    let x = as_type(op, x, without_bytes(x.storage))?;
    write_as(op, x.storage, out, |out| {
        let tiles = Tiles { operator: Operator::Sum, axis, keys: None };
        let is_long = x.shape()[axis] > SHORT && x.layout.width(axis) == 1;
        if is_long && x.storage.size() < 8 && !tiles.beats_look_back(op, &x) {
            return look_back::record(op, &x, axis, exclusive, out);
        }
        let mode = if exclusive { Mode::Exclusive } else { Mode::Inclusive };
        if tiles.reads_twice(op, &x) && slabs::record(op, &x, axis, mode, out)? {
            return Ok(());
        }
        tiles.scan(op, &x, mode, out)
    })
}

/// A new tensor of prefix sums along `axis` that start again wherever `keys`, a vector of `u32`,
/// changes. They have the type in which `x` is computed.
pub(super) fn segmented_sums(
    op: &Op,
    x: &DynTensor,
    axis: usize,
    keys: &DynTensor,
) -> Result<DynTensor> {
    let x = as_type(op, x, without_bytes(x.storage))?;
    let sums = op.temporary(x.storage.widened(), x.shape())?;
    Tiles { operator: Operator::Sum, axis, keys: Some(keys) }.scan(
        op,
        &x,
        Mode::Inclusive,
        &sums,
    )?;
    Ok(sums)
}

/// Writes the sum of those before each element of `x`, along its last axis. It is of `u32`.
pub(super) fn offsets_into(op: &Op, x: &DynTensor, out: &DynTensor) -> Result<()> {
    look_back::record(op, x, x.rank() - 1, true, out)
}

/// Combines the elements along the last axis of `x`, which has no bytes, into `out`.
pub(super) fn fold(op: &Op, operator: Operator, x: &DynTensor, out: &DynTensor) -> Result<()> {
    let axis = out.rank();
    Tiles { operator, axis, keys: None }.fold(op, x, &out.with_unit_axis(axis))
}
