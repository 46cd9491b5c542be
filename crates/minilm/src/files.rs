//! The model's files, in a folder or from the model hub.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::Result;

const REPOSITORY: &str = "sentence-transformers/all-MiniLM-L6-v2";

pub const CONFIG: &str = "config.json";
pub const VOCABULARY: &str = "vocab.txt";
pub const WEIGHTS: &str = "model.safetensors";

pub fn read(folder: &Path, name: &str) -> Result<Vec<u8>> {
    let path = folder.join(name);
    fs::read(&path).map_err(|error| format!("cannot read `{}`: {error}", path.display()).into())
}

/// The folder in the user's cache that holds the model. Missing files are first fetched with
/// `curl` from the model hub, or from the mirror that `HF_ENDPOINT` names.
///
/// # Errors
/// If there is no cache folder, no `curl` or no connection.
pub fn download() -> Result<PathBuf> {
    let model = hub::Hub::from_env().model(REPOSITORY, hub::cache_folder("vkrun-minilm")?)?;
    for name in [CONFIG, VOCABULARY, WEIGHTS] {
        model.fetch(name)?;
    }
    Ok(model.folder().to_owned())
}
