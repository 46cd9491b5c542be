//! Images.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use vkrun::Extent;

use crate::arguments::{array, invalid, output, required, text};
use crate::growing::{self, Growing};
use crate::status::{Status, answer, call, create, destroy};
use crate::{buffer::Buffer, context::Context};

/// An image that kernels can sample, read and write, as far as its format allows. It belongs to the
/// context that made it. As bytes, its texels lie row by row with no gaps.
#[derive(Debug)]
pub struct Image(pub(crate) vkrun::Image);

/// What an image is to be.
#[repr(C)]
#[derive(Debug)]
pub struct ImageConfig {
    pub struct_size: usize,
    /// As GLSL or Vulkan names it: "rgba8", "r32f", "R16G16_SFLOAT".
    pub format: *const c_char,
    pub width: u32,
    /// 0 for an image of one dimension.
    pub height: u32,
    /// 0 for an image of one or two dimensions.
    pub depth: u32,
    /// 0 for an image that is no array.
    pub layers: u32,
}

// SAFETY: it is `repr(C)`, and holds numbers and a raw pointer.
unsafe impl Growing for ImageConfig {}

/// Makes an image of zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_image_create(
    context: Option<&Context>,
    config: *const ImageConfig,
    out: Option<&mut MaybeUninit<*mut Image>>,
) -> Status {
    create(out, || {
        // SAFETY: the header's rules.
        let ImageConfig { format, width, height, depth, layers, .. } =
            unsafe { growing::read(config, "config")? };
        let extent = match (height, depth) {
            (0, 0) => Extent::d1(width),
            (_, 0) => Extent::d2(width, height),
            _ => Extent::d3(width, height, depth),
        };
        let extent = if layers == 0 { extent } else { extent.layers(layers) };
        // SAFETY: the header's rules.
        let format = unsafe { text(format, "format")? }.parse()?;
        required(context, "context")?.0.image(format, extent).map(Image)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_image_destroy(image: Option<Box<Image>>) {
    destroy(image);
}

/// The bytes of all its texels.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_image_size_bytes(
    image: Option<&Image>,
    out: Option<&mut MaybeUninit<u64>>,
) -> Status {
    answer(out, || Ok(required(image, "image")?.0.size_bytes()))
}

/// Queues a write of all its texels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_image_write(
    image: Option<&Image>,
    data: *const c_void,
    size_bytes: usize,
) -> Status {
    call(|| {
        // SAFETY: the header's rules.
        required(image, "image")?.0.write::<u8>(unsafe { array(data.cast(), size_bytes, "data")? })
    })
}

/// Waits for the image's last writer, and reads all its texels into `data`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_image_read(
    image: Option<&Image>,
    data: *mut c_void,
    size_bytes: usize,
) -> Status {
    call(|| {
        let Image(image) = required(image, "image")?;
        let size = image.size_bytes();
        if size != size_bytes as u64 {
            return Err(invalid(format!(
                "the image has {size} bytes, and `data` has {size_bytes}"
            )));
        }
        // SAFETY: the header's rules.
        unsafe { output(data.cast(), size_bytes, "data")? }.copy_from_slice(&image.to_vec()?);
        Ok(())
    })
}

/// Queues a copy of all its texels from a buffer of their size.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_image_copy_from_buffer(
    image: Option<&Image>,
    buffer: Option<&Buffer>,
) -> Status {
    call(|| required(image, "image")?.0.copy_from_buffer(&required(buffer, "buffer")?.0))
}

/// Queues a copy of all its texels to a buffer of their size.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_image_copy_to_buffer(
    image: Option<&Image>,
    buffer: Option<&Buffer>,
) -> Status {
    call(|| required(image, "image")?.0.copy_to_buffer(&required(buffer, "buffer")?.0))
}
