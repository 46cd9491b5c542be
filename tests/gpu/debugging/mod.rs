//! Finding bugs: what vkrun says about broken programs, and that it is silent about sound ones.

mod checks;
mod gallery;
mod helper;
mod lines;
mod loops;
mod loss;
mod modes;
mod printf;
mod profiles;
mod raw;
mod unheard;
mod workarounds;

use vkrun::{
    Compiler, Context, Kernel, Language, Message, Result, Runtime, RuntimeConfig, Shader,
    ValidationMode, ValidationModes,
};

use crate::support::{self, seam::Seam};

/// The checks that both layers can combine.
const BUGS: ValidationModes = ValidationModes::STANDARD.with(ValidationMode::Gpu);

fn checking(modes: ValidationModes) -> RuntimeConfig {
    support::config().validation_modes(modes)
}

/// The messages that a program brings.
#[track_caller]
fn messages(config: RuntimeConfig, program: impl FnOnce(&Context) -> Result<()>) -> Vec<Message> {
    support::messages_of(&Seam::profile(), config, |runtime| {
        let ctx = support::context(runtime)?;
        program(&ctx)?;
        ctx.wait()
    })
}

fn layer_is_new() -> bool {
    Runtime::new(support::config()).unwrap().layer_version().unwrap().minor() >= 4
}

/// Whether the layer names bindings and invocations. If not, the test counts as skipped in part.
fn has_new_layer() -> bool {
    let is_new = layer_is_new();
    if !is_new {
        support::skip("it needs validation layer 1.4");
    }
    is_new
}

/// A shader of 8 invocations, from a file `name` whose line 4 is `declarations`, and whose line 7
/// is `statement` on the invocation's index `i`.
fn shader(name: &str, declarations: &str, statement: &str) -> Result<Shader> {
    let (extensions, declarations) = declarations.rsplit_once('\n').unwrap_or(("", declarations));
    let source = format!(
        "#version 450\n{extensions}\nlayout(local_size_x = 8) in;\n{declarations}\n\
         void main() {{\n    uint i = gl_GlobalInvocationID.x;\n    {statement}\n}}\n"
    );
    let cache = std::env::current_exe().unwrap().with_file_name(".shader-cache");
    Compiler::new().cache_dir(cache).source(Language::Glsl, name, &source)
}

/// A kernel of such a [`shader`].
fn kernel(ctx: &Context, name: &str, declarations: &str, statement: &str) -> Result<Kernel> {
    let shader = shader(name, declarations, statement)?;
    // SAFETY: the broken kernels run only where the layer skips their invalid accesses.
    unsafe { ctx.adapter().kernel(&shader).name(name.trim_end_matches(".comp")).build() }
}

const X: &str = "layout(binding = 0) buffer X { float x[]; };";
const XY: &str = "layout(binding = 0) readonly buffer X { float x[]; }; \
                  layout(binding = 1) writeonly buffer Y { float y[]; };";
