//! The `VkDevice`.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use ash::{ext, khr, nv, prelude::VkResult, vk};
use parking_lot::{Mutex, RwLock};

use super::{
    Instance, Physical, Registry, Submissions, c_string, command_pool::PoolHandles, fork,
    interop::with_device_create_info, quota::Quota, status,
};
use crate::{
    device::{Feature, MemoryInfo, PhysicalDevice, Workarounds},
    error::{Error, Result, error},
};

/// Owns a `VkDevice`, and remembers its loss.
pub(crate) struct Device {
    pub(super) ash: ash::Device,
    pub(super) physical: vk::PhysicalDevice,
    pub(super) push_descriptor: Option<khr::push_descriptor::Device>,
    pub(super) debug_utils: Option<ext::debug_utils::Device>,
    pub(super) checkpoints: Option<nv::device_diagnostic_checkpoints::Device>,
    pub(super) streams: Registry<Submissions>,
    pub(super) samplers: Quota,
    pub(super) allocations: Quota,
    pub(super) instance: Arc<Instance>,
    info: PhysicalDevice,
    families: Vec<u32>,
    workarounds: Workarounds,
    /// For the workaround `serialize_host_signals`. A host signal takes the write lock; waits and
    /// polls take the read lock.
    pub(super) signal_lock: Option<RwLock<()>>,
    /// For the workaround `serialize_shader_modules`.
    pub(super) module_lock: Option<Mutex<()>>,
    /// For the workaround `keep_command_pools`. They have been reset.
    pub(super) kept_pools: Mutex<Vec<PoolHandles>>,
    /// How long a wait spins before it sleeps, if the program has configured that.
    pub spin: OnceLock<Duration>,
    /// Says whether to give up a wait.
    pub interrupt: OnceLock<fn() -> bool>,
    loss: OnceLock<Error>,
    _in_use: fork::InUse,
}

impl Device {
    /// Enables the features and extensions of `info`, which the device must offer. `queues` gives
    /// distinct families, each with a number of queues that it has.
    pub(crate) fn new(
        physical: &Physical,
        info: PhysicalDevice,
        queues: &[(u32, u32)],
    ) -> Result<Arc<Self>> {
        let ash = create(physical, &info, queues)?;
        let families = queues.iter().map(|&(family, _)| family).collect();
        // SAFETY: the device was just made so, and nothing else destroys it.
        let device = unsafe { Self::from_handle(physical, ash, info, families) };
        device.set_name(device.ash.handle(), "vkrun device");
        Ok(device)
    }

    /// Takes the device over, or borrows it if its instance is borrowed.
    ///
    /// # Safety
    ///
    /// It must have been made on `physical`, with all that `info` lists and queues of `families`.
    pub(crate) unsafe fn from_handle(
        physical: &Physical,
        ash: ash::Device,
        info: PhysicalDevice,
        families: Vec<u32>,
    ) -> Arc<Self> {
        let instance = physical.instance.clone();
        if instance.layer.is_some() {
            fork::note_layer();
        }
        let workarounds = Workarounds::new(&info, instance.layer);
        Arc::new(Self {
            physical: physical.handle,
            push_descriptor: (info.has_extension("VK_KHR_push_descriptor"))
                .then(|| khr::push_descriptor::Device::new(&instance.ash, &ash)),
            debug_utils: (instance.has_debug_utils)
                .then(|| ext::debug_utils::Device::new(&instance.ash, &ash)),
            checkpoints: (info.has_extension("VK_NV_device_diagnostic_checkpoints"))
                .then(|| nv::device_diagnostic_checkpoints::Device::new(&instance.ash, &ash)),
            streams: Registry::new(),
            samplers: Quota::new(info.limits().max_sampler_allocation_count),
            allocations: Quota::new(info.limits().max_memory_allocation_count),
            signal_lock: workarounds.serialize_host_signals.then(RwLock::default),
            module_lock: workarounds.serialize_shader_modules.then(Mutex::default),
            kept_pools: Mutex::default(),
            workarounds,
            spin: OnceLock::new(),
            interrupt: OnceLock::new(),
            loss: OnceLock::new(),
            _in_use: fork::InUse::new(),
            ash,
            instance,
            info,
            families,
        })
    }

