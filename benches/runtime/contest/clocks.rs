//! Keeps the GPU's clocks up between timed runs.
//!
//! A GPU that is mostly idle, as it is while the host checks a result, lowers its clocks within
//! seconds. Whichever contestant runs after that would look slow.

use std::time::{Duration, Instant};

use super::{Gpu, Launch, MIB, Result, ours::Vkrun};

const BUSY: Duration = Duration::from_millis(200);
const FLOATS: usize = 64 * MIB;

/// A software driver has none.
pub struct Clocks(Option<(Vkrun, vkrun::Buffer<f32>)>);

impl Clocks {
    pub fn new(device: &vkrun::PhysicalDevice) -> Result<Self> {
        if !device.is_gpu() {
            return Ok(Self(None));
        }
        let mut gpu = Vkrun::open()?;
        let buffer = gpu.create(FLOATS)?;
        buffer.fill(1.0)?;
        Ok(Self(Some((gpu, buffer))))
    }

    /// Keeps the device busy for a while, and leaves it idle.
    pub fn raise(&mut self) -> Result<()> {
        let Some((gpu, buffer)) = &mut self.0 else { return Ok(()) };
        let load = Launch { buffers: [&*buffer; 3], a: 0.0, len: FLOATS, dependent: true };
        let start = Instant::now();
        while start.elapsed() < BUSY {
            (0..100).try_for_each(|_| gpu.launch(&load))?;
            gpu.wait()?;
        }
        Ok(())
    }
}
