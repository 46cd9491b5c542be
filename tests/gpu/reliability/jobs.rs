//! Small kernels whose results the host can work out exactly.

use std::sync::LazyLock;

use vkrun::{Buffer, Context, Kernel, Result, Shader};

/// A slice that starts at a multiple of this many elements can be bound on any device.
pub const ALIGNED: usize = 64;

fn compile(bindings: &str, statement: &str) -> Shader {
    let source = format!(
        "#version 450
        layout(local_size_x = 64) in;
        layout(push_constant) uniform Arguments {{ uint k; }};
        {bindings}
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            if (i < y.length()) {statement};
        }}"
    );
    crate::support::shader(&source).unwrap()
}

pub static STEP: LazyLock<Shader> =
    LazyLock::new(|| compile("layout(binding = 0) buffer Y { uint y[]; };", "y[i] = 3 * y[i] + k"));

pub static MAP: LazyLock<Shader> = LazyLock::new(|| {
    compile(
        "layout(binding = 0) readonly buffer X { uint x[]; };
        layout(binding = 1) writeonly buffer Y { uint y[]; };",
        "if (i < x.length()) y[i] = 3 * x[i] + k",
    )
});

/// What both kernels do to an element. Steps do not commute, so their order shows in the result.
pub fn stepped(x: u32, k: u32) -> u32 {
    x.wrapping_mul(3).wrapping_add(k)
}

pub fn all_stepped(values: &[u32], k: u32) -> Vec<u32> {
    values.iter().map(|&x| stepped(x, k)).collect()
}

pub fn iota(len: usize) -> Vec<u32> {
    (0..len as u32).collect()
}

#[derive(Clone)]
pub struct Kernels {
    pub step: Kernel,
    pub map: Kernel,
}

impl Kernels {
    pub fn new(ctx: &Context) -> Result<Self> {
        // SAFETY: both shaders check their index against the length of each buffer.
        unsafe { Ok(Self { step: ctx.kernel(&STEP)?, map: ctx.kernel(&MAP)? }) }
    }

    /// Until it has been timed, a kernel gets a batch to itself. This times both, and waits.
    pub fn warm_up(&self, ctx: &Context) -> Result<()> {
        let y = ctx.zeros(1 << 14)?;
        self.step(ctx, &y, 0)?;
        self.map(ctx, &y, &y, 0)?;
        ctx.wait()?;
        ctx.barrier()
    }

    /// `y = stepped(y, k)`
    pub fn step(&self, ctx: &Context, y: &Buffer<u32>, k: u32) -> Result<()> {
        ctx.dispatch(&self.step).bind("y", y).push("k", k).threads(y.len()).run()
    }

    /// `y = stepped(x, k)`
    pub fn map(&self, ctx: &Context, x: &Buffer<u32>, y: &Buffer<u32>, k: u32) -> Result<()> {
        ctx.dispatch(&self.map).bind("x", x).bind("y", y).push("k", k).threads(y.len()).run()
    }
}

/// Uploads, dispatches and reads back. A wrong value is a panic, not an `Err`.
pub fn small_job(ctx: &Context) -> Result<()> {
    let y = ctx.upload(&iota(100))?;
    Kernels::new(ctx)?.step(ctx, &y, 7)?;
    assert_eq!(y.to_vec()?, all_stepped(&iota(100), 7));
    Ok(())
}
