//! The dispatches of `scan_tiles.comp`, for any type but bytes.

use std::cmp::Reverse;

use crate::{
    Result,
    ops::{
        call::{Call, Item, for_each_piece},
        copy::contiguous,
        dyn_tensor::DynTensor,
        kernel::{Source, workgroup_with_memory},
        layout::{Dims, Layout, replaced},
        op::Op,
        teams::FULL_WIDTH,
        walk::{MAX_AXES, Walk},
    },
};

const WORKGROUP: usize = 256;
/// The bytes of the elements that an invocation loads directly, at most. One that goes through
/// shared memory holds half as many, less one.
const RUN_BYTES: usize = 128;
/// The shared memory that the kernel needs for each invocation, at most.
const SHARED_BYTES: usize = 64;
/// A row this short is read directly, however it lies.
const SHORTEST_RUN: usize = 4;
/// A workgroup takes so many tiles in turn sooner than two more dispatches could start.
const FEW_TILES: usize = 8;
/// It takes up to so many, which bounds the rounding error, if there are enough invocations to fill
/// a large GPU. Each element is then read only once.
const MAX_TILES: usize = 128;
const ENOUGH_INVOCATIONS: usize = 1 << 15;
/// In rows of fewer elements, the ends are a large part of the work.
const RAGGED: usize = 1 << 15;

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
    Carries,
}

/// How a workgroup's invocations lie over its tile. The fields are those of `scan_tiles.comp`.
#[derive(Clone, Copy, Debug)]
struct Grid {
    workgroup: usize,
    items: usize,
    /// Invocations along a row, and across rows.
    size: [usize; 2],
    neighbours: usize,
    direct: bool,
    short_rows: bool,
    /// Whether every longer row of this narrow width has this grid too.
    is_fixed: bool,
    in_turn: bool,
}

impl Grid {
    /// For rows of which `width` lie side by side. `run` is the most that is loaded directly.
    fn new(workgroup: usize, run: usize, length: usize, width: usize) -> Self {
        let direct = width >= FULL_WIDTH / 2 || length <= SHORTEST_RUN;
        let items = match direct {
            true => length.next_power_of_two().clamp(SHORTEST_RUN, run),
            false => run / 2 - 1,
        };
        // A row of several tiles is read twice, so it must waste even less of each cache line.
        let is_long = length > workgroup / FULL_WIDTH * items;
        let full_width = if is_long { 2 * FULL_WIDTH } else { FULL_WIDTH };
        let most = workgroup / width.min(full_width);
        let short_rows = length <= if direct { items } else { most };
        let runs = length.div_ceil(items);
        let along = match (direct, short_rows) {
            (false, true) => length,
            // An odd number keeps neighbouring rows in different banks of shared memory.
            (false, false) if width > 1 => (runs | 1).min((most - 1) | 1),
            _ => runs.div_ceil(runs.div_ceil(most)),
        };
        let rows = workgroup / along;
        let neighbours = if width < full_width { width } else { rows };
        let size = [along, rows - rows % neighbours];
        let workgroup = (size[0] * size[1]).next_multiple_of(32).min(workgroup);
        let is_fixed = !direct && width > 1 && runs > along && size[1] == neighbours;
        Self { workgroup, items, size, neighbours, direct, short_rows, is_fixed, in_turn: false }
    }

    fn of(op: &Op, x: &DynTensor, axis: usize) -> Self {
        let width = x.layout.width(axis);
        // Narrow rows pass more barriers, which a smaller workgroup waits less for.
        let wanted = if width < FULL_WIDTH / 2 { WORKGROUP / 2 } else { WORKGROUP };
        Self::within(op, x, axis, width, wanted)
    }

    fn within(op: &Op, x: &DynTensor, axis: usize, width: usize, wanted: usize) -> Self {
        let workgroup = workgroup_with_memory(op.device().limits(), wanted, SHARED_BYTES);
        let run = RUN_BYTES / x.storage.widened().size();
        Self::new(workgroup, run, x.shape()[axis], width)
    }

    /// Whether so many rows keep a large GPU busy with one workgroup along each.
    fn fills_device(&self, rows: usize) -> bool {
        rows.div_ceil(self.tile()[1]) * self.workgroup >= ENOUGH_INVOCATIONS
    }

    /// Whether one workgroup takes all the tiles of a row of `x`, in turn.
    fn takes_whole_rows(&self, x: &DynTensor, axis: usize) -> bool {
        let length = x.shape()[axis];
        let most = if self.fills_device(x.layout.len() / length) { MAX_TILES } else { FEW_TILES };
        length.div_ceil(self.tile()[0]) <= most
    }

    fn steps_across(&self) -> bool {
        self.short_rows && !self.direct
    }

    /// The tile's elements along a row, and its rows.
    fn tile(&self) -> [usize; 2] {
        let [along, across] = self.size;
        if self.steps_across() {
            [along, across * self.items]
        } else {
            [along * self.items, across]
        }
    }

