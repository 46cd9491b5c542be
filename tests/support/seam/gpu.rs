//! The description of a made-up GPU: a list of changes to a real one.

use std::{
    ffi::{CStr, CString, c_void},
    sync::Arc,
};

use ash::vk;

use super::{MemoryLayout, dispatch::find_in_chain};

type Edit<T> = Arc<dyn Fn(&mut T) + Send + Sync>;

/// How a device differs from the real one that does its work.
#[derive(Clone, Default)]
pub struct Gpu {
    pub(super) properties: Vec<Edit<vk::PhysicalDeviceProperties>>,
    pub(super) features: Vec<Edit<vk::PhysicalDeviceFeatures>>,
    chained: Vec<Arc<dyn Fn(*mut c_void) + Send + Sync>>,
    pub(super) hidden: Vec<&'static CStr>,
    pub(super) added: Vec<&'static CStr>,
    pub(super) memory: Option<MemoryLayout>,
    pub(super) families: Option<Vec<Family>>,
    pub(super) timestamp_bits: Option<u32>,
    pub(super) largest_set: Option<u32>,
}

/// A made-up queue family and its number of queues. All of them feed one real queue.
#[derive(Clone, Copy, Debug)]
pub struct Family(pub vk::QueueFlags, pub u32);

impl Family {
    pub fn general(queues: u32) -> Self {
        Self(vk::QueueFlags::GRAPHICS | Self::compute(queues).0, queues)
    }

    pub fn compute(queues: u32) -> Self {
        Self(vk::QueueFlags::COMPUTE | vk::QueueFlags::TRANSFER, queues)
    }

    pub fn transfer(queues: u32) -> Self {
        Self(vk::QueueFlags::TRANSFER, queues)
    }
}

impl Gpu {
    /// The real device as it is.
    pub fn real() -> Self {
        Self::default()
    }

    /// Another card: `id` fills its UUID and is its PCI bus.
    pub fn new(name: &str, kind: vk::PhysicalDeviceType, id: u8) -> Self {
        let name = CString::new(name).unwrap();
        Self::real()
            .properties(move |p| *p = p.device_name(&name).unwrap().device_type(kind))
            .uuid([id; 16])
            .edit(move |bus: &mut vk::PhysicalDevicePCIBusInfoPropertiesEXT| {
                bus.pci_bus = id.into()
            })
    }

    pub fn properties(
        mut self,
        edit: impl Fn(&mut vk::PhysicalDeviceProperties) + Send + Sync + 'static,
    ) -> Self {
        self.properties.push(Arc::new(edit));
        self
    }

    pub fn limits(
        self,
        edit: impl Fn(&mut vk::PhysicalDeviceLimits) + Send + Sync + 'static,
    ) -> Self {
        self.properties(move |properties| edit(&mut properties.limits))
    }

    pub fn features(
        mut self,
        edit: impl Fn(&mut vk::PhysicalDeviceFeatures) + Send + Sync + 'static,
    ) -> Self {
        self.features.push(Arc::new(edit));
        self
    }

