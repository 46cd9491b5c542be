//! Dispatches as plain handles and bytes, which any thread can write into their command buffer.

use ash::vk;

use super::{
    Device, DispatchCall, Operand,
    descriptors::{self, Descriptor},
    encoder::{self, COMPUTE, Dependency},
};

struct Entry {
    barrier: Option<Dependency>,
    /// Null if the command buffer has it bound already.
    pipeline: vk::Pipeline,
    layout: vk::PipelineLayout,
    /// The number and the template of the one descriptor set, if the kernel has any.
    set: Option<(u32, vk::DescriptorUpdateTemplate)>,
    groups: [u32; 3],
    /// How much of the list's `push_bytes` and `descriptors` is this entry's.
    push_len: u32,
    descriptor_count: u32,
}

/// Consecutive dispatches of one command buffer. Its vectors are kept when it is recorded, so that
/// the steady state allocates nothing.
#[derive(Default)]
pub(super) struct DispatchList {
    commands: vk::CommandBuffer,
    entries: Vec<Entry>,
    push_bytes: Vec<u8>,
    descriptors: Vec<Descriptor>,
}

/// A dispatch with a direct grid, whose descriptors are all pushed.
pub(super) struct ListedDispatch<'a> {
    pub commands: vk::CommandBuffer,
    /// The barrier that comes before it.
    pub barrier: Option<Dependency>,
    pub binds_pipeline: bool,
    pub call: &'a DispatchCall<'a>,
    pub groups: [u32; 3],
    pub operands: &'a [Operand<'a>],
}

impl DispatchList {
    /// With room for so many dispatches of the usual size.
    pub(super) fn with_capacity(dispatches: usize) -> Self {
        const PUSH_BYTES: usize = 128;
        const DESCRIPTORS: usize = 8;
        Self {
            commands: vk::CommandBuffer::null(),
            entries: Vec::with_capacity(dispatches),
            push_bytes: Vec::with_capacity(dispatches * PUSH_BYTES),
            descriptors: Vec::with_capacity(dispatches * DESCRIPTORS),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, dispatch: ListedDispatch<'_>) {
        let ListedDispatch { commands, barrier, binds_pipeline, call, groups, operands } = dispatch;
        let layout = &call.pipeline.layout;
        self.commands = commands;
        self.push_bytes.extend_from_slice(&call.push);
        descriptors::describe(&layout.kinds, operands, &mut self.descriptors);
        self.entries.push(Entry {
            barrier,
            pipeline: if binds_pipeline { call.pipeline.handle } else { vk::Pipeline::null() },
            layout: layout.handle,
            set: layout.pushed_set,
            groups,
            push_len: call.push.len() as u32,
            descriptor_count: layout.kinds.len() as u32,
        });
    }

    /// Writes the dispatches into their command buffer, and empties the list.
    ///
    /// # Safety
    ///
    /// The buffer must be open, with all earlier commands written, and no other thread may use it
    /// or its pool meanwhile. The dispatches must be valid, and all that they use must be alive.
    pub(super) unsafe fn record(&mut self, device: &Device) {
        let (ash, commands) = (&device.ash, self.commands);
        let (mut push_bytes, mut descriptors) = (&self.push_bytes[..], &self.descriptors[..]);
        for entry in &self.entries {
            let (push, data);
            (push, push_bytes) = push_bytes.split_at(entry.push_len as usize);
            (data, descriptors) = descriptors.split_at(entry.descriptor_count as usize);
            // SAFETY: the caller's promise. The bytes are exactly the layout's range, and `data`
            // holds the set's descriptors as its template expects them.
            unsafe {
                if let Some(barrier) = entry.barrier {
                    encoder::write_barrier(device, commands, barrier);
                }
                if entry.pipeline != vk::Pipeline::null() {
                    ash.cmd_bind_pipeline(commands, COMPUTE, entry.pipeline);
                }
                if !push.is_empty() {
                    let stage = vk::ShaderStageFlags::COMPUTE;
                    ash.cmd_push_constants(commands, entry.layout, stage, 0, push);
                }
                if let (Some((set, template)), Some(api)) = (entry.set, &device.push_descriptor) {
                    let (layout, data) = (entry.layout, data.as_ptr().cast());
                    api.cmd_push_descriptor_set_with_template(
                        commands, template, layout, set, data,
                    );
                }
                let [x, y, z] = entry.groups;
                ash.cmd_dispatch(commands, x, y, z);
            }
        }
        self.entries.clear();
        self.push_bytes.clear();
        self.descriptors.clear();
    }
}
