//! Source files, read within the limit on size.

use std::{
    fmt::Display,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use super::binary::MAX_BYTES;
use crate::error::{Bytes, Error, Result, SourceLocation, ensure, error};

/// A source file, read once.
#[derive(Debug)]
pub(crate) struct File {
    pub name: String,
    pub path: Option<PathBuf>,
    pub text: String,
}

impl File {
    /// Drops a byte-order mark and carriage returns, so that they change neither code nor hash.
    pub fn new(name: String, path: Option<PathBuf>, text: &str) -> Result<Self> {
        check_size(&name, text.len())?;
        if let Some(at) = text.find('\0') {
            let location = SourceLocation::new(name, text[..at].matches('\n').count() as u32 + 1);
            let what = "the source contains a NUL character; save it as UTF-8";
            return Err(error!(Compile, "{location}: {what}").at(location));
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Ok(Self { name, path, text })
    }

    pub fn from_bytes(path: &Path, bytes: &[u8]) -> Result<Self> {
        Self::new(path.display().to_string(), Some(path.into()), &String::from_utf8_lossy(bytes))
    }
}

/// Reads a file of up to [`MAX_BYTES`], whatever size it claims.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::io("read", path, &cause))?;
    check_size(path.display(), bytes.len())?;
    Ok(bytes)
}

fn check_size(name: impl Display, bytes: usize) -> Result<()> {
    ensure!(
        bytes <= MAX_BYTES,
        InvalidShader,
        "`{name}` is larger than {}, the most that a shader may have",
        Bytes(MAX_BYTES as u64)
    );
    Ok(())
}
