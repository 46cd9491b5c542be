//! Made-up memory types on top of real ones.
//!
//! Non-coherent memory is really so: the host gets a copy, which only flushes and invalidations
//! bring in step with the memory that the device uses.

use std::{collections::HashMap, ffi::c_void};

use ash::vk::{self, MemoryPropertyFlags as Flags};
use parking_lot::Mutex;

use super::{
    Detail,
    dispatch::{Hooked, array},
};

const GIB: u64 = 1 << 30;
const DEVICE: Flags = Flags::DEVICE_LOCAL;
const VISIBLE: Flags = Flags::HOST_VISIBLE;
const COHERENT: Flags = Flags::from_raw(VISIBLE.as_raw() | Flags::HOST_COHERENT.as_raw());
const CACHED: Flags = Flags::from_raw(VISIBLE.as_raw() | Flags::HOST_CACHED.as_raw());

/// Heaps and memory types. An allocation that overfills its heap fails.
#[derive(Clone, Debug, Default)]
pub struct MemoryLayout {
    heaps: Vec<vk::MemoryHeap>,
    types: Vec<vk::MemoryType>,
}

impl MemoryLayout {
    /// Adds a heap, and a memory type in it for each set of flags.
    pub fn heap(mut self, size: u64, types: &[Flags]) -> Self {
        let heap_index = self.heaps.len() as u32;
        let local = types.iter().any(|flags| flags.contains(DEVICE));
        let flags = if local { vk::MemoryHeapFlags::DEVICE_LOCAL } else { Default::default() };
        self.heaps.push(vk::MemoryHeap { size, flags });
        self.types.extend(
            types.iter().map(|&property_flags| vk::MemoryType { property_flags, heap_index }),
        );
        self
    }

    /// A card on a bus, with a small BAR heap that comes before the host's memory.
    pub fn discrete() -> Self {
        Self::default()
            .heap(8 * GIB, &[DEVICE])
            .heap(256 << 20, &[DEVICE | COHERENT])
            .heap(16 * GIB, &[COHERENT, COHERENT | CACHED])
    }

    /// An integrated GPU on AMD's own driver: two small heaps of its own, and the host's.
    pub fn carve_out() -> Self {
        Self::default()
            .heap(256 << 20, &[DEVICE])
            .heap(15 * GIB, &[COHERENT, COHERENT | CACHED])
            .heap(256 << 20, &[DEVICE | COHERENT])
    }

    /// The host's cached memory is not coherent, as on many phones.
    pub fn non_coherent() -> Self {
        Self::default().heap(8 * GIB, &[DEVICE]).heap(8 * GIB, &[COHERENT, CACHED])
    }

    /// No mapped memory is coherent. Vulkan promises better, but this leaves no way round a flush.
    pub fn never_coherent() -> Self {
        Self::default().heap(8 * GIB, &[DEVICE, DEVICE | CACHED]).heap(8 * GIB, &[CACHED])
    }

    /// No mapped memory is cached.
    pub fn uncached() -> Self {
        Self::default().heap(8 * GIB, &[DEVICE, DEVICE | COHERENT]).heap(8 * GIB, &[COHERENT])
    }

    pub(super) fn properties(&self) -> vk::PhysicalDeviceMemoryProperties {
        vk::PhysicalDeviceMemoryProperties::default()
            .memory_heaps(&self.heaps)
            .memory_types(&self.types)
    }
}

/// One device's memory.
pub(super) struct Memory {
    shown: vk::PhysicalDeviceMemoryProperties,
    /// The real type behind each shown one, if they are made up.
    backing: Option<Vec<u32>>,
    allocations: Mutex<HashMap<vk::DeviceMemory, Allocation>>,
}

struct Allocation {
    kind: vk::MemoryType,
    size: u64,
    host_copy: Option<HostCopy>,
}

/// A mapping of made-up non-coherent memory. The addresses are those of offset 0.
struct HostCopy {
    real: usize,
    copy: usize,
    _storage: Vec<u8>,
}

impl Memory {
    pub fn new(layout: Option<&MemoryLayout>, real: vk::PhysicalDeviceMemoryProperties) -> Self {
        let backing_of = |shown: &vk::MemoryType| {
            let mapped = shown.property_flags.contains(VISIBLE);
            let wishes: &[Flags] = if mapped { &[COHERENT | CACHED, COHERENT] } else { &[DEVICE] };
            let find = |&wish| {
                real.memory_types_as_slice().iter().position(|t| t.property_flags.contains(wish))
            };
            wishes.iter().find_map(find).expect("Vulkan promises such a type") as u32
        };
        Self {
            shown: layout.map_or(real, MemoryLayout::properties),
            backing: layout.map(|layout| layout.types.iter().map(backing_of).collect()),
            allocations: Mutex::default(),
        }
    }

    /// Turns a mask of real types into one of shown types.
    fn translate(&self, bits: &mut u32) {
        if let Some(backing) = &self.backing {
            *bits =
                backing.iter().enumerate().map(|(shown, real)| (*bits >> real & 1) << shown).sum();
        }
    }

    /// Whether the host can map any of a mask of shown types.
    fn has_mappable(&self, bits: u32) -> bool {
        let mut types = self.shown.memory_types_as_slice().iter().enumerate();
        types.any(|(at, kind)| bits >> at & 1 == 1 && kind.property_flags.contains(VISIBLE))
    }
}

enum Toward {
    Device,
    Host,
}

