//! NumPy's `.npy` files.
//!
//! The `npyz` crate allocates whatever length a header claims for itself and multiplies shapes
//! unchecked, so the header is read here.

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use vkrun::{Result, ScalarType, ScalarType::*};

use super::{
    Array, Interpretation,
    array::{FileType, UnknownType, checked_size, read_bytes, read_error, zeroed},
    pyliteral::Literal,
    record::{Field, NumberPlace, Record},
    source::FileFormat,
};
use crate::job::error::{invalid, require};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_MIB: usize = 1;
/// The most memory for the flattened list of a record's fields. A record that needs more is treated
/// as plain bytes.
const MAX_FIELD_BYTES: usize = 16 << 20;

const TYPES: [(&str, ScalarType); 12] = [
    ("b1", Bool),
    ("u1", U8),
    ("u2", U16),
    ("u4", U32),
    ("u8", U64),
    ("i1", I8),
    ("i2", I16),
    ("i4", I32),
    ("i8", I64),
    ("f2", F16),
    ("f4", F32),
    ("f8", F64),
];

/// One element of the file's array.
enum NpyElement<'a> {
    Number(ScalarType),
    /// Read as a last axis of two, which is how a `vec2` holds it.
    Complex(ScalarType),
    /// So many bytes. NumPy saves the types of other packages in this way.
    Unknown(usize),
    /// A structure of this size, read as a last axis of bytes. Its padding is among its parts.
    Record(usize, Vec<Part<'a>>),
}

struct Part<'a> {
    name: &'a str,
    offset: usize,
    element: NpyElement<'a>,
    count: usize,
    is_array: bool,
}

impl<'a> NpyElement<'a> {
    /// The element, and whether it is big-endian.
    fn parse(descr: &Literal<'a>) -> Result<(Self, bool)> {
        let text = match descr {
            Literal::Text(text) => *text,
            Literal::Items(fields, _) => return Ok((Self::parse_record(fields)?, false)),
            Literal::Word(word) => return Err(invalid!("`{word}` is not a type")),
        };
        let code = text.trim_start_matches(['<', '>', '|', '=']);
        let element = match (code, code.strip_prefix('V')) {
            ("c8", _) => Some(Self::Complex(F32)),
            ("c16", _) => Some(Self::Complex(F64)),
            // `float8_e5m2` of the package `ml_dtypes`.
            ("f1", _) => Some(Self::Unknown(1)),
            (_, Some(size)) => size.parse().ok().map(Self::Unknown),
            _ => TYPES.iter().find(|row| row.0 == code).map(|&(_, ty)| Self::Number(ty)),
        };
        let element = element
            .ok_or_else(|| invalid!("its type `{text}` is not a number that a shader can hold"))?;
        Ok((element, text.starts_with('>')))
    }

