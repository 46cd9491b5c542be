//! `.safetensors` files. A model's can be huge, so only the tensors that are needed are read.

use std::io::{self, Read, Seek, SeekFrom, Write};

use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use vkrun::{Result, ScalarType};

use super::{
    Array,
    array::{checked_size, read_bytes, read_error},
    source::choose_key,
};
use crate::error::{invalid, require};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

const TYPES: [(Dtype, ScalarType); 13] = [
    (Dtype::BOOL, ScalarType::Bool),
    (Dtype::U8, ScalarType::U8),
    (Dtype::U16, ScalarType::U16),
    (Dtype::U32, ScalarType::U32),
    (Dtype::U64, ScalarType::U64),
    (Dtype::I8, ScalarType::I8),
    (Dtype::I16, ScalarType::I16),
    (Dtype::I32, ScalarType::I32),
    (Dtype::I64, ScalarType::I64),
    (Dtype::F16, ScalarType::F16),
    (Dtype::BF16, ScalarType::Bf16),
    (Dtype::F32, ScalarType::F32),
    (Dtype::F64, ScalarType::F64),
];

/// A file whose header has been read, and agrees with its size.
struct Archive<R> {
    reader: R,
    metadata: Metadata,
    data_start: u64,
}

impl<R: Read + Seek> Archive<R> {
    fn open(mut reader: R) -> Result<Self> {
        let size = read_bytes(&mut reader, 8)?.iter().rfold(0, |n, &b| n << 8 | u64::from(b));
        require!(size <= MAX_HEADER, "it is not a safetensors file");
        let metadata: Metadata = serde_json::from_slice(&read_bytes(&mut reader, size as usize)?)
            .map_err(|cause| invalid!("its header is malformed: {cause}"))?;
        let data_start = 8 + size;
        let found = reader.seek(SeekFrom::End(0)).map_err(read_error)?.saturating_sub(data_start);
        let claimed = metadata.data_len() as u64;
        require!(
            claimed <= found,
            "it is cut short: {claimed} bytes should follow, and {found} do"
        );
        Ok(Self { reader, metadata, data_start })
    }

    fn data(&mut self, tensor: &TensorInfo) -> io::Result<impl Read> {
        let (start, end) = tensor.data_offsets;
        self.reader.seek(SeekFrom::Start(self.data_start + start as u64))?;
        Ok((&mut self.reader).take((end - start) as u64))
    }

    /// In the order of their data.
    fn tensors(&self) -> Vec<(String, TensorInfo)> {
        let keys = self.metadata.offset_keys().into_iter();
        keys.filter_map(|key| self.metadata.info(&key).cloned().map(|info| (key, info))).collect()
    }
}

pub(super) fn read(reader: impl Read + Seek, key: Option<&str>) -> Result<Array> {
    let mut archive = Archive::open(reader)?;
    let key = choose_key(key, archive.metadata.offset_keys())?;
    let tensor = archive.metadata.info(&key).cloned().ok_or_else(|| invalid!("`{key}` is lost"))?;
    let Some(&(_, ty)) = TYPES.iter().find(|row| row.0 == tensor.dtype) else {
        return Err(invalid!("`{key}` has the type {}, which is not supported", tensor.dtype));
    };
    let size = checked_size(tensor.dtype.bitsize() / 8, &tensor.shape)?;
    let bytes = read_bytes(archive.data(&tensor).map_err(read_error)?, size)?;
    match ty {
        ScalarType::Bool => Array::from_bools(tensor.shape, &bytes),
        _ => Array::new(ty, tensor.shape, bytes),
    }
}

/// Writes `arrays`, and the tensors and notes of `old` that they don't replace.
pub(super) fn write(
    arrays: &[(&str, &Array)],
    old: Option<impl Read + Seek>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut old = old.map(Archive::open).transpose().map_err(io::Error::other)?;
    let kept = old.iter().flat_map(Archive::tensors);
    let mut tensors: Vec<_> = kept
        .filter(|(key, _)| !arrays.iter().any(|(new, _)| new == key))
        .map(|(key, info)| (key, info, None))
        .collect();
    for &(key, array) in arrays {
        let row = TYPES.iter().find(|row| row.1 == array.ty());
        let &(dtype, _) = row.ok_or(io::ErrorKind::Unsupported)?;
        let bytes = array.file_bytes();
        let info =
            TensorInfo { dtype, shape: array.shape().into(), data_offsets: (0, bytes.len()) };
        tensors.push((key.to_owned(), info, Some(bytes)));
    }
    // With the widest first, every tensor is aligned for readers that map the file.
    tensors.sort_by_key(|(_, info, _)| std::cmp::Reverse(info.dtype.bitsize()));

    let mut end = 0;
    let placed = tensors.iter().map(|(key, info, _)| {
        let start = end;
        end += info.data_offsets.1 - info.data_offsets.0;
        (key.clone(), TensorInfo { data_offsets: (start, end), ..info.clone() })
    });
    let notes = old.as_ref().and_then(|old| old.metadata.metadata().clone());
    let metadata = Metadata::new(notes, placed.collect()).map_err(io::Error::other)?;
    let mut header = serde_json::to_vec(&metadata)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    for (_, info, bytes) in &tensors {
        if let Some(bytes) = bytes {
            out.write_all(bytes)?;
        } else if let Some(old) = &mut old {
            io::copy(&mut old.data(info)?, out)?;
        }
    }
    Ok(())
}
