//! The floor's Vulkan objects: everything that is made before the clock starts.

use std::{cell::RefCell, mem::ManuallyDrop, rc::Rc};

use ash::{khr, vk};
use gpu_allocator::MemoryLocation;
use gpu_allocator::vulkan::{
    Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc,
};

use crate::contest::{Result, SHADER};

pub const BINDINGS: usize = 3;

/// A device with one queue, and the one pipeline.
pub struct Device {
    pub ash: ash::Device,
    pub push: khr::push_descriptor::Device,
    pub queue: vk::Queue,
    pub timeline: vk::Semaphore,
    pub pipeline: Pipeline,
    family: u32,
    allocator: ManuallyDrop<RefCell<Allocator>>,
    instance: ash::Instance,
    _entry: ash::Entry,
}

impl Device {
    pub fn open(name: &str) -> Result<Self> {
        // SAFETY: every structure outlives its call, and every handle comes from the call before.
        unsafe {
            let entry = ash::Entry::load()?;
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
            let info = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = entry.create_instance(&info, None)?;
            let (physical_device, family) = find(&instance, name)?;

            let queues = [vk::DeviceQueueCreateInfo::default()
                .queue_family_index(family)
                .queue_priorities(&[1.0])];
            let extensions = [khr::push_descriptor::NAME.as_ptr()];
            let mut features =
                vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
            let info = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .enabled_extension_names(&extensions)
                .push_next(&mut features);
            let ash = instance.create_device(physical_device, &info, None)?;

            let mut kind =
                vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
            let allocator = Allocator::new(&AllocatorCreateDesc {
                instance: instance.clone(),
                device: ash.clone(),
                physical_device,
                debug_settings: Default::default(),
                buffer_device_address: false,
                allocation_sizes: Default::default(),
            })?;
            Ok(Self {
                push: khr::push_descriptor::Device::new(&instance, &ash),
                queue: ash.get_device_queue(family, 0),
                timeline: ash.create_semaphore(&info, None)?,
                pipeline: Pipeline::new(&ash)?,
                family,
                allocator: ManuallyDrop::new(RefCell::new(allocator)),
                ash,
                instance,
                _entry: entry,
            })
        }
    }
}

/// The device of that name, and its first queue family that can compute.
fn find(instance: &ash::Instance, name: &str) -> Result<(vk::PhysicalDevice, u32)> {
    // SAFETY: these are queries on a live instance.
    unsafe {
        for device in instance.enumerate_physical_devices()? {
            let properties = instance.get_physical_device_properties(device);
            let families = instance.get_physical_device_queue_family_properties(device);
            let family =
                families.iter().position(|f| f.queue_flags.contains(vk::QueueFlags::COMPUTE));
            if let Some(family) = family
                && properties.device_name_as_c_str()?.to_str()? == name
            {
                return Ok((device, family as u32));
            }
        }
    }
    Err(format!("ash finds no device `{name}`").into())
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: buffers and command buffers hold the device, and wait for it before they go.
        unsafe {
            self.ash.destroy_descriptor_update_template(self.pipeline.template, None);
            self.ash.destroy_pipeline(self.pipeline.handle, None);
            self.ash.destroy_pipeline_layout(self.pipeline.layout, None);
            self.ash.destroy_descriptor_set_layout(self.pipeline.set_layout, None);
            self.ash.destroy_semaphore(self.timeline, None);
            ManuallyDrop::drop(&mut self.allocator);
            self.ash.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}

pub struct Pipeline {
    pub handle: vk::Pipeline,
    pub layout: vk::PipelineLayout,
    /// Reads an array of [`BINDINGS`] `VkDescriptorBufferInfo`s.
    pub template: vk::DescriptorUpdateTemplate,
    set_layout: vk::DescriptorSetLayout,
}

impl Pipeline {
    fn new(device: &ash::Device) -> Result<Self> {
        let shader = vkrun::Shader::builtin(SHADER)?;
        let bindings: [_; BINDINGS] = std::array::from_fn(|binding| {
            vk::DescriptorSetLayoutBinding::default()
                .binding(binding as u32)
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::COMPUTE)
        });
        let entries: [_; BINDINGS] = std::array::from_fn(|binding| {
            vk::DescriptorUpdateTemplateEntry::default()
                .dst_binding(binding as u32)
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                .descriptor_count(1)
                .offset(binding * size_of::<vk::DescriptorBufferInfo>())
        });
        let constants =
            [vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::COMPUTE).size(8)];
        // SAFETY: the layout is the one that the shader declares.
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default()
                .flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR)
                .bindings(&bindings);
            let set_layouts = [device.create_descriptor_set_layout(&info, None)?];
            let info = vk::PipelineLayoutCreateInfo::default()
                .set_layouts(&set_layouts)
                .push_constant_ranges(&constants);
            let layout = device.create_pipeline_layout(&info, None)?;
            let info = vk::DescriptorUpdateTemplateCreateInfo::default()
                .descriptor_update_entries(&entries)
                .template_type(vk::DescriptorUpdateTemplateType::PUSH_DESCRIPTORS_KHR)
                .pipeline_bind_point(vk::PipelineBindPoint::COMPUTE)
                .pipeline_layout(layout);
            let template = device.create_descriptor_update_template(&info, None)?;

            let info = vk::ShaderModuleCreateInfo::default().code(shader.spirv());
            let module = device.create_shader_module(&info, None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .name(c"main");
            let infos = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout)];
            let handles = device.create_compute_pipelines(vk::PipelineCache::null(), &infos, None);
            device.destroy_shader_module(module, None);
            let handle = handles.map_err(|(_, error)| error)?[0];
            Ok(Self { handle, layout, template, set_layout: set_layouts[0] })
        }
    }
}

