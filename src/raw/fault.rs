//! What can be told about a lost device.

use std::{
    collections::VecDeque,
    ptr,
    sync::{Arc, Weak},
};

use ash::{ext, vk};
use parking_lot::Mutex;

use super::{Device, Pipeline, Queue, Timeline, text};
use crate::{
    device::Feature,
    error::{Error, list},
};

/// More faulting addresses than this tell nothing new.
const MAX_RECORDS: u32 = 8;

/// The kernels that one stream has submitted. It is apart from the stream, whose lock may be held
/// by whoever finds the device lost.
pub(crate) struct Flight {
    /// Each with the value that its batch signals.
    kernels: Mutex<VecDeque<(u64, Arc<Pipeline>)>>,
    timeline: Arc<Timeline>,
    queue: Arc<Queue>,
}

impl Flight {
    pub(crate) fn new(queue: &Arc<Queue>, timeline: &Arc<Timeline>) -> Arc<Self> {
        let (kernels, timeline) = (Mutex::new(VecDeque::with_capacity(64)), timeline.clone());
        let flight = Arc::new(Self { kernels, timeline, queue: queue.clone() });
        let mut flights = queue.device.flights.lock();
        flights.retain(|flight| flight.strong_count() > 0);
        flights.push(Arc::downgrade(&flight));
        flight
    }

    pub(crate) fn depart<'a>(&self, batch: u64, kernels: impl Iterator<Item = &'a Arc<Pipeline>>) {
        self.kernels.lock().extend(kernels.map(|kernel| (batch, kernel.clone())));
    }

    /// Forgets the batches up to `completed`.
    pub(crate) fn land(&self, completed: u64) {
        self.kernels.lock().retain(|&(batch, _)| batch > completed);
    }

    fn pending(&self) -> Vec<Arc<Pipeline>> {
        let (kernels, seen) = (self.kernels.lock(), self.timeline.seen());
        kernels
            .iter()
            .filter(|(batch, _)| *batch > seen)
            .map(|(_, kernel)| kernel.clone())
            .collect()
    }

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
    /// `loss`, with the kernels in flight and all that the driver knows.
    ///
    /// # Safety
    ///
    /// A call on the device must have reported its loss.
    pub(super) unsafe fn explain_loss(&self, loss: &Error) -> Error {
        let flights: Vec<_> = self.flights.lock().iter().filter_map(Weak::upgrade).collect();
        let mut names = Vec::new();
        for kernel in flights.iter().flat_map(|flight| flight.pending()) {
            let name = format!("`{}`", kernel.name);
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let mut text = format!("{loss}; kernels in flight: {}", list(names));
        // SAFETY: the caller's promise.
        for line in flights.iter().flat_map(|flight| unsafe { flight.checkpoints() }) {
            text += &format!("\n  checkpoint: {line}");
        }
        // SAFETY: the caller's promise.
        for line in unsafe { self.fault_report() } {
            text += &format!("\n  the driver says: {line}");
        }
        Error::new(loss.kind(), text)
    }

    /// The driver's account of the loss, through `VK_EXT_device_fault`; a line for each part.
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
