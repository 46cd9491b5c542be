//! Lists the tiles for a product, and the ways to cut `k` into parts. Plain data.

use std::cmp::Reverse;

use super::{
    measured, model, sliced,
    tiling::{FEW_ROWS, MatmulPath, Method, Problem, Tiling, tilings},
    units::Units,
};
use crate::error::{Result, error};

/// Subgroup matrices, which our kernel stages itself, are faster than workgroup matrices, which the
/// driver stages. The exception is in products as narrow and shallow as attention heads, where
/// there is little to overlap.
const NARROW: usize = 32;
const SHALLOW: usize = 128;

/// `k` is cut into two or three parts, or into as many as give each compute unit so many quarters
/// of a workgroup.
const QUARTERS: [usize; 8] = [2, 4, 8, 12, 16, 20, 24, 32];
/// A part takes at least so many steps.
const MIN_STEPS: usize = 2;
/// The sliced kernel has many plans that are nearly the same. So many are kept for each cell.
const SLICED_PLANS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Plan {
    pub tiling: Tiling,
    /// The steps in each part of `k` but the last. A part has a workgroup for each tile.
    pub steps: usize,
}

impl Plan {
    /// With at most so many parts, which are as equal as can be, but no more than are allowed.
    pub fn even(tiling: Tiling, parts: usize, problem: &Problem, units: &Units) -> Self {
        let parts = parts.clamp(1, problem.most_parts(&tiling, units));
        Self { tiling, steps: problem.k.div_ceil(tiling.k).div_ceil(parts) }
    }

    /// The terms in a part, for a product of `k` terms.
    pub fn part_length(&self, k: usize) -> usize {
        (self.steps * self.tiling.k).min(k)
    }

    pub fn parts(&self, k: usize) -> usize {
        k.div_ceil(self.part_length(k))
    }
}

impl Problem {
    pub fn is_quantized(&self) -> bool {
        self.sizes[1] == 1
    }

    pub fn tiles(&self, tiling: &Tiling) -> usize {
        self.batch * self.m.div_ceil(tiling.m) * self.n.div_ceil(tiling.n)
    }

    /// The `f32` that one part writes. Its rows are whole quads.
    pub fn partial_sums(&self) -> usize {
        self.batch * self.m * self.n.next_multiple_of(4)
    }

    fn most_parts(&self, tiling: &Tiling, units: &Units) -> usize {
        if matches!(tiling.method, Method::Workgroup { .. } | Method::Double) {
            return 1;
        }
        let filling = QUARTERS[QUARTERS.len() - 1] * units.compute_units / 4 / self.tiles(tiling);
        let long_enough = self.k.div_ceil(tiling.k) / MIN_STEPS;
        long_enough.min(units.max_partial_sums / self.partial_sums()).min(filling).max(1)
    }
}

/// The tilings of the first path that suits the problem and the device.
fn best_path(problem: &Problem, units: &Units, path: Option<MatmulPath>) -> Result<Vec<Tiling>> {
    use MatmulPath::*;
    // The matrix units beat the kernel for few rows from two on, unless an operand must be packed,
    // as that of a batch of growing attention heads often would.
    let has_rows = problem.m > FEW_ROWS || problem.has_windows;
    let is_layer = problem.m > 1 && problem.batch == 1 && problem.has_vectors;
    let is_narrow = problem.n <= NARROW && problem.k <= SHALLOW;
    if path.is_none()
        && (has_rows || is_layer)
        && !is_narrow
        && let Some(tilings) = measured::tilings(None, problem, units)
    {
        return Ok(tilings);
    }
    let paths: &[MatmulPath] = match &path {
        Some(path) => std::slice::from_ref(path),
        None if !has_rows => &[FewRows, Registers],
        None if is_narrow => &[WorkgroupMatrices, SubgroupMatrices, Registers],
        None => &[SubgroupMatrices, WorkgroupMatrices, Registers],
    };
    let mut found = paths.iter().map(|&path| tilings(path, problem, units));
    found.find(|tilings| !tilings.is_empty()).ok_or_else(|| {
        let needs = match path {
            Some(FewRows | WorkgroupMatrices) if problem.has_windows => {
                "a product, not a convolution"
            }
            Some(FewRows) => "operands of at most 32 bits",
            Some(WorkgroupMatrices) => "f16 or bf16 operands and VK_NV_cooperative_matrix2",
            Some(SubgroupMatrices | DirectMatrices) => {
                "f16 or bf16 operands and VK_KHR_cooperative_matrix"
            }
            _ => "workgroups of 128 invocations",
        };
        error!(
            Unsupported,
            "this device has no path {:?} for these operands; it needs {needs}",
            paths[paths.len() - 1]
        )
    })
}

