//! Temporary files and folders, and replacing a file in one step. The build script and jobs use
//! this too. It is no part of the stable API.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, Ordering},
    },
    time::SystemTime,
};

/// Every temporary file that exists, for a process that ends without running destructors.
static EXISTING: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn existing() -> MutexGuard<'static, Vec<PathBuf>> {
    EXISTING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove(path: &Path) {
    let _ = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
}

/// A file or a folder that is removed when this is dropped, unless it has been renamed.
#[derive(Debug)]
pub struct TempFile(PathBuf);

impl TempFile {
    /// Makes `STEM.UNIQUE.EXTENSION` in `folder`, with the permissions of any new file.
    pub fn new(
        folder: &Path,
        stem: impl AsRef<OsStr>,
        extension: &str,
    ) -> io::Result<(Self, File)> {
        Self::create(folder, stem.as_ref(), extension, |path| File::create_new(path))
    }

    /// Makes an empty folder in the system's place for temporary files.
    pub fn new_folder() -> io::Result<Self> {
        let made = Self::create(&std::env::temp_dir(), "vkrun".as_ref(), "tmp", |path| {
            fs::create_dir(path)
        });
        made.map(|(folder, ())| folder)
    }

    fn create<T>(
        folder: &Path,
        stem: &OsStr,
        extension: &str,
        create: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<(Self, T)> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        // In containers, processes that share the folder can have the same id.
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let mut name = stem.to_owned();
        name.push(format!(".{}-{count}-{time}.{extension}", process::id()));
        let path = folder.join(name);
        let mut existing = existing();
        let created = create(&path)?;
        existing.push(path.clone());
        Ok((Self(path), created))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Puts it in the place of `destination`, which is in the same file system.
    pub fn rename(self, destination: &Path) -> io::Result<()> {
        let mut existing = existing();
        fs::rename(self.path(), destination)?;
        existing.retain(|path| *path != self.0);
        Ok(())
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        let mut existing = existing();
        if let Some(index) = existing.iter().position(|path| *path == self.0) {
            remove(&existing.swap_remove(index));
        }
    }
}

/// Writes `parts` as the file, and makes its folder if need be. Readers see all of it or none.
pub(crate) fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(folder)?;
    let (temporary, mut file) = TempFile::new(folder, path.file_stem().unwrap_or_default(), "tmp")?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    drop(file);
    temporary.rename(path)
}

/// Removes every temporary file. No other can be made or renamed while the returned guard is held.
pub fn remove_all() -> impl Sized {
    let existing = existing();
    existing.iter().for_each(|path| remove(path));
    existing
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_removed_with_all_that_it_holds() {
        let folder = TempFile::new_folder().unwrap();
        let path = folder.path().to_owned();
        fs::create_dir(path.join("inner")).unwrap();
        fs::write(path.join("inner/a"), "a").unwrap();
        drop(folder);
        assert!(!path.exists());
    }

    #[test]
    fn only_a_renamed_file_stays() {
        let folder = tempfile::tempdir().unwrap();
        let names =
            || Vec::from_iter(folder.path().read_dir().unwrap().map(|it| it.unwrap().file_name()));
        let two = [(); 2].map(|()| TempFile::new(folder.path(), "a", "tmp").unwrap().0);
        assert_eq!(names().len(), 2);
        let [dropped, misdirected] = two;
        drop(dropped);
        assert!(misdirected.rename(&folder.path().join("gone/a")).is_err());
        replace(&folder.path().join("kept.txt"), &[b"a", b"b"]).unwrap();
        assert_eq!(names(), ["kept.txt"]);
        assert_eq!(fs::read(folder.path().join("kept.txt")).unwrap(), b"ab");
    }
}
