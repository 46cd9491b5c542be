//! Chooses the kernel and the tile for a product. Plain data.
//!
//! The tiles are those that ran fastest on an H100.

use super::units::{SubgroupUnits, Units};
use crate::error::{Result, ensure, error};

/// The 16-bit elements that the matrix units' kernels load at once.
pub(super) const VECTOR: usize = 8;

/// Up to this many rows, a product costs little more than reading `b`.
const FEW_ROWS: usize = 4;

/// A smaller tile is chosen if a larger one would give fewer workgroups than this, since that
/// would leave much of a large GPU idle.
const ENOUGH_TILES: usize = 100;

/// Subgroup matrices, which our kernel stages itself, are faster than workgroup matrices, which the
/// driver stages. The exception is in products as narrow and shallow as attention heads, where
/// there is little to overlap.
const NARROW: usize = 32;
const SHALLOW: usize = 128;

/// The fragments of sums that a subgroup keeps, unless the device takes the largest tiles. With 16,
/// RDNA 3 spills up to 96 registers, because each operand fragment is held several times over.
const MAX_SUMS: usize = 8;

/// lavapipe 22.3 silently ends all loops after 65,535 iterations in all, and a step takes two.
const CPU_STEPS: usize = 30_000;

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
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Problem {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub b_row_major: bool,
}

/// A kernel, and the constants that are its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Method {
    FewRows { lanes: usize },
    Registers { quads: [usize; 2], stages: usize, unroll: bool },
    Subgroup { grid: [usize; 2], fragment: usize, required_size: Option<u32> },
    Workgroup { unroll: usize },
}

/// A workgroup computes `m × n` of the result, `k` terms at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tiling {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub workgroup: usize,
    pub method: Method,
}

impl Tiling {
    fn few_rows(problem: &Problem, max_workgroup: usize) -> Self {
        // If `b` is row-major, enough teams must work side by side to read whole cache lines.
        let least_teams = if problem.b_row_major { 16 } else { 1 };
        let most_lanes = (max_workgroup / least_teams).clamp(1, 256);
        let lanes = problem.k.div_ceil(32).next_power_of_two().max(8).min(most_lanes);
        let workgroup = (lanes * least_teams).max(256).min(max_workgroup);
        let m = problem.m.next_power_of_two().min(FEW_ROWS);
        Self {
            m,
            n: workgroup / lanes * 4,
            k: lanes * 8,
            workgroup,
            method: Method::FewRows { lanes },
        }
    }

    fn registers([m, n, k]: [usize; 3], quads: [usize; 2], stages: usize, unroll: bool) -> Self {
        let workgroup = m * n / (16 * quads[0] * quads[1]);
        Self { m, n, k, workgroup, method: Method::Registers { quads, stages, unroll } }
    }

    /// The tile's sides are counted in fragments.
    fn subgroups(units: SubgroupUnits, tile: [usize; 3], grid: [usize; 2]) -> Self {
        let SubgroupUnits { fragment, size, must_require } = units;
        let [m, n, k] = tile.map(|fragments| fragments * fragment);
        let required_size = must_require.then_some(size as u32);
        let method = Method::Subgroup { grid, fragment, required_size };
        Self { m, n, k, workgroup: grid[0] * grid[1] * size, method }
    }

    /// Only whole runs of unrolled steps are fast, so a shallow product unrolls fewer.
    fn workgroups([m, n, k]: [usize; 3], workgroup: usize, depth: usize) -> Self {
        let unroll = [16, 4].into_iter().find(|steps| steps * k <= depth).unwrap_or(1);
        Self { m, n, k, workgroup, method: Method::Workgroup { unroll } }
    }

    pub fn path(&self) -> MatmulPath {
        match self.method {
            Method::FewRows { .. } => MatmulPath::FewRows,
            Method::Registers { .. } => MatmulPath::Registers,
            Method::Subgroup { .. } => MatmulPath::SubgroupMatrices,
            Method::Workgroup { .. } => MatmulPath::WorkgroupMatrices,
        }
    }

    pub fn uses_matrix_units(&self) -> bool {
        matches!(self.method, Method::Subgroup { .. } | Method::Workgroup { .. })
    }

    /// The shared memory that the kernel declares, for the worst layout of the operands.
    fn shared_bytes(&self) -> usize {
        let Self { m, n, k, .. } = *self;
        let padded = |outer: usize| (outer * (k + VECTOR)).max(k * (outer + VECTOR));
        match self.method {
            Method::FewRows { .. } => self.workgroup * 16,
            Method::Registers { stages, .. } => stages * k * (m + n + 4) * 4,
            Method::Subgroup { .. } => (padded(m) + padded(n)) * 2,
            Method::Workgroup { .. } => 0,
        }
    }

