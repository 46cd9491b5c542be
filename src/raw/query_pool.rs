//! A `VkQueryPool` of timestamps.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ash::vk;

use super::Device;
use crate::error::Result;

/// How long a driver may take to make the query of a completed batch available.
const AVAILABILITY_TIMEOUT: Duration = Duration::from_secs(1);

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
    ///
    /// MoltenVK makes a query available only just after its batch's semaphore has been signalled,
    /// so `VK_NOT_READY` is no error here.
    pub(crate) fn ticks(&self) -> Result<u64> {
        let QueryPool { handle, device } = &*self.pool;
        let read = |flags| {
            let (flags, mut ticks) = (flags | vk::QueryResultFlags::TYPE_64, [0u64]);
            // SAFETY: the query is in the pool, and was reset and written by a batch that
            // completed.
            let read = unsafe {
                device.ash.get_query_pool_results(*handle, self.index, &mut ticks, flags)
            };
            read.map(|()| ticks[0])
        };
        let mut result = read(vk::QueryResultFlags::empty());
        let mut first_miss = None;
        while result == Err(vk::Result::NOT_READY)
            && first_miss.get_or_insert_with(Instant::now).elapsed() < AVAILABILITY_TIMEOUT
        {
            std::thread::yield_now();
            result = read(vk::QueryResultFlags::WAIT);
        }
        device.check("vkGetQueryPoolResults", result)
    }
}
