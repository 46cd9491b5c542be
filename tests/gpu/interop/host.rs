//! An application written in plain `ash`, with an instance, a device and a queue of its own.

use std::ffi::{CStr, c_void};
use std::sync::{Arc, Mutex};

use ash::{ext, vk};
use vkrun::interop::{HostDevice, HostInstance, Wishes};
use vkrun::{Adapter, Context, Feature, Result, RuntimeConfig};

use crate::support::seam::Seam;

/// What the application enables on its device.
#[derive(Clone, Copy, PartialEq)]
pub enum Enabling {
    /// Vulkan 1.2, timeline semaphores, and no extension.
    TheLeast,
    /// Vulkan 1.3, and all that vkrun wishes for.
    AllWishes,
}

pub struct Host {
    pub device: ash::Device,
    pub queue_lock: Arc<Mutex<()>>,
    pub wishes: Wishes,
    pub seam: Seam,
    pub entry: ash::Entry,
    pub instance: ash::Instance,
    pub physical: vk::PhysicalDevice,
    pub queue: vk::Queue,
    described: HostInstance,
    pool: vk::CommandPool,
    memory: Mutex<Vec<vk::DeviceMemory>>,
}

/// Runs a test on the application's device, under core and synchronisation validation.
pub fn with_host(enabling: Enabling, test: impl FnOnce(&Host) -> Result<()>) {
    let (seam, messages) = (Seam::new(), Mutex::new(Vec::<String>::new()));
    let entry = seam.entry();
    let version = match enabling {
        Enabling::TheLeast => vk::API_VERSION_1_2,
        Enabling::AllWishes => vk::API_VERSION_1_3,
    };
    // SAFETY: all that is made here is destroyed here, in reverse order, before `messages` goes.
    let outcome = unsafe {
        let instance = create_instance(&entry, version);
        let utils = ext::debug_utils::Instance::new(&entry, &instance);
        let messenger = utils.create_debug_utils_messenger(&listen(&messages), None).unwrap();
        let host = Host::new(&seam, entry, instance, version, enabling);
        let outcome = test(&host);
        let idle = host.device.device_wait_idle();
        assert!(matches!(idle, Ok(()) | Err(vk::Result::ERROR_DEVICE_LOST)), "{idle:?}");
        host.memory.lock().unwrap().iter().for_each(|&it| host.device.free_memory(it, None));
        host.device.destroy_command_pool(host.pool, None);
        host.device.destroy_device(None);
        utils.destroy_debug_utils_messenger(messenger, None);
        host.instance.destroy_instance(None);
        outcome
    };
    assert_eq!(*messages.lock().unwrap(), [""; 0]);
    outcome.unwrap();
    seam.assert_clean();
}

unsafe fn create_instance(entry: &ash::Entry, version: u32) -> ash::Instance {
    let application = vk::ApplicationInfo::default().api_version(version);
    let layers = [c"VK_LAYER_KHRONOS_validation".as_ptr()];
    let extensions = [ext::debug_utils::NAME, ext::validation_features::NAME].map(CStr::as_ptr);
    let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
    let mut checks = vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
    let info = vk::InstanceCreateInfo::default()
        .application_info(&application)
        .enabled_layer_names(&layers)
        .enabled_extension_names(&extensions)
        .push_next(&mut checks);
    // SAFETY: all that `info` points to outlives the call.
    unsafe { entry.create_instance(&info, None) }.unwrap()
}

fn listen(messages: &Mutex<Vec<String>>) -> vk::DebugUtilsMessengerCreateInfoEXT<'_> {
    use vk::DebugUtilsMessageSeverityFlagsEXT as Severity;
    unsafe extern "system" fn keep(
        _: Severity,
        _: vk::DebugUtilsMessageTypeFlagsEXT,
        data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
        messages: *mut c_void,
    ) -> vk::Bool32 {
        // SAFETY: Vulkan passes a message, and the pointer that `listen` gave it.
        let (data, messages) = unsafe { (&*data, &*messages.cast::<Mutex<Vec<String>>>()) };
        // SAFETY: the text is terminated.
        messages.lock().unwrap().push(format!("{:?}", unsafe { data.message_as_c_str() }));
        vk::FALSE
    }
    vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(Severity::WARNING | Severity::ERROR)
        .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
        .pfn_user_callback(Some(keep))
        .user_data(std::ptr::from_ref(messages).cast_mut().cast())
}

