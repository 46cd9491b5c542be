//! A `VkBufferView`.

use std::{ops::Range, sync::Arc};

use ash::vk;

use super::Resource;
use crate::{
    device::Format,
    error::{Result, ensure},
    shader::WithoutFormat,
};

/// A range of a buffer, seen as texels.
pub(crate) struct BufferView {
    pub(super) handle: vk::BufferView,
    pub without_format: WithoutFormat,
    buffer: Arc<Resource>,
}

impl BufferView {
    /// The range must lie in the buffer, hold whole texels, and meet the limits on texel buffers.
    pub(crate) fn new(buffer: &Arc<Resource>, range: Range<u64>, format: Format) -> Result<Self> {
        let device = &buffer.buffer().device;
        let can = device.format_properties(format).buffer_features;
        // Buffers are created with both texel buffer usages, so the view's format must support
        // both.
        let both = vk::FormatFeatureFlags::STORAGE_TEXEL_BUFFER
            | vk::FormatFeatureFlags::UNIFORM_TEXEL_BUFFER;
        let name = device.info().name();
        ensure!(can.contains(both), Unsupported, "{name} has no texel buffers of {format}");
        let info = vk::BufferViewCreateInfo::default()
            .buffer(buffer.buffer().handle)
            .format(vk::Format::from_raw(format.vulkan()))
            .offset(range.start)
            .range(range.end - range.start);
        // SAFETY: the format is supported, and the caller checked the range.
        let handle = unsafe { device.ash.create_buffer_view(&info, None) };
        let handle = device.check("vkCreateBufferView", handle)?;
        device.set_name(handle, "texel buffer");
        let [_, without_format] = device.access_without_format(format);
        Ok(Self { handle, without_format, buffer: buffer.clone() })
    }
}

impl Drop for BufferView {
    fn drop(&mut self) {
        // SAFETY: batches hold the views that they use, so the device is done with it.
        unsafe { self.buffer.buffer().device.ash.destroy_buffer_view(self.handle, None) };
    }
}
