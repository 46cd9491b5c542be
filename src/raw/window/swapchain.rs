//! A `VkSwapchainKHR`.

use std::{sync::Arc, time::Duration};

use ash::{khr, vk};

use super::{Surface, fence::Fence};
use crate::{
    error::{Result, ensure, error},
    raw::{Queue, status},
};

/// The settings that a swapchain is created for. Other settings need a new swapchain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SwapchainConfig {
    /// The window's size, which is used if the surface has no size of its own.
    pub size: [u32; 2],
    /// Whether the source is decoded from sRGB when read, and must be encoded again.
    pub srgb: bool,
    pub vsync: bool,
}

/// Owns a swapchain, and for each image the semaphore that its presentation waits for.
pub(crate) struct Swapchain {
    handle: vk::SwapchainKHR,
    functions: khr::swapchain::Device,
    images: Vec<vk::Image>,
    drawn: Vec<vk::Semaphore>,
    acquired: Fence,
    extent: vk::Extent2D,
    config: SwapchainConfig,
    is_stale: bool,
    queue: Arc<Queue>,
    surface: Arc<Surface>,
}

/// An image of a swapchain that is ready to be drawn on.
pub(crate) struct AcquiredImage {
    pub(super) image: vk::Image,
    pub(super) extent: vk::Extent2D,
    pub(super) drawn: vk::Semaphore,
    index: u32,
}

impl Swapchain {
    /// `None` if the surface has no area. `old` must be the surface's swapchain, if it has one.
    pub(crate) fn new(
        queue: &Arc<Queue>,
        surface: &Arc<Surface>,
        config: SwapchainConfig,
        old: Option<Self>,
    ) -> Result<Option<Self>> {
        let device = &queue.device;
        let Some(info) = describe(queue, surface, config)? else { return Ok(None) };
        let info = info.old_swapchain(old.as_ref().map_or_else(Default::default, |old| old.handle));
        // Filled in step by step, so that `drop` cleans up after a failure.
        let mut new = Self {
            handle: vk::SwapchainKHR::null(),
            functions: khr::swapchain::Device::new(&device.instance.ash, &device.ash),
            images: Vec::new(),
            drawn: Vec::new(),
            acquired: Fence::new(device, "vkrun image acquired")?,
            extent: info.image_extent,
            config,
            is_stale: false,
            queue: queue.clone(),
            surface: surface.clone(),
        };
        // SAFETY: the surface said that it takes all of `info`.
        unsafe {
            let handle = new.functions.create_swapchain(&info, None);
            new.handle = device.check("vkCreateSwapchainKHR", handle)?;
            let images = new.functions.get_swapchain_images(new.handle);
            new.images = device.check("vkGetSwapchainImagesKHR", images)?;
            for _ in 0..new.images.len() {
                let semaphore = device.ash.create_semaphore(&Default::default(), None);
                new.drawn.push(device.check("vkCreateSemaphore", semaphore)?);
            }
        }
        device.set_name(new.handle, "vkrun swapchain");
        new.drawn.iter().for_each(|&drawn| device.set_name(drawn, "vkrun image drawn"));
        Ok(Some(new))
    }

    /// Whether it was made for `config`, and still matches its surface.
    pub(crate) fn suits(&self, config: SwapchainConfig) -> bool {
        self.config == config && !self.is_stale
    }

    /// Waits for an image. `None` if the swapchain is out of date, or none comes in time.
    pub(crate) fn acquire(&mut self, timeout: Duration) -> Result<Option<AcquiredImage>> {
        let (device, fence) = (&self.queue.device, self.acquired.renew()?);
        let (nanoseconds, none) = (timeout.as_nanos() as u64, vk::Semaphore::null());
        // SAFETY: the fence is unsignalled, and the image acquired before has been presented.
        let outcome =
            unsafe { self.functions.acquire_next_image(self.handle, nanoseconds, none, fence) };
        let (index, is_suboptimal) = match outcome {
            Err(vk::Result::TIMEOUT | vk::Result::NOT_READY) => return Ok(None),
            Err(vk::Result::ERROR_OUT_OF_DATE_KHR) => {
                self.is_stale = true;
                return Ok(None);
            }
            outcome => device.check("vkAcquireNextImageKHR", outcome)?,
        };
        self.is_stale |= is_suboptimal;
        self.acquired.is_pending = true;
        self.acquired.wait()?;
        let (image, drawn) = (self.images[index as usize], self.drawn[index as usize]);
        Ok(Some(AcquiredImage { image, extent: self.extent, drawn, index }))
    }

    /// Presents the image, and returns whether it was accepted. It is not if the swapchain is out
    /// of date.
    ///
    /// # Safety
    ///
    /// The target must be this swapchain's, and a blit to it must have been submitted.
    pub(crate) unsafe fn present(&mut self, target: AcquiredImage) -> Result<bool> {
        let (waits, swapchains, indices) = ([target.drawn], [self.handle], [target.index]);
        let info = vk::PresentInfoKHR::default()
            .wait_semaphores(&waits)
            .swapchains(&swapchains)
            .image_indices(&indices);
        // SAFETY: the caller's promise, and the queue is locked.
        let outcome = self
            .queue
            .with_handle(|queue| unsafe { self.functions.queue_present(queue, &info) })?;
        self.is_stale |= outcome != Ok(false);
        match outcome {
            Err(vk::Result::ERROR_OUT_OF_DATE_KHR) => Ok(false),
            outcome => self.queue.device.check("vkQueuePresentKHR", outcome).map(|_| true),
        }
    }
}

