//! The subgroup size and flags with which a kernel is compiled.

use crate::{
    device::{Feature, PhysicalDevice, Version},
    error::{Result, ensure, list},
};

/// From this version of SPIR-V on, the subgroup size may vary, and subgroups are full wherever the
/// workgroup's width allows it.
const IMPLICIT_FLAGS: Version = Version::new(1, 6);

/// What a pipeline asks of its subgroups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SubgroupControl {
    pub required_size: Option<u32>,
    pub full: bool,
    pub varying: bool,
}

impl SubgroupControl {
    /// Adds what a shader with cooperative matrices needs: full subgroups
    /// (VUID-RuntimeSpirv-OpTypeCooperativeMatrixKHR-10770), of a size that divides the workgroup's
    /// width (VUID-VkPipelineShaderStageCreateInfo-module-08987 and -10169).
    pub(crate) fn for_matrices(
        mut self,
        local_size: [u32; 3],
        spirv: Version,
        device: &PhysicalDevice,
    ) -> Result<Self> {
        let (subgroups, name, width) = (device.subgroups(), device.name(), local_size[0]);
        let sizes = match self.required_size {
            Some(size) => vec![size],
            None if self.varying => vec![subgroups.max_size],
            None => available_sizes(local_size, device),
        };
        let fitting = sizes.iter().copied().find(|&size| width.is_multiple_of(size));
        ensure!(
            fitting.is_some(),
            InvalidArgument,
            "cooperative matrices need full subgroups, so the workgroup's width (`local_size_x`) \
             must be a multiple of the subgroup size; it is {width}, and on {name} this kernel can \
             have subgroups of {}",
            list(&sizes)
        );
        let widest = if spirv >= IMPLICIT_FLAGS { subgroups.max_size } else { subgroups.size };
        if !width.is_multiple_of(widest) && subgroups.can_require_size {
            self.required_size = fitting;
        }
        self.full |= spirv < IMPLICIT_FLAGS || device.has(Feature::ComputeFullSubgroups);
        Ok(self)
    }

    /// Checks that the device can compile a workgroup of this size in this way. A required size
    /// must be a power of two from `minSubgroupSize` to `maxSubgroupSize`
    /// (VUID-VkPipelineShaderStageRequiredSubgroupSizeCreateInfo-requiredSubgroupSize-02760 to
    /// -02762).
    pub(crate) fn check(self, local_size: [u32; 3], device: &PhysicalDevice) -> Result<()> {
        let (subgroups, name) = (device.subgroups(), device.name());
        let needs = [
            (self.required_size.is_some() || self.varying, Feature::SubgroupSizeControl),
            (self.full, Feature::ComputeFullSubgroups),
        ];
        for (needed, feature) in needs {
            ensure!(!needed || device.has(feature), Unsupported, "{name} lacks {feature}");
        }
        if let Some(size) = self.required_size {
            ensure!(
                !self.varying,
                InvalidArgument,
                "a subgroup size cannot be both required and varying"
            );
            check_required_size(size, local_size, device)?;
        }
        let default = if self.varying { subgroups.max_size } else { subgroups.size };
        let size = self.required_size.unwrap_or(default);
        ensure!(
            !self.full || local_size[0].is_multiple_of(size),
            InvalidArgument,
            "full subgroups need a workgroup whose width is a multiple of {size}, but it is {}",
            local_size[0]
        );
        Ok(())
    }
}

/// The subgroup sizes that a workgroup can get: the device's default, then the others from the
/// largest down.
fn available_sizes(local_size: [u32; 3], device: &PhysicalDevice) -> Vec<u32> {
    let default = device.subgroups().size;
    let others = (0..u32::BITS).rev().map(|bit| 1 << bit).filter(|&size| size != default);
    let others = others.filter(|&size| check_required_size(size, local_size, device).is_ok());
    [default].into_iter().chain(others).collect()
}

