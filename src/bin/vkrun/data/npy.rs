//! NumPy's `.npy` files.
//!
//! The `npyz` crate allocates whatever length a header claims for itself and multiplies shapes
//! unchecked, so the header is read here.

use std::io::{self, Read, Write};

use vkrun::{Result, ScalarType, ScalarType::*};

use super::{
    Array, Meaning,
    array::{checked_size, read_bytes, read_error, zeroed},
    pyliteral::Literal,
};
use crate::error::{invalid, require};

const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_MIB: usize = 1;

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
#[derive(Clone, Copy)]
enum Element {
    Number(ScalarType),
    /// Read as a last axis of two, which is how a `vec2` holds it.
    Complex(ScalarType),
    /// A structure of this size, read as a last axis of bytes.
    Record(usize),
}

impl Element {
    /// The element, and whether it is big-endian.
    fn parse(descr: &Literal<'_>) -> Result<(Self, bool)> {
        let text = match descr {
            Literal::Text(text) => *text,
            Literal::Items(fields) => return Ok((Self::Record(record_size(fields)?), false)),
            Literal::Word(word) => return Err(invalid!("`{word}` is not a type")),
        };
        let code = text.trim_start_matches(['<', '>', '|', '=']);
        let element = match code {
            "c8" => Self::Complex(F32),
            "c16" => Self::Complex(F64),
            _ if let Some(&(_, ty)) = TYPES.iter().find(|row| row.0 == code) => Self::Number(ty),
            _ if let Some(Ok(size)) = code.strip_prefix('V').map(str::parse) => Self::Record(size),
            _ => return Err(invalid!("its type `{text}` is not a number that a shader can hold")),
        };
        Ok((element, text.starts_with('>')))
    }

    fn size(self) -> usize {
        match self {
            Self::Number(Bool) => 1,
            Self::Number(ty) => ty.size_bytes(),
            Self::Complex(ty) => 2 * ty.size_bytes(),
            Self::Record(size) => size,
        }
    }
}

/// Each field is a name, a type and perhaps a shape. Padding is listed as fields too.
fn record_size(fields: &[Literal<'_>]) -> Result<usize> {
    fields.iter().try_fold(0usize, |size, field| {
        let (descr, shape) = match field.items() {
            Some([_, descr]) => (descr, Vec::new()),
            Some([_, descr, shape]) if let Some(shape) = shape.shape() => (descr, shape),
            _ => return Err(invalid!("its header has a malformed field")),
        };
        let (element, is_big_endian) = Element::parse(descr)?;
        require!(!is_big_endian, "its records have big-endian fields; save them little-endian");
        Ok(size.saturating_add(checked_size(element.size(), &shape)?))
    })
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
    // Only the names of fields can be other than ASCII, and they aren't used.
    Ok(String::from_utf8_lossy(&read_bytes(reader, size)?).into_owned())
}

pub(super) fn read(mut reader: impl Read) -> Result<Array> {
    let header = read_header(&mut reader)?;
    let header = Literal::parse(&header);
    let get = |key| header.as_ref()?.get(key);
    let (Some(descr), Some(Literal::Word(order @ ("True" | "False"))), Some(mut shape)) =
        (get("descr"), get("fortran_order"), get("shape").and_then(Literal::shape))
    else {
        return Err(invalid!("its header is malformed"));
    };
    let (element, is_big_endian) = Element::parse(descr)?;
    let mut bytes = read_bytes(&mut reader, checked_size(element.size(), &shape)?)?;
    // Reaching the end makes an archive check its checksum.
    reader.read(&mut [0]).map_err(read_error)?;
    if *order == "True" && !bytes.is_empty() {
        bytes = to_row_major(&bytes, &shape, element.size())?;
    }
    let (ty, meaning) = match element {
        Element::Number(Bool) => return Array::from_bools(shape, &bytes),
        Element::Number(ty) => (ty, Meaning::Numbers),
        Element::Complex(ty) => (ty, Meaning::Numbers),
        Element::Record(_) => (U8, Meaning::Bytes),
    };
    if !matches!(element, Element::Number(_)) {
        shape.push(element.size() / ty.size_bytes());
    }
    if is_big_endian {
        bytes.chunks_exact_mut(ty.size_bytes()).for_each(<[u8]>::reverse);
    }
    Ok(Array::new(ty, shape, bytes)?.with_meaning(meaning))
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

pub(super) fn write(array: &Array, out: &mut impl Write) -> io::Result<()> {
    let Some((code, _)) = TYPES.iter().find(|row| row.1 == array.ty()) else {
        let advice = "save it as FILE.safetensors:KEY, or add --convert to save f32";
        return Err(io::Error::other(format!("NumPy has no {}; {advice}", array.ty())));
    };
    let order = if code.ends_with('1') { '|' } else { '<' };
    let lengths: Vec<String> = array.shape().iter().map(usize::to_string).collect();
    let shape = lengths.join(", ") + if lengths.len() == 1 { "," } else { "" };
    let header =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The header ends with a line break, and the data starts at a multiple of 64.
    let before = MAGIC.len() + 4;
    let width = (before + header.len() + 1).next_multiple_of(64) - before - 1;
    out.write_all(MAGIC)?;
    out.write_all(&[1, 0])?;
    out.write_all(&(width as u16 + 1).to_le_bytes())?;
    writeln!(out, "{header:width$}")?;
    out.write_all(&array.file_bytes())
}
