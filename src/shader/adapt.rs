//! The form of a shader that one device gets.

use xxhash_rust::xxh3::xxh3_128;

use super::{Shader, origin::ShaderOrigin};
use crate::{
    device::{Feature, PhysicalDevice, Version},
    error::Result,
    spirv::fixup::float_controls,
};

/// How a device's form of a shader differs from the one that was loaded.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Adaptation {
    /// Compiled again, for an older version of SPIR-V or with debug information.
    Recompiled { older: Option<Version>, debug_info: bool },
    /// With `SignedZeroInfNanPreserve` for floats of these widths.
    PreservesSpecialValues(Vec<u32>),
}

impl Shader {
    /// Two shaders with the same identity give the same result from [`Self::for_device`]. With
    /// debug information that result holds the files' names and comments, so those count too.
    pub(crate) fn identity(&self, debug_info: bool) -> u128 {
        let origin = match &self.code.origin {
            ShaderOrigin::Source(compilation) if debug_info => compilation.hash_with_debug_info(),
            ShaderOrigin::BuiltIn => 1,
            _ => return self.hash(),
        };
        xxh3_128(bytemuck::cast_slice(&[self.hash(), origin]))
    }

    /// The shader as this device gets it. Each form is made once.
    pub(crate) fn for_device(&self, device: &PhysicalDevice, debug_info: bool) -> Result<Self> {
        match &self.code.origin {
            ShaderOrigin::Spirv => Ok(self.clone()),
            ShaderOrigin::BuiltIn => {
                let widths = preservable_widths(device);
                self.adapted(Adaptation::PreservesSpecialValues(widths.clone()), || {
                    float_controls::preserve_special_values(self.spirv(), &widths)
                })
            }
            ShaderOrigin::Source(compilation) => {
                let older = Some(device.spirv_version()).filter(|&newest| newest < self.version());
                let debug_info = debug_info && !compilation.has_debug_info();
                if older.is_none() && !debug_info {
                    return Ok(self.clone());
                }
                self.adapted(Adaptation::Recompiled { older, debug_info }, || {
                    compilation.words_for(older, debug_info)
                })
            }
        }
    }

    fn adapted(&self, key: Adaptation, words: impl FnOnce() -> Result<Vec<u32>>) -> Result<Self> {
        let known = self.code.adapted.lock().get(&key).cloned();
        let code = match known {
            Some(code) => code,
            None => {
                let code = Self::new(&self.name, words()?, ShaderOrigin::Spirv)?.code;
                self.code.adapted.lock().entry(key).or_insert(code).clone()
            }
        };
        Ok(Self { name: self.name.clone(), code })
    }
}

/// The widths of float, in bits, for which the device has `SignedZeroInfNanPreserve`.
fn preservable_widths(device: &PhysicalDevice) -> Vec<u32> {
    let features = [
        (16, Feature::ShaderSignedZeroInfNanPreserveFloat16),
        (32, Feature::ShaderSignedZeroInfNanPreserveFloat32),
        (64, Feature::ShaderSignedZeroInfNanPreserveFloat64),
    ];
    features.into_iter().filter_map(|(width, it)| device.has(it).then_some(width)).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{Compiler, DeviceKind, Language};

    fn device(vulkan_minor: u32) -> PhysicalDevice {
        let mut device = PhysicalDevice::made_up("card", DeviceKind::Discrete);
        device.api_version = Version::new(1, vulkan_minor);
        device
    }

    #[test]
    fn source_is_compiled_again_only_where_a_device_or_debugging_needs_it() {
        let newest = Compiler::new().target(Version::new(1, 6));
        let shader = newest.source(Language::Glsl, "a", "#version 450\nvoid main() {}").unwrap();
        let adapt = |minor, debug_info| shader.for_device(&device(minor), debug_info).unwrap();
        assert!(Arc::ptr_eq(&adapt(3, false).code, &shader.code));
        assert_eq!(adapt(2, false).version(), Version::new(1, 5));
        assert_eq!(adapt(3, true).version(), Version::new(1, 6));
        assert_ne!(adapt(3, true).hash(), shader.hash());
        assert!(Arc::ptr_eq(&adapt(2, true).code, &adapt(2, true).code));
    }
}
