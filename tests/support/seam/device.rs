//! The logical device, and what the seam knows of each.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicPtr, Ordering},
    },
    time::{Duration, Instant},
};

use ash::vk::{self, Handle};
use parking_lot::Mutex;

use super::{
    Detail, Gpu,
    dispatch::{Scope, array, names, strings},
    memory::Memory,
    queues::REAL_FAMILY,
};

pub(super) struct Device {
    /// The real device, past the hooks.
    pub ash: ash::Device,
    pub gpu: Arc<Gpu>,
    /// As shown to the library.
    pub limits: vk::PhysicalDeviceLimits,
    pub memory: Memory,
    /// Made-up queues share a real one, which only one thread may use at a time.
    pub queue_lock: Mutex<()>,
    pub pool_families: Mutex<HashMap<vk::CommandPool, u32>>,
    pub command_families: Mutex<HashMap<vk::CommandBuffer, u32>>,
    pub templates:
        Mutex<HashMap<vk::DescriptorUpdateTemplate, Vec<vk::DescriptorUpdateTemplateEntry>>>,
    /// The last value that the library saw of each timeline semaphore.
    pub seen: Mutex<HashMap<vk::Semaphore, u64>>,
    /// For each semaphore that was waited for or signalled, whether it has had a signal.
    pub signalled: Mutex<HashMap<vk::Semaphore, bool>>,
    /// The marker of the last checkpoint that was recorded.
    pub checkpoint: AtomicPtr<std::ffi::c_void>,
    lost: AtomicBool,
}

impl Device {
    pub fn lose(&self) {
        self.lost.store(true, Ordering::SeqCst);
    }

    /// On a lost device all work counts as finished, so the real one must finish before anything
    /// is freed. Not at the loss itself: its work may wait for a signal that the host has yet to give.
    pub fn catch_up(&self) {
        // Layer 1.3.239 loses track of a signal from the host that comes during the wait.
        let start = Instant::now();
        while self.signalled.lock().values().any(|&it| !it)
            && start.elapsed() < super::LONGEST_STALL
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        let _queues = self.queue_lock.lock();
        // SAFETY: the device is alive, and every use of its queues takes the lock.
        let _ = unsafe { self.ash.device_wait_idle() };
    }

    pub fn is_lost(&self) -> bool {
        self.lost.load(Ordering::SeqCst)
    }
}

hooks! {
    PFN_vkCreateDevice(
        physical: vk::PhysicalDevice, info: *const vk::DeviceCreateInfo,
        host: *const vk::AllocationCallbacks, out: *mut vk::Device,
    ) -> vk::Result => |call| {
        let (gpu, instance) = (call.gpu(), &call.scope.instance);
        let extensions = names((*info).pp_enabled_extension_names, (*info).enabled_extension_count);
        call.describe(|| Detail::Device { extensions: strings(&extensions) });
        if extensions.iter().any(|name| gpu.hidden.contains(name)) {
            return vk::Result::ERROR_EXTENSION_NOT_PRESENT;
        }
        let real: Vec<_> =
            extensions.iter().filter(|name| !gpu.added.contains(name)).map(|name| name.as_ptr()).collect();
        let mut info = (*info).enabled_extension_names(&real);
        if gpu.added.contains(&c"VK_EXT_device_fault") {
            super::loss::unlink_features(info.p_next);
        }

        let one_queue = [vk::DeviceQueueCreateInfo::default().queue_family_index(REAL_FAMILY).queue_priorities(&[1.0])];
        if let Some(families) = &gpu.families {
            for asked in array(info.p_queue_create_infos, info.queue_create_info_count) {
                let offered = families.get(asked.queue_family_index as usize).map_or(0, |family| family.1);
                call.seam().require(asked.queue_count <= offered, || format!("too many queues: {asked:?}"));
            }
            info = info.queue_create_infos(&one_queue);
        }

        let result = call.created("Device", (call.real)(physical, &info, host, out));
        if result == vk::Result::SUCCESS {
            let mut properties = instance.get_physical_device_properties(physical);
            gpu.properties.iter().for_each(|edit| edit(&mut properties));
            let device = Device {
                ash: ash::Device::load(instance.fp_v1_0(), *out),
                limits: properties.limits,
                memory: Memory::new(gpu.memory.as_ref(), instance.get_physical_device_memory_properties(physical)),
                gpu,
                queue_lock: Mutex::default(),
                pool_families: Mutex::default(),
                command_families: Mutex::default(),
                templates: Mutex::default(),
                seen: Mutex::default(),
                signalled: Mutex::default(),
                checkpoint: AtomicPtr::default(),
                lost: AtomicBool::new(false),
            };
            Scope::open(call.seam().clone(), instance.clone(), Some(device));
        }
        result
    };

    PFN_vkDestroyDevice(device: vk::Device, host: *const vk::AllocationCallbacks) => |call| {
        Scope::close(device);
        call.destroyed("Device", device);
        (call.real)(device, host)
    };

    PFN_vkSetDebugUtilsObjectNameEXT(device: vk::Device, info: *const vk::DebugUtilsObjectNameInfoEXT)
    -> vk::Result => |call| {
        let mut info = *info;
        call.describe(|| Detail::Name { of: info.object_type });
        if info.object_type == vk::Queue::TYPE && let Some(alias) = call.scope.alias(info.object_handle) {
            info.object_handle = alias.real;
        }
        let _queues = call.device().queue_lock.lock();
        (call.real)(device, &info)
    };

    PFN_vkGetQueryPoolResults(
        device: vk::Device, pool: vk::QueryPool, first: u32, count: u32, size: usize,
        out: *mut std::ffi::c_void, stride: u64, flags: vk::QueryResultFlags,
    ) -> vk::Result => |call| {
        if call.device().is_lost() {
            return vk::Result::ERROR_DEVICE_LOST;
        }
        if call.seam().state().late_queries && !flags.contains(vk::QueryResultFlags::WAIT) {
            return vk::Result::NOT_READY;
        }
        let result = (call.real)(device, pool, first, count, size, out, stride, flags);
        if result == vk::Result::SUCCESS && flags.contains(vk::QueryResultFlags::TYPE_64)
            && let Some(clock) = &mut call.seam().state().clock
        {
            for query in 0..count as usize {
                let ticks = out.byte_add(query * stride as usize).cast::<u64>();
                *ticks = clock(*ticks);
            }
        }
        result
    };
}