pub struct Buffer {
    pub handle: vk::Buffer,
    pub len: usize,
    allocation: Allocation,
    device: Rc<Device>,
}

impl Buffer {
    pub fn new(device: &Rc<Device>, location: MemoryLocation, len: usize) -> Result<Self> {
        let info = vk::BufferCreateInfo::default().size(4 * len as u64).usage(
            vk::BufferUsageFlags::STORAGE_BUFFER
                | vk::BufferUsageFlags::TRANSFER_SRC
                | vk::BufferUsageFlags::TRANSFER_DST,
        );
        // SAFETY: the memory is allocated for this buffer's requirements.
        unsafe {
            let handle = device.ash.create_buffer(&info, None)?;
            let allocation = device.allocator.borrow_mut().allocate(&AllocationCreateDesc {
                name: "floor",
                requirements: device.ash.get_buffer_memory_requirements(handle),
                location,
                linear: true,
                allocation_scheme: AllocationScheme::GpuAllocatorManaged,
            })?;
            device.ash.bind_buffer_memory(handle, allocation.memory(), allocation.offset())?;
            Ok(Self { handle, len, allocation, device: device.clone() })
        }
    }

    /// # Safety
    ///
    /// No queued work may use the buffer.
    pub unsafe fn map<R>(&self, visit: impl FnOnce(&mut [f32]) -> R) -> Result<R> {
        let start = self.allocation.mapped_ptr().ok_or("the buffer is not in host memory")?;
        // SAFETY: the mapping is coherent and covers the buffer, and the device leaves it alone.
        Ok(visit(unsafe { std::slice::from_raw_parts_mut(start.as_ptr().cast(), self.len) }))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the device is idle or lost.
        unsafe {
            let _ = self.device.ash.device_wait_idle();
            self.device.ash.destroy_buffer(self.handle, None);
        }
        let _ = self.device.allocator.borrow_mut().free(std::mem::take(&mut self.allocation));
    }
}

/// A command buffer in a pool of its own, which is the quickest thing to reset.
pub struct Commands {
    pub handle: vk::CommandBuffer,
    pub pool: vk::CommandPool,
    device: Rc<Device>,
}

impl Commands {
    pub fn new(device: &Rc<Device>) -> Result<Self> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(device.family);
        // SAFETY: the family is the queue's.
        unsafe {
            let pool = device.ash.create_command_pool(&info, None)?;
            let info =
                vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let handle = device.ash.allocate_command_buffers(&info)?[0];
            Ok(Self { handle, pool, device: device.clone() })
        }
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        // SAFETY: the device is idle or lost.
        unsafe {
            let _ = self.device.ash.device_wait_idle();
            self.device.ash.destroy_command_pool(self.pool, None);
        }
    }
}
