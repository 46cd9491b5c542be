//! Memory as opaque file descriptors.

use std::{
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
    sync::Arc,
};

use ash::{khr, vk};

use super::Foreign;
use crate::{
    device::{Feature, Uuid},
    error::{Bytes, ErrorKind, Result, ensure, error},
    plan::memory::{MemoryDomain, candidate_types, largest_heap},
    raw::{Buffer, Device},
};

const MEMORY_FD: vk::ExternalMemoryHandleTypeFlags = vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;

/// What an importer must know of the memory behind a file descriptor. An import must use the size
/// and the memory type of the exported allocation (VUID-VkMemoryAllocateInfo-allocationSize-01742).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExternalMemory {
    /// The device that it is on.
    pub device: Uuid,
    /// The size of the whole allocation in bytes, which can be above the buffer's.
    pub allocation_size: u64,
    /// The index of its Vulkan memory type.
    pub memory_type: u32,
    /// Whether it was allocated for one buffer alone, as some drivers demand.
    pub is_dedicated: bool,
}

impl ExternalMemory {
    /// Describes an allocation that other Vulkan code has exported, and that is not dedicated.
    pub fn new(device: Uuid, allocation_size: u64, memory_type: u32) -> Self {
        Self { device, allocation_size, memory_type, is_dedicated: false }
    }
}

/// Which way shared memory changes hands.
#[derive(Clone, Copy)]
pub(crate) enum OwnershipTransfer {
    Release,
    Acquire,
}

/// Owns a `VkDeviceMemory` that was allocated outside the allocator.
pub(crate) struct SharedMemory {
    handle: vk::DeviceMemory,
    description: ExternalMemory,
    is_exportable: bool,
    device: Arc<Device>,
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: its buffer is destroyed first. Memory that was never allocated is null.
        unsafe { self.device.ash.free_memory(self.handle, None) };
        self.device.allocations.give_back();
    }
}

impl Device {
    /// Whether shared memory must be dedicated; an error if it cannot be shared at all.
    fn check_memory_fds(&self, need: vk::ExternalMemoryFeatureFlags) -> Result<bool> {
        let (name, extension) = (self.info().name(), "VK_KHR_external_memory_fd");
        ensure!(self.info().has_extension(extension), Unsupported, "{name} lacks {extension}");
        let usage = self.buffer_info(1).usage;
        let query =
            vk::PhysicalDeviceExternalBufferInfo::default().usage(usage).handle_type(MEMORY_FD);
        let (instance, mut answer) = (&self.instance.ash, Default::default());
        // SAFETY: the handle is alive.
        unsafe {
            instance.get_physical_device_external_buffer_properties(
                self.physical,
                &query,
                &mut answer,
            )
        };
        let can = answer.external_memory_properties.external_memory_features;
        ensure!(can.contains(need), Unsupported, "{name} cannot share buffers by {extension}");
        Ok(can.contains(vk::ExternalMemoryFeatureFlags::DEDICATED_ONLY))
    }
}

