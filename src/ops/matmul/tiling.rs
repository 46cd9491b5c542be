//! The kernels of the product, and the tiles that each can have. Plain data.

use super::{measured, units::Units};
use crate::ops::{kernel::CPU_STEPS, subgroups::SubgroupUnits};

/// The 16-bit elements that the matrix units' kernels load at once.
pub(in crate::ops) const VECTOR: usize = 8;

/// Up to this many rows, a product costs little more than reading `b`.
pub(super) const FEW_ROWS: usize = 4;

/// The fragments of sums that a subgroup keeps, unless the device takes the largest tiles. With 16,
/// RDNA 3 spills up to 96 registers, because each operand fragment is held several times over.
const MAX_SUMS: usize = 8;

/// A way to compute a matrix product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatmulPath {
    /// Streams `b` once for every few rows of `a`. Every device has it.
    FewRows,
    /// Tiles in registers and shared memory. Every device has it.
    Registers,
    /// The matrix units through `VK_KHR_cooperative_matrix`, for `f16` and `bf16`.
    SubgroupMatrices,
    /// The matrix units through `VK_NV_cooperative_matrix2`, for `f16` and `bf16`.
    WorkgroupMatrices,
    /// As `SubgroupMatrices`, with one operand or both kept out of shared memory. That is fast only
    /// where the fragments are laid out as NVIDIA's are, and very slow elsewhere.
    DirectMatrices,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Problem {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a_row_major: bool,
    pub b_row_major: bool,
    /// Whether the matrix units can load both operands as they are.
    pub has_vectors: bool,
    /// The bytes of an element of `a`, of `b` and of the result. A quantised one counts as 1.
    pub sizes: [usize; 3],
    /// Whether `a` is the windows of a convolution.
    pub has_windows: bool,
}

/// A kernel, and the constants that are its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Method {
    FewRows { lanes: usize },
    Registers { quads: [usize; 2], stages: usize, unroll: bool },
    Subgroup { grid: [usize; 2], units: SubgroupUnits, pins_loads: bool },
    Direct { subgroups: usize, units: SubgroupUnits, swaps: bool, pins_loads: bool },
    Sliced { cell: [usize; 2], units: SubgroupUnits },
    Workgroup { unroll: usize },
    Double,
}

/// What a step of one workgroup costs, in microseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cost {
    /// The workgroups that a compute unit holds.
    pub resident: usize,
    /// How long it keeps the compute unit busy, and how long it waits besides. Those that are
    /// resident wait at the same time.
    pub busy: f64,
    pub waiting: f64,
}

/// A workgroup computes `m × n` of the result, `k` terms at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tiling {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub workgroup: usize,
    pub method: Method,
    pub measured: Option<Cost>,
}

impl Tiling {
    fn few_rows(problem: &Problem, units: &Units) -> Self {
        let max_workgroup = units.max_workgroup;
        // If `b` is row-major, enough teams must work side by side to read whole cache lines.
        let least_teams = if problem.b_row_major { 16 } else { 1 };
        let most_lanes = (max_workgroup / least_teams).clamp(1, 256);
        // The values of attention are such a `b`, and their `k` grows with the sequence. While the
        // device has room for idle lanes, every `k` gets the same kernel.
        let tiles = problem.batch * problem.n.div_ceil(4 * least_teams);
        let has_room = problem.b_row_major && tiles <= 2 * units.compute_units;
        let wanted = if has_room { most_lanes } else { problem.k.div_ceil(32).next_power_of_two() };
        let lanes = wanted.max(8).min(most_lanes);
        let workgroup = (lanes * least_teams).max(256).min(max_workgroup);
        let m = if problem.m == 1 { 1 } else { FEW_ROWS };
        Self {
            m,
            n: workgroup / lanes * 4,
            k: lanes * 8,
            workgroup,
            method: Method::FewRows { lanes },
            measured: None,
        }
    }

    fn registers([m, n, k]: [usize; 3], quads: [usize; 2], stages: usize, unroll: bool) -> Self {
        let workgroup = m * n / (16 * quads[0] * quads[1]);
        Self {
            m,
            n,
            k,
            workgroup,
            method: Method::Registers { quads, stages, unroll },
            measured: None,
        }
    }

    /// The tile's sides are counted in fragments.
    pub fn subgroups(units: SubgroupUnits, tile: [usize; 3], grid: [usize; 2]) -> Self {
        let [m, n, k] = tile.map(|fragments| fragments * units.fragment);
        let method = Method::Subgroup { grid, units, pins_loads: false };
        Self {
            m,
            n,
            k,
            workgroup: grid[0] * grid[1] * units.subgroups.size,
            method,
            measured: None,
        }
    }

    fn direct(units: SubgroupUnits, tile: [usize; 3], subgroups: usize) -> Self {
        let method = Method::Direct { subgroups, units, swaps: false, pins_loads: false };
        Self { method, ..Self::subgroups(units, tile, [1, subgroups]) }
    }

    /// The tile is one cell, until `sliced.rs` fits it to a problem.
    pub fn sliced(units: SubgroupUnits, cell: [usize; 3], subgroups: usize) -> Self {
        let tiling = Self::subgroups(units, cell, [1, subgroups]);
        Self { method: Method::Sliced { cell: [tiling.m, tiling.n], units }, ..tiling }
    }

    /// Only whole runs of unrolled steps are fast, so a shallow product unrolls fewer.
    fn workgroups([m, n, k]: [usize; 3], workgroup: usize, depth: usize) -> Self {
        let unroll = [16, 4].into_iter().find(|steps| steps * k <= depth).unwrap_or(1);
        Self { m, n, k, workgroup, method: Method::Workgroup { unroll }, measured: None }
    }

