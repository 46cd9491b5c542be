//! `.safetensors` files. A model's can be huge, so only the tensors that are needed are read.
//!
//! The format keeps gaining types, and the `safetensors` crate refuses a whole file for one that it
//! does not know. So a type is only a name here, and the crate is asked for its size.

use std::{
    collections::HashSet,
    io::{self, Read, Seek, SeekFrom, Write},
};

use safetensors::Dtype;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use vkrun::{Result, ScalarType};

use super::{
    Array, Interpretation,
    archive::{choose_key, damaged, digest},
    array::{FileType, UnknownType, checked_size, read_bytes, read_error},
    source::FileFormat,
};
use crate::job::error::{At, invalid, require};

/// The format's own limit.
pub(super) const MAX_HEADER: u64 = 100_000_000;

/// The key of the header that is no tensor.
const METADATA: &str = "__metadata__";

const TYPES: [(&str, ScalarType); 13] = [
    ("BOOL", ScalarType::Bool),
    ("U8", ScalarType::U8),
    ("U16", ScalarType::U16),
    ("U32", ScalarType::U32),
    ("U64", ScalarType::U64),
    ("I8", ScalarType::I8),
    ("I16", ScalarType::I16),
    ("I32", ScalarType::I32),
    ("I64", ScalarType::I64),
    ("F16", ScalarType::F16),
    ("BF16", ScalarType::Bf16),
    ("F32", ScalarType::F32),
    ("F64", ScalarType::F64),
];

