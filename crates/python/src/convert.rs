//! Python's numbers, bytes and JSON as Rust's.

use pyo3::{
    buffer::PyBuffer,
    prelude::*,
    types::{PyBool, PyFloat, PyInt},
};
use serde::{Serialize, de::DeserializeOwned};
use vkrun::{Result, Scalar};

use crate::error::{exception, invalid};

/// `None` unless it is a `bool`, an `int` or a `float`.
#[inline]
pub fn scalar(value: &Bound<'_, PyAny>) -> Option<Scalar> {
    if let Ok(flag) = value.cast::<PyBool>() {
        return Some(flag.is_true().into());
    }
    if !value.is_instance_of::<PyInt>() {
        return value.cast::<PyFloat>().ok().map(|float| float.value().into());
    }
    let wider = |_| value.extract().map(Scalar::Int);
    let float = |_| value.extract::<f64>().map(Scalar::from);
    value.extract::<i64>().map(Scalar::from).or_else(wider).or_else(float).ok()
}

pub struct Number(pub Scalar);

impl FromPyObject<'_, '_> for Number {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        scalar(&value).map(Self).ok_or_else(|| {
            exception(invalid!("{} is no number that vkrun can hold", value.get_type()))
        })
    }
}

/// The memory of a Python object, which stays in place while this lives.
///
/// As with NumPy's own functions, another thread can change it meanwhile. The library only copies
/// such bytes, so that is the caller's race and affects nothing else.
pub struct Bytes(PyBuffer<u8>);

impl FromPyObject<'_, '_> for Bytes {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::get(&object)?;
        let is_whole = buffer.is_c_contiguous();
        is_whole.then_some(Self(buffer)).ok_or_else(|| exception(invalid!("the bytes have gaps")))
    }
}

impl Bytes {
    pub fn get(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous, and its owner keeps it until it is released.
            len => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), len) },
        }
    }

    pub fn get_mut(&mut self) -> Result<&mut [u8]> {
        match self.0.len_bytes() {
            _ if self.0.readonly() => Err(invalid!("the memory is read-only")),
            0 => Ok(&mut []),
            // SAFETY: as above, and it is writable. No call takes two of these.
            len => Ok(unsafe { std::slice::from_raw_parts_mut(self.0.buf_ptr().cast(), len) }),
        }
    }
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| invalid!("{cause}"))
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| invalid!("{cause}"))
}
