//! The tilings for the matrix units under NVIDIA's driver, and their measured costs. Plain data.
//!
//! The costs, and the constants of `plan.rs`, are a least-squares fit of that file's model to the
//! times of every plan for 300 random products on an H200. These tilings are the few that keep the
//! best plan near the best of many more. `Matmul::tune` logs such times for any product.

use super::{
    tiling::{Cost, MatmulPath, Method, Problem, Tiling},
    units::Units,
};

#[derive(Clone, Copy, PartialEq)]
enum Kernel {
    Subgroup,
    /// The same, with its loads pinned.
    Pinned,
    /// For a `b` that is contiguous along `k`.
    DirectB,
    /// For another `b`, and an `a` that is contiguous along `k`.
    DirectA,
}

/// The tile in fragments of 16, the grid of subgroups, and the fields of [`Cost`].
type Entry = (Kernel, [usize; 3], [usize; 2], usize, f64, f64);

const ENTRIES: [Entry; 15] = [
    (Kernel::DirectB, [8, 16, 4], [1, 8], 1, 1.42, 0.0),
    (Kernel::DirectB, [4, 16, 4], [1, 4], 2, 0.436, 0.661),
    (Kernel::DirectB, [5, 8, 4], [1, 4], 2, 0.375, 0.327),
    (Kernel::DirectB, [3, 8, 4], [1, 4], 3, 0.234, 0.320),
    (Kernel::DirectB, [2, 8, 4], [1, 4], 4, 0.173, 0.347),
    (Kernel::DirectA, [16, 4, 4], [4, 1], 2, 0.422, 0.767),
    (Kernel::DirectA, [12, 4, 4], [4, 1], 2, 0.371, 0.542),
    (Kernel::DirectA, [8, 4, 4], [4, 1], 2, 0.326, 0.359),
    (Kernel::Subgroup, [8, 16, 2], [2, 4], 1, 0.782, 0.0),
    (Kernel::Pinned, [4, 8, 2], [2, 2], 3, 0.227, 0.175),
    (Kernel::Pinned, [3, 8, 4], [1, 4], 2, 0.349, 0.234),
    (Kernel::Pinned, [2, 8, 4], [1, 4], 2, 0.300, 0.179),
    (Kernel::Pinned, [1, 8, 4], [1, 4], 2, 0.249, 0.129),
    (Kernel::Pinned, [4, 4, 4], [2, 2], 2, 0.302, 0.124),
    (Kernel::Pinned, [2, 2, 8], [2, 2], 2, 0.286, 0.105),
];

/// Those of `path`, or of both paths, if the device is such and there are any.
pub(super) fn tilings(
    path: Option<MatmulPath>,
    problem: &Problem,
    units: &Units,
) -> Option<Vec<Tiling>> {
    let matrices = units
        .subgroup
        .filter(|it| units.is_measured && [it.fragment, it.subgroups.size] == [16, 32])?;
    let suits = |&(kernel, [down, across, _], ..): &Entry| {
        let has_layout = match kernel {
            Kernel::DirectB => !problem.b_row_major,
            Kernel::DirectA => problem.b_row_major && problem.a_row_major,
            // The direct kernel beats the wide tiles, so they are not worth their pipelines.
            _ => problem.b_row_major || path.is_some() || across <= 4,
        };
        // The invocations must share out the vectors of a staged line evenly.
        has_layout && (problem.a_row_major || down.is_power_of_two())
    };
    let tiling = |(kernel, tile, grid, resident, busy, waiting): Entry| {
        let method = match kernel {
            Kernel::DirectA | Kernel::DirectB => Method::Direct { grid, units: matrices },
            _ => Method::Subgroup { grid, units: matrices, pins_loads: kernel == Kernel::Pinned },
        };
        let measured = Some(Cost { resident, busy, waiting });
        Tiling { method, measured, ..Tiling::subgroups(matrices, tile, grid) }
    };
    let all = ENTRIES.into_iter().filter(suits).map(tiling);
    let all = Vec::from_iter(
        all.filter(|it| path.is_none_or(|path| it.path() == path) && it.runs_on(units)),
    );
    Some(all).filter(|all| !all.is_empty())
}
