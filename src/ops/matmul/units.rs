//! What a device offers for a matrix product.

use crate::{
    CooperativeMatrix, DeviceKind, Feature, MatrixScope, ScalarType,
    ops::{
        call::room,
        kernel::{compute_units, takes_largest_tiles, workgroup_size},
        op::Op,
        storage::Storage,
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
    pub subgroup: Option<SubgroupUnits>,
    /// The workgroup sizes that have matrices, each with the granularity of m, n and k.
    pub workgroup: Vec<(usize, [usize; 3])>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct SubgroupUnits {
    /// The side of the square matrices.
    pub fragment: usize,
    pub size: usize,
    /// Whether the kernel must ask for that size.
    pub must_require: bool,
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
            takes_largest_tiles: takes_largest_tiles(device),
            ..Self::default()
        };
        let operand = match operands {
            _ if !has(&[
                CooperativeMatrix,
                ComputeFullSubgroups,
                VulkanMemoryModel,
                ShaderFloat16,
            ]) =>
            {
                return units;
            }
            [Storage::F16, Storage::F16] => ScalarType::F16,
            [Storage::Bf16, Storage::Bf16]
                if has(&[ShaderBFloat16Type, ShaderBFloat16CooperativeMatrix]) =>
            {
                ScalarType::Bf16
            }
            _ => return units,
        };
        let suits = |shape: &crate::CooperativeMatrix, scope| {
            let types = [operand, operand, ScalarType::F32, ScalarType::F32];
            shape.scope == scope && [shape.a, shape.b, shape.c, shape.result] == types
        };

        let subgroups = device.subgroups();
        let must_require = subgroups.can_require_size;
        if must_require || subgroups.min_size == subgroups.max_size {
            let shapes = device.cooperative_matrices().iter();
            let squares =
                shapes.filter(|shape| suits(shape, MatrixScope::Subgroup) && is_square(shape));
            units.subgroup = squares.map(|shape| shape.m as usize).max().map(|fragment| {
                SubgroupUnits { fragment, size: subgroups.size as usize, must_require }
            });
        }
        if has(&[
            CooperativeMatrixWorkgroupScope,
            CooperativeMatrixFlexibleDimensions,
            CooperativeMatrixPerElementOperations,
            CooperativeMatrixTensorAddressing,
        ]) {
            let shapes = device.flexible_matrices().iter();
            units.workgroup = (shapes.filter(|shape| suits(shape, MatrixScope::Workgroup)))
                .filter_map(|s| {
                    Some((s.workgroup_invocations? as usize, [s.m, s.n, s.k].map(|n| n as usize)))
                })
                .collect();
        }
        units
    }
}

fn is_square(shape: &CooperativeMatrix) -> bool {
    matches!([shape.m, shape.n, shape.k], [8, 8, 8] | [16, 16, 16])
}