fn check_required_size(size: u32, local_size: [u32; 3], device: &PhysicalDevice) -> Result<()> {
    let (subgroups, name) = (device.subgroups(), device.name());
    let (min, max) = (subgroups.min_size, subgroups.max_size);
    ensure!(
        size.is_power_of_two(),
        InvalidArgument,
        "the subgroup size {size} is not a power of two"
    );
    ensure!(
        subgroups.can_require_size,
        Unsupported,
        "{name} cannot require a subgroup size (requiredSubgroupSizeStages)"
    );
    ensure!(
        (min..=max).contains(&size),
        Unsupported,
        "the subgroup size is {size}, but {name} has sizes from {min} to {max}"
    );
    let count = local_size.iter().product::<u32>().div_ceil(size);
    let most = subgroups.max_per_workgroup;
    ensure!(
        count <= most,
        LimitExceeded,
        "the workgroup has {count} subgroups, but the device allows at most {most} \
         (maxComputeWorkgroupSubgroups)"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        ErrorKind,
        device::{DeviceKind, Subgroups},
    };

    const OLDER: Version = Version::new(1, 5);

    fn device([min_size, size, max_size]: [u32; 3]) -> PhysicalDevice {
        PhysicalDevice {
            features: Feature::ALL.iter().copied().collect(),
            subgroups: Subgroups {
                size,
                min_size,
                max_size,
                max_per_workgroup: 16,
                can_require_size: true,
            },
            ..PhysicalDevice::made_up("GPU", DeviceKind::Discrete)
        }
    }

    /// The size that a kernel with matrices requires.
    fn required(
        asked: SubgroupControl,
        local_size: [u32; 3],
        spirv: Version,
        device: &PhysicalDevice,
    ) -> Result<Option<u32>> {
        let control = asked.for_matrices(local_size, spirv, device)?;
        control.check(local_size, device)?;
        assert!(control.full);
        Ok(control.required_size)
    }

    #[test]
    fn matrices_get_the_largest_subgroups_that_fill_the_workgroup() {
        for (sizes, width, spirv, expected) in [
            ([32, 32, 32], 96, OLDER, None),
            ([32, 64, 64], 128, OLDER, None),
            ([32, 64, 64], 32, OLDER, Some(32)),
            ([32, 64, 64], 96, IMPLICIT_FLAGS, Some(32)),
            ([8, 32, 32], 48, OLDER, Some(16)),
            ([32, 32, 64], 32, OLDER, None),
            ([32, 32, 64], 32, IMPLICIT_FLAGS, Some(32)),
        ] {
            let found = required(SubgroupControl::default(), [width, 1, 1], spirv, &device(sizes));
            assert_eq!(found.unwrap(), expected, "{width} wide on {sizes:?}");
        }
    }

    #[test]
    fn matrices_are_refused_where_no_subgroup_size_fills_the_workgroup() {
        let (any, wave64) = (SubgroupControl::default(), device([32, 64, 64]));
        let mut fixed = wave64.clone();
        fixed.subgroups.can_require_size = false;
        for (asked, local_size, device) in [
            (any, [16, 4, 1], &wave64),
            (any, [32, 32, 1], &wave64),
            (any, [32, 1, 1], &fixed),
            (SubgroupControl { required_size: Some(64), ..any }, [32, 1, 1], &wave64),
            (SubgroupControl { varying: true, ..any }, [32, 1, 1], &wave64),
        ] {
            let error = required(asked, local_size, OLDER, device).unwrap_err();
            assert!(error.to_string().contains("cooperative matrices need full"), "{error}");
        }
    }

    #[test]
    fn matrices_before_spirv_1_6_need_the_feature_for_full_subgroups() {
        let mut device = device([32, 32, 32]);
        device.features.set(Feature::ComputeFullSubgroups, false);
        let error = required(SubgroupControl::default(), [32, 1, 1], OLDER, &device).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
    }
}
