//! What the test binaries share. Each includes it with `#[path = "../support/mod.rs"]`.
//!
//! The `with_*` functions start a private runtime under core and synchronisation validation, run a
//! closure, and tear the runtime down. They fail on an `Err`, on any validation message, and on a
//! leaked Vulkan object. `VKRUN_DEVICE` and `VKRUN_LOADER` choose the device, and
//! `VKRUN_TEST_PROFILE` forces fallbacks (see `seam/profile.rs`).

#![allow(dead_code)] // Each test binary uses a part.

mod contexts;
pub mod process;
pub mod seam;
pub mod sweep;

use std::io::Write;

use vkrun::{
    Collector, ErrorKind, Feature, Message, PhysicalDevice, Result, Runtime, RuntimeConfig,
    Validation,
};

#[allow(unused_imports)] // Each test binary uses a part.
pub use contexts::*;
use seam::Seam;

/// The configuration that device tests start from.
pub fn config() -> RuntimeConfig {
    RuntimeConfig::new().validation(Validation::Required)
}

/// Runs a test on a runtime. The entry of `config` is replaced.
#[track_caller]
pub fn with_runtime(config: RuntimeConfig, test: impl FnOnce(&Runtime) -> Result<()>) {
    with_runtime_on(&Seam::profile(), config, test);
}

/// Runs a test on a runtime that sees Vulkan through `seam`.
#[track_caller]
pub fn with_runtime_on(
    seam: &Seam,
    config: RuntimeConfig,
    test: impl FnOnce(&Runtime) -> Result<()>,
) {
    assert_no_messages(&messages_of(seam, config, test));
}

/// As [`with_runtime_on`], for a test that expects messages: it returns them.
#[track_caller]
pub fn messages_of(
    seam: &Seam,
    config: RuntimeConfig,
    test: impl FnOnce(&Runtime) -> Result<()>,
) -> Vec<Message> {
    let inbox = Collector::new();
    let outcome = Runtime::new(config.collect(&inbox).entry(seam.entry())).and_then(|rt| test(&rt));
    let mut messages = inbox.take();
    // When a whole suite runs under the sanitizer, what that cannot check is a skip.
    if std::env::var_os("VKRUN_SANITIZE").is_some() {
        let gaps = messages.extract_if(.., |message| message.id() == "vkrun-not-checked");
        gaps.for_each(|gap| skip(gap.summary()));
    }
    if let Err(error) = outcome {
        panic!("{error:?}\nmessages: {messages:#?}");
    }
    seam.assert_clean();
    messages
}

#[track_caller]
pub fn assert_no_messages(messages: &[Message]) {
    let first = &messages[..messages.len().min(3)];
    assert!(messages.is_empty(), "{} validation messages, from: {first:#?}", messages.len());
}

/// Asserts that a call failed in this way, with all of these words in its text.
#[track_caller]
pub fn assert_error<T>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let Err(error) = result else { panic!("it worked, but should have failed with {kind:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "no `{word}` in: {error}");
    }
}

/// Says that the running test, or a part of it, cannot be done here, and why. Call it on the test's
/// own thread. `scripts/expect-skips` holds the skips of a pass against its list in `tests/skips`.
pub fn skip(reason: impl std::fmt::Display) {
    let (suite, test) = (env!("CARGO_CRATE_NAME"), process::test_name());
    let line = format!("{suite}::{test}: {reason}").replace('\n', " ");
    note(format_args!("skipped {line}"));
    if let Some(path) = std::env::var_os("VKRUN_TEST_SKIP_LOG") {
        // One write for each line, since other threads and processes append too.
        let mut log = std::fs::File::options().append(true).open(path).unwrap();
        log.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

/// Whether the device has a feature. If not, the test has said that it skips what needs it.
pub fn has_or_skip(device: &PhysicalDevice, feature: Feature) -> bool {
    let has = device.has(feature);
    if !has {
        skip(format_args!("the device lacks {feature}"));
    }
    has
}

/// Prints a line even when the test passes, which `eprintln!` does not.
pub fn note(line: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Whether the profile makes a software driver pose as a card. It then gets a card's kernels, and
/// lavapipe takes minutes to compile the largest of those.
pub fn is_posing() -> bool {
    std::env::var("VKRUN_TEST_PROFILE").is_ok_and(|names| names.contains("discrete"))
}
