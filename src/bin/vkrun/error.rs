//! Exit statuses. Errors are the library's, and are worded with the helpers of its jobs.

pub(crate) use crate::job::error::{
    At, invalid, io_error, reported_error, require, suggest, wrong,
};
use vkrun::{Error, ErrorKind};

/// How the process ends.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize, serde::Serialize,
)]
pub enum Status {
    Success = 0,
    /// Wrong values, an error from the sanitizer or the layer, or a regression.
    CheckFailed = 1,
    BadInput = 2,
    /// The device, driver, layer or compiler cannot do it; or a kernel crashed or timed out.
    Unable = 3,
    /// What shells report for a command that Ctrl-C ended.
    Interrupted = 130,
}

impl Status {
    pub fn of(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Validation => Self::CheckFailed,
            kind if kind.is_environmental() => Self::Unable,
            _ => Self::BadInput,
        }
    }

    pub fn of_check(passed: bool) -> Self {
        if passed { Self::Success } else { Self::CheckFailed }
    }
}
