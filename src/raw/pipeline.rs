//! A compute `VkPipeline`.

use std::sync::Arc;

use ash::vk;
use parking_lot::Mutex;

use super::{Device, PipelineCache, c_string, layout::Layout};
use crate::{
    device::Feature,
    error::Result,
    plan::{
        kernel_names::KernelIdentity,
        pacer::GroupCost,
        shadow::SanitizedKernel,
        signature::{Parameter, Signature},
        subgroups::SubgroupControl,
    },
    scalar::ScalarType,
    shader::BindingKind,
};

/// The choices that change a pipeline's code, besides its constants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PipelineOptions {
    pub subgroups: SubgroupControl,
    /// A hint, which only some devices can follow.
    pub skip_robustness: bool,
    /// A hint, which only some devices can follow.
    pub statistics: bool,
    /// A hint, which only some devices can follow.
    pub isa: bool,
}

/// What a pipeline is compiled from.
pub(crate) struct PipelineSource<'a> {
    pub name: &'a str,
    pub identity: Option<&'a KernelIdentity>,
    pub spirv: &'a [u32],
    pub entry_point: &'a str,
    pub constants: &'a [(u32, ScalarType, u64)],
    pub signature: &'a Signature,
    pub options: PipelineOptions,
}

pub(crate) struct Pipeline {
    pub(super) handle: vk::Pipeline,
    pub(super) layout: Layout,
    /// Kept, since the validation layer reads it when it reports a shader's line.
    _module: ShaderModule,
    pub(super) has_statistics: bool,
    pub(super) has_isa: bool,
    /// Whether any of its descriptors has a sampler.
    pub samples: bool,
    pub cost: GroupCost,
    pub name: String,
    /// `None` if the user named the kernel. Kernels that were given the same name count as one.
    pub identity: Option<KernelIdentity>,
    pub parameters: Vec<Option<Parameter>>,
    pub sanitized: Option<Arc<SanitizedKernel>>,
}

impl Pipeline {
    /// # Safety
    ///
    /// The SPIR-V must be valid, and the device must have all that it and the options need.
    pub(crate) unsafe fn new(
        device: &Arc<Device>,
        source: &PipelineSource<'_>,
        cache: Option<&PipelineCache>,
    ) -> Result<Self> {
        let layout = Layout::new(device, source.signature, source.name)?;
        // SAFETY: the caller's promise.
        let module = unsafe { ShaderModule::new(device, source.name, source.spirv) }?;
        let (options, info) = (source.options, device.info());

        let (entries, data) = specialization(source.constants);
        let constants = vk::SpecializationInfo::default().map_entries(&entries).data(&data);
        let entry_point = c_string(source.entry_point);
        let mut subgroup = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .flags(stage_flags(options))
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module.handle)
            .name(&entry_point)
            .specialization_info(&constants);
        if let Some(size) = options.subgroups.required_size {
            subgroup.required_subgroup_size = size;
            stage = stage.push_next(&mut subgroup);
        }

        let mut unchecked = vk::PipelineRobustnessCreateInfoEXT::default()
            .storage_buffers(vk::PipelineRobustnessBufferBehaviorEXT::DISABLED)
            .uniform_buffers(vk::PipelineRobustnessBufferBehaviorEXT::DISABLED);
        let mut create =
            vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout.handle);
        if options.skip_robustness && info.has(Feature::PipelineRobustness) {
            create = create.push_next(&mut unchecked);
        }
        let has_statistics = options.statistics && info.has(Feature::PipelineExecutableInfo);
        if has_statistics {
            create.flags |= vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR;
        }
        let has_isa = options.isa && info.has(Feature::PipelineExecutableInfo);
        if has_isa {
            create.flags |= vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
        }

        let cache = cache.map_or(vk::PipelineCache::null(), |cache| cache.handle);
        // SAFETY: the caller's promise, and all that `create` points to outlives the call.
        let created = unsafe { device.ash.create_compute_pipelines(cache, &[create], None) };
        let created = created.map(|handles| handles[0]).map_err(|(_, code)| code);
        let handle = device.check("vkCreateComputePipelines", created)?;
        device.set_name(handle, source.name);
        let (cost, name) = (GroupCost::default(), source.name.to_owned());
        let parameters = source.signature.parameters();
        let samples = (layout.kinds.iter())
            .any(|kind| matches!(kind, BindingKind::Sampler | BindingKind::CombinedImageSampler));
        Ok(Self {
            parameters,
            sanitized: source.signature.sanitized.clone(),
            samples,
            handle,
            layout,
            _module: module,
            has_statistics,
            has_isa,
            cost,
            name,
            identity: source.identity.cloned(),
        })
    }

    /// Makes only the shader module, which the validation layer checks and no driver compiles.
    ///
    /// # Safety
    ///
    /// The SPIR-V must be well formed.
    pub(crate) unsafe fn show_to_layer(
        device: &Arc<Device>,
        name: &str,
        spirv: &[u32],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { ShaderModule::new(device, name, spirv) }.map(drop)
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // SAFETY: batches hold the pipelines that they use, so the device is done with it.
        unsafe { self.layout.device.ash.destroy_pipeline(self.handle, None) };
    }
}

struct ShaderModule {
    handle: vk::ShaderModule,
    device: Arc<Device>,
}

impl ShaderModule {
    /// # Safety
    ///
    /// The SPIR-V must be valid, or be well formed and go only to the validation layer.
    unsafe fn new(device: &Arc<Device>, name: &str, spirv: &[u32]) -> Result<Self> {
        let info = vk::ShaderModuleCreateInfo::default().code(spirv);
        let _guard = device.module_lock.as_ref().map(Mutex::lock);
        // SAFETY: the caller's promise.
        let handle = unsafe { device.ash.create_shader_module(&info, None) };
        let handle = device.check("vkCreateShaderModule", handle)?;
        device.set_name(handle, name);
        Ok(Self { handle, device: device.clone() })
    }
}

impl Drop for ShaderModule {
    fn drop(&mut self) {
        // SAFETY: no pipeline is being made from it.
        unsafe { self.device.ash.destroy_shader_module(self.handle, None) };
    }
}

fn stage_flags(options: PipelineOptions) -> vk::PipelineShaderStageCreateFlags {
    let mut flags = vk::PipelineShaderStageCreateFlags::empty();
    if options.subgroups.full {
        flags |= vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
    }
    if options.subgroups.varying {
        flags |= vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE;
    }
    flags
}

/// Gives each constant eight bytes, so that all are aligned.
fn specialization(
    constants: &[(u32, ScalarType, u64)],
) -> (Vec<vk::SpecializationMapEntry>, Vec<u8>) {
    let entry = |(&(constant_id, ty, _), i): (&(u32, ScalarType, u64), u32)| {
        vk::SpecializationMapEntry { constant_id, offset: 8 * i, size: ty.size_bytes() }
    };
    let data = constants.iter().flat_map(|(_, _, bits)| bits.to_le_bytes()).collect();
    (constants.iter().zip(0..).map(entry).collect(), data)
}