impl Buffer {
    /// `size` must be above 0 and within the device's limits.
    pub(crate) fn exportable(device: &Arc<Device>, size: u64) -> Result<Self> {
        let is_dedicated = device.check_memory_fds(vk::ExternalMemoryFeatureFlags::EXPORTABLE)?;
        let info = device.info();
        let (_, needs) = Self::shareable(device, size)?;
        let (memory, allowed) = ((&info.memory_types[..], &info.heaps[..]), needs.memory_type_bits);
        let mut outcome = Err(error!(
            OutOfMemory,
            "cannot allocate {} on {}, whose heap has {}",
            Bytes(needs.size),
            info.name(),
            Bytes(largest_heap(&info.heaps, info.is_unified()))
        ));
        for ty in
            candidate_types(memory, allowed, needs.size, MemoryDomain::Device, info.is_unified())
        {
            let memory = ExternalMemory {
                is_dedicated,
                ..ExternalMemory::new(info.uuid(), needs.size, ty as u32)
            };
            // SAFETY: the memory meets the needs, which are the same for every such buffer.
            outcome = unsafe { Self::shareable(device, size)?.0.bind_shared(memory, None) };
            if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory) {
                break;
            }
        }
        outcome
    }

    /// A buffer at the start of the memory. `size` must be as for [`Self::exportable`].
    ///
    /// # Safety
    ///
    /// The same driver must have exported the file, from memory that `memory` describes.
    pub(crate) unsafe fn import(
        device: &Arc<Device>,
        size: u64,
        fd: OwnedFd,
        memory: ExternalMemory,
    ) -> Result<Self> {
        let dedicated_only = device.check_memory_fds(vk::ExternalMemoryFeatureFlags::IMPORTABLE)?;
        let ExternalMemory { device: theirs, allocation_size, memory_type, is_dedicated } = memory;
        let (name, ours) = (device.info().name(), device.info().uuid());
        ensure!(theirs == ours, InvalidArgument, "the memory is on {theirs}, but {name} is {ours}");
        ensure!(
            is_dedicated || !dedicated_only,
            Unsupported,
            "{name} imports only dedicated memory"
        );
        let (buffer, needs) = Self::shareable(device, size)?;
        ensure!(
            needs.size <= allocation_size,
            InvalidArgument,
            "the buffer needs {}, but the memory has {}",
            Bytes(needs.size),
            Bytes(allocation_size)
        );
        ensure!(
            needs.memory_type_bits.checked_shr(memory_type).is_some_and(|bits| bits & 1 == 1),
            InvalidArgument,
            "{name} has no buffers in memory type {memory_type}"
        );
        // SAFETY: the memory meets the buffer's needs, and the caller's promise.
        unsafe { buffer.bind_shared(memory, Some(fd)) }
    }

    /// Creates a buffer without memory, and returns it with its memory requirements.
    fn shareable(device: &Arc<Device>, size: u64) -> Result<(Self, vk::MemoryRequirements)> {
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(MEMORY_FD);
        let info = device.buffer_info(size).push_next(&mut external);
        // SAFETY: the device can share such buffers.
        unsafe {
            let handle = device.check("vkCreateBuffer", device.ash.create_buffer(&info, None))?;
            device.set_name(handle, "shared buffer");
            let buffer =
                Self { handle, size, allocation: None, foreign: None, device: device.clone() };
            Ok((buffer, device.ash.get_buffer_memory_requirements(handle)))
        }
    }

    /// Imports the memory from `fd`, or without one allocates it for export.
    ///
    /// # Safety
    ///
    /// The memory must meet the buffer's needs, and be what `fd` holds.
    unsafe fn bind_shared(
        mut self,
        description: ExternalMemory,
        fd: Option<OwnedFd>,
    ) -> Result<Self> {
        let (device, is_exportable) = (self.device.clone(), fd.is_none());
        let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(MEMORY_FD);
        let mut import = vk::ImportMemoryFdInfoKHR::default().handle_type(MEMORY_FD);
        let mut dedicated = vk::MemoryDedicatedAllocateInfo::default().buffer(self.handle);
        let mut addressed =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let mut info = vk::MemoryAllocateInfo::default()
            .allocation_size(description.allocation_size)
            .memory_type_index(description.memory_type);
        if let Some(fd) = &fd {
            import.fd = fd.as_raw_fd();
            info = info.push_next(&mut import);
        } else {
            info = info.push_next(&mut export);
        }
        if description.is_dedicated {
            info = info.push_next(&mut dedicated);
        }
        if device.info().has(Feature::BufferDeviceAddress) {
            info = info.push_next(&mut addressed);
        }
        device.count_allocation(true)?;
        // The allocation is counted until `memory` is dropped, so a failure below undoes the count.
        let handle = vk::DeviceMemory::null();
        let mut memory =
            SharedMemory { handle, description, is_exportable, device: device.clone() };
        // SAFETY: the caller's promise, and there is room for an allocation.
        let handle = unsafe { device.ash.allocate_memory(&info, None) };
        let handle = device.check("vkAllocateMemory", handle)?;
        std::mem::forget(fd); // The driver owns it now.
        device.set_name(handle, "vkrun shared memory");
        memory.handle = handle;
        self.foreign = Some(Foreign::Shared(memory));
        // SAFETY: the caller's promise, and the buffer has no memory yet.
        let bound = unsafe { device.ash.bind_buffer_memory(self.handle, handle, 0) };
        device.check("vkBindBufferMemory", bound)?;
        Ok(self)
    }

    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.foreign, Some(Foreign::Shared(_)))
    }

    /// Records a [queue family ownership transfer][spec] of the buffer, to or from
    /// `VK_QUEUE_FAMILY_EXTERNAL`.
    ///
    /// # Safety
    ///
    /// The buffer must be on shared memory. `commands` must be recording, for a queue of `family`.
    ///
    /// [spec]: https://docs.vulkan.org/spec/latest/chapters/resources.html#resources-external-sharing
    pub(crate) unsafe fn transfer_ownership(
        &self,
        commands: vk::CommandBuffer,
        family: u32,
        direction: OwnershipTransfer,
    ) {
        use vk::AccessFlags as Access;
        let is_concurrent = self.device.families().len() > 1;
        let ours = if is_concurrent { vk::QUEUE_FAMILY_IGNORED } else { family };
        let barrier = vk::BufferMemoryBarrier::default().buffer(self.handle).size(vk::WHOLE_SIZE);
        let barrier = match direction {
            OwnershipTransfer::Release => barrier
                .src_access_mask(Access::MEMORY_WRITE)
                .src_queue_family_index(ours)
                .dst_queue_family_index(vk::QUEUE_FAMILY_EXTERNAL),
            OwnershipTransfer::Acquire => barrier
                .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE)
                .src_queue_family_index(vk::QUEUE_FAMILY_EXTERNAL)
                .dst_queue_family_index(ours),
        };
        let (all, flags) = (vk::PipelineStageFlags::ALL_COMMANDS, vk::DependencyFlags::empty());
        // SAFETY: the caller's promise.
        unsafe {
            self.device.ash.cmd_pipeline_barrier(commands, all, all, flags, &[], &[barrier], &[])
        };
    }

    pub(crate) fn export(&self) -> Result<(OwnedFd, ExternalMemory)> {
        let Some(Foreign::Shared(memory @ SharedMemory { is_exportable: true, .. })) =
            &self.foreign
        else {
            return Err(error!(
                InvalidArgument,
                "only `Context::exportable` makes buffers to export"
            ));
        };
        let device = &self.device;
        let api = khr::external_memory_fd::Device::new(&device.instance.ash, &device.ash);
        let info = vk::MemoryGetFdInfoKHR::default().memory(memory.handle).handle_type(MEMORY_FD);
        // SAFETY: the memory was allocated for this, and each call gives a file of our own.
        unsafe {
            let fd = device.check("vkGetMemoryFdKHR", api.get_memory_fd(&info))?;
            Ok((OwnedFd::from_raw_fd(fd), memory.description))
        }
    }
}