    pub fn path(&self) -> MatmulPath {
        match self.method {
            Method::FewRows { .. } => MatmulPath::FewRows,
            Method::Registers { .. } | Method::Double => MatmulPath::Registers,
            Method::Subgroup { .. } => MatmulPath::SubgroupMatrices,
            Method::Direct { .. } | Method::Sliced { .. } => MatmulPath::DirectMatrices,
            Method::Workgroup { .. } => MatmulPath::WorkgroupMatrices,
        }
    }

    pub fn uses_matrix_units(&self) -> bool {
        !matches!(self.path(), MatmulPath::FewRows | MatmulPath::Registers)
    }

    /// The shared memory that the kernel declares, for the worst layout of the operands.
    fn shared_bytes(&self) -> usize {
        let Self { m, n, k, .. } = *self;
        let padded = |outer: usize| (outer * (k + VECTOR)).max(k * (outer + VECTOR));
        match self.method {
            Method::FewRows { .. } => self.workgroup * 16,
            Method::Registers { stages, .. } => stages * k * (m + n + 4) * 4,
            Method::Subgroup { .. } => (padded(m) + padded(n)) * 2,
            Method::Direct { swaps, .. } => padded(if swaps { n } else { m }) * 4,
            Method::Sliced { cell: [_, columns], units } => {
                self.workgroup / units.subgroups.size * units.fragment * columns * 4 + 16
            }
            Method::Workgroup { .. } => 0,
            Method::Double => k * (m + n + 1) * 8,
        }
    }

    pub fn runs_on(&self, units: &Units) -> bool {
        let Self { m, n, k, workgroup, .. } = *self;
        let shape_suits = match self.method {
            // Every invocation must load the same number of vectors. A CPU driver expands each
            // fragment's arithmetic into plain instructions, and takes minutes to compile a large
            // tile.
            Method::Subgroup {
                grid: [down, across],
                units: SubgroupUnits { fragment, .. },
                ..
            } => {
                let sums = m * n / (down * across * fragment * fragment);
                (m.min(n) * k / VECTOR).is_multiple_of(workgroup)
                    && (!units.is_cpu || n <= 4 * fragment)
                    && (units.takes_largest_tiles || sums <= MAX_SUMS)
            }
            Method::Workgroup { .. } => units.workgroup.iter().any(|&(size, steps)| {
                size == workgroup
                    && [m, n, k].iter().zip(steps).all(|(side, step)| side.is_multiple_of(step))
            }),
            _ => true,
        };
        shape_suits && workgroup <= units.max_workgroup && self.shared_bytes() <= units.shared_bytes
    }
}

/// The tilings of `path` that the device can run, largest first.
pub(super) fn tilings(path: MatmulPath, problem: &Problem, units: &Units) -> Vec<Tiling> {
    if let Some(measured) = measured::tilings(Some(path), problem, units) {
        return measured;
    }
    // Unrolled code costs a CPU driver seconds to compile.
    let unroll = !units.is_cpu || problem.k > CPU_STEPS;
    let double = |[m, n, k]: [usize; 3]| Tiling {
        m,
        n,
        k,
        workgroup: m * n / 16,
        method: Method::Double,
        measured: None,
    };
    // With four fragments of `k` in flight, the tile of 4 × 8 spills on RDNA 3.
    let depth = if units.takes_largest_tiles { 4 } else { 2 };
    let mut all = match (path, units.subgroup) {
        (MatmulPath::Registers, _) if problem.sizes[0] == 8 => {
            vec![double([64, 64, 8]), double([32, 32, 8])]
        }
        _ if problem.sizes[0] == 8 => vec![],
        (MatmulPath::FewRows | MatmulPath::WorkgroupMatrices, _) if problem.has_windows => vec![],
        (MatmulPath::FewRows, _) => vec![Tiling::few_rows(problem, units)],
        (MatmulPath::Registers, _) => vec![
            Tiling::registers([128, 128, 8], [2, 4], 2, unroll),
            Tiling::registers([64, 64, 16], [2, 1], 1, unroll),
            Tiling::registers([16, 128, 32], [1, 1], 1, unroll),
            Tiling::registers([32, 32, 32], [1, 1], 1, unroll),
        ],
        (MatmulPath::SubgroupMatrices | MatmulPath::DirectMatrices, None) => vec![],
        (MatmulPath::DirectMatrices, Some(units)) => {
            vec![Tiling::direct(units, [2, 4, 4], 2), Tiling::sliced(units, [1, 2, 8], 4)]
        }
        (MatmulPath::SubgroupMatrices, Some(units)) => vec![
            Tiling::subgroups(units, [8, 16, 2], [2, 4]),
            Tiling::subgroups(units, [8, 8, 2], [2, 2]),
            Tiling::subgroups(units, [8, 8, 2], [2, 4]),
            Tiling::subgroups(units, [4, 8, depth], [2, 2]),
            Tiling::subgroups(units, [2, 8, 4], [1, 4]),
            Tiling::subgroups(units, [4, 4, 4], [2, 2]),
            Tiling::subgroups(units, [2, 2, 4], [2, 2]),
        ],
        (MatmulPath::WorkgroupMatrices, _) => vec![
            Tiling::workgroups([128, 256, 32], 256, problem.k),
            Tiling::workgroups([64, 64, 32], 128, problem.k),
            Tiling::workgroups([32, 32, 32], 128, problem.k),
        ],
    };
    all.retain(|tiling| tiling.runs_on(units));
    // Of two that differ only in how they share a tile, the first is faster.
    all.dedup_by_key(|tiling| [tiling.m, tiling.n]);
    all
}
