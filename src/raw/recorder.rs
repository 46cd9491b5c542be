//! A `VkCommandPool`, and the command buffers recorded from it.

use std::sync::Arc;

use ash::vk;
use smallvec::SmallVec;

use super::{
    Device, Encoder, Point, Queue,
    descriptors::{Descriptor, DescriptorPools},
};
use crate::error::Result;

/// What the open command buffer has bound, so that nothing is bound twice.
#[derive(Default)]
pub(super) struct Bound {
    pub pipeline: vk::Pipeline,
    pub push: Vec<u8>,
    /// Whether indirect grids see all that the last barrier ordered.
    pub grids_are_visible: bool,
}

/// A sequence of command buffers: its own, and those of other recorders that it replays.
pub(crate) struct Recorder {
    pool: vk::CommandPool,
    buffers: Vec<vk::CommandBuffer>,
    /// How many of `buffers` were begun since the last reset.
    begun: usize,
    /// What to submit, in order.
    sequence: Vec<vk::CommandBuffer>,
    usage: vk::CommandBufferUsageFlags,
    /// Whether the last of `sequence` is being recorded.
    open: bool,
    pub(super) computes: bool,
    pub(super) bound: Bound,
    /// The labels that are open in the open command buffer.
    pub(super) labels: Vec<Arc<str>>,
    pub(super) descriptors: Vec<Descriptor>,
    pub(super) descriptor_pools: DescriptorPools,
    pub(super) device: Arc<Device>,
}

impl Recorder {
    /// For work that is submitted once, to a queue of this one's family.
    pub(crate) fn new(queue: &Queue) -> Result<Self> {
        Self::with_usage(queue, vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT)
    }

    /// For work that is replayed, even while it is pending.
    pub(crate) fn replayable(queue: &Queue) -> Result<Self> {
        Self::with_usage(queue, vk::CommandBufferUsageFlags::SIMULTANEOUS_USE)
    }

    fn with_usage(queue: &Queue, usage: vk::CommandBufferUsageFlags) -> Result<Self> {
        let device = &queue.device;
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(queue.family());
        // SAFETY: the device has a queue of this family.
        let pool = unsafe { device.ash.create_command_pool(&info, None) };
        let pool = device.check("vkCreateCommandPool", pool)?;
        device.set_name(pool, "vkrun commands");
        Ok(Self {
            pool,
            buffers: Vec::new(),
            begun: 0,
            sequence: Vec::new(),
            usage,
            open: false,
            computes: device.info().queue_families[queue.family() as usize].compute,
            bound: Bound::default(),
            labels: Vec::new(),
            descriptors: Vec::new(),
            descriptor_pools: DescriptorPools::new(device),
            device: device.clone(),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sequence.is_empty()
    }

    pub(super) fn open_buffer(&self) -> Option<vk::CommandBuffer> {
        self.sequence.last().copied().filter(|_| self.open)
    }

    /// The open command buffer, begun now if there is none. A failure loses nothing.
    #[inline]
    pub(crate) fn encoder(&mut self) -> Result<Encoder<'_>> {
        let commands = match self.sequence.last() {
            Some(&commands) if self.open => commands,
            _ => self.begin()?,
        };
        Ok(Encoder { commands, recorder: self })
    }

    fn begin(&mut self) -> Result<vk::CommandBuffer> {
        let device = &self.device;
        if self.begun == self.buffers.len() {
            let info = vk::CommandBufferAllocateInfo::default()
                .command_pool(self.pool)
                .command_buffer_count(1);
            // SAFETY: the pool is ours alone.
            let buffers = unsafe { device.ash.allocate_command_buffers(&info) };
            self.buffers.extend(device.check("vkAllocateCommandBuffers", buffers)?);
            device.set_name(self.buffers[self.begun], "vkrun commands");
        }
        let commands = self.buffers[self.begun];
        // Counted even if it fails: its state is then unknown until the pool is reset.
        self.begun += 1;
        let info = vk::CommandBufferBeginInfo::default().flags(self.usage);
        // SAFETY: the buffer is new, or its pool was reset.
        let begun = unsafe { device.ash.begin_command_buffer(commands, &info) };
        device.check("vkBeginCommandBuffer", begun)?;
        self.sequence.push(commands);
        self.open = true;
        (self.bound.pipeline, self.bound.grids_are_visible) = (vk::Pipeline::null(), false);
        Ok(commands)
    }

    /// Ends the open command buffer, if any. A failure loses its commands.
    pub(crate) fn end(&mut self) -> Result<()> {
        self.end_labels_beyond(&[]);
        match self.sequence.last() {
            Some(&commands) if std::mem::take(&mut self.open) => {
                // SAFETY: the buffer is being recorded.
                let ended = unsafe { self.device.ash.end_command_buffer(commands) };
                self.device.check("vkEndCommandBuffer", ended)
            }
            _ => Ok(()),
        }
    }

    /// Appends the work of a replayable recorder. Both must have been ended.
    pub(crate) fn append(&mut self, other: &Self) {
        self.sequence.extend(&other.sequence);
    }

    /// Submits the sequence, to run after `waits` and then raise `signals`.
    ///
    /// # Safety
    ///
    /// It must have been ended with success, and made for this queue's family. All that it uses
    /// must stay alive until the signals. Each signal must be above its timeline's earlier ones.
    pub(crate) unsafe fn submit<'a>(
        &self,
        queue: &Queue,
        waits: &'a [Point],
        signals: impl Iterator<Item = &'a Point> + Clone,
    ) -> Result<()> {
        #[cfg(target_os = "linux")]
        let done = signals.clone().last();
        type Parts = (SmallVec<[vk::Semaphore; 4]>, SmallVec<[u64; 4]>);
        let parts = |point: &Point| (point.timeline.handle, point.value);
        let (waits, signals): (Parts, Parts) =
            (waits.iter().map(parts).unzip(), signals.map(parts).unzip());
        let stages =
            SmallVec::<[_; 4]>::from_elem(vk::PipelineStageFlags::ALL_COMMANDS, waits.0.len());
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&waits.1)
            .signal_semaphore_values(&signals.1);
        let info = vk::SubmitInfo::default()
            .wait_semaphores(&waits.0)
            .wait_dst_stage_mask(&stages)
            .command_buffers(&self.sequence)
            .signal_semaphores(&signals.0)
            .push_next(&mut values);
        // SAFETY: the caller's promise.
        unsafe { queue.submit(&[info]) }?;
        #[cfg(target_os = "linux")]
        if let Some(done) = done.filter(|_| !self.device.info().is_gpu()) {
            super::exit::finish_first(done);
        }
        Ok(())
    }

    /// Forgets all that was recorded. After a failure the recorder is fit only to be dropped.
    ///
    /// # Safety
    ///
    /// The device must be done with it.
    pub(crate) unsafe fn reset(&mut self) -> Result<()> {
        self.sequence.clear();
        self.labels.clear();
        self.open = false;
        if std::mem::take(&mut self.begun) == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe {
            let reset = self.device.ash.reset_command_pool(self.pool, Default::default());
            self.device.check("vkResetCommandPool", reset)?;
            self.descriptor_pools.reset()
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // SAFETY: a batch holds its recorders until the device is done with them.
        unsafe { self.device.ash.destroy_command_pool(self.pool, None) };
    }
}