impl Host {
    unsafe fn new(
        seam: &Seam,
        entry: ash::Entry,
        instance: ash::Instance,
        version: u32,
        enabling: Enabling,
    ) -> Self {
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let described = HostInstance::new(&entry, &instance, version);
        // SAFETY: each handle comes from the call before. Family 0 is the general one.
        unsafe {
            let is_software = |&device: &vk::PhysicalDevice| {
                instance.get_physical_device_properties(device).device_type
                    == vk::PhysicalDeviceType::CPU
            };
            let all = instance.enumerate_physical_devices().unwrap();
            let physical = all.into_iter().min_by_key(is_software).unwrap();
            let create = |info: vk::DeviceCreateInfo| {
                instance.create_device(physical, &info.queue_create_infos(&queues), None).unwrap()
            };
            let wishes = described.wishes(physical).unwrap();
            let mut least = vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
            let device = match enabling {
                Enabling::TheLeast => create(vk::DeviceCreateInfo::default().push_next(&mut least)),
                Enabling::AllWishes => wishes.with_create_info(create),
            };
            Self {
                queue: device.get_device_queue(0, 0),
                pool: device.create_command_pool(&Default::default(), None).unwrap(),
                queue_lock: Arc::default(),
                memory: Mutex::default(),
                seam: seam.clone(),
                device,
                wishes,
                entry,
                instance,
                physical,
                described,
            }
        }
    }

    /// The device, with nothing listed as enabled.
    pub fn lend(&self) -> HostDevice {
        HostDevice::new(&self.described, self.physical, &self.device, 0, self.queue)
            .queue_lock(self.queue_lock.clone())
    }

    pub fn context(&self) -> Result<Context> {
        Context::with_adapter(&adopt(self.lend().features([Feature::TimelineSemaphore]))?)
    }

    /// Memory that lasts as long as the device.
    fn allocate(&self, needs: vk::MemoryRequirements, mappable: bool) -> vk::DeviceMemory {
        use vk::MemoryPropertyFlags as Flags;
        let flags =
            if mappable { Flags::HOST_VISIBLE | Flags::HOST_COHERENT } else { Flags::empty() };
        // SAFETY: the type is one that the resource takes.
        let memory = unsafe {
            let types = self.instance.get_physical_device_memory_properties(self.physical);
            let suits = |&i: &u32| {
                needs.memory_type_bits >> i & 1 == 1
                    && types.memory_types[i as usize].property_flags.contains(flags)
            };
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index((0..32).find(suits).unwrap());
            self.device.allocate_memory(&info, None).unwrap()
        };
        self.memory.lock().unwrap().push(memory);
        memory
    }

    pub fn buffer(&self, len: usize, usage: vk::BufferUsageFlags) -> Arc<HostBuffer> {
        let info = vk::BufferCreateInfo::default().size(4 * len as u64).usage(usage);
        // SAFETY: the memory is made for the buffer.
        unsafe {
            let handle = self.device.create_buffer(&info, None).unwrap();
            let memory = self.allocate(self.device.get_buffer_memory_requirements(handle), true);
            self.device.bind_buffer_memory(handle, memory, 0).unwrap();
            Arc::new(HostBuffer { handle, memory, len, device: self.device.clone() })
        }
    }

