//! The one place that maps features to Vulkan's structs and extensions.

use std::mem::offset_of;

use ash::vk;

use crate::device::Feature;

/// The bytes before the first member of a feature struct.
const HEADER: usize = size_of::<vk::BaseOutStructure<'_>>();

/// Where a feature struct comes from.
#[derive(Clone, Copy)]
pub(super) struct FeatureSource {
    /// `None` for a part of Vulkan 1.2.
    pub extension: Option<&'static str>,
    /// Whether Vulkan 1.3 has it without the extension.
    pub promoted: bool,
    /// The patch version of a validation layer release that knows the extension.
    pub known_since: u32,
}

const CORE: FeatureSource = FeatureSource { extension: None, promoted: false, known_since: 0 };

const fn extension(name: &'static str) -> FeatureSource {
    FeatureSource { extension: Some(name), ..CORE }
}

const fn promoted(name: &'static str) -> FeatureSource {
    FeatureSource { promoted: true, ..extension(name) }
}

const fn recent(name: &'static str, known_since: u32) -> FeatureSource {
    FeatureSource { known_since, ..extension(name) }
}

/// A feature struct.
pub(super) struct Group {
    pub origin: FeatureSource,
    pub s_type: vk::StructureType,
    /// Each feature, with its place among the struct's booleans.
    pub members: &'static [(Feature, usize)],
}

/// Gives each feature the place that it has in the list.
const fn in_order<const N: usize>(features: [Feature; N]) -> [(Feature, usize); N] {
    let (mut members, mut place) = ([(features[0], 0); N], 0);
    while place < N {
        members[place] = (features[place], place);
        place += 1;
    }
    members
}

