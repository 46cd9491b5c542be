//! NumPy's `.npz` files: ZIP archives of `.npy` files.

use std::io::{self, Read, Seek, Write};

use vkrun::Result;
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::{Array, npy, source::choose_key};
use crate::error::{At, invalid};

pub(super) fn read(reader: impl Read + Seek, key: Option<&str>) -> Result<Array> {
    let mut archive =
        ZipArchive::new(reader).map_err(|cause| invalid!("it is no `.npz` archive: {cause}"))?;
    let keys = archive.file_names().filter_map(|name| name.strip_suffix(".npy"));
    let key = choose_key(key, keys.map(str::to_owned).collect())?;
    let entry = archive.by_name(&format!("{key}.npy")).map_err(|cause| invalid!("{cause}"));
    entry.and_then(npy::read).at(format_args!("array `{key}`"))
}

/// Writes `arrays`, and the entries of `old` that they don't replace.
pub(super) fn write(
    arrays: &[(&str, &Array)],
    old: Option<impl Read + Seek>,
    out: impl Write + Seek,
) -> io::Result<()> {
    let mut archive = ZipWriter::new(out);
    if let Some(mut old) = old.map(ZipArchive::new).transpose()? {
        for index in 0..old.len() {
            let entry = old.by_index_raw(index)?;
            if !arrays.iter().any(|&(key, _)| entry.name().strip_suffix(".npy") == Some(key)) {
                archive.raw_copy_file(entry)?;
            }
        }
    }
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (key, array) in arrays {
        archive.start_file(format!("{key}.npy"), stored.large_file(true))?;
        npy::write(array, &mut archive)?;
    }
    archive.finish()?;
    Ok(())
}
