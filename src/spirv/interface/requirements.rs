//! What a shader needs of a device.

use std::collections::BTreeSet;

use spirv::{Capability, ExecutionMode, Op, Scope, StorageClass};

use crate::{
    device::{Feature, PhysicalDevice, Version, Workarounds},
    error::{Result, ensure, list},
    scalar::ScalarType,
    spirv::reflect::Module,
};

/// The features, extensions and version of SPIR-V that a shader needs. See
/// [`Shader::requirements`](crate::Shader::requirements).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirements {
    version: Version,
    features: Vec<Feature>,
    extensions: Vec<&'static str>,
    /// The capabilities that no adapter enables, by name.
    unsupported: Vec<String>,
    has_matrices: bool,
}

impl Requirements {
    pub(crate) fn new(module: &Module, version: Version) -> Self {
        let (mut features, mut unsupported) = (BTreeSet::new(), Vec::new());
        for &number in &module.capabilities {
            let capability = Capability::from_u32(number);
            match (capability.and_then(of_capability), capability) {
                (Some(needed), _) => features.extend(needed),
                (None, Some(capability)) => unsupported.push(format!("{capability:?}")),
                (None, None) => unsupported.push(format!("number {number}")),
            }
        }
        features.extend(module.modes.iter().filter_map(|&(mode, width)| of_mode(mode, width)));
        features.extend(module.atomics.iter().filter_map(|&(op, ty, at)| of_atomic(op, ty, at)));
        features.extend(module.fma_types.iter().filter_map(|ty| match ty {
            ScalarType::F16 => Some(Feature::ShaderFmaFloat16),
            ScalarType::F32 => Some(Feature::ShaderFmaFloat32),
            ScalarType::F64 => Some(Feature::ShaderFmaFloat64),
            _ => None,
        }));
        let reads_clock = |scope| module.clock_scopes.contains(&(scope as u64));
        let implied = [
            (reads_clock(Scope::Subgroup), Feature::ShaderSubgroupClock),
            (reads_clock(Scope::Device), Feature::ShaderDeviceClock),
            (module.initializes_shared_memory, Feature::ShaderZeroInitializeWorkgroupMemory),
            (
                module.matrix_scopes.contains(&(Scope::Workgroup as u64)),
                Feature::CooperativeMatrixWorkgroupScope,
            ),
            (
                module.extensions.contains("SPV_KHR_relaxed_extended_instruction"),
                Feature::ShaderRelaxedExtendedInstruction,
            ),
        ];
        features.extend(implied.into_iter().filter_map(|(used, feature)| used.then_some(feature)));
        let extensions = (EXTENSIONS.iter())
            .filter_map(|&(spirv, vulkan)| module.extensions.contains(spirv).then_some(vulkan))
            .collect();
        let has_matrices = !module.matrix_scopes.is_empty();
        let features = features.into_iter().collect();
        Self { version, features, extensions, unsupported, has_matrices }
    }

    /// Whether the module declares a type of cooperative matrix, and so needs full subgroups.
    pub(crate) fn has_cooperative_matrices(&self) -> bool {
        self.has_matrices
    }

    /// The optional features that the shader uses.
    pub fn features(&self) -> &[Feature] {
        &self.features
    }

    /// The device extensions that it needs, apart from those that come with its features.
    pub fn extensions(&self) -> &[&str] {
        &self.extensions
    }

    /// Whether the device has everything, for use in a selector's filter.
    pub fn is_met_by(&self, device: &PhysicalDevice) -> bool {
        self.check(device).is_ok()
    }

