//! An adapter's buffers: where they come from, and where dropped ones wait for reuse.

use std::sync::{
    Arc,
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
        cache::{Cache, Owner},
        memory::{Place, size_class},
    },
    raw::{self, Kind, Resource},
};

/// Holds the staging buffers of a large upload and a large download together.
const HOST_CACHE: u64 = 256 << 20;

/// The bytes in an adapter's buffers and images. Staging and pinned buffers are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// In use by the program or by its queued work.
    pub live_bytes: u64,
    /// Dropped, and kept for reuse until [`Adapter::trim`](crate::Adapter::trim).
    pub cached_bytes: u64,
    /// The most that was ever live.
    pub peak_bytes: u64,
}

pub(crate) struct Memory {
    device_cache: Mutex<Cache<Arc<Resource>>>,
    host_cache: Mutex<Cache<Arc<Resource>>>,
    allocator: Arc<raw::Allocator>,
    max_size: u64,
    /// Whether buffers get no room to spare, in which an older validation layer sees no overrun.
    exact: bool,
    peak: AtomicU64,
}

impl Memory {
    pub(super) fn new(device: &Arc<raw::Device>, settings: &Settings, exact: bool) -> Result<Self> {
        let info = device.info();
        let heap = info.heaps.iter().filter(|heap| heap.device_local).map(|heap| heap.size).max();
        // Unified memory is the rest of the machine's too.
        let share = heap.unwrap_or(0) / if info.is_unified() { 16 } else { 4 };
        let bound = settings.memory_cache_limit.unwrap_or(share);
        Ok(Self {
            device_cache: Mutex::new(Cache::new(bound)),
            host_cache: Mutex::new(Cache::new(HOST_CACHE)),
            allocator: raw::Allocator::new(device, settings.memory_limit)?,
            max_size: info.limits().max_buffer_size.min(info.limits().max_memory_allocation_size),
            exact,
            peak: AtomicU64::new(0),
        })
    }

    fn cache(&self, place: Place) -> &Mutex<Cache<Arc<Resource>>> {
        match place {
            Place::Device => &self.device_cache,
            Place::Host => &self.host_cache,
        }
    }

    /// The bytes that a buffer of `size` gets, which are whole words.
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
        place: Place,
        owner: Option<Owner>,
    ) -> Result<Arc<Resource>> {
        let size = self.capacity(size)?;
        // Batches hold what they use, so the cache's is the last reference to an idle buffer.
        let cached = self.cache(place).lock().take(size, owner, |r| Arc::strong_count(r) == 1);
        // Reading the count is relaxed. This puts us after whichever thread let go of it last.
        fence(Acquire);
        let buffer = match cached {
            Some(buffer) => buffer,
            None => Resource::new(Kind::Buffer(raw::Buffer::new(&self.allocator, size, place)?)),
        };
        self.note_peak();
        Ok(buffer)
    }

    pub(crate) fn image(&self, format: Format, extent: Extent) -> Result<Arc<Resource>> {
        let image = raw::Image::new(&self.allocator, format, extent)?;
        self.note_peak();
        Ok(Resource::new(Kind::Image(image)))
    }

    /// Takes back what [`Self::buffer`] gave. `owner` is the context that may still be using it,
    /// or `None` if others may be too.
    pub(crate) fn recycle(&self, buffer: Arc<Resource>, place: Place, owner: Option<Owner>) {
        let size = buffer.buffer().size();
        let evicted = self.cache(place).lock().put(buffer, size, owner);
        // Freed here, after the lock.
        drop(evicted);
    }

    pub(crate) fn trim(&self) {
        for place in [Place::Device, Place::Host] {
            let evicted = self.cache(place).lock().shrink_to(0);
            drop(evicted);
        }
    }

    pub(super) fn stats(&self) -> MemoryStats {
        let cached = self.device_cache.lock().bytes();
        let live = self.allocator.allocated().saturating_sub(cached);
        MemoryStats {
            live_bytes: live,
            cached_bytes: cached,
            peak_bytes: self.peak.load(Relaxed).max(live),
        }
    }

    fn note_peak(&self) {
        self.peak.fetch_max(self.stats().peak_bytes, Relaxed);
    }
}
