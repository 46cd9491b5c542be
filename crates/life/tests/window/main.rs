//! The `window` feature and its example, under Xvfb, checked by screenshots.

mod example;
mod presenter;
mod screen;
#[path = "../../../../tests/support/mod.rs"]
mod support;
mod sweep;
