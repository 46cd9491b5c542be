//! The dispatches of `scan.comp`, for long rows of 16- and 32-bit types.

use crate::{
    Result,
    ops::{
        call::{Call, Item, for_each_piece},
        copy::fill_with,
        dyn_tensor::DynTensor,
        kernel::{Source, takes_largest_tiles, workgroup_size},
        op::Op,
        storage::Storage,
        walk::{FIRST, MAX_AXES, RESULT, SECOND, Walk},
    },
};

const WORKGROUP: usize = 128;
/// The quads that one invocation holds, at most. Large tiles spread the cost of looking back, but
/// eight quads already spill on AMD's older GPUs.
const MOST_QUADS: usize = 16;
const QUADS: usize = 4;
/// How many earlier tiles a workgroup inspects in one step of the look-back.
const WINDOW: usize = 64;

pub(super) fn record(
    op: &Op,
    x: &DynTensor,
    axis: usize,
    exclusive: bool,
    out: &DynTensor,
) -> Result<()> {
    let (walk, row) = Walk::rows(out.shape(), [Some(&x.layout), None, Some(&out.layout)], axis);
    let needed = row.size.div_ceil(4).next_power_of_two();
    let limits = op.ctx.physical_device().limits();
    let workgroup = workgroup_size(limits, WORKGROUP);
    let max_quads = if takes_largest_tiles(op.ctx.physical_device()) { MOST_QUADS } else { QUADS };
    let quads = needed.div_ceil(workgroup).min(max_quads);
    let tile = workgroup * quads * 4;
    let is_dense = [FIRST, RESULT].iter().all(|&it| row.strides[it] == 1);
    let may_skew =
        is_dense && x.storage.size() == 4 && out.storage.size() == 4 && row.size > 2 * tile;

    let tensors = [Some(x), None, Some(out)];
    let item = Item { noun: "row", spans: row.spans() };
    for_each_piece(op, walk, tensors, item, MAX_AXES, |piece| {
        let statuses;
        let mut call = Call::new(op, Source::Scan, piece, tensors, item.spans)?;
        for tensor in [FIRST, RESULT] {
            call.set_aligned(tensor, call.has_quads(tensor, &row, 0));
        }
        let is_skewed = may_skew && !call.has_quads(FIRST, &row, 0);
        let tiles = (row.size + if is_skewed { 3 } else { 0 }).div_ceil(tile);
        let groups = piece.count() * tiles;
        if tiles > 1 {
            // The ticket counter, and two words for each tile's status.
            statuses = op.temporary(Storage::U32, &[1 + 2 * groups])?;
            fill_with(op, 0, &statuses)?;
            call.bind_scratch(SECOND, &statuses);
        }
        call.constant("WORKGROUP", workgroup)
            .constant("QUADS", quads)
            .constant("WINDOW", WINDOW.min(workgroup))
            .constant("EXCLUSIVE", exclusive)
            .constant("SKEWED", is_skewed)
            .constant("CHAINED", tiles > 1);
        call.run(groups, &[row.size, row.strides[FIRST], row.strides[RESULT]])
    })
}
