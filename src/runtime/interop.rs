//! Runs vkrun on the application's device, and gives the application vkrun's own handles.

use std::{any::Any, fmt, sync::Arc};

use ash::vk;

use super::{Adapter, RuntimeConfig, Settings, enabling, queues::Queues};
use crate::{
    debug::MessageQueue,
    device::{Feature, PhysicalDevice, Version},
    error::{Result, ensure, error},
    raw::{
        self,
        interop::{KeepAlive, QueueLock},
    },
};

/// The application's Vulkan instance.
#[derive(Clone)]
pub struct HostInstance {
    entry: ash::Entry,
    instance: ash::Instance,
    api_version: Version,
}

impl HostInstance {
    /// `api_version` is the one in the instance's `VkApplicationInfo`. vkrun needs 1.2.
    pub fn new(entry: &ash::Entry, instance: &ash::Instance, api_version: u32) -> Self {
        let api_version = Version::from_vulkan(api_version);
        Self { entry: entry.clone(), instance: instance.clone(), api_version }
    }

    /// What vkrun would enable on a device, for the application to enable when it makes it.
    ///
    /// # Safety
    ///
    /// The instance must be alive, and `physical_device` must be one of its devices.
    pub unsafe fn wishes(&self, physical_device: vk::PhysicalDevice) -> Result<Wishes> {
        // SAFETY: the caller's promise, and nothing is kept.
        let (_, offered) = unsafe { self.describe(physical_device, Arc::new(()))? };
        let mut wished = enabling::enabled(&offered, &Settings::default(), None)?;
        for feature in offered.features().filter(|&feature| raw::needs_enabling(feature)) {
            wished.features.set(feature, wished.has(feature) && raw::can_enable(&wished, feature));
        }
        Ok(Wishes(wished))
    }

    /// What the device offers, limited to this instance's version of Vulkan.
    ///
    /// # Safety
    ///
    /// As for [`raw::Physical::borrow`].
    unsafe fn describe(
        &self,
        handle: vk::PhysicalDevice,
        owner: KeepAlive,
    ) -> Result<(raw::Physical, PhysicalDevice)> {
        let (version, baseline) = (self.api_version, PhysicalDevice::BASELINE);
        ensure!(
            version >= baseline,
            Unsupported,
            "the instance was made for Vulkan {version}, and vkrun needs {baseline}"
        );
        // SAFETY: the caller's promise.
        let physical = unsafe { raw::Physical::borrow(&self.entry, &self.instance, handle, owner) };
        let mut offered = physical.describe()?;
        offered.api_version = offered.api_version.min(version);
        match offered.unsupported_reason() {
            Some(reason) => Err(error!(Unsupported, "cannot use {}: {reason}", offered.name())),
            None => Ok((physical, offered)),
        }
    }
}

/// The features and extensions that vkrun would like of a device. All are on offer there.
///
/// Only [`Feature::TimelineSemaphore`] is required. Without another feature, a kernel that needs
/// it fails with an error that names it.
#[derive(Clone, Debug)]
pub struct Wishes(PhysicalDevice);

impl Wishes {
    /// The features. [`Feature::name`] is the member of Vulkan's feature struct, with `NV` added
    /// for that of `VK_NV_cooperative_matrix`.
    pub fn features(&self) -> impl Iterator<Item = Feature> + use<> {
        self.0.features().filter(|&feature| raw::needs_enabling(feature))
    }

    /// The device extensions.
    pub fn extensions(&self) -> &[String] {
        self.0.extensions()
    }

    /// Calls `create` with a structure that enables all of it. The caller adds its queues.
    pub fn with_create_info<R>(&self, create: impl FnOnce(vk::DeviceCreateInfo<'_>) -> R) -> R {
        raw::interop::with_device_create_info(&self.0, create)
    }
}

/// The application's device and one of its queues, for [`Adapter::adopt`].
#[must_use]
pub struct HostDevice {
    instance: HostInstance,
    physical_device: vk::PhysicalDevice,
    device: ash::Device,
    queue_family: u32,
    queue: vk::Queue,
    features: Vec<Feature>,
    extensions: Vec<String>,
    queue_lock: Option<Arc<dyn QueueLock>>,
    owner: KeepAlive,
}

impl HostDevice {
    /// A device with nothing enabled so far. The queue must be able to compute.
    pub fn new(
        instance: &HostInstance,
        physical_device: vk::PhysicalDevice,
        device: &ash::Device,
        queue_family: u32,
        queue: vk::Queue,
    ) -> Self {
        Self {
            instance: instance.clone(),
            physical_device,
            device: device.clone(),
            queue_family,
            queue,
            features: Vec::new(),
            extensions: Vec::new(),
            queue_lock: None,
            owner: Arc::new(()),
        }
    }

    /// Adds features that the device was made with. vkrun uses no others.
    pub fn features(mut self, features: impl IntoIterator<Item = Feature>) -> Self {
        self.features.extend(features);
        self
    }

    /// Adds extensions that the device was made with. vkrun uses no others.
    pub fn extensions(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.extensions.extend(names.into_iter().map(Into::into));
        self
    }

