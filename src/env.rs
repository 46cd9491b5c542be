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
            loader: variable("VKRUN_LOADER").map(PathBuf::from),
            cache_dir: variable("VKRUN_CACHE_DIR").map(PathBuf::from),
            sdk: variable("VULKAN_SDK").map(PathBuf::from),
        }
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub(crate) fn text(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().into_owned())
}
