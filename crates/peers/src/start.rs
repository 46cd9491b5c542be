//! Process start to first result: this program runs itself, once for each sample.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::contest::{Gpu, Result, floor::Floor, ours::Vkrun, workloads};
use crate::{Entrant, on_vulkano::Vulkano, on_wgpu::Wgpu};

/// The option that makes this program a child: `--first-result CONTESTANT DEVICE`.
pub const OPTION: &str = "first-result";

const DONE: &str = "verified\n";

/// The time from spawning a child until it reports a right result. Its exit is not counted.
pub fn measure(entrant: Entrant, device_name: &str) -> Result<Duration> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([&format!("--{OPTION}"), entrant.name(), device_name]).stdout(Stdio::piped());
    let (start, mut line) = (Instant::now(), String::new());
    let mut child = command.spawn()?;
    BufReader::new(child.stdout.take().ok_or("the child has no output")?).read_line(&mut line)?;
    let elapsed = start.elapsed();
    let status = child.wait()?;
    if line != DONE || !status.success() {
        return Err(format!("the first result failed ({status})").into());
    }
    Ok(elapsed)
}

/// The child's whole work.
pub fn first_result(entrant: Entrant, device_name: &str) -> Result<()> {
    fn report<G: Gpu + 'static>(mut gpu: G) -> Result<()> {
        let mut run = workloads::round_trip(&mut gpu, 1)?;
        run(&mut gpu)?;
        print!("{DONE}");
        Ok(())
    }
    match entrant {
        Entrant::Vkrun => report(Vkrun::open()?),
        Entrant::Ash => report(Floor::open(device_name)?),
        Entrant::Wgpu => report(Wgpu::open(device_name)?),
        Entrant::Vulkano => report(Vulkano::open(device_name)?),
    }
}
