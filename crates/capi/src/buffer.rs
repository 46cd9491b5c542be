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

/// Makes a buffer of `size` zero bytes.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_buffer_zeros(
    context: Option<&Context>,
    size: usize,
    out: Option<&mut MaybeUninit<*mut Buffer>>,
) -> Status {
    create(out, || required(context, "context")?.0.zeros(size).map(Buffer))
}

/// Makes a buffer that holds a copy of `data`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_buffer_upload(
    context: Option<&Context>,
    data: *const c_void,
    size: usize,
    out: Option<&mut MaybeUninit<*mut Buffer>>,
) -> Status {
    create(out, || {
        // SAFETY: the header's rules.
        let data = unsafe { array(data.cast::<u8>(), size, "data")? };
        required(context, "context")?.0.upload(data).map(Buffer)
    })
}

/// Makes a view of a range of `buffer`. It is a buffer itself, and keeps the memory alive.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_buffer_slice(
    buffer: Option<&Buffer>,
    offset: usize,
    size: usize,
    out: Option<&mut MaybeUninit<*mut Buffer>>,
) -> Status {
    create(out, || range(buffer, offset, size).map(Buffer))
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_buffer_destroy(buffer: Option<Box<Buffer>>) {
    destroy(buffer);
}

/// Its size in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_buffer_size(
    buffer: Option<&Buffer>,
    out: Option<&mut MaybeUninit<usize>>,
) -> Status {
    answer(out, || Ok(required(buffer, "buffer")?.0.len()))
}

/// Queues a write of `size` bytes at `offset`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_buffer_write(
    buffer: Option<&Buffer>,
    offset: usize,
    data: *const c_void,
    size: usize,
) -> Status {
    // SAFETY: the header's rules.
    call(|| range(buffer, offset, size)?.write(unsafe { array(data.cast(), size, "data")? }))
}

/// Waits for the buffer's last writer, and reads `size` bytes at `offset`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_buffer_read(
    buffer: Option<&Buffer>,
    offset: usize,
    data: *mut c_void,
    size: usize,
) -> Status {
    // SAFETY: the header's rules.
    call(|| range(buffer, offset, size)?.read_into(unsafe { output(data.cast(), size, "data")? }))
}

/// Queues setting every byte to `value`.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_buffer_fill(buffer: Option<&Buffer>, value: u8) -> Status {
    call(|| required(buffer, "buffer")?.0.fill(value))
}

/// Queues a copy between buffers of one size, also across contexts and devices.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_buffer_copy(to: Option<&Buffer>, from: Option<&Buffer>) -> Status {
    call(|| required(to, "to")?.0.copy_from(&required(from, "from")?.0))
}
