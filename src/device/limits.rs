//! The numeric limits of a device.

/// The limits that matter to compute work, under Vulkan's names.
///
/// A kernel has one stage, so each `max_per_stage_descriptor_*` is the lower of Vulkan's limit of
/// that name and its `maxDescriptorSet*` one. [`VkPhysicalDeviceLimits`] defines most of them.
///
/// [`VkPhysicalDeviceLimits`]: https://registry.khronos.org/vulkan/specs/latest/man/html/VkPhysicalDeviceLimits.html
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes in one storage buffer binding.
    pub max_storage_buffer_range: u32,
    /// The most bytes in one uniform buffer binding.
    pub max_uniform_buffer_range: u32,
    /// The most texels in a texel buffer.
    pub max_texel_buffer_elements: u32,
    /// The most bytes of push constants.
    pub max_push_constants_size: u32,
    /// The most bytes in one buffer.
    pub max_buffer_size: u64,
    /// The most bytes in one allocation.
    pub max_memory_allocation_size: u64,
    /// The most allocations at one time.
    pub max_memory_allocation_count: u32,
    /// The most samplers at one time.
    pub max_sampler_allocation_count: u32,
    /// The most workgroups of a dispatch, on each axis.
    pub max_compute_work_group_count: [u32; 3],
    /// The most invocations of a workgroup, on each axis.
    pub max_compute_work_group_size: [u32; 3],
    /// The most invocations of a workgroup in all.
    pub max_compute_work_group_invocations: u32,
    /// The most bytes of shared memory in a workgroup.
    pub max_compute_shared_memory_size: u32,
    /// The most descriptor sets of a kernel.
    pub max_bound_descriptor_sets: u32,
    /// The most descriptors in a pushed set; 0 without `VK_KHR_push_descriptor`.
    pub max_push_descriptors: u32,
    /// The descriptors that fit in any set. The driver may take more.
    pub(crate) max_per_set_descriptors: u32,
    /// The most storage buffers of a kernel.
    pub max_per_stage_descriptor_storage_buffers: u32,
    /// The most uniform buffers of a kernel.
    pub max_per_stage_descriptor_uniform_buffers: u32,
    /// The most storage images and storage texel buffers of a kernel.
    pub max_per_stage_descriptor_storage_images: u32,
    /// The most sampled images and uniform texel buffers of a kernel.
    pub max_per_stage_descriptor_sampled_images: u32,
    /// The most samplers of a kernel.
    pub max_per_stage_descriptor_samplers: u32,
    /// The most buffers and images of a kernel in all.
    pub max_per_stage_resources: u32,
    /// The most texels along a 1D image.
    pub max_image_dimension_1d: u32,
    /// The most texels along each axis of a 2D image.
    pub max_image_dimension_2d: u32,
    /// The most texels along each axis of a 3D image.
    pub max_image_dimension_3d: u32,
    /// The most layers of an image.
    pub max_image_array_layers: u32,
    /// The required alignment of a storage buffer binding's offset
    /// (VUID-VkWriteDescriptorSet-descriptorType-00328).
    pub min_storage_buffer_offset_alignment: u64,
    /// The required alignment of a uniform buffer binding's offset
    /// (VUID-VkWriteDescriptorSet-descriptorType-00327).
    pub min_uniform_buffer_offset_alignment: u64,
    /// The required alignment of a texel buffer's offset.
    pub min_texel_buffer_offset_alignment: u64,
    /// The alignment of mapped memory.
    pub min_memory_map_alignment: usize,
    /// The alignment at which copies between buffers and images are fastest.
    pub optimal_buffer_copy_offset_alignment: u64,
    /// The unit in which memory that is not coherent is flushed.
    pub non_coherent_atom_size: u64,
    /// The distance to keep between a buffer and an image in one allocation.
    pub buffer_image_granularity: u64,
    /// Nanoseconds in one tick of a timestamp.
    pub timestamp_period: f32,
}

/// The sizes of a device's subgroups. Their operations are [`Feature`](super::Feature)s.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subgroups {
    /// The invocations in a subgroup, unless a kernel asks otherwise.
    pub size: u32,
    /// The smallest size that a kernel can get.
    pub min_size: u32,
    /// The largest size that a kernel can get.
    pub max_size: u32,
    /// The most subgroups in the workgroup of a kernel that requires a size.
    pub max_per_workgroup: u32,
    /// Whether a kernel can require a size.
    pub can_require_size: bool,
}
