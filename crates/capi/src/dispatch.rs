//! Running a kernel.

use std::ffi::c_char;

use vkrun::Result;

use crate::arguments::{array, invalid, required, text};
use crate::growing::{self, Growing};
use crate::status::{Status, call};
use crate::{
    buffer::Buffer, constant::Constant, context::Context, image::Image, kernel::Kernel,
    sampler::Sampler,
};

/// A buffer for one of a shader's storage or uniform blocks.
#[repr(C)]
#[derive(Debug)]
pub struct Binding {
    /// The shader's name for it, or "BINDING" or "SET.BINDING" in digits.
    pub name: *const c_char,
    pub buffer: *const Buffer,
}

/// An image, a sampler or both for one of a shader's bindings. What it does not take is null.
#[repr(C)]
#[derive(Debug)]
pub struct ImageBinding {
    /// As in `VkrunBinding`.
    pub name: *const c_char,
    pub image: *const Image,
    pub sampler: *const Sampler,
}

/// The unit of a grid's dimensions.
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
    /// How many dimensions of `grid` are given: 1, 2 or 3.
    pub grid_dimensions: u32,
    pub grid: [usize; 3],
    pub images: *const ImageBinding,
    pub image_count: usize,
}

// SAFETY: it is `repr(C)`, and holds numbers and raw pointers.
unsafe impl Growing for Arguments {
    const FIRST_SIZE: usize = std::mem::offset_of!(Self, images);
}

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

/// Follows every pointer. `arguments`, and the pointers in it, must be null or valid.
pub(crate) unsafe fn read(arguments: *const Arguments) -> Result<vkrun::Arguments> {
    // SAFETY: the caller's promise.
    let arguments = unsafe { growing::read(arguments, "arguments")? };
    let mut list = vkrun::Arguments::new();
    let grid = arguments.grid()?;
    // SAFETY: the caller's promise.
    unsafe {
        for binding in array(arguments.bindings, arguments.binding_count, "bindings")? {
            let Buffer(buffer) = required(binding.buffer.as_ref(), "bindings[].buffer")?;
            list.bind(text(binding.name, "bindings[].name")?, buffer.clone());
        }
        for binding in array(arguments.images, arguments.image_count, "images")? {
            let name = text(binding.name, "images[].name")?;
            match (binding.image.as_ref(), binding.sampler.as_ref()) {
                (Some(image), Some(sampler)) => {
                    list.bind(name, (image.0.clone(), sampler.0.clone()))
                }
                (None, Some(sampler)) => list.bind(name, sampler.0.clone()),
                (image, None) => list.bind(name, required(image, "images[].image")?.0.clone()),
            };
        }
        for constant in array(arguments.constants, arguments.constant_count, "constants")? {
            let (name, values) = constant.read()?;
            list.push(name, &values[..]);
        }
    }
    match grid {
        Some((GridUnit::Threads, sides)) => list.threads(sides),
        Some((GridUnit::Groups, sides)) => list.groups(sides),
        None => &mut list,
    };
    Ok(list)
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
        let arguments = unsafe { read(arguments)? };
        let mut dispatch = required(context, "context")?.0.dispatch(&required(kernel, "kernel")?.0);
        dispatch.arguments(&arguments).run()
    })
}