    /// The device's description, with only the features and extensions that are enabled.
    pub(crate) fn info(&self) -> &PhysicalDevice {
        &self.info
    }

    /// The distinct queue families in use.
    pub(crate) fn families(&self) -> &[u32] {
        &self.families
    }

    #[inline]
    pub(crate) fn workarounds(&self) -> &Workarounds {
        &self.workarounds
    }

    pub(crate) fn is_robust(&self) -> bool {
        self.info.has(Feature::RobustBufferAccess)
    }

    pub(crate) fn memory(&self) -> MemoryInfo {
        self.physical().memory(&self.info)
    }

    /// Converts the result of a Vulkan call on this device, and remembers if it reports a lost
    /// device.
    #[inline]
    pub(crate) fn check<T>(&self, call: &'static str, result: VkResult<T>) -> Result<T> {
        result.map_err(|code| self.failure(call, code))
    }

    #[cold]
    fn failure(&self, call: &'static str, code: vk::Result) -> Error {
        let error = status::error(call, code);
        match code {
            vk::Result::ERROR_DEVICE_LOST => {
                // SAFETY: the call has just reported the loss.
                self.loss.get_or_init(|| unsafe { self.explain_loss(&error) }).clone()
            }
            _ => error,
        }
    }

    /// Marks the device as lost, because `cause` leaves one of its queues blocked.
    pub(super) fn mark_lost(&self, cause: &Error) {
        self.loss.get_or_init(|| error!(DeviceLost, "a queue of the device is stuck: {cause}"));
    }

    /// Marks the device as lost after a reset that no Vulkan call has reported.
    pub(super) fn note_reset(&self) -> Error {
        let reset =
            error!(DeviceLost, "the device was reset (its timeline semaphores read 2^64 - 1)");
        self.loss.get_or_init(|| self.with_kernels_in_flight(&reset)).clone()
    }

    /// Fails once the device is lost, and in a forked child.
    #[inline]
    pub(crate) fn alive(&self) -> Result<()> {
        fork::check()?;
        self.loss.get().map_or(Ok(()), |loss| Err(loss.clone()))
    }

    /// Names an object of this device for layers and debuggers. No other thread may be using it.
    /// Vulkan requires [external synchronisation][spec] of the object.
    ///
    /// [spec]: https://docs.vulkan.org/spec/latest/chapters/fundamentals.html#fundamentals-threadingbehavior
    pub(crate) fn set_name(&self, handle: impl vk::Handle, name: &str) {
        let Some(debug_utils) = &self.debug_utils else { return };
        let name = c_string(name);
        let info =
            vk::DebugUtilsObjectNameInfoEXT::default().object_handle(handle).object_name(&name);
        // SAFETY: the object belongs to this device, and the caller has it to itself.
        let named = unsafe { debug_utils.set_debug_utils_object_name(&info) };
        if let Err(code) = named {
            log::debug!("{}", status::error("vkSetDebugUtilsObjectNameEXT", code));
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        for kept in self.kept_pools.get_mut() {
            // SAFETY: it was reset, so nothing uses it.
            unsafe { self.ash.destroy_command_pool(kept.pool, None) };
        }
        if self.instance.is_borrowed() {
            return;
        }
        let _guard = super::lock_lifecycle();
        // SAFETY: every child holds the device, so none is left, and work holds what it uses.
        unsafe { self.ash.destroy_device(None) };
    }
}

fn create(
    physical: &Physical,
    info: &PhysicalDevice,
    queues: &[(u32, u32)],
) -> Result<ash::Device> {
    let most = queues.iter().map(|&(_, count)| count).max().unwrap_or(0);
    let priorities = vec![1.0; most as usize];
    let queue_info = |&(family, count): &(u32, u32)| {
        vk::DeviceQueueCreateInfo::default()
            .queue_family_index(family)
            .queue_priorities(&priorities[..count as usize])
    };
    let queues: Vec<_> = queues.iter().map(queue_info).collect();
    let device = with_device_create_info(info, |create_info| {
        let create_info = create_info.queue_create_infos(&queues);
        let _guard = super::lock_lifecycle();
        // SAFETY: the handle is alive, and all that `create_info` points to outlives the call.
        unsafe { physical.instance.ash.create_device(physical.handle, &create_info, None) }
    });
    status::check("vkCreateDevice", device)
}