/// Pairs of `f32`.
const COMPLEX: &str = "C64";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct Tensor {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

/// Each with its key.
type Tensors = Vec<(String, Tensor)>;

impl Tensor {
    fn of(array: &Array) -> io::Result<Self> {
        let (dtype, shape) = match array.unknown_in(FileFormat::Safetensors) {
            Some(as_it_came) => as_it_came,
            None if (array.file_type(), array.ty()) == (&FileType::Complex, ScalarType::F32) => {
                (COMPLEX, array.outer_shape())
            }
            None => {
                let row = TYPES.iter().find(|row| row.1 == array.ty());
                (row.ok_or(io::ErrorKind::Unsupported)?.0, array.shape())
            }
        };
        let data_offsets = (0, array.file_bytes().len() as u64);
        Ok(Self { dtype: dtype.into(), shape: shape.into(), data_offsets, other_keys: Map::new() })
    }

    fn size(&self) -> u64 {
        self.data_offsets.1.saturating_sub(self.data_offsets.0)
    }

    /// The size of one value, if the type is known.
    fn bits(&self) -> Option<u64> {
        Some(Dtype::deserialize(Value::from(&*self.dtype)).ok()?.bitsize() as u64)
    }

    /// The power of two of which its start should be a multiple, up to 8.
    fn alignment(&self) -> u64 {
        let fitting = 1 << self.size().trailing_zeros().min(3);
        self.bits().map_or(fitting, |bits| (bits / 8).max(1))
    }

    fn has_right_size(&self) -> bool {
        let size_bits =
            |bits| self.shape.iter().try_fold(bits, |n: u64, &m| n.checked_mul(m as u64));
        self.data_offsets.0 <= self.data_offsets.1
            && self.bits().is_none_or(|bits| size_bits(bits) == Some(self.size().saturating_mul(8)))
    }

    fn is_like(&self, other: &Self) -> bool {
        *self == Self { data_offsets: self.data_offsets, ..other.clone() }
    }
}

/// A file whose header has been read, and agrees with its size.
pub(super) struct Archive<R> {
    reader: R,
    metadata: Option<Value>,
    /// Sorted by key.
    tensors: Tensors,
    data_start: u64,
    /// How many bytes follow the last tensor.
    extra_bytes: u64,
}

fn parse_header(header: &[u8]) -> Result<(Option<Value>, Tensors)> {
    let malformed = |cause: serde_json::Error| invalid!("{cause}");
    let mut entries: Map<_, _> = serde_json::from_slice(header).map_err(malformed)?;
    let metadata = entries.remove(METADATA);
    let mut tensors = Vec::new();
    for (key, entry) in entries {
        let tensor = Tensor::deserialize(entry).map_err(malformed).at(format_args!("`{key}`"))?;
        require!(tensor.has_right_size(), "the size of `{key}` is not that of its type and shape");
        tensors.push((key, tensor));
    }
    tensors.sort_by_key(|(_, tensor)| tensor.data_offsets);
    let mut end = 0;
    for (key, tensor) in &tensors {
        require!(tensor.data_offsets.0 == end, "`{key}` does not start where the last tensor ends");
        end = tensor.data_offsets.1;
    }
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    Ok((metadata, tensors))
}

impl<R: Read + Seek> Archive<R> {
    pub fn open(mut reader: R) -> Result<Self> {
        let size = read_bytes(&mut reader, 8)?.iter().rfold(0, |n, &b| n << 8 | u64::from(b));
        require!(size <= MAX_HEADER, "it is not a safetensors file");
        let header = read_bytes(&mut reader, size as usize)?;
        let (metadata, tensors) = parse_header(&header).at("its header is malformed")?;
        let data_start = 8 + size;
        let found = reader.seek(SeekFrom::End(0)).map_err(read_error)?.saturating_sub(data_start);
        let claimed: u64 = tensors.iter().map(|(_, tensor)| tensor.size()).sum();
        require!(
            claimed <= found,
            "it is cut short: {claimed} bytes should follow, and {found} do"
        );
        Ok(Self { reader, metadata, tensors, data_start, extra_bytes: found - claimed })
    }

    fn tensor(&self, key: &str) -> Option<Tensor> {
        let index = self.tensors.binary_search_by_key(&key, |(key, _)| key).ok()?;
        Some(self.tensors[index].1.clone())
    }

    fn data(&mut self, tensor: &Tensor) -> io::Result<impl Read> {
        self.reader.seek(SeekFrom::Start(self.data_start + tensor.data_offsets.0))?;
        Ok((&mut self.reader).take(tensor.size()))
    }

    /// The tensors that `arrays` do not replace, in the order of their data.
    fn kept(&self, arrays: &[(&str, &Array)]) -> Tensors {
        let replaced: HashSet<&str> = arrays.iter().map(|&(key, _)| key).collect();
        let mut kept = self.tensors.clone();
        kept.retain(|(key, _)| !replaced.contains(&**key));
        kept.sort_by_key(|(_, tensor)| tensor.data_offsets);
        kept
    }

    pub fn read(&mut self, key: Option<&str>) -> Result<Array> {
        let keys = self.tensors.iter().map(|(key, _)| key.clone());
        let key = choose_key(key, |key| self.tensor(key).is_some(), keys)?;
        let tensor = self.tensor(&key).ok_or_else(|| invalid!("`{key}` is lost"))?;
        let count = checked_size(1, &tensor.shape)?;
        let size = checked_size(1, &[usize::try_from(tensor.size()).unwrap_or(usize::MAX)])?;
        let bytes = read_bytes(self.data(&tensor).map_err(read_error)?, size)?;
        let Tensor { dtype: name, shape, .. } = tensor;
        match TYPES.iter().find(|row| row.0 == name) {
            Some((_, ScalarType::Bool)) => Array::from_bools(shape, &bytes),
            Some(&(_, ty)) => Array::new(ty, shape, bytes),
            None if name == COMPLEX => {
                let pairs = Array::new(ScalarType::F32, [&shape[..], &[2]].concat(), bytes)?;
                Ok(pairs.with_file_type(FileType::Complex))
            }
            None => {
                let byte_shape = if size == count { shape.clone() } else { vec![size] };
                let unknown = UnknownType { name, format: FileFormat::Safetensors, shape };
                let array = Array::new(ScalarType::U8, byte_shape, bytes)?;
                Ok(array
                    .with_interpretation(Interpretation::Bytes)
                    .with_file_type(FileType::Unknown(unknown)))
            }
        }
    }
}

/// Writes `arrays`, and the tensors and metadata of `old` that they don't replace.
pub(super) fn write(
    arrays: &[(&str, &Array)],
    old: Option<impl Read + Seek>,
    out: &mut impl Write,
) -> io::Result<()> {
    let refuse = |why: String| Err(io::Error::other(why));
    let mut old = old.map(Archive::open).transpose().map_err(io::Error::other)?;
    if let Some(extra @ 1..) = old.as_ref().map(|old| old.extra_bytes) {
        return refuse(format!(
            "it has {extra} bytes after its last tensor, which would be lost; save to another file"
        ));
    }
    let kept = old.iter().flat_map(|old| old.kept(arrays));
    let mut tensors: Vec<_> = kept.map(|(key, tensor)| (key, tensor, None)).collect();
    for &(key, array) in arrays {
        if key == METADATA {
            return refuse(format!("the format reserves the key `{METADATA}`; choose another"));
        }
        tensors.push((key.to_owned(), Tensor::of(array)?, Some(array)));
    }
    // With the widest first, every tensor is aligned for readers that map the file.
    tensors.sort_by_cached_key(|(_, tensor, _)| std::cmp::Reverse(tensor.alignment()));

    let metadata = old.as_ref().and_then(|old| old.metadata.clone());
    let mut entries = Map::from_iter(metadata.map(|metadata| (METADATA.to_owned(), metadata)));
    let mut start = 0;
    for (key, tensor, _) in &tensors {
        let placed = Tensor { data_offsets: (start, start + tensor.size()), ..tensor.clone() };
        entries.insert(key.clone(), serde_json::to_value(placed)?);
        start += tensor.size();
    }
    let mut header = serde_json::to_vec(&entries)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    for (_, tensor, array) in &tensors {
        if let Some(array) = array {
            out.write_all(&array.file_bytes())?;
        } else if let Some(old) = &mut old {
            io::copy(&mut old.data(tensor)?, out)?;
        }
    }
    Ok(())
}

/// Checks that `new` gives `arrays`, and has all else that `old` has.
pub(super) fn verify(
    arrays: &[(&str, &Array)],
    old: Option<impl Read + Seek>,
    new: impl Read + Seek,
) -> io::Result<()> {
    let mut new = Archive::open(new).map_err(io::Error::other)?;
    let mut check = |key: &str, tensor: &Tensor, hash: u128| match new.tensor(key) {
        Some(found) if found.is_like(tensor) && digest(new.data(&found)?)? == hash => Ok(()),
        _ => Err(damaged(key)),
    };
    for (key, array) in arrays {
        check(key, &Tensor::of(array)?, digest(&*array.file_bytes())?)?;
    }
    let Some(old) = old else { return Ok(()) };
    let mut old = Archive::open(old).map_err(io::Error::other)?;
    for (key, tensor) in old.kept(arrays) {
        check(&key, &tensor, digest(old.data(&tensor)?)?)?;
    }
    if new.metadata == old.metadata { Ok(()) } else { Err(damaged(METADATA)) }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;
    use crate::job::data::source::tests::load;

    #[test]
    fn a_rewritten_file_with_any_byte_changed_is_caught() {
        let old = std::fs::read("tests/cli/data/model.safetensors").unwrap();
        let array = load("list:u8:7");
        let (arrays, mut new) = ([("c", &array)], Vec::new());
        write(&arrays, Some(Cursor::new(&old)), &mut new).unwrap();
        let passes =
            |new: &[u8]| verify(&arrays, Some(Cursor::new(&old)), Cursor::new(new)).is_ok();
        assert!(passes(&new));
        assert_eq!(safetensors::SafeTensors::deserialize(&new).unwrap().len(), 4);
        for offset in 0..new.len() {
            let mut faulty = new.clone();
            faulty[offset] ^= 1;
            assert!(!passes(&faulty), "byte {offset}");
        }
    }
}
