//! Starting and finishing a profile.

use std::time::Instant;

use super::Context;
use crate::{debug::Profile, error::Result};

impl Context {
    /// Starts to time every dispatch, copy and fill of this context, those of its graphs included.
    ///
    /// Each then runs alone, between barriers, so that its time is its own. Work that would have
    /// overlapped takes longer in all. This waits for the work so far, to align the two clocks.
    ///
    /// ```
    /// # fn main() -> vkrun::Result<()> {
    /// let ctx = vkrun::Context::new()?;
    /// ctx.start_profile()?;
    /// ctx.zeros::<f32>(1024)?.fill(1.0)?;
    /// let profile = ctx.finish_profile()?;
    /// println!("{profile}");
    /// let trace: String = profile.to_trace();
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the queue has no timestamps, a profile is being recorded, or this is a capture.
    pub fn start_profile(&self) -> Result<()> {
        self.forbid_capture("start a profile")?;
        self.wait()?;
        let (query, clock) = self.core.lock()?.main.timestamp()?;
        self.core.flush()?.wait()?;
        self.core.observer.start_profile(Instant::now(), query.ticks()?, clock)
    }

    /// Waits for the work since [`start_profile`](Self::start_profile), and gives its times.
    ///
    /// # Errors
    /// If no profile was started, the device is lost, or this is a capture.
    pub fn finish_profile(&self) -> Result<Profile> {
        self.wait()?;
        let profiler = self.core.observer.stop_profile()?;
        // Wait again, for work that other threads queued during the first wait.
        self.core.wait()?;
        profiler.finish(self.physical_device().name())
    }
}
