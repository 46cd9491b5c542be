//! vkrun inside someone else's Vulkan program, and beside other APIs.

mod adoption;
#[cfg(unix)]
mod descriptors;
mod host;
mod sharing;

use std::time::Duration;

use vkrun::{Buffer, Context, Result};

use crate::support;

const PATIENCE: Duration = Duration::from_secs(60);

/// `values[i] += i`
fn add_indices(ctx: &Context, values: &Buffer<u32>) -> Result<()> {
    let kernel = support::kernel(
        ctx,
        "#version 450
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer Values { uint values[]; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            if (i < values.length()) values[i] += i;
        }",
    );
    ctx.dispatch(&kernel).bind("values", values).threads(values.len()).run()
}
