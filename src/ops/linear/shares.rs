//! How `linear.comp` shares out its work. The rules are fitted to the layers of common models on an
//! H200.

use crate::{
    PhysicalDevice,
    ops::{
        Quantization,
        kernel::{compute_units, takes_largest_tiles, workgroup_with_memory},
        weights::UNIT,
    },
};

pub(super) const MOST_ROWS: usize = 4;
const LEAST_LANES: usize = 16;
const MOST_LANES: usize = 128;
const MOST_TEAMS: usize = 32;
const LEAST_WORKGROUP: usize = 256;
/// The invocations for each compute unit that keep enough loads in flight, of quantised weights and
/// of floats.
const INVOCATIONS: [usize; 2] = [768, 512];

/// For each row of `x`, the shared memory of an invocation's sums, and of a unit with its share of
/// the gaps.
const SUM_BYTES: usize = 24;
const UNIT_BYTES: usize = 96;
/// With at most this much for each invocation, a compute unit still holds enough of them.
const SHARED_BYTES: usize = 48;

pub(super) struct Work {
    pub rows: usize,
    /// Of outputs, or of a gate and what it multiplies.
    pub pairs: usize,
    pub inputs: usize,
    /// The weights that a lane takes at a time.
    pub unit: usize,
    pub quantization: Option<Quantization>,
}

/// What a workgroup takes. The fields are the shader's.
pub(super) struct Shares {
    pub teams: usize,
    pub lanes: usize,
    pub rows: usize,
    pub pairs: usize,
    pub chunk: usize,
}

impl Shares {
    pub fn new(work: &Work, device: &PhysicalDevice) -> Self {
        let shared_bytes = device.limits().max_compute_shared_memory_size as usize;
        let (rows, units) = (work.rows.next_power_of_two().min(MOST_ROWS), work.inputs / work.unit);
        let largest = if rows == 1 && takes_largest_tiles(device) { 1024 } else { 512 };
        let limit = workgroup_with_memory(device.limits(), largest, rows * SUM_BYTES);

        let fitting = (shared_bytes / (rows * UNIT_BYTES)).min(limit / 2).min(MOST_LANES);
        let most = (1 << fitting.ilog2()).min(units.next_power_of_two()).max(LEAST_LANES);
        // A second pair spreads the work on `x`, if there are enough to fill the device even so.
        let wanted = INVOCATIONS[usize::from(work.quantization.is_none())] * compute_units(device);
        let pairs = if work.pairs * most * rows * rows >= 6 * wanted { 2 } else { 1 };
        let all_teams = work.pairs.div_ceil(pairs);
        // The nearest power of two.
        let lanes = (2 * wanted).div_ceil(3 * all_teams * rows).next_power_of_two();
        let lanes = lanes.clamp(LEAST_LANES, most);

        // An invocation prepares about one run of `x`, unless that leaves compute units idle.
        // Blocks that take many loads are faster in smaller workgroups.
        let runs = (rows * work.inputs / UNIT).next_power_of_two().max(LEAST_WORKGROUP);
        let is_wide = matches!(work.quantization, Some(Quantization::Q8_0 | Quantization::Q6_K));
        let mut workgroup = if is_wide { runs / 2 } else { runs }.min(limit);
        while workgroup > LEAST_WORKGROUP / 2
            && all_teams * lanes / workgroup < compute_units(device) * 9 / 10
        {
            workgroup /= 2;
        }
        let teams = (workgroup / lanes).clamp(2, MOST_TEAMS);

        let room = shared_bytes.min(teams * lanes * SHARED_BYTES) / (rows * UNIT_BYTES);
        let chunk = units.div_ceil(lanes).min(room / lanes).max(1) * lanes;
        Self { teams, lanes, rows, pairs, chunk }
    }
}
