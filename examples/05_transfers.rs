//! Streams batches through the device, so that the host and the device work at the same time.
//!
//! ```sh
//! cd examples && cargo run --example 05_transfers
//! ```

use std::collections::VecDeque;

use vkrun::{Context, Shader};

const BATCH: usize = 1 << 16;
const BATCHES: u16 = 16;
const IN_FLIGHT: usize = 3;

fn main() -> vkrun::Result<()> {
    let ctx = Context::new()?;
    // SAFETY: the shader touches only `x[i]`, and only where `i < x.length()`.
    let scale = unsafe { ctx.kernel(&Shader::from_file("scale.comp")?)? };
    let x = ctx.zeros::<f32>(BATCH)?;

    // A read-back holds the values from when it was asked for, so `x` can be reused at once.
    let (mut pending, mut results) = (VecDeque::new(), Vec::new());
    for batch in 0..BATCHES {
        x.write(&vec![batch.into(); BATCH])?;
        ctx.dispatch(&scale).bind("x", &x).push("factor", 2.0f32).threads(BATCH).run()?;
        pending.push_back(x.read_async()?);
        if pending.len() == IN_FLIGHT
            && let Some(oldest) = pending.pop_front()
        {
            results.push(oldest.wait()?); // In async code: `oldest.await?`.
        }
    }
    for readback in pending {
        results.push(readback.wait()?);
    }
    for (batch, values) in (0..BATCHES).zip(results) {
        assert_eq!(values, vec![f32::from(2 * batch); BATCH]);
    }

    // The host reaches pinned memory directly, which saves the copy through a staging buffer.
    let pinned = ctx.pinned::<f32>(BATCH)?;
    pinned.map()?.fill(7.0);
    x.copy_from(&pinned)?;
    ctx.dispatch(&scale).bind("x", &x).push("factor", 6.0f32).threads(BATCH).run()?;
    pinned.copy_from(&x)?;
    assert!(pinned.map()?.iter().all(|&value| value == 42.0)); // `map` waits for the copy.
    Ok(())
}
