//! An n-dimensional array of numbers, and its conversions.

use std::{
    borrow::Cow,
    fmt,
    io::{self, Read},
    sync::Arc,
};

use serde::{Serialize, Serializer};
use vkrun::{Error, ErrorKind, Result, Scalar, ScalarType};

use super::{
    record::{NumberPlace, Record, RecordValue},
    source::FileFormat,
};
use crate::job::{
    error::{At, invalid, require},
    json::json_scalar,
};

/// The largest array.
const MAX_GIB: u64 = 64;
/// The most dimensions, as in NumPy.
const MAX_RANK: usize = 64;

const _: () = assert!(cfg!(target_endian = "little"), "arrays go to the device as little-endian");

/// What an array's numbers stand for, which decides how it converts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpretation {
    Numbers,
    /// Colours: an integer's whole range maps to the floats from 0 to 1.
    Pixels,
    /// The bytes of something else. They are never converted.
    Bytes,
}

/// The type that an array has in files, where that is not just the type of its numbers.
#[derive(Clone, Debug, PartialEq)]
pub enum FileType {
    Plain,
    /// Truth values that were converted to numbers for a shader.
    Bool,
    /// The last axis has the two parts.
    Complex,
    /// The array is `u8`, and its last axis has the bytes of a record.
    Records(Arc<Record>),
    /// The array is `u8`, unless the user has named its type.
    Unknown(UnknownType),
}

/// A type whose values vkrun cannot read, such as an 8-bit float or NumPy's `V2`.
#[derive(Clone, Debug, PartialEq)]
pub struct UnknownType {
    /// As its file has it.
    pub name: String,
    pub(super) format: FileFormat,
    /// Counted in values of the type.
    pub(super) shape: Vec<usize>,
}

/// Numbers of one type, in row-major order. A `bool` takes four bytes, as in a shader.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    ty: ScalarType,
    shape: Vec<usize>,
    bytes: Vec<u8>,
    interpretation: Interpretation,
    file_type: FileType,
}

/// The size of an array whose elements take `element` bytes, if that is within the limits.
pub(super) fn checked_size(element: usize, shape: &[usize]) -> Result<usize> {
    let rank = shape.len();
    require!(rank <= MAX_RANK, "the array has {rank} dimensions, and the limit is {MAX_RANK}");
    // Zeros are left out, so that no product of some of the dimensions can overflow later.
    let size = shape.iter().try_fold(element, |size, &length| size.checked_mul(length.max(1)));
    match size {
        Some(size) if size as u64 <= MAX_GIB << 30 => Ok(if shape.contains(&0) { 0 } else { size }),
        _ => Err(invalid!("an array of shape {shape:?} is above the limit of {MAX_GIB} GiB")),
    }
}

/// Zero bytes, or an error where `vec!` would end the process.
pub fn zeroed(size: usize) -> Result<Vec<u8>> {
    bytemuck::allocation::try_zeroed_vec(size).map_err(|()| {
        Error::new(ErrorKind::OutOfMemory, format!("the host cannot allocate {size} bytes"))
    })
}

/// Reads `size` bytes. Memory grows with what arrives, whatever a header has claimed.
pub(super) fn read_bytes(reader: impl Read, size: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(size as u64).read_to_end(&mut bytes).map_err(read_error)?;
    let found = bytes.len();
    require!(found == size, "it is cut short: {size} bytes should follow, and {found} do");
    Ok(bytes)
}

pub(super) fn read_error(cause: io::Error) -> Error {
    let is_memory = cause.kind() == io::ErrorKind::OutOfMemory;
    Error::new(if is_memory { ErrorKind::OutOfMemory } else { ErrorKind::Io }, cause.to_string())
}

/// The largest value of an unsigned type, which stands for 1 in a colour.
pub(super) fn full_scale(ty: ScalarType) -> u64 {
    u64::MAX >> (64 - 8 * ty.size_bytes())
}

