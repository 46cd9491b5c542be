//! Reading files within limits, and writing any file so that it is either whole or as it was
//! before.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Cursor, Read, Seek, Write},
    path::{Path, PathBuf},
};

use vkrun::{Result, temp_file::TempFile};

use crate::job::error::{invalid, io_error};

/// The most that is read from a pipe or a device, which may never end.
const MAX_STREAM_MIB: u64 = 256;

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

/// The file that writing to `path` makes or replaces. A symbolic link stays, and stands for the
/// file that it points to, which need not exist.
pub fn destination(path: &Path) -> io::Result<PathBuf> {
    /// As on Linux.
    const MAX_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(path) };
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(folder.canonicalize()?.join(name)),
        }
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

/// As far as the user may: anyone can keep a group that they are in, and only root another owner.
#[cfg(unix)]
fn keep_owner(new: &File, old: &fs::Metadata) {
    use std::os::unix::fs::{MetadataExt, fchown};
    _ = fchown(new, None, Some(old.gid()));
    _ = fchown(new, Some(old.uid()), None);
}

/// A file that is written beside its destination, and takes its place on [`commit`](Self::commit).
#[derive(Debug)]
pub struct Staged {
    destination: PathBuf,
    /// None for a device or a pipe, which must not be replaced, and so is written directly.
    temporary: Option<TempFile>,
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
        let destination = destination(path)?;
        let folder = destination.parent().unwrap_or(&destination);
        let (temporary, file) = TempFile::new(folder, ".vkrun", "tmp")?;
        if let Some(old) = old {
            #[cfg(unix)]
            keep_owner(&file, &old);
            file.set_permissions(old.permissions())?;
        }
        Ok((Self { destination, temporary: Some(temporary) }, file))
    }

    /// What was written, unless that went to a device or a pipe.
    pub fn read_back(&self) -> io::Result<Option<BufReader<File>>> {
        self.temporary.as_ref().map(|new| File::open(new.path()).map(BufReader::new)).transpose()
    }

    pub fn commit(self) -> Result<()> {
        let Some(temporary) = self.temporary else { return Ok(()) };
        temporary
            .rename(&self.destination)
            .map_err(|cause| io_error("write", &self.destination, &cause))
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
