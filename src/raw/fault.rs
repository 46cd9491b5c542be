//! What can be told about a lost device.

use std::ptr;

use ash::{ext, vk};

use super::{Device, Submissions, text};
use crate::{
    device::Feature,
    error::{Error, list},
};

/// The most fault addresses to report. Further ones add no information.
const MAX_RECORDS: u32 = 8;

impl Submissions {
    /// The last of the stream's checkpoints that the queue reached.
    ///
    /// # Safety
    ///
    /// The device must be lost.
    unsafe fn checkpoints(&self) -> Vec<String> {
        let Some(api) = &self.queue.device.checkpoints else { return Vec::new() };
        // SAFETY: the caller's promise, the queue is locked, and `reached` has room for all.
        let reached = self.queue.with_handle(|queue| unsafe {
            let mut reached = vec![Default::default(); api.get_queue_checkpoint_data_len(queue)];
            api.get_queue_checkpoint_data(queue, &mut reached);
            reached
        });
        let pending = self.pending();
        let describe = |checkpoint: &vk::CheckpointDataNV<'_>| {
            let marker = checkpoint.p_checkpoint_marker.cast_const();
            let name = &pending.iter().find(|kernel| kernel.marker() == marker)?.name;
            Some(match checkpoint.stage {
                vk::PipelineStageFlags::TOP_OF_PIPE => format!("the last to start was `{name}`"),
                _ => format!("all work before `{name}` had finished"),
            })
        };
        reached.iter().flatten().filter_map(describe).collect()
    }
}

impl Device {
    /// `loss`, with the kernels that were in flight.
    pub(super) fn with_kernels_in_flight(&self, loss: &Error) -> Error {
        let mut names = Vec::new();
        for kernel in self.streams.members().flat_map(|stream| stream.pending()) {
            let name = format!("`{}`", kernel.name);
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Error::new(loss.kind(), format!("{loss}; kernels in flight: {}", list(names)))
    }

    /// `loss`, with the kernels in flight and all that the driver knows.
    ///
    /// # Safety
    ///
    /// A call on the device must have reported its loss.
    pub(super) unsafe fn explain_loss(&self, loss: &Error) -> Error {
        let mut text = self.with_kernels_in_flight(loss).to_string();
        // SAFETY: the caller's promise.
        for line in self.streams.members().flat_map(|stream| unsafe { stream.checkpoints() }) {
            text += &format!("\n  checkpoint: {line}");
        }
        // SAFETY: the caller's promise.
        for line in unsafe { self.fault_report() } {
            text += &format!("\n  the driver says: {line}");
        }
        Error::new(loss.kind(), text)
    }

    /// The driver's description of the loss, from `VK_EXT_device_fault`, with one line for each
    /// item.
    ///
    /// # Safety
    ///
    /// A call on the device must have reported its loss.
    unsafe fn fault_report(&self) -> Vec<String> {
        if !self.info().has(Feature::DeviceFault) {
            return Vec::new();
        }
        let api = ext::device_fault::Device::new(&self.instance.ash, &self.ash);
        let get = |counts: &mut vk::DeviceFaultCountsEXT<'_>, info| {
            // SAFETY: the device is lost, and `info` is null or has room for `counts`.
            let status =
                unsafe { (api.fp().get_device_fault_info_ext)(api.device(), counts, info) };
            matches!(status, vk::Result::SUCCESS | vk::Result::INCOMPLETE)
        };
        let mut counts = vk::DeviceFaultCountsEXT::default();
        if !get(&mut counts, ptr::null_mut()) {
            return Vec::new();
        }
        counts.address_info_count = counts.address_info_count.min(MAX_RECORDS);
        counts.vendor_info_count = counts.vendor_info_count.min(MAX_RECORDS);
        counts.vendor_binary_size = 0;
        let mut addresses = [vk::DeviceFaultAddressInfoEXT::default(); MAX_RECORDS as usize];
        let mut causes = [vk::DeviceFaultVendorInfoEXT::default(); MAX_RECORDS as usize];
        let mut info = vk::DeviceFaultInfoEXT {
            p_address_infos: addresses.as_mut_ptr(),
            p_vendor_infos: causes.as_mut_ptr(),
            ..Default::default()
        };
        if !get(&mut counts, &mut info) {
            return Vec::new();
        }
        let addresses = (addresses.iter().take(counts.address_info_count as usize))
            .map(|at| format!("{:?} near address {:#x}", at.address_type, at.reported_address));
        let causes = (causes.iter().take(counts.vendor_info_count as usize)).map(|cause| {
            format!("{} (code {:#x})", text(&cause.description), cause.vendor_fault_code)
        });
        let lines = [text(&info.description)].into_iter().chain(addresses).chain(causes);
        lines.filter(|line| !line.is_empty()).collect()
    }
}