    /// A 2-D image of `R32_UINT`, in the undefined layout.
    pub fn image(&self, [width, height]: [u32; 2], usage: vk::ImageUsageFlags) -> Arc<HostImage> {
        let info = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(vk::Format::R32_UINT)
            .extent(vk::Extent3D { width, height, depth: 1 })
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(usage);
        // SAFETY: the memory is made for the image.
        unsafe {
            let handle = self.device.create_image(&info, None).unwrap();
            let memory = self.allocate(self.device.get_image_memory_requirements(handle), false);
            self.device.bind_image_memory(handle, memory, 0).unwrap();
            Arc::new(HostImage { handle, device: self.device.clone() })
        }
    }

    pub fn timeline(&self) -> Arc<HostTimeline> {
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
        // SAFETY: timeline semaphores are enabled.
        let handle = unsafe { self.device.create_semaphore(&info, None) }.unwrap();
        Arc::new(HostTimeline { handle, device: self.device.clone() })
    }

    /// Submits commands that wait for `value - 1`, and signal `value` once the host can read what
    /// they wrote.
    pub fn submit(
        &self,
        timeline: vk::Semaphore,
        value: u64,
        record: impl FnOnce(vk::CommandBuffer),
    ) {
        use vk::PipelineStageFlags as Stage;
        let (device, semaphores, stages) = (&self.device, [timeline], [Stage::ALL_COMMANDS]);
        let (waits, signals) = ([value - 1], [value]);
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&waits)
            .signal_semaphore_values(&signals);
        let to_host = [vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
            .dst_access_mask(vk::AccessFlags::HOST_READ)];
        let info = vk::CommandBufferAllocateInfo::default().command_pool(self.pool);
        // SAFETY: the command buffer lasts as long as its pool, and the queue is locked.
        unsafe {
            let commands = device.allocate_command_buffers(&info.command_buffer_count(1)).unwrap();
            device.begin_command_buffer(commands[0], &Default::default()).unwrap();
            record(commands[0]);
            let (from, to, flags) = (Stage::ALL_COMMANDS, Stage::HOST, Default::default());
            device.cmd_pipeline_barrier(commands[0], from, to, flags, &to_host, &[], &[]);
            device.end_command_buffer(commands[0]).unwrap();
            let info = vk::SubmitInfo::default()
                .wait_semaphores(&semaphores)
                .wait_dst_stage_mask(&stages)
                .command_buffers(&commands)
                .signal_semaphores(&semaphores)
                .push_next(&mut values);
            let _queue = self.queue_lock.lock();
            device.queue_submit(self.queue, &[info], vk::Fence::null()).unwrap();
        }
    }
}

pub fn adopt(host: HostDevice) -> Result<Adapter> {
    // SAFETY: the tests drop the adapter before the device, and list nothing that would be used.
    unsafe { Adapter::adopt(host, RuntimeConfig::new()) }
}

pub struct HostBuffer {
    pub handle: vk::Buffer,
    memory: vk::DeviceMemory,
    len: usize,
    device: ash::Device,
}

impl HostBuffer {
    /// The work that writes it must be done.
    pub fn to_vec(&self) -> Vec<u32> {
        // SAFETY: the memory is coherent and holds `len` words.
        unsafe {
            let start = self.device.map_memory(self.memory, 0, vk::WHOLE_SIZE, Default::default());
            let words = std::slice::from_raw_parts(start.unwrap().cast(), self.len).to_vec();
            self.device.unmap_memory(self.memory);
            words
        }
    }
}

pub struct HostImage {
    pub handle: vk::Image,
    device: ash::Device,
}

pub struct HostTimeline {
    pub handle: vk::Semaphore,
    device: ash::Device,
}

macro_rules! destroy_on_drop {
    ($($owner:ident: $destroy:ident),*) => {$(
        impl Drop for $owner {
            fn drop(&mut self) {
                // SAFETY: the validation layer reports an object that is still in use.
                unsafe { self.device.$destroy(self.handle, None) };
            }
        }
    )*};
}

destroy_on_drop!(
    HostBuffer: destroy_buffer,
    HostImage: destroy_image,
    HostTimeline: destroy_semaphore
);
