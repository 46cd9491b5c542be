//! What the files of several arrays, `.npz` and `.safetensors`, have in common.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use vkrun::Result;
use xxhash_rust::xxh3::Xxh3;

use super::{Array, npz, safetensors, source::FileFormat};
use crate::job::{
    error::{At, invalid, quoted_list, suggest},
    files::{self, Input},
};

/// Each open archive takes a file descriptor, of which some systems allow only 256.
const MAX_OPEN: usize = 64;

enum Archive {
    Npz(npz::Archive<Box<dyn Input>>),
    Safetensors(safetensors::Archive<Box<dyn Input>>),
}

/// Archives that stay open, so that one's list of arrays is read once for all of them.
#[derive(Default)]
pub struct Archives(HashMap<PathBuf, Archive>);

impl Archives {
    pub(super) fn read(
        &mut self,
        path: &Path,
        format: FileFormat,
        key: Option<&str>,
    ) -> Result<Array> {
        let place = format!("cannot read `{}`", path.display());
        let mut archive = match self.0.remove(path) {
            Some(archive) => archive,
            None => {
                log::debug!("reading the list of arrays in `{}`", path.display());
                let reader = files::open(path)?;
                match format {
                    FileFormat::Npz => npz::Archive::open(reader).map(Archive::Npz),
                    _ => safetensors::Archive::open(reader).map(Archive::Safetensors),
                }
                .at(&place)?
            }
        };
        let array = match &mut archive {
            Archive::Npz(archive) => archive.read(key),
            Archive::Safetensors(archive) => archive.read(key),
        };
        if self.0.len() == MAX_OPEN {
            self.0.clear();
        }
        self.0.insert(path.to_owned(), archive);
        array.at(place)
    }
}

/// The array of an archive that `key` names. An archive of one array needs no key.
pub(super) fn choose_key(
    key: Option<&str>,
    has: impl FnOnce(&str) -> bool,
    keys: impl Iterator<Item = String>,
) -> Result<String> {
    if let Some(key) = key.filter(|key| has(key)) {
        return Ok(key.to_owned());
    }
    let mut keys: Vec<String> = keys.collect();
    keys.sort();
    match (key, keys.as_slice()) {
        (Some(key), _) => {
            Err(invalid!("it has no array `{key}`; {}", suggest(key, "arrays", keys)))
        }
        (None, [only]) => Ok(only.clone()),
        (None, _) => Err(invalid!("add `:KEY` to choose an array; it has {}", quoted_list(keys))),
    }
}

/// A hash of all that the reader gives.
pub(super) fn digest(reader: impl Read) -> io::Result<u128> {
    let (mut reader, mut hash) = (BufReader::new(reader), Xxh3::new());
    while let bytes @ [_, ..] = reader.fill_buf()? {
        let count = bytes.len();
        hash.update(bytes);
        reader.consume(count);
    }
    Ok(hash.digest128())
}

/// The error for a new archive that does not give back what was put in it.
pub(super) fn damaged(name: &str) -> io::Error {
    io::Error::other(format!("`{name}` is not intact in the new archive"))
}
