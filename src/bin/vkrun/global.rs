//! The flags that every subcommand takes.

use std::time::Duration;

use vkrun::Result;

use crate::{error::require, job::data::parse_count, sampling::parse_time};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The device: best, first, gpu, high-performance, low-power, cpu, visible, INDEX, gpu:N,
    /// uuid:ID or name:PREFIX [default: VKRUN_DEVICE, or best]
    #[arg(long, global = true, value_name = "SELECTOR")]
    pub device: Option<String>,

    /// Run under the validation layer, with any of core, sync, gpu, printf and best; alone, with
    /// the first four; or `off` [default: VKRUN_VALIDATE, or off]
    #[arg(long, global = true, value_name = "MODES")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "core,sync,gpu,printf")]
    pub validate: Option<String>,

    /// Run every kernel under vkrun's sanitizer, with any of memory, race, init, sync, math, loop
    /// and nan; alone, with all but nan; or `off` [default: VKRUN_SANITIZE, or off]
    #[arg(long, global = true, value_name = "MODES")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "on")]
    pub sanitize: Option<String>,

    /// The iterations that one invocation's loops may take under the sanitizer, such as 1e9
    /// [default: VKRUN_LOOP_BUDGET, or 2^24]
    #[arg(long, global = true, value_name = "N", value_parser = parse_count::<u32>)]
    pub loop_budget: Option<u32>,

    /// Whether the device bounds every access to a buffer, which can slow a kernel down: `on` or
    /// `off` [default: VKRUN_ROBUST_BUFFER_ACCESS, or on]
    #[arg(long, global = true, value_name = "on|off", hide_possible_values = true)]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    pub robust_buffer_access: Option<bool>,

    /// End a run of a job or a script that takes longer, such as 10s, and name the kernel
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_timeout)]
    pub timeout: Option<Duration>,

    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,

    /// Say what is being done; repeat for more detail
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

fn parse_timeout(text: &str) -> Result<Duration> {
    let limit = parse_time(text)?;
    require!(!limit.is_zero(), "expected a time above 0; leave the flag out for no limit");
    Ok(limit)
}
