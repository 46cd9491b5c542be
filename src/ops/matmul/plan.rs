//! Chooses the tile for a product, and into how many parts to cut `k`. Plain data.
//!
//! It takes the plan that a rough model of a GPU finds fastest. The model's rates are those of one
//! compute unit of an H200, and only their ratios matter.

use super::{
    measured,
    tiling::{Cost, FEW_ROWS, MatmulPath, Method, Problem, Tiling, tilings},
    units::Units,
};
use crate::error::{Result, error};

/// Subgroup matrices, which our kernel stages itself, are faster than workgroup matrices, which the
/// driver stages. The exception is in products as narrow and shallow as attention heads, where
/// there is little to overlap.
const NARROW: usize = 32;
const SHALLOW: usize = 128;

/// For a tiling that has not been measured: operations in a microsecond,
const MATRIX_RATE: f64 = 3.3e6;
const REGISTER_RATE: f64 = 0.4e6;
/// bytes in a microsecond through shared memory and from the cache,
const SHARED_RATE: f64 = 150e3;
const CACHE_RATE: f64 = 60e3;
/// microseconds that a step waits for its loads,
const WAITING: f64 = 0.2;
/// the registers and the invocations that a compute unit holds,
const REGISTERS: usize = 1 << 16;
const INVOCATIONS: usize = 2048;
/// and the registers that an invocation needs for other than its sums and its loads in flight.
const OTHER_REGISTERS: usize = 64;

/// Bytes in a microsecond from the device's memory, and of the parts' sums, there and back.
const MEMORY_RATE: f64 = 35e3;
const PARTS_RATE: f64 = 45e3;
/// Microseconds for a workgroup's first loads, to store an element, and for a barrier and the
/// dispatch that adds up parts.
const START: f64 = 1.3;
const STORE: f64 = 73e-6;
const SECOND_DISPATCH: f64 = 3.0;
/// Operands of more bytes do not stay in the cache. A step on the matrix units then takes at least
/// so many microseconds, however little it does.
const CACHED_BYTES: f64 = 32e6;
const MEMORY_LATENCY: f64 = 0.76;

/// `k` is cut into two or three parts, or into as many as give each compute unit so many quarters
/// of a workgroup.
const QUARTERS: [usize; 8] = [2, 4, 8, 12, 16, 20, 24, 32];
/// A part takes at least so many steps.
const MIN_STEPS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Plan {
    pub tiling: Tiling,
    /// Each part of `k` has a workgroup for each tile.
    pub parts: usize,
}

impl Plan {
    /// The terms in a part, for a product of `k` terms.
    pub fn part_length(&self, k: usize) -> usize {
        (k.div_ceil(self.tiling.k).div_ceil(self.parts) * self.tiling.k).min(k)
    }

    /// In microseconds.
    fn time(&self, problem: &Problem, units: &Units, cost: Cost) -> f64 {
        let (Self { tiling, parts }, Problem { batch, m, n, k, sizes, .. }) = (*self, *problem);
        let groups = problem.tiles(&tiling).saturating_mul(parts).div_ceil(units.compute_units);
        let steps = k.div_ceil(tiling.k).div_ceil(parts) as f64;
        let waves = groups.div_ceil(cost.resident) as f64;
        let waiting = waves * (START + steps * cost.waiting);
        let busy = groups as f64 * (steps * cost.busy + (tiling.m * tiling.n) as f64 * STORE);

        let [batch, m, n, k, units] = [batch, m, n, k, units.compute_units].map(|it| it as f64);
        let [a, b, result] = sizes.map(|it| it as f64);
        let operands = m * k * a + n * k * b;
        let stalls =
            tiling.measured.is_some() && !problem.is_quantized() && operands > CACHED_BYTES;
        let work = (waiting + busy).max(if stalls { waves * steps * MEMORY_LATENCY } else { 0.0 });
        let streaming = (operands + batch * m * n * result) / (units * MEMORY_RATE);
        let adding = SECOND_DISPATCH + parts as f64 * batch * m * n * 8.0 / (units * PARTS_RATE);
        // The two happen at once, but the shorter is never hidden altogether.
        (work.powi(2) + streaming.powi(2)).sqrt() + if parts > 1 { adding } else { 0.0 }
    }
}

