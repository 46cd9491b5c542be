//! The flags of `vkrun run` that watch a job without the validation layer.

use std::path::PathBuf;

use vkrun::{Context, Result};

use crate::{files, output};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Debugging")]
pub struct Debugging {
    /// Fail at the first dispatch that writes a NaN or an infinity
    #[arg(long)]
    pub check_nan: bool,

    /// Print each kernel's time on the GPU
    #[arg(long)]
    profile: bool,

    /// Write a trace of the host and the GPU, for ui.perfetto.dev
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

impl Debugging {
    /// Runs `work` to its end, in a profile if one was asked for.
    pub fn watch(&self, context: &Context, work: impl FnOnce() -> Result<()>) -> Result<()> {
        if !self.profile && self.trace.is_none() {
            return work().and_then(|()| context.wait());
        }
        context.start_profile()?;
        work()?;
        let profile = context.finish_profile()?;
        if self.profile {
            output::note(&profile);
        }
        self.trace.iter().try_for_each(|path| files::write(path, profile.to_trace().as_bytes()))
    }
}
