//! Prefix sums.

use super::{
    Element,
    call::{Call, Item, check_length, for_each_piece},
    dyn_tensor::DynTensor,
    elementwise::fill_with,
    kernel::{Source, takes_largest_tiles, workgroup_size},
    layout::Dims,
    op::Op,
    storage::Storage,
    walk::{FIRST, MAX_AXES, RESULT, SECOND, Walk},
};
use crate::{Result, Tensor};

const WORKGROUP: usize = 128;
const MIN_WORKGROUP: usize = 32;
/// The quads that one invocation holds, at most. Large tiles spread the cost of looking back, but
/// eight quads already spill on AMD's older GPUs.
const MOST_QUADS: usize = 16;
const QUADS: usize = 4;
/// How many earlier tiles a workgroup inspects in one step of the look-back.
const WINDOW: usize = 64;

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
        out.check_apart(x)?;
        if out.is_empty() { Ok(()) } else { record(op, x, axis, self.exclusive, out) }
    }
}

fn record(op: &Op, x: &DynTensor, axis: usize, exclusive: bool, out: &DynTensor) -> Result<()> {
    let (walk, row) = Walk::rows(out.shape(), [Some(&x.layout), None, Some(&out.layout)], axis);
    let needed = row.size.div_ceil(4).next_power_of_two();
    let limits = op.ctx.physical_device().limits();
    let workgroup = workgroup_size(limits, needed.clamp(MIN_WORKGROUP, WORKGROUP));
    let max_quads = if takes_largest_tiles(op.ctx.physical_device()) { MOST_QUADS } else { QUADS };
    let quads = needed.div_ceil(workgroup).min(max_quads);
    let tiles = row.size.div_ceil(workgroup * quads * 4);

    let tensors = [Some(x), None, Some(out)];
    let item = Item { noun: "row", spans: row.spans() };
    for_each_piece(op, walk, tensors, item, MAX_AXES, |piece| {
        let groups = piece.count() * tiles;
        let statuses;
        let mut call = Call::new(op, Source::Scan, piece, tensors, item.spans)?;
        for tensor in [FIRST, RESULT] {
            call.set_aligned(tensor, call.has_quads(tensor, &row, 0));
        }
        if tiles > 1 {
            // The ticket counter, and two words for each tile's status.
            statuses = DynTensor::uninit(op.ctx, Storage::U32, &[1 + 2 * groups])?;
            fill_with(op, 0, &statuses)?;
            call.bind_scratch(SECOND, &statuses);
        }
        call.constant("WORKGROUP", workgroup)
            .constant("QUADS", quads)
            .constant("WINDOW", WINDOW.min(workgroup))
            .constant("EXCLUSIVE", exclusive)
            .constant("CHAINED", tiles > 1);
        call.run(groups, &[row.size, row.strides[FIRST], row.strides[RESULT]])
    })
}