    /// Checks that the device has everything.
    ///
    /// From Vulkan 1.3 on, a device says for each format whether a shader may access it without
    /// declaring it. That is then checked when an image is bound, and not here.
    ///
    /// # Errors
    /// [`Unsupported`](crate::ErrorKind::Unsupported), naming all that it lacks.
    pub fn check(&self, device: &PhysicalDevice) -> Result<()> {
        ensure!(
            self.unsupported.is_empty(),
            Unsupported,
            "the shader declares SPIR-V capabilities that vkrun does not enable: {}",
            list(&self.unsupported)
        );
        let needs_read_feature = Workarounds::new(device, None).read_without_format_needs_feature;
        let is_met = |feature| {
            let may_go_by_format = match feature {
                Feature::ShaderStorageImageReadWithoutFormat => !needs_read_feature,
                Feature::ShaderStorageImageWriteWithoutFormat => true,
                _ => false,
            };
            device.has(feature) || may_go_by_format && device.has_format_feature_flags2()
        };
        let features = self.features.iter().filter(|&&f| !is_met(f)).map(|f| f.name());
        let extensions = self.extensions.iter().copied().filter(|e| !device.has_extension(e));
        let lacking: Vec<&str> = features.chain(extensions).collect();
        let name = device.name();
        ensure!(
            lacking.is_empty(),
            Unsupported,
            "the shader needs {}, which {name} lacks",
            list(lacking)
        );
        let (version, newest) = (self.version, device.spirv_version());
        ensure!(
            version <= newest,
            Unsupported,
            "the shader is SPIR-V {version}, but {name} takes at most {newest}; compile it for that"
        );
        Ok(())
    }
}

/// The SPIR-V extensions that need a device extension which has no feature.
const EXTENSIONS: &[(&str, &str)] = &[
    ("SPV_AMD_gcn_shader", "VK_AMD_gcn_shader"),
    ("SPV_AMD_shader_ballot", "VK_AMD_shader_ballot"),
    ("SPV_AMD_shader_image_load_store_lod", "VK_AMD_shader_image_load_store_lod"),
    ("SPV_AMD_shader_trinary_minmax", "VK_AMD_shader_trinary_minmax"),
    ("SPV_KHR_shader_ballot", "VK_EXT_shader_subgroup_ballot"),
    ("SPV_KHR_subgroup_vote", "VK_EXT_shader_subgroup_vote"),
];

