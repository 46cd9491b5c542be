//! Writing arrays to their files.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, BufReader, Write},
    path::Path,
};

use vkrun::{Result, ScalarType};

use super::{Array, DataFile, npy, npz, png, safetensors, source::FileFormat};
use crate::{
    error::{At, invalid, require},
    files::Staged,
};

type KeyedArrays<'a> = Vec<(&'a str, Cow<'a, Array>)>;

/// Writes each named array beside its file. No file changes until the results are committed.
///
/// An archive keeps the arrays that it already has under other keys. An array's key is its name,
/// unless the file gives one. With `convert`, an array takes on a type that its file can hold.
pub fn stage(outputs: &[(&str, &DataFile, Array)], convert: bool) -> Result<Vec<Staged>> {
    let mut files: Vec<(&DataFile, KeyedArrays<'_>)> = Vec::new();
    for (name, file, array) in outputs {
        let key = file.key.as_deref().unwrap_or(name);
        let array = fit(array, file.format, convert).at(format_args!("cannot save `{name}`"))?;
        match files.iter_mut().find(|(other, _)| is_same_path(&other.path, &file.path)) {
            None => files.push((file, vec![(key, array)])),
            Some((other, arrays)) => {
                let is_archive = matches!(file.format, FileFormat::Npz | FileFormat::Safetensors);
                let is_free = other.format == file.format && arrays.iter().all(|a| a.0 != key);
                require!(is_archive && is_free, "two arrays would be saved as `{file}`");
                arrays.push((key, array));
            }
        }
    }
    let stage_one = |(file, arrays): &(&DataFile, KeyedArrays<'_>)| {
        let arrays: Vec<_> = arrays.iter().map(|(key, array)| (*key, &**array)).collect();
        Staged::new(&file.path, |out| match file.format {
            FileFormat::Npy => npy::write(arrays[0].1, out),
            FileFormat::Png => png::write(arrays[0].1, out),
            FileFormat::Raw(_) => out.write_all(arrays[0].1.bytes()),
            FileFormat::Npz => npz::write(&arrays, open_old(&file.path)?, out),
            FileFormat::Safetensors => safetensors::write(&arrays, open_old(&file.path)?, out),
        })
    };
    files.iter().map(stage_one).collect()
}

/// Neither file need exist yet.
fn is_same_path(a: &Path, b: &Path) -> bool {
    let folder = |path: &Path| path.with_file_name(".").canonicalize().ok();
    a.file_name() == b.file_name() && folder(a) == folder(b)
}

/// The archive that is being replaced, if there is one.
fn open_old(path: &Path) -> io::Result<Option<BufReader<File>>> {
    match path.metadata() {
        Ok(old) if old.is_file() && old.len() > 0 => Ok(Some(BufReader::new(File::open(path)?))),
        _ => Ok(None),
    }
}

fn fit(array: &Array, format: FileFormat, convert: bool) -> Result<Cow<'_, Array>> {
    let ty = match (format, array.ty()) {
        (FileFormat::Raw(ScalarType::U8), found) => found,
        (FileFormat::Raw(ty), found) if ty != found && !convert => {
            return Err(invalid!(
                "it is {found}, and the file is {ty}; add --convert to convert it"
            ));
        }
        (FileFormat::Raw(ty), _) => ty,
        (FileFormat::Npy | FileFormat::Npz, ScalarType::Bf16) if convert => ScalarType::F32,
        (FileFormat::Png, found) if convert && !found.is_float() && found != ScalarType::U16 => {
            ScalarType::U8
        }
        (_, found) => found,
    };
    if ty == array.ty() { Ok(Cow::Borrowed(array)) } else { array.convert(ty).map(Cow::Owned) }
}
