//! Writes commands into an open `VkCommandBuffer`.

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use super::{
    Action, Device, DispatchCall, Operand, Query, QueryPool, Recorder, descriptors, image::WHOLE,
};
use crate::error::Result;

pub(super) const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;

/// Some stages of a queue, with some of their accesses.
type Scope = (Stage, Access);

/// What a barrier orders.
#[derive(Clone, Copy)]
pub(crate) enum Barrier {
    /// All later commands, after all earlier ones.
    Commands,
    /// The host's reads and writes, after all earlier commands.
    ToHost,
    /// All later commands, after writes that the host makes once the batch is submitted.
    FromHost,
}

/// The scopes before and after a memory barrier.
pub(super) type Dependency = (Scope, Scope);

/// # Safety
///
/// The buffer must be open, and its queue family must have these stages.
#[inline]
pub(super) unsafe fn write_barrier(
    device: &Device,
    commands: vk::CommandBuffer,
    (before, after): Dependency,
) {
    let memory = [vk::MemoryBarrier::default().src_access_mask(before.1).dst_access_mask(after.1)];
    let flags = vk::DependencyFlags::empty();
    // SAFETY: the caller's promise.
    unsafe {
        device.ash.cmd_pipeline_barrier(commands, before.0, after.0, flags, &memory, &[], &[])
    };
}

impl Recorder {
    /// The writes of any of our commands. As a source, the compute stage covers the reading of an
    /// indirect grid too, which comes before it.
    fn writers(&self) -> Scope {
        match self.computes {
            true => (
                Stage::COMPUTE_SHADER | Stage::TRANSFER,
                Access::SHADER_WRITE | Access::TRANSFER_WRITE,
            ),
            false => (Stage::TRANSFER, Access::TRANSFER_WRITE),
        }
    }

    /// The reads and writes of any of our commands, but for the reading of an indirect grid.
    fn users(&self) -> Scope {
        let (stages, writes) = self.writers();
        let reads = match self.computes {
            true => Access::SHADER_READ | Access::UNIFORM_READ,
            false => Access::empty(),
        };
        (stages, writes | reads | Access::TRANSFER_READ)
    }

    /// Notes that a barrier comes next, and gives its scopes.
    #[inline]
    pub(super) fn next_barrier(&mut self, barrier: Barrier) -> Dependency {
        self.bound.grids_are_visible = false;
        match barrier {
            Barrier::Commands => (self.writers(), self.users()),
            Barrier::ToHost => {
                (self.writers(), (Stage::HOST, Access::HOST_READ | Access::HOST_WRITE))
            }
            Barrier::FromHost => ((Stage::HOST, Access::HOST_WRITE), self.users()),
        }
    }
}

/// A command buffer that is being recorded.
pub(crate) struct Encoder<'a> {
    pub(super) commands: vk::CommandBuffer,
    pub(super) recorder: &'a mut Recorder,
}