/// The features behind a capability, after the appendix on SPIR-V in the Vulkan specification.
/// `None` for one that is outside compute work, or that no adapter enables.
fn of_capability(capability: Capability) -> Option<&'static [Feature]> {
    use {Capability as C, Feature::*};
    Some(match capability {
        // Every device has these.
        C::Matrix | C::Shader | C::Sampled1D | C::Image1D | C::SampledBuffer | C::ImageBuffer => {
            &[]
        }
        C::ImageQuery | C::DerivativeControl | C::InputAttachment | C::DeviceGroup => &[],
        C::ShaderNonUniform | C::UniformDecoration => &[],
        // What these need depends on their use: see the other functions.
        C::Int64Atomics | C::ShaderClockKHR | C::FMAKHR => &[],
        C::AtomicFloat16AddEXT | C::AtomicFloat32AddEXT | C::AtomicFloat64AddEXT => &[],
        C::AtomicFloat16MinMaxEXT | C::AtomicFloat32MinMaxEXT | C::AtomicFloat64MinMaxEXT => &[],
        C::DenormPreserve | C::DenormFlushToZero | C::SignedZeroInfNanPreserve => &[],
        C::RoundingModeRTE | C::RoundingModeRTZ => &[],
        C::Groups | C::ImageReadWriteLodAMD => &[],

        C::Float16 => &[ShaderFloat16],
        C::Float64 => &[ShaderFloat64],
        C::Int8 => &[ShaderInt8],
        C::Int16 => &[ShaderInt16],
        C::Int64 => &[ShaderInt64],
        C::BFloat16TypeKHR => &[ShaderBFloat16Type],
        C::BFloat16DotProductKHR => &[ShaderBFloat16DotProduct],
        C::BFloat16CooperativeMatrixKHR => &[ShaderBFloat16CooperativeMatrix],
        C::Float8EXT => &[ShaderFloat8],
        C::Float8CooperativeMatrixEXT => &[ShaderFloat8CooperativeMatrix],
        C::DotProduct
        | C::DotProductInputAll
        | C::DotProductInput4x8Bit
        | C::DotProductInput4x8BitPacked => &[ShaderIntegerDotProduct],
        C::IntegerFunctions2INTEL => &[ShaderIntegerFunctions2],
        C::LongVectorEXT => &[LongVector],

        C::StorageBuffer8BitAccess => &[StorageBuffer8BitAccess],
        C::UniformAndStorageBuffer8BitAccess => &[UniformAndStorageBuffer8BitAccess],
        C::StoragePushConstant8 => &[StoragePushConstant8],
        C::StorageBuffer16BitAccess => &[StorageBuffer16BitAccess],
        C::UniformAndStorageBuffer16BitAccess => &[UniformAndStorageBuffer16BitAccess],
        C::StoragePushConstant16 => &[StoragePushConstant16],
        C::WorkgroupMemoryExplicitLayoutKHR => &[WorkgroupMemoryExplicitLayout],
        C::WorkgroupMemoryExplicitLayout8BitAccessKHR => &[WorkgroupMemoryExplicitLayout8BitAccess],
        C::WorkgroupMemoryExplicitLayout16BitAccessKHR => {
            &[WorkgroupMemoryExplicitLayout16BitAccess]
        }

        C::PhysicalStorageBufferAddresses => &[BufferDeviceAddress],
        C::VariablePointers => &[VariablePointers],
        C::VariablePointersStorageBuffer => &[VariablePointersStorageBuffer],
        C::UntypedPointersKHR => &[ShaderUntypedPointers],
        C::Shader64BitIndexingEXT => &[Shader64BitIndexing],
        C::RawAccessChainsNV => &[ShaderRawAccessChains],
        C::VulkanMemoryModel => &[VulkanMemoryModel],
        C::VulkanMemoryModelDeviceScope => &[VulkanMemoryModelDeviceScope],
        C::Int64ImageEXT => &[ShaderImageInt64Atomics],
        C::AtomicFloat16VectorNV => &[ShaderFloat16VectorAtomics],

        C::RuntimeDescriptorArray => &[RuntimeDescriptorArray],
        C::UniformBufferArrayDynamicIndexing => &[ShaderUniformBufferArrayDynamicIndexing],
        C::UniformBufferArrayNonUniformIndexing => &[ShaderUniformBufferArrayNonUniformIndexing],
        C::StorageBufferArrayDynamicIndexing => &[ShaderStorageBufferArrayDynamicIndexing],
        C::StorageBufferArrayNonUniformIndexing => &[ShaderStorageBufferArrayNonUniformIndexing],
        C::SampledImageArrayDynamicIndexing => &[ShaderSampledImageArrayDynamicIndexing],
        C::SampledImageArrayNonUniformIndexing => &[ShaderSampledImageArrayNonUniformIndexing],
        C::StorageImageArrayDynamicIndexing => &[ShaderStorageImageArrayDynamicIndexing],
        C::StorageImageArrayNonUniformIndexing => &[ShaderStorageImageArrayNonUniformIndexing],
        C::UniformTexelBufferArrayDynamicIndexing => {
            &[ShaderUniformTexelBufferArrayDynamicIndexing]
        }
        C::UniformTexelBufferArrayNonUniformIndexing => {
            &[ShaderUniformTexelBufferArrayNonUniformIndexing]
        }
        C::StorageTexelBufferArrayDynamicIndexing => {
            &[ShaderStorageTexelBufferArrayDynamicIndexing]
        }
        C::StorageTexelBufferArrayNonUniformIndexing => {
            &[ShaderStorageTexelBufferArrayNonUniformIndexing]
        }

        C::StorageImageExtendedFormats => &[ShaderStorageImageExtendedFormats],
        C::StorageImageReadWithoutFormat => &[ShaderStorageImageReadWithoutFormat],
        C::StorageImageWriteWithoutFormat => &[ShaderStorageImageWriteWithoutFormat],
        C::StorageImageMultisample | C::ImageMSArray => &[ShaderStorageImageMultisample],
        C::ImageGatherExtended => &[ShaderImageGatherExtended],
        C::MinLod => &[ShaderResourceMinLod],
        C::SparseResidency => &[ShaderResourceResidency],
        C::ImageCubeArray | C::SampledCubeArray => &[ImageCubeArray],
        C::ComputeDerivativeGroupQuadsKHR => &[ComputeDerivativeGroupQuads],
        C::ComputeDerivativeGroupLinearKHR => &[ComputeDerivativeGroupLinear],

        C::GroupNonUniform => &[SubgroupBasic],
        C::GroupNonUniformVote | C::SubgroupVoteKHR => &[SubgroupVote],
        C::GroupNonUniformArithmetic => &[SubgroupArithmetic],
        C::GroupNonUniformBallot | C::SubgroupBallotKHR => &[SubgroupBallot],
        C::GroupNonUniformShuffle => &[SubgroupShuffle],
        C::GroupNonUniformShuffleRelative => &[SubgroupShuffleRelative],
        C::GroupNonUniformClustered => &[SubgroupClustered],
        C::GroupNonUniformQuad => &[SubgroupQuad],
        C::GroupNonUniformPartitionedEXT => &[SubgroupPartitioned],
        C::GroupNonUniformRotateKHR => &[ShaderSubgroupRotate],
        C::QuadControlKHR => &[ShaderQuadControl],

        C::CooperativeMatrixKHR => &[CooperativeMatrix],
        C::CooperativeMatrixNV => &[CooperativeMatrixNv],
        C::CooperativeMatrixReductionsNV => &[CooperativeMatrixReductions],
        C::CooperativeMatrixConversionsNV => &[CooperativeMatrixConversions],
        C::CooperativeMatrixPerElementOperationsNV => &[CooperativeMatrixPerElementOperations],
        C::CooperativeMatrixTensorAddressingNV | C::TensorAddressingNV => {
            &[CooperativeMatrixTensorAddressing]
        }
        C::CooperativeMatrixBlockLoadsNV => &[CooperativeMatrixBlockLoads],
        C::CooperativeVectorNV => &[CooperativeVector],
        C::CooperativeVectorTrainingNV => &[CooperativeVectorTraining],

        C::FloatControls2 => &[ShaderFloatControls2],
        C::ExpectAssumeKHR => &[ShaderExpectAssume],
        C::ReplicatedCompositesEXT => &[ShaderReplicatedComposites],
        C::ShaderSMBuiltinsNV => &[ShaderSmBuiltins],
        C::CoreBuiltinsARM => &[ShaderCoreBuiltins],
        _ => return None,
    })
}