    /// Whether the elements that an invocation loads are evenly spaced in `walk`.
    fn has_even_steps(&self, walk: &Walk) -> bool {
        match &walk.axes[..] {
            [inner, _] if self.size[1].is_multiple_of(inner.size) => true,
            axes => axes.len() <= 1 || !self.steps_across(),
        }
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
    /// Whether many rows have a ragged end, which wastes much of the look-back's far larger tiles.
    pub fn beats_look_back(self, op: &Op, x: &DynTensor) -> bool {
        let length = x.shape()[self.axis];
        let grid = Grid::of(op, x, self.axis);
        length < RAGGED && !length.is_power_of_two() && grid.fills_device(x.layout.len() / length)
    }

    pub fn reads_twice(self, op: &Op, x: &DynTensor) -> bool {
        !Grid::of(op, x, self.axis).takes_whole_rows(x, self.axis)
    }

    pub fn scan(self, op: &Op, x: &DynTensor, mode: Mode, out: &DynTensor) -> Result<()> {
        self.scan_on(op, Grid::of(op, x, self.axis), x, mode, out)
    }

    fn scan_on(
        self,
        op: &Op,
        grid: Grid,
        x: &DynTensor,
        mode: Mode,
        out: &DynTensor,
    ) -> Result<()> {
        let ([span, _], length) = (grid.tile(), x.shape()[self.axis]);
        // The last tile carries into none.
        let carrying = (length - 1) / span;
        if grid.takes_whole_rows(x, self.axis) {
            let grid = Grid { in_turn: carrying > 0, ..grid };
            return self.dispatch(op, &grid, mode, [Some(x), None, Some(out)]);
        }
        let totals =
            self.totals(op, &grid, Mode::Carries, &x.slice(self.axis, 0..carrying * span)?)?;
        let last_keys = self.keys.map(|keys| {
            let ends = keys.slice(0, 0..carrying * span)?.reshape(&[carrying, span])?;
            contiguous(op, &ends.select(1, span - 1)?)
        });
        let carries = self.for_tiles(op, x, carrying)?;
        let keys = last_keys.transpose()?;
        Tiles { keys: keys.as_ref(), ..self }.scan_totals(op, &totals, &carries)?;
        self.dispatch(op, &grid, mode, [Some(x), Some(&carries), Some(out)])
    }

    /// The totals are few and in the cache, so what counts is to scan a row in one tile. Direct
    /// loads are the least work, and a workgroup for each row holds more.
    pub fn scan_totals(self, op: &Op, totals: &DynTensor, carries: &DynTensor) -> Result<()> {
        let grids = [(FULL_WIDTH, WORKGROUP), (FULL_WIDTH, 2 * WORKGROUP), (1, WORKGROUP / 2)]
            .map(|(width, workgroup)| Grid::within(op, totals, self.axis, width, workgroup));
        let holds_a_row = |grid: &Grid| totals.shape()[self.axis] <= grid.tile()[0];
        let grid = grids.into_iter().find(holds_a_row).unwrap_or(grids[2]);
        self.scan_on(op, grid, totals, Mode::Inclusive, carries)
    }

    /// Writes just the last element of the scan. `out` has size 1 along the axis.
    pub fn fold(self, op: &Op, x: &DynTensor, out: &DynTensor) -> Result<()> {
        let grid = Grid::of(op, x, self.axis);
        if x.shape()[self.axis] <= grid.tile()[0] {
            return self.dispatch(op, &grid, Mode::Totals, [Some(x), None, Some(out)]);
        }
        self.fold(op, &self.totals(op, &grid, Mode::Totals, x)?, out)
    }

    fn totals(self, op: &Op, grid: &Grid, mode: Mode, x: &DynTensor) -> Result<DynTensor> {
        let totals = self.for_tiles(op, x, x.shape()[self.axis].div_ceil(grid.tile()[0]))?;
        // With nothing to store, the cache makes up for loads that are only a few rows wide.
        let grid = Grid { direct: grid.direct || grid.neighbours > 1, ..*grid };
        self.dispatch(op, &grid, mode, [Some(x), None, Some(&totals)])?;
        Ok(totals)
    }

    /// A new tensor with `tiles` elements for each row of `x`. Its rows lie as those of `x` do.
    fn for_tiles(self, op: &Op, x: &DynTensor, tiles: usize) -> Result<DynTensor> {
        let shape = replaced(x.shape(), self.axis, &[tiles]);
        let mut order = Dims::from_iter(0..x.rank());
        order.sort_by_key(|&axis| Reverse(x.layout.stride(axis)));
        let mut strides = shape.clone();
        let len = order.iter().rev().fold(1, |stride, &axis| {
            strides[axis] = stride;
            stride * shape[axis]
        });
        Ok(op.temporary(x.storage.widened(), &[len])?.with(Layout { shape, strides, offset: 0 }))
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
            let fixed = if grid.is_fixed { grid.size } else { [0; 2] };
            call.constant("WORKGROUP", grid.workgroup)
                .constant("FIXED_ALONG", fixed[0])
                .constant("FIXED_ACROSS", fixed[1])
                .constant("ITEMS", grid.items)
                .constant("OPERATOR", self.operator as usize)
                .constant("MODE", mode as usize)
                .constant("DIRECT", grid.direct)
                .constant("SHORT_ROWS", grid.short_rows)
                .constant("EVEN_STEPS", grid.has_even_steps(piece))
                .constant("IN_TURN", grid.in_turn)
                .constant("HAS_CARRIES", tensors[1].is_some())
                .constant("SEGMENTED", self.keys.is_some());
            let [span, rows] = grid.tile();
            let along = if grid.in_turn { 1 } else { row.size.div_ceil(span) };
            let across = piece.count().div_ceil(rows);
            let rest = [keys_origin, grid.neighbours, if grid.direct { across } else { along }];
            let arguments = [&row.strides[..], &[row.size], &grid.size, &rest].concat();
            call.run(along * across, &arguments)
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
            width in 1..100usize,
        ) {
            let grid = Grid::new(128, 32, length, width);
            prop_assert!((65..=128).contains(&(grid.size[0] * grid.size[1])));
            prop_assert!(grid.tile()[0] >= length.min(64));
        }
    }
}
