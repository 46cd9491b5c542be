//! What a made-up driver tells of a lost device.
//!
//! The real device is never lost, so it must never be asked: these stand in for its functions,
//! also where it has none.

use std::{ffi::c_void, mem::transmute, sync::atomic::Ordering::SeqCst};

use ash::vk::{self, Handle};

use super::dispatch::{AnyFunction, Scope};

pub(super) fn find(name: &str) -> Option<AnyFunction> {
    // SAFETY: whoever asks for a function by name casts it back to its own type.
    unsafe {
        Some(match name {
            "vkGetDeviceFaultInfoEXT" => {
                transmute::<vk::PFN_vkGetDeviceFaultInfoEXT, AnyFunction>(fault_info)
            }
            "vkCmdSetCheckpointNV" => {
                transmute::<vk::PFN_vkCmdSetCheckpointNV, AnyFunction>(set_checkpoint)
            }
            "vkGetQueueCheckpointDataNV" => {
                transmute::<vk::PFN_vkGetQueueCheckpointDataNV, AnyFunction>(checkpoint_data)
            }
            _ => return None,
        })
    }
}

unsafe extern "system" fn fault_info(
    device: vk::Device,
    counts: *mut vk::DeviceFaultCountsEXT,
    info: *mut vk::DeviceFaultInfoEXT,
) -> vk::Result {
    // SAFETY: the arguments are valid as the specification says, and the device came from a seam.
    unsafe {
        if let (_, Some(error)) =
            Scope::of(device.as_raw()).seam.enter("vkGetDeviceFaultInfoEXT", true)
        {
            return error;
        }
        if let Some(info) = info.as_mut().filter(|_| (*counts).address_info_count > 0) {
            *info = info.description(c"a made-up page fault").unwrap_or(*info);
            *info.p_address_infos = vk::DeviceFaultAddressInfoEXT::default()
                .address_type(vk::DeviceFaultAddressTypeEXT::WRITE_INVALID)
                .reported_address(0xbad000);
        }
        ((*counts).address_info_count, (*counts).vendor_info_count) = (1, 0);
    }
    vk::Result::SUCCESS
}

/// The device's last checkpoint counts as reached.
unsafe extern "system" fn set_checkpoint(commands: vk::CommandBuffer, marker: *const c_void) {
    // SAFETY: the handle is alive, and came from a seam.
    if let Some(device) = &unsafe { Scope::of(commands.as_raw()) }.device {
        device.checkpoint.store(marker.cast_mut(), SeqCst);
    }
}

unsafe extern "system" fn checkpoint_data(
    queue: vk::Queue,
    count: *mut u32,
    out: *mut vk::CheckpointDataNV,
) {
    // SAFETY: the arguments are valid as the specification says, and the queue came from a seam.
    unsafe {
        let scope = Scope::of(queue.as_raw());
        scope.seam.enter("vkGetQueueCheckpointDataNV", false);
        let marker = scope.device.as_ref().map(|device| device.checkpoint.load(SeqCst));
        let marker = marker.filter(|marker| !marker.is_null());
        if let (Some(marker), Some(out), 1..) = (marker, out.as_mut(), *count) {
            *out = out.stage(vk::PipelineStageFlags::TOP_OF_PIPE).checkpoint_marker(marker);
        }
        *count = marker.is_some().into();
    }
}

/// Takes the features of a made-up `VK_EXT_device_fault` out of a chain for the real driver.
///
/// # Safety
/// `first` is null or a valid chain that may be changed, and does not start with that structure.
pub(super) unsafe fn unlink_features(first: *const c_void) {
    let mut link = first.cast_mut().cast::<vk::BaseOutStructure>();
    // SAFETY: the caller's promise.
    unsafe {
        while let Some(next) = link.as_ref().and_then(|link| link.p_next.as_ref()) {
            match next.s_type {
                vk::StructureType::PHYSICAL_DEVICE_FAULT_FEATURES_EXT => {
                    (*link).p_next = next.p_next
                }
                _ => link = (*link).p_next,
            }
        }
    }
}
