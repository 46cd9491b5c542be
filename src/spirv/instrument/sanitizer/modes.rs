//! What the sanitizer checks.

use crate::mode_set::mode_set;

/// One kind of bug that the sanitizer looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SanitizerMode {
    /// `memory`: accesses out of bounds, bad device addresses, and writes to what is read-only.
    Memory,
    /// `race`: data races in shared memory and in buffers.
    Race,
    /// `init`: uses of memory and variables that were never written.
    Init,
    /// `sync`: barriers that only part of a workgroup reaches, and shuffles from inactive lanes.
    Sync,
    /// `math`: integer division by zero, shifts past the width, and floats that do not fit their
    /// integer.
    Math,
    /// `loop`: loops that outrun their [budget](crate::RuntimeConfig::loop_budget).
    Loop,
    /// `nan`: a NaN or an infinity that is made from finite values.
    Nan,
}

mode_set! {
    /// A set of [`SanitizerMode`]s. It parses from, and shows as, a list like `memory,race`, or
    /// `off`.
    SanitizerModes of SanitizerMode, "sanitizer", on = DEFAULT, all = ALL;
    /// The name in `--sanitize` and `VKRUN_SANITIZE`.
    Memory = "memory", Race = "race", Init = "init", Sync = "sync", Math = "math", Loop = "loop",
    Nan = "nan"
}

impl SanitizerModes {
    /// Every mode but `nan`, since many correct kernels make an infinity on purpose. It parses from
    /// `on` and `1`.
    pub const DEFAULT: Self = Self::ALL.without(SanitizerMode::Nan);
    /// Every mode. It parses from `all`.
    pub const ALL: Self = Self((1 << SanitizerMode::ALL.len()) - 1);
}
