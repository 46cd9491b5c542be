//! An adapter's buffers: where they come from, and where dropped ones wait for reuse.

use std::sync::{
    Arc, Weak,
    atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed},
        fence,
    },
};

use parking_lot::Mutex;

use super::Settings;
use crate::{
    device::{Extent, Format},
    error::{Bytes, Result, ensure},
    plan::{
        cache::{Cache, ContextId, MemoryUser},
        memory::{MemoryDomain, largest_heap, size_class},
    },
    raw::{self, Kind, Registry, Resource},
};

/// Large enough for the staging buffers of a large upload and a large download together.
const HOST_CACHE: u64 = 256 << 20;

/// The bytes that an adapter holds. The first three figures are of buffers and images, less staging
/// and pinned buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// In use by the program or by its queued work.
    pub live_bytes: u64,
    /// Dropped, and kept for reuse until [`Adapter::trim`](crate::Adapter::trim).
    pub cached_bytes: u64,
    /// The most that was ever live.
    pub peak_bytes: u64,
    /// Staging and pinned buffers that are in use.
    pub host_live_bytes: u64,
    /// Staging and pinned buffers that are kept for reuse until
    /// [`Adapter::trim`](crate::Adapter::trim).
    pub host_cached_bytes: u64,
    /// All that is allocated from the driver: the above, and the unused parts of their blocks.
    pub reserved_bytes: u64,
}

pub(crate) struct Memory {
    device_cache: Mutex<Cache<Arc<Resource>>>,
    host_cache: Mutex<Cache<Arc<Resource>>>,
    allocator: Arc<raw::Allocator>,
    contexts: Registry<dyn MemoryUser>,
    max_size: u64,
    /// Whether buffers are allocated without spare capacity. An older validation layer does not
    /// report an overrun into spare capacity.
    exact: bool,
    peak: AtomicU64,
}

impl Memory {
    pub(super) fn new(device: &Arc<raw::Device>, settings: &Settings, exact: bool) -> Self {
        let info = device.info();
        let largest = largest_heap(&info.heaps, info.is_unified());
        // Unified memory is shared with the rest of the machine.
        let share = largest / if info.is_unified() { 16 } else { 4 };
        let limit = settings.memory_cache_limit;
        Self {
            device_cache: Mutex::new(Cache::new(limit.unwrap_or(share))),
            host_cache: Mutex::new(Cache::new(HOST_CACHE.min(limit.unwrap_or(u64::MAX)))),
            allocator: raw::Allocator::new(device, settings.memory_limit),
            contexts: Registry::new(),
            max_size: info.limits().max_buffer_size.min(info.limits().max_memory_allocation_size),
            exact,
            peak: AtomicU64::new(0),
        }
    }

    pub(crate) fn add_context(&self, context: Weak<dyn MemoryUser>) {
        self.contexts.add(context);
    }

    fn cache(&self, domain: MemoryDomain) -> &Mutex<Cache<Arc<Resource>>> {
        match domain {
            MemoryDomain::Device => &self.device_cache,
            MemoryDomain::Host => &self.host_cache,
        }
    }

    /// The bytes to allocate for a buffer of `size`: always a whole number of 32-bit words.
    pub(crate) fn capacity(&self, size: u64) -> Result<u64> {
        let max = self.max_size / 4 * 4;
        ensure!(
            size <= max,
            LimitExceeded,
            "a buffer of {} is more than the device's largest, {} (maxMemoryAllocationSize); \
             split the data",
            Bytes(size),
            Bytes(max)
        );
        Ok(if self.exact { size.max(1).next_multiple_of(4) } else { size_class(size).min(max) })
    }

    /// A buffer of at least `size` bytes. It is idle, or in use by `owner`'s work alone.
    pub(crate) fn buffer(
        &self,
        size: u64,
        domain: MemoryDomain,
        owner: Option<ContextId>,
    ) -> Result<Arc<Resource>> {
        let size = self.capacity(size)?;
        // Batches hold references to what they use, so a buffer is idle if the cache has the only
        // reference.
        let mut cache = self.cache(domain).lock();
        let Some(buffer) = cache.take(size, owner, |r| Arc::strong_count(r) == 1) else {
            drop(cache);
            let buffer = raw::Buffer::new(&self.allocator, size, domain)?;
            self.note_peak(self.bytes(MemoryDomain::Device).0);
            return Ok(Resource::new(Kind::Buffer(buffer)));
        };
        // The reference count was read with relaxed ordering. The fence synchronises with the
        // thread that last dropped a reference.
        fence(Acquire);
        if domain == MemoryDomain::Device {
            self.note_peak(self.allocator.allocated(domain).saturating_sub(cache.bytes()));
        }
        Ok(buffer)
    }

    pub(crate) fn image(&self, format: Format, extent: Extent) -> Result<Arc<Resource>> {
        let image = raw::Image::new(&self.allocator, format, extent)?;
        self.note_peak(self.bytes(MemoryDomain::Device).0);
        Ok(Resource::new(Kind::Image(image)))
    }

    /// Takes back what [`Self::buffer`] gave. `owner` is the context that may still be using it,
    /// or `None` if others may be too.
    pub(crate) fn recycle(
        &self,
        buffer: Arc<Resource>,
        domain: MemoryDomain,
        owner: Option<ContextId>,
    ) {
        let size = buffer.buffer().size();
        let evicted = self.cache(domain).lock().put(buffer, size, owner);
        // Freed here, after the lock.
        drop(evicted);
    }

    /// Frees all that nothing needs. With `finish_work`, it waits for every context's work first,
    /// since that may be all that holds a dropped buffer.
    pub(crate) fn trim(&self, finish_work: bool) {
        self.contexts.members().for_each(|context| context.release_memory(finish_work));
        for domain in [MemoryDomain::Device, MemoryDomain::Host] {
            let evicted = self.cache(domain).lock().shrink_to(0);
            drop(evicted);
        }
        self.allocator.trim();
    }

    /// The live and the cached bytes.
    fn bytes(&self, domain: MemoryDomain) -> (u64, u64) {
        let cached = self.cache(domain).lock().bytes();
        (self.allocator.allocated(domain).saturating_sub(cached), cached)
    }

    pub(super) fn stats(&self) -> MemoryStats {
        let (live_bytes, cached_bytes) = self.bytes(MemoryDomain::Device);
        let (host_live_bytes, host_cached_bytes) = self.bytes(MemoryDomain::Host);
        MemoryStats {
            live_bytes,
            cached_bytes,
            peak_bytes: self.peak.load(Relaxed).max(live_bytes),
            host_live_bytes,
            host_cached_bytes,
            reserved_bytes: self.allocator.reserved(),
        }
    }

    #[inline]
    fn note_peak(&self, live_bytes: u64) {
        if live_bytes > self.peak.load(Relaxed) {
            self.peak.fetch_max(live_bytes, Relaxed);
        }
    }
}
