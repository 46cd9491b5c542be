//! A program that carries its shaders, so that it needs neither their files nor a compiler.
//!
//! ```sh
//! cargo run -p example-06-shipping
//! ```

use vkrun::{Context, Pod, Shader};

/// Names and SPIR-V, from `build.rs`.
static SHADERS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/shaders.rs"));

fn square<T: Pod>(ctx: &Context, variant: &str, values: &[T]) -> vkrun::Result<Vec<T>> {
    let (_, spirv) = SHADERS.iter().find(|(name, _)| *name == variant).expect("a known variant");
    // SAFETY: the shader touches only `x[i]`, and only where `i < x.length()`.
    let kernel = unsafe { ctx.kernel(&Shader::from_spirv(spirv)?)? };
    let x = ctx.upload(values)?;
    ctx.dispatch(&kernel).bind("x", &x).threads(x.len()).run()?;
    x.to_vec()
}

fn main() -> vkrun::Result<()> {
    let ctx = Context::new()?;
    assert_eq!(square(&ctx, "square_f32", &[0.5f32, -3.0])?, [0.25, 9.0]);
    assert_eq!(square(&ctx, "square_i32", &[4, -5])?, [16, 25]);
    Ok(())
}
