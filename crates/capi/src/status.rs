//! Turns errors and panics into a status and a text.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use vkrun::{ErrorKind, Result};

use crate::arguments::{c_string, required};

/// The outcome of a call. Every value but 0 is a failure.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok = 0,
    /// A pointer is null, or a name, type, size, range or owner is wrong.
    InvalidArgument = 1,
    /// The input is not SPIR-V, or not a compute shader.
    InvalidShader = 2,
    /// The shader's source does not compile.
    Compile = 3,
    /// A file could not be read or written.
    Io = 4,
    /// A check found a bug in the program.
    Validation = 5,
    /// No Vulkan loader could be opened.
    NoLoader = 6,
    /// The loader found no driver.
    NoDriver = 7,
    /// No device matches the selector.
    NoDevice = 8,
    /// The validation layer was asked for, and is missing.
    NoLayer = 9,
    /// Shader source was given, and `glslc` does not run.
    NoCompiler = 10,
    /// The device, or this version of the library, lacks a feature.
    Unsupported = 11,
    /// The request is above one of the device's limits.
    LimitExceeded = 12,
    /// Memory ran out. The context stays usable.
    OutOfMemory = 13,
    /// A wait ran out of time. The work goes on.
    Timeout = 14,
    /// The device is lost. A new context can work.
    DeviceLost = 15,
    /// The driver failed in another way.
    Driver = 16,
    /// A bug in vkrun. Destroy the handles that the call was given.
    Internal = 17,
}

pub type RawStatus = u32;

impl From<ErrorKind> for Status {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::InvalidArgument => Self::InvalidArgument,
            ErrorKind::InvalidShader => Self::InvalidShader,
            ErrorKind::Compile => Self::Compile,
            ErrorKind::Io => Self::Io,
            ErrorKind::Validation => Self::Validation,
            ErrorKind::NoLoader => Self::NoLoader,
            ErrorKind::NoDriver => Self::NoDriver,
            ErrorKind::NoDevice => Self::NoDevice,
            ErrorKind::NoLayer => Self::NoLayer,
            ErrorKind::NoCompiler => Self::NoCompiler,
            ErrorKind::Unsupported => Self::Unsupported,
            ErrorKind::LimitExceeded => Self::LimitExceeded,
            ErrorKind::OutOfMemory => Self::OutOfMemory,
            ErrorKind::Timeout => Self::Timeout,
            ErrorKind::DeviceLost => Self::DeviceLost,
            ErrorKind::Driver => Self::Driver,
            _ => Self::Internal,
        }
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Why this thread's latest failed call failed, or "". The text is for people, and may change
/// between versions. It lasts until another call fails on this thread, or the thread ends.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_last_error() -> *const c_char {
    LAST_ERROR.try_with(|text| text.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub(crate) fn last_error() -> String {
    LAST_ERROR.try_with(|text| text.borrow().to_string_lossy().into_owned()).unwrap_or_default()
}

/// Runs the body of an exported function.
pub(crate) fn call(body: impl FnOnce() -> Result<()>) -> Status {
    let (status, text) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return Status::Ok,
        Ok(Err(error)) => (error.kind().into(), error.to_string()),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            (Status::Internal, format!("vkrun panicked: {text}"))
        }
    };
    // A thread that is exiting has nowhere to keep the text.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(&text)));
    status
}

/// Runs the body of a function that stores a value in `out`.
pub(crate) fn answer<T>(
    out: Option<&mut MaybeUninit<T>>,
    body: impl FnOnce() -> Result<T>,
) -> Status {
    call(|| {
        required(out, "out")?.write(body()?);
        Ok(())
    })
}

/// Runs the body of a function that makes a handle.
pub(crate) fn create<T>(
    out: Option<&mut MaybeUninit<*mut T>>,
    body: impl FnOnce() -> Result<T>,
) -> Status {
    call(|| {
        let out = required(out, "out")?.write(std::ptr::null_mut());
        *out = Box::into_raw(Box::new(body()?));
        Ok(())
    })
}

pub(crate) fn destroy<T>(handle: Option<Box<T>>) {
    call(|| {
        drop(handle);
        Ok(())
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(call(|| panic!("with a \0 in it")), Status::Internal);
        assert_eq!(last_error(), "vkrun panicked: with a  in it");
    }

    #[test]
    fn each_thread_has_its_own_last_error() {
        assert_eq!(answer(None, || Ok(1)), Status::InvalidArgument);
        assert_eq!(std::thread::spawn(last_error).join().unwrap(), "");
        assert_eq!(last_error(), "`out` is null");
    }
}
