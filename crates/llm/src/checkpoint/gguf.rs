//! The [GGUF container]: typed metadata, a list of tensors, and then their data.
//!
//! No count in the file is trusted. Each thing is read before room is made for it, and the values
//! stay in the mapping until they are asked for.
//!
//! [GGUF container]: https://github.com/ggml-org/ggml/blob/master/docs/gguf.md

use std::collections::{BTreeMap, HashMap};

use memmap2::Mmap;

use super::{Stored, WeightType};
use crate::{Error, Result};

const DEFAULT_ALIGNMENT: usize = 32;
/// A real header has about 10 MiB, nearly all of it the vocabulary.
const MAX_HEADER_MIB: u64 = 64;
/// For keys, and for tensors. A real model has some dozen keys, and at most a few thousand tensors.
const MAX_ENTRIES: u64 = 1 << 16;
const MAX_NAME_BYTES: usize = 65_535;
const MAX_RANK: u32 = 4;
/// The longest arrays are vocabularies and their merges, of some hundred thousand entries.
const MAX_ARRAY_LEN: u64 = 1 << 22;

fn damaged(what: String) -> Error {
    format!("the file is cut off or damaged: {what}; download or convert it again").into()
}

fn above_limit(limit: u64, unit: &str) -> Error {
    format!("its header is damaged, or above the limit of {limit} {unit}").into()
}

/// One metadata value, borrowed from the file.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Integer(i128),
    Float(f64),
    Bool(bool),
    Text(&'a [u8]),
    Array { kind: u32, len: u64, items: &'a [u8] },
}

/// A type that a metadata value can be read as.
pub trait FromValue: Sized {
    /// What the value must be, for errors.
    const EXPECTED: &str;

    fn from_value(value: Value) -> Option<Self>;
}

impl FromValue for usize {
    const EXPECTED: &str = "a whole number that is not negative";

    fn from_value(value: Value) -> Option<Self> {
        if let Value::Integer(number) = value { number.try_into().ok() } else { None }
    }
}

impl FromValue for f64 {
    const EXPECTED: &str = "a float";

    fn from_value(value: Value) -> Option<Self> {
        if let Value::Float(number) = value { Some(number) } else { None }
    }
}

impl FromValue for bool {
    const EXPECTED: &str = "true or false";

    fn from_value(value: Value) -> Option<Self> {
        if let Value::Bool(flag) = value { Some(flag) } else { None }
    }
}

impl FromValue for String {
    const EXPECTED: &str = "a string";

    fn from_value(value: Value) -> Option<Self> {
        if let Value::Text(text) = value { Some(Self::from_utf8_lossy(text).into()) } else { None }
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    const EXPECTED: &str = "an array of the type and length that this key has in other models";

    fn from_value(value: Value) -> Option<Self> {
        let Value::Array { kind, len: len @ ..=MAX_ARRAY_LEN, items } = value else { return None };
        let mut reader = Reader { bytes: items, position: 0 };
        (0..len).map(|_| T::from_value(reader.value(kind).ok()?)).collect()
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Reader<'a> {
    fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        let Self { bytes, position } = *self;
        let taken = usize::try_from(len).ok().and_then(|len| bytes[position..].get(..len));
        let taken = taken.ok_or_else(|| {
            damaged(format!("its header needs {len} bytes at {position} of {}", bytes.len()))
        })?;
        self.check_room(len)?;
        self.position += taken.len();
        Ok(taken)
    }

    /// Refuses a header that would be too long with `len` more of the file's bytes.
    fn check_room(&self, len: u64) -> Result<()> {
        let fits = self.position as u64 + len <= MAX_HEADER_MIB << 20;
        if fits { Ok(()) } else { Err(above_limit(MAX_HEADER_MIB, "MiB")) }
    }

    fn count(&mut self, of: &str) -> Result<u64> {
        Some(self.u64()?)
            .filter(|&it| it <= MAX_ENTRIES)
            .ok_or_else(|| above_limit(MAX_ENTRIES, of))
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N as u64)?.try_into()?)
    }

    fn u32(&mut self) -> Result<u32> {
        self.fixed().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.fixed().map(u64::from_le_bytes)
    }

    fn text(&mut self) -> Result<&'a [u8]> {
        let len = self.u64()?;
        self.take(len)
    }

    fn name(&mut self) -> Result<String> {
        let (position, bytes) = (self.position, self.text()?);
        let fits = (1..=MAX_NAME_BYTES).contains(&bytes.len());
        let name = fits.then(|| str::from_utf8(bytes).ok()).flatten();
        Ok(name.ok_or_else(|| damaged(format!("there is no name at byte {position}")))?.to_owned())
    }

    fn value(&mut self, kind: u32) -> Result<Value<'a>> {
        Ok(match kind {
            0 => Value::Integer(u8::from_le_bytes(self.fixed()?).into()),
            1 => Value::Integer(i8::from_le_bytes(self.fixed()?).into()),
            2 => Value::Integer(u16::from_le_bytes(self.fixed()?).into()),
            3 => Value::Integer(i16::from_le_bytes(self.fixed()?).into()),
            4 => Value::Integer(self.u32()?.into()),
            5 => Value::Integer(i32::from_le_bytes(self.fixed()?).into()),
            6 => Value::Float(f32::from_le_bytes(self.fixed()?).into()),
            7 => Value::Bool(self.fixed()? != [0]),
            8 => Value::Text(self.text()?),
            9 => self.array()?,
            10 => Value::Integer(self.u64()?.into()),
            11 => Value::Integer(i64::from_le_bytes(self.fixed()?).into()),
            12 => Value::Float(f64::from_le_bytes(self.fixed()?)),
            _ => return Err(damaged(format!("a metadata value has the unknown type {kind}"))),
        })
    }

    fn array(&mut self) -> Result<Value<'a>> {
        let (kind, len) = (self.u32()?, self.u64()?);
        let start = self.position;
        // llama.cpp refuses these too, and they could nest deeply enough to overflow the stack.
        if kind == 9 {
            return Err(damaged(format!("the array at byte {start} holds arrays")));
        }
        if len > (self.bytes.len() - start) as u64 {
            return Err(damaged(format!("the array at byte {start} claims {len} items")));
        }
        self.check_room(len)?;
        for _ in 0..len {
            self.value(kind)?;
        }
        Ok(Value::Array { kind, len, items: &self.bytes[start..self.position] })
    }

    fn tensor(&mut self) -> Result<Listed> {
        let (name, rank) = (self.name()?, self.u32()?);
        if !(1..=MAX_RANK).contains(&rank) {
            return Err(damaged(format!("the tensor `{name}` has {rank} dimensions")));
        }
        let mut shape = (0..rank).map(|_| self.size()).collect::<Result<Vec<_>>>()?;
        // GGUF lists the innermost dimension first.
        shape.reverse();
        Ok(Listed { name, shape, kind: self.u32()?, offset: self.size()? })
    }

    /// A size that the host cannot hold becomes one that fails the checks of ranges.
    fn size(&mut self) -> Result<usize> {
        Ok(self.u64()?.try_into().unwrap_or(usize::MAX))
    }
}

