//! What a device offers for a matrix product.

use crate::{
    DeviceKind, Feature, MatrixScope,
    ops::{
        call::room,
        kernel::{compute_units, takes_largest_tiles, workgroup_size},
        op::Op,
        storage::Storage,
        subgroups::{SubgroupUnits, multiplies, operand_type},
    },
};

/// What a device offers for operands of some types.
#[derive(Clone, Debug, Default)]
pub(super) struct Units {
    pub max_workgroup: usize,
    pub shared_bytes: usize,
    pub compute_units: usize,
    /// The `f32` that one binding can hold.
    pub max_partial_sums: usize,
    pub is_cpu: bool,
    pub takes_largest_tiles: bool,
    /// Whether the tilings of `measured.rs` are for its driver.
    pub is_measured: bool,
    pub subgroup: Option<SubgroupUnits>,
    /// The workgroup sizes that have matrices, each with the granularity of m, n and k.
    pub workgroup: Vec<(usize, [usize; 3])>,
}

impl Units {
    /// The matrix units need two operands of one type.
    pub fn of(op: &Op, operands: [Storage; 2]) -> Self {
        use Feature::*;
        let device = op.device();
        let has = |features: &[Feature]| features.iter().all(|&feature| device.has(feature));
        let mut units = Self {
            max_workgroup: workgroup_size(device.limits(), 1024),
            shared_bytes: device.limits().max_compute_shared_memory_size as usize,
            compute_units: compute_units(device),
            max_partial_sums: room(op, Storage::F32),
            is_cpu: device.kind() == DeviceKind::Cpu,
            is_measured: device.driver_name() == "NVIDIA",
            takes_largest_tiles: takes_largest_tiles(device),
            ..Self::default()
        };
        let same = Some(operands[0]).filter(|&first| first == operands[1]);
        let Some(operand) = same.and_then(|storage| operand_type(device, storage)) else {
            return units;
        };
        units.subgroup = SubgroupUnits::of(device, operands[0]);
        if has(&[
            CooperativeMatrixWorkgroupScope,
            CooperativeMatrixFlexibleDimensions,
            CooperativeMatrixPerElementOperations,
            CooperativeMatrixTensorAddressing,
        ]) {
            let shapes = device.flexible_matrices().iter();
            units.workgroup = (shapes
                .filter(|shape| multiplies(shape, operand, MatrixScope::Workgroup)))
            .filter_map(|s| {
                Some((s.workgroup_invocations? as usize, [s.m, s.n, s.k].map(|n| n as usize)))
            })
            .collect();
        }
        units
    }

    /// Whether the tilings of `measured.rs` are for its matrix units.
    pub fn has_measured_tiles(&self) -> bool {
        self.is_measured
            && self.subgroup.is_some_and(|it| [it.fragment, it.subgroups.size] == [16, 32])
    }
}

/// The same, for two operands of `f16`.
pub(in crate::ops) fn has_measured_tiles(op: &Op) -> bool {
    Units::of(op, [Storage::F16; 2]).has_measured_tiles()
}
