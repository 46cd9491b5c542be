//! The library's errors as the package's exceptions.

use pyo3::{PyErr, exceptions::PyKeyboardInterrupt};
use vkrun::{Error, ErrorKind};

mod python {
    use pyo3::import_exception;

    import_exception!(vkrun._errors, Error);
    import_exception!(vkrun._errors, ArgumentError);
    import_exception!(vkrun._errors, CompileError);
    import_exception!(vkrun._errors, DeviceError);
    import_exception!(vkrun._errors, FileError);
    import_exception!(vkrun._errors, OutOfMemoryError);
    import_exception!(vkrun._errors, ValidationError);
}

/// Advice that names a setting gets Python's words for it. `tests/test_kernels.py` expects each of
/// them, and so fails if the library's text changes.
pub fn exception(error: Error) -> PyErr {
    use ErrorKind::*;
    let text = (error.to_string())
        .replace("`Compiler::define`", "`spec={name: value}`")
        .replace("`allow_overlap(true)`", "`allow_overlap=True`");
    match error.kind() {
        InvalidArgument | LimitExceeded => python::ArgumentError::new_err(text),
        Compile | InvalidShader | NoCompiler => python::CompileError::new_err(text),
        Io => python::FileError::new_err(text),
        Validation => python::ValidationError::new_err(text),
        OutOfMemory => python::OutOfMemoryError::new_err(text),
        Interrupted => PyKeyboardInterrupt::new_err(text),
        NoLoader | NoDriver | NoDevice | NoLayer | Unsupported | Timeout | DeviceLost | Driver => {
            python::DeviceError::new_err(text)
        }
        _ => python::Error::new_err(text),
    }
}

/// The error of a wrong argument, with a formatted text.
macro_rules! invalid {
    ($($text:tt)+) => {
        vkrun::Error::new(vkrun::ErrorKind::InvalidArgument, format!($($text)+))
    };
}
pub(crate) use invalid;
