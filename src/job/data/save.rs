//! Writing arrays to their files.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap, HashSet},
    fs::{File, TryLockError},
    io::{self, BufReader, Write},
    path::{Path, PathBuf},
};

use vkrun::{Result, ScalarType};

use super::{
    Array, DataFile, array::FileType, npy, npz, png, safetensors, source::FileFormat, text,
};
use crate::job::{
    error::{At, io_error, require},
    files::{self, Staged},
};

/// Files that are written, and have not yet taken their places.
#[derive(Debug, Default)]
pub struct Saves {
    files: Vec<Staged>,
    /// The folders of the archives. Without these locks, of two processes that add to one archive,
    /// the later would drop the other's arrays.
    _locks: Vec<File>,
}

impl Saves {
    pub fn commit(self) -> Result<()> {
        self.files.into_iter().try_for_each(Staged::commit)
    }
}

/// All that goes into one file.
struct FileContents<'a> {
    file: &'a DataFile,
    arrays: Vec<(&'a str, Cow<'a, Array>)>,
}

/// Writes each named array beside its file. No file changes until the results are committed.
///
/// An archive keeps the arrays that it already has under other keys. An array's key is its name,
/// unless the file gives one. With `convert`, an array takes on a type that its file can hold.
pub fn stage(outputs: &[(&str, &DataFile, Array)], convert: bool) -> Result<Saves> {
    let mut files: Vec<FileContents<'_>> = Vec::new();
    let mut positions: HashMap<PathBuf, usize> = HashMap::new();
    let (mut taken_keys, mut folders) = (HashSet::new(), BTreeSet::new());
    for (name, file, array) in outputs {
        let key = file.key.as_deref().unwrap_or(name);
        let array = fit(name, array, file, convert).at(format_args!("cannot save `{name}`"))?;
        let path = files::destination(&file.path).map_err(|e| io_error("write", &file.path, &e))?;
        let is_archive = matches!(file.format, FileFormat::Npz | FileFormat::Safetensors);
        folders.extend(path.parent().filter(|_| is_archive).map(Path::to_owned));
        let position = *positions.entry(path).or_insert_with(|| {
            files.push(FileContents { file, arrays: Vec::new() });
            files.len() - 1
        });
        let contents = &mut files[position];
        let has_room =
            contents.arrays.is_empty() || is_archive && contents.file.format == file.format;
        require!(
            has_room && taken_keys.insert((position, key)),
            "two arrays would be saved as `{file}`"
        );
        contents.arrays.push((key, array));
    }
    // Every process locks them in the same order.
    let locks = folders.iter().filter_map(|folder| lock(folder)).collect();
    Ok(Saves {
        files: files.iter().map(FileContents::stage).collect::<Result<_>>()?,
        _locks: locks,
    })
}

/// None where folders cannot be locked, as on Windows.
fn lock(folder: &Path) -> Option<File> {
    let file = File::open(folder).ok()?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        log::info!("waiting for another process that saves an archive in `{}`", folder.display());
        file.lock().ok()?;
    }
    Some(file)
}

impl FileContents<'_> {
    fn stage(&self) -> Result<Staged> {
        let DataFile { path, format, .. } = self.file;
        let arrays: Vec<_> = self.arrays.iter().map(|(key, array)| (*key, &**array)).collect();
        let staged = Staged::new(path, |out| match format {
            FileFormat::Npy => npy::write(arrays[0].1, out),
            FileFormat::Png => png::write(arrays[0].1, out),
            FileFormat::Text(delimiter) => text::write(arrays[0].1, *delimiter, out),
            FileFormat::Raw(_) => out.write_all(arrays[0].1.bytes()),
            FileFormat::Npz => npz::write(&arrays, open_old(path)?, out),
            FileFormat::Safetensors => safetensors::write(&arrays, open_old(path)?, out),
        })?;
        let verify = || match (format, staged.read_back()?) {
            (FileFormat::Npz, Some(new)) => npz::verify(&arrays, open_old(path)?, new),
            (FileFormat::Safetensors, Some(new)) => {
                safetensors::verify(&arrays, open_old(path)?, new)
            }
            _ => Ok(()),
        };
        verify().map_err(|cause| {
            let cause = format!("{cause}, so nothing is replaced; save to another file");
            io_error("write", path, &io::Error::other(cause))
        })?;
        Ok(staged)
    }
}

/// The archive that is being replaced, if there is one.
fn open_old(path: &Path) -> io::Result<Option<BufReader<File>>> {
    match path.metadata() {
        Ok(old) if old.is_file() && old.len() > 0 => Ok(Some(BufReader::new(File::open(path)?))),
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
        _ => Ok(None),
    }
}

/// The array in the type that it is saved with.
fn fit<'a>(name: &str, array: &'a Array, file: &DataFile, convert: bool) -> Result<Cow<'a, Array>> {
    use FileFormat::*;
    let found = array.ty();
    let asked = match file.format {
        Raw(ScalarType::U8) => None,
        Raw(ty) => Some(ty),
        _ => file.named_type,
    };
    let ty = match (file.format, array.file_type()) {
        _ if asked.is_some() => {
            let ty = asked.unwrap_or(found);
            let shown = array.record().map_or(found.name(), |_| "records");
            require!(
                ty == found || convert,
                "it is {shown}, and the file is {ty}; add --convert to convert it"
            );
            ty
        }
        (Npy | Npz | Safetensors, FileType::Bool) => {
            return Ok(array.convert(ScalarType::Bool).map(Cow::Owned).unwrap_or_else(|_| {
                log::warn!(
                    "`{name}` came as bool, and is saved as {found}: it has other values now"
                );
                Cow::Borrowed(array)
            }));
        }
        (Safetensors, FileType::Records(_)) => {
            log::warn!("safetensors has no records, so `{name}` is saved as its bytes");
            found
        }
        (Npy | Npz, _) if array.unknown_in(Npy).is_some() => found,
        (Npy | Npz, _) if convert && found == ScalarType::Bf16 => ScalarType::F32,
        (Png, _) if convert && !found.is_float() && found != ScalarType::U16 => ScalarType::U8,
        _ => found,
    };
    if ty == found { Ok(Cow::Borrowed(array)) } else { array.convert(ty).map(Cow::Owned) }
}
