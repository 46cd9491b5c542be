//! Reads what C passes in.

use std::ffi::{CStr, CString, c_char};

use vkrun::{Error, ErrorKind, Result};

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
    if count > 0 && !start.is_aligned() {
        return Err(invalid(format!("`{name}` is not aligned to {} bytes", align_of::<T>())));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misaligned_or_impossible_array_is_refused() {
        let words = [0u64; 2];
        let askew = words.as_ptr().wrapping_byte_add(1);
        let error = has_elements(askew, 1, "a").unwrap_err();
        assert_eq!(error.to_string(), format!("`a` is not aligned to {} bytes", align_of::<u64>()));
        assert!(!has_elements(askew, 0, "a").unwrap());
        assert!(has_elements(words.as_ptr(), usize::MAX / 8, "a").is_err());
    }
}
