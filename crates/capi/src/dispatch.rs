//! Running a kernel.

use std::ffi::c_char;

use vkrun::{Result, Scalar};

use crate::arguments::{Constant, array, invalid, required, text};
use crate::status::{Status, call};
use crate::{buffer::Buffer, context::Context, kernel::Kernel};

#[repr(C)]
#[derive(Debug)]
pub struct Binding {
    /// The shader's name for it, or "BINDING" or "SET.BINDING" in digits.
    pub name: *const c_char,
    pub buffer: *const Buffer,
}

/// What a kernel is run with.
#[repr(C)]
#[derive(Debug)]
pub struct Arguments {
    pub bindings: *const Binding,
    pub binding_count: usize,
    /// The push constants.
    pub constants: *const Constant,
    pub constant_count: usize,
    /// How many of `size` are given: 1, 2 or 3.
    pub dimensions: usize,
    /// The invocations along each axis, which are rounded up to whole groups.
    pub size: [usize; 3],
    /// Makes `size` count groups.
    pub size_is_groups: bool,
}

/// [`Arguments`], with every pointer followed.
pub(crate) struct Parsed<'a> {
    bindings: Vec<(&'a str, &'a vkrun::Buffer<u8>)>,
    constants: Vec<(&'a str, Vec<Scalar>)>,
    size: Option<[usize; 3]>,
    size_is_groups: bool,
}

impl<'a> Parsed<'a> {
    /// The pointers in `arguments` must be null or valid.
    pub(crate) unsafe fn new(arguments: Option<&'a Arguments>) -> Result<Self> {
        let arguments = required(arguments, "arguments")?;
        let &Arguments { dimensions, size, size_is_groups, .. } = arguments;
        if dimensions > 3 {
            return Err(invalid(format!("`dimensions` is {dimensions}, and the most is 3")));
        }
        let size = std::array::from_fn(|axis| if axis < dimensions { size[axis] } else { 1 });
        let size = (dimensions > 0).then_some(size);
        let mut parsed = Self { bindings: Vec::new(), constants: Vec::new(), size, size_is_groups };
        // SAFETY: the caller's promise.
        unsafe {
            for binding in array(arguments.bindings, arguments.binding_count, "bindings")? {
                let buffer = required(binding.buffer.as_ref(), "bindings[].buffer")?;
                parsed.bindings.push((text(binding.name, "bindings[].name")?, &buffer.0));
            }
            for constant in array(arguments.constants, arguments.constant_count, "constants")? {
                parsed.constants.push(constant.read()?);
            }
        }
        Ok(parsed)
    }

    pub(crate) fn apply(&self, dispatch: &mut vkrun::Dispatch<'a>) {
        for &(name, buffer) in &self.bindings {
            dispatch.bind(name, buffer);
        }
        for (name, values) in &self.constants {
            dispatch.push(name, &values[..]);
        }
        match self.size {
            Some(size) if self.size_is_groups => dispatch.groups(size),
            Some(size) => dispatch.threads(size),
            None => dispatch,
        };
    }
}

/// Queues a run of `kernel`. Every binding and push constant must be given. Barriers are automatic.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_dispatch(
    context: Option<&Context>,
    kernel: Option<&Kernel>,
    arguments: Option<&Arguments>,
) -> Status {
    call(|| {
        // SAFETY: the header's rules.
        let arguments = unsafe { Parsed::new(arguments)? };
        let mut dispatch = required(context, "context")?.0.dispatch(&required(kernel, "kernel")?.0);
        arguments.apply(&mut dispatch);
        dispatch.run()
    })
}
