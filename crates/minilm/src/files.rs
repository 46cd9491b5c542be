//! The model's files, in a folder or from the model hub.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{self, Command},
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
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = cache.ok_or("there is no home folder; set XDG_CACHE_HOME")?;
    let folder = folder.join("vkrun-minilm");
    fs::create_dir_all(&folder)
        .map_err(|error| format!("cannot create `{}`: {error}", folder.display()))?;
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
    for name in [CONFIG, VOCABULARY, WEIGHTS] {
        if !folder.join(name).exists() {
            fetch(&format!("{hub}/{REPOSITORY}/resolve/main/{name}"), &folder.join(name))?;
        }
    }
    Ok(folder)
}

/// The file gets its name only once it is whole.
fn fetch(url: &str, path: &Path) -> Result<()> {
    let partial = path.with_extension(format!("{}.part", process::id()));
    let status = Command::new("curl")
        .args(["--fail", "--location", "--silent", "--show-error", "--retry", "3", "--url", url])
        .arg("--output")
        .arg(&partial)
        .status()
        .map_err(|error| {
            format!("cannot run curl ({error}); install it, or give a model folder")
        })?;
    if !status.success() {
        // There is no file if the request failed before its first byte.
        let _ = fs::remove_file(&partial);
        return Err(format!("cannot download {url}: curl ended with {status}").into());
    }
    Ok(fs::rename(partial, path)?)
}