impl Array {
    pub fn new(ty: ScalarType, shape: Vec<usize>, bytes: Vec<u8>) -> Result<Self> {
        let (size, found) = (checked_size(ty.size_bytes(), &shape)?, bytes.len());
        require!(size == found, "{ty} values of shape {shape:?} take {size} bytes, not {found}");
        Ok(Self {
            ty,
            shape,
            bytes,
            interpretation: Interpretation::Numbers,
            file_type: FileType::Plain,
        })
    }

    pub fn zeros(ty: ScalarType, shape: Vec<usize>) -> Result<Self> {
        let bytes = zeroed(checked_size(ty.size_bytes(), &shape)?)?;
        Self::new(ty, shape, bytes)
    }

    /// An array whose element `i` has the bits `bits(i)`.
    pub fn from_bits(
        ty: ScalarType,
        shape: Vec<usize>,
        mut bits: impl FnMut(usize) -> Result<u64>,
    ) -> Result<Self> {
        let mut array = Self::zeros(ty, shape)?;
        for (index, element) in array.bytes.chunks_exact_mut(ty.size_bytes()).enumerate() {
            element.copy_from_slice(&bits(index)?.to_le_bytes()[..ty.size_bytes()]);
        }
        Ok(array)
    }

    /// From the one byte for each that files use.
    pub(super) fn from_bools(shape: Vec<usize>, bools: &[u8]) -> Result<Self> {
        Self::from_bits(ScalarType::Bool, shape, |index| Ok((bools[index] != 0).into()))
    }

    pub fn with_interpretation(self, interpretation: Interpretation) -> Self {
        Self { interpretation, ..self }
    }

    /// The caller sees to it that the array has the type and shape that `file_type` describes.
    pub(super) fn with_file_type(self, file_type: FileType) -> Self {
        Self { file_type, ..self }
    }

    /// Other values of the same type and shape.
    pub fn with_bytes(&self, bytes: Vec<u8>) -> Result<Self> {
        Ok(Self::new(self.ty, self.shape.clone(), bytes)?.with_file_type(self.file_type.clone()))
    }

