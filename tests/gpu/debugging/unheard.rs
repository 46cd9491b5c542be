//! A program that has set up nothing for messages.

use vkrun::{Context, ErrorKind, Result, Runtime, RuntimeConfig};

use super::{X, kernel};
use crate::support::{assert_error, process};

fn overrun(config: RuntimeConfig) -> Result<()> {
    let ctx = Context::with_adapter(&Runtime::new(config)?.default_adapter()?)?;
    let (kernel, x) = (kernel(&ctx, "over.comp", X, "x[i] = 1.0;")?, ctx.zeros::<f32>(6)?);
    ctx.dispatch(&kernel).bind("x", &x).groups(1).run()?;
    x.to_vec().map(drop)
}

struct Listening;

impl log::Log for Listening {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, _: &log::Record<'_>) {}

    fn flush(&self) {}
}

#[test]
fn an_error_that_nothing_would_show_fails_a_call() {
    process::isolated_with(
        |child| child.env("VKRUN_VALIDATE", "1"),
        || {
            let words = ["over.comp:", "out of bounds"];
            assert_error(overrun(RuntimeConfig::new()), ErrorKind::Validation, &words);
            overrun(RuntimeConfig::new().strict(false)).unwrap();
            log::set_logger(&Listening).unwrap();
            log::set_max_level(log::LevelFilter::Error);
            overrun(RuntimeConfig::new()).unwrap();
        },
    );
}
