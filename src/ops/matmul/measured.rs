//! The tilings for the matrix units under NVIDIA's driver, and their measured costs. Plain data.
//!
//! The costs, and the constants of `model.rs`, are a least-squares fit of that file's model to the
//! times of the likely plans for 450 random products on an H200. These tilings are the few that
//! keep the best plan near the best of many more. `Matmul::tune` logs such times for any product.

use super::{
    tiling::{Cost, MatmulPath, Method, Problem, Tiling},
    units::Units,
};

#[derive(Clone, Copy, PartialEq)]
enum Kernel {
    Subgroup,
    /// The same, with its loads pinned.
    Pinned,
    /// The direct kernel, for a `b` that is contiguous along `k`,
    Columns,
    /// for a row-major `b`,
    Rows,
    /// for such a `b` with `a` as the direct operand,
    Swapped,
    /// and for quantised weights. Those costs are of Q4_0, at one size.
    Quantized,
    /// The sliced kernel, for those two layouts of `b`. Its tile here is a cell.
    SlicedColumns,
    SlicedRows,
}

/// The tile in fragments of 16, the grid of subgroups, and the fields of [`Cost`].
type Entry = (Kernel, [usize; 3], [usize; 2], usize, f64, f64);

#[allow(clippy::approx_constant, reason = "these are measurements")]
const ENTRIES: &[Entry] = &[
    (Kernel::Columns, [8, 16, 4], [1, 8], 1, 1.294, 0.0),
    (Kernel::Columns, [6, 16, 4], [1, 8], 1, 1.040, 0.0),
    (Kernel::Columns, [4, 8, 4], [1, 4], 2, 0.303, 0.214),
    (Kernel::Columns, [3, 8, 4], [1, 4], 3, 0.237, 0.212),
    (Kernel::Columns, [1, 4, 8], [1, 4], 5, 0.221, 0.203),
    (Kernel::Swapped, [16, 8, 4], [8, 1], 1, 1.350, 0.0),
    (Kernel::Rows, [7, 16, 4], [1, 8], 1, 1.295, 0.0),
    (Kernel::Rows, [6, 16, 4], [1, 8], 1, 1.159, 0.0),
    (Kernel::Rows, [5, 8, 4], [1, 4], 2, 0.421, 0.330),
    (Kernel::Rows, [4, 8, 4], [1, 4], 2, 0.365, 0.309),
    (Kernel::Rows, [3, 8, 4], [1, 4], 3, 0.338, 0.213),
    (Kernel::Rows, [2, 8, 4], [1, 4], 4, 0.280, 0.298),
    (Kernel::SlicedColumns, [1, 2, 8], [1, 8], 1, 0.083, 0.183),
    (Kernel::SlicedColumns, [2, 4, 4], [1, 8], 1, 0.111, 0.0),
    (Kernel::SlicedColumns, [3, 4, 4], [1, 8], 1, 0.034, 0.820),
    (Kernel::SlicedRows, [1, 2, 4], [1, 16], 1, 0.071, 0.113),
    (Kernel::SlicedRows, [2, 2, 4], [1, 16], 1, 0.057, 0.502),
    (Kernel::SlicedRows, [4, 4, 2], [1, 8], 1, 0.092, 0.143),
    (Kernel::Quantized, [8, 16, 4], [1, 8], 1, 2.05, 0.0),
    (Kernel::Quantized, [4, 8, 4], [1, 4], 2, 0.57, 0.25),
    (Kernel::Quantized, [2, 8, 4], [1, 4], 4, 0.50, 0.2),
    (Kernel::Quantized, [1, 4, 4], [1, 4], 7, 0.24, 0.2),
    (Kernel::Subgroup, [8, 16, 2], [2, 4], 1, 0.766, 0.0),
    (Kernel::Pinned, [4, 8, 2], [2, 2], 3, 0.192, 0.231),
    (Kernel::Pinned, [1, 8, 4], [1, 4], 2, 0.306, 0.089),
    (Kernel::Pinned, [4, 4, 4], [2, 2], 2, 0.294, 0.158),
    (Kernel::Pinned, [2, 2, 8], [2, 2], 2, 0.327, 0.103),
];

/// Those of `path`, or of both paths, if the device is such and there are any.
pub(super) fn tilings(
    path: Option<MatmulPath>,
    problem: &Problem,
    units: &Units,
) -> Option<Vec<Tiling>> {
    let matrices = units.subgroup.filter(|_| units.has_measured_tiles())?;
    let suits = |&(kernel, [down, across, _], ..): &Entry| {
        let has_layout = match kernel {
            _ if problem.is_quantized() => kernel == Kernel::Quantized,
            Kernel::Quantized => false,
            Kernel::Columns | Kernel::SlicedColumns => !problem.b_row_major,
            Kernel::Rows | Kernel::SlicedRows => problem.b_row_major,
            Kernel::Swapped => problem.b_row_major && problem.a_row_major && !problem.has_windows,
            // The direct kernel beats the wide tiles, so they are not worth their pipelines.
            _ => problem.b_row_major || path.is_some() || across <= 4,
        };
        // The invocations must share out the vectors of a staged line evenly.
        has_layout && (problem.a_row_major || down.is_power_of_two())
    };
    let tiling = |(kernel, tile, grid, resident, busy, waiting): Entry| {
        let subgroups = grid[0] * grid[1];
        let method = match kernel {
            Kernel::Subgroup | Kernel::Pinned => {
                Method::Subgroup { grid, units: matrices, pins_loads: kernel == Kernel::Pinned }
            }
            Kernel::SlicedColumns | Kernel::SlicedRows => {
                Tiling::sliced(matrices, tile, subgroups).method
            }
            _ => Method::Direct {
                subgroups,
                units: matrices,
                swaps: kernel == Kernel::Swapped,
                pins_loads: problem.b_row_major || kernel == Kernel::Columns && subgroups > 4,
            },
        };
        let measured = Some(Cost { resident, busy, waiting });
        Tiling { method, measured, ..Tiling::subgroups(matrices, tile, grid) }
    };
    let all = ENTRIES.iter().copied().filter(suits).map(tiling);
    let all = Vec::from_iter(
        all.filter(|it| path.is_none_or(|path| it.path() == path) && it.runs_on(units)),
    );
    Some(all).filter(|all| !all.is_empty())
}
