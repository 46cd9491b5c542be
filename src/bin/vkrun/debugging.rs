//! The flags of `vkrun run` that watch a job without the validation layer.

use std::path::PathBuf;

use vkrun::{Context, Profile, Result};

use crate::files;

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
    /// Runs `work` to its end, and writes its trace if one was asked for. Gives the profile that
    /// `--profile` asks for.
    pub fn watch(
        &self,
        context: &Context,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Option<Profile>> {
        if !self.profile && self.trace.is_none() {
            work()?;
            return context.wait().map(|()| None);
        }
        context.start_profile()?;
        work()?;
        let profile = context.finish_profile()?;
        if let Some(path) = &self.trace {
            files::write(path, profile.to_trace())?;
        }
        Ok(self.profile.then_some(profile))
    }
}