/// The ways to cut `k` for a tiling, with the fewest parts first.
fn cuts(tiling: Tiling, problem: &Problem, units: &Units) -> Vec<Plan> {
    let tiles = problem.tiles(&tiling);
    let filling = QUARTERS.map(|quarters| quarters * units.compute_units / 4 / tiles);
    let even = [1, 2, 3].into_iter().chain(filling);
    let mut plans = Vec::from_iter(even.map(|parts| Plan::even(tiling, parts, problem, units)));
    plans.extend(with_short_last_part(tiling, problem, units));
    plans.sort_by_key(|plan| Reverse(plan.steps));
    plans.dedup();
    plans
}

/// Where a compute unit holds one workgroup, equal parts may leave many units idle. Those can take
/// a last part, of several tiles each, if that is shorter than the others.
fn with_short_last_part(tiling: Tiling, problem: &Problem, units: &Units) -> Option<Plan> {
    let (tiles, steps) = (problem.tiles(&tiling), problem.k.div_ceil(tiling.k));
    let (long_parts, idle) = (units.compute_units / tiles, units.compute_units % tiles);
    let cost = model::cost(&tiling, problem);
    let is_possible = (1..problem.most_parts(&tiling, units)).contains(&long_parts);
    if cost.resident > 1 || idle == 0 || !is_possible {
        return None;
    }
    // A long part takes as long as so many short ones, each of which also starts and stores.
    let turns = tiles.div_ceil(idle);
    let overhead =
        (model::fixed_time(&tiling, long_parts + 1) / (cost.busy + cost.waiting)) as usize;
    let short = steps.checked_sub(long_parts * (turns - 1) * overhead)? / (long_parts * turns + 1);
    (short >= MIN_STEPS).then(|| Plan { tiling, steps: (steps - short).div_ceil(long_parts) })
}

