//! A `VkPipelineCache`.

use std::sync::Arc;

use ash::vk;

use super::Device;
use crate::error::Result;

pub(crate) struct PipelineCache {
    pub(super) handle: vk::PipelineCache,
    device: Arc<Device>,
}

impl PipelineCache {
    /// # Safety
    ///
    /// `data` must be empty, or exactly what [`Self::data`] gave on this device and driver.
    pub(crate) unsafe fn new(device: &Arc<Device>, data: &[u8]) -> Result<Self> {
        let info = vk::PipelineCacheCreateInfo::default().initial_data(data);
        // SAFETY: the caller's promise.
        let handle = unsafe { device.ash.create_pipeline_cache(&info, None) };
        let handle = device.check("vkCreatePipelineCache", handle)?;
        device.set_name(handle, "vkrun pipeline cache");
        Ok(Self { handle, device: device.clone() })
    }

    pub(crate) fn data(&self) -> Result<Vec<u8>> {
        // SAFETY: the cache is this device's.
        let data = unsafe { self.device.ash.get_pipeline_cache_data(self.handle) };
        self.device.check("vkGetPipelineCacheData", data)
    }
}

impl Drop for PipelineCache {
    fn drop(&mut self) {
        // SAFETY: pipelines do not need the cache that they were made with.
        unsafe { self.device.ash.destroy_pipeline_cache(self.handle, None) };
    }
}
