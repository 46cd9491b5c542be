//! Puts the sanitizer's checks into a kernel, in the form that suits the device.

use super::Adapter;
use crate::{
    debug::not_checked,
    device::Feature,
    error::{ErrorKind, Result},
    message::Message,
    plan::{shadow::SanitizedKernel, signature::Signature},
    shader::{EntryPoint, Shader, Specialization},
    spirv::instrument::sanitizer::{self, Request, SanitizerMode},
};

/// A kernel that is being built.
pub(super) struct Unchecked<'a> {
    pub name: &'a str,
    pub shader: &'a Shader,
    pub entry: &'a EntryPoint,
    pub specialization: &'a Specialization,
}

impl Adapter {
    /// The kernel's SPIR-V with the checks in it, whose buffer is added to `signature`. `None` if
    /// the sanitizer is off, or cannot take this kernel and has said so.
    pub(super) fn sanitized(
        &self,
        kernel: &Unchecked<'_>,
        signature: &mut Signature,
    ) -> Result<Option<Vec<u32>>> {
        // The constant test lets the linker drop the built-in shaders from a program that uses none.
        if !cfg!(feature = "sanitize") || self.sanitizer_modes().is_empty() {
            return Ok(None);
        }
        let say = |text| {
            self.message_queue()
                .push(Message { kernel: Some(kernel.name.to_owned()), ..not_checked(text) })
        };
        match self.add_checks(kernel, signature) {
            Ok((spirv, gaps)) => {
                gaps.into_iter().for_each(say);
                Ok(Some(spirv))
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::LimitExceeded) =>
            {
                say(format!("the kernel runs without the sanitizer: {error}"));
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn add_checks(
        &self,
        kernel: &Unchecked<'_>,
        signature: &mut Signature,
    ) -> Result<(Vec<u32>, Vec<String>)> {
        let (device, modes, hidden) =
            (self.physical_device(), self.sanitizer_modes(), signature.next_binding());
        let has_wide_atomics =
            device.has(Feature::ShaderInt64) && device.has(Feature::ShaderBufferInt64Atomics);
        let key_bits = if has_wide_atomics { 64 } else { 32 };
        let library = Shader::builtin(&format!("sanitizer/library_{key_bits}"))?;
        let request = Request {
            modes,
            entry_point: kernel.entry.name(),
            integers: kernel.entry.integers(kernel.specialization)?,
            descriptors: signature.descriptors(),
            hidden,
            library: library.spirv(),
            has_int64: device.has(Feature::ShaderInt64),
            has_subgroup_ballot: device.has(Feature::SubgroupBallot),
            has_subgroup_arithmetic: device.has(Feature::SubgroupArithmetic),
        };
        let (spirv, code) = sanitizer::sanitize(kernel.shader.spirv(), &request)?;
        let gaps = code.gaps.clone();
        let sanitized = SanitizedKernel {
            code,
            modes,
            hidden,
            local_size: kernel.specialization.local_size(),
            least_subgroup_size: device.subgroups().min_size,
            key_bits,
            loop_budget: self.settings().loop_budget,
        };
        signature.add_sanitizer(sanitized, device.limits())?;
        if modes.contains(SanitizerMode::Race) {
            self.message_queue().race_filter.silence(kernel.name);
        }
        Ok((spirv, gaps))
    }
}
