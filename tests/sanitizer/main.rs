//! The sanitizer: what it says of broken shaders, and that it is silent about sound ones. The
//! line counter, which shares its toolkit, is tested here too.
//!
//! Everything runs under the layer's core checks too, which pass each rewritten module through
//! `spirv-val`.

#![cfg(feature = "cli")]

mod built_in;
mod commands;
#[path = "../support/damage.rs"]
mod damage;
mod damaged;
#[allow(dead_code, reason = "the parsers' tests use the rest")]
#[path = "../support/fuzz.rs"]
mod fuzz;
mod gallery;
mod limits;
mod line_counts;
mod model;
mod program;
#[path = "../support/mod.rs"]
mod support;
mod together;
#[allow(dead_code, reason = "the tool's own tests use the rest")]
#[path = "../cli/tool.rs"]
mod tool;

use vkrun::{Context, Message, Result, RuntimeConfig, SanitizerModes, ash::vk};

use self::support::seam::{Gpu, Seam};

fn config() -> RuntimeConfig {
    support::config().sanitize(SanitizerModes::DEFAULT)
}

/// The messages that a program brings under the default modes.
#[track_caller]
fn messages(program: impl FnOnce(&Context) -> Result<()>) -> Vec<Message> {
    messages_on(&Seam::profile(), config(), program)
}

#[track_caller]
fn messages_on(
    seam: &Seam,
    config: RuntimeConfig,
    program: impl FnOnce(&Context) -> Result<()>,
) -> Vec<Message> {
    support::messages_of(seam, config, |runtime| {
        let ctx = support::context(runtime)?;
        program(&ctx).and_then(|()| ctx.wait())
    })
}

/// A device on which the race check has keys of 32 bits.
fn without_wide_atomics() -> Seam {
    Seam::new().gpu(Gpu::profile().features(|it| it.shader_int64 = 0))
}

/// A device that refuses every pipeline, so that a kernel is rewritten but never compiled.
fn without_compiler() -> Seam {
    let seam = Seam::profile();
    seam.fail_always("vkCreateComputePipelines", vk::Result::ERROR_OUT_OF_HOST_MEMORY);
    seam
}

/// A real GPU could hang, if the sanitizer did not do its work.
fn is_software() -> bool {
    let is_software = tool::Tool::new().device()["kind"] == "cpu";
    if !is_software {
        support::skip("divergent barriers and endless loops are tried on software devices only");
    }
    is_software
}
