//! Images, samplers and texel buffers.

use std::{fmt, sync::Arc, time::Duration};

use bytemuck::Pod;

use super::{
    Buffer, Context,
    handle::{Arg, Handle, Sharing},
};
use crate::{
    device::{AddressMode, Extent, Format, SamplerConfig},
    error::{Bytes, ErrorKind, Result, ensure, error},
    plan::memory::Place,
    raw::{self, Action, Kind, Resource},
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

/// How kernels read sampled images. It works on all contexts of its adapter.
#[derive(Clone)]
pub struct Sampler {
    pub(super) handle: Arc<Handle>,
    pub(super) config: SamplerConfig,
}

/// A buffer's bytes as texels, for `imageBuffer` and `samplerBuffer`. See [`Buffer::texels`].
#[derive(Clone)]
pub struct TexelBuffer {
    pub(super) view: Arc<Handle>,
    pub(super) bytes: Buffer<u8>,
    pub(super) format: Format,
}

impl Context {
    /// A new image of zeros. In a graph, every replay zeroes it again.
    ///
    /// # Errors
    /// If a side is 0, a limit is passed, the device lacks the format, or memory runs out.
    pub fn image(&self, format: Format, extent: Extent) -> Result<Image> {
        check_extent(extent)?;
        let resource = self.core.allocate(|| self.adapter().buffers().image(format, extent))?;
        let size = extent.texels() * format.size_bytes() as u64;
        let image =
            Image { handle: Arc::new(Handle::of(&self.core, size, resource)), format, extent };
        // The image must be usable even if a graph that makes it is never replayed.
        let eager = self.eager();
        eager.submit(Action::PrepareImage, [image.arg(true)].into_iter())?;
        eager.submit(Action::ClearImage, [image.arg(true)].into_iter())?;
        if self.is_capturing() {
            self.submit(Action::ClearImage, [image.arg(true)].into_iter())?;
        }
        Ok(image)
    }

    /// A new sampler.
    ///
    /// # Errors
    /// If it has unnormalized coordinates and does not clamp, or the device has too many samplers.
    pub fn sampler(&self, config: SamplerConfig) -> Result<Sampler> {
        let clamps = |mode| matches!(mode, &AddressMode::ClampToEdge | &AddressMode::ClampToBorder);
        ensure!(
            !config.unnormalized || config.address_modes[..2].iter().all(clamps),
            InvalidArgument,
            "a sampler with unnormalized coordinates must clamp to the edge or to the border"
        );
        let make = || raw::Sampler::new(self.adapter().device(), config);
        let sampler = match make() {
            // Queued work may be all that holds the others.
            Err(error) if error.kind() == ErrorKind::LimitExceeded => {
                self.core.wait(Duration::MAX).and_then(|()| make())
            }
            outcome => outcome,
        }?;
        Ok(Sampler { handle: self.immutable(Kind::Sampler(sampler)), config })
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
    pub(crate) fn raw(&self) -> Result<&raw::Image> {
        Ok(self.handle.resource()?.image())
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
        self.handle.context()
    }

    /// Names it, for errors, validation messages and debuggers.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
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
    pub fn write<T: Pod>(&self, data: &[T]) -> Result<()> {
        self.check_bytes(0, size_of_val(data) as u64)?;
        self.copy_from_buffer(&self.context().upload(data)?)
    }

    /// Waits for the last write, and gives the bytes of every texel.
    ///
    /// # Errors
    /// If they are not a whole number of `T`, or during a capture.
    pub fn to_vec<T: Pod>(&self) -> Result<Vec<T>> {
        let context = self.context();
        context.forbid_capture("read back an image")?;
        let bytes =
            Buffer::<u8>::whole(Handle::buffer(&context.core, self.size_bytes(), Place::Device)?);
        let texels = bytes.cast::<T>()?;
        self.copy_to_buffer(&texels)?;
        texels.to_vec()
    }

    /// Replaces every texel with the bytes of `source`.
    ///
    /// # Errors
    /// If the sizes differ, `source` does not start at a whole texel, or it is another context's.
    pub fn copy_from_buffer<T: Pod>(&self, source: &Buffer<T>) -> Result<()> {
        self.check_bytes(source.offset_bytes(), source.size_bytes())?;
        self.context().submit(Action::CopyToImage, [source.arg(false), self.arg(true)].into_iter())
    }

    /// Copies every texel into `target`.
    ///
    /// # Errors
    /// As for [`copy_from_buffer`](Self::copy_from_buffer).
    pub fn copy_to_buffer<T: Pod>(&self, target: &Buffer<T>) -> Result<()> {
        self.check_bytes(target.offset_bytes(), target.size_bytes())?;
        self.context()
            .submit(Action::CopyFromImage, [self.arg(false), target.arg(true)].into_iter())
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

impl<T: Pod> Buffer<T> {
    /// A view of its bytes as texels.
    ///
    /// # Errors
    /// If it is empty, is not whole texels, is misaligned or too long for the device, or the
    /// device lacks the format.
    pub fn texels(&self, format: Format) -> Result<TexelBuffer> {
        let (context, offset, size) = (self.context(), self.offset_bytes(), self.size_bytes());
        let limits = context.physical_device().limits();
        let (each, alignment) =
            (format.size_bytes() as u64, limits.min_texel_buffer_offset_alignment);
        if size == 0 || !size.is_multiple_of(each) {
            return Err(error!(
                InvalidArgument,
                "{} are not one or more texels of {format}",
                Bytes(size)
            ));
        }
        ensure!(
            offset.is_multiple_of(alignment),
            InvalidArgument,
            "the texels start at byte {offset}, but the device needs a multiple of {alignment} \
             (minTexelBufferOffsetAlignment)"
        );
        ensure!(
            size / each <= limits.max_texel_buffer_elements.into(),
            LimitExceeded,
            "the buffer has {} texels, but the device allows at most {} (maxTexelBufferElements)",
            size / each,
            limits.max_texel_buffer_elements
        );
        let view = raw::BufferView::new(self.resource()?, offset..offset + size, format)?;
        Ok(TexelBuffer { view: context.immutable(Kind::Texels(view)), bytes: self.cast()?, format })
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

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sampler").field(&self.config).finish()
    }
}

impl fmt::Debug for TexelBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TexelBuffer")
            .field("bytes", &self.bytes)
            .field("format", &self.format)
            .finish()
    }
}
