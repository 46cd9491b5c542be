//! The types of a buffer's elements, and where their numbers lie.

use vkrun::{Format, Result, Scalar, ScalarType};

use super::unsupported;
use crate::error::{invalid, require, suggest};

const SCALARS: [(&str, ScalarType); 11] = [
    ("int8", ScalarType::I8),
    ("int16", ScalarType::I16),
    ("int32", ScalarType::I32),
    ("int64", ScalarType::I64),
    ("uint8", ScalarType::U8),
    ("uint16", ScalarType::U16),
    ("uint32", ScalarType::U32),
    ("uint64", ScalarType::U64),
    ("float16", ScalarType::F16),
    ("float", ScalarType::F32),
    ("double", ScalarType::F64),
];

/// A scalar, vector, matrix or texel: `columns` vectors of `rows` numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct DataType {
    pub scalar: ScalarType,
    rows: usize,
    columns: usize,
    /// The bytes from one vector to the next.
    column_stride: usize,
    /// Vulkan's name for it as a texel; empty for a matrix.
    pub format: String,
}

impl DataType {
    /// Reads `uint32`, `vec3<float>[]`, `mat2x4<double>` or `R8G8B8A8_UNORM`.
    pub fn parse(text: &str, std140: bool) -> Result<Self> {
        if text.starts_with(|c: char| c.is_ascii_uppercase()) {
            return Self::parse_format(text);
        }
        let element = text.strip_suffix("[]").unwrap_or(text);
        let parts = element.strip_suffix('>').and_then(|text| text.split_once('<'));
        let (shape, scalar) = parts.unwrap_or(("", element));
        let side = |digit: u8| usize::from(digit - b'0');
        let (columns, rows) = match *shape.as_bytes() {
            [] if parts.is_none() => (1, 1),
            [b'v', b'e', b'c', rows @ b'2'..=b'4'] => (1, side(rows)),
            [b'm', b'a', b't', columns @ b'2'..=b'4', b'x', rows @ b'2'..=b'4'] => {
                (side(columns), side(rows))
            }
            _ => return Err(invalid!("`{text}` is not like `vec3<float>` or `mat2x4<float>`")),
        };
        let Some(&(_, scalar)) = SCALARS.iter().find(|(name, _)| *name == scalar) else {
            let hint = suggest(scalar, "scalar types", SCALARS.map(|(name, _)| name));
            return Err(invalid!("`{text}` is not a type; {hint}"));
        };
        let mut ty = Self::vector(scalar, rows, String::new());
        // std140 aligns the elements of an array, and so a matrix's columns, to 16 bytes.
        if std140 && (columns > 1 || element != text) {
            ty.column_stride = ty.column_stride.next_multiple_of(16);
        }
        if columns == 1 {
            let bits = 8 * scalar.size_bytes();
            let channels: String = "RGBA"[..rows].chars().map(|c| format!("{c}{bits}")).collect();
            let kind = if scalar.is_signed_integer() { "SINT" } else { "UINT" };
            ty.format = format!("{channels}_{}", if scalar.is_float() { "SFLOAT" } else { kind });
        }
        Ok(Self { columns, ..ty })
    }

    fn vector(scalar: ScalarType, rows: usize, format: String) -> Self {
        let column_stride = rows.next_power_of_two() * scalar.size_bytes();
        Self { scalar, rows, columns: 1, column_stride, format }
    }

