//! Shaders, and the kernels that are made of them.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use crate::arguments::{Constant, array, invalid, optional_text, required, text};
use crate::context::Context;
use crate::status::{Status, create, destroy};

/// SPIR-V and its interface. It needs no device.
#[derive(Debug)]
pub struct Shader(vkrun::Shader);

/// A shader, compiled for one device. Every context on that device can use it.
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

/// Reads `size` bytes of SPIR-V.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_shader_from_spirv(
    code: *const c_void,
    size: usize,
    out: Option<&mut MaybeUninit<*mut Shader>>,
) -> Status {
    create(out, || {
        // SAFETY: the header's rules.
        vkrun::Shader::from_spirv(unsafe { array(code.cast(), size, "code")? }).map(Shader)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_shader_destroy(shader: Option<Box<Shader>>) {
    destroy(shader);
}

/// Compiles a shader for the context's device, with these specialisation constants.
/// `entry_point` may be null if there is only one.
///
/// This is not a sandbox. The caller promises that the shader is valid, and that in every dispatch
/// it ends, has no data race and stays inside its buffers, the surplus invocations of the last
/// group included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_kernel_create(
    context: Option<&Context>,
    shader: Option<&Shader>,
    entry_point: *const c_char,
    constants: *const Constant,
    constant_count: usize,
    out: Option<&mut MaybeUninit<*mut Kernel>>,
) -> Status {
    create(out, || {
        let adapter = required(context, "context")?.0.adapter();
        let mut builder = adapter.kernel(&required(shader, "shader")?.0);
        // SAFETY: the header's rules, and the promise above.
        unsafe {
            if let Some(name) = optional_text(entry_point, "entry_point")? {
                builder = builder.entry_point(name);
            }
            for constant in array(constants, constant_count, "constants")? {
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
