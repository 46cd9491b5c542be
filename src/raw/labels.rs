//! Marks in a command buffer for debuggers: labels and checkpoints.

use std::{ffi::c_void, ptr, sync::Arc};

use ash::vk::{self, Handle};

use super::{Encoder, Pipeline, Recorder, c_string};

impl Encoder<'_> {
    /// The command buffer's handle, as the validation layer prints it.
    pub(crate) fn id(&self) -> u64 {
        self.commands.as_raw()
    }

    /// Ends and begins labels until exactly these are open, outermost first.
    pub(crate) fn set_labels(&mut self, names: &[Arc<str>]) {
        self.recorder.end_labels_beyond(names);
        let Recorder { device, labels, .. } = &mut *self.recorder;
        let Some(debug_utils) = &device.debug_utils else { return };
        for name in &names[labels.len()..] {
            let text = c_string(name);
            let label = vk::DebugUtilsLabelEXT::default().label_name(&text);
            // SAFETY: the buffer is open.
            unsafe { debug_utils.cmd_begin_debug_utils_label(self.commands, &label) };
            labels.push(name.clone());
        }
    }

    /// Sets a checkpoint before a dispatch, on drivers that can report which checkpoints a lost
    /// device reached.
    pub(crate) fn checkpoint(&mut self, pipeline: &Pipeline) {
        if let Some(checkpoints) = &self.recorder.device.checkpoints {
            // SAFETY: the buffer is open, and the driver only hands the marker back.
            unsafe { checkpoints.cmd_set_checkpoint(self.commands, pipeline.marker()) };
        }
    }
}

impl Recorder {
    /// Ends the open labels, except for the prefix that they have in common with `names`. Each
    /// command buffer must end its own labels, because command buffers of several contexts
    /// alternate on a queue.
    pub(crate) fn end_labels_beyond(&mut self, names: &[Arc<str>]) {
        self.catch_up();
        let kept = self.labels.iter().zip(names).take_while(|(a, b)| Arc::ptr_eq(a, b)).count();
        let open = self.open_buffer().zip(self.device.debug_utils.as_ref());
        for _ in self.labels.drain(kept..) {
            if let Some((commands, debug_utils)) = open {
                // SAFETY: the buffer is open, and this label was begun in it.
                unsafe { debug_utils.cmd_end_debug_utils_label(commands) };
            }
        }
    }
}

impl Pipeline {
    pub(super) fn marker(&self) -> *const c_void {
        ptr::from_ref(self).cast()
    }
}