    /// A normalised channel is given as its integer, and a packed texel as one number.
    pub fn parse_format(text: &str) -> Result<Self> {
        let malformed = || invalid!("`{text}` is not a format such as `R8G8B8A8_UNORM`");
        let (channels, rest) = text.split_once('_').ok_or_else(malformed)?;
        if channels.starts_with(['D', 'S', 'X']) {
            return Err(unsupported(format_args!("the depth or stencil format {text}")));
        }
        let widths: Vec<_> = channels.split(['R', 'G', 'B', 'A']).collect();
        let (name, rows) = match (rest.split_once("_PACK"), &widths[..]) {
            (Some((_, bits)), _) => (format!("uint{bits}"), 1),
            (None, ["", bits, others @ ..]) if others.iter().all(|other| other == bits) => {
                let name = match (rest, *bits) {
                    ("UNORM" | "UINT" | "USCALED" | "SRGB", _) => format!("uint{bits}"),
                    ("SNORM" | "SINT" | "SSCALED", _) => format!("int{bits}"),
                    ("SFLOAT", "32") => "float".to_owned(),
                    ("SFLOAT", "64") => "double".to_owned(),
                    ("SFLOAT", _) => format!("float{bits}"),
                    _ => return Err(malformed()),
                };
                (name, 1 + others.len())
            }
            _ => return Err(malformed()),
        };
        let scalar = SCALARS.iter().find(|(known, _)| *known == name && rows <= 4);
        Ok(Self::vector(scalar.ok_or_else(malformed)?.1, rows, text.to_owned()))
    }

    /// The numbers in one element.
    pub fn numbers(&self) -> usize {
        self.rows * self.columns
    }

    /// The bytes from one element to the next.
    pub fn stride(&self) -> usize {
        self.columns * self.column_stride
    }

    /// Where a buffer's number `index` starts.
    pub fn offset_of(&self, index: usize) -> usize {
        index / self.rows * self.column_stride + index % self.rows * self.scalar.size_bytes()
    }

    /// The index of the number that starts at `offset`, if one does.
    pub fn index_at(&self, offset: usize) -> Option<usize> {
        let row = offset % self.column_stride / self.scalar.size_bytes();
        let index = offset / self.column_stride * self.rows + row;
        (row < self.rows && offset.is_multiple_of(self.scalar.size_bytes())).then_some(index)
    }

    /// The number at `offset`, if the bytes reach that far.
    pub fn read(&self, bytes: &[u8], offset: usize) -> Option<Scalar> {
        let mut bits = [0; 8];
        let size = self.scalar.size_bytes();
        bits[..size].copy_from_slice(bytes.get(offset..)?.get(..size)?);
        Some(Scalar::from_bits(u64::from_le_bytes(bits), self.scalar))
    }

    /// All the numbers in a buffer.
    pub fn read_all(&self, bytes: &[u8]) -> impl Iterator<Item = Scalar> {
        (0..).map_while(|index| self.read(bytes, self.offset_of(index)))
    }

    /// Its format in an image or a texel buffer.
    pub fn texel_format(&self) -> Result<Format> {
        require!(!self.format.is_empty(), "a matrix cannot be a texel");
        let name = &self.format;
        let format: Format = name.parse().map_err(|_| unsupported(format!("texels of {name}")))?;
        require!(format.size_bytes() == self.stride(), "texels cannot have the padding of STD140");
        Ok(format)
    }
}

/// A number as a `ty`. An integer may be written signed or unsigned, as in `0xffffffff` for -1.
pub fn bits(number: Scalar, ty: ScalarType) -> Result<u64> {
    let width = 8 * ty.size_bytes();
    match number {
        Scalar::Int(value) if ty.is_float() => Scalar::Float(value as f64).to_bits(ty),
        Scalar::Int(value) if (-(1 << (width - 1))..1 << width).contains(&value) => {
            Ok(value as u64 & u64::MAX >> (64 - width))
        }
        Scalar::Float(value) if !ty.is_float() && value.fract() == 0.0 => {
            bits(Scalar::Int(value as i128), ty)
        }
        _ => number.to_bits(ty),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strides_follow_std430_and_std140() {
        let cases = [
            ("uint8", 1, 1),
            ("float[]", 4, 16),
            ("vec2<float>", 8, 8),
            ("vec2<float16>[]", 4, 16),
            ("vec3<int32>", 16, 16),
            ("vec3<double>[]", 32, 32),
            ("mat2x2<float>", 16, 32),
            ("mat4x3<float>", 64, 64),
            ("mat3x2<double>", 48, 48),
            ("B8G8R8A8_SRGB", 4, 4),
            ("R5G6B5_UNORM_PACK16", 2, 2),
        ];
        for (text, std430, std140) in cases {
            let strides =
                [false, true].map(|std140| DataType::parse(text, std140).unwrap().stride());
            assert_eq!(strides, [std430, std140], "{text}");
        }
    }
}
