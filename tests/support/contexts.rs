//! Tests on a context.

use vkrun::{Compiler, Context, Kernel, Language, Result, Runtime, Shader};

use super::{config, seam::Seam, with_runtime_on};

/// Runs a test on a context of the default device.
#[track_caller]
pub fn with_context(test: impl FnOnce(&Context) -> Result<()>) {
    with_context_on(&Seam::profile(), test);
}

/// Runs a test on a context of the default device that `seam` shows.
#[track_caller]
pub fn with_context_on(seam: &Seam, test: impl FnOnce(&Context) -> Result<()>) {
    with_runtime_on(seam, config(), |runtime| test(&context(runtime)?));
}

/// A new context on the runtime's default adapter.
pub fn context(runtime: &Runtime) -> Result<Context> {
    Context::with_adapter(&runtime.default_adapter()?)
}

/// Compiles GLSL through a cache beside the test binary, since a suite is run many times over.
pub fn shader(glsl: &str) -> Result<Shader> {
    let cache = std::env::current_exe().unwrap().with_file_name(".shader-cache");
    Compiler::new().cache_dir(cache).source(Language::Glsl, "shader", glsl)
}

/// A kernel from GLSL that stays inside its bindings.
#[track_caller]
pub fn kernel(ctx: &Context, glsl: &str) -> Kernel {
    let shader = shader(glsl).unwrap();
    // SAFETY: the tests' shaders stay inside their bindings, and validation is on.
    unsafe { ctx.kernel(&shader) }.unwrap()
}