    pub fn copy_of_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = zeroed(self.bytes.len())?;
        bytes.copy_from_slice(&self.bytes);
        Ok(bytes)
    }

    /// A copy in another shape. For records and complex numbers, it may leave out the last axis.
    pub fn reshaped(&self, mut shape: Vec<usize>) -> Result<Self> {
        let mut file_type = self.file_type.clone();
        if let (FileType::Complex | FileType::Records(_), Some(&parts)) =
            (&file_type, self.shape.last())
        {
            if checked_size(parts, &shape)? == self.len() {
                shape.push(parts);
            } else if shape.last() != Some(&parts) {
                file_type = FileType::Plain;
            }
        }
        let copy = Self::new(self.ty, shape, self.copy_of_bytes()?)?;
        Ok(Self { interpretation: self.interpretation, file_type, ..copy })
    }

    /// Says what the values of an unknown type are.
    pub(super) fn named_as(self, ty: ScalarType) -> Result<Self> {
        let FileType::Unknown(unknown) = &self.file_type else {
            require!(self.record().is_none(), "it holds records, whose fields have their types");
            require!(self.ty == ty, "it holds {}, and not {ty}", self.ty);
            return Ok(self);
        };
        require!(
            checked_size(ty.size_bytes(), &unknown.shape)? == self.bytes.len(),
            "its type `{}` does not have the size of {ty}",
            unknown.name
        );
        Ok(Self {
            ty,
            shape: unknown.shape.clone(),
            interpretation: Interpretation::Numbers,
            ..self
        })
    }

    pub(super) fn file_type(&self) -> &FileType {
        &self.file_type
    }

    pub fn record(&self) -> Option<&Record> {
        match &self.file_type {
            FileType::Records(record) => Some(record),
            _ => None,
        }
    }

    /// Its type, if vkrun does not know that and the user has not named it.
    pub fn unknown_type(&self) -> Option<&UnknownType> {
        match &self.file_type {
            FileType::Unknown(unknown) if self.interpretation == Interpretation::Bytes => {
                Some(unknown)
            }
            _ => None,
        }
    }

    /// The name and the shape with which it came from a file of this format, if its type is
    /// unknown.
    pub(super) fn unknown_in(&self, format: FileFormat) -> Option<(&str, &[usize])> {
        let FileType::Unknown(unknown) = &self.file_type else { return None };
        let is_by_value = unknown.shape.iter().product::<usize>() == self.len();
        let shape = if is_by_value { &self.shape } else { &unknown.shape };
        (unknown.format == format).then_some((&unknown.name, shape))
    }

    /// The shape less the axis that holds the parts of a record or a complex number.
    pub(super) fn outer_shape(&self) -> &[usize] {
        &self.shape[..self.shape.len().saturating_sub(1)]
    }

    /// The shape in numbers or, if it has records, in those.
    pub fn element_shape(&self) -> &[usize] {
        if self.record().is_some() { self.outer_shape() } else { &self.shape }
    }

    /// Some of its values or whole records.
    pub(super) fn part(&self, shape: Vec<usize>, bytes: Vec<u8>) -> Result<Self> {
        let file_type = match &self.file_type {
            FileType::Unknown(_) => FileType::Plain,
            FileType::Complex if shape.last() != Some(&2) => FileType::Plain,
            other => other.clone(),
        };
        let part = Self::new(self.ty, shape, bytes)?;
        Ok(Self { interpretation: self.interpretation, file_type, ..part })
    }

    /// Where a number lies. For records, the index counts the numbers in their fields.
    pub(super) fn place(&self, index: usize) -> NumberPlace {
        match self.record() {
            Some(record) => record.place(index),
            None => NumberPlace::new(index * self.ty.size_bytes(), self.ty),
        }
    }

    pub fn ty(&self) -> ScalarType {
        self.ty
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn interpretation(&self) -> Interpretation {
        self.interpretation
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.ty.size_bytes()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its bytes as files hold them, with one for each `bool`.
    pub(super) fn file_bytes(&self) -> Cow<'_, [u8]> {
        match self.ty {
            ScalarType::Bool => (0..self.len()).map(|i| u8::from(self.bits(i) != 0)).collect(),
            _ => Cow::Borrowed(&self.bytes),
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    pub(super) fn bits(&self, index: usize) -> u64 {
        let (size, mut bits) = (self.ty.size_bytes(), [0; 8]);
        bits[..size].copy_from_slice(&self.bytes[index * size..][..size]);
        u64::from_le_bytes(bits)
    }

    /// The element as its type holds it.
    pub fn get(&self, index: usize) -> Scalar {
        Scalar::from_bits(self.bits(index), self.ty)
    }

    /// The same values in another type. Floats are rounded; any other change is an error.
    pub fn convert(&self, ty: ScalarType) -> Result<Self> {
        let is_scaled =
            self.interpretation == Interpretation::Pixels && !self.ty.is_float() && ty.is_float();
        let shape = match self.record() {
            Some(record) => [self.outer_shape(), &[record.value_count()]].concat(),
            None => self.shape.clone(),
        };
        let converted = Self::from_bits(ty, shape, |index| {
            let mut value = self.place(index).read(&self.bytes);
            if is_scaled {
                value = Scalar::Float(as_f64(value) / full_scale(self.ty) as f64);
            }
            converted_bits(value, ty).at(format_args!("cannot convert element {index}"))
        })?;
        Ok(converted.with_file_type(match self.file_type {
            _ if ty == ScalarType::Bool => FileType::Plain,
            _ if self.ty == ScalarType::Bool => FileType::Bool,
            FileType::Complex => FileType::Complex,
            _ => FileType::Plain,
        }))
    }

    fn shown(&self) -> impl Iterator<Item = Scalar> {
        (0..self.len()).map(|index| self.place(index).shown(&self.bytes))
    }

    fn records(&self) -> Option<impl Iterator<Item = RecordValue<'_>>> {
        let record = self.record()?;
        Some(self.bytes.chunks_exact(record.size()).map(move |bytes| RecordValue(record, bytes)))
    }
}

/// The value's bits in another type. Floats are rounded; any other change is an error.
pub(super) fn converted_bits(value: Scalar, ty: ScalarType) -> Result<u64> {
    match value {
        value if ty.is_float() => Scalar::Float(as_f64(value)),
        Scalar::Bool(value) => Scalar::Int(value.into()),
        Scalar::Float(value) if value as i128 as f64 == value => Scalar::Int(value as i128),
        value => value,
    }
    .to_bits(ty)
}

#[allow(unreachable_patterns, reason = "`Scalar` is not exhaustive outside the library")]
pub fn as_f64(value: Scalar) -> f64 {
    match value {
        Scalar::Bool(value) => value.into(),
        Scalar::Int(value) => value as f64,
        Scalar::Float(value) => value,
        _ => f64::NAN,
    }
}

/// Every value or record, flat: `[1.0, 2.5]`.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.records() {
            Some(records) => write_list(f, records),
            None => write_list(f, self.shown()),
        }
    }
}

