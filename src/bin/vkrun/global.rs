//! The flags that every subcommand takes.

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The device: best, first, gpu, high-performance, low-power, cpu, INDEX, gpu:N, uuid:ID or
    /// name:PREFIX [default: VKRUN_DEVICE, or best]
    #[arg(long, global = true, value_name = "SELECTOR")]
    pub device: Option<String>,

    /// Run under the validation layer, with any of core, sync, gpu, printf and best; alone, with
    /// the first four; or `off` [default: VKRUN_VALIDATE, or off]
    #[arg(long, global = true, value_name = "MODES")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "core,sync,gpu,printf")]
    pub validate: Option<String>,

    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,

    /// Say what is being done; repeat for more detail
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
}
