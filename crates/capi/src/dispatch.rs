//! Running a kernel.

use std::ffi::c_char;

use vkrun::{Result, Scalar};

use crate::arguments::{array, invalid, required, text};
use crate::growing::{self, Growing};
use crate::status::{Status, call};
use crate::{buffer::Buffer, constant::Constant, context::Context, kernel::Kernel};

/// A buffer for one of a shader's storage or uniform blocks.
#[repr(C)]
#[derive(Debug)]
pub struct Binding {
    /// The shader's name for it, or "BINDING" or "SET.BINDING" in digits.
    pub name: *const c_char,
    pub buffer: *const Buffer,
}

/// What the sides of a grid count.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum GridUnit {
    /// Invocations, which are rounded up to whole workgroups.
    Threads = 0,
    Groups = 1,
}

pub type RawGridUnit = u32;

/// What a kernel is run with.
#[repr(C)]
#[derive(Debug)]
pub struct Arguments {
    pub struct_size: usize,
    pub bindings: *const Binding,
    pub binding_count: usize,
    /// The push constants.
    pub constants: *const Constant,
    pub constant_count: usize,
    pub grid_unit: RawGridUnit,
    /// How many sides of `grid` are given: 1, 2 or 3.
    pub grid_dimensions: u32,
    pub grid: [usize; 3],
}

// SAFETY: it is `repr(C)`, and holds numbers and raw pointers.
unsafe impl Growing for Arguments {}

impl Arguments {
    fn grid(&self) -> Result<Option<(GridUnit, [usize; 3])>> {
        let (unit, dimensions) = (self.grid_unit, self.grid_dimensions as usize);
        let known = [GridUnit::Threads, GridUnit::Groups].into_iter().find(|&u| u as u32 == unit);
        let unit = known
            .ok_or_else(|| invalid(format!("`grid_unit` is {unit}, which is no VkrunGridUnit")))?;
        if dimensions > 3 {
            return Err(invalid(format!("`grid_dimensions` is {dimensions}, and the most is 3")));
        }
        let sides = std::array::from_fn(|axis| if axis < dimensions { self.grid[axis] } else { 1 });
        Ok((dimensions > 0).then_some((unit, sides)))
    }
}

/// [`Arguments`], with every pointer followed.
pub(crate) struct Parsed<'a> {
    bindings: Vec<(&'a str, &'a vkrun::Buffer<u8>)>,
    constants: Vec<(&'a str, Vec<Scalar>)>,
    grid: Option<(GridUnit, [usize; 3])>,
}

impl<'a> Parsed<'a> {
    /// `arguments`, and the pointers in it, must be null or valid for `'a`.
    pub(crate) unsafe fn new(arguments: *const Arguments) -> Result<Self> {
        // SAFETY: the caller's promise.
        let arguments = unsafe { growing::read(arguments, "arguments")? };
        let mut parsed =
            Self { bindings: Vec::new(), constants: Vec::new(), grid: arguments.grid()? };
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

    pub(crate) fn apply<'d>(
        &self,
        dispatch: &'d mut vkrun::Dispatch<'a>,
    ) -> &'d mut vkrun::Dispatch<'a> {
        for &(name, buffer) in &self.bindings {
            dispatch.bind(name, buffer);
        }
        for (name, values) in &self.constants {
            dispatch.push(name, &values[..]);
        }
        match self.grid {
            Some((GridUnit::Threads, sides)) => dispatch.threads(sides),
            Some((GridUnit::Groups, sides)) => dispatch.groups(sides),
            None => dispatch,
        }
    }
}

/// Queues a run of `kernel`. Every binding and push constant must be given. Barriers are automatic.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_dispatch(
    context: Option<&Context>,
    kernel: Option<&Kernel>,
    arguments: *const Arguments,
) -> Status {
    call(|| {
        // SAFETY: the header's rules.
        let arguments = unsafe { Parsed::new(arguments)? };
        let mut dispatch = required(context, "context")?.0.dispatch(&required(kernel, "kernel")?.0);
        arguments.apply(&mut dispatch).run()
    })
}
