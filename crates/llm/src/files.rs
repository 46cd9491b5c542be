//! The files of a model's folder, and reading them with errors that name them.

use std::{fmt::Display, fs::File, path::Path};

use memmap2::Mmap;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub const CONFIG: &str = "config.json";
pub const GENERATION_CONFIG: &str = "generation_config.json";
pub const WEIGHTS: &str = "model.safetensors";
pub const WEIGHTS_INDEX: &str = "model.safetensors.index.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub const CHAT_TEMPLATE: &str = "chat_template.jinja";

/// Puts the path in front of an error.
pub fn about<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |error| format!("`{}`: {error}", path.display()).into()
}

pub fn map(path: &Path) -> Result<Mmap> {
    let cannot_read = |error| format!("cannot read `{}`: {error}", path.display());
    let file = File::open(path).map_err(cannot_read)?;
    // SAFETY: The mapping is only read, and this program never writes to a model's file: a download
    // gets its name once it is whole. That no other program changes the file meanwhile is a
    // condition that `Checkpoint` states.
    let bytes = unsafe { Mmap::map(&file) }.map_err(cannot_read)?;
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(about(path)(
            "this is a Git LFS pointer and not the file itself; run `git lfs pull` in its folder",
        ));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path) -> Result<String> {
    Ok(str::from_utf8(&map(path)?).map_err(about(path))?.to_owned())
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&map(path)?).map_err(about(path))
}

/// A missing file reads as one that sets nothing.
pub fn read_optional_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    if path.exists() { read_json(path) } else { Ok(T::default()) }
}
