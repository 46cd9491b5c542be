//! Wraps the application's buffers and images for use in vkrun, and exposes the Vulkan handles of
//! vkrun's own.

use std::{any::Any, sync::Arc};

use ash::vk;
use bytemuck::Pod;

use crate::{
    context::{Buffer, Context, Image, buffer::size_of_many, handle::Handle, image::check_extent},
    device::{Extent, Format},
    error::Result,
    raw::{self, Kind, Resource},
};

impl Context {
    /// The first `len` elements of the application's buffer, as a buffer of this context. vkrun
    /// never destroys it, and drops `owner` once no handle and no queued work uses it.
    ///
    /// # Safety
    /// - The buffer must be of this device, have memory and that size, and live as long as `owner`,
    ///   whose `Drop` must not call vkrun.
    /// - Its usage must cover what is asked of it: `STORAGE_BUFFER` to bind it so, `TRANSFER_SRC`
    ///   to read it, `TRANSFER_DST` to write or fill it, and so on.
    /// - All of the adapter's [queue families](crate::interop::DeviceHandles::queue_families) must
    ///   have access to it.
    /// - vkrun orders only the uses of the result and its views. Order the others with
    ///   [`wait_for`](Self::wait_for) and [`signal`](Self::signal).
    ///
    /// # Errors
    /// If `T` has no size, or the size in bytes overflows.
    pub unsafe fn wrap_buffer<T: Pod>(
        &self,
        buffer: vk::Buffer,
        len: usize,
        owner: impl Any + Send + Sync,
    ) -> Result<Buffer<T>> {
        let (device, size) = (self.adapter().device(), size_of_many::<T>(len)?);
        // SAFETY: the caller's promise.
        let buffer = unsafe { raw::Buffer::borrow(device, buffer, size, Arc::new(owner)) };
        Ok(self.buffer_of(buffer, size))
    }

    /// The first level of the application's image, as an image of this context. vkrun never
    /// destroys it, and drops `owner` once no handle and no queued work uses it.
    ///
    /// # Safety
    /// As for [`wrap_buffer`](Self::wrap_buffer). It must have been made with this format, extent
    /// and usage, optimal tiling and one sample. It must be in the general layout whenever vkrun's
    /// work uses it, and is left so.
    ///
    /// # Errors
    /// If the usage and the format allow neither storing nor sampling.
    pub unsafe fn wrap_image(
        &self,
        image: vk::Image,
        format: Format,
        extent: Extent,
        usage: vk::ImageUsageFlags,
        owner: impl Any + Send + Sync,
    ) -> Result<Image> {
        check_extent(extent)?;
        let (device, description) = (self.adapter().device(), (format, extent, usage));
        // SAFETY: the caller's promise.
        let image = unsafe { raw::Image::borrow(device, image, description, Arc::new(owner))? };
        let size = extent.texels() * format.size_bytes() as u64;
        let handle = Arc::new(Handle::of(&self.core, size, Resource::new(Kind::Image(image))));
        Ok(Image { handle, format, extent })
    }

    /// Wraps a raw buffer, which never enters the buffer cache. `T` must not be zero-sized.
    pub(super) fn buffer_of<T: Pod>(&self, buffer: raw::Buffer, size: u64) -> Buffer<T> {
        Buffer::whole(Arc::new(Handle::of(&self.core, size, Resource::new(Kind::Buffer(buffer)))))
    }
}

impl Image {
    /// Its `VkImage`, which is in the general layout between commands. It is valid while any clone
    /// of the image is, and must not be destroyed.
    pub fn raw_handle(&self) -> vk::Image {
        self.handle.resource.get().map_or(vk::Image::null(), |resource| resource.image().handle())
    }
}
