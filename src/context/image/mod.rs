//! Images, samplers and texel buffers.

mod sampler;
mod texels;

use std::{fmt, sync::Arc};

use bytemuck::Pod;
pub use sampler::Sampler;
pub(super) use sampler::check_sampling;
pub use texels::TexelBuffer;

use super::{
    Buffer, Context,
    command::{Arg, Command},
    handle::{Handle, Sharing},
};
use crate::{
    device::{Extent, Format},
    error::{Bytes, Result, ensure},
    plan::memory::MemoryDomain,
    raw::{Action, Kind, Resource},
};

/// Texels that kernels store to or sample. It belongs to the context that made it, and its uses
/// are ordered as a buffer's are. Clones are the same image.
///
/// Host data is tightly packed: row after row, then slice after slice or layer after layer.
#[derive(Clone)]
pub struct Image {
    pub(super) handle: Arc<Handle>,
    pub(super) format: Format,
    pub(super) extent: Extent,
}

impl Context {
    /// A new image of zeros. In a graph, every replay zeroes it again.
    ///
    /// # Errors
    /// If a side is 0, a limit is passed, the device lacks the format, or memory runs out.
    #[track_caller]
    pub fn image(&self, format: Format, extent: Extent) -> Result<Image> {
        check_extent(extent)?;
        let resource = self.core.allocate(|| self.adapter().buffers().image(format, extent))?;
        let size = extent.texels() * format.size_bytes() as u64;
        let image =
            Image { handle: Arc::new(Handle::of(&self.core, size, resource)), format, extent };
        // The image must be usable even if a graph that makes it is never replayed.
        let whole = [image.arg(true)];
        let clear = Command::transfer(&Action::ClearImage, &whole);
        self.queue_now(&Command::transfer(&Action::PrepareImage, &whole))?;
        self.queue_now(&clear)?;
        if self.is_capturing() {
            self.submit(&clear)?;
        }
        Ok(image)
    }

    fn immutable(&self, kind: Kind) -> Arc<Handle> {
        let mut handle = Handle::of(&self.core, 1, Resource::new(kind));
        handle.sharing = Sharing::Frozen;
        Arc::new(handle)
    }
}

pub(super) fn check_extent(extent: Extent) -> Result<()> {
    ensure!(extent.texels() > 0, InvalidArgument, "an image cannot be {extent}, with no texels");
    ensure!(
        extent.dimensions() < 3 || !extent.is_arrayed(),
        InvalidArgument,
        "a 3D image cannot have layers"
    );
    Ok(())
}

impl Image {
    pub(super) fn arg(&self, write: bool) -> Arg<'_> {
        Arg::whole(&self.handle, write)
    }

    #[cfg(feature = "window")]
    pub(crate) fn resource(&self) -> Result<&Arc<Resource>> {
        self.handle.resource()
    }

    /// The format of its texels.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Its shape.
    pub fn extent(&self) -> Extent {
        self.extent
    }

    /// The size of its texels, tightly packed.
    pub fn size_bytes(&self) -> u64 {
        self.handle.size
    }

    /// The context that its methods use; see [`Buffer::context`].
    pub fn context(&self) -> Context {
        Context::of(&self.handle)
    }

    /// Names it, as [`Buffer::named`] does a buffer.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.handle.rename(name);
        self
    }

    /// Its name, if it has one.
    pub fn name(&self) -> Option<String> {
        self.handle.name.lock().clone()
    }

    /// Replaces every texel with the bytes of `data`.
    ///
    /// # Errors
    /// If the sizes differ, or during a capture.
    #[track_caller]
    pub fn write<T: Pod>(&self, data: &[T]) -> Result<()> {
        self.check_bytes(0, size_of_val(data) as u64)?;
        self.copy_from_buffer(&self.context().upload(data)?)
    }

    /// Waits for the last write, and gives the bytes of every texel.
    ///
    /// # Errors
    /// If they are not a whole number of `T`, or during a capture.
    #[track_caller]
    pub fn to_vec<T: Pod>(&self) -> Result<Vec<T>> {
        let context = self.context();
        context.forbid_capture("read back an image")?;
        let bytes = Buffer::<u8>::whole(Handle::buffer(
            &context.core,
            self.size_bytes(),
            MemoryDomain::Device,
        )?);
        let texels = bytes.cast::<T>()?;
        self.copy_to_buffer(&texels)?;
        texels.to_vec()
    }

    /// Replaces every texel with the bytes of `source`.
    ///
    /// # Errors
    /// If the sizes differ, `source` does not start at a whole texel, or it is another context's.
    #[track_caller]
    pub fn copy_from_buffer<T: Pod>(&self, source: &Buffer<T>) -> Result<()> {
        self.check_bytes(source.offset_bytes(), source.size_bytes())?;
        let ends = [source.arg(false), self.arg(true)];
        self.context().submit(&Command::transfer(&Action::CopyToImage, &ends))
    }

    /// Copies every texel into `target`.
    ///
    /// # Errors
    /// As for [`copy_from_buffer`](Self::copy_from_buffer).
    #[track_caller]
    pub fn copy_to_buffer<T: Pod>(&self, target: &Buffer<T>) -> Result<()> {
        self.check_bytes(target.offset_bytes(), target.size_bytes())?;
        let ends = [self.arg(false), target.arg(true)];
        self.context().submit(&Command::transfer(&Action::CopyFromImage, &ends))
    }

    fn check_bytes(&self, offset: u64, size: u64) -> Result<()> {
        let Self { format, extent, .. } = self;
        ensure!(
            size == self.size_bytes(),
            InvalidArgument,
            "an image of {extent} in {format} takes {}, but the data has {}",
            Bytes(self.size_bytes()),
            Bytes(size)
        );
        ensure!(
            offset.is_multiple_of(format.size_bytes() as u64),
            InvalidArgument,
            "the buffer starts at byte {offset}, but {format} needs a multiple of {}",
            format.size_bytes()
        );
        Ok(())
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image")
            .field("name", &*self.handle.name.lock())
            .field("format", &self.format)
            .field("extent", &self.extent)
            .finish()
    }
}
