//! Timeline semaphores as opaque file descriptors.

use std::{
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
    sync::Arc,
};

use ash::{khr, vk};

use crate::{
    error::{Result, ensure},
    raw::{Device, Timeline},
};

const SEMAPHORE_FD: vk::ExternalSemaphoreHandleTypeFlags =
    vk::ExternalSemaphoreHandleTypeFlags::OPAQUE_FD;

impl Device {
    fn check_semaphore_fds(&self, need: vk::ExternalSemaphoreFeatureFlags) -> Result<()> {
        let (name, extension) = (self.info().name(), "VK_KHR_external_semaphore_fd");
        ensure!(self.info().has_extension(extension), Unsupported, "{name} lacks {extension}");
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let query = vk::PhysicalDeviceExternalSemaphoreInfo::default()
            .handle_type(SEMAPHORE_FD)
            .push_next(&mut kind);
        let (instance, mut answer) = (&self.instance.ash, Default::default());
        // SAFETY: the handle is alive.
        unsafe {
            instance.get_physical_device_external_semaphore_properties(
                self.physical,
                &query,
                &mut answer,
            )
        };
        let can = answer.external_semaphore_features;
        ensure!(can.contains(need), Unsupported, "{name} cannot share timelines by {extension}");
        Ok(())
    }
}

impl Timeline {
    pub(crate) fn exportable(device: &Arc<Device>) -> Result<Arc<Self>> {
        device.check_semaphore_fds(vk::ExternalSemaphoreFeatureFlags::EXPORTABLE)?;
        let mut export = vk::ExportSemaphoreCreateInfo::default().handle_types(SEMAPHORE_FD);
        // SAFETY: the device can export timelines.
        unsafe { Self::create(device, vk::SemaphoreCreateInfo::default().push_next(&mut export)) }
    }

    /// # Safety
    ///
    /// It must come from [`Self::exportable`].
    pub(crate) unsafe fn export(&self) -> Result<OwnedFd> {
        let info =
            vk::SemaphoreGetFdInfoKHR::default().semaphore(self.handle).handle_type(SEMAPHORE_FD);
        // SAFETY: the caller's promise, and each call gives a file of our own.
        unsafe {
            let fd =
                self.device.check("vkGetSemaphoreFdKHR", self.fd_api().get_semaphore_fd(&info))?;
            Ok(OwnedFd::from_raw_fd(fd))
        }
    }

    /// # Safety
    ///
    /// The same driver must have exported the file from a timeline semaphore, on the same device.
    pub(crate) unsafe fn import(device: &Arc<Device>, fd: OwnedFd) -> Result<Arc<Self>> {
        device.check_semaphore_fds(vk::ExternalSemaphoreFeatureFlags::IMPORTABLE)?;
        let timeline = Self::new(device)?;
        let info = vk::ImportSemaphoreFdInfoKHR::default()
            .semaphore(timeline.handle)
            .handle_type(SEMAPHORE_FD)
            .fd(fd.as_raw_fd());
        // SAFETY: the caller's promise, and nothing uses the new semaphore yet.
        device.check("vkImportSemaphoreFdKHR", unsafe {
            timeline.fd_api().import_semaphore_fd(&info)
        })?;
        std::mem::forget(fd); // The driver owns it now.
        Ok(timeline)
    }

    fn fd_api(&self) -> khr::external_semaphore_fd::Device {
        khr::external_semaphore_fd::Device::new(&self.device.instance.ash, &self.device.ash)
    }
}