fn of_mode(mode: ExecutionMode, width: u32) -> Option<Feature> {
    let control = match mode {
        ExecutionMode::LocalSizeId => return Some(Feature::Maintenance4),
        ExecutionMode::MaximallyReconvergesKHR => return Some(Feature::ShaderMaximalReconvergence),
        ExecutionMode::SubgroupUniformControlFlowKHR => {
            return Some(Feature::ShaderSubgroupUniformControlFlow);
        }
        ExecutionMode::DenormPreserve => "DenormPreserve",
        ExecutionMode::DenormFlushToZero => "DenormFlushToZero",
        ExecutionMode::SignedZeroInfNanPreserve => "SignedZeroInfNanPreserve",
        ExecutionMode::RoundingModeRTE => "RoundingModeRTE",
        ExecutionMode::RoundingModeRTZ => "RoundingModeRTZ",
        _ => return None,
    };
    format!("shader{control}Float{width}").parse().ok()
}

/// Vulkan has a feature for each storage, type and family of operations, and names them so.
fn of_atomic(op: Op, ty: ScalarType, class: StorageClass) -> Option<Feature> {
    let storage = match class {
        StorageClass::Workgroup => "Shared",
        StorageClass::Image => "Image",
        _ => "Buffer",
    };
    let family = match op {
        Op::AtomicFAddEXT => "AtomicAdd",
        Op::AtomicFMinEXT | Op::AtomicFMaxEXT => "AtomicMinMax",
        _ => "Atomics",
    };
    let (kind, width) = (if ty.is_float() { "Float" } else { "Int" }, 8 * ty.size_bytes());
    format!("shader{storage}{kind}{width}{family}").parse().ok()
}
