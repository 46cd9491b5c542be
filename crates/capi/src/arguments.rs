//! Reads what C passes in.

use std::ffi::{CStr, CString, c_char, c_void};

use vkrun::{Error, ErrorKind, Result, Scalar, ScalarType};

pub(crate) fn invalid(text: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, text)
}

pub(crate) fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| invalid(format!("`{name}` is null")))
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

/// `text` must be null or terminated.
pub(crate) unsafe fn optional_text<'a>(text: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: the caller's promise.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_str());
    text.transpose().map_err(|_| invalid(format!("`{name}` is not UTF-8")))
}

/// `text` must be null or terminated.
pub(crate) unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    required(unsafe { optional_text(text, name)? }, name)
}

/// Whether there is anything at `start`, after checking what a slice demands of it.
fn has_elements<T>(start: *const T, count: usize, name: &str) -> Result<bool> {
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(invalid(format!("`{name}` cannot have {count} elements")));
    }
    required((count == 0 || !start.is_null()).then_some(count > 0), name)
}

/// `start` must be null or point to `count` elements.
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if !has_elements(start, count, name)? {
        return Ok(&[]);
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

/// `start` must be null or point to `size` bytes that nothing else uses.
pub(crate) unsafe fn output<'a>(start: *mut u8, size: usize, name: &str) -> Result<&'a mut [u8]> {
    if !has_elements(start, size, name)? {
        return Ok(&mut []);
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts_mut(start, size) })
}

/// The C type of a constant's values. They are range-checked into the type that the shader declares.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum Type {
    Int32 = 1,
    Uint32 = 2,
    Int64 = 3,
    Uint64 = 4,
    Float = 5,
    Double = 6,
}

impl Type {
    const ALL: [(Self, ScalarType); 6] = [
        (Self::Int32, ScalarType::I32),
        (Self::Uint32, ScalarType::U32),
        (Self::Int64, ScalarType::I64),
        (Self::Uint64, ScalarType::U64),
        (Self::Float, ScalarType::F32),
        (Self::Double, ScalarType::F64),
    ];
}

/// A push constant or a specialisation constant. A `bool` is given as the integer 0 or 1.
#[repr(C)]
#[derive(Debug)]
pub struct Constant {
    pub name: *const c_char,
    /// A `VkrunType`.
    pub value_type: u32,
    pub values: *const c_void,
    /// 1 for a scalar, 3 for a `vec3`, and so on.
    pub count: usize,
}

impl Constant {
    /// Its pointers must be null or valid.
    pub(crate) unsafe fn read(&self) -> Result<(&str, Vec<Scalar>)> {
        // SAFETY: the caller's promise.
        let name = unsafe { text(self.name, "constants[].name")? };
        let known = Type::ALL.into_iter().find(|&(tag, _)| tag as u32 == self.value_type);
        let (_, ty) = known.ok_or_else(|| {
            invalid(format!("the type of `{name}` is {}, which is no VkrunType", self.value_type))
        })?;
        let size = self.count.saturating_mul(ty.size_bytes());
        // SAFETY: the caller's promise.
        let bytes = unsafe { array(self.values.cast::<u8>(), size, "constants[].values")? };
        let bits: Vec<u64> = match ty.size_bytes() {
            4 => bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word).into()).collect(),
            _ => bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect(),
        };
        Ok((name, bits.into_iter().map(|bits| Scalar::from_bits(bits, ty)).collect()))
    }
}
