//! Records a sequence of command buffers, and submits it.

use std::sync::Arc;

use ash::vk;
use smallvec::SmallVec;

use super::{
    Action, Barrier, Device, Encoder, Operand, Point, Queue, RecordingThread,
    command_pool::CommandPool,
    descriptors::{Descriptor, DescriptorPools},
    dispatch_list::ListedDispatch,
};
use crate::error::Result;

/// What the open command buffer has bound, so that nothing is bound twice.
#[derive(Default)]
pub(super) struct Bound {
    pub pipeline: vk::Pipeline,
    /// Whether a barrier for the `DRAW_INDIRECT` stage has been recorded since the last ordinary
    /// barrier, so that an indirect dispatch can read its group counts.
    pub grids_are_visible: bool,
}

/// A sequence of command buffers: its own, and those of other recorders that it replays.
pub(crate) struct Recorder {
    /// Takes over the dispatches that it can. It is dropped before the pool that it writes to.
    thread: Option<RecordingThread>,
    pool: CommandPool,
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
        Ok(Self {
            thread: None,
            pool: CommandPool::new(device, queue.family())?,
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
    pub(crate) fn open(&mut self) -> Result<vk::CommandBuffer> {
        match self.sequence.last() {
            Some(&commands) if self.open => Ok(commands),
            _ => self.begin(),
        }
    }

    /// As [`Self::open`], for writing into it.
    #[inline]
    pub(crate) fn encoder(&mut self) -> Result<Encoder<'_>> {
        self.catch_up();
        Ok(Encoder { commands: self.open()?, recorder: self })
    }

    /// Adds a command, behind a barrier if asked. A failure adds nothing that runs.
    ///
    /// # Safety
    ///
    /// As for [`Encoder::encode`].
    #[inline(always)]
    pub(crate) unsafe fn record(
        &mut self,
        after_barrier: bool,
        action: &Action<'_>,
        operands: &[Operand<'_>],
    ) -> Result<()> {
        let commands = self.open()?;
        if self.thread.is_some()
            && let Action::Dispatch(call) = action
            && let Some(groups) = call.groups
            && !call.pipeline.layout.uses_pools
        {
            let barrier = after_barrier.then(|| self.next_barrier(Barrier::Commands));
            let pipeline = call.pipeline.handle;
            let binds_pipeline = std::mem::replace(&mut self.bound.pipeline, pipeline) != pipeline;
            let listed =
                ListedDispatch { commands, barrier, binds_pipeline, call, groups, operands };
            if let Some(thread) = &mut self.thread {
                // SAFETY: the caller's promise, and every other use of the buffer catches up first.
                unsafe { thread.push(listed) };
            }
            return Ok(());
        }
        self.catch_up();
        let mut encoder = Encoder { commands, recorder: self };
        if after_barrier {
            encoder.barrier(Barrier::Commands);
        }
        // SAFETY: the caller's promise.
        unsafe { encoder.encode(action, operands) }
    }

    /// Lets a thread record the dispatches from here on, or none. Returns the one that did so far.
    pub(crate) fn set_thread(
        &mut self,
        thread: Option<RecordingThread>,
    ) -> Option<RecordingThread> {
        self.catch_up();
        std::mem::replace(&mut self.thread, thread)
    }

    /// Makes the open command buffer this thread's to write again.
    #[inline]
    pub(super) fn catch_up(&mut self) {
        if let Some(thread) = &mut self.thread {
            thread.catch_up();
        }
    }

    fn begin(&mut self) -> Result<vk::CommandBuffer> {
        let device = &self.device;
        // If beginning the command buffer fails, its state is unknown, so it is not handed out
        // again until the pool is reset.
        let commands = self.pool.next_buffer()?;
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
        self.catch_up();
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
    /// The sequence must have been ended successfully, and made for this queue's family. All that
    /// it uses must stay alive until the signals have executed. Each signal's value must be above
    /// the earlier ones of its timeline (VUID-VkSubmitInfo-pSignalSemaphores-03242).
    pub(crate) unsafe fn submit<'a>(
        &self,
        queue: &Queue,
        waits: &'a [Point],
        signals: impl Iterator<Item = &'a Point>,
    ) -> Result<()> {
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
        unsafe { queue.submit(&[info]) }
    }

    /// Forgets all that was recorded. After a failure the recorder must be dropped.
    ///
    /// # Safety
    ///
    /// The device must be done with it.
    pub(crate) unsafe fn reset(&mut self) -> Result<()> {
        self.catch_up();
        self.sequence.clear();
        self.labels.clear();
        self.open = false;
        if !self.pool.is_used() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe {
            self.pool.reset()?;
            self.descriptor_pools.reset()
        }
    }
}
