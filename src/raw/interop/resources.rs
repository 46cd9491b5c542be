//! Borrows the application's buffers, images and semaphores, and exposes the Vulkan handles of
//! vkrun's own.

use std::sync::{Arc, atomic::AtomicU64};

use ash::vk;

use super::{Foreign, KeepAlive};
use crate::{
    device::{Extent, Format},
    error::{Result, ensure},
    raw::{Buffer, Device, Image, Timeline},
};

impl Buffer {
    /// # Safety
    ///
    /// It must be the device's, have memory and at least `size` bytes, and live as long as `owner`.
    pub(crate) unsafe fn borrow(
        device: &Arc<Device>,
        handle: vk::Buffer,
        size: u64,
        owner: KeepAlive,
    ) -> Self {
        let foreign = Some(Foreign::Borrowed { _owner: owner });
        Self { handle, size, allocation: None, foreign, device: device.clone() }
    }
}

impl Image {
    /// # Safety
    ///
    /// It must be the device's, have memory, optimal tiling and this format, extent and usage, and
    /// live as long as `owner`.
    pub(crate) unsafe fn borrow(
        device: &Arc<Device>,
        handle: vk::Image,
        (format, extent, usage): (Format, Extent, vk::ImageUsageFlags),
        owner: KeepAlive,
    ) -> Result<Self> {
        let mut abilities = device.image_abilities(format);
        abilities.store &= usage.contains(vk::ImageUsageFlags::STORAGE);
        abilities.sample &= usage.contains(vk::ImageUsageFlags::SAMPLED);
        ensure!(
            abilities.store || abilities.sample,
            InvalidArgument,
            "no kernel can use an image of {format} with the usage {usage:?}; add STORAGE or \
             SAMPLED"
        );
        let mut image = Self {
            handle,
            view: vk::ImageView::null(),
            format,
            extent,
            abilities,
            allocation: None,
            foreign: Some(Foreign::Borrowed { _owner: owner }),
            device: device.clone(),
        };
        image.create_view()?;
        Ok(image)
    }

    pub(crate) fn handle(&self) -> vk::Image {
        self.handle
    }
}

impl Timeline {
    /// # Safety
    ///
    /// It must be a timeline semaphore of the device, and live as long as `owner`.
    pub(crate) unsafe fn borrow(
        device: &Arc<Device>,
        handle: vk::Semaphore,
        owner: KeepAlive,
    ) -> Arc<Self> {
        let foreign = Some(Foreign::Borrowed { _owner: owner });
        Arc::new(Self { handle, seen: AtomicU64::new(0), foreign, device: device.clone() })
    }

    pub(crate) fn handle(&self) -> vk::Semaphore {
        self.handle
    }

    pub(crate) fn is_of(&self, device: &Arc<Device>) -> bool {
        Arc::ptr_eq(&self.device, device)
    }
}
