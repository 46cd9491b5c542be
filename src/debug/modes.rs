//! Whether the validation layer runs, and what it checks.

use crate::mode_set::mode_set;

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

/// One kind of check that the validation layer makes.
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

mode_set! {
    /// A set of [`ValidationMode`]s. It parses from, and shows as, a list like `core,sync`, or
    /// `off`.
    ValidationModes of ValidationMode, "validation", on = THOROUGH, all = THOROUGH;
    /// The name in `--validate` and `VKRUN_VALIDATE`.
    Core = "core", Sync = "sync", Gpu = "gpu", Printf = "printf", Best = "best"
}

impl ValidationModes {
    /// Core and synchronisation checks, which leave shaders as they are. The default.
    pub const STANDARD: Self = Self::NONE.with(ValidationMode::Core).with(ValidationMode::Sync);
    /// Every check that finds bugs, and printf. It parses from `all`, `on` and `1`.
    pub const THOROUGH: Self =
        Self::STANDARD.with(ValidationMode::Gpu).with(ValidationMode::Printf);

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
