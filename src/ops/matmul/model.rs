//! A rough model of how long a plan takes, in microseconds. Plain data.
//!
//! Its rates are those of one compute unit of an H200, and only their ratios matter.

use super::{
    plan::Plan,
    sliced,
    tiling::{Cost, Method, Problem, Tiling},
    units::Units,
};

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
/// With `a` as the direct operand, a store of the result fills only half of each sector.
const SWAPPED_STORE: f64 = 177e-6;
/// Operands of up to so many bytes stay in the cache, and none of twice as many do. A step that
/// loads from memory waits so many microseconds longer.
const CACHED_BYTES: f64 = 24e6;
const MEMORY_LATENCY: f64 = 0.1;

/// For the sliced kernel: microseconds more to start, and for each fragment of sums that
/// goes through shared memory; and the bytes in a microsecond that reach a compute unit.
const SLICED_START: f64 = 0.2;
const SHARED_FRAGMENT: f64 = 0.018;
const SLICED_RATE: f64 = 128e3;

pub(super) fn cost(tiling: &Tiling, problem: &Problem) -> Cost {
    tiling.measured.unwrap_or_else(|| estimated_cost(tiling, problem))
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

/// What a workgroup takes besides its steps.
pub(super) fn fixed_time(tiling: &Tiling, parts: usize) -> f64 {
    let splits_sectors = parts == 1 && matches!(tiling.method, Method::Direct { swaps: true, .. });
    START + (tiling.m * tiling.n) as f64 * if splits_sectors { SWAPPED_STORE } else { STORE }
}

/// How long the busiest compute unit works and waits. `latency` is added to each step.
fn work(plan: Plan, problem: &Problem, units: usize, latency: f64) -> f64 {
    let (Plan { tiling, steps }, parts) = (plan, plan.parts(problem.k));
    let Cost { resident, busy, waiting } = cost(&tiling, problem);
    let (tiles, waiting) = (problem.tiles(&tiling), waiting + latency);
    if let Method::Sliced { cell, units } = tiling.method {
        let (cells, subgroups) =
            (sliced::cells(&tiling, cell), tiling.workgroup / units.subgroups.size);
        let shared = tiling.m.min(cell[0]).div_ceil(units.fragment) * cell[1] / units.fragment;
        let rounds = steps.div_ceil(subgroups / cells);
        let stepping = rounds as f64 * waiting + (steps * cells) as f64 * busy;
        let loaded = (tiling.m + tiling.n) * steps * tiling.k * problem.sizes[0];
        let sharing = (shared * subgroups) as f64 * SHARED_FRAGMENT;
        let fixed = SLICED_START + fixed_time(&tiling, parts) + sharing;
        return fixed + stepping.hypot(loaded as f64 / SLICED_RATE);
    }
    let groups = tiles.saturating_mul(parts).div_ceil(units);
    if resident == 1 && groups == 2 && tiles * (parts - 1) < units {
        // The units that the other parts leave idle take the last one.
        let alone = |steps: usize| fixed_time(&tiling, parts) + steps as f64 * (busy + waiting);
        let (long, short) =
            (alone(steps), alone(problem.k.div_ceil(tiling.k) - (parts - 1) * steps));
        let turns = tiles.div_ceil(units - tiles * (parts - 1));
        return (turns as f64 * short).clamp(long, long + short);
    }
    let (steps, stores) = (steps as f64, fixed_time(&tiling, parts) - START);
    groups.div_ceil(resident) as f64 * (START + steps * waiting)
        + groups as f64 * (steps * busy + stores)
}

pub(super) fn time(plan: Plan, problem: &Problem, units: &Units) -> f64 {
    let (Problem { batch, m, n, k, sizes, .. }, tiling) = (*problem, plan.tiling);
    let [batch, m, n, k, parts] = [batch, m, n, k, plan.parts(k)].map(|it| it as f64);
    let [a, b, result] = sizes.map(|it| it as f64);
    let operands = m * k * a + n * k * b;
    // Only the first tile to load a line of an operand waits for memory.
    let [rows, columns] = [tiling.m, tiling.n].map(|it| it as f64);
    let firsts = (rows / (n / columns).ceil() + columns / (m / rows).ceil()) / (rows + columns);
    let misses = (operands / CACHED_BYTES - 1.0).clamp(0.0, 1.0) * firsts;
    let is_fitted = tiling.measured.is_some() && !problem.is_quantized();
    let latency = if is_fitted { misses * MEMORY_LATENCY } else { 0.0 };
    let work = work(plan, problem, units.compute_units, latency);

    let units = units.compute_units as f64;
    let streaming = (operands + batch * m * n * result) / (units * MEMORY_RATE);
    let adding = SECOND_DISPATCH + parts * batch * m * n * 8.0 / (units * PARTS_RATE);
    // The two happen at once, but the shorter is never hidden altogether.
    work.hypot(streaming) + if parts > 1.0 { adding } else { 0.0 }
}
