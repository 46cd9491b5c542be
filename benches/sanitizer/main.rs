//! What the sanitizer costs: the wall time of one dispatch and its wait, over the plain kernel's.
//!
//! `peer.cu` has the same kernels for compute-sanitizer. `scripts/sanitizer-vs-cuda` runs both.

use std::time::Instant;

use vkrun::{Compiler, Context, Kernel, Language, Result, Runtime, RuntimeConfig, SanitizerModes};

const FLOATS: usize = 1 << 24;
const SIDE: usize = 1024;
const RUNS: usize = 7;

fn kernel(ctx: &Context, name: &str, source: &str) -> Result<Kernel> {
    let shader = Compiler::new().source(Language::Glsl, name, source)?;
    // SAFETY: both kernels get buffers that match their grids.
    unsafe { ctx.kernel(&shader) }
}

/// The median in milliseconds, after one run that is not timed.
fn time(ctx: &Context, run: impl Fn() -> Result<()>) -> Result<f64> {
    let once = |_| {
        let start = Instant::now();
        run().and_then(|()| ctx.wait()).map(|()| start.elapsed().as_secs_f64() * 1e3)
    };
    let mut times = (0..=RUNS).map(once).collect::<Result<Vec<_>>>()?.split_off(1);
    times.sort_by(f64::total_cmp);
    Ok(times[RUNS / 2])
}

fn saxpy(ctx: &Context) -> Result<f64> {
    let saxpy = kernel(ctx, "saxpy", include_str!("saxpy.comp"))?;
    let (x, y) = (ctx.upload(&vec![1.0f32; FLOATS])?, ctx.zeros::<f32>(FLOATS)?);
    let time = time(ctx, || {
        ctx.dispatch(&saxpy).bind("x", &x).bind("y", &y).groups([256, FLOATS >> 16]).run()
    })?;
    assert!(y.to_vec()?.iter().all(|&it| it == 2.0 * (RUNS + 1) as f32));
    Ok(time)
}

fn product(ctx: &Context) -> Result<f64> {
    let product = kernel(ctx, "product", include_str!("product.comp"))?;
    let by_row = Vec::from_iter((0..SIDE * SIDE).map(|at| (at / SIDE % 7) as f32));
    let (a, b) = (ctx.upload(&by_row)?, ctx.upload(&vec![1.0f32; SIDE * SIDE])?);
    let c = ctx.zeros::<f32>(SIDE * SIDE)?;
    let time = time(ctx, || {
        let mut dispatch = ctx.dispatch(&product);
        dispatch
            .bind("a", &a)
            .bind("b", &b)
            .bind("c", &c)
            .push("n", SIDE as u32)
            .threads([SIDE, SIDE])
            .run()
    })?;
    assert!(c.to_vec()?.iter().zip(by_row).all(|(&sum, each)| sum == each * SIDE as f32));
    Ok(time)
}

fn main() -> Result<()> {
    let mut plain = None;
    for modes in ["off", "memory", "race", "init", "on"] {
        // Any message would mean that something was wrong, or was not checked.
        let config =
            RuntimeConfig::new().sanitize(modes.parse::<SanitizerModes>()?).on_message(|message| {
                eprintln!("{message}");
                std::process::exit(1);
            });
        let ctx = Context::with_adapter(&Runtime::new(config)?.default_adapter()?)?;
        let times = [saxpy(&ctx)?, product(&ctx)?];
        let plain = plain.get_or_insert_with(|| {
            println!("{}", ctx.physical_device().name());
            times
        });
        let [saxpy, product] =
            [0, 1].map(|it| format!("{:.3} ms, {:.1}×", times[it], times[it] / plain[it]));
        println!("{modes}: saxpy {saxpy}; product {product}");
    }
    Ok(())
}
