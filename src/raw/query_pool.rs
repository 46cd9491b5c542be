//! A `VkQueryPool` of timestamps.

use std::sync::Arc;

use ash::vk;

use super::Device;
use crate::error::Result;

pub(crate) struct QueryPool {
    pub(super) handle: vk::QueryPool,
    device: Arc<Device>,
}

impl QueryPool {
    pub(crate) const SIZE: u32 = 256;

    pub(crate) fn new(device: &Arc<Device>) -> Result<Arc<Self>> {
        let info = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::TIMESTAMP)
            .query_count(Self::SIZE);
        // SAFETY: the create info uses no optional feature.
        let handle = unsafe { device.ash.create_query_pool(&info, None) };
        let handle = device.check("vkCreateQueryPool", handle)?;
        device.set_name(handle, "vkrun timestamps");
        Ok(Arc::new(Self { handle, device: device.clone() }))
    }
}

impl Drop for QueryPool {
    fn drop(&mut self) {
        // SAFETY: a stream keeps its pools until its work is done.
        unsafe { self.device.ash.destroy_query_pool(self.handle, None) };
    }
}

/// One timestamp of a pool.
#[derive(Clone)]
pub(crate) struct Query {
    pub pool: Arc<QueryPool>,
    pub index: u32,
}

impl Query {
    /// The ticks that a completed batch wrote here.
    pub(crate) fn ticks(&self) -> Result<u64> {
        let (QueryPool { handle, device }, mut ticks) = (&*self.pool, [0u64]);
        let flags = vk::QueryResultFlags::TYPE_64;
        // SAFETY: the query is in the pool, and was reset and written by a batch that completed.
        let result =
            unsafe { device.ash.get_query_pool_results(*handle, self.index, &mut ticks, flags) };
        device.check("vkGetQueryPoolResults", result).map(|()| ticks[0])
    }
}
