//! Uploads three numbers, doubles them on the device, and reads them back.
//!
//! ```sh
//! cd examples && cargo run --example 01_scale
//! ```

use vkrun::{Context, Shader};

fn main() -> vkrun::Result<()> {
    let ctx = Context::new()?; // the global runtime's default adapter
    let x = ctx.upload(&[1.0f32, 2.0, 3.0])?;
    let shader = Shader::from_file("scale.comp")?; // GLSL or SPIR-V
    // SAFETY: the shader touches only `x[i]`, and only where `i < x.length()`.
    let scale = unsafe { ctx.kernel(&shader)? };
    ctx.dispatch(&scale).bind("x", &x).push("factor", 2.0f32).threads(x.len()).run()?;
    assert_eq!(x.to_vec()?, [2.0, 4.0, 6.0]);
    Ok(())
}
