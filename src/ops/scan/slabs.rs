//! The dispatches of `scan_slabs.comp`, for long rows that lie side by side with no gaps.

use super::tiles::{Mode, Operator, Tiles};
use crate::{
    Result,
    ops::{
        call::{Call, Item, for_each_piece, room},
        dyn_tensor::DynTensor,
        kernel::{Source, compute_units, workgroup_size},
        layout::{Layout, replaced},
        op::Op,
        walk::{FIRST, MAX_AXES, RESULT, Walk},
    },
};

const WORKGROUP: usize = 256;
/// With so many for each invocation, three workgroups share 48 KiB.
const LOADS: usize = 14;
const RESIDENT: usize = 3;
/// An odd length keeps neighbouring runs in different banks of shared memory.
const RUN: usize = 13;
/// As in the kernel.
const ALIGNMENT: usize = 32;
const GROUP: usize = 8;
/// An invocation scans at most so many columns.
const MAX_COLUMNS: usize = 8;
/// A workgroup takes at most so many tiles in turn, which bounds the rounding error.
const MAX_TURNS: usize = 128;
/// The kernel counts a tile past the end of a slab in 32 bits.
const MAX_SLAB: usize = 1 << 31;

/// How slabs of one size are shared among workgroups and their invocations.
#[derive(Clone, Copy, Debug)]
struct Partition {
    workgroup: usize,
    width: usize,
    /// The runs in a tile's column, and the lines in each.
    runs: usize,
    run_length: usize,
    /// The lines that a workgroup takes.
    segment: usize,
}

impl Partition {
    fn new([slabs, lines, width]: [usize; 3], workgroup: usize, units: usize) -> Self {
        let runs = (workgroup / width).max(1);
        let run_length = if runs > 1 { RUN } else { (workgroup * LOADS - ALIGNMENT) / width };
        let tiles = lines.div_ceil(runs * run_length);
        // Segments cost a second reading, so they are for a device that would be idle. Their
        // workgroups all take as long, so they should come in whole waves.
        let waves = (slabs * tiles).div_ceil(RESIDENT * units * MAX_TURNS);
        let is_busy = slabs >= units && tiles <= MAX_TURNS;
        let segments = if is_busy { 1 } else { (waves * RESIDENT * units / slabs).max(1) };
        let turns = tiles.div_ceil(segments).min(MAX_TURNS);
        Self { workgroup, width, runs, run_length, segment: turns * runs * run_length }
    }

    /// The kernel's `COLUMNS`, `MAX_RUN` and `GROUPS`. Few are needed for all widths.
    fn bounds(&self) -> [usize; 3] {
        let columns = self.width.div_ceil(self.workgroup).next_power_of_two();
        match self.runs.div_ceil(GROUP) {
            _ if self.runs == 1 => [columns, (2 * LOADS - 1) / columns, 0],
            1 => [1, RUN, 1],
            2..=4 => [1, RUN, 4],
            _ => [1, RUN, WORKGROUP / 2 / GROUP],
        }
    }
}

/// The prefix sum along `axis`. Returns `false`, having done nothing, unless the kernel suits it.
pub(super) fn record(
    op: &Op,
    x: &DynTensor,
    axis: usize,
    mode: Mode,
    out: &DynTensor,
) -> Result<bool> {
    let (mut walk, row) = Walk::rows(x.shape(), [Some(&x.layout), None, Some(&out.layout)], axis);
    let line = walk.take_innermost();
    let (lines, width) = (row.size, line.size);
    let workgroup = workgroup_size(op.device().limits(), WORKGROUP);
    let is_dense = line.strides == [1, 0, 1] && row.strides == [width, 0, width];
    let fits = lines * width <= MAX_SLAB.min(room(op, x.storage)).min(room(op, out.storage));
    if !is_dense || !fits || width > MAX_COLUMNS * workgroup || x.storage.size() == 8 {
        return Ok(false);
    }
    let [x, out] = [(x, FIRST), (out, RESULT)].map(|(tensor, slot)| {
        let Layout { mut shape, mut strides, offset } = walk.layout(slot);
        shape.extend([lines, width]);
        strides.extend([width, 1]);
        tensor.with(Layout { shape, strides, offset })
    });
    let units = compute_units(op.device());
    let partition = Partition::new([walk.count(), lines, width], workgroup, units);

    // The last segment carries into none.
    let (axis, carrying) = (x.rank() - 2, (lines - 1) / partition.segment);
    let mut carries = None;
    if carrying > 0 {
        let temporary =
            || op.temporary(x.storage.widened(), &replaced(x.shape(), axis, &[carrying]));
        let (totals, whole) = (temporary()?, x.slice(axis, 0..carrying * partition.segment)?);
        dispatch(op, &partition, Mode::Totals, [Some(&whole), None, Some(&totals)])?;
        let tiles = Tiles { operator: Operator::Sum, axis, keys: None };
        tiles.scan_totals(op, &totals, carries.insert(temporary()?))?;
    }
    dispatch(op, &partition, mode, [Some(&x), carries.as_ref(), Some(&out)])?;
    Ok(true)
}

/// The last two axes of each tensor are dense.
fn dispatch(
    op: &Op,
    partition: &Partition,
    mode: Mode,
    tensors: [Option<&DynTensor>; 3],
) -> Result<()> {
    let Partition { workgroup, width, runs, run_length, segment } = *partition;
    let [columns, max_run, groups] = partition.bounds();
    let split = |it: &DynTensor| {
        let axis = it.rank() - 2;
        (it.layout.without(axis).without(axis), it.shape()[axis] * width)
    };
    let slabs = tensors.map(|tensor| tensor.map(split));
    let layouts = slabs.each_ref().map(|slab| Some(&slab.as_ref()?.0));
    let spans = slabs.each_ref().map(|slab| slab.as_ref().map_or(1, |slab| slab.1));
    let walk = Walk::new(layouts[FIRST].map_or(&[], |layout| &layout.shape), layouts);
    let segment_size = (segment * width).min(spans[FIRST]);
    let segments = spans[FIRST].div_ceil(segment_size);
    for_each_piece(op, walk, tensors, Item { noun: "row", spans }, MAX_AXES, |piece| {
        let mut call = Call::new(op, Source::ScanSlabs, piece, tensors, spans)?;
        call.constant("WORKGROUP", workgroup)
            .constant("LOADS", LOADS)
            .constant("COLUMNS", columns)
            .constant("MAX_RUN", max_run)
            .constant("GROUPS", groups)
            .constant("MODE", mode as usize)
            .constant("HAS_CARRIES", tensors[1].is_some());
        let arguments = [width, spans[FIRST], segment_size, segments, runs, run_length];
        call.run(piece.count() * segments, &arguments)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_tile_fits_from_any_start_and_a_segment_is_a_bounded_number_of_them(
            shape in (1..1000usize, 1..1_000_000usize, 2..=MAX_COLUMNS * 128),
            units in 1..200usize,
        ) {
            let partition = Partition::new(shape.into(), 128, units);
            let Partition { width, runs, run_length, segment, .. } = partition;
            let [columns, max_run, groups] = partition.bounds();
            prop_assert!(width <= 128 * columns && run_length <= max_run);
            let tile = runs * run_length;
            prop_assert!(tile * width + ALIGNMENT <= 128 * LOADS);
            prop_assert!(runs <= (groups * GROUP).max(1) && (groups <= 1 || runs.div_ceil(GROUP) * width <= 64));
            prop_assert!(segment.is_multiple_of(tile) && (1..=MAX_TURNS).contains(&(segment / tile)));
        }
    }
}
