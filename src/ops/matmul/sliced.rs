//! Fits the tile of the sliced kernel to a product. Plain data.

use super::{
    plan::Plan,
    tiling::{Method, Problem, Tiling, VECTOR},
    units::Units,
};

/// A tile has at most so many cells each way.
const MAX_SIDE: usize = 4;
/// With lines that lie further apart, the kernel is slower than its model says.
const MAX_DEPTH: usize = 1 << 15;
/// The kernel's divisions are exact below this.
const MAX_DIVIDED: usize = 1 << 20;

/// The cells that cover a tile, which are a power of two each way.
pub(super) fn cells(tiling: &Tiling, [rows, columns]: [usize; 2]) -> usize {
    tiling.m.div_ceil(rows).next_power_of_two() * tiling.n.div_ceil(columns).next_power_of_two()
}

/// The plans that give no compute unit a second workgroup. The tile of `tiling` is one cell.
pub(super) fn plans(
    tiling: Tiling,
    problem: &Problem,
    units: &Units,
) -> impl Iterator<Item = Plan> {
    let (Problem { batch, m, n, .. }, cell) = (*problem, [tiling.m, tiling.n]);
    let is_in_range = m.max(n) < MAX_DIVIDED && problem.k <= MAX_DEPTH;
    let suits = is_in_range && problem.a_row_major && !problem.is_quantized();
    let subgroups = match tiling.method {
        Method::Sliced { units, .. } if suits => tiling.workgroup / units.subgroups.size,
        _ => 0,
    };
    // A tile is as narrow as it can be for its number.
    let is_tight = move |&width: &usize| width - VECTOR < n.div_ceil(n.div_ceil(width));
    let widths = (VECTOR..=MAX_SIDE * tiling.n).step_by(VECTOR).filter(is_tight);
    let tilings = widths.flat_map(move |width| {
        // Either the rows are shared out among the units, or they fill their cells and `k` is.
        let shared_out = (units.compute_units / (batch * n.div_ceil(width))).max(1);
        let filling = [1, 2, MAX_SIDE].map(|cells| m.div_ceil(cells * tiling.m));
        let counts = [shared_out].into_iter().chain(filling);
        counts.map(move |down| Tiling { m: m.div_ceil(down), n: width, ..tiling })
    });
    let fits = move |it: &Tiling| {
        it.m <= MAX_SIDE * tiling.m
            && 2 * cells(it, cell) <= subgroups
            && problem.tiles(it) <= units.compute_units
    };
    tilings.filter(fits).flat_map(move |tiling| {
        let parts = [1, units.compute_units / problem.tiles(&tiling)];
        parts.map(|parts| Plan::even(tiling, parts, problem, units))
    })
}
