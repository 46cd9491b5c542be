//! The tool's only reader of environment variables.

use std::{env, path::PathBuf};

/// Where compiled shaders, pipelines and measurements are kept: `VKRUN_CACHE_DIR`, or else
/// `vkrun` in the user's cache folder.
pub fn cache_dir() -> Option<PathBuf> {
    let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_user = || {
        if cfg!(windows) {
            path("LOCALAPPDATA")
        } else if cfg!(target_os = "macos") {
            path("HOME").map(|home| home.join("Library/Caches"))
        } else {
            path("XDG_CACHE_HOME").or_else(|| path("HOME").map(|home| home.join(".cache")))
        }
    };
    path("VKRUN_CACHE_DIR").or_else(|| Some(of_user()?.join("vkrun")))
}
