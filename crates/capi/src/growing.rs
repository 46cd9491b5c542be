//! Structs that later versions can add members to.
//!
//! A new member goes at the end, means today's behaviour when it is zero, and leaves no padding
//! after it. The first one starts where the first version's padding ends.

use std::mem::MaybeUninit;

use vkrun::{Error, ErrorKind, Result};

use crate::arguments::{array, invalid, required};
use crate::status::{Status, call};

/// Larger than any version of a struct will be, so that an uninitialised `struct_size` is usually
/// rejected.
const LARGEST: usize = 4096;

/// A struct that begins with `struct_size: usize`.
///
/// # Safety
/// It is `repr(C)`, and zero bytes are a valid value of it.
pub(crate) unsafe trait Growing: Sized {
    /// Its size in the first version. A struct that has grown states that here.
    const FIRST_SIZE: usize = size_of::<Self>();
}

/// The size that the caller has given to `*pointer`, which must be null or valid.
unsafe fn claimed_size<T: Growing>(pointer: *const T, name: &str) -> Result<usize> {
    let pointer = required((!pointer.is_null()).then_some(pointer), name)?;
    // SAFETY: the caller's promise, and `struct_size` comes first.
    let size = unsafe { pointer.cast::<usize>().read_unaligned() };
    if !(T::FIRST_SIZE..=LARGEST).contains(&size) {
        return Err(invalid(format!(
            "`{name}->struct_size` is {size}; set it to `sizeof *{name}`"
        )));
    }
    Ok(size)
}

/// A copy of the caller's struct. `pointer` must be null or valid.
pub(crate) unsafe fn read<T: Growing>(pointer: *const T, name: &str) -> Result<T> {
    let (bytes, mut copy) = (pointer.cast::<u8>(), MaybeUninit::<T>::zeroed());
    // SAFETY: the caller has `size` bytes there. What it lacks of `T` stays zero, which is valid.
    unsafe {
        let size = claimed_size(pointer, name)?;
        let known = size.min(size_of::<T>());
        if array(bytes.add(known), size - known, name)?.iter().any(|&byte| byte != 0) {
            let version = env!("CARGO_PKG_VERSION");
            let text =
                format!("`{name}` sets a member that vkrun {version} lacks; use a newer one");
            return Err(Error::new(ErrorKind::Unsupported, text));
        }
        bytes.copy_to_nonoverlapping(copy.as_mut_ptr().cast(), known);
        Ok(copy.assume_init())
    }
}

/// As [`read`], where null stands for a struct of zeros.
pub(crate) unsafe fn read_or_zeros<T: Growing>(pointer: *const T, name: &str) -> Result<T> {
    // SAFETY: the promises of `Growing` and of the caller.
    unsafe { if pointer.is_null() { Ok(std::mem::zeroed()) } else { read(pointer, name) } }
}

/// Runs the body of a function that fills in `out`, which must be null or valid. Its
/// `struct_size` stays as it is.
pub(crate) unsafe fn fill<T: Growing>(out: *mut T, body: impl FnOnce() -> Result<T>) -> Status {
    // SAFETY: the caller has `size` bytes there, and no more than those are written.
    call(|| unsafe {
        let (size, value) = (claimed_size(out, "out")?, body()?);
        let (bytes, known) = (out.cast::<u8>(), size.min(size_of::<T>()));
        bytes.copy_from_nonoverlapping((&raw const value).cast(), known);
        bytes.add(known).write_bytes(0, size - known);
        out.cast::<usize>().write_unaligned(size);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A second version, whose first had one word after its size.
    #[repr(C)]
    struct Grown([usize; 3]);

    // SAFETY: it is plain words.
    unsafe impl Growing for Grown {
        const FIRST_SIZE: usize = 2 * WORD;
    }

    const WORD: usize = size_of::<usize>();

    #[test]
    fn an_older_callers_struct_is_not_read_or_written_past_its_end() {
        let mut memory = [2 * WORD, 5, 99];
        let older = memory.as_mut_ptr().cast::<Grown>();
        // SAFETY: the memory has more than the two words that it claims.
        unsafe {
            assert_eq!(read(older, "older").unwrap().0[1..], [5, 0]);
            assert_eq!(fill(older, || Ok(Grown([0, 6, 7]))), Status::Ok);
        }
        assert_eq!(memory, [2 * WORD, 6, 99]);
    }
}
