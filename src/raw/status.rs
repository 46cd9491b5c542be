//! What Vulkan's status codes mean.

use ash::{prelude::VkResult, vk};

use crate::error::{Error, ErrorKind, Result};

pub(super) fn check<T>(call: &str, result: VkResult<T>) -> Result<T> {
    result.map_err(|code| error(call, code))
}

/// How many times a wait may fail before the objects that it protects are leaked instead of freed.
pub(super) const FAILED_WAITS: u32 = 50;

/// Repeats a wait that has no timeout until it succeeds or reports a lost device; either means that
/// the device is done with the work. Returns `false` after [`FAILED_WAITS`] failures.
pub(super) fn retry_wait(wait: impl Fn() -> VkResult<()>) -> bool {
    (0..FAILED_WAITS).any(|_| matches!(wait(), Ok(()) | Err(vk::Result::ERROR_DEVICE_LOST)))
}

#[cold]
pub(super) fn error(call: &str, code: vk::Result) -> Error {
    use vk::Result as Code;
    let (kind, meaning) = match code {
        Code::ERROR_OUT_OF_HOST_MEMORY => (ErrorKind::OutOfMemory, "the host is out of memory"),
        Code::ERROR_OUT_OF_DEVICE_MEMORY => (ErrorKind::OutOfMemory, "the device is out of memory"),
        Code::ERROR_OUT_OF_POOL_MEMORY | Code::ERROR_FRAGMENTED_POOL => {
            (ErrorKind::OutOfMemory, "a descriptor pool is full")
        }
        Code::ERROR_TOO_MANY_OBJECTS => {
            (ErrorKind::LimitExceeded, "the driver has too many objects of this type")
        }
        Code::ERROR_DEVICE_LOST => (ErrorKind::DeviceLost, "the device is lost"),
        Code::TIMEOUT => (ErrorKind::Timeout, "the wait timed out"),
        Code::ERROR_INCOMPATIBLE_DRIVER => {
            (ErrorKind::NoDriver, "the Vulkan loader found no driver")
        }
        Code::ERROR_LAYER_NOT_PRESENT => (ErrorKind::NoLayer, "a layer does not load"),
        Code::ERROR_EXTENSION_NOT_PRESENT => (ErrorKind::Unsupported, "an extension is missing"),
        Code::ERROR_FEATURE_NOT_PRESENT => (ErrorKind::Unsupported, "a feature is missing"),
        Code::ERROR_FORMAT_NOT_SUPPORTED => (ErrorKind::Unsupported, "the format is not supported"),
        Code::ERROR_VALIDATION_FAILED_EXT => (ErrorKind::Validation, "a layer refused the call"),
        _ => (ErrorKind::Driver, "the driver failed"),
    };
    Error::new(kind, format!("{meaning} ({call} returned {code:?})"))
}