impl Drop for Swapchain {
    fn drop(&mut self) {
        let ash = &self.queue.device.ash;
        // No fence tells when a presentation is done with its semaphore.
        // SAFETY: the queue is locked.
        let idle = |queue| status::retry_wait(|| unsafe { ash.queue_wait_idle(queue) });
        if !self.acquired.wait_until_done() || !self.queue.with_handle(idle).unwrap_or(false) {
            log::error!("leaking a swapchain, which may still be in use");
            return std::mem::forget((self.queue.clone(), self.surface.clone()));
        }
        // SAFETY: the queue is idle or lost, so nothing uses these.
        unsafe {
            self.functions.destroy_swapchain(self.handle, None);
            self.drawn.iter().for_each(|&semaphore| ash.destroy_semaphore(semaphore, None));
        }
    }
}

/// The create info that comes closest to `config`, or `None` if the surface has no area.
fn describe(
    queue: &Queue,
    surface: &Surface,
    config: SwapchainConfig,
) -> Result<Option<vk::SwapchainCreateInfoKHR<'static>>> {
    let (device, ask, handle) = (&queue.device, &surface.functions, surface.handle);
    // SAFETY: the device can present to the surface.
    let (limits, formats, modes) = unsafe {
        (
            ask.get_physical_device_surface_capabilities(device.physical, handle),
            ask.get_physical_device_surface_formats(device.physical, handle),
            ask.get_physical_device_surface_present_modes(device.physical, handle),
        )
    };
    let limits = device.check("vkGetPhysicalDeviceSurfaceCapabilitiesKHR", limits)?;
    let formats = device.check("vkGetPhysicalDeviceSurfaceFormatsKHR", formats)?;
    let modes = device.check("vkGetPhysicalDeviceSurfacePresentModesKHR", modes)?;
    let Some(extent) = extent(&limits, config.size) else { return Ok(None) };
    let usage = vk::ImageUsageFlags::TRANSFER_DST;
    ensure!(
        limits.supported_usage_flags.contains(usage),
        Unsupported,
        "the window takes no copies"
    );
    let format = format(&formats, config.srgb)
        .ok_or_else(|| error!(Unsupported, "the window has no 8-bit format, only {formats:?}"))?;

    let quick = [vk::PresentModeKHR::MAILBOX, vk::PresentModeKHR::IMMEDIATE];
    let mode = quick.into_iter().find(|mode| !config.vsync && modes.contains(mode));
    let most = if limits.max_image_count == 0 { u32::MAX } else { limits.max_image_count };
    // The lowest bit is opaque, and upright.
    let lowest = |bits: u32| bits & bits.wrapping_neg();
    let alpha = lowest(limits.supported_composite_alpha.as_raw());
    let transform = lowest(limits.supported_transforms.as_raw());
    let info = vk::SwapchainCreateInfoKHR::default()
        .surface(handle)
        .min_image_count(most.min(limits.min_image_count + 1))
        .image_format(format.format)
        .image_color_space(format.color_space)
        .image_extent(extent)
        .image_array_layers(1)
        .image_usage(usage)
        .pre_transform(vk::SurfaceTransformFlagsKHR::from_raw(transform))
        .composite_alpha(vk::CompositeAlphaFlagsKHR::from_raw(alpha))
        .present_mode(mode.unwrap_or(vk::PresentModeKHR::FIFO))
        .clipped(true);
    Ok(Some(info))
}

fn extent(limits: &vk::SurfaceCapabilitiesKHR, [width, height]: [u32; 2]) -> Option<vk::Extent2D> {
    let (least, most) = (limits.min_image_extent, limits.max_image_extent);
    let extent = match limits.current_extent {
        vk::Extent2D { width: u32::MAX, .. } => vk::Extent2D {
            width: width.max(least.width).min(most.width),
            height: height.max(least.height).min(most.height),
        },
        current => current,
    };
    (extent.width > 0 && extent.height > 0).then_some(extent)
}

/// A format in which the source's values reach the screen as they are stored.
fn format(offered: &[vk::SurfaceFormatKHR], srgb: bool) -> Option<vk::SurfaceFormatKHR> {
    let wanted = match srgb {
        true => [vk::Format::B8G8R8A8_SRGB, vk::Format::R8G8B8A8_SRGB],
        false => [vk::Format::B8G8R8A8_UNORM, vk::Format::R8G8B8A8_UNORM],
    };
    offered.iter().copied().find(|it| {
        wanted.contains(&it.format) && it.color_space == vk::ColorSpaceKHR::SRGB_NONLINEAR
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extent_of(current: [u32; 2], window: [u32; 2]) -> Option<[u32; 2]> {
        let size = |[width, height]: [u32; 2]| vk::Extent2D { width, height };
        let limits = vk::SurfaceCapabilitiesKHR::default()
            .current_extent(size(current))
            .min_image_extent(size([2, 2]))
            .max_image_extent(size([100, 100]));
        extent(&limits, window).map(|extent| [extent.width, extent.height])
    }

    #[test]
    fn the_surface_has_the_last_word_on_its_size() {
        assert_eq!(extent_of([30, 20], [50, 50]), Some([30, 20]));
        assert_eq!(extent_of([u32::MAX; 2], [1, 500]), Some([2, 100]));
    }

    #[test]
    fn a_minimised_surface_gets_no_swapchain() {
        assert_eq!(extent_of([0, 0], [50, 50]), None);
    }
}