/// A tensor as the header lists it, before any check.
#[derive(Debug)]
struct Listed {
    name: String,
    shape: Vec<usize>,
    kind: u32,
    offset: usize,
}

impl Listed {
    fn check(&self, data_start: usize, file_len: usize) -> Result<Stored> {
        let Self { name, shape, offset, .. } = self;
        let kind = WeightType::from_gguf(self.kind, name)?;
        let (row, outer) = (shape[shape.len() - 1], &shape[..shape.len() - 1]);
        if !row.is_multiple_of(kind.block_len()) {
            return Err(damaged(format!("`{name}` has rows of {row}, no whole {kind:?} blocks")));
        }
        let range = || {
            let row_bytes = (row / kind.block_len()).checked_mul(kind.block_bytes())?;
            let len = outer.iter().copied().try_fold(row_bytes, usize::checked_mul)?;
            let start = data_start.checked_add(*offset)?;
            Some(start..start.checked_add(len)?).filter(|range| range.end <= file_len)
        };
        let range = range().ok_or_else(|| {
            damaged(format!("the tensor `{name}` does not end within its {file_len} bytes"))
        })?;
        Ok(Stored { file: 0, range, kind, shape: shape.clone() })
    }
}

/// A GGUF file whose header has been read.
#[derive(Debug)]
pub struct Gguf {
    bytes: Mmap,
    /// The type and the position of each key's value.
    metadata: HashMap<String, (u32, usize)>,
    listed: Vec<Listed>,
    header_len: usize,
}

impl Gguf {
    pub fn parse(bytes: Mmap) -> Result<Self> {
        let mut reader = Reader { bytes: &bytes, position: 0 };
        if &reader.fixed()? != b"GGUF" {
            return Err("this is not a GGUF file; for safetensors, give their folder".into());
        }
        match reader.u32()? {
            2 | 3 => {}
            version if matches!(version.swap_bytes(), 2 | 3) => {
                return Err("the file is big-endian; use a little-endian one".into());
            }
            version => {
                return Err(format!("the GGUF version is {version}, but must be 2 or 3").into());
            }
        }
        let (tensors, keys) = (reader.count("tensors")?, reader.count("keys")?);
        let mut metadata = HashMap::new();
        for _ in 0..keys {
            let (key, kind) = (reader.name()?, reader.u32()?);
            if metadata.contains_key(&key) {
                return Err(damaged(format!("it has the key `{key}` twice")));
            }
            metadata.insert(key, (kind, reader.position));
            reader.value(kind)?;
        }
        let listed = (0..tensors).map(|_| reader.tensor()).collect::<Result<_>>()?;
        let header_len = reader.position;
        Ok(Self { bytes, metadata, listed, header_len })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn optional<T: FromValue>(&self, key: &str) -> Result<Option<T>> {
        let Some(&(kind, position)) = self.metadata.get(key) else { return Ok(None) };
        let value = T::from_value(Reader { bytes: &self.bytes, position }.value(kind)?);
        Ok(Some(value.ok_or_else(|| format!("the metadata `{key}` must be {}", T::EXPECTED))?))
    }

    pub fn get<T: FromValue>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| format!("the metadata `{key}` is missing").into())
    }

    /// This is apart from `parse` so that an unknown architecture is reported before its types are.
    pub(super) fn tensors(&self) -> Result<BTreeMap<String, Stored>> {
        let alignment = self.optional("general.alignment")?.unwrap_or(DEFAULT_ALIGNMENT);
        let data_start = self.header_len.checked_next_multiple_of(alignment);
        let data_start = data_start
            .filter(|_| alignment.is_power_of_two())
            .ok_or_else(|| damaged(format!("its alignment is {alignment}")))?;
        let mut tensors = BTreeMap::new();
        for listed @ Listed { name, offset, .. } in &self.listed {
            let stored = listed.check(data_start, self.bytes.len())?;
            if !offset.is_multiple_of(alignment) {
                return Err(damaged(format!("the tensor `{name}` is not aligned")));
            }
            if tensors.insert(name.clone(), stored).is_some() {
                return Err(damaged(format!("it has the tensor `{name}` twice")));
            }
        }
        Ok(tensors)
    }
}
