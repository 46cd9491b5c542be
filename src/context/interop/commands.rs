//! The application's own Vulkan commands, in order with a context's work.

use std::fmt;

use ash::vk;
use bytemuck::Pod;

use crate::{
    context::{
        Buffer, Context, Image, capture,
        command::{Arg, Command},
    },
    error::Result,
    raw::Action,
};

/// The accesses of some raw commands, from [`Context::raw_commands`].
#[must_use = "nothing happens until `record`"]
pub struct RawCommands<'a> {
    context: &'a Context,
    args: Vec<Arg<'a>>,
}

impl Context {
    /// Starts some Vulkan commands of your own. Declare what they use, and vkrun puts barriers
    /// before and after them, and keeps it alive, as it does for a dispatch.
    ///
    /// ```
    /// # fn main() -> vkrun::Result<()> {
    /// let ctx = vkrun::Context::new()?;
    /// let x = ctx.zeros::<u32>(4)?;
    /// let range = x.raw_range()?;
    /// // SAFETY: the command is valid, and writes only `x`.
    /// unsafe {
    ///     ctx.raw_commands().writes(&x).record(|device, commands| {
    ///         device.cmd_fill_buffer(commands, range.buffer, range.offset, range.range, 7);
    ///     })?;
    /// }
    /// assert_eq!(x.to_vec()?, [7; 4]);
    /// # Ok(()) }
    /// ```
    pub fn raw_commands(&self) -> RawCommands<'_> {
        RawCommands { context: self, args: Vec::new() }
    }
}

impl<T: Pod> Buffer<T> {
    /// The `VkBuffer` behind this view, and the view's bytes in it. It is valid while any view of
    /// the buffer is, and must not be destroyed.
    ///
    /// # Errors
    /// If the buffer was made in a capture and memory runs out.
    pub fn raw_range(&self) -> Result<vk::DescriptorBufferInfo> {
        let buffer = self.resource()?.buffer().raw();
        // The sanitizer cannot see what other code writes through the handle.
        self.arg(true).note_written();
        Ok(vk::DescriptorBufferInfo {
            buffer,
            offset: self.offset_bytes(),
            range: self.size_bytes(),
        })
    }
}

impl<'a> RawCommands<'a> {
    /// Declares that the commands read a buffer.
    pub fn reads<T: Pod>(self, buffer: &'a Buffer<T>) -> Self {
        self.using(buffer.arg(false))
    }

    /// Declares that the commands write a buffer, and may read it too.
    pub fn writes<T: Pod>(self, buffer: &'a Buffer<T>) -> Self {
        self.using(buffer.arg(true))
    }

    /// Declares that the commands read an image, which is in the general layout.
    pub fn reads_image(self, image: &'a Image) -> Self {
        self.using(image.arg(false))
    }

    /// Declares that the commands write an image, and may read it too.
    pub fn writes_image(self, image: &'a Image) -> Self {
        self.using(image.arg(true))
    }

    fn using(mut self, arg: Arg<'a>) -> Self {
        self.args.extend((arg.size > 0).then_some(arg));
        self
    }

    /// Calls `write` with the device and an open command buffer.
    ///
    /// The context is locked meanwhile: `write` would deadlock if it used the context or its
    /// buffers, so get their handles first.
    ///
    /// # Safety
    /// The commands must be valid, and be compute or transfer commands. They may touch vkrun's
    /// resources only as declared, need barriers of their own between each other, and must leave
    /// images in the general layout and the command buffer open. The application's own objects
    /// must live until the work is done.
    ///
    /// # Errors
    /// If a resource is another context's, frozen or mapped, or this is a capture.
    #[track_caller]
    pub unsafe fn record(self, write: impl FnOnce(&ash::Device, vk::CommandBuffer)) -> Result<()> {
        let Self { context, args } = self;
        context.forbid_capture("record raw commands")?;
        let command = Command::transfer(&Action::Raw, &args);
        context.queue_observed(&command, |main| {
            let mut encoder = main.encoder()?;
            let (device, commands) = encoder.for_raw_commands();
            write(device, commands);
            let guard = context.adapter().message_queue().journal.add_raw_commands(encoder.id());
            main.keep(guard);
            Ok(())
        })?;
        capture::note_eager(&context.core, &command);
        context.adapter().deliver_messages()
    }
}

impl fmt::Debug for RawCommands<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawCommands").field("accesses", &self.args.len()).finish_non_exhaustive()
    }
}
