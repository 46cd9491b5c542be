//! The first contents of a script's buffers.

use std::path::Path;

use vkrun::{Extent, Result, Scalar, ScalarType};

use super::{
    MAX_TEXT_MIB,
    lexer::{Lexer, number},
    script::{Buffer, InitialData},
    types::{DataType, bits},
};
use crate::{
    data::{DataFile, as_f64, zeroed},
    error::{At, invalid, require},
    files,
};

/// The most that a script's buffers may hold together.
const MAX_GIB: usize = 1;

/// The bytes that a script may still allocate.
pub struct ByteBudget(pub usize);

impl ByteBudget {
    pub const FULL: Self = Self(MAX_GIB << 30);

    pub fn take(&mut self, bytes: usize) -> Result<usize> {
        require!(bytes <= self.0, "a script's buffers may hold at most {MAX_GIB} GiB together");
        self.0 -= bytes;
        Ok(bytes)
    }
}

/// The buffer's bytes, and its size as an image.
pub fn load(
    buffer: &Buffer,
    folder: &Path,
    budget: &mut ByteBudget,
) -> Result<(Vec<u8>, Option<Extent>)> {
    let ty = &buffer.ty;
    let size = budget.take(buffer.elements.saturating_mul(ty.stride()))?;
    let bytes = match &buffer.contents {
        InitialData::Unsized => Vec::new(),
        InitialData::Data(data) => pack(buffer, data.iter().copied().map(Ok))?,
        &InitialData::Fill(bits) => pack(buffer, std::iter::repeat(Ok(bits)))?,
        &InitialData::Series { start, step } => pack(buffer, series(start, step, ty.scalar)?)?,
        InitialData::TextFile(name) => {
            let text = files::read_text(&folder.join(name), MAX_TEXT_MIB)?;
            let mut words = Lexer::new(&text);
            let mut numbers = std::iter::from_fn(|| words.next_anywhere())
                .map(|word| bits(number(word)?, ty.scalar));
            let bytes = pack(buffer, numbers.by_ref()).at(name.display())?;
            require!(numbers.next().is_none(), "{}: it has more numbers than SIZE", name.display());
            bytes
        }
        InitialData::BinaryFile(name) => read_exactly(&folder.join(name), size)?,
        InitialData::PngFile(name) => {
            let (bytes, extent) = read_png(name, folder, ty, budget)?;
            return Ok((bytes, Some(extent)));
        }
    };
    Ok((bytes, buffer.extent))
}

fn pack(buffer: &Buffer, mut numbers: impl Iterator<Item = Result<u64>>) -> Result<Vec<u8>> {
    let ty = &buffer.ty;
    let (count, size) = (buffer.elements * ty.numbers(), ty.scalar.size_bytes());
    let mut bytes = zeroed(buffer.elements * ty.stride())?;
    for index in 0..count {
        let bits =
            numbers.next().ok_or_else(|| invalid!("it has {index} numbers of {count}"))??;
        bytes[ty.offset_of(index)..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }
    Ok(bytes)
}

/// Floats add up in double precision, and integers wrap around.
fn series(
    start: Scalar,
    step: Scalar,
    ty: ScalarType,
) -> Result<impl Iterator<Item = Result<u64>>> {
    let (mut float, float_step) = (as_f64(start), as_f64(step));
    let (mut integer, integer_step) = (bits(start, ty)?, bits(step, ty)?);
    Ok(std::iter::repeat_with(move || {
        let next = if ty.is_float() { Scalar::Float(float).to_bits(ty) } else { Ok(integer) };
        (float, integer) = (float + float_step, integer.wrapping_add(integer_step));
        next
    }))
}

fn read_exactly(path: &Path, size: usize) -> Result<Vec<u8>> {
    let bytes = files::read_at_most(path, size as u64)?.filter(|bytes| bytes.len() == size);
    bytes.ok_or_else(|| invalid!("`{}` does not have the {size} bytes of SIZE", path.display()))
}

/// Grey and opaque images are widened to four channels where the format has four.
fn read_png(
    name: &Path,
    folder: &Path,
    ty: &DataType,
    budget: &mut ByteBudget,
) -> Result<(Vec<u8>, Extent)> {
    let (name, not_png) = (name.to_string_lossy(), || invalid!("it is not a `.png` file"));
    let image = DataFile::parse(&name, folder)?.ok_or_else(not_png)?.load()?;
    let &[height, width, channels] = image.shape() else { return Err(not_png()) };
    let picks: &[usize] = match (channels, ty.numbers()) {
        (1 | 2, 4) => &[0, 0, 0, 1],
        (3 | 4, 4) => &[0, 1, 2, 3],
        (1, 1) | (2, 2) => &[0, 1][..channels],
        _ => &[],
    };
    require!(
        !picks.is_empty() && image.ty() == ty.scalar && ty.format.starts_with('R'),
        "`{name}` has {channels} channels of {}, which is not {}",
        image.ty(),
        ty.format
    );
    budget.take(height * width * ty.stride())?;
    let (size, mut bytes) = (ty.scalar.size_bytes(), Vec::new());
    for pixel in image.bytes().chunks_exact(channels * size) {
        for &channel in picks {
            bytes.extend(pixel.chunks(size).nth(channel).unwrap_or(&[0xff; 2][..size]));
        }
    }
    Ok((bytes, Extent::d2(width as u32, height as u32)))
}
