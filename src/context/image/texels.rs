//! A buffer, seen as texels.

use std::{fmt, sync::Arc};

use bytemuck::Pod;

use crate::{
    context::{Buffer, handle::Handle},
    device::Format,
    error::{Bytes, Result, ensure},
    raw::{self, Kind},
};

/// A buffer's bytes as texels, for `imageBuffer` and `samplerBuffer`. See [`Buffer::texels`].
#[derive(Clone)]
pub struct TexelBuffer {
    pub(in crate::context) view: Arc<Handle>,
    pub(in crate::context) bytes: Buffer<u8>,
    pub(in crate::context) format: Format,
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
        ensure!(
            size > 0 && size.is_multiple_of(each),
            InvalidArgument,
            "{} are not one or more texels of {format}",
            Bytes(size)
        );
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

impl fmt::Debug for TexelBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TexelBuffer")
            .field("bytes", &self.bytes)
            .field("format", &self.format)
            .finish()
    }
}
