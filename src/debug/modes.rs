//! Whether the validation layer runs, and what it checks.

use std::{fmt, str::FromStr};

use crate::error::{Error, Result, error};

/// Whether a runtime uses the Khronos validation layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Validation {
    /// It does not.
    #[default]
    Off,
    /// It does if it can, and otherwise warns once.
    Optional,
    /// It does, or fails to start.
    Required,
}

/// One of the validation layer's jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ValidationMode {
    /// `core`: calls and shaders that break Vulkan's rules.
    Core,
    /// `sync`: missing barriers.
    Sync,
    /// `gpu`: bad indices and addresses in running shaders. Turns robust buffer access off.
    Gpu,
    /// `printf`: the output of `debugPrintfEXT`.
    Printf,
    /// `best`: advice on best practices.
    Best,
}

impl ValidationMode {
    const ALL: [Self; 5] = [Self::Core, Self::Sync, Self::Gpu, Self::Printf, Self::Best];

    /// The name in `--validate` and `VKRUN_VALIDATE`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Sync => "sync",
            Self::Gpu => "gpu",
            Self::Printf => "printf",
            Self::Best => "best",
        }
    }
}

impl fmt::Display for ValidationMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A set of [`ValidationMode`]s. It parses from, and shows as, a list like `core,sync`, or
/// `off`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ValidationModes(u8);

impl ValidationModes {
    /// No mode.
    pub const NONE: Self = Self(0);
    /// Core and synchronisation checks, which leave shaders as they are. The default.
    pub const STANDARD: Self = Self::NONE.with(ValidationMode::Core).with(ValidationMode::Sync);
    /// Every check that finds bugs, and printf. It parses from `all`, `on` and `1`.
    pub const THOROUGH: Self =
        Self::STANDARD.with(ValidationMode::Gpu).with(ValidationMode::Printf);

    /// These modes and one more.
    pub const fn with(self, mode: ValidationMode) -> Self {
        Self(self.0 | 1 << mode as u8)
    }

    /// These modes but one.
    pub const fn without(self, mode: ValidationMode) -> Self {
        Self(self.0 & !(1 << mode as u8))
    }

    /// Whether the mode is among them.
    pub const fn contains(self, mode: ValidationMode) -> bool {
        self.0 >> mode as u8 & 1 == 1
    }

    /// Whether there is none.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The modes.
    pub fn iter(self) -> impl Iterator<Item = ValidationMode> {
        ValidationMode::ALL.into_iter().filter(move |&mode| self.contains(mode))
    }

    /// Whether the layer rewrites shaders.
    pub(crate) fn instruments_shaders(self) -> bool {
        self.contains(ValidationMode::Gpu) || self.contains(ValidationMode::Printf)
    }
}

impl Default for ValidationModes {
    fn default() -> Self {
        Self::STANDARD
    }
}

impl From<ValidationMode> for ValidationModes {
    fn from(mode: ValidationMode) -> Self {
        Self::NONE.with(mode)
    }
}

impl FromIterator<ValidationMode> for ValidationModes {
    fn from_iter<I: IntoIterator<Item = ValidationMode>>(modes: I) -> Self {
        modes.into_iter().fold(Self::NONE, Self::with)
    }
}

impl FromStr for ValidationModes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_ascii_lowercase();
        match text.as_str() {
            "0" | "off" | "false" | "no" => return Ok(Self::NONE),
            "1" | "on" | "true" | "yes" => return Ok(Self::THOROUGH),
            _ => {}
        }
        text.split(',').map(str::trim).try_fold(Self::NONE, |modes, word| match ValidationMode::ALL
            .into_iter()
            .find(|mode| mode.name() == word)
        {
            Some(mode) => Ok(modes.with(mode)),
            None if word == "all" => Ok(Self(modes.0 | Self::THOROUGH.0)),
            None => Err(error!(
                InvalidArgument,
                "`{word}` is not a validation mode; they are core, sync, gpu, printf and best"
            )),
        })
    }
}

impl fmt::Display for ValidationModes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.iter().map(ValidationMode::name).collect();
        f.pad(&if names.is_empty() { "off".to_owned() } else { names.join(",") })
    }
}

impl fmt::Debug for ValidationModes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_parse_in_any_case_and_order() {
        let shown = |text: &str| text.parse::<ValidationModes>().unwrap().to_string();
        assert_eq!(shown("Sync, CORE"), "core,sync");
        assert_eq!(shown("1"), "core,sync,gpu,printf");
        assert_eq!(shown("best,all"), "core,sync,gpu,printf,best");
        assert_eq!(shown("OFF"), "off");
    }

    #[test]
    fn an_unknown_mode_is_named() {
        let error = "core,snyc".parse::<ValidationModes>().unwrap_err();
        assert!(error.to_string().starts_with("`snyc` is not"));
    }
}
