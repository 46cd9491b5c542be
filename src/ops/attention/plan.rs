//! Chooses the kernel for attention, and into how many parts to cut the keys. Plain data.

use crate::ops::subgroups::{FixedSubgroups, SubgroupUnits};

const ROWS_WORKGROUP: usize = 128;
/// The elements of a head that a lane holds at least, and of all its rows together at most.
const OCTET: usize = 8;
const HELD: usize = 32;
/// Up to this many rows for a key head, reading the keys costs more than multiplying them.
const FEW_ROWS: usize = 8;
/// The workgroups that a compute unit holds, of the kernel for few rows.
const RESIDENT: usize = 4;
/// A part has at least so many keys, which pay for writing it and reading it back.
const LEAST_PART: usize = 64;
const MAX_PARTS: usize = 32;
/// On AMD's chips, the fragments of a larger head do not fit the registers.
const PORTABLE_MATRIX_HEAD: usize = 192;
/// A CPU driver takes over a minute to compile the fragments of a head of twice this size.
const CPU_MATRIX_HEAD: usize = 128;

/// The limits and features of a device that decide the plan.
#[derive(Clone, Copy, Debug)]
pub(super) struct Capabilities {
    pub subgroups: Option<FixedSubgroups>,
    /// For the type of the operands, if they have one type and can be loaded in vectors.
    pub units: Option<SubgroupUnits>,
    pub max_workgroup: usize,
    pub shared_bytes: usize,
    pub compute_units: usize,
    pub is_cpu: bool,
    pub confuses_barriers: bool,
    pub takes_largest_tiles: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    /// The key heads of all sequences.
    pub problems: usize,
    /// The queries of all the heads that share a key head.
    pub rows: usize,
    pub keys: usize,
    pub head: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Method {
    /// Teams of more than one lane need the subgroups.
    Rows {
        lanes: usize,
        subgroups: Option<FixedSubgroups>,
    },
    Matrices {
        units: SubgroupUnits,
    },
}

/// A workgroup takes `rows` rows, and goes through one part of their keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Plan {
    pub method: Method,
    pub workgroup: usize,
    pub rows: usize,
    /// The keys that a team, or for matrices the workgroup, takes at a time.
    pub keys: usize,
    pub parts: usize,
    /// The fewest keys that a part gets, unless it is the last that gets any.
    pub least_part: usize,
}

impl Plan {
    pub fn new(sizes: Sizes, device: &Capabilities) -> Self {
        let matrices = Self::for_matrices(sizes, device).filter(|_| sizes.rows > FEW_ROWS);
        let resident = if matrices.is_some() { 1 } else { RESIDENT };
        let plan = matrices.unwrap_or_else(|| Self::for_rows(sizes, device));
        let room = resident * device.compute_units / plan.blocks(sizes);
        let least = if matrices.is_some() { 4 * LEAST_PART } else { LEAST_PART };
        Self { parts: room.min(sizes.keys / least).clamp(1, MAX_PARTS), least_part: least, ..plan }
    }

    pub fn blocks(&self, sizes: Sizes) -> usize {
        sizes.problems * sizes.rows.div_ceil(self.rows)
    }

    fn for_rows(sizes: Sizes, device: &Capabilities) -> Self {
        let workgroup = ROWS_WORKGROUP;
        let subgroups = device.subgroups.filter(|it| it.size <= workgroup && sizes.head > OCTET);
        let octets = sizes.head.div_ceil(OCTET).next_power_of_two();
        let lanes = subgroups.map_or(1, |it| it.size.min(octets));
        let rows =
            (HELD / OCTET * lanes / octets).clamp(1, sizes.rows.next_power_of_two().min(lanes));
        // Where even all the parts leave the device partly empty, each workgroup takes one row.
        let is_sparse = sizes.problems * sizes.rows.div_ceil(rows) * MAX_PARTS
            < RESIDENT * device.compute_units;
        let rows = if is_sparse { 1 } else { rows };
        // Unrolled code costs a CPU driver seconds to compile.
        let keys = if device.is_cpu || lanes < octets { 1 } else { 4 };
        Self {
            method: Method::Rows { lanes, subgroups },
            workgroup,
            rows,
            keys,
            parts: 1,
            least_part: 1,
        }
    }

    /// The largest workgroup that fits, and that the rows fill at least half of.
    fn for_matrices(sizes: Sizes, device: &Capabilities) -> Option<Self> {
        let units @ SubgroupUnits { fragment, subgroups } = device.units?;
        // More fragments of keys would not fit shared memory, or on AMD's chips the registers. A
        // head that is not small gets half as many.
        let (fragments, small_head, largest_head) = match device {
            Capabilities { is_cpu: true, .. } => (2, CPU_MATRIX_HEAD / 2, CPU_MATRIX_HEAD),
            Capabilities { takes_largest_tiles: true, .. } => (4, 128, usize::MAX),
            _ => (2, 128, PORTABLE_MATRIX_HEAD),
        };
        if sizes.head > largest_head {
            return None;
        }
        let line = 2 * (sizes.head.next_multiple_of(fragment) + OCTET);
        let keys = fragment * if sizes.head > small_head { fragments / 2 } else { fragments };
        let plan = |count: usize| {
            let (workgroup, rows) = (count * subgroups.size, count * fragment);
            let shared_bytes = rows.max(2 * keys) * line + rows * (6 * fragment + 8);
            let is_filled = count <= 4
                || sizes.problems * sizes.rows.div_ceil(rows) >= device.compute_units / 2
                    && sizes.rows > rows / 2;
            (is_filled && workgroup <= device.max_workgroup && shared_bytes <= device.shared_bytes)
                .then_some(Self {
                    method: Method::Matrices { units },
                    workgroup,
                    rows,
                    keys,
                    parts: 1,
                    least_part: 1,
                })
        };
        [8, 4]
            .into_iter()
            .find_map(|count| plan(if device.confuses_barriers { 1 } else { count }))
            .filter(|_| subgroups.size >= fragment)
    }
}