/// A [`Group`] from an `ash` struct and its fields, or from a structure type and all its members.
macro_rules! group {
    ($origin:expr, $ty:ident { $($feature:ident: $($field:ident).+,)+ }) => {
        Group {
            origin: $origin,
            s_type: <vk::$ty<'_> as vk::TaggedStructure>::STRUCTURE_TYPE,
            members: &[$((
                Feature::$feature,
                (offset_of!(vk::$ty<'_>, $($field).+) - HEADER) / size_of::<vk::Bool32>(),
            )),+],
        }
    };
    ($origin:expr, $s_type:literal [$($feature:ident),+ $(,)?]) => {
        Group {
            origin: $origin,
            s_type: vk::StructureType::from_raw($s_type),
            members: &in_order([$(Feature::$feature),+]),
        }
    };
}

/// `VkPhysicalDeviceFeatures2` comes first, since it heads the chain.
#[rustfmt::skip]
pub(super) const GROUPS: &[Group] = &[
    group!(CORE, PhysicalDeviceFeatures2 {
        RobustBufferAccess: features.robust_buffer_access,
        ImageCubeArray: features.image_cube_array,
        ShaderImageGatherExtended: features.shader_image_gather_extended,
        ShaderStorageImageExtendedFormats: features.shader_storage_image_extended_formats,
        ShaderStorageImageMultisample: features.shader_storage_image_multisample,
        ShaderStorageImageReadWithoutFormat: features.shader_storage_image_read_without_format,
        ShaderStorageImageWriteWithoutFormat: features.shader_storage_image_write_without_format,
        ShaderUniformBufferArrayDynamicIndexing:
            features.shader_uniform_buffer_array_dynamic_indexing,
        ShaderSampledImageArrayDynamicIndexing:
            features.shader_sampled_image_array_dynamic_indexing,
        ShaderStorageBufferArrayDynamicIndexing:
            features.shader_storage_buffer_array_dynamic_indexing,
        ShaderStorageImageArrayDynamicIndexing:
            features.shader_storage_image_array_dynamic_indexing,
        ShaderFloat64: features.shader_float64,
        ShaderInt64: features.shader_int64,
        ShaderInt16: features.shader_int16,
        ShaderResourceResidency: features.shader_resource_residency,
        ShaderResourceMinLod: features.shader_resource_min_lod,
    }),
    group!(CORE, PhysicalDeviceVulkan11Features {
        StorageBuffer16BitAccess: storage_buffer16_bit_access,
        UniformAndStorageBuffer16BitAccess: uniform_and_storage_buffer16_bit_access,
        StoragePushConstant16: storage_push_constant16,
        VariablePointersStorageBuffer: variable_pointers_storage_buffer,
        VariablePointers: variable_pointers,
    }),
    group!(CORE, PhysicalDeviceVulkan12Features {
        SamplerMirrorClampToEdge: sampler_mirror_clamp_to_edge,
        StorageBuffer8BitAccess: storage_buffer8_bit_access,
        UniformAndStorageBuffer8BitAccess: uniform_and_storage_buffer8_bit_access,
        StoragePushConstant8: storage_push_constant8,
        ShaderBufferInt64Atomics: shader_buffer_int64_atomics,
        ShaderSharedInt64Atomics: shader_shared_int64_atomics,
        ShaderFloat16: shader_float16,
        ShaderInt8: shader_int8,
        ShaderUniformTexelBufferArrayDynamicIndexing:
            shader_uniform_texel_buffer_array_dynamic_indexing,
        ShaderStorageTexelBufferArrayDynamicIndexing:
            shader_storage_texel_buffer_array_dynamic_indexing,
        ShaderUniformBufferArrayNonUniformIndexing:
            shader_uniform_buffer_array_non_uniform_indexing,
        ShaderSampledImageArrayNonUniformIndexing: shader_sampled_image_array_non_uniform_indexing,
        ShaderStorageBufferArrayNonUniformIndexing:
            shader_storage_buffer_array_non_uniform_indexing,
        ShaderStorageImageArrayNonUniformIndexing: shader_storage_image_array_non_uniform_indexing,
        ShaderUniformTexelBufferArrayNonUniformIndexing:
            shader_uniform_texel_buffer_array_non_uniform_indexing,
        ShaderStorageTexelBufferArrayNonUniformIndexing:
            shader_storage_texel_buffer_array_non_uniform_indexing,
        DescriptorBindingPartiallyBound: descriptor_binding_partially_bound,
        DescriptorBindingVariableDescriptorCount: descriptor_binding_variable_descriptor_count,
        RuntimeDescriptorArray: runtime_descriptor_array,
        ScalarBlockLayout: scalar_block_layout,
        UniformBufferStandardLayout: uniform_buffer_standard_layout,
        ShaderSubgroupExtendedTypes: shader_subgroup_extended_types,
        HostQueryReset: host_query_reset,
        TimelineSemaphore: timeline_semaphore,
        BufferDeviceAddress: buffer_device_address,
        VulkanMemoryModel: vulkan_memory_model,
        VulkanMemoryModelDeviceScope: vulkan_memory_model_device_scope,
        VulkanMemoryModelAvailabilityVisibilityChains:
            vulkan_memory_model_availability_visibility_chains,
        SubgroupBroadcastDynamicId: subgroup_broadcast_dynamic_id,
    }),
    group!(promoted("VK_EXT_subgroup_size_control"), PhysicalDeviceSubgroupSizeControlFeatures {
        SubgroupSizeControl: subgroup_size_control,
        ComputeFullSubgroups: compute_full_subgroups,
    }),
    group!(promoted("VK_KHR_maintenance4"), PhysicalDeviceMaintenance4Features {
        Maintenance4: maintenance4,
    }),
    group!(promoted("VK_KHR_synchronization2"), PhysicalDeviceSynchronization2Features {
        Synchronization2: synchronization2,
    }),
    group!(promoted("VK_KHR_shader_integer_dot_product"),
        PhysicalDeviceShaderIntegerDotProductFeatures {
        ShaderIntegerDotProduct: shader_integer_dot_product,
    }),
    group!(promoted("VK_KHR_zero_initialize_workgroup_memory"),
        PhysicalDeviceZeroInitializeWorkgroupMemoryFeatures {
        ShaderZeroInitializeWorkgroupMemory: shader_zero_initialize_workgroup_memory,
    }),
    group!(extension("VK_EXT_shader_atomic_float"), PhysicalDeviceShaderAtomicFloatFeaturesEXT {
        ShaderBufferFloat32Atomics: shader_buffer_float32_atomics,
        ShaderBufferFloat32AtomicAdd: shader_buffer_float32_atomic_add,
        ShaderBufferFloat64Atomics: shader_buffer_float64_atomics,
        ShaderBufferFloat64AtomicAdd: shader_buffer_float64_atomic_add,
        ShaderSharedFloat32Atomics: shader_shared_float32_atomics,
        ShaderSharedFloat32AtomicAdd: shader_shared_float32_atomic_add,
        ShaderSharedFloat64Atomics: shader_shared_float64_atomics,
        ShaderSharedFloat64AtomicAdd: shader_shared_float64_atomic_add,
        ShaderImageFloat32Atomics: shader_image_float32_atomics,
        ShaderImageFloat32AtomicAdd: shader_image_float32_atomic_add,
    }),
    group!(extension("VK_EXT_shader_atomic_float2"), PhysicalDeviceShaderAtomicFloat2FeaturesEXT {
        ShaderBufferFloat16Atomics: shader_buffer_float16_atomics,
        ShaderBufferFloat16AtomicAdd: shader_buffer_float16_atomic_add,
        ShaderBufferFloat16AtomicMinMax: shader_buffer_float16_atomic_min_max,
        ShaderBufferFloat32AtomicMinMax: shader_buffer_float32_atomic_min_max,
        ShaderBufferFloat64AtomicMinMax: shader_buffer_float64_atomic_min_max,
        ShaderSharedFloat16Atomics: shader_shared_float16_atomics,
        ShaderSharedFloat16AtomicAdd: shader_shared_float16_atomic_add,
        ShaderSharedFloat16AtomicMinMax: shader_shared_float16_atomic_min_max,
        ShaderSharedFloat32AtomicMinMax: shader_shared_float32_atomic_min_max,
        ShaderSharedFloat64AtomicMinMax: shader_shared_float64_atomic_min_max,
        ShaderImageFloat32AtomicMinMax: shader_image_float32_atomic_min_max,
    }),
    group!(extension("VK_EXT_shader_image_atomic_int64"),
        PhysicalDeviceShaderImageAtomicInt64FeaturesEXT {
        ShaderImageInt64Atomics: shader_image_int64_atomics,
    }),
    group!(extension("VK_KHR_workgroup_memory_explicit_layout"),
        PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR {
        WorkgroupMemoryExplicitLayout: workgroup_memory_explicit_layout,
        WorkgroupMemoryExplicitLayoutScalarBlockLayout:
            workgroup_memory_explicit_layout_scalar_block_layout,
        WorkgroupMemoryExplicitLayout8BitAccess: workgroup_memory_explicit_layout8_bit_access,
        WorkgroupMemoryExplicitLayout16BitAccess: workgroup_memory_explicit_layout16_bit_access,
    }),
    group!(extension("VK_KHR_shader_subgroup_uniform_control_flow"),
        PhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR {
        ShaderSubgroupUniformControlFlow: shader_subgroup_uniform_control_flow,
    }),
    group!(extension("VK_KHR_shader_clock"), PhysicalDeviceShaderClockFeaturesKHR {
        ShaderSubgroupClock: shader_subgroup_clock,
        ShaderDeviceClock: shader_device_clock,
    }),
    group!(extension("VK_INTEL_shader_integer_functions2"),
        PhysicalDeviceShaderIntegerFunctions2FeaturesINTEL {
        ShaderIntegerFunctions2: shader_integer_functions2,
    }),
    group!(extension("VK_NV_shader_sm_builtins"), PhysicalDeviceShaderSMBuiltinsFeaturesNV {
        ShaderSmBuiltins: shader_sm_builtins,
    }),
    group!(extension("VK_NV_cooperative_matrix"), PhysicalDeviceCooperativeMatrixFeaturesNV {
        CooperativeMatrixNv: cooperative_matrix,
    }),
    group!(extension("VK_KHR_pipeline_executable_properties"),
        PhysicalDevicePipelineExecutablePropertiesFeaturesKHR {
        PipelineExecutableInfo: pipeline_executable_info,
    }),
    group!(recent("VK_EXT_pipeline_robustness", 224), PhysicalDevicePipelineRobustnessFeaturesEXT {
        PipelineRobustness: pipeline_robustness,
    }),
    group!(recent("VK_ARM_shader_core_builtins", 236), PhysicalDeviceShaderCoreBuiltinsFeaturesARM {
        ShaderCoreBuiltins: shader_core_builtins,
    }),
    group!(recent("VK_EXT_device_fault", 231), PhysicalDeviceFaultFeaturesEXT {
        DeviceFault: device_fault,
    }),
    group!(recent("VK_KHR_cooperative_matrix", 261), PhysicalDeviceCooperativeMatrixFeaturesKHR {
        CooperativeMatrix: cooperative_matrix,
        CooperativeMatrixRobustBufferAccess: cooperative_matrix_robust_buffer_access,
    }),
    group!(recent("VK_KHR_shader_subgroup_rotate", 280),
        PhysicalDeviceShaderSubgroupRotateFeaturesKHR {
        ShaderSubgroupRotate: shader_subgroup_rotate,
        ShaderSubgroupRotateClustered: shader_subgroup_rotate_clustered,
    }),
    group!(recent("VK_KHR_shader_maximal_reconvergence", 280),
        PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR {
        ShaderMaximalReconvergence: shader_maximal_reconvergence,
    }),
    group!(recent("VK_KHR_shader_quad_control", 280), PhysicalDeviceShaderQuadControlFeaturesKHR {
        ShaderQuadControl: shader_quad_control,
    }),
    group!(recent("VK_KHR_shader_expect_assume", 280), PhysicalDeviceShaderExpectAssumeFeaturesKHR {
        ShaderExpectAssume: shader_expect_assume,
    }),
    group!(recent("VK_KHR_shader_float_controls2", 280),
        PhysicalDeviceShaderFloatControls2FeaturesKHR {
        ShaderFloatControls2: shader_float_controls2,
    }),
    group!(recent("VK_NV_shader_atomic_float16_vector", 280),
        PhysicalDeviceShaderAtomicFloat16VectorFeaturesNV {
        ShaderFloat16VectorAtomics: shader_float16_vector_atomics,
    }),
    group!(recent("VK_NV_raw_access_chains", 280), PhysicalDeviceRawAccessChainsFeaturesNV {
        ShaderRawAccessChains: shader_raw_access_chains,
    }),
    // The KHR extension took over the struct of the NV one.
    group!(recent("VK_KHR_compute_shader_derivatives", 296),
        PhysicalDeviceComputeShaderDerivativesFeaturesNV {
        ComputeDerivativeGroupQuads: compute_derivative_group_quads,
        ComputeDerivativeGroupLinear: compute_derivative_group_linear,
    }),
    group!(extension("VK_NV_compute_shader_derivatives"),
        PhysicalDeviceComputeShaderDerivativesFeaturesNV {
        ComputeDerivativeGroupQuads: compute_derivative_group_quads,
        ComputeDerivativeGroupLinear: compute_derivative_group_linear,
    }),
    // `ash` lacks the structs below.
    group!(recent("VK_EXT_shader_replicated_composites", 290),
        1_000_564_000 [ShaderReplicatedComposites]),
    group!(recent("VK_KHR_shader_relaxed_extended_instruction", 290),
        1_000_558_000 [ShaderRelaxedExtendedInstruction]),
    group!(recent("VK_NV_cooperative_matrix2", 304), 1_000_593_000 [
        CooperativeMatrixWorkgroupScope,
        CooperativeMatrixFlexibleDimensions,
        CooperativeMatrixReductions,
        CooperativeMatrixConversions,
        CooperativeMatrixPerElementOperations,
        CooperativeMatrixTensorAddressing,
        CooperativeMatrixBlockLoads,
    ]),
    group!(recent("VK_NV_cooperative_vector", 309),
        1_000_491_000 [CooperativeVector, CooperativeVectorTraining]),
    group!(recent("VK_KHR_shader_bfloat16", 313), 1_000_141_000 [
        ShaderBFloat16Type,
        ShaderBFloat16DotProduct,
        ShaderBFloat16CooperativeMatrix,
    ]),
    group!(recent("VK_EXT_shader_float8", 321),
        1_000_567_000 [ShaderFloat8, ShaderFloat8CooperativeMatrix]),
    group!(recent("VK_KHR_shader_untyped_pointers", 328), 1_000_387_000 [ShaderUntypedPointers]),
    group!(recent("VK_KHR_shader_fma", 335), 1_000_579_000 [
        ShaderFmaFloat16,
        ShaderFmaFloat32,
        ShaderFmaFloat64,
    ]),
    group!(recent("VK_EXT_shader_64bit_indexing", 335), 1_000_627_000 [Shader64BitIndexing]),
    group!(recent("VK_EXT_shader_long_vector", 341), 1_000_635_000 [LongVector]),
];
