//! Made-up queues, and the completion of work: stalled, or on a lost device.

use std::time::{Duration, Instant};

use ash::vk::{self, Handle};

use super::{
    Detail, Gpu, State,
    dispatch::{Alias, Hooked, array},
};

/// The family whose first queue does the work of made-up ones. Drivers put their general one first.
pub(super) const REAL_FAMILY: u32 = 0;

impl Gpu {
    pub(super) fn real_family(&self, shown: u32) -> u32 {
        if self.families.is_some() { REAL_FAMILY } else { shown }
    }
}

impl<F: Copy> Hooked<F> {
    /// Makes a call that uses a queue, unless the device is lost.
    fn on_queue(&self, call: impl FnOnce() -> vk::Result) -> vk::Result {
        let _queues = self.device().queue_lock.lock();
        if self.device().is_lost() { vk::Result::ERROR_DEVICE_LOST } else { call() }
    }

    /// Whether the seam is not stalled, or stops being so within `nanoseconds`.
    fn resumes_within(&self, nanoseconds: u64) -> bool {
        let deadline = Instant::now() + Duration::from_nanos(nanoseconds).min(super::LONGEST_STALL);
        let mut state = self.seam().state();
        self.seam().0.resumed.wait_while_until(&mut state, State::is_stalled, deadline);
        !state.is_stalled()
    }

    fn seen(&self, semaphore: vk::Semaphore) -> u64 {
        self.device().seen.lock().get(&semaphore).copied().unwrap_or(0)
    }

    fn see(&self, semaphore: vk::Semaphore, value: u64) {
        let mut seen = self.device().seen.lock();
        let seen = seen.entry(semaphore).or_default();
        *seen = value.max(*seen);
    }
}

hooks! {
    PFN_vkGetDeviceQueue(device: vk::Device, family: u32, index: u32, out: *mut vk::Queue) => |call| {
        if call.device().gpu.families.is_none() {
            return (call.real)(device, family, index, out);
        }
        (call.real)(device, REAL_FAMILY, 0, out);
        *out = call.scope.make_up(Alias { real: (*out).as_raw(), family, index });
    };

    PFN_vkQueueSubmit(queue: vk::Queue, count: u32, submits: *const vk::SubmitInfo, fence: vk::Fence)
    -> vk::Result => |call| {
        if let Some(Alias { family, index, .. }) = call.alias {
            call.describe(|| Detail::Submit { family, queue: index });
            for submit in array(submits, count) {
                for commands in array(submit.p_command_buffers, submit.command_buffer_count) {
                    let own = call.device().command_families.lock()[commands];
                    call.seam().require(own == family, || format!("commands of family {own} went to family {family}"));
                }
                for &stages in array(submit.p_wait_dst_stage_mask, submit.wait_semaphore_count) {
                    call.require_stages(family, stages);
                }
            }
        }
        let result = call.on_queue(|| (call.real)(queue, count, submits, fence));
        for submit in array(submits, count).iter().filter(|_| result == vk::Result::SUCCESS) {
            let mut signalled = call.device().signalled.lock();
            for &semaphore in array(submit.p_wait_semaphores, submit.wait_semaphore_count) {
                signalled.entry(semaphore).or_insert(false);
            }
            signalled.extend(array(submit.p_signal_semaphores, submit.signal_semaphore_count).iter().map(|&it| (it, true)));
        }
        result
    };
    PFN_vkQueuePresentKHR(queue: vk::Queue, info: *const vk::PresentInfoKHR) -> vk::Result => |call| {
        call.on_queue(|| (call.real)(queue, info))
    };

    PFN_vkQueueWaitIdle(queue: vk::Queue) -> vk::Result => |call| {
        if !call.device().is_lost() {
            call.resumes_within(u64::MAX);
        }
        call.on_queue(|| (call.real)(queue))
    };
    PFN_vkDeviceWaitIdle(device: vk::Device) -> vk::Result => |call| {
        call.resumes_within(u64::MAX);
        call.on_queue(|| (call.real)(device))
    };

    PFN_vkGetSemaphoreCounterValue(device: vk::Device, semaphore: vk::Semaphore, out: *mut u64)
    -> vk::Result => |call| {
        if call.device().is_lost() {
            return vk::Result::ERROR_DEVICE_LOST;
        }
        if call.seam().state().was_reset {
            call.device().catch_up();
            *out = u64::MAX;
            return vk::Result::SUCCESS;
        }
        let outlasts_polls = call.seam().state().outlast_polls;
        if outlasts_polls || call.seam().state().is_stalled() {
            *out = call.seen(semaphore);
            return vk::Result::SUCCESS;
        }
        let result = (call.real)(device, semaphore, out);
        if result == vk::Result::SUCCESS {
            call.see(semaphore, *out);
        }
        result
    };

    PFN_vkWaitSemaphores(device: vk::Device, info: *const vk::SemaphoreWaitInfo, timeout: u64)
    -> vk::Result => |call| {
        let count = (*info).semaphore_count;
        let awaited = || array((*info).p_semaphores, count).iter().zip(array((*info).p_values, count));
        let news = awaited().any(|(&semaphore, &value)| value > call.seen(semaphore));
        if news && !call.device().is_lost() && !call.resumes_within(timeout) {
            return vk::Result::TIMEOUT;
        }
        if call.device().is_lost() {
            return vk::Result::ERROR_DEVICE_LOST;
        }
        let result = (call.real)(device, info, timeout);
        if result == vk::Result::SUCCESS && (*info).flags.is_empty() {
            awaited().for_each(|(&semaphore, &value)| call.see(semaphore, value));
        }
        result
    };

    PFN_vkDestroySemaphore(device: vk::Device, semaphore: vk::Semaphore, host: *const vk::AllocationCallbacks) => |call| {
        call.device().seen.lock().remove(&semaphore);
        call.device().signalled.lock().remove(&semaphore);
        call.destroyed("Semaphore", semaphore);
        (call.real)(device, semaphore, host)
    };
    PFN_vkCreateSemaphore(
        device: vk::Device, info: *const vk::SemaphoreCreateInfo,
        host: *const vk::AllocationCallbacks, out: *mut vk::Semaphore,
    ) -> vk::Result => |call| {
        call.created("Semaphore", (call.real)(device, info, host, out))
    };
    PFN_vkGetSemaphoreFdKHR(device: vk::Device, info: *const vk::SemaphoreGetFdInfoKHR, out: *mut i32) -> vk::Result;
    PFN_vkImportSemaphoreFdKHR(device: vk::Device, info: *const vk::ImportSemaphoreFdInfoKHR) -> vk::Result;
    PFN_vkSignalSemaphore(device: vk::Device, info: *const vk::SemaphoreSignalInfo) -> vk::Result => |call| {
        let result = (call.real)(device, info);
        if result == vk::Result::SUCCESS {
            call.device().signalled.lock().insert((*info).semaphore, true);
        }
        result
    };
    PFN_vkWaitForFences(device: vk::Device, count: u32, fences: *const vk::Fence, all: vk::Bool32, timeout: u64) -> vk::Result;
    PFN_vkResetFences(device: vk::Device, count: u32, fences: *const vk::Fence) -> vk::Result;
}
