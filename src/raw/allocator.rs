//! Device memory, suballocated from large blocks by `gpu-allocator`.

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
    plan::memory::{
        FIRST_BLOCK, MemoryDomain, candidate_types, largest_block, suits_direct_writes,
    },
};

/// Allocates a device's memory, and keeps count of it.
pub(crate) struct Allocator {
    /// One pool for each memory type. Declared before `device` so that they are dropped first: the
    /// device must outlive their blocks.
    pools: Mutex<Vec<Pool>>,
    pub(super) device: Arc<Device>,
    /// The most bytes in [`MemoryDomain::Device`].
    limit: u64,
    /// The bytes in each [`MemoryDomain`].
    allocated: [AtomicU64; 2],
}

/// The blocks of one memory type.
#[derive(Default)]
struct Pool {
    /// `gpu-allocator` never frees its last block. So each memory type has an allocator of its own,
    /// which can be dropped to free that block.
    blocks: Option<vulkan::Allocator>,
    /// The bytes of the allocations in the blocks.
    bytes: u64,
    /// Whether the driver has refused a block, and nothing has been freed since.
    is_full: bool,
}

impl Pool {
    fn capacity(&self) -> u64 {
        self.blocks.as_ref().map_or(0, vulkan::Allocator::capacity)
    }
}

impl Device {
    /// Counts one more `VkDeviceMemory` against the device's limit
    /// (VUID-vkAllocateMemory-maxMemoryAllocationCount-04101). An allocation for a single resource
    /// may not use the last 1/64 of the limit, so that small buffers still work when large ones
    /// have run out.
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
    pub(crate) fn new(device: &Arc<Device>, limit: Option<u64>) -> Arc<Self> {
        Arc::new(Self {
            pools: Mutex::new(device.info().memory_types.iter().map(|_| Pool::default()).collect()),
            device: device.clone(),
            limit: limit.unwrap_or(u64::MAX),
            allocated: Default::default(),
        })
    }

    pub(crate) fn allocated(&self, domain: MemoryDomain) -> u64 {
        self.allocated[domain as usize].load(Relaxed)
    }

    /// The bytes of all blocks, with their unused parts.
    pub(crate) fn reserved(&self) -> u64 {
        self.pools.lock().iter().map(Pool::capacity).sum()
    }

    /// Frees the blocks that hold nothing.
    pub(crate) fn trim(&self) {
        for pool in self.pools.lock().iter_mut().filter(|pool| pool.bytes == 0) {
            if std::mem::take(pool).capacity() > 0 {
                self.device.allocations.give_back();
            }
        }
    }

    /// `linear` is true for buffers and false for images.
    pub(super) fn allocate(
        self: &Arc<Self>,
        needs: vk::MemoryRequirements,
        domain: MemoryDomain,
        linear: bool,
    ) -> Result<Allocation> {
        let info = self.device.info();
        let (types, heaps) = (&info.memory_types[..], &info.heaps[..]);
        let mut candidates = candidate_types(
            (types, heaps),
            needs.memory_type_bits,
            needs.size,
            domain,
            info.is_unified(),
        );

        let mut pools = self.pools.lock();
        ensure!(
            domain == MemoryDomain::Host
                || self.allocated(domain).saturating_add(needs.size) <= self.limit,
            OutOfMemory,
            "{} more would pass the adapter's memory limit of {}, with {} in use",
            Bytes(needs.size),
            Bytes(self.limit),
            Bytes(self.allocated(domain))
        );
        if linear && domain == MemoryDomain::Device && !info.is_unified() {
            candidates.sort_by_key(|&index| {
                !suits_direct_writes(&types[index], needs.size, pools[index].bytes)
            });
        }
        // A full heap is tried last. It stays a candidate, because some drivers page memory out
        // instead of refusing the allocation.
        candidates.sort_by_key(|&index| {
            let heap = types[index].heap;
            let on_heap = pools.iter().zip(types).filter(|(_, ty)| ty.heap == heap);
            let used: u64 = on_heap.map(|(pool, _)| pool.bytes).sum();
            pools[index].is_full || used + needs.size > heaps[heap].size
        });
        let mut cause = "no heap for this use is that large".to_owned();
        for index in candidates {
            match self.allocate_in(&mut pools[index], index, needs, linear)? {
                Ok(inner) => {
                    self.allocated[domain as usize].fetch_add(inner.size(), Relaxed);
                    return Ok(Allocation {
                        inner,
                        ty: types[index],
                        index,
                        domain,
                        allocator: self.clone(),
                    });
                }
                Err(refusal) => cause = refusal.to_string(),
            }
        }
        Err(error!(
            OutOfMemory,
            "cannot allocate {} on {} ({cause})",
            Bytes(needs.size),
            info.name()
        ))
    }

