//! What a device's subgroups and matrix units offer to a built-in kernel.

use super::{call::Call, storage::Storage};
use crate::{CooperativeMatrix, Feature, MatrixScope, PhysicalDevice, ScalarType};

/// Subgroups that are all full, and of a size that is known beforehand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct FixedSubgroups {
    pub size: usize,
    /// Whether the kernel must ask for that size.
    pub must_require: bool,
}

impl FixedSubgroups {
    /// Their invocations can also shuffle and vote.
    pub fn of(device: &PhysicalDevice) -> Option<Self> {
        use Feature::*;
        let sizes = device.subgroups();
        let must_require = sizes.can_require_size;
        let is_fixed = must_require || sizes.min_size == sizes.max_size;
        let can_talk = has_all(device, &[ComputeFullSubgroups, SubgroupShuffle, SubgroupVote]);
        (is_fixed && can_talk).then_some(Self { size: sizes.size as usize, must_require })
    }

    pub fn specialize(self, call: &mut Call) {
        call.require_subgroup_size(self.must_require.then_some(self.size as u32));
    }
}

/// Square matrices that a subgroup multiplies, with sums in `f32`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SubgroupUnits {
    /// Their side.
    pub fragment: usize,
    pub subgroups: FixedSubgroups,
}

impl SubgroupUnits {
    pub fn of(device: &PhysicalDevice, operands: Storage) -> Option<Self> {
        let (operand, subgroups) = (operand_type(device, operands)?, FixedSubgroups::of(device)?);
        let squares = device.cooperative_matrices().iter().filter(|shape| {
            multiplies(shape, operand, MatrixScope::Subgroup)
                && matches!([shape.m, shape.n, shape.k], [8, 8, 8] | [16, 16, 16])
        });
        squares.map(|shape| shape.m as usize).max().map(|fragment| Self { fragment, subgroups })
    }

    pub fn specialize(self, call: &mut Call) {
        self.subgroups.specialize(call.constant("FRAGMENT", self.fragment));
    }
}

/// The type of a matrix of `storage`, if the device has what the kernels for it need.
pub(super) fn operand_type(device: &PhysicalDevice, storage: Storage) -> Option<ScalarType> {
    use Feature::*;
    let (operand, own): (_, &[_]) = match storage {
        Storage::F16 => (ScalarType::F16, &[]),
        Storage::Bf16 => {
            (ScalarType::Bf16, &[ShaderBFloat16Type, ShaderBFloat16CooperativeMatrix, ShaderInt16])
        }
        _ => return None,
    };
    let common = [CooperativeMatrix, ComputeFullSubgroups, VulkanMemoryModel, ShaderFloat16];
    (has_all(device, &common) && has_all(device, own)).then_some(operand)
}

pub(super) fn multiplies(
    shape: &CooperativeMatrix,
    operand: ScalarType,
    scope: MatrixScope,
) -> bool {
    let types = [operand, operand, ScalarType::F32, ScalarType::F32];
    shape.scope == scope && [shape.a, shape.b, shape.c, shape.result] == types
}

fn has_all(device: &PhysicalDevice, features: &[Feature]) -> bool {
    features.iter().all(|&feature| device.has(feature))
}
