//! A `VkBuffer` with its memory.

use std::{ops::Range, ptr::NonNull, sync::Arc};

use ash::vk;

use super::{
    Allocator, Device,
    allocator::Allocation,
    interop::{Foreign, is_borrowed},
};
use crate::{
    device::Feature,
    error::{Result, error},
    plan::memory::{MemoryDomain, whole_atoms},
};

/// A buffer that is created for every usage, and is usable on every queue.
pub(crate) struct Buffer {
    pub(super) handle: vk::Buffer,
    pub(super) size: u64,
    /// `None` if the memory is not the allocator's.
    pub(super) allocation: Option<Allocation>,
    /// `None` if only vkrun knows it.
    pub(super) foreign: Option<Foreign>,
    pub(super) device: Arc<Device>,
}

impl Device {
    /// How to make a buffer of this size.
    pub(super) fn buffer_info(&self, size: u64) -> vk::BufferCreateInfo<'_> {
        use vk::BufferUsageFlags as Usage;
        let mut usage = Usage::STORAGE_BUFFER
            | Usage::UNIFORM_BUFFER
            | Usage::STORAGE_TEXEL_BUFFER
            | Usage::UNIFORM_TEXEL_BUFFER
            | Usage::INDIRECT_BUFFER
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST;
        if self.info().has(Feature::BufferDeviceAddress) {
            usage |= Usage::SHADER_DEVICE_ADDRESS;
        }
        let info = vk::BufferCreateInfo::default().size(size).usage(usage);
        match self.families() {
            [_] => info,
            all => info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(all),
        }
    }
}

impl Buffer {
    /// `size` must be above 0 and within the device's limits.
    pub(crate) fn new(allocator: &Arc<Allocator>, size: u64, domain: MemoryDomain) -> Result<Self> {
        let device = &allocator.device;
        // SAFETY: the create info is valid for this device.
        let handle = unsafe { device.ash.create_buffer(&device.buffer_info(size), None) };
        let handle = device.check("vkCreateBuffer", handle)?;
        let mut buffer =
            Self { handle, size, allocation: None, foreign: None, device: device.clone() };
        device.set_name(
            handle,
            if domain == MemoryDomain::Host { "vkrun host buffer" } else { "buffer" },
        );

        // SAFETY: the buffer is this device's.
        let needs = unsafe { device.ash.get_buffer_memory_requirements(handle) };
        let allocation = buffer.allocation.insert(allocator.allocate(needs, domain, true)?);
        // SAFETY: the allocation meets the requirements, and the buffer has no memory yet.
        let bound = unsafe {
            device.ash.bind_buffer_memory(handle, allocation.memory(), allocation.inner.offset())
        };
        device.check("vkBindBufferMemory", bound)?;
        Ok(buffer)
    }

    pub(crate) fn raw(&self) -> vk::Buffer {
        self.handle
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// `None` if the device has no buffer addresses.
    pub(crate) fn address(&self) -> Option<u64> {
        let info = vk::BufferDeviceAddressInfo::default().buffer(self.handle);
        // SAFETY: with the feature on, the buffer and its memory were made for addressing.
        let address = || unsafe { self.device.ash.get_buffer_device_address(&info) };
        self.device.info().has(Feature::BufferDeviceAddress).then(address)
    }

    /// Whether the host can reach it.
    #[inline]
    pub(crate) fn is_mapped(&self) -> bool {
        self.allocation.as_ref().is_some_and(|allocation| allocation.ty.host_visible)
    }

    /// Whether the host may read it in place. The host only writes to the mapped memory of a
    /// discrete GPU.
    #[inline]
    pub(crate) fn is_read_by_host(&self) -> bool {
        self.allocation
            .as_ref()
            .is_some_and(|it| it.domain == MemoryDomain::Host || it.ty.host_cached)
    }

    /// Whether the host can read it at the speed of its own memory.
    pub(crate) fn is_cached(&self) -> bool {
        self.is_mapped() && self.allocation.as_ref().is_some_and(|a| a.ty.host_cached)
    }

    /// Returns a pointer to a mapped range. Non-coherent memory is invalidated first, so that the
    /// host sees all writes that the device has made available.
    pub(crate) fn acquire(&self, range: Range<u64>) -> Result<NonNull<[u8]>> {
        let base = self.allocation.as_ref().and_then(|allocation| allocation.inner.mapped_ptr());
        let base = (base.filter(|_| range.start <= range.end && range.end <= self.size))
            .ok_or_else(|| error!(InvalidArgument, "the host cannot reach bytes {range:?}"))?;
        if let Some(atoms) = self.incoherent(range.clone()) {
            // SAFETY: the range is mapped, lies in this allocation, and is aligned to
            // `nonCoherentAtomSize`.
            let result = unsafe { self.device.ash.invalidate_mapped_memory_ranges(&[atoms]) };
            self.device.check("vkInvalidateMappedMemoryRanges", result)?;
        }
        // SAFETY: the range lies inside the mapping, as checked above.
        let start = unsafe { base.cast::<u8>().add(range.start as usize) };
        Ok(NonNull::slice_from_raw_parts(start, (range.end - range.start) as usize))
    }

    /// Makes the host's writes to a range from [`Self::acquire`] available to the device, by
    /// flushing it if the memory is not coherent.
    pub(crate) fn release(&self, range: Range<u64>) -> Result<()> {
        let Some(atoms) = self.incoherent(range) else { return Ok(()) };
        // SAFETY: the range is mapped, lies in this allocation, and is aligned to
        // `nonCoherentAtomSize`.
        let result = unsafe { self.device.ash.flush_mapped_memory_ranges(&[atoms]) };
        self.device.check("vkFlushMappedMemoryRanges", result)
    }

    /// # Safety
    ///
    /// Nothing else, on host or device, may be using the range, rounded out to multiples of
    /// `nonCoherentAtomSize`.
    pub(crate) unsafe fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let range = offset..offset + bytes.len() as u64;
        // SAFETY: the range is mapped, and the caller has it to itself.
        unsafe { self.acquire(range.clone())?.as_mut() }.copy_from_slice(bytes);
        self.release(range)
    }

    /// # Safety
    ///
    /// Nothing, on host or device, may be writing the range.
    pub(crate) unsafe fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let source = self.acquire(offset..offset + bytes.len() as u64)?;
        // SAFETY: the range is mapped, and by the caller's promise does not change.
        bytes.copy_from_slice(unsafe { source.as_ref() });
        Ok(())
    }

    fn incoherent(&self, range: Range<u64>) -> Option<vk::MappedMemoryRange<'static>> {
        let allocation = self.allocation.as_ref().filter(|a| !a.ty.host_coherent)?;
        let atoms = whole_atoms(range, self.device.info().limits().non_coherent_atom_size);
        (!atoms.is_empty()).then(|| {
            vk::MappedMemoryRange::default()
                .memory(allocation.memory())
                .offset(allocation.inner.offset() + atoms.start)
                .size(atoms.end - atoms.start)
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if is_borrowed(&self.foreign) {
            return;
        }
        // SAFETY: batches hold the buffers that they use, so the device is done with it.
        unsafe { self.device.ash.destroy_buffer(self.handle, None) };
    }
}