/// Every plan for the problem with its time, the fastest first. There is one.
pub(super) fn plans(
    problem: &Problem,
    units: &Units,
    path: Option<MatmulPath>,
) -> Result<Vec<(Plan, f64)>> {
    let timed = |plan| (plan, model::time(plan, problem, units));
    let by_time = |a: &(Plan, f64), b: &(Plan, f64)| a.1.total_cmp(&b.1);
    let mut plans = Vec::with_capacity(64);
    for tiling in best_path(problem, units, path)? {
        if let Method::Sliced { .. } = tiling.method {
            let mut fitted = Vec::from_iter(sliced::plans(tiling, problem, units).map(timed));
            fitted.sort_by(by_time);
            fitted.dedup();
            plans.extend(fitted.into_iter().take(SLICED_PLANS));
        } else {
            plans.extend(cuts(tiling, problem, units).into_iter().map(timed));
        }
    }
    plans.sort_by(by_time);
    Ok(plans)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{MatmulPath::*, *};
    use crate::ops::subgroups::{FixedSubgroups, SubgroupUnits};

    fn plain() -> Units {
        Units {
            max_workgroup: 1024,
            shared_bytes: 48 << 10,
            compute_units: 132,
            max_partial_sums: 1 << 30,
            ..Units::default()
        }
    }

    fn with_subgroups(size: usize) -> Units {
        Units {
            subgroup: Some(SubgroupUnits {
                fragment: 16,
                subgroups: FixedSubgroups { size, must_require: true },
            }),
            ..plain()
        }
    }

    fn largest() -> Units {
        Units { takes_largest_tiles: true, ..with_subgroups(32) }
    }

    fn measured() -> Units {
        Units { is_measured: true, ..largest() }
    }

    fn problem([m, n, k]: [usize; 3]) -> Problem {
        Problem {
            batch: 1,
            m,
            n,
            k,
            a_row_major: true,
            b_row_major: false,
            has_vectors: true,
            sizes: [2; 3],
            has_windows: false,
        }
    }

    fn choice(units: &Units, problem: Problem) -> Plan {
        plans(&problem, units, None).unwrap()[0].0
    }

    fn tiling(units: &Units, m: usize, n: usize) -> Tiling {
        choice(units, problem([m, n, 128])).tiling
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
        assert_eq!(tiling(&measured(), 4096, 4096).path(), DirectMatrices);
        assert_eq!([1, 2].map(|m| tiling(&measured(), m, 4096).uses_matrix_units()), [false, true]);
    }

    #[test]
    fn tiles_shrink_with_the_product_and_with_the_device() {
        let least = Units { max_workgroup: 128, shared_bytes: 16 << 10, ..plain() };
        assert_eq!(tiling(&plain(), 4096, 4096).m, 128);
        assert_eq!(tiling(&least, 4096, 4096).m, 64);
        assert_eq!(tiling(&plain(), 256, 256).m, 32);
        assert_eq!(tiling(&plain(), 20, 1 << 20).m, 32);
        assert_eq!(tiling(&plain(), 12, 1 << 20).m, 16);
    }

    #[test]
    fn only_some_devices_get_the_largest_tile() {
        let sides = |units: &Units| {
            let plan @ Plan { tiling, .. } = choice(units, problem([4096; 3]));
            [tiling.m, tiling.n, tiling.workgroup, plan.parts(4096)]
        };
        assert_eq!(sides(&largest()), [128, 256, 256, 1]);
        assert_eq!(sides(&with_subgroups(64)), [128, 128, 512, 1]);
    }

    #[test]
    fn every_subgroup_size_has_a_tile() {
        for size in [8, 16, 32, 64, 128] {
            assert_eq!(tiling(&with_subgroups(size), 32, 32).path(), SubgroupMatrices, "{size}");
        }
    }

    #[test]
    fn k_is_cut_until_the_device_is_full_and_not_for_a_small_product() {
        let groups = |units: &Units, shape| {
            let plan = choice(units, problem(shape));
            problem(shape).tiles(&plan.tiling) * plan.parts(shape[2])
        };
        for shape in [[64, 64, 262_144], [32, 4096, 14_336], [512, 2048, 8192], [8, 256, 16_384]] {
            assert!(groups(&largest(), shape) >= 100, "{shape:?}");
        }
        assert!(groups(&Units { compute_units: 8, ..largest() }, [64, 64, 262_144]) <= 64);
        for shape in [[32, 384, 384], [1, 4096, 4096], [8192, 384, 384]] {
            assert_eq!(choice(&largest(), problem(shape)).parts(shape[2]), 1, "{shape:?}");
        }
    }

    #[test]
    fn weights_that_come_from_memory_get_many_subgroups_for_each_compute_unit() {
        for shape in [[32, 14_336, 4096], [64, 14_336, 4096], [63, 16_320, 8832]] {
            let plan = choice(&measured(), problem(shape));
            let groups = problem(shape).tiles(&plan.tiling) * plan.parts(shape[2]);
            assert!(groups * plan.tiling.workgroup > 200 * 128, "{shape:?}: {plan:?}");
        }
    }

    #[test]
    fn a_small_result_gets_about_one_tile_for_each_compute_unit_and_one_dispatch() {
        for shape in [[127, 320, 2816], [341, 832, 1152], [118, 2560, 1024], [25, 2112, 2240]] {
            let plan = choice(&measured(), problem(shape));
            assert!((100..=132).contains(&problem(shape).tiles(&plan.tiling)), "{plan:?}");
            assert_eq!(plan.parts(shape[2]), 1, "{plan:?}");
        }
    }

    #[test]
    fn units_that_would_be_idle_take_a_short_last_part() {
        let problem = Problem { b_row_major: true, ..problem([196, 10_304, 4736]) };
        let plan = choice(&measured(), problem);
        assert_eq!([problem.tiles(&plan.tiling), plan.parts(problem.k)], [82, 2]);
        assert!((3100..3400).contains(&plan.part_length(problem.k)), "{plan:?}");
    }

    /// So the tests on such a device force the slow way of both kernels.
    #[test]
    fn without_measurements_the_direct_path_slices_a_small_product_and_not_a_large_one() {
        let subgroups = FixedSubgroups { size: 8, must_require: false };
        let subgroup = Some(SubgroupUnits { fragment: 8, subgroups });
        let units = Units { subgroup, compute_units: 64, is_cpu: true, ..plain() };
        let is_sliced = |shape| {
            let plans = plans(&problem(shape), &units, Some(DirectMatrices)).unwrap();
            matches!(plans[0].0.tiling.method, Method::Sliced { .. })
        };
        assert_eq!([[3, 40, 1096], [256, 256, 64]].map(is_sliced), [true, false]);
    }

    /// The tests on a device reach each tile through these shapes.
    #[test]
    fn a_full_batch_of_one_tile_takes_that_tile() {
        let for_units = [[32, 32], [32, 128], [64, 64], [64, 128], [128, 128], [128, 256]];
        let for_registers = [[32, 32], [16, 128], [64, 64], [128, 128]];
        for (units, tiles) in [(largest(), &for_units[..]), (plain(), &for_registers)] {
            for &[m, n] in tiles {
                let batch = Problem { batch: 2 * units.compute_units, ..problem([m, n, 1024]) };
                let Tiling { m: rows, n: columns, .. } = choice(&units, batch).tiling;
                assert_eq!([rows, columns], [m, n]);
            }
        }
    }

    /// So do these, with the tiles that the test on a device lists.
    #[test]
    fn a_full_batch_of_one_measured_tile_takes_that_tile() {
        for (path, b_row_major) in
            [(DirectMatrices, false), (DirectMatrices, true), (SubgroupMatrices, true)]
        {
            let any = Problem { b_row_major, ..problem([1; 3]) };
            let is_fixed = |it: &Tiling| !matches!(it.method, Method::Sliced { .. });
            for tiling in tilings(path, &any, &measured()).into_iter().filter(is_fixed) {
                let batch = Problem { batch: 264, m: tiling.m, n: tiling.n, k: 1024, ..any };
                let plans = plans(&batch, &measured(), Some(path)).unwrap();
                assert_eq!(plans[0].0.tiling, tiling);
            }
        }
    }

    #[test]
    fn a_growing_batch_of_rows_takes_few_tiles() {
        for (units, b_row_major) in [(largest(), false), (measured(), false), (measured(), true)] {
            let mut tiles = Vec::new();
            for m in 1..=4096 {
                let mut tiling =
                    choice(&units, Problem { b_row_major, ..problem([m, 4096, 4096]) }).tiling;
                if let Method::Sliced { cell, .. } = tiling.method {
                    [tiling.m, tiling.n] = cell;
                }
                tiles.extend(Some(tiling).filter(|tiling| !tiles.contains(tiling)));
            }
            assert!(tiles.len() <= if b_row_major { 9 } else { 7 }, "{tiles:#?}");
        }
    }

    proptest! {
        #[test]
        fn parts_are_whole_steps_and_their_sums_can_be_bound(
            shape in (1..300usize, 1..3000usize, 1..300_000usize),
            max_partial_sums in 0..1usize << 22,
            is_measured: bool,
        ) {
            let units = Units { max_partial_sums, is_measured, ..largest() };
            let problem = problem(shape.into());
            for (plan, _) in plans(&problem, &units, None).unwrap() {
                let length = plan.part_length(problem.k);
                prop_assert!(length == problem.k || length.is_multiple_of(plan.tiling.k));
                let parts = plan.parts(problem.k);
                prop_assert!(parts == 1 || problem.partial_sums() * parts <= max_partial_sums);
            }
        }
    }
}