    /// Makes vkrun hold this lock whenever it uses the queue. The application must not call vkrun,
    /// or drop a handle of vkrun's, while it holds the lock itself.
    pub fn queue_lock(mut self, lock: Arc<impl QueueLock + 'static>) -> Self {
        self.queue_lock = Some(lock);
        self
    }

    /// Keeps `owner` until vkrun has destroyed its last object on the device.
    pub fn keep_alive(mut self, owner: impl Any + Send + Sync) -> Self {
        self.owner = Arc::new((self.owner, owner));
        self
    }

    /// Narrows what a device offers to what the application says it enabled.
    fn enabled(&self, offered: &PhysicalDevice) -> Result<PhysicalDevice> {
        let (name, family) = (offered.name(), self.queue_family);
        let computes = offered.queue_families.get(family as usize).is_some_and(|it| it.compute);
        ensure!(computes, InvalidArgument, "queue family {family} of {name} cannot compute");
        for extension in &self.extensions {
            ensure!(
                offered.has_extension(extension),
                InvalidArgument,
                "{name} lacks `{extension}`"
            );
        }
        let mut device = offered.clone();
        device.extensions.retain(|extension| self.extensions.contains(extension));
        for &feature in &self.features {
            ensure!(offered.has(feature), InvalidArgument, "{name} lacks {feature}");
            ensure!(
                !raw::needs_enabling(feature) || raw::can_enable(&device, feature),
                InvalidArgument,
                "{feature} is listed as enabled, but its extension is not"
            );
        }
        for feature in offered.features().filter(|&feature| raw::needs_enabling(feature)) {
            device.features.set(feature, self.features.contains(&feature));
        }
        ensure!(
            device.has(Feature::TimelineSemaphore),
            Unsupported,
            "vkrun needs {}; enable it, and list it in `HostDevice::features`",
            Feature::TimelineSemaphore
        );
        Ok(enabling::without_what_is_disabled(device))
    }
}

/// An adapter's Vulkan objects. They last as long as the adapter, and must not be destroyed.
#[derive(Clone)]
#[non_exhaustive]
pub struct DeviceHandles {
    /// The loader.
    pub entry: ash::Entry,
    /// The instance.
    pub instance: ash::Instance,
    /// The physical device.
    pub physical_device: vk::PhysicalDevice,
    /// The device. [`Adapter::physical_device`] tells what is enabled on it.
    pub device: ash::Device,
    /// The families of vkrun's queues. Where there are several, vkrun creates its resources with
    /// `VK_SHARING_MODE_CONCURRENT`.
    pub queue_families: Vec<u32>,
}

impl Adapter {
    /// Makes an adapter on the application's device. vkrun never destroys the application's
    /// objects.
    ///
    /// Only the cache folder and the memory limits of `config` are used. The instance is the
    /// application's, so the application also sets up validation.
    ///
    /// # Safety
    ///
    /// - The handles must belong together, and all that `host` lists must have been enabled.
    /// - They must outlive the adapter and all that is made from it; see
    ///   [`keep_alive`](HostDevice::keep_alive).
    /// - The application must use the queue only under the [lock](HostDevice::queue_lock), or else
    ///   only while no call into vkrun is running.
    pub unsafe fn adopt(host: HostDevice, config: RuntimeConfig) -> Result<Self> {
        raw::fork::check()?;
        let config = config.resolve()?;
        // SAFETY: the caller's promise.
        let (physical, offered) =
            unsafe { host.instance.describe(host.physical_device, host.owner.clone())? };
        let (enabled, family) = (host.enabled(&offered)?, host.queue_family);
        // SAFETY: the caller's promise. A device on a borrowed instance is borrowed.
        let (device, queue) = unsafe {
            let device = raw::Device::from_handle(&physical, host.device, enabled, vec![family]);
            let queue = raw::Queue::from_handle(&device, family, host.queue, host.queue_lock);
            (device, queue)
        };
        let (settings, message_queue) =
            (Arc::new(config.settings), Arc::new(MessageQueue::new(config.sinks)));
        Self::on_device(device, Queues::single(queue), settings, message_queue)
    }

    /// The adapter's Vulkan objects, for work of the caller's own on the same device.
    pub fn raw_handles(&self) -> DeviceHandles {
        let physical = self.device().physical();
        let (entry, instance, physical_device) = physical.handles();
        DeviceHandles {
            entry: entry.clone(),
            instance: instance.clone(),
            physical_device,
            device: self.device().handle().clone(),
            queue_families: self.device().families().to_vec(),
        }
    }
}

impl fmt::Debug for HostInstance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostInstance").field(&self.instance.handle()).finish()
    }
}

impl fmt::Debug for HostDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostDevice")
            .field("device", &self.device.handle())
            .field("queue", &self.queue)
            .field("features", &self.features)
            .field("extensions", &self.extensions)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for DeviceHandles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceHandles")
            .field("device", &self.device.handle())
            .finish_non_exhaustive()
    }
}
