//! The `VkDevice`.

use std::sync::{Arc, OnceLock, Weak};

use ash::{ext, khr, nv, prelude::VkResult, vk};
use parking_lot::{Mutex, RwLock};

use super::{
    Flight, Instance, Physical, c_string, interop::with_device_create_info, quota::Quota, status,
};
use crate::{
    device::{Feature, MemoryInfo, PhysicalDevice, Version},
    error::{Error, Result, error},
};

/// Owns a `VkDevice`, and remembers its loss.
pub(crate) struct Device {
    pub(super) ash: ash::Device,
    pub(super) physical: vk::PhysicalDevice,
    pub(super) push_descriptor: Option<khr::push_descriptor::Device>,
    pub(super) debug_utils: Option<ext::debug_utils::Device>,
    pub(super) checkpoints: Option<nv::device_diagnostic_checkpoints::Device>,
    pub(super) flights: Mutex<Vec<Weak<Flight>>>,
    pub(super) samplers: Quota,
    pub(super) allocations: Quota,
    pub(super) instance: Arc<Instance>,
    info: PhysicalDevice,
    families: Vec<u32>,
    /// Keeps the host's waits and polls apart from its signals. Validation layer 1.3.239 notes
    /// a signal only after making it, and a look that gets in between deadlocks the layer.
    pub(super) signal_turn: Option<RwLock<()>>,
    /// Makes shader modules one at a time. That layer gives two that it instruments at once the
    /// wrong numbers, and crashes when it reports on one of them.
    pub(super) module_turn: Option<Mutex<()>>,
    loss: OnceLock<Error>,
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
        let has_old_layer = instance.layer_version.is_some_and(|it| it < Version::new(1, 4));
        Arc::new(Self {
            physical: physical.handle,
            push_descriptor: (info.has_extension("VK_KHR_push_descriptor"))
                .then(|| khr::push_descriptor::Device::new(&instance.ash, &ash)),
            debug_utils: (instance.has_debug_utils)
                .then(|| ext::debug_utils::Device::new(&instance.ash, &ash)),
            checkpoints: (info.has_extension("VK_NV_device_diagnostic_checkpoints"))
                .then(|| nv::device_diagnostic_checkpoints::Device::new(&instance.ash, &ash)),
            flights: Mutex::default(),
            samplers: Quota::new(info.limits().max_sampler_allocation_count),
            allocations: Quota::new(info.limits().max_memory_allocation_count),
            signal_turn: has_old_layer.then(RwLock::default),
            module_turn: has_old_layer.then(Mutex::default),
            loss: OnceLock::new(),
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

    /// The version of the validation layer, if the instance has it.
    pub(crate) fn layer_version(&self) -> Option<Version> {
        self.instance.layer_version
    }

    pub(crate) fn is_robust(&self) -> bool {
        self.info.has(Feature::RobustBufferAccess)
    }

    pub(crate) fn memory(&self) -> MemoryInfo {
        self.physical().memory(&self.info)
    }

    /// The outcome of a call on this device. Its loss is remembered.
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

    /// Counts the device as lost, because `cause` keeps one of its queues from moving.
    pub(super) fn give_up(&self, cause: &Error) {
        self.loss.get_or_init(|| error!(DeviceLost, "a queue of the device is stuck: {cause}"));
    }

    /// Fails once the device is lost.
    #[inline]
    pub(crate) fn alive(&self) -> Result<()> {
        self.loss.get().map_or(Ok(()), |loss| Err(loss.clone()))
    }

    /// Names an object of this device for layers and debuggers. No other thread may be using it.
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
        if self.instance.is_borrowed() {
            return;
        }
        let _turn = super::lifecycle_turn();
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
        let _turn = super::lifecycle_turn();
        // SAFETY: the handle is alive, and all that `create_info` points to outlives the call.
        unsafe { physical.instance.ash.create_device(physical.handle, &create_info, None) }
    });
    status::check("vkCreateDevice", device)
}
