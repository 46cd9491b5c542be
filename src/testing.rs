//! Runs your own tests under the validation layer, or under the sanitizer.
//!
//! ```
//! // In a `#[test]` function:
//! vkrun::testing::validated(|ctx| {
//!     let x = ctx.upload(&[1u32, 2, 3])?;
//!     assert_eq!(x.to_vec()?, [1, 2, 3]);
//!     Ok(())
//! });
//! ```

use std::collections::HashSet;

use crate::{
    Collector, Context, Message, MessageKind, Result, Runtime, RuntimeConfig, Validation,
    ValidationModes, error::ensure,
};

/// The most messages that a failure spells out.
const MAX_SHOWN: usize = 10;

/// Runs `test` on a private runtime, under every check of the layer that finds bugs, and tears
/// the runtime down. `VKRUN_DEVICE` chooses the device.
///
/// # Panics
///
/// If there is no device or no layer, if `test` fails or keeps a handle alive, or if there is any
/// message. Printf output is a message too.
#[track_caller]
pub fn validated(test: impl FnOnce(&Context) -> Result<()>) {
    validated_with(RuntimeConfig::new().validation_modes(ValidationModes::THOROUGH), test);
}

/// As [`validated`], with your own modes, selector, filters and checks.
///
/// # Panics
///
/// As [`validated`] does. A mode that the installed layer cannot run is only logged.
#[track_caller]
pub fn validated_with(config: RuntimeConfig, test: impl FnOnce(&Context) -> Result<()>) {
    check(config.validation(Validation::Required), |context| {
        let is_on = !context.adapter().validation_modes().is_empty();
        ensure!(is_on, InvalidArgument, "the configuration has no validation mode");
        test(context)
    });
}

/// Runs `test` on a private runtime under the [sanitizer](RuntimeConfig::sanitize), with its
/// default modes. It needs no validation layer.
///
/// # Panics
///
/// As [`validated`] does. What the sanitizer cannot check is only logged.
#[cfg(feature = "sanitize")]
#[track_caller]
pub fn sanitized(test: impl FnOnce(&Context) -> Result<()>) {
    sanitized_with(RuntimeConfig::new().sanitize(crate::SanitizerModes::DEFAULT), test);
}

/// As [`sanitized`], with your own modes, selector, filters and checks.
///
/// # Panics
///
/// As [`sanitized`] does.
#[cfg(feature = "sanitize")]
#[track_caller]
pub fn sanitized_with(config: RuntimeConfig, test: impl FnOnce(&Context) -> Result<()>) {
    check(config, |context| {
        let is_on = !context.adapter().sanitizer_modes().is_empty();
        ensure!(is_on, InvalidArgument, "the configuration has no sanitizer mode");
        test(context)
    });
}

#[track_caller]
fn check(config: RuntimeConfig, test: impl FnOnce(&Context) -> Result<()>) {
    let collector = Collector::new();
    let outcome = run(config.list_live_buffers(true).collect(&collector), test);
    let (setup, findings): (Vec<Message>, Vec<Message>) =
        collector.take().into_iter().partition(|message| message.kind() == MessageKind::Setup);
    setup.iter().for_each(|message| log::warn!("{message}"));

    let mut report = outcome.err().map(|error| format!("\n{error:?}")).unwrap_or_default();
    let mut seen = HashSet::new();
    let lines = findings.iter().map(|message| format!("\n{}: {message}", message.severity()));
    report.extend(lines.filter(|line| seen.insert(line.clone())).take(MAX_SHOWN));
    assert!(report.is_empty(), "the test failed, with {} message(s):{report}", findings.len());
}

fn run(config: RuntimeConfig, test: impl FnOnce(&Context) -> Result<()>) -> Result<()> {
    let runtime = Runtime::new(config)?;
    let context = Context::with_adapter(&runtime.default_adapter()?)?;
    let outcome = test(&context).and(context.wait());
    drop(context);
    outcome.and(runtime.tear_down())
}
