//! Reading files within limits, and writing any file so that it is either whole or as it was before.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Cursor, Read, Seek, Write},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use tempfile::TempPath;
use vkrun::Result;

use crate::error::{invalid, io_error};

/// The most that is read from a pipe or a device, which may never end.
const MAX_STREAM_MIB: u64 = 256;

/// The temporary files that Ctrl-C has to remove.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Whether the file's extension is `extension`, in any letter case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// The contents of a file, which have an end.
pub trait Input: BufRead + Seek {}

impl<T: BufRead + Seek> Input for T {}

/// Opens a file of data. One that does not tell its size is read into memory first.
pub fn open(path: &Path) -> Result<Box<dyn Input>> {
    if fs::metadata(path).is_ok_and(|found| found.is_file() && found.len() > 0) {
        let file = File::open(path).map_err(|cause| io_error("read", path, &cause))?;
        return Ok(Box::new(BufReader::new(file)));
    }
    let bytes = read_at_most(path, MAX_STREAM_MIB << 20)?.ok_or_else(|| {
        invalid!(
            "`{}` is above the limit of {MAX_STREAM_MIB} MiB for a pipe or a device; save the data \
             as a file",
            path.display()
        )
    })?;
    Ok(Box::new(Cursor::new(bytes)))
}

/// None if the file has more than `limit` bytes.
pub fn read_at_most(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|cause| io_error("read", path, &cause))?;
    Ok((bytes.len() as u64 <= limit).then_some(bytes))
}

/// The text of a UTF-8 file, less its byte-order mark.
pub fn read_text(path: &Path, limit_mib: u64) -> Result<String> {
    let name = path.display();
    let bytes = read_at_most(path, limit_mib << 20)?
        .ok_or_else(|| invalid!("`{name}` is above the limit of {limit_mib} MiB"))?;
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        invalid!("{name}:{line}: this is not UTF-8 text; save the file as UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Replaces the file in one step.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    Staged::new(path, |out| out.write_all(contents.as_ref()))?.commit()
}

/// Removes every staged file. None is made or committed while the result is held.
pub fn discard_unfinished() -> impl Sized {
    let unfinished = UNFINISHED.lock();
    for path in unfinished.iter() {
        let _ = fs::remove_file(path);
    }
    unfinished
}

/// A file that is written beside its destination, and takes its place on [`commit`](Self::commit).
#[derive(Debug)]
pub struct Staged {
    destination: PathBuf,
    /// None for a device or a pipe, which must not be replaced, and so is written directly.
    temporary: Option<TempPath>,
}

impl Staged {
    pub fn new(
        path: &Path,
        fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<Self> {
        let stage = || {
            let (staged, file) = Self::create(path)?;
            let mut out = BufWriter::new(file);
            fill(&mut out)?;
            out.flush()?;
            if staged.temporary.is_some() {
                // Some file systems report a full disk only now.
                out.get_ref().sync_all()?;
            }
            Ok(staged)
        };
        stage().map_err(|cause| io_error("write", path, &cause))
    }

    fn create(path: &Path) -> io::Result<(Self, File)> {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            let file = File::options().write(true).open(path)?;
            return Ok((Self { destination: path.to_owned(), temporary: None }, file));
        }
        // A rename would not ask.
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(io::Error::other("it is write-protected"));
        }
        // A symbolic link stays, and the file that it points to is replaced.
        let destination = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = destination.parent().unwrap_or(&destination);
        let (file, temporary) = {
            let mut unfinished = UNFINISHED.lock();
            // `create_new` gives the usual permissions, where `tempfile`'s own are private.
            let new = tempfile::Builder::new()
                .prefix(".vkrun-")
                .make_in(folder, |path| File::create_new(path))?;
            unfinished.push(new.path().to_owned());
            new.into_parts()
        };
        if let Some(old) = old {
            file.set_permissions(old.permissions())?;
        }
        Ok((Self { destination, temporary: Some(temporary) }, file))
    }

    pub fn commit(self) -> Result<()> {
        let Some(temporary) = self.temporary else { return Ok(()) };
        let mut unfinished = UNFINISHED.lock();
        unfinished.retain(|path| *path != *temporary);
        temporary
            .persist(&self.destination)
            .map_err(|failed| io_error("write", &self.destination, &failed.error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_midway_leaves_only_the_old_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        write(&path, "old").unwrap();
        let failed = Staged::new(&path, |out| {
            out.write_all(&[0; 100_000])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(failed.unwrap_err().to_string().starts_with("cannot write"));
        assert_eq!(read_text(&path, 1).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
