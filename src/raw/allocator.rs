//! Device memory, cut from large blocks by `gpu-allocator`.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use ash::vk;
use gpu_allocator::{
    AllocationSizes, AllocatorDebugSettings, MemoryLocation,
    vulkan::{self, AllocationCreateDesc, AllocationScheme, AllocatorCreateDesc},
};
use parking_lot::Mutex;

use super::Device;
use crate::{
    device::{Feature, MemoryType},
    error::{Bytes, Result, ensure, error},
    plan::memory::{Place, choose_type},
};

/// Blocks start small, so that a small program stays small, and double up to the largest.
const FIRST_BLOCK: u64 = 4 << 20;
const LARGEST_DEVICE_BLOCK: u64 = 256 << 20;
const LARGEST_HOST_BLOCK: u64 = 64 << 20;

/// Allocates a device's memory, and keeps count of what is in [`Place::Device`].
pub(crate) struct Allocator {
    // Before the device, which must outlive the blocks.
    blocks: Mutex<vulkan::Allocator>,
    pub(super) device: Arc<Device>,
    limit: u64,
    allocated: AtomicU64,
}

impl Device {
    /// Counts one more `VkDeviceMemory`. One that serves a single resource may not be among the
    /// last, so that small buffers still work when large ones have run out.
    pub(super) fn count_allocation(&self, for_one_resource: bool) -> Result<()> {
        let max = self.allocations.max;
        ensure!(
            self.allocations.take(if for_one_resource { max.div_ceil(64) } else { 0 }),
            OutOfMemory,
            "{} allows at most {max} allocations at a time (maxMemoryAllocationCount); use slices \
             of fewer, larger buffers",
            self.info().name()
        );
        Ok(())
    }
}

impl Allocator {
    pub(crate) fn new(device: &Arc<Device>, limit: Option<u64>) -> Result<Arc<Self>> {
        let mut debug_settings = AllocatorDebugSettings::default();
        debug_settings.log_leaks_on_shutdown = false;
        let blocks = vulkan::Allocator::new(&AllocatorCreateDesc {
            instance: device.instance.ash.clone(),
            device: device.ash.clone(),
            physical_device: device.physical,
            debug_settings,
            buffer_device_address: device.info().has(Feature::BufferDeviceAddress),
            allocation_sizes: AllocationSizes::new(FIRST_BLOCK, FIRST_BLOCK)
                .with_max_device_memblock_size(LARGEST_DEVICE_BLOCK)
                .with_max_host_memblock_size(LARGEST_HOST_BLOCK),
        });
        Ok(Arc::new(Self {
            blocks: Mutex::new(blocks.map_err(|e| error!(Driver, "no allocator: {e}"))?),
            device: device.clone(),
            limit: limit.unwrap_or(u64::MAX),
            allocated: AtomicU64::new(0),
        }))
    }

    /// The bytes allocated in [`Place::Device`].
    pub(crate) fn allocated(&self) -> u64 {
        self.allocated.load(Relaxed)
    }

    /// `linear` is true for buffers and false for images.
    pub(super) fn allocate(
        self: &Arc<Self>,
        mut needs: vk::MemoryRequirements,
        place: Place,
        linear: bool,
    ) -> Result<Allocation> {
        let info = self.device.info();
        let index =
            choose_type(&info.memory_types, needs.memory_type_bits, place, info.is_unified())
                .ok_or_else(|| error!(Unsupported, "{} has no memory for this use", info.name()))?;
        let ty = info.memory_types[index];
        needs.memory_type_bits = 1 << index;
        if ty.host_visible && !ty.host_coherent {
            // Flushes cover whole atoms, so no atom may be shared with a neighbour.
            let atom = info.limits().non_coherent_atom_size;
            needs.alignment = needs.alignment.max(atom);
            needs.size = needs.size.next_multiple_of(atom);
        }
        let counted = if place == Place::Device { needs.size } else { 0 };

        let mut blocks = self.blocks.lock();
        ensure!(
            self.allocated().saturating_add(counted) <= self.limit,
            OutOfMemory,
            "{} more would pass the adapter's memory limit of {}, with {} in use",
            Bytes(counted),
            Bytes(self.limit),
            Bytes(self.allocated())
        );
        // Whether it takes a new block shows only afterwards.
        self.device.count_allocation(needs.size > FIRST_BLOCK)?;
        let capacity = blocks.capacity();
        let inner = blocks.allocate(&AllocationCreateDesc {
            name: "",
            requirements: needs,
            location: MemoryLocation::Unknown,
            linear,
            allocation_scheme: AllocationScheme::GpuAllocatorManaged,
        });
        if blocks.capacity() == capacity {
            self.device.allocations.give_back();
        } else if let Ok(inner) = &inner {
            // SAFETY: the handle is only named, and nothing else is in the new block yet.
            self.device.set_name(unsafe { inner.memory() }, "vkrun memory");
        }
        let inner = inner.map_err(|cause| {
            let size = Bytes(needs.size);
            error!(OutOfMemory, "cannot allocate {size} on {} ({cause})", info.name())
        })?;
        self.allocated.fetch_add(counted, Relaxed);
        Ok(Allocation { inner, ty, counted, allocator: self.clone() })
    }
}

/// A piece of a block, freed on drop.
pub(super) struct Allocation {
    pub inner: vulkan::Allocation,
    pub ty: MemoryType,
    /// What it adds to [`Allocator::allocated`].
    pub counted: u64,
    allocator: Arc<Allocator>,
}

impl Allocation {
    pub(super) fn memory(&self) -> vk::DeviceMemory {
        // SAFETY: the handle is only bound and flushed, never freed or mapped again.
        unsafe { self.inner.memory() }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let mut blocks = self.allocator.blocks.lock();
        let capacity = blocks.capacity();
        if let Err(cause) = blocks.free(std::mem::take(&mut self.inner)) {
            log::error!("cannot free device memory: {cause}");
        }
        if blocks.capacity() < capacity {
            self.allocator.device.allocations.give_back();
        }
        self.allocator.allocated.fetch_sub(self.counted, Relaxed);
    }
}