    /// Each field is a name, a type and perhaps a shape. The name may come after a title.
    fn parse_record(fields: &[Literal<'a>]) -> Result<Self> {
        let malformed = || invalid!("its header has a malformed field");
        let (mut offset, mut parts) = (0usize, Vec::new());
        for field in fields {
            let (name, descr, shape) = match field.items() {
                Some([name, descr]) => (name, descr, Vec::new()),
                Some([name, descr, shape]) => (name, descr, shape.shape().ok_or_else(malformed)?),
                _ => return Err(malformed()),
            };
            let &Literal::Text(name) = name.items().and_then(<[_]>::last).unwrap_or(name) else {
                return Err(malformed());
            };
            let (element, is_big_endian) = Self::parse(descr)?;
            require!(!is_big_endian, "its records have big-endian fields; save them little-endian");
            let size = checked_size(element.size(), &shape)?;
            if size > 0 {
                let (count, is_array) = (size / element.size(), !shape.is_empty());
                parts.push(Part { name, offset, element, count, is_array });
            }
            offset = offset.saturating_add(size);
        }
        Ok(Self::Record(offset, parts))
    }

    fn size(&self) -> usize {
        match *self {
            Self::Number(Bool) => 1,
            Self::Number(ty) => ty.size_bytes(),
            Self::Complex(ty) => 2 * ty.size_bytes(),
            Self::Unknown(size) | Self::Record(size, _) => size,
        }
    }
}

/// Adds the fields of a record that starts at `start`. None if `room` bytes cannot describe them.
fn flatten(
    parts: &[Part<'_>],
    prefix: &str,
    start: usize,
    fields: &mut Vec<Field>,
    room: &mut usize,
) -> Option<()> {
    for part in parts {
        let (name, offset) = (format!("{prefix}{}", part.name), start + part.offset);
        *room = room.checked_sub(size_of::<Field>() + name.len())?;
        let (ty, numbers, unknown_size) = match part.element {
            NpyElement::Unknown(_) if part.name.is_empty() => continue,
            NpyElement::Unknown(size) => (U8, size, Some(size)),
            NpyElement::Number(ty) => (ty, 1, None),
            NpyElement::Complex(ty) => (ty, 2, None),
            NpyElement::Record(size, ref inner) => {
                for index in 0..part.count {
                    let subscript =
                        if part.is_array { format!("[{index}]") } else { String::new() };
                    let prefix = format!("{name}{subscript}.");
                    flatten(inner, &prefix, offset + index * size, fields, room)?;
                }
                continue;
            }
        };
        let first = NumberPlace { offset, ty, size: part.element.size() / numbers };
        fields.push(Field { name, first, count: part.count * numbers, unknown_size });
    }
    Some(())
}

fn read_header(reader: &mut impl Read) -> Result<String> {
    let start = read_bytes(&mut *reader, MAGIC.len() + 2)?;
    let width = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some([major, minor]) => return Err(invalid!("its version {major}.{minor} is unknown")),
        _ => return Err(invalid!("it is not a NumPy array; for bare values use `raw:TYPE:FILE`")),
    };
    let size = read_bytes(&mut *reader, width)?.iter().rfold(0, |n, &b| n << 8 | usize::from(b));
    require!(size <= MAX_HEADER_MIB << 20, "its header is above the limit of {MAX_HEADER_MIB} MiB");
    let header = read_bytes(reader, size)?;
    // Only version 3 has UTF-8. The others have Latin-1.
    Ok(match start[MAGIC.len()] {
        3 => String::from_utf8_lossy(&header).into_owned(),
        _ => header.into_iter().map(char::from).collect(),
    })
}

pub fn read(mut reader: impl Read) -> Result<Array> {
    let header = read_header(&mut reader)?;
    let header = Literal::parse(&header);
    let get = |key| header.as_ref()?.get(key);
    let (Some(descr), Some(Literal::Word(order @ ("True" | "False"))), Some(mut shape)) =
        (get("descr"), get("fortran_order"), get("shape").and_then(Literal::shape))
    else {
        return Err(invalid!("its header is malformed"));
    };
    let (element, is_big_endian) = NpyElement::parse(descr)?;
    let mut bytes = read_bytes(&mut reader, checked_size(element.size(), &shape)?)?;
    // Reaching the end makes an archive check its checksum.
    reader.read(&mut [0]).map_err(read_error)?;
    if *order == "True" && !bytes.is_empty() {
        bytes = to_row_major(&bytes, &shape, element.size())?;
    }
    let (Literal::Text(name) | Literal::Word(name) | Literal::Items(_, name)) = *descr;
    let unknown = || {
        let (name, shape) = (name.to_owned(), shape.clone());
        FileType::Unknown(UnknownType { name, format: FileFormat::Npy, shape })
    };
    let (ty, interpretation, file_type) = match element {
        NpyElement::Number(Bool) => return Array::from_bools(shape, &bytes),
        NpyElement::Number(ty) => (ty, Interpretation::Numbers, FileType::Plain),
        NpyElement::Complex(ty) => (ty, Interpretation::Numbers, FileType::Complex),
        NpyElement::Unknown(_) => (U8, Interpretation::Bytes, unknown()),
        NpyElement::Record(size, ref parts) => {
            let (mut fields, mut room) = (Vec::new(), MAX_FIELD_BYTES);
            let file_type = match flatten(parts, "", 0, &mut fields, &mut room) {
                Some(()) if !fields.is_empty() => {
                    FileType::Records(Arc::new(Record::new(name.to_owned(), size, fields)))
                }
                _ => unknown(),
            };
            (U8, Interpretation::Bytes, file_type)
        }
    };
    if !matches!(element, NpyElement::Number(_) | NpyElement::Unknown(1)) {
        shape.push(element.size() / ty.size_bytes());
    }
    if is_big_endian {
        bytes.chunks_exact_mut(ty.size_bytes()).for_each(<[u8]>::reverse);
    }
    Ok(Array::new(ty, shape, bytes)?.with_interpretation(interpretation).with_file_type(file_type))
}

/// Reorders elements of `size` bytes from Fortran's order, where the first axis is fastest.
fn to_row_major(bytes: &[u8], shape: &[usize], size: usize) -> Result<Vec<u8>> {
    let mut reordered = zeroed(bytes.len())?;
    for (mut from, element) in bytes.chunks_exact(size).enumerate() {
        let mut to = 0;
        for &length in shape {
            to = to * length + from % length;
            from /= length;
        }
        reordered[to * size..][..size].copy_from_slice(element);
    }
    Ok(reordered)
}

/// NumPy's notation for a record whose fields are in the order of their offsets.
pub(super) fn record_descr(fields: &[Field], size: usize) -> String {
    let (mut parts, mut end) = (Vec::new(), 0);
    let padding = |bytes: usize| (bytes > 0).then(|| format!("('', '|V{bytes}')"));
    for Field { name, first, count, .. } in fields {
        parts.extend(padding(first.offset.saturating_sub(end)));
        let known = TYPES.iter().find(|row| row.1 == first.ty);
        let code = known.map_or(format!("|V{}", first.size), |(code, _)| format!("<{code}"));
        let name = name.replace(|c: char| matches!(c, '\'' | '\\') || c.is_control(), "_");
        let shape = if *count == 1 { String::new() } else { format!(", ({count},)") };
        parts.push(format!("('{name}', '{code}'{shape})"));
        end = first.offset + count * first.size;
    }
    parts.extend(padding(size.saturating_sub(end)));
    format!("[{}]", parts.join(", "))
}

/// The array's type as a Python literal, and its shape in values of that type.
fn describe(array: &Array) -> io::Result<(String, &[usize])> {
    if let Some((name, shape)) = array.unknown_in(FileFormat::Npy) {
        let is_record = name.starts_with(['[', '(', '{']);
        return Ok((if is_record { name.to_owned() } else { format!("'{name}'") }, shape));
    }
    Ok(match (array.file_type(), array.ty()) {
        (FileType::Records(record), _) => (record.descr.clone(), array.outer_shape()),
        (FileType::Complex, F32) => ("'<c8'".to_owned(), array.outer_shape()),
        (FileType::Complex, F64) => ("'<c16'".to_owned(), array.outer_shape()),
        (_, ty) => {
            let (code, _) = TYPES.iter().find(|row| row.1 == ty).ok_or_else(|| {
                let advice = "save it as FILE.safetensors:KEY, or add --convert to save f32";
                io::Error::other(format!("NumPy has no {ty}; {advice}"))
            })?;
            let order = if code.ends_with('1') { '|' } else { '<' };
            (format!("'{order}{code}'"), array.shape())
        }
    })
}

/// All that comes before the values, in the oldest version of the format that can hold it.
pub(super) fn header(array: &Array) -> io::Result<Vec<u8>> {
    let (descr, shape) = describe(array)?;
    let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
    let shape = lengths.join(", ") + if lengths.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({shape}), }}");
    let (version, width, text) = match text.chars().map(u8::try_from).collect::<Result<Vec<_>, _>>()
    {
        Ok(latin1) if latin1.len() + 64 <= usize::from(u16::MAX) => (1, 2, latin1),
        Ok(latin1) => (2, 4, latin1),
        Err(_) => (3, 4, text.into_bytes()),
    };
    // The header ends with a line break, and the data starts at a multiple of 64.
    let before = MAGIC.len() + 2 + width;
    let end = (before + text.len() + 1).next_multiple_of(64);
    let mut header = [MAGIC, &[version, 0], &(end - before).to_le_bytes()[..width], &text].concat();
    header.resize(end - 1, b' ');
    header.push(b'\n');
    Ok(header)
}

pub(super) fn write(array: &Array, out: &mut impl Write) -> io::Result<()> {
    out.write_all(&header(array)?)?;
    out.write_all(&array.file_bytes())
}
