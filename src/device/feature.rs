//! The optional abilities of a device.

use std::{fmt, str::FromStr};

use crate::error::{Error, error};

macro_rules! features {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// An optional ability of a device, named as Vulkan names it.
        ///
        /// Subgroup operations and float controls, which Vulkan files under properties, are
        /// features here too, since a shader can need them just the same.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Feature {
            $($(#[$doc])* $variant,)*
        }

        impl Feature {
            /// Every feature that this version of the crate knows.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in Vulkan's spelling, such as `shaderFloat16`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

features! {
    // Types
    /// Arithmetic on 16-bit floats.
    ShaderFloat16 = "shaderFloat16",
    /// Arithmetic on 64-bit floats.
    ShaderFloat64 = "shaderFloat64",
    /// Arithmetic on 8-bit integers.
    ShaderInt8 = "shaderInt8",
    /// Arithmetic on 16-bit integers.
    ShaderInt16 = "shaderInt16",
    /// Arithmetic on 64-bit integers.
    ShaderInt64 = "shaderInt64",
    /// The `bfloat16` type.
    ShaderBFloat16Type = "shaderBFloat16Type",
    /// Dot products of `bfloat16` vectors.
    ShaderBFloat16DotProduct = "shaderBFloat16DotProduct",
    /// Cooperative matrices of `bfloat16`.
    ShaderBFloat16CooperativeMatrix = "shaderBFloat16CooperativeMatrix",
    /// The 8-bit float types E4M3 and E5M2.
    ShaderFloat8 = "shaderFloat8",
    /// Cooperative matrices of 8-bit floats.
    ShaderFloat8CooperativeMatrix = "shaderFloat8CooperativeMatrix",
    /// Dot products of integer vectors, packed or not.
    ShaderIntegerDotProduct = "shaderIntegerDotProduct",
    /// Intel's extra integer functions.
    ShaderIntegerFunctions2 = "shaderIntegerFunctions2",
    /// A fused multiply-add of 16-bit floats that rounds once.
    ShaderFmaFloat16 = "shaderFmaFloat16",
    /// A fused multiply-add of 32-bit floats that rounds once.
    ShaderFmaFloat32 = "shaderFmaFloat32",
    /// A fused multiply-add of 64-bit floats that rounds once.
    ShaderFmaFloat64 = "shaderFmaFloat64",
    /// Vectors of more than four components.
    LongVector = "longVector",

    // Storage and layout
    /// 8-bit values in storage buffers.
    StorageBuffer8BitAccess = "storageBuffer8BitAccess",
    /// 8-bit values in uniform buffers too.
    UniformAndStorageBuffer8BitAccess = "uniformAndStorageBuffer8BitAccess",
    /// 8-bit push constants.
    StoragePushConstant8 = "storagePushConstant8",
    /// 16-bit values in storage buffers.
    StorageBuffer16BitAccess = "storageBuffer16BitAccess",
    /// 16-bit values in uniform buffers too.
    UniformAndStorageBuffer16BitAccess = "uniformAndStorageBuffer16BitAccess",
    /// 16-bit push constants.
    StoragePushConstant16 = "storagePushConstant16",
    /// Blocks laid out as C lays out structs.
    ScalarBlockLayout = "scalarBlockLayout",
    /// Uniform blocks in the `std430` layout.
    UniformBufferStandardLayout = "uniformBufferStandardLayout",
    /// Blocks in shared memory, which may alias.
    WorkgroupMemoryExplicitLayout = "workgroupMemoryExplicitLayout",
    /// The scalar layout for blocks in shared memory.
    WorkgroupMemoryExplicitLayoutScalarBlockLayout =
        "workgroupMemoryExplicitLayoutScalarBlockLayout",
    /// 8-bit values in blocks in shared memory.
    WorkgroupMemoryExplicitLayout8BitAccess = "workgroupMemoryExplicitLayout8BitAccess",
    /// 16-bit values in blocks in shared memory.
    WorkgroupMemoryExplicitLayout16BitAccess = "workgroupMemoryExplicitLayout16BitAccess",
    /// Shared memory that starts as zeros.
    ShaderZeroInitializeWorkgroupMemory = "shaderZeroInitializeWorkgroupMemory",

    // Pointers and the memory model
    /// Pointers to buffers (`buffer_reference`).
    BufferDeviceAddress = "bufferDeviceAddress",
    /// Pointers, chosen at run time, into storage buffers and shared memory.
    VariablePointers = "variablePointers",
    /// Pointers, chosen at run time, into storage buffers.
    VariablePointersStorageBuffer = "variablePointersStorageBuffer",
    /// Pointers without a pointee type.
    ShaderUntypedPointers = "shaderUntypedPointers",
    /// 64-bit indices into buffers.
    Shader64BitIndexing = "shader64BitIndexing",
    /// NVIDIA's access to buffers by byte offset.
    ShaderRawAccessChains = "shaderRawAccessChains",
    /// The Vulkan memory model.
    VulkanMemoryModel = "vulkanMemoryModel",
    /// Device scope in the Vulkan memory model.
    VulkanMemoryModelDeviceScope = "vulkanMemoryModelDeviceScope",
    /// Chains of availability and visibility operations.
    VulkanMemoryModelAvailabilityVisibilityChains = "vulkanMemoryModelAvailabilityVisibilityChains",

    // Atomics
    /// 64-bit integer atomics in buffers.
    ShaderBufferInt64Atomics = "shaderBufferInt64Atomics",
    /// 64-bit integer atomics in shared memory.
    ShaderSharedInt64Atomics = "shaderSharedInt64Atomics",
    /// 64-bit integer images and their atomics.
    ShaderImageInt64Atomics = "shaderImageInt64Atomics",
    /// Atomic load, store and exchange of 16-bit floats in buffers.
    ShaderBufferFloat16Atomics = "shaderBufferFloat16Atomics",
    /// Atomic addition of 16-bit floats in buffers.
    ShaderBufferFloat16AtomicAdd = "shaderBufferFloat16AtomicAdd",
    /// Atomic minimum and maximum of 16-bit floats in buffers.
    ShaderBufferFloat16AtomicMinMax = "shaderBufferFloat16AtomicMinMax",
    /// Atomic load, store and exchange of 32-bit floats in buffers.
    ShaderBufferFloat32Atomics = "shaderBufferFloat32Atomics",
    /// Atomic addition of 32-bit floats in buffers.
    ShaderBufferFloat32AtomicAdd = "shaderBufferFloat32AtomicAdd",
    /// Atomic minimum and maximum of 32-bit floats in buffers.
    ShaderBufferFloat32AtomicMinMax = "shaderBufferFloat32AtomicMinMax",
    /// Atomic load, store and exchange of 64-bit floats in buffers.
    ShaderBufferFloat64Atomics = "shaderBufferFloat64Atomics",
    /// Atomic addition of 64-bit floats in buffers.
    ShaderBufferFloat64AtomicAdd = "shaderBufferFloat64AtomicAdd",
    /// Atomic minimum and maximum of 64-bit floats in buffers.
    ShaderBufferFloat64AtomicMinMax = "shaderBufferFloat64AtomicMinMax",
    /// Atomic load, store and exchange of 16-bit floats in shared memory.
    ShaderSharedFloat16Atomics = "shaderSharedFloat16Atomics",
    /// Atomic addition of 16-bit floats in shared memory.
    ShaderSharedFloat16AtomicAdd = "shaderSharedFloat16AtomicAdd",
    /// Atomic minimum and maximum of 16-bit floats in shared memory.
    ShaderSharedFloat16AtomicMinMax = "shaderSharedFloat16AtomicMinMax",
    /// Atomic load, store and exchange of 32-bit floats in shared memory.
    ShaderSharedFloat32Atomics = "shaderSharedFloat32Atomics",
    /// Atomic addition of 32-bit floats in shared memory.
    ShaderSharedFloat32AtomicAdd = "shaderSharedFloat32AtomicAdd",
    /// Atomic minimum and maximum of 32-bit floats in shared memory.
    ShaderSharedFloat32AtomicMinMax = "shaderSharedFloat32AtomicMinMax",
    /// Atomic load, store and exchange of 64-bit floats in shared memory.
    ShaderSharedFloat64Atomics = "shaderSharedFloat64Atomics",
    /// Atomic addition of 64-bit floats in shared memory.
    ShaderSharedFloat64AtomicAdd = "shaderSharedFloat64AtomicAdd",
    /// Atomic minimum and maximum of 64-bit floats in shared memory.
    ShaderSharedFloat64AtomicMinMax = "shaderSharedFloat64AtomicMinMax",
    /// Atomic load, store and exchange of 32-bit floats in images.
    ShaderImageFloat32Atomics = "shaderImageFloat32Atomics",
    /// Atomic addition of 32-bit floats in images.
    ShaderImageFloat32AtomicAdd = "shaderImageFloat32AtomicAdd",
    /// Atomic minimum and maximum of 32-bit floats in images.
    ShaderImageFloat32AtomicMinMax = "shaderImageFloat32AtomicMinMax",
    /// Atomics on vectors of 16-bit floats.
    ShaderFloat16VectorAtomics = "shaderFloat16VectorAtomics",

    // Descriptor arrays
    /// Descriptor arrays whose length the shader leaves open.
    RuntimeDescriptorArray = "runtimeDescriptorArray",
    /// Descriptor arrays with unbound elements.
    DescriptorBindingPartiallyBound = "descriptorBindingPartiallyBound",
    /// Descriptor arrays whose length is set with each set.
    DescriptorBindingVariableDescriptorCount = "descriptorBindingVariableDescriptorCount",
    /// Computed indices into arrays of uniform buffers.
    ShaderUniformBufferArrayDynamicIndexing = "shaderUniformBufferArrayDynamicIndexing",
    /// Divergent indices into arrays of uniform buffers.
    ShaderUniformBufferArrayNonUniformIndexing = "shaderUniformBufferArrayNonUniformIndexing",
    /// Computed indices into arrays of storage buffers.
    ShaderStorageBufferArrayDynamicIndexing = "shaderStorageBufferArrayDynamicIndexing",
    /// Divergent indices into arrays of storage buffers.
    ShaderStorageBufferArrayNonUniformIndexing = "shaderStorageBufferArrayNonUniformIndexing",
    /// Computed indices into arrays of sampled images.
    ShaderSampledImageArrayDynamicIndexing = "shaderSampledImageArrayDynamicIndexing",
    /// Divergent indices into arrays of sampled images.
    ShaderSampledImageArrayNonUniformIndexing = "shaderSampledImageArrayNonUniformIndexing",
    /// Computed indices into arrays of storage images.
    ShaderStorageImageArrayDynamicIndexing = "shaderStorageImageArrayDynamicIndexing",
    /// Divergent indices into arrays of storage images.
    ShaderStorageImageArrayNonUniformIndexing = "shaderStorageImageArrayNonUniformIndexing",
    /// Computed indices into arrays of uniform texel buffers.
    ShaderUniformTexelBufferArrayDynamicIndexing = "shaderUniformTexelBufferArrayDynamicIndexing",
    /// Divergent indices into arrays of uniform texel buffers.
    ShaderUniformTexelBufferArrayNonUniformIndexing =
        "shaderUniformTexelBufferArrayNonUniformIndexing",
    /// Computed indices into arrays of storage texel buffers.
    ShaderStorageTexelBufferArrayDynamicIndexing = "shaderStorageTexelBufferArrayDynamicIndexing",
    /// Divergent indices into arrays of storage texel buffers.
    ShaderStorageTexelBufferArrayNonUniformIndexing =
        "shaderStorageTexelBufferArrayNonUniformIndexing",

    // Images
    /// Storage images in more formats.
    ShaderStorageImageExtendedFormats = "shaderStorageImageExtendedFormats",
    /// Reads from storage images that declare no format.
    ShaderStorageImageReadWithoutFormat = "shaderStorageImageReadWithoutFormat",
    /// Writes to storage images that declare no format.
    ShaderStorageImageWriteWithoutFormat = "shaderStorageImageWriteWithoutFormat",
    /// Multisampled storage images.
    ShaderStorageImageMultisample = "shaderStorageImageMultisample",
    /// Gathers with computed offsets.
    ShaderImageGatherExtended = "shaderImageGatherExtended",
    /// Sampling with a lower bound on the level of detail.
    ShaderResourceMinLod = "shaderResourceMinLod",
    /// Asking whether a texel is resident.
    ShaderResourceResidency = "shaderResourceResidency",
    /// Arrays of cube maps.
    ImageCubeArray = "imageCubeArray",
    /// The mirror-once address mode.
    SamplerMirrorClampToEdge = "samplerMirrorClampToEdge",
    /// Derivatives over 2×2 invocations.
    ComputeDerivativeGroupQuads = "computeDerivativeGroupQuads",
    /// Derivatives over four consecutive invocations.
    ComputeDerivativeGroupLinear = "computeDerivativeGroupLinear",

    // Subgroups
    /// Subgroup ids, barriers and election.
    SubgroupBasic = "subgroupBasic",
    /// Subgroup votes.
    SubgroupVote = "subgroupVote",
    /// Subgroup reductions and scans.
    SubgroupArithmetic = "subgroupArithmetic",
    /// Subgroup ballots and broadcasts.
    SubgroupBallot = "subgroupBallot",
    /// Subgroup shuffles.
    SubgroupShuffle = "subgroupShuffle",
    /// Subgroup shuffles up and down.
    SubgroupShuffleRelative = "subgroupShuffleRelative",
    /// Subgroup reductions in clusters.
    SubgroupClustered = "subgroupClustered",
    /// Subgroup operations on quads.
    SubgroupQuad = "subgroupQuad",
    /// Subgroup reductions in partitions.
    SubgroupPartitioned = "subgroupPartitioned",
    /// Subgroup rotations.
    ShaderSubgroupRotate = "shaderSubgroupRotate",
    /// Subgroup rotations in clusters.
    ShaderSubgroupRotateClustered = "shaderSubgroupRotateClustered",
    /// Subgroup operations on 8-, 16- and 64-bit types.
    ShaderSubgroupExtendedTypes = "shaderSubgroupExtendedTypes",
    /// Broadcasts from a computed invocation.
    SubgroupBroadcastDynamicId = "subgroupBroadcastDynamicId",
    /// Kernels that choose their subgroup size, or let it vary.
    SubgroupSizeControl = "subgroupSizeControl",
    /// Kernels whose subgroups are all full.
    ComputeFullSubgroups = "computeFullSubgroups",
    /// Reconvergence in subgroups as in workgroups.
    ShaderSubgroupUniformControlFlow = "shaderSubgroupUniformControlFlow",
    /// Reconvergence as early as possible.
    ShaderMaximalReconvergence = "shaderMaximalReconvergence",
    /// Votes in quads.
    ShaderQuadControl = "shaderQuadControl",

    // Cooperative matrices and vectors
    /// Matrices that a subgroup multiplies together.
    CooperativeMatrix = "cooperativeMatrix",
    /// Robust buffer access for cooperative matrices.
    CooperativeMatrixRobustBufferAccess = "cooperativeMatrixRobustBufferAccess",
    /// NVIDIA's first cooperative matrices.
    CooperativeMatrixNv = "cooperativeMatrixNV",
    /// Matrices that a whole workgroup multiplies.
    CooperativeMatrixWorkgroupScope = "cooperativeMatrixWorkgroupScope",
    /// Matrices of any multiple of a listed shape.
    CooperativeMatrixFlexibleDimensions = "cooperativeMatrixFlexibleDimensions",
    /// Reductions over a matrix's rows and columns.
    CooperativeMatrixReductions = "cooperativeMatrixReductions",
    /// Conversions between the uses of a matrix.
    CooperativeMatrixConversions = "cooperativeMatrixConversions",
    /// A function applied to each element of a matrix.
    CooperativeMatrixPerElementOperations = "cooperativeMatrixPerElementOperations",
    /// Loads and stores of matrices through tensor layouts.
    CooperativeMatrixTensorAddressing = "cooperativeMatrixTensorAddressing",
    /// Loads of matrices through a decoding function.
    CooperativeMatrixBlockLoads = "cooperativeMatrixBlockLoads",
    /// Products of a matrix with each invocation's vector.
    CooperativeVector = "cooperativeVector",
    /// Outer products and sums of cooperative vectors.
    CooperativeVectorTraining = "cooperativeVectorTraining",

    // Float controls
    /// Keeping signed zeros, infinities and NaNs in 16-bit floats.
    ShaderSignedZeroInfNanPreserveFloat16 = "shaderSignedZeroInfNanPreserveFloat16",
    /// Keeping signed zeros, infinities and NaNs in 32-bit floats.
    ShaderSignedZeroInfNanPreserveFloat32 = "shaderSignedZeroInfNanPreserveFloat32",
    /// Keeping signed zeros, infinities and NaNs in 64-bit floats.
    ShaderSignedZeroInfNanPreserveFloat64 = "shaderSignedZeroInfNanPreserveFloat64",
    /// Keeping denormals in 16-bit floats.
    ShaderDenormPreserveFloat16 = "shaderDenormPreserveFloat16",
    /// Keeping denormals in 32-bit floats.
    ShaderDenormPreserveFloat32 = "shaderDenormPreserveFloat32",
    /// Keeping denormals in 64-bit floats.
    ShaderDenormPreserveFloat64 = "shaderDenormPreserveFloat64",
    /// Flushing denormals to zero in 16-bit floats.
    ShaderDenormFlushToZeroFloat16 = "shaderDenormFlushToZeroFloat16",
    /// Flushing denormals to zero in 32-bit floats.
    ShaderDenormFlushToZeroFloat32 = "shaderDenormFlushToZeroFloat32",
    /// Flushing denormals to zero in 64-bit floats.
    ShaderDenormFlushToZeroFloat64 = "shaderDenormFlushToZeroFloat64",
    /// Rounding to nearest even in 16-bit floats.
    ShaderRoundingModeRteFloat16 = "shaderRoundingModeRTEFloat16",
    /// Rounding to nearest even in 32-bit floats.
    ShaderRoundingModeRteFloat32 = "shaderRoundingModeRTEFloat32",
    /// Rounding to nearest even in 64-bit floats.
    ShaderRoundingModeRteFloat64 = "shaderRoundingModeRTEFloat64",
    /// Rounding towards zero in 16-bit floats.
    ShaderRoundingModeRtzFloat16 = "shaderRoundingModeRTZFloat16",
    /// Rounding towards zero in 32-bit floats.
    ShaderRoundingModeRtzFloat32 = "shaderRoundingModeRTZFloat32",
    /// Rounding towards zero in 64-bit floats.
    ShaderRoundingModeRtzFloat64 = "shaderRoundingModeRTZFloat64",
    /// Fast-math flags on single instructions.
    ShaderFloatControls2 = "shaderFloatControls2",

    // Other instructions
    /// Workgroup sizes given by `LocalSizeId`.
    Maintenance4 = "maintenance4",
    /// Reading a subgroup's clock.
    ShaderSubgroupClock = "shaderSubgroupClock",
    /// Reading the device's clock.
    ShaderDeviceClock = "shaderDeviceClock",
    /// Hints to the compiler.
    ShaderExpectAssume = "shaderExpectAssume",
    /// Composites built from one repeated value.
    ShaderReplicatedComposites = "shaderReplicatedComposites",
    /// Forward references in debug information.
    ShaderRelaxedExtendedInstruction = "shaderRelaxedExtendedInstruction",
    /// NVIDIA's multiprocessor and warp ids.
    ShaderSmBuiltins = "shaderSMBuiltins",
    /// Arm's core and warp ids.
    ShaderCoreBuiltins = "shaderCoreBuiltins",

    // The host's side
    /// Semaphores that count.
    TimelineSemaphore = "timelineSemaphore",
    /// Resetting queries from the host.
    HostQueryReset = "hostQueryReset",
    /// The second version of the barrier commands.
    Synchronization2 = "synchronization2",
    /// Buffer accesses that stay inside their binding's memory.
    RobustBufferAccess = "robustBufferAccess",
    /// Robustness chosen for each kernel.
    PipelineRobustness = "pipelineRobustness",
    /// The compiler's statistics of a kernel.
    PipelineExecutableInfo = "pipelineExecutableInfo",
    /// The driver's account of a lost device.
    DeviceFault = "deviceFault",
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Parses a [name](Feature::name) in any letter case.
impl FromStr for Feature {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let known = Self::ALL.iter().find(|feature| feature.name().eq_ignore_ascii_case(text));
        known.copied().ok_or_else(|| {
            error!(InvalidArgument, "`{text}` is not a feature; names are like `shaderFloat16`")
        })
    }
}

/// A set of features.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct FeatureSet([u64; Feature::ALL.len().div_ceil(64)]);

impl FeatureSet {
    pub(crate) fn contains(&self, feature: Feature) -> bool {
        self.0[feature as usize / 64] >> (feature as usize % 64) & 1 == 1
    }

    pub(crate) fn set(&mut self, feature: Feature, present: bool) {
        let (word, bit) = (&mut self.0[feature as usize / 64], feature as usize % 64);
        *word = *word & !(1 << bit) | u64::from(present) << bit;
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Feature> {
        Feature::ALL.iter().copied().filter(move |&feature| self.contains(feature))
    }
}

impl FromIterator<Feature> for FeatureSet {
    fn from_iter<I: IntoIterator<Item = Feature>>(features: I) -> Self {
        let mut set = Self::default();
        features.into_iter().for_each(|feature| set.set(feature, true));
        set
    }
}

impl fmt::Debug for FeatureSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_parses_back_and_matches_its_variant() {
        for &feature in Feature::ALL {
            assert_eq!(feature.name().parse::<Feature>().unwrap(), feature);
            assert_eq!(format!("{feature:?}").parse::<Feature>().unwrap(), feature);
        }
        assert!("shaderFloat17".parse::<Feature>().is_err());
    }

    #[test]
    fn removing_a_feature_leaves_the_others() {
        for &feature in Feature::ALL {
            let mut set: FeatureSet = Feature::ALL.iter().copied().collect();
            set.set(feature, false);
            assert!(set.iter().eq(Feature::ALL.iter().copied().filter(|&other| other != feature)));
        }
    }
}
