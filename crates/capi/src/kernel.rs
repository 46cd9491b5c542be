//! Shaders, and the kernels that are made of them.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use vkrun::KernelBuilder;

use crate::arguments::{array, invalid, optional_text, required, text};
use crate::growing::{Growing, read_or_zeros};
use crate::status::{Status, create, destroy};
use crate::{constant::Constant, context::Context};

/// SPIR-V and its interface. It needs no device.
#[derive(Debug)]
pub struct Shader(vkrun::Shader);

/// A shader, compiled for one device. Every context of its runtime on that device can use it.
#[derive(Debug)]
pub struct Kernel(pub(crate) vkrun::Kernel);

/// Loads SPIR-V, or compiles a source file, which needs `glslc` on the `PATH`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_shader_from_file(
    path: *const c_char,
    out: Option<&mut MaybeUninit<*mut Shader>>,
) -> Status {
    // SAFETY: the header's rules.
    create(out, || vkrun::Shader::from_file(unsafe { text(path, "path")? }).map(Shader))
}

/// Compiles GLSL, which needs `glslc` on the `PATH`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_shader_from_glsl(
    source: *const c_char,
    out: Option<&mut MaybeUninit<*mut Shader>>,
) -> Status {
    // SAFETY: the header's rules.
    create(out, || vkrun::Shader::from_glsl(unsafe { text(source, "source")? }).map(Shader))
}

/// Loads SPIR-V, in either byte order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_shader_from_spirv(
    code: *const c_void,
    size_bytes: usize,
    out: Option<&mut MaybeUninit<*mut Shader>>,
) -> Status {
    create(out, || {
        // SAFETY: the header's rules.
        vkrun::Shader::from_spirv(unsafe { array(code.cast(), size_bytes, "code")? }).map(Shader)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_shader_destroy(shader: Option<Box<Shader>>) {
    destroy(shader);
}

/// How to make a kernel of a shader.
#[repr(C)]
#[derive(Debug)]
pub struct KernelConfig {
    pub struct_size: usize,
    /// Null stands for the only one, or else "main".
    pub entry_point: *const c_char,
    /// The specialisation constants, of one value each.
    pub constants: *const Constant,
    pub constant_count: usize,
    /// What messages and profiles call it. Null stands for the name of the shader's file.
    pub name: *const c_char,
}

// SAFETY: it is `repr(C)`, and holds numbers and raw pointers.
unsafe impl Growing for KernelConfig {
    const FIRST_SIZE: usize = std::mem::offset_of!(Self, name);
}

/// Compiles a shader for the context's device. `config` may be null.
///
/// This is not a sandbox. The caller promises that the shader is valid, and that in every dispatch
/// it ends, has no data race and stays inside its buffers, the surplus invocations of the last
/// group included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_kernel_create(
    context: Option<&Context>,
    shader: Option<&Shader>,
    config: *const KernelConfig,
    out: Option<&mut MaybeUninit<*mut Kernel>>,
) -> Status {
    create(out, || {
        let adapter = required(context, "context")?.0.adapter();
        let mut builder = adapter.kernel(&required(shader, "shader")?.0);
        // SAFETY: the header's rules, and the promise above.
        unsafe {
            let config = read_or_zeros(config, "config")?;
            if let Some(name) = optional_text(config.entry_point, "entry_point")? {
                builder = builder.entry_point(name);
            }
            builder =
                optional_text(config.name, "name")?.into_iter().fold(builder, KernelBuilder::name);
            for constant in array(config.constants, config.constant_count, "constants")? {
                let (name, values) = constant.read()?;
                let [value] = values[..] else {
                    return Err(invalid(format!("`{name}` takes 1 value, not {}", values.len())));
                };
                builder = builder.spec(name, value);
            }
            builder.build().map(Kernel)
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_kernel_destroy(kernel: Option<Box<Kernel>>) {
    destroy(kernel);
}
