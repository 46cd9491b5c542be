//! Stands in for this module on systems where memory cannot be exported as a file descriptor.

use std::sync::Arc;

use vkrun::{Buffer, Context, Error, ErrorKind, PhysicalDevice, Result};

fn unsupported<T>() -> Result<T> {
    Err(Error::new(ErrorKind::Unsupported, "exportable arrays need Linux"))
}

pub fn ordinal(_: &PhysicalDevice) -> Option<i32> {
    None
}

pub struct Exportable {
    pub buffer: Buffer<u8>,
}

impl Exportable {
    pub fn new(_: &Context, _size: usize) -> Result<Self> {
        unsupported()
    }

    pub fn map(&self, _: &Context) -> Result<u64> {
        unsupported()
    }
}

pub fn in_turn(
    _: &Context,
    _: &[Arc<Exportable>],
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    work()
}
