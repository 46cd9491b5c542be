//! How long a device has to run before its times mean anything.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{PhysicalDevice, Uuid};

pub(super) const WHEN_AWAKE: Duration = Duration::from_millis(50);

/// A GPU lowers its clocks when it has little to do, and raises them only under a lasting load.
/// Until then its times are slow but steady, so the samples do not reveal that the clocks are low.
const WHEN_ASLEEP: Duration = Duration::from_millis(1500);
const STAYS_AWAKE: Duration = Duration::from_secs(1);

/// The device that was last kept busy, and until when.
static LAST_BUSY: Mutex<Option<(Uuid, Instant)>> = Mutex::new(None);

pub(super) fn needed_by(device: &PhysicalDevice) -> Duration {
    let last_busy = LAST_BUSY.lock().filter(|(uuid, _)| *uuid == device.uuid());
    needed(device.is_gpu(), last_busy.map(|(_, time)| time.elapsed()))
}

pub(super) fn note_busy(device: &PhysicalDevice) {
    *LAST_BUSY.lock() = Some((device.uuid(), Instant::now()));
}

fn needed(is_gpu: bool, idle_for: Option<Duration>) -> Duration {
    let may_sleep = is_gpu && idle_for.is_none_or(|idle| idle > STAYS_AWAKE);
    if may_sleep { WHEN_ASLEEP } else { WHEN_AWAKE }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_gpu_that_may_have_been_idle_gets_the_long_warm_up() {
        let seconds = |seconds| Some(Duration::from_secs_f64(seconds));
        assert_eq!(needed(true, None), WHEN_ASLEEP);
        assert_eq!(needed(true, seconds(3.0)), WHEN_ASLEEP);
        assert_eq!(needed(true, seconds(0.2)), WHEN_AWAKE);
        assert_eq!(needed(false, None), WHEN_AWAKE);
    }
}