    /// Changes a chained structure of properties or features, whenever the library asks for it.
    pub fn edit<T: vk::TaggedStructure>(
        mut self,
        edit: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> Self {
        // SAFETY: only `edit_chain` calls this, whose caller vouches for the chain.
        self.chained.push(Arc::new(move |chain| unsafe { find_in_chain(chain) }.map_or((), &edit)));
        self
    }

    pub fn uuid(self, uuid: [u8; 16]) -> Self {
        self.edit(move |p: &mut vk::PhysicalDeviceIDProperties| p.device_uuid = uuid)
            .edit(move |p: &mut vk::PhysicalDeviceVulkan11Properties| p.device_uuid = uuid)
    }

    pub fn vendor(self, id: u32) -> Self {
        self.properties(move |p| p.vendor_id = id)
    }

    pub fn driver(self, id: vk::DriverId, name: &'static CStr) -> Self {
        self.edit(move |p: &mut vk::PhysicalDeviceDriverProperties| {
            *p = p.driver_id(id).driver_name(name).unwrap();
        })
        .edit(move |p: &mut vk::PhysicalDeviceVulkan12Properties| {
            *p = p.driver_id(id).driver_name(name).unwrap();
        })
    }

    pub fn api_version(self, major: u32, minor: u32) -> Self {
        self.properties(move |p| p.api_version = vk::make_api_version(0, major, minor, 0))
    }

    /// Hides a device extension.
    pub fn hide(mut self, extension: &'static CStr) -> Self {
        self.hidden.push(extension);
        self
    }

    /// Offers a device extension, which the real driver will not be asked for.
    pub fn add_extension(mut self, extension: &'static CStr) -> Self {
        self.added.push(extension);
        self
    }

    pub fn memory(mut self, layout: MemoryLayout) -> Self {
        self.memory = Some(layout);
        self
    }

    /// A card on a bus, with this memory. On other kinds the library shares the host's memory.
    pub fn discrete(self, layout: MemoryLayout) -> Self {
        self.memory(layout).properties(|p| p.device_type = vk::PhysicalDeviceType::DISCRETE_GPU)
    }

    pub fn queues(mut self, families: impl IntoIterator<Item = Family>) -> Self {
        self.families = Some(families.into_iter().collect());
        self
    }

    /// Nanoseconds a tick, and valid bits. See also `Seam::rewrite_timestamps`.
    pub fn timestamps(mut self, period: f32, bits: u32) -> Self {
        self.timestamp_bits = Some(bits);
        self.limits(move |limits| {
            limits.timestamp_period = period;
            limits.timestamp_compute_and_graphics = (bits > 0).into();
        })
    }

    /// The descriptors in a set that the device promises, and the most that it takes when asked.
    pub fn descriptors_per_set(mut self, promised: u32, most: u32) -> Self {
        self.largest_set = Some(most);
        self.edit(move |p: &mut vk::PhysicalDeviceVulkan11Properties| {
            p.max_per_set_descriptors = promised
        })
    }

    /// The least that Vulkan 1.2 allows of every limit that bears on compute.
    pub fn minimum_limits(self) -> Self {
        self.limits(|limits| {
            *limits = vk::PhysicalDeviceLimits {
                max_image_dimension1_d: 4096,
                max_image_dimension2_d: 4096,
                max_image_dimension3_d: 256,
                max_image_array_layers: 256,
                max_texel_buffer_elements: 65536,
                max_uniform_buffer_range: 16384,
                max_storage_buffer_range: 1 << 27,
                max_push_constants_size: 128,
                max_memory_allocation_count: 4096,
                max_sampler_allocation_count: 4000,
                buffer_image_granularity: 131072,
                max_bound_descriptor_sets: 4,
                max_per_stage_descriptor_samplers: 16,
                max_per_stage_descriptor_uniform_buffers: 12,
                max_per_stage_descriptor_storage_buffers: 4,
                max_per_stage_descriptor_sampled_images: 16,
                max_per_stage_descriptor_storage_images: 4,
                max_per_stage_resources: 128,
                max_descriptor_set_samplers: 96,
                max_descriptor_set_uniform_buffers: 72,
                max_descriptor_set_storage_buffers: 24,
                max_descriptor_set_sampled_images: 96,
                max_descriptor_set_storage_images: 24,
                max_compute_shared_memory_size: 16384,
                max_compute_work_group_count: [65535; 3],
                max_compute_work_group_invocations: 128,
                max_compute_work_group_size: [128, 128, 64],
                min_memory_map_alignment: 64,
                min_texel_buffer_offset_alignment: 256,
                min_uniform_buffer_offset_alignment: 256,
                min_storage_buffer_offset_alignment: 256,
                non_coherent_atom_size: 256,
                ..*limits
            }
        })
        .descriptors_per_set(1024, 1024)
        .edit(|p: &mut vk::PhysicalDeviceVulkan11Properties| p.max_memory_allocation_size = 1 << 30)
        .edit(|p: &mut vk::PhysicalDeviceMaintenance4Properties| p.max_buffer_size = 1 << 30)
        .edit(|p: &mut vk::PhysicalDevicePushDescriptorPropertiesKHR| p.max_push_descriptors = 32)
    }

    /// # Safety
    /// `chain` is null or a valid chain of output structures.
    pub(super) unsafe fn edit_chain(&self, chain: *mut c_void) {
        self.chained.iter().for_each(|edit| edit(chain));
    }
}
