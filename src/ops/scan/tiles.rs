//! The dispatches of `scan_tiles.comp`, for any type but bytes.

use crate::{
    Result,
    ops::{
        call::{Call, Item, for_each_piece},
        copy::contiguous,
        dyn_tensor::DynTensor,
        kernel::{Source, workgroup_with_memory},
        layout::{Layout, replaced},
        op::Op,
        walk::{MAX_AXES, Walk},
    },
};

const WORKGROUP: usize = 256;
/// The bytes of the elements that one invocation holds, and of all its shared memory.
const ITEM_BYTES: usize = 64;
const SHARED_BYTES: usize = 80;
/// The rows of a tile whose rows lie side by side, if it is to be as long as it can be.
const NEIGHBOURS: usize = 32;

/// The numbers are those of `element.glsl`.
#[derive(Clone, Copy, Debug)]
pub(in crate::ops) enum Operator {
    Sum,
    Product,
    Min,
    Max,
}

/// The numbers are those of `scan_tiles.comp`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Inclusive,
    Exclusive,
    Totals,
}

/// How a workgroup's invocations lie over its tile.
#[derive(Clone, Copy, Debug)]
struct Grid {
    workgroup: usize,
    items: usize,
    /// Invocations along a row, and across rows.
    size: [usize; 2],
    across: bool,
    whole_rows: bool,
}

impl Grid {
    /// With `across`, the rows lie side by side.
    fn new(workgroup: usize, items: usize, length: usize, rows: usize, across: bool) -> Self {
        let most = workgroup / if across { rows.min(NEIGHBOURS) } else { 1 };
        let whole_rows = length <= if across { items } else { workgroup };
        let along = if whole_rows { length } else { length.div_ceil(items).min(most) };
        Self { workgroup, items, size: [along, workgroup / along], across, whole_rows }
    }

    fn of(op: &Op, x: &DynTensor, axis: usize) -> Self {
        let workgroup = workgroup_with_memory(op.device().limits(), WORKGROUP, SHARED_BYTES);
        let (items, length) = (ITEM_BYTES / x.storage.widened().size(), x.shape()[axis]);
        Self::new(workgroup, items, length, x.layout.len() / length, x.layout.interleaves(axis))
    }

    /// The tile's elements along a row, and its rows.
    fn tile(&self) -> [usize; 2] {
        let [along, across] = self.size;
        if self.whole_rows { [along, across * self.items] } else { [along * self.items, across] }
    }
}

/// A scan along one axis.
#[derive(Clone, Copy)]
pub(super) struct Tiles<'a> {
    pub operator: Operator,
    pub axis: usize,
    /// A vector of `u32`. The scan starts again wherever it changes.
    pub keys: Option<&'a DynTensor>,
}

impl Tiles<'_> {
    pub fn scan(self, op: &Op, x: &DynTensor, mode: Mode, out: &DynTensor) -> Result<()> {
        let grid = Grid::of(op, x, self.axis);
        let [span, _] = grid.tile();
        // The last tile carries into none.
        let carrying = (x.shape()[self.axis] - 1) / span;
        if carrying == 0 {
            return self.dispatch(op, &grid, mode, [Some(x), None, Some(out)]);
        }
        let totals = self.totals(op, &grid, &x.slice(self.axis, 0..carrying * span)?)?;
        let last_keys = self.keys.map(|keys| {
            let ends = keys.slice(0, 0..carrying * span)?.reshape(&[carrying, span])?;
            contiguous(op, &ends.select(1, span - 1)?)
        });
        let carries = self.for_tiles(op, &grid, x, carrying)?;
        let keys = last_keys.transpose()?;
        Tiles { keys: keys.as_ref(), ..self }.scan(op, &totals, Mode::Inclusive, &carries)?;
        self.dispatch(op, &grid, mode, [Some(x), Some(&carries), Some(out)])
    }

    /// Writes just the last element of the scan. `out` has size 1 along the axis.
    pub fn fold(self, op: &Op, x: &DynTensor, out: &DynTensor) -> Result<()> {
        let grid = Grid::of(op, x, self.axis);
        if x.shape()[self.axis] <= grid.tile()[0] {
            return self.dispatch(op, &grid, Mode::Totals, [Some(x), None, Some(out)]);
        }
        self.fold(op, &self.totals(op, &grid, x)?, out)
    }

    fn totals(self, op: &Op, grid: &Grid, x: &DynTensor) -> Result<DynTensor> {
        let totals = self.for_tiles(op, grid, x, x.shape()[self.axis].div_ceil(grid.tile()[0]))?;
        self.dispatch(op, grid, Mode::Totals, [Some(x), None, Some(&totals)])?;
        Ok(totals)
    }

    /// A new tensor with `tiles` elements for each row of `x`. Its rows lie as those of `x` do.
    fn for_tiles(self, op: &Op, grid: &Grid, x: &DynTensor, tiles: usize) -> Result<DynTensor> {
        let others = Layout::contiguous(&replaced(x.shape(), self.axis, &[]))?;
        let (own, unit) = if grid.across { (others.len(), 1) } else { (1, tiles) };
        let mut layout = others.repeated(self.axis, &[tiles]);
        layout.strides.iter_mut().for_each(|stride| *stride *= unit);
        layout.strides[self.axis] = own;
        Ok(op.temporary(x.storage.widened(), &[layout.len()])?.with(layout))
    }

    fn dispatch(
        self,
        op: &Op,
        grid: &Grid,
        mode: Mode,
        tensors: [Option<&DynTensor>; 3],
    ) -> Result<()> {
        let layouts = tensors.map(|tensor| Some(&tensor?.layout));
        let shape = layouts[0].map_or(&[][..], |layout| &layout.shape);
        let (walk, row) = Walk::rows(shape, layouts, self.axis);
        let last = |layout: &Layout| (layout.shape[self.axis] - 1) * layout.stride(self.axis);
        let item = Item { noun: "row", spans: layouts.map(|layout| layout.map_or(0, last) + 1) };
        for_each_piece(op, walk, tensors, item, MAX_AXES, |piece| {
            let mut call = Call::new(op, Source::ScanTiles, piece, tensors, item.spans)?;
            let keys_origin = call.bind_vector(self.keys, false)?;
            call.constant("WORKGROUP", grid.workgroup)
                .constant("ITEMS", grid.items)
                .constant("OPERATOR", self.operator as usize)
                .constant("MODE", mode as usize)
                .constant("ACROSS", grid.across)
                .constant("WHOLE_ROWS", grid.whole_rows)
                .constant("HAS_CARRIES", tensors[1].is_some())
                .constant("SEGMENTED", self.keys.is_some());
            let [span, rows] = grid.tile();
            let groups = row.size.div_ceil(span) * piece.count().div_ceil(rows);
            call.run(groups, &[&row.strides[..], &[row.size], &grid.size, &[keys_origin]].concat())
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_grid_fills_more_than_half_of_its_workgroup(
            length in 1..10_000usize,
            rows in 1..100usize,
            across: bool,
        ) {
            let grid = Grid::new(128, 16, length, rows, across);
            prop_assert!((65..=128).contains(&(grid.size[0] * grid.size[1])));
            prop_assert!(grid.tile()[0] >= length.min(64));
        }
    }
}