fn write_list(f: &mut fmt::Formatter<'_>, items: impl Iterator<Item: fmt::Display>) -> fmt::Result {
    f.write_str("[")?;
    for (index, item) in items.enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
    }
    f.write_str("]")
}

/// Every value or record, flat.
impl Serialize for Array {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.records() {
            Some(records) => serializer.collect_seq(records),
            None => serializer.collect_seq(self.shown().map(json_scalar)),
        }
    }
}

#[cfg(test)]
mod tests {
    use vkrun::ScalarType::*;

    use super::*;
    use crate::job::data::source::tests::load;

    fn converted(source: &str, ty: ScalarType) -> String {
        load(source).convert(ty).map_or_else(|error| error.to_string(), |array| array.to_string())
    }

    #[test]
    fn conversion_rounds_floats_and_refuses_other_changes() {
        assert_eq!(converted("list:f64:0.1,nan,-inf", F32), "[0.1, NaN, -inf]");
        assert_eq!(converted("list:i64:16777217", F32), "[16777216.0]");
        assert_eq!(converted("list:f32:-3,4", I8), "[-3, 4]");
        let refused = |source, ty| converted(source, ty).replace("cannot convert element ", "");
        assert_eq!(refused("list:i32:1,-1", U32), "1: -1 is out of range for u32");
        assert_eq!(refused("list:f32:1.5", I32), "0: 1.5 is a float, but the type is i32");
        assert_eq!(refused("list:f32:nan", I32), "0: NaN is a float, but the type is i32");
        assert_eq!(refused("list:f64:1e300", F32), "0: 1e300 is out of range for f32");
    }

    #[test]
    fn pixels_become_floats_from_0_to_1() {
        let pixels = load("list:u8:0,51,255").with_interpretation(Interpretation::Pixels);
        assert_eq!(pixels.convert(F32).unwrap().to_string(), "[0.0, 0.2, 1.0]");
        assert_eq!(pixels.convert(U32).unwrap().to_string(), "[0, 51, 255]");
    }

    #[test]
    fn sizes_never_wrap() {
        assert_eq!(checked_size(4, &[3, 0, 5]).unwrap(), 0);
        assert_eq!(checked_size(4, &[]).unwrap(), 4);
        assert!(checked_size(4, &[1 << 31, 1 << 31]).is_err());
        assert!(checked_size(4, &[usize::MAX, usize::MAX, 0]).is_err());
    }
}
