//! The flags of `vkrun run` and `vkrun bench` for working on a shader.

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Seeing why")]
pub struct InsightArgs {
    /// Count each source line's executions, active lanes, buffer traffic and bank conflicts
    #[arg(long)]
    pub lines: bool,

    /// Print the driver's own assembly of each kernel, where it gives one
    #[arg(long)]
    pub isa: bool,

    /// Run again whenever the job, a shader, an include or a data file changes
    #[arg(long)]
    pub watch: bool,
}

pub fn warn_of_no_assembly(device: &str) {
    log::warn!("--isa: the driver of {device} gives no assembly; Mesa's drivers for GPUs do");
}
