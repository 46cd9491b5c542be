//! Arrays as the texels of images and texel buffers.

use std::borrow::Cow;

use vkrun::{Format, Result, Scalar, ScalarType, ScalarType::*};

use super::{
    Array, Interpretation,
    array::{as_f64, full_scale},
};
use crate::job::error::{At, invalid, require};

/// How a format's texels look as an array.
struct Storage {
    ty: ScalarType,
    channels: usize,
    /// Whether the integers' range stands for 0 to 1, or -1 to 1.
    is_normalized: bool,
}

impl Storage {
    fn of(format: Format) -> Result<Self> {
        let name = format.to_string();
        require!(!name.starts_with("bgra"), "data is in RGBA order, so {name} is not supported");
        if matches!(format, Format::Rgb10a2Unorm | Format::Rgb10a2Uint | Format::Rg11b10Float) {
            return Ok(Self { ty: U32, channels: 1, is_normalized: false });
        }
        let is_float = name.ends_with("float");
        let is_signed = name.ends_with("snorm") || name.ends_with("sint");
        let letter = if is_float {
            'f'
        } else if is_signed {
            'i'
        } else {
            'u'
        };
        Ok(Self {
            ty: format!("{letter}{}", 8 * format.size_bytes() / format.channels()).parse()?,
            channels: format.channels(),
            is_normalized: !is_float && format.scalar_type().is_float(),
        })
    }
}

/// Splits an array's shape into the axes of an image, slowest first, and the channels of a texel.
/// `axes` names the ones that the image has.
pub fn split_shape(array: &Array, axes: &[&str]) -> Result<(Vec<usize>, usize)> {
    let mut shape = array.shape().to_vec();
    if array.interpretation() == Interpretation::Pixels {
        // A picture is also one layer or slice, and a picture of one row is also a line.
        while shape.len() <= axes.len() {
            shape.insert(0, 1);
        }
        if shape.len() == axes.len() + 2 && shape[0] == 1 {
            shape.remove(0);
        }
    }
    match shape.split_at_checked(axes.len()) {
        Some((lengths, [])) => Ok((lengths.to_vec(), 1)),
        Some((lengths, &[channels @ 1..=4])) => Ok((lengths.to_vec(), channels)),
        _ => Err(invalid!(
            "the image needs the shape {0} or {0}xCHANNELS, and the data has the shape {1:?}; \
             --shape gives it another",
            axes.join("x"),
            array.shape()
        )),
    }
}

/// The format that holds such data best, for a shader that reads it as `sampled`.
pub fn natural_format(ty: ScalarType, channels: usize, sampled: ScalarType) -> Result<Format> {
    let channels = match channels {
        1 => "r",
        2 => "rg",
        _ => "rgba",
    };
    let channel = match (sampled, ty) {
        (F32, U8) => "8unorm",
        (F32, U16) => "16unorm",
        (F32, I8) => "8snorm",
        (F32, I16) => "16snorm",
        (F32, F16) | (F16, _) => "16float",
        (U32, U8) => "8uint",
        (U32, U16) => "16uint",
        (U32, _) => "32uint",
        (I32, I8) => "8sint",
        (I32, I16) => "16sint",
        (I32, _) => "32sint",
        (U64, _) => "64uint",
        (I64, _) => "64sint",
        _ => "32float",
    };
    format!("{channels}{channel}").parse()
}

/// The array as `format` stores it. Pixels adapt freely; other numbers change type on `convert`.
///
/// `channels` is how many the array has, or None for a flat array that is to be taken as it is.
pub fn fit_to_format(
    array: &Array,
    channels: Option<usize>,
    format: Format,
    convert: bool,
) -> Result<Cow<'_, Array>> {
    let storage = Storage::of(format)?;
    let mut array = Cow::Borrowed(array);
    let is_picture = array.interpretation() == Interpretation::Pixels;
    if array.ty() != storage.ty {
        require!(
            convert || is_picture || array.ty() == Bool,
            "the data is {}, but {format} holds {}; add --convert to convert it",
            array.ty(),
            storage.ty
        );
        let is_scaled = storage.is_normalized && (is_picture || array.ty().is_float());
        let converted =
            if is_scaled { normalize(&array, storage.ty) } else { array.convert(storage.ty) };
        array = Cow::Owned(converted?);
    }
    let wanted = storage.channels;
    match channels {
        Some(found) if found == wanted => Ok(array),
        Some(found) if wanted == 4 && (found == 3 || is_picture) => {
            expand_to_rgba(&array, found, &storage).map(Cow::Owned)
        }
        Some(found) => Err(invalid!(
            "{format} has {wanted} values for each texel, and the data, of shape {:?}, has {found}",
            array.shape()
        )),
        None if array.len().is_multiple_of(wanted) => Ok(array),
        None => Err(invalid!("{} values are no whole number of {format} texels", array.len())),
    }
}