impl Encoder<'_> {
    #[inline]
    pub(crate) fn barrier(&mut self, barrier: Barrier) {
        let dependency = self.recorder.next_barrier(barrier);
        self.order(dependency);
    }

    /// Extends the barriers so far to the reading of indirect grids. Naming that stage doubles the
    /// cost of a barrier on NVIDIA's driver, so it is done only where a grid is read.
    fn make_grids_visible(&mut self) {
        if !std::mem::replace(&mut self.recorder.bound.grids_are_visible, true) {
            let grids = (Stage::DRAW_INDIRECT, Access::INDIRECT_COMMAND_READ);
            self.order((self.recorder.writers(), grids));
        }
    }

    #[inline]
    fn order(&self, dependency: Dependency) {
        // SAFETY: the buffer is open, and the recorder names only stages that its queue family has.
        unsafe { write_barrier(&self.recorder.device, self.commands, dependency) };
    }

    /// The buffer, for commands that may bind anything.
    pub(crate) fn for_raw_commands(&mut self) -> (&ash::Device, vk::CommandBuffer) {
        self.make_grids_visible();
        self.recorder.bound.pipeline = vk::Pipeline::null();
        (&self.recorder.device.ash, self.commands)
    }

    /// Writes the time at which all earlier commands are done. A pool's first query resets it.
    ///
    /// # Safety
    ///
    /// The queue must compute and have timestamps. A pool's queries must be written in order, the
    /// first only when none is in use, and the pool must outlive the work.
    pub(crate) unsafe fn timestamp(&mut self, query: &Query) {
        let (ash, pool) = (&self.recorder.device.ash, query.pool.handle);
        // SAFETY: the buffer is open, and the caller's promise.
        unsafe {
            if query.index == 0 {
                ash.cmd_reset_query_pool(self.commands, pool, 0, QueryPool::SIZE);
            }
            ash.cmd_write_timestamp(self.commands, Stage::BOTTOM_OF_PIPE, pool, query.index);
        }
    }

    /// Writes a command. A failure writes nothing that runs.
    ///
    /// # Safety
    ///
    /// The operands must be this device's, be those that the action documents, meet Vulkan's
    /// rules for it, and outlive the work, as must a pipeline.
    #[inline(always)]
    pub(crate) unsafe fn encode(
        &mut self,
        action: &Action<'_>,
        operands: &[Operand<'_>],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match (action, operands) {
                (Action::Dispatch(call), _) => return self.dispatch(call, operands),
                (_, &[only]) => self.transfer(action, only, only),
                (_, &[from, to]) => self.transfer(action, from, to),
                _ => {}
            }
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn dispatch(&mut self, call: &DispatchCall<'_>, operands: &[Operand<'_>]) -> Result<()> {
        if call.groups.is_none() {
            self.make_grids_visible();
        }
        let Recorder { device, bound, descriptors, descriptor_pools, .. } = &mut *self.recorder;
        let (ash, commands, layout) = (&device.ash, self.commands, &call.pipeline.layout);

        if bound.pipeline != call.pipeline.handle {
            bound.pipeline = call.pipeline.handle;
            // SAFETY: the buffer is open, and the caller keeps the pipeline alive.
            unsafe { ash.cmd_bind_pipeline(commands, COMPUTE, bound.pipeline) };
        }
        // Comparing them with the last ones would cost as much as the driver's copy.
        if !call.push.is_empty() {
            let stage = vk::ShaderStageFlags::COMPUTE;
            // SAFETY: the bytes are exactly the layout's range.
            unsafe { ash.cmd_push_constants(commands, layout.handle, stage, 0, &call.push) };
        }

        descriptors.clear();
        descriptors::describe(&layout.kinds, operands, descriptors);
        for (set, index) in layout.sets.iter().zip(0..).filter(|(s, _)| !s.descriptors.is_empty()) {
            let data = descriptors[set.descriptors.clone()].as_ptr().cast();
            if let Some(api) = device.push_descriptor.as_ref().filter(|_| set.pushed) {
                // SAFETY: `data` holds the set's descriptors, laid out as its template expects.
                unsafe {
                    api.cmd_push_descriptor_set_with_template(
                        commands,
                        set.template,
                        layout.handle,
                        index,
                        data,
                    );
                }
            } else {
                let pooled = descriptor_pools.allocate(set.layout, set.descriptors.len() as u32)?;
                // SAFETY: as above, and the set is new, so nothing else uses it.
                unsafe {
                    ash.update_descriptor_set_with_template(pooled, set.template, data);
                    ash.cmd_bind_descriptor_sets(
                        commands,
                        COMPUTE,
                        layout.handle,
                        index,
                        &[pooled],
                        &[],
                    );
                }
            }
        }

        if let Some([x, y, z]) = call.groups {
            // SAFETY: all that the pipeline uses is bound, and the caller checked the grid.
            unsafe { ash.cmd_dispatch(commands, x, y, z) };
        } else if let Some(grid) = operands.last() {
            // SAFETY: as above; whoever asked for an indirect dispatch vouches for its grid.
            unsafe {
                ash.cmd_dispatch_indirect(commands, grid.resource.buffer().handle, grid.offset)
            };
        }
        Ok(())
    }

    /// With only one operand, it is both `from` and `to`.
    #[inline(never)]
    unsafe fn transfer(&mut self, action: &Action<'_>, from: Operand<'_>, to: Operand<'_>) {
        let (ash, commands) = (&self.recorder.device.ash, self.commands);
        let buffer = |operand: Operand<'_>| operand.resource.buffer().handle;
        // SAFETY: the buffer is open, the caller checked the operands, and images are in the
        // general layout from their first command on.
        unsafe {
            match *action {
                Action::Copy => {
                    let region = vk::BufferCopy {
                        src_offset: from.offset,
                        dst_offset: to.offset,
                        size: to.size,
                    };
                    ash.cmd_copy_buffer(commands, buffer(from), buffer(to), &[region]);
                }
                Action::Fill(word) => {
                    ash.cmd_fill_buffer(commands, buffer(to), to.offset, to.size, word)
                }
                Action::PrepareImage => {
                    self.change_layout(
                        to.resource.image().handle,
                        vk::ImageLayout::UNDEFINED,
                        GENERAL,
                    );
                }
                Action::ClearImage => {
                    let (image, zero) = (to.resource.image().handle, Default::default());
                    ash.cmd_clear_color_image(commands, image, GENERAL, &zero, &[WHOLE]);
                }
                Action::CopyToImage => {
                    let image = to.resource.image();
                    let region = [image.copy_region(from.offset)];
                    ash.cmd_copy_buffer_to_image(
                        commands,
                        buffer(from),
                        image.handle,
                        GENERAL,
                        &region,
                    );
                }
                Action::CopyFromImage => {
                    let image = from.resource.image();
                    let region = [image.copy_region(to.offset)];
                    ash.cmd_copy_image_to_buffer(
                        commands,
                        image.handle,
                        GENERAL,
                        buffer(to),
                        &region,
                    );
                }
                Action::Dispatch(_) | Action::Raw => {}
            }
        }
    }

    /// # Safety
    ///
    /// The image must be in the layout `from`, unless that is the undefined one.
    pub(super) unsafe fn change_layout(
        &self,
        image: vk::Image,
        from: vk::ImageLayout,
        to: vk::ImageLayout,
    ) {
        let (before, after) = (self.recorder.writers(), self.recorder.users());
        let change = [vk::ImageMemoryBarrier::default()
            .src_access_mask(before.1)
            .dst_access_mask(after.1)
            .old_layout(from)
            .new_layout(to)
            .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
            .image(image)
            .subresource_range(WHOLE)];
        let (ash, flags) = (&self.recorder.device.ash, vk::DependencyFlags::empty());
        // SAFETY: the buffer is open, and the caller's promise.
        unsafe {
            ash.cmd_pipeline_barrier(self.commands, before.0, after.0, flags, &[], &[], &change)
        };
    }
}