    fn runs_on(&self, units: &Units) -> bool {
        let Self { m, n, k, workgroup, .. } = *self;
        let shape_suits = match self.method {
            // Every invocation must load the same number of vectors. A CPU driver expands each
            // fragment's arithmetic into plain instructions, and takes minutes to compile a large
            // tile.
            Method::Subgroup { grid: [down, across], fragment, .. } => {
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

/// The tilings of `path`, largest first.
fn candidates(path: MatmulPath, problem: &Problem, units: &Units) -> Vec<Tiling> {
    // Unrolled code costs a CPU driver seconds to compile.
    let unroll = !units.is_cpu || problem.k > CPU_STEPS;
    match (path, units.subgroup) {
        (MatmulPath::FewRows, _) => vec![Tiling::few_rows(problem, units.max_workgroup)],
        (MatmulPath::Registers, _) => vec![
            Tiling::registers([128, 128, 8], [2, 4], 2, unroll),
            Tiling::registers([64, 64, 16], [2, 1], 1, unroll),
            Tiling::registers([32, 32, 32], [1, 1], 1, unroll),
        ],
        (MatmulPath::SubgroupMatrices, None) => vec![],
        (MatmulPath::SubgroupMatrices, Some(units)) => vec![
            Tiling::subgroups(units, [8, 16, 2], [2, 4]),
            Tiling::subgroups(units, [8, 8, 2], [2, 2]),
            Tiling::subgroups(units, [8, 8, 2], [2, 4]),
            Tiling::subgroups(units, [4, 8, 2], [2, 2]),
            Tiling::subgroups(units, [4, 4, 2], [2, 2]),
            Tiling::subgroups(units, [4, 4, 4], [2, 2]),
            Tiling::subgroups(units, [2, 2, 4], [2, 2]),
        ],
        (MatmulPath::WorkgroupMatrices, _) => vec![
            Tiling::workgroups([128, 256, 32], 256, problem.k),
            Tiling::workgroups([64, 64, 32], 128, problem.k),
            Tiling::workgroups([32, 32, 32], 128, problem.k),
        ],
    }
}

/// The largest tile that the product mostly fills, and that gives enough workgroups.
fn best(path: MatmulPath, problem: &Problem, units: &Units) -> Option<Tiling> {
    let Problem { batch, m, n, .. } = *problem;
    let mut all = candidates(path, problem, units);
    all.retain(|tiling| tiling.runs_on(units));
    let suits = |tiling: &&Tiling| {
        let tiles = batch * m.div_ceil(tiling.m) * n.div_ceil(tiling.n);
        2 * m > tiling.m && 2 * n > tiling.n && tiles >= ENOUGH_TILES
    };
    all.iter().find(suits).or(all.last()).copied()
}

pub(super) fn choose(problem: &Problem, units: &Units, path: Option<MatmulPath>) -> Result<Tiling> {
    use MatmulPath::*;
    let paths: &[MatmulPath] = match &path {
        Some(path) => std::slice::from_ref(path),
        None if problem.m <= FEW_ROWS => &[FewRows],
        None if problem.n <= NARROW && problem.k <= SHALLOW => {
            &[WorkgroupMatrices, SubgroupMatrices, Registers]
        }
        None => &[SubgroupMatrices, WorkgroupMatrices, Registers],
    };
    let tiling = paths.iter().find_map(|&path| best(path, problem, units)).ok_or_else(|| {
        let needs = match path {
            Some(WorkgroupMatrices) => "f16 or bf16 operands and VK_NV_cooperative_matrix2",
            Some(SubgroupMatrices) => "f16 or bf16 operands and VK_KHR_cooperative_matrix",
            _ => "workgroups of 128 invocations",
        };
        error!(
            Unsupported,
            "this device has no path {:?} for these operands; it needs {needs}",
            paths[paths.len() - 1]
        )
    })?;
    let max_k = CPU_STEPS * tiling.k;
    ensure!(
        !units.is_cpu || problem.k <= max_k,
        LimitExceeded,
        "the product sums {} terms, but on a CPU device this one can sum at most {max_k}; add the \
         products of slices",
        problem.k
    );
    Ok(tiling)
}

#[cfg(test)]
mod tests {
    use super::{MatmulPath::*, *};

    fn plain() -> Units {
        Units { max_workgroup: 1024, shared_bytes: 48 << 10, ..Units::default() }
    }

    fn with_subgroups(size: usize) -> Units {
        Units {
            subgroup: Some(SubgroupUnits { fragment: 16, size, must_require: true }),
            ..plain()
        }
    }

    fn tiling(units: &Units, m: usize, n: usize) -> Tiling {
        choose(&Problem { batch: 1, m, n, k: 128, b_row_major: true }, units, None).unwrap()
    }

    #[test]
    fn the_path_follows_the_device_and_the_shape() {
        let workgroup = vec![(128, [32, 16, 16]), (256, [32, 32, 16])];
        let both = Units { workgroup, ..with_subgroups(32) };
        assert_eq!(tiling(&plain(), 4096, 4096).path(), Registers);
        assert_eq!(tiling(&with_subgroups(32), 4096, 4096).path(), SubgroupMatrices);
        assert_eq!(tiling(&both, 4096, 4096).path(), SubgroupMatrices);
        assert_eq!(tiling(&both, 4096, 32).path(), WorkgroupMatrices);
        assert_eq!(tiling(&both, 1, 4096).path(), FewRows);
    }

    #[test]
    fn tiles_shrink_with_the_product_and_with_the_device() {
        let least = Units { max_workgroup: 128, shared_bytes: 16 << 10, ..plain() };
        assert_eq!(tiling(&plain(), 4096, 4096).m, 128);
        assert_eq!(tiling(&least, 4096, 4096).m, 64);
        assert_eq!(tiling(&plain(), 256, 256).m, 32);
        assert_eq!(tiling(&plain(), 20, 1 << 20).m, 32);
    }

    #[test]
    fn only_some_devices_get_the_largest_tile() {
        let sides = |units: &Units| {
            let tiling = tiling(units, 4096, 4096);
            [tiling.m, tiling.n, tiling.workgroup]
        };
        assert_eq!(
            sides(&Units { takes_largest_tiles: true, ..with_subgroups(32) }),
            [128, 256, 256]
        );
        assert_eq!(sides(&with_subgroups(64)), [128, 128, 512]);
    }

    #[test]
    fn every_subgroup_size_has_a_tile() {
        for size in [8, 16, 32, 64, 128] {
            assert_eq!(tiling(&with_subgroups(size), 32, 32).path(), SubgroupMatrices, "{size}");
        }
    }
}
