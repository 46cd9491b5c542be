//! Times the built-in kernels on random data, after checking their results against `f64`.
//!
//! Prints one JSON object a line. `scripts/ops_vs_pytorch.py` sets them beside PyTorch's times.
//! Arguments name the groups to run. With `--small`, the groups other than `peak` shrink until a
//! software driver can check them.

mod measure;
mod peak;
mod shapes;

use vkrun::{Context, Result};

use self::shapes::Shapes;

fn main() -> Result<()> {
    let (flags, wanted): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|it| it.starts_with("--"));
    fastrand::seed(1);
    let ctx = Context::new()?;
    let shapes = Shapes::new(&ctx, flags.iter().any(|flag| flag == "--small"))?;
    let groups: [(&str, &dyn Fn() -> Result<()>); 8] = [
        ("peak", &|| peak::run(&ctx)),
        ("models", &|| shapes.model_products()),
        ("spread", &|| shapes.random_products()),
        ("axes", &|| shapes.axes()),
        ("fused", &|| shapes.fused()),
        ("conv", &|| shapes.convolution()),
        ("sort", &|| shapes.sorts()),
        ("attention", &|| shapes.attention()),
    ];
    let names = groups.map(|(name, _)| name);
    assert!(wanted.iter().all(|it| names.contains(&it.as_str())), "the groups are {names:?}");
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|it| it == name);
    groups.into_iter().filter(|(name, _)| is_wanted(name)).try_for_each(|(_, run)| run())
}