fn estimated_cost(tiling: &Tiling, problem: &Problem) -> Cost {
    let loaded = (tiling.m * problem.sizes[0] + tiling.n * problem.sizes[1]) * tiling.k;
    let rate = match tiling.method {
        _ if tiling.uses_matrix_units() => MATRIX_RATE,
        // The fewer sums an invocation has, the more it waits for shared memory.
        Method::Registers { quads: [m, n], .. } => REGISTER_RATE / (0.94 + 0.5 / (m * n) as f64),
        _ => REGISTER_RATE,
    };
    let operations = (2 * tiling.m * tiling.n * tiling.k) as f64;
    let registers = tiling.m * tiling.n + loaded / 4 + OTHER_REGISTERS * tiling.workgroup;
    Cost {
        resident: (REGISTERS / registers).min(INVOCATIONS / tiling.workgroup).max(1),
        busy: (operations / rate + loaded as f64 / SHARED_RATE).max(loaded as f64 / CACHE_RATE),
        waiting: WAITING,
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

/// Every plan for the problem with its time, in an order that is always the same. There is one.
pub(super) fn plans(
    problem: &Problem,
    units: &Units,
    path: Option<MatmulPath>,
) -> Result<Vec<(Plan, f64)>> {
    let mut plans = Vec::with_capacity(64);
    for tiling in best_path(problem, units, path)? {
        let (steps, tiles) = (problem.k.div_ceil(tiling.k), problem.tiles(&tiling));
        let cost = tiling.measured.unwrap_or_else(|| estimated_cost(&tiling, problem));
        let filling = QUARTERS.map(|quarters| quarters * units.compute_units / 4 / tiles);
        let most = match tiling.method {
            Method::Workgroup { .. } | Method::Double => 1,
            _ => (steps / MIN_STEPS).min(units.max_partial_sums / problem.partial_sums()),
        };
        let most = most.min(filling[QUARTERS.len() - 1]).max(1);
        let mut last = 0;
        for parts in [1, 2, 3].into_iter().chain(filling).map(|parts| parts.min(most)) {
            if parts > last {
                let plan = Plan { tiling, parts };
                plans.push((plan, plan.time(problem, units, cost)));
                last = parts;
            }
        }
    }
    Ok(plans)
}

/// The index of the plan that takes the least time.
pub(super) fn fastest(plans: &[(Plan, f64)]) -> usize {
    (0..plans.len()).min_by(|&a, &b| plans[a].1.total_cmp(&plans[b].1)).unwrap_or(0)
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
        let plans = plans(&problem, units, None).unwrap();
        plans[fastest(&plans)].0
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
            let Plan { tiling, parts } = choice(units, problem([4096; 3]));
            [tiling.m, tiling.n, tiling.workgroup, parts]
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
            problem(shape).tiles(&plan.tiling) * plan.parts
        };
        for shape in [[64, 64, 262_144], [32, 4096, 14_336], [512, 2048, 8192], [8, 256, 16_384]] {
            assert!(groups(&largest(), shape) >= 100, "{shape:?}");
        }
        assert!(groups(&Units { compute_units: 8, ..largest() }, [64, 64, 262_144]) <= 64);
        for shape in [[32, 384, 384], [1, 4096, 4096], [8192, 384, 384]] {
            assert_eq!(choice(&largest(), problem(shape)).parts, 1, "{shape:?}");
        }
    }

    #[test]
    fn weights_that_come_from_memory_get_several_workgroups_for_each_compute_unit() {
        for shape in [[32, 14_336, 4096], [64, 14_336, 4096], [63, 16_320, 8832]] {
            let plan = choice(&measured(), problem(shape));
            assert!(problem(shape).tiles(&plan.tiling) * plan.parts > 200, "{shape:?}: {plan:?}");
        }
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
            for tiling in tilings(path, &any, &measured()) {
                let batch = Problem { batch: 264, m: tiling.m, n: tiling.n, k: 1024, ..any };
                let plans = plans(&batch, &measured(), Some(path)).unwrap();
                assert_eq!(plans[fastest(&plans)].0.tiling, tiling);
            }
        }
    }

    #[test]
    fn a_growing_batch_of_rows_takes_few_tiles() {
        for units in [largest(), measured()] {
            let mut tiles = Vec::new();
            for m in 1..=4096 {
                let tiling = choice(&units, problem([m, 4096, 4096])).tiling;
                tiles.extend(Some(tiling).filter(|tiling| !tiles.contains(tiling)));
            }
            assert!(tiles.len() <= 7, "{tiles:#?}");
        }
    }

    proptest! {
        #[test]
        fn parts_are_whole_steps_and_their_sums_can_be_bound(
            shape in (1..300usize, 1..3000usize, 1..300_000usize),
            max_partial_sums in 0..1usize << 22,
        ) {
            let (problem, units) = (problem(shape.into()), Units { max_partial_sums, ..largest() });
            for (plan, _) in plans(&problem, &units, None).unwrap() {
                let length = plan.part_length(problem.k);
                prop_assert!(length == problem.k || length.is_multiple_of(plan.tiling.k));
                prop_assert!(problem.k.div_ceil(length) <= plan.parts);
                prop_assert!(plan.parts == 1 || problem.partial_sums() * plan.parts <= max_partial_sums);
            }
        }
    }
}
