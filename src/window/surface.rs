//! A window as Vulkan sees it, and the devices that can draw on it.

use std::{fmt, sync::Arc};

use raw_window_handle::{HasDisplayHandle, HasWindowHandle};

use crate::{
    device::PhysicalDevice,
    error::{Result, error},
    raw,
    runtime::{Runtime, RuntimeConfig, Select, compute_family},
};

impl RuntimeConfig {
    /// Enables what windows on this display need. Without it no surface extension is touched.
    pub fn windows(self, display: &impl HasDisplayHandle) -> Result<Self> {
        let extensions = raw::window::instance_extensions(display)?;
        Ok(extensions.into_iter().fold(self, Self::instance_extension))
    }
}

/// A window that images can be shown in. It keeps the window alive.
pub struct Surface {
    pub(super) raw: raw::fork::ProcessLocal<Arc<raw::window::Surface>>,
    /// The indices of the devices that can present to it.
    devices: Vec<usize>,
}

impl Surface {
    /// The runtime must have been started with [`RuntimeConfig::windows`]. A window takes one
    /// [`Presenter`](super::Presenter) at a time.
    pub fn new(
        runtime: &Runtime,
        window: impl HasDisplayHandle + HasWindowHandle + Send + Sync + 'static,
    ) -> Result<Self> {
        let any =
            runtime.devices().first().ok_or_else(|| error!(NoDevice, "there is no device"))?;
        raw::fork::check()?;
        let raw =
            raw::fork::ProcessLocal::new(Arc::new(raw::window::Surface::new(any.raw(), window)?));
        let mut surface = Self { raw, devices: Vec::new() };
        for mapping in runtime.devices() {
            if surface.takes(mapping.raw(), mapping.physical_device())? {
                surface.devices.push(mapping.physical_device().index());
            }
        }
        Ok(surface)
    }

    /// Whether this device, of the surface's runtime, can present to it.
    pub fn supports(&self, device: &PhysicalDevice) -> bool {
        self.devices.contains(&device.index())
    }

    /// Picks the best device that can present to it.
    pub fn selector(&self) -> Select {
        let devices = self.devices.clone();
        Select::best().filter(move |device| devices.contains(&device.index()))
    }

    /// A context presents from its compute queue, and the scaling blit needs that queue to support
    /// graphics.
    pub(super) fn takes(&self, raw: &raw::Physical, device: &PhysicalDevice) -> Result<bool> {
        match compute_family(&device.queue_families) {
            Some((index, family))
                if family.graphics && device.has_extension("VK_KHR_swapchain") =>
            {
                self.raw.takes(raw, index)
            }
            _ => Ok(false),
        }
    }
}

impl fmt::Debug for Surface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Surface").field("devices", &self.devices).finish_non_exhaustive()
    }
}