    /// An inner error means that this memory type failed, and another may still work.
    fn allocate_in(
        &self,
        pool: &mut Pool,
        index: usize,
        mut needs: vk::MemoryRequirements,
        linear: bool,
    ) -> Result<gpu_allocator::Result<vulkan::Allocation>> {
        let info = self.device.info();
        let ty = info.memory_types[index];
        needs.memory_type_bits = 1 << index;
        if ty.host_visible && !ty.host_coherent {
            // A flush covers whole multiples of `nonCoherentAtomSize`, so two allocations must
            // never share such a unit.
            let atom = info.limits().non_coherent_atom_size;
            needs.alignment = needs.alignment.max(atom);
            needs.size = needs.size.next_multiple_of(atom);
        }
        let blocks = match &mut pool.blocks {
            Some(blocks) => blocks,
            none => none.insert(self.new_blocks(largest_block(&ty, &info.heaps[ty.heap]))?),
        };
        // Count a new block in advance: only after the call is it known whether one was needed.
        self.device.count_allocation(needs.size > FIRST_BLOCK)?;
        let capacity = blocks.capacity();
        let outcome = blocks.allocate(&AllocationCreateDesc {
            name: "",
            requirements: needs,
            location: MemoryLocation::Unknown,
            linear,
            allocation_scheme: AllocationScheme::GpuAllocatorManaged,
        });
        if blocks.capacity() == capacity {
            self.device.allocations.give_back();
        } else if let Ok(inner) = &outcome {
            // SAFETY: the handle is only named, and nothing else is in the new block yet.
            self.device.set_name(unsafe { inner.memory() }, "vkrun memory");
        }
        pool.is_full = outcome.is_err();
        if let Ok(inner) = &outcome {
            pool.bytes += inner.size();
        }
        Ok(outcome)
    }

    fn new_blocks(&self, largest: u64) -> Result<vulkan::Allocator> {
        let mut debug_settings = AllocatorDebugSettings::default();
        debug_settings.log_leaks_on_shutdown = false;
        let blocks = vulkan::Allocator::new(&AllocatorCreateDesc {
            instance: self.device.instance.ash.clone(),
            device: self.device.ash.clone(),
            physical_device: self.device.physical,
            debug_settings,
            buffer_device_address: self.device.info().has(Feature::BufferDeviceAddress),
            allocation_sizes: AllocationSizes::new(FIRST_BLOCK, FIRST_BLOCK)
                .with_max_device_memblock_size(largest)
                .with_max_host_memblock_size(largest),
        });
        blocks.map_err(|cause| error!(Driver, "no allocator: {cause}"))
    }
}

/// A piece of a block, freed on drop.
pub(super) struct Allocation {
    pub inner: vulkan::Allocation,
    pub ty: MemoryType,
    /// The index of its memory type.
    index: usize,
    pub domain: MemoryDomain,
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
        let (allocator, size) = (&self.allocator, self.inner.size());
        let pool = &mut allocator.pools.lock()[self.index];
        let capacity = pool.capacity();
        let freed = pool.blocks.as_mut().map(|blocks| blocks.free(std::mem::take(&mut self.inner)));
        if let Some(Err(cause)) = freed {
            log::error!("cannot free device memory: {cause}");
        }
        if pool.capacity() < capacity {
            allocator.device.allocations.give_back();
        }
        pool.bytes -= size;
        pool.is_full = false;
        allocator.allocated[self.domain as usize].fetch_sub(size, Relaxed);
    }
}