impl<F: Copy> Hooked<F> {
    /// Checks the ranges of a flush or an invalidation, and carries it out on host copies.
    unsafe fn synchronise(&self, ranges: &[vk::MappedMemoryRange], toward: Toward) {
        let atom = self.device().limits.non_coherent_atom_size;
        for range in ranges {
            let allocations = self.device().memory.allocations.lock();
            let allocation = &allocations[&range.memory];
            let end = if range.size == vk::WHOLE_SIZE {
                allocation.size
            } else {
                range.offset + range.size
            };
            let aligned = range.offset % atom == 0 && (end % atom == 0 || end == allocation.size);
            self.seam().require(aligned && end <= allocation.size, || {
                format!("{range:?} does not fit atoms of {atom} bytes in {} bytes", allocation.size)
            });
            let Some(HostCopy { real, copy, .. }) = allocation.host_copy else { continue };
            let (from, to) = match toward {
                Toward::Device => (copy, real),
                Toward::Host => (real, copy),
            };
            let start = range.offset as usize;
            let len = (end.min(allocation.size) as usize).saturating_sub(start);
            // SAFETY: the caller passes mapped ranges, and both mappings cover the allocation.
            unsafe {
                std::ptr::copy_nonoverlapping(
                    (from + start) as *const u8,
                    (to + start) as *mut u8,
                    len,
                )
            };
        }
    }
}

hooks! {
    PFN_vkAllocateMemory(
        device: vk::Device, info: *const vk::MemoryAllocateInfo,
        host: *const vk::AllocationCallbacks, out: *mut vk::DeviceMemory,
    ) -> vk::Result => |call| {
        let (memory, mut info) = (&call.device().memory, *info);
        let (kind, size) = (memory.shown.memory_types[info.memory_type_index as usize], info.allocation_size);
        let heap = kind.heap_index as usize;
        if let Some(backing) = &memory.backing {
            if call.seam().state().heap_usage[heap] + size > memory.shown.memory_heaps[heap].size {
                return vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;
            }
            info.memory_type_index = backing[info.memory_type_index as usize];
        }
        let allowed = call.device().limits.max_memory_allocation_count as usize;
        call.seam().require(memory.allocations.lock().len() < allowed, || "too many allocations".into());

        let result = call.created("DeviceMemory", (call.real)(device, &info, host, out));
        if result == vk::Result::SUCCESS {
            memory.allocations.lock().insert(*out, Allocation { kind, size, host_copy: None });
            call.seam().state().heap_usage[heap] += size;
            call.describe(|| Detail::Allocation { memory: *out, size, flags: kind.property_flags });
        }
        result
    };

    PFN_vkFreeMemory(device: vk::Device, memory: vk::DeviceMemory, host: *const vk::AllocationCallbacks) => |call| {
        let freed = call.device().memory.allocations.lock().remove(&memory);
        if let Some(Allocation { kind, size, .. }) = freed {
            call.seam().state().heap_usage[kind.heap_index as usize] -= size;
        }
        call.destroyed("DeviceMemory", memory);
        (call.real)(device, memory, host)
    };

    PFN_vkMapMemory(
        device: vk::Device, memory: vk::DeviceMemory, offset: u64, size: u64,
        flags: vk::MemoryMapFlags, out: *mut *mut c_void,
    ) -> vk::Result => |call| {
        const PAGE: usize = 4096;
        let result = (call.real)(device, memory, offset, size, flags, out);
        let mut allocations = call.device().memory.allocations.lock();
        let allocation = allocations.get_mut(&memory).expect("live memory");
        let flags = allocation.kind.property_flags;
        call.seam().require(flags.contains(VISIBLE), || format!("{flags:?} memory was mapped"));
        if result == vk::Result::SUCCESS && call.device().memory.backing.is_some() && !flags.contains(COHERENT) {
            let mut storage = vec![0u8; allocation.size as usize + PAGE];
            let copy = (storage.as_mut_ptr() as usize).next_multiple_of(PAGE);
            allocation.host_copy = Some(HostCopy { real: *out as usize - offset as usize, copy, _storage: storage });
            *out = (copy + offset as usize) as *mut c_void;
        }
        result
    };

    PFN_vkFlushMappedMemoryRanges(device: vk::Device, count: u32, ranges: *const vk::MappedMemoryRange)
    -> vk::Result => |call| {
        call.synchronise(array(ranges, count), Toward::Device);
        (call.real)(device, count, ranges)
    };
    PFN_vkInvalidateMappedMemoryRanges(device: vk::Device, count: u32, ranges: *const vk::MappedMemoryRange)
    -> vk::Result => |call| {
        call.synchronise(array(ranges, count), Toward::Host);
        (call.real)(device, count, ranges)
    };

    PFN_vkBindBufferMemory(device: vk::Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64)
    -> vk::Result => |call| {
        call.describe(|| Detail::Binding { buffer, memory });
        (call.real)(device, buffer, memory, offset)
    };
    PFN_vkBindImageMemory(device: vk::Device, image: vk::Image, memory: vk::DeviceMemory, offset: u64) -> vk::Result;

    PFN_vkGetBufferMemoryRequirements(device: vk::Device, buffer: vk::Buffer, out: *mut vk::MemoryRequirements) => |call| {
        (call.real)(device, buffer, out);
        call.device().memory.translate(&mut (*out).memory_type_bits);
    };
    PFN_vkGetImageMemoryRequirements(device: vk::Device, image: vk::Image, out: *mut vk::MemoryRequirements) => |call| {
        (call.real)(device, image, out);
        let (memory, bits) = (&call.device().memory, &mut (*out).memory_type_bits);
        memory.translate(bits);
        call.describe(|| Detail::ImageMemory { is_mappable: memory.has_mappable(*bits) });
    };
    PFN_vkGetMemoryFdKHR(device: vk::Device, info: *const vk::MemoryGetFdInfoKHR, out: *mut i32) -> vk::Result;
}
