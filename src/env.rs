//! The only reader of environment variables.

use std::{env, ffi::OsString, path::PathBuf};

/// The variables that configure a runtime. An empty one counts as unset.
#[derive(Clone, Debug, Default)]
pub(crate) struct Environment {
    /// `VKRUN_DEVICE`
    pub device: Option<String>,
    /// `VKRUN_VALIDATE`
    pub validate: Option<String>,
    /// `VKRUN_SANITIZE`
    pub sanitize: Option<String>,
    /// `VKRUN_LOOP_BUDGET`
    pub loop_budget: Option<String>,
    /// `VKRUN_ROBUST_BUFFER_ACCESS`
    pub robust: Option<String>,
    /// `VKRUN_LOADER`
    pub loader: Option<PathBuf>,
    /// `VKRUN_CACHE_DIR`
    pub cache_dir: Option<PathBuf>,
    /// `VULKAN_SDK`
    pub sdk: Option<PathBuf>,
}

impl Environment {
    pub(crate) fn read() -> Self {
        Self {
            device: text("VKRUN_DEVICE"),
            validate: text("VKRUN_VALIDATE"),
            sanitize: text("VKRUN_SANITIZE"),
            loop_budget: text("VKRUN_LOOP_BUDGET"),
            robust: text("VKRUN_ROBUST_BUFFER_ACCESS"),
            loader: variable("VKRUN_LOADER").map(PathBuf::from),
            cache_dir: variable("VKRUN_CACHE_DIR").map(PathBuf::from),
            sdk: variable("VULKAN_SDK").map(PathBuf::from),
        }
    }
}

/// Where the tool and Python keep compiled shaders, pipelines and measurements: `VKRUN_CACHE_DIR`,
/// or else `vkrun` in the user's cache folder. It is no part of the stable API.
pub fn user_cache_dir() -> Option<PathBuf> {
    let path = |name| variable(name).map(PathBuf::from);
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

/// What the word means, if it is one for on or for off.
pub(crate) fn switch(word: &str) -> Option<bool> {
    match word.trim().to_ascii_lowercase().as_str() {
        "0" | "off" | "false" | "no" => Some(false),
        "1" | "on" | "true" | "yes" => Some(true),
        _ => None,
    }
}

/// A variable for which being empty differs from being unset.
pub(crate) fn text_or_empty(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub(crate) fn text(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().into_owned())
}
