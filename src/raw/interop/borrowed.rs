//! An instance, a device and a queue that belong to the application.

use std::{any::Any, sync::Arc};

use ash::vk;

use crate::{
    device::PhysicalDevice,
    error::{Result, error},
    raw::{CStringList, Device, Instance, Physical, Queue, features::Chain},
};

/// Whatever keeps a borrowed object alive. It is dropped after vkrun's last use of the object.
pub(crate) type KeepAlive = Arc<dyn Any + Send + Sync>;

/// The lock that the application holds while it uses a queue which it shares with vkrun.
pub trait QueueLock: Send + Sync {
    /// Calls `use_queue` once, with the lock held.
    fn with_lock(&self, use_queue: &mut dyn FnMut());
}

impl<T: Send> QueueLock for std::sync::Mutex<T> {
    fn with_lock(&self, use_queue: &mut dyn FnMut()) {
        // A poisoned lock is held all the same.
        let _guard = self.lock();
        use_queue();
    }
}

impl Physical {
    /// # Safety
    ///
    /// The handle must come from the instance, which must stay alive as long as `owner` does.
    pub(crate) unsafe fn borrow(
        entry: &ash::Entry,
        instance: &ash::Instance,
        handle: vk::PhysicalDevice,
        owner: KeepAlive,
    ) -> Self {
        Self { instance: Arc::new(Instance::borrowed(entry, instance, owner)), handle }
    }

    pub(crate) fn handles(&self) -> (&ash::Entry, &ash::Instance, vk::PhysicalDevice) {
        (&self.instance.entry, &self.instance.ash, self.handle)
    }
}

impl Device {
    pub(crate) fn physical(&self) -> Physical {
        Physical { instance: self.instance.clone(), handle: self.physical }
    }

    pub(crate) fn handle(&self) -> &ash::Device {
        &self.ash
    }
}

impl Queue {
    /// Calls `use_queue` with the queue locked, because Vulkan requires [external
    /// synchronisation][spec] of a queue.
    ///
    /// [spec]: https://docs.vulkan.org/spec/latest/chapters/fundamentals.html#fundamentals-threadingbehavior
    pub(crate) fn with_handle<R>(&self, use_queue: impl FnOnce(vk::Queue) -> R) -> Result<R> {
        let handle = self.handle.lock();
        let Some(host_lock) = &self.host_lock else { return Ok(use_queue(*handle)) };
        let (mut use_queue, mut outcome) = (Some(use_queue), None);
        host_lock.with_lock(&mut || {
            if let Some(use_queue) = use_queue.take() {
                outcome = Some(use_queue(*handle));
            }
        });
        outcome.ok_or_else(|| error!(InvalidArgument, "the `QueueLock` did not call its closure"))
    }
}

/// Calls `create` with a structure that enables the device's features and extensions.
pub(crate) fn with_device_create_info<R>(
    device: &PhysicalDevice,
    create: impl FnOnce(vk::DeviceCreateInfo<'_>) -> R,
) -> R {
    let (extensions, mut features) = (CStringList::new(device.extensions()), Chain::new(device));
    let mut info = vk::DeviceCreateInfo::default().enabled_extension_names(&extensions.pointers);
    info.p_next = features.head().cast();
    create(info)
}
