//! Files of bare values.

use std::{
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use vkrun::{Result, ScalarType};

use super::{
    Array, Interpretation,
    array::{checked_size, read_bytes, read_error},
    npy, safetensors,
};
use crate::job::error::require;

/// How much of a file's start decides whether it is text.
const SAMPLE_BYTES: usize = 4096;

pub(super) fn read(mut reader: impl Read + Seek, ty: ScalarType, path: &Path) -> Result<Array> {
    let size = reader.seek(SeekFrom::End(0)).map_err(read_error)?;
    reader.rewind().map_err(read_error)?;
    let size = checked_size(1, &[usize::try_from(size).unwrap_or(usize::MAX)])?;
    let bytes = read_bytes(reader, size)?;
    if let Some((kind, advice)) = resemblance(&bytes, ty) {
        let path = path.display();
        log::warn!("`{path}` looks like {kind}, but its bytes are read as {ty} values; {advice}");
    }
    require!(
        size.is_multiple_of(ty.size_bytes()),
        "its {size} bytes are no whole number of {ty} values"
    );
    let interpretation =
        if ty == ScalarType::U8 { Interpretation::Bytes } else { Interpretation::Numbers };
    Ok(Array::new(ty, vec![size / ty.size_bytes()], bytes)?.with_interpretation(interpretation))
}

/// What else the file seems to be, and what to do if it is.
fn resemblance(bytes: &[u8], ty: ScalarType) -> Option<(&'static str, &'static str)> {
    let is_safetensors = bytes.split_first_chunk().is_some_and(|(size, rest)| {
        let limit = safetensors::MAX_HEADER.min(rest.len() as u64);
        u64::from_le_bytes(*size) <= limit && rest.starts_with(b"{\"")
    });
    let starts = |magic: &[u8]| bytes.starts_with(magic);
    Some(match bytes {
        _ if starts(npy::MAGIC) => ("a NumPy array (.npy)", "give it as FILE.npy"),
        _ if starts(b"PK\x03\x04") => ("a ZIP archive (.npz)", "give it as FILE.npz:KEY"),
        _ if starts(b"\x89PNG\r\n") => ("a PNG picture", "give it as FILE.png"),
        _ if is_safetensors => ("a safetensors file", "give it as FILE.safetensors:KEY"),
        _ if starts(b"GGUF") => ("a GGUF model", "save one tensor as FILE.npy"),
        _ if starts(b"\x89HDF\r\n") => ("an HDF5 file", "save one array as FILE.npy"),
        [0x1f, 0x8b, 8, 0..32, ..] => ("a gzip file", "unpack it first"),
        [0xff, 0xd8, 0xff, 0xdb | 0xe0 | 0xe1, ..] => ("a JPEG picture", "save it as FILE.png"),
        // The bytes of a text are a fair input for a shader.
        _ if ty != ScalarType::U8 && is_text(&bytes[..bytes.len().min(SAMPLE_BYTES)]) => {
            ("text", "give it as FILE.csv or FILE.txt")
        }
        _ => return None,
    })
}

/// Text is mostly ASCII, has separators, and has no control characters.
fn is_text(bytes: &[u8]) -> bool {
    let mut bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).to_vec();
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes[..] {
        // UTF-16 has a zero beside each ASCII character.
        bytes.retain(|byte| !matches!(byte, 0 | 0xfe | 0xff));
    }
    let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b",;".contains(byte);
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
    let ascii = bytes.iter().filter(|byte| byte.is_ascii()).count();
    let is_wordy = bytes.iter().all(|byte| !byte.is_ascii_control() || is_separator(byte))
        && 4 * ascii > 3 * bytes.len();
    // A few values can be printable by chance.
    let is_sure = bytes.len() >= 16 || bytes.iter().all(|b| is_numeric(b) || is_separator(b));
    is_wordy && is_sure && bytes.iter().any(is_separator)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::data::source::tests::load;

    #[test]
    fn text_is_told_from_values() {
        let wide = Vec::from_iter("\u{feff}1,5\r\n2".encode_utf16().flat_map(u16::to_le_bytes));
        let texts: [&[u8]; 4] = [b"1 2\n", b"\xef\xbb\xbf1;2", b"H\xf6he,Breite\r\n1.5,2", &wide];
        for text in texts {
            assert!(is_text(text), "{text:?}");
        }
        let fills = ["fill:f32:9:0.7", "fill:f32:9:0.1", "fill:i16:9:-257", "zeros:f32:0"];
        for source in ["random:f32:64", "iota:u32:64", "list:i32:10,32"].into_iter().chain(fills) {
            assert_eq!(resemblance(load(source).bytes(), ScalarType::F32), None, "{source}");
        }
    }
}
