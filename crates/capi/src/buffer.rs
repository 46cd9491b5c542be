//! Buffers, which C sees as bytes.

use std::{ffi::c_void, mem::MaybeUninit};

use vkrun::Result;

use crate::arguments::{array, invalid, output, required};
use crate::context::Context;
use crate::status::{Status, answer, call, create, destroy};

/// Device memory, or a range of it. It belongs to the context that made it.
#[derive(Debug)]
pub struct Buffer(pub(crate) vkrun::Buffer<u8>);

fn range(buffer: Option<&Buffer>, offset: usize, size: usize) -> Result<vkrun::Buffer<u8>> {
    let overflow = || invalid(format!("{size} bytes at offset {offset} end beyond any buffer"));
    required(buffer, "buffer")?.0.slice(offset..offset.checked_add(size).ok_or_else(overflow)?)
}

/// Makes a buffer of zeros.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_buffer_zeros(
    context: Option<&Context>,
    size_bytes: usize,
    out: Option<&mut MaybeUninit<*mut Buffer>>,
) -> Status {
    create(out, || required(context, "context")?.0.zeros(size_bytes).map(Buffer))
}

/// Makes a buffer that holds a copy of `data`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_buffer_upload(
    context: Option<&Context>,
    data: *const c_void,
    size_bytes: usize,
    out: Option<&mut MaybeUninit<*mut Buffer>>,
) -> Status {
    create(out, || {
        // SAFETY: the header's rules.
        let data = unsafe { array(data.cast::<u8>(), size_bytes, "data")? };
        required(context, "context")?.0.upload(data).map(Buffer)
    })
}

/// Makes a view of a range of `buffer`. It is a buffer itself, and keeps the memory alive.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_buffer_slice(
    buffer: Option<&Buffer>,
    offset_bytes: usize,
    size_bytes: usize,
    out: Option<&mut MaybeUninit<*mut Buffer>>,
) -> Status {
    create(out, || range(buffer, offset_bytes, size_bytes).map(Buffer))
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_buffer_destroy(buffer: Option<Box<Buffer>>) {
    destroy(buffer);
}

/// The size of the buffer, or of the range that it views.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_buffer_size_bytes(
    buffer: Option<&Buffer>,
    out: Option<&mut MaybeUninit<usize>>,
) -> Status {
    answer(out, || Ok(required(buffer, "buffer")?.0.len()))
}

/// Queues a write of `data` into a range of the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_buffer_write(
    buffer: Option<&Buffer>,
    offset_bytes: usize,
    data: *const c_void,
    size_bytes: usize,
) -> Status {
    call(|| {
        // SAFETY: the header's rules.
        let data = unsafe { array(data.cast(), size_bytes, "data")? };
        range(buffer, offset_bytes, size_bytes)?.write(data)
    })
}

/// Waits for the buffer's last writer, and reads a range of it into `data`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_buffer_read(
    buffer: Option<&Buffer>,
    offset_bytes: usize,
    data: *mut c_void,
    size_bytes: usize,
) -> Status {
    call(|| {
        // SAFETY: the header's rules.
        let data = unsafe { output(data.cast(), size_bytes, "data")? };
        range(buffer, offset_bytes, size_bytes)?.read_into(data)
    })
}

/// Queues setting every byte to `value`.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_buffer_fill(buffer: Option<&Buffer>, value: u8) -> Status {
    call(|| required(buffer, "buffer")?.0.fill(value))
}

/// Queues a copy between buffers of the same size, also across contexts and devices.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_buffer_copy(to: Option<&Buffer>, from: Option<&Buffer>) -> Status {
    call(|| required(to, "to")?.0.copy_from(&required(from, "from")?.0))
}
