//! PNG files, as arrays of shape (height, width, channels).

use std::io::{self, BufRead, Seek, SeekFrom, Write};

use png::{BitDepth, ColorType, Decoder, Encoder, Transformations};
use vkrun::{Result, ScalarType};

use super::{
    Array, Interpretation,
    array::{as_f64, read_error},
};
use crate::job::error::{invalid, require};

/// No data deflates further than this.
const MAX_COMPRESSION: u64 = 1032;

pub(super) fn read(mut reader: impl BufRead + Seek) -> Result<Array> {
    let file_size = reader.seek(SeekFrom::End(0)).map_err(read_error)?;
    reader.rewind().map_err(read_error)?;
    let malformed = |cause| invalid!("it is not a valid PNG file: {cause}");
    let mut decoder = Decoder::new(reader);
    decoder.set_transformations(Transformations::EXPAND);
    let mut image = decoder.read_info().map_err(malformed)?;

    let (width, height) = image.info().size();
    let bits = u128::from(width) * u128::from(height) * image.info().bits_per_pixel() as u128;
    require!(
        bits / 8 <= u128::from(file_size) * u128::from(MAX_COMPRESSION),
        "it is cut short: {file_size} bytes cannot hold {width}×{height} pixels"
    );
    let (color, depth) = image.output_color_type();
    let ty = if depth == BitDepth::Sixteen { ScalarType::U16 } else { ScalarType::U8 };
    let mut array = Array::zeros(ty, vec![height as usize, width as usize, color.samples()])?;
    image.next_frame(array.bytes_mut()).map_err(malformed)?;
    // PNG is big-endian.
    array.bytes_mut().chunks_exact_mut(ty.size_bytes()).for_each(<[u8]>::reverse);
    Ok(array.with_interpretation(Interpretation::Pixels))
}

/// `u8` and `u16` are written as they are. Floats from 0 to 1 become 8 bits.
pub(super) fn write(array: &Array, out: impl Write) -> io::Result<()> {
    let refuse = |why: String| Err(io::Error::other(why));
    let (height, width, color) = match *array.shape() {
        [height, width] | [height, width, 1] => (height, width, ColorType::Grayscale),
        [height, width, 2] => (height, width, ColorType::GrayscaleAlpha),
        [height, width, 3] => (height, width, ColorType::Rgb),
        [height, width, 4] => (height, width, ColorType::Rgba),
        ref shape => {
            return refuse(format!(
                "a PNG needs the shape HEIGHTxWIDTH or HEIGHTxWIDTHxCHANNELS, with up to 4 \
                 channels, and the data has the shape {shape:?}"
            ));
        }
    };
    let indices = 0..array.len();
    let (depth, samples): (_, Vec<u8>) = match array.ty() {
        ScalarType::U8 => (BitDepth::Eight, array.bytes().to_vec()),
        ScalarType::U16 => (
            BitDepth::Sixteen,
            indices.flat_map(|i| (array.bits(i) as u16).to_be_bytes()).collect(),
        ),
        ty if ty.is_float() => (
            BitDepth::Eight,
            indices.map(|i| (as_f64(array.get(i)) * 255.0).round() as u8).collect(),
        ),
        ty => {
            return refuse(format!(
                "a PNG holds u8, u16 or floats, and the data is {ty}; add --convert to save u8"
            ));
        }
    };
    let side = |length| u32::try_from(length).map_err(io::Error::other);
    let mut encoder = Encoder::new(out, side(width)?, side(height)?);
    encoder.set_color(color);
    encoder.set_depth(depth);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&samples)?;
    Ok(writer.finish()?)
}