/// The integer that stands for 1.
fn unit(ty: ScalarType) -> u64 {
    full_scale(ty) >> u32::from(ty.is_signed_integer())
}

fn normalize(array: &Array, ty: ScalarType) -> Result<Array> {
    let from = if array.ty().is_float() { 1.0 } else { unit(array.ty()) as f64 };
    let range = if ty.is_signed_integer() { -1.0..=1.0 } else { 0.0..=1.0 };
    Array::from_bits(ty, array.shape().to_vec(), |index| {
        let value = as_f64(array.get(index)) / from;
        require!(range.contains(&value), "element {index} is {value}, outside {range:?}");
        Scalar::Int((value * unit(ty) as f64).round() as i128).to_bits(ty)
    })
    .at("cannot convert the data")
}

/// Grey goes to every colour, and a missing alpha is opaque.
fn expand_to_rgba(array: &Array, channels: usize, storage: &Storage) -> Result<Array> {
    let ty = storage.ty;
    let is_full = storage.is_normalized
        || (array.interpretation() == Interpretation::Pixels && !ty.is_float());
    let opaque = if is_full { unit(ty) } else { Scalar::Int(1).to_bits(ty)? };
    let mut shape = array.shape().to_vec();
    shape.pop();
    shape.push(4);
    Array::from_bits(ty, shape, |index| {
        let first = index / 4 * channels;
        Ok(match (channels, index % 4) {
            (1 | 3, 3) => opaque,
            (2, 3) => array.bits(first + 1),
            (3, channel) => array.bits(first + channel),
            _ => array.bits(first),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::data::source::tests::load;

    fn fitted(array: &Array, channels: usize, format: Format, convert: bool) -> String {
        let result = fit_to_format(array, Some(channels), format, convert);
        result.map_or_else(|error| error.to_string(), |array| array.to_string())
    }

    #[test]
    fn pictures_adapt_to_the_format() {
        let picture = |values| load(values).with_interpretation(Interpretation::Pixels);
        let (rgb, grey_alpha) = (picture("list:u8:0,51,255"), picture("list:u16:65535,257"));
        assert_eq!(fitted(&rgb, 3, Format::Rgba8Unorm, false), "[0, 51, 255, 255]");
        assert_eq!(fitted(&rgb, 3, Format::Rgba32Float, false), "[0.0, 0.2, 1.0, 1.0]");
        assert_eq!(fitted(&rgb, 3, Format::Rgba16Unorm, false), "[0, 13107, 65535, 65535]");
        assert_eq!(fitted(&grey_alpha, 2, Format::Rgba8Srgb, false), "[255, 255, 255, 1]");
        assert!(fitted(&rgb, 3, Format::R8Unorm, false).starts_with("r8unorm has 1 values"));
    }

    #[test]
    fn numbers_change_type_only_when_asked() {
        let floats = load("list:f32:-1,0.5");
        assert_eq!(
            fitted(&floats, 2, Format::Rg8Snorm, false),
            "the data is f32, but rg8snorm holds i8; add --convert to convert it"
        );
        assert_eq!(fitted(&floats, 2, Format::Rg8Snorm, true), "[-127, 64]");
        assert!(fitted(&floats, 2, Format::Rg8Unorm, true).contains("element 0 is -1"));
    }

    #[test]
    fn a_pictures_last_axis_is_always_its_channels() {
        let (numbers, axes) = (load("zeros:u8:5x6x3"), ["LAYERS", "HEIGHT", "WIDTH"]);
        assert_eq!(split_shape(&numbers, &axes).unwrap(), (vec![5, 6, 3], 1));
        let picture = numbers.with_interpretation(Interpretation::Pixels);
        assert_eq!(split_shape(&picture, &axes).unwrap(), (vec![1, 5, 6], 3));
        assert!(split_shape(&picture, &["WIDTH"]).is_err());
    }
}
