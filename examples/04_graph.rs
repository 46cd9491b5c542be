//! Records work once, replays it on new data, and changes one of its arguments.
//!
//! ```sh
//! cd examples && cargo run --example 04_graph
//! ```

use vkrun::{Context, Shader};

fn main() -> vkrun::Result<()> {
    let ctx = Context::new()?;
    // SAFETY: the shader touches only `x[i]`, and only where `i < x.length()`.
    let scale = unsafe { ctx.kernel(&Shader::from_file("scale.comp")?)? };
    let (input, output) = (ctx.zeros::<f32>(3)?, ctx.zeros::<f32>(3)?);

    // Nothing runs in a capture. The graph keeps what it uses alive, temporaries included.
    let (mut graph, last) = ctx.capture(|ctx| {
        let x = ctx.zeros::<f32>(3)?;
        x.copy_from(&input)?;
        ctx.dispatch(&scale).bind("x", &x).push("factor", 2.0f32).threads(3).run()?;
        let last =
            ctx.dispatch(&scale).bind("x", &x).push("factor", 5.0f32).threads(3).run_updatable()?;
        output.copy_from(&x)?;
        Ok(last)
    })?;

    input.write(&[1.0, 2.0, 3.0])?;
    graph.replay()?;
    assert_eq!(output.to_vec()?, [10.0, 20.0, 30.0]);

    input.write(&[4.0, 5.0, 6.0])?;
    graph.update(last, |dispatch| dispatch.push("factor", -1.0f32))?;
    graph.replay()?;
    assert_eq!(output.to_vec()?, [-8.0, -10.0, -12.0]);
    Ok(())
}
