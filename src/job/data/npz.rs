//! NumPy's `.npz` files: ZIP archives of `.npy` files.

use std::{
    collections::HashMap,
    io::{self, Read, Seek, Write},
};

use vkrun::Result;
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::{
    Array,
    archive::{choose_key, damaged, digest},
    npy,
};
use crate::job::error::{At, invalid, require};

pub(super) struct Archive<R>(ZipArchive<R>);

fn entry_name(key: &str) -> String {
    format!("{key}.npy")
}

impl<R: Read + Seek> Archive<R> {
    pub fn open(reader: R) -> Result<Self> {
        let archive = ZipArchive::new(reader);
        archive.map(Self).map_err(|cause| invalid!("it is no `.npz` archive: {cause}"))
    }

    pub fn read(&mut self, key: Option<&str>) -> Result<Array> {
        let has = |key: &str| self.0.index_for_name(&entry_name(key)).is_some();
        let names = self.0.file_names().flatten();
        let keys = names.filter_map(|name| name.strip_suffix(".npy").map(str::to_owned));
        let key = choose_key(key, has, keys)?;
        let entry = self.0.by_name(&entry_name(&key)).map_err(|cause| invalid!("{cause}"));
        entry.and_then(npy::read).at(format_args!("array `{key}`"))
    }

    /// Refuses an archive that holds something which a rewritten one would lack.
    fn check_can_take(&self, arrays: &[(&str, &Array)]) -> Result<()> {
        require!(
            !self.0.has_duplicate_names(),
            "it has two entries of one name, and one would be lost; save to another file"
        );
        require!(
            self.0.offset() == 0,
            "it has other data before the archive, which would be lost; save to another file"
        );
        for (key, _) in arrays {
            require!(
                self.0.index_for_name(key).is_none(),
                "NumPy would take its entry `{key}` for the array; choose another key"
            );
        }
        Ok(())
    }
}

/// Writes `old` with `arrays` in place of the entries of their names, and then the other arrays.
pub(super) fn write(
    arrays: &[(&str, &Array)],
    old: Option<impl Read + Seek>,
    out: impl Write + Seek,
) -> io::Result<()> {
    let mut archive = ZipWriter::new(out);
    let add = |archive: &mut ZipWriter<_>, (key, array): (&str, &Array), method| {
        let method = match method {
            CompressionMethod::Stored => method,
            _ => CompressionMethod::Deflated,
        };
        let options = SimpleFileOptions::default().compression_method(method).large_file(true);
        archive.start_file(entry_name(key), options)?;
        npy::write(array, archive)
    };
    let mut added = arrays.to_vec();
    // A new array is compressed if the one before it is.
    let mut method = CompressionMethod::Stored;
    if let Some(old) = old {
        let old = Archive::open(old).and_then(|old| old.check_can_take(arrays).map(|()| old));
        let Archive(mut old) = old.map_err(io::Error::other)?;
        archive.set_raw_comment(old.comment().into())?;
        let replaced = replaced_entries(arrays, &old);
        added.retain(|(key, _)| old.index_for_name(&entry_name(key)).is_none());
        for index in 0..old.len() {
            let entry = old.by_index_raw(index)?;
            method = entry.compression();
            match replaced.get(&index) {
                Some(&array) => add(&mut archive, array, method)?,
                None => archive.raw_copy_file(entry)?,
            }
        }
    }
    added.into_iter().try_for_each(|array| add(&mut archive, array, method))?;
    archive.finish()?;
    Ok(())
}

/// The arrays that `old` has already, by the index of their entry.
fn replaced_entries<'a>(
    arrays: &[(&'a str, &'a Array)],
    old: &ZipArchive<impl Read + Seek>,
) -> HashMap<usize, (&'a str, &'a Array)> {
    arrays.iter().filter_map(|&it| Some((old.index_for_name(&entry_name(it.0))?, it))).collect()
}

/// Checks that `new` gives `arrays`, and has all else that `old` has. Nothing old is decompressed.
pub(super) fn verify(
    arrays: &[(&str, &Array)],
    old: Option<impl Read + Seek>,
    new: impl Read + Seek,
) -> io::Result<()> {
    let mut new = ZipArchive::new(new)?;
    for (key, array) in arrays {
        let (header, values) = (npy::header(array)?, array.file_bytes());
        let found = digest(new.by_name(&entry_name(key))?)?;
        if found != digest(header.chain(&*values))? {
            return Err(damaged(key));
        }
    }
    let Some(mut old) = old.map(ZipArchive::new).transpose()? else { return Ok(()) };
    let replaced = replaced_entries(arrays, &old);
    for index in (0..old.len()).filter(|index| !replaced.contains_key(index)) {
        if fingerprint(&mut new, index).ok() != Some(fingerprint(&mut old, index)?) {
            return Err(damaged(&String::from_utf8_lossy(old.by_index_raw(index)?.name_raw())));
        }
    }
    Ok(())
}

/// All that decides what a reader gets from an entry.
#[derive(PartialEq)]
struct Fingerprint {
    name: Vec<u8>,
    comment: Vec<u8>,
    method: CompressionMethod,
    checksum: u32,
    size: u64,
    stored_bytes: u128,
}

fn fingerprint(
    archive: &mut ZipArchive<impl Read + Seek>,
    index: usize,
) -> io::Result<Fingerprint> {
    let entry = archive.by_index_raw(index)?;
    Ok(Fingerprint {
        name: entry.name_raw().into(),
        comment: entry.comment_raw().into(),
        method: entry.compression(),
        checksum: entry.crc32(),
        size: entry.size(),
        stored_bytes: digest(entry)?,
    })
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;
    use crate::job::data::source::tests::load;

    #[test]
    fn a_rewritten_archive_with_any_fault_in_an_entry_is_caught() {
        let old = std::fs::read("tests/cli/data/compressed.npz").unwrap();
        let array = load("list:u8:7");
        let (arrays, mut new) = ([("c", &array)], Cursor::new(Vec::new()));
        write(&arrays, Some(Cursor::new(&old)), &mut new).unwrap();
        let passes =
            |new: &[u8]| verify(&arrays, Some(Cursor::new(&old)), Cursor::new(new)).is_ok();
        assert!(passes(new.get_ref()));

        let mut archive = ZipArchive::new(new.clone()).unwrap();
        for index in 0..3 {
            let entry = archive.by_index_raw(index).unwrap();
            let (data, listing) = (entry.data_start().unwrap(), entry.central_header_start());
            // Its data, and in the directory its checksum and name. A kept one's sizes too.
            let sizes = [listing + 20, listing + 24].into_iter().filter(|_| index < 2);
            for offset in [data + 5, listing + 16, listing + 46].into_iter().chain(sizes) {
                let mut faulty = new.get_ref().clone();
                faulty[offset as usize] ^= 0x10;
                assert!(!passes(&faulty), "entry {index}, byte {offset}");
            }
        }
    }
}
