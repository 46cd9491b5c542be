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

/// How a process that restarts itself finds its journal again. It is not for users to set.
#[cfg(target_os = "linux")]
const JOURNAL: &str = "VKRUN_JOURNAL";

#[cfg(target_os = "linux")]
pub fn journal() -> Option<String> {
    env::var(JOURNAL).ok()
}

/// Every variable as `NAME=VALUE`, for a restart with this journal.
#[cfg(target_os = "linux")]
pub fn all_with_journal(journal: &str) -> Vec<std::ffi::OsString> {
    let others = env::vars_os().filter(|(name, _)| name != JOURNAL);
    let all = others.chain([(JOURNAL.into(), journal.into())]);
    all.map(|(name, value)| [name, value].join("=".as_ref())).collect()
}
