//! Queries and enables features, using the table in `feature_table`.

use std::ptr;

use ash::vk;

use super::{
    Physical,
    feature_table::{GROUPS, Group},
};
use crate::device::{Feature, FeatureSet, PhysicalDevice, Version};

/// Storage for any Vulkan feature struct. Each consists of a header followed only by booleans.
#[repr(C)]
struct Block {
    s_type: vk::StructureType,
    next: *mut Block,
    flags: [vk::Bool32; 64],
}

/// The feature structs that a device supports, linked through `pNext`.
pub(super) struct Chain {
    groups: Vec<&'static Group>,
    blocks: Vec<Block>,
}

impl Chain {
    /// A chain in which the device's features are set.
    pub(super) fn new(device: &PhysicalDevice) -> Self {
        let groups = groups(device);
        let block = |group: &&Group| {
            let mut flags = [vk::FALSE; 64];
            for &(feature, place) in group.members {
                flags[place] = device.has(feature).into();
            }
            Block { s_type: group.s_type, next: ptr::null_mut(), flags }
        };
        Self { blocks: groups.iter().map(block).collect(), groups }
    }

    /// The first struct, valid until `self` is next used.
    pub(super) fn head(&mut self) -> *mut vk::PhysicalDeviceFeatures2<'_> {
        let first = self.blocks.as_mut_ptr();
        for index in 1..self.blocks.len() {
            // SAFETY: both indices are inside `blocks`.
            unsafe { (*first.add(index - 1)).next = first.add(index) };
        }
        first.cast()
    }

    fn features(&self) -> FeatureSet {
        let set_in = |(group, block): (&&'static Group, &Block)| {
            let set = group.members.iter().filter(|&&(_, place)| block.flags[place] != vk::FALSE);
            set.map(|&(feature, _)| feature).collect::<Vec<_>>()
        };
        self.groups.iter().zip(&self.blocks).flat_map(set_in).collect()
    }
}

/// The groups that the device supports. If two groups use the same struct, only the first is kept.
fn groups(device: &PhysicalDevice) -> Vec<&'static Group> {
    let mut groups: Vec<&Group> = GROUPS
        .iter()
        .filter(|group| {
            needed_extension(group, device).is_none_or(|name| device.has_extension(name))
        })
        .collect();
    groups.dedup_by_key(|group| group.s_type);
    groups
}

fn needed_extension(group: &Group, device: &PhysicalDevice) -> Option<&'static str> {
    let is_core = group.origin.promoted && device.api_version >= Version::new(1, 3);
    group.origin.extension.filter(|_| !is_core)
}

/// The features of a device of Vulkan 1.2 or later, whose extensions are known.
pub(super) fn query(physical: &Physical, device: &PhysicalDevice) -> FeatureSet {
    let mut chain = Chain::new(device);
    let get = physical.instance.ash.fp_v1_1().get_physical_device_features2;
    // SAFETY: the handle is alive. Each block has the layout of the struct that its type names,
    // and is at least as large.
    unsafe { get(physical.handle, chain.head()) };
    chain.features()
}

/// The extensions that the device's features come from.
pub(crate) fn feature_extensions(device: &PhysicalDevice) -> impl Iterator<Item = &'static str> {
    groups(device).into_iter().filter_map(|group| needed_extension(group, device))
}

/// Whether the feature must be enabled when a device is created. The others are properties, which a
/// device simply has.
pub(crate) fn needs_enabling(feature: Feature) -> bool {
    GROUPS.iter().flat_map(|group| group.members).any(|member| member.0 == feature)
}

/// Whether the device's version and extensions give it a struct with this feature.
pub(crate) fn can_enable(device: &PhysicalDevice, feature: Feature) -> bool {
    groups(device).iter().flat_map(|group| group.members).any(|member| member.0 == feature)
}

/// Whether a validation layer of this version knows the extension. A layer reports the structs of a
/// newer extension as errors, and cannot parse shaders that use it.
pub(super) fn is_known_to_layer(extension: &str, layer: Option<Version>) -> bool {
    layer.is_none_or(|layer| {
        let mut newer = GROUPS.iter().filter(|group| group.origin.known_since > layer.patch());
        !newer.any(|group| group.origin.extension == Some(extension))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::DeviceKind;

    fn offering(extensions: &[&str], api_version: Version) -> PhysicalDevice {
        let mut extensions: Vec<String> = extensions.iter().map(|&name| name.into()).collect();
        extensions.sort();
        PhysicalDevice { extensions, api_version, ..PhysicalDevice::made_up("a", DeviceKind::Cpu) }
    }

    #[test]
    fn each_feature_has_a_place_of_its_own() {
        let all: Vec<&str> = GROUPS.iter().filter_map(|group| group.origin.extension).collect();
        let mut device = offering(&all, Version::new(1, 2));
        for &(feature, _) in GROUPS.iter().flat_map(|group| group.members) {
            device.features = [feature].into_iter().collect();
            assert_eq!(Chain::new(&device).features(), device.features);
        }
    }

    #[test]
    fn only_subgroup_operations_and_float_controls_are_outside_the_table() {
        let listed: FeatureSet =
            GROUPS.iter().flat_map(|group| group.members).map(|member| member.0).collect();
        for feature in Feature::ALL.iter().filter(|&&feature| !listed.contains(feature)) {
            let properties = ["subgroup", "shaderDenorm", "shaderRounding", "shaderSignedZero"];
            assert!(properties.iter().any(|start| feature.name().starts_with(start)), "{feature}");
        }
    }

    #[test]
    fn a_promoted_extension_is_enabled_only_before_vulkan_1_3() {
        let enabled = |version| -> Vec<_> {
            feature_extensions(&offering(&["VK_KHR_maintenance4"], version)).collect()
        };
        assert_eq!(enabled(Version::new(1, 2)), ["VK_KHR_maintenance4"]);
        assert!(enabled(Version::new(1, 3)).is_empty());
    }

    #[test]
    fn an_old_layer_hides_only_newer_extensions() {
        let old = Some("1.3.239".parse().unwrap());
        assert!(!is_known_to_layer("VK_KHR_cooperative_matrix", old));
        assert!(is_known_to_layer("VK_KHR_push_descriptor", old));
        assert!(is_known_to_layer("VK_KHR_cooperative_matrix", None));
    }
}
