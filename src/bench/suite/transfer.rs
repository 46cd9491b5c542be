//! Moving data between ordinary host memory and the device.

use std::time::Instant;

use super::{
    Figure, RAMP_PERIOD, Setting,
    dispatch::{Increment, LEN},
    ramp, repeats,
};
use crate::Result;

/// Values at this stride change between samples, so that the check notices if any piece of a
/// transfer is lost.
const MARK_STRIDE: usize = 4099;

pub(super) fn round_trip(on: Setting<'_>) -> Result<Figure> {
    let context = on.context;
    let increment = Increment::new(context)?;
    let (input, output) = (context.zeros(LEN)?, context.zeros(LEN)?);
    let (mut first, mut found) = (0, [0.0; LEN]);
    on.time_on_host(1, || {
        first = (first + 1) % RAMP_PERIOD;
        let data = ramp(LEN, first);
        let start = Instant::now();
        input.write(&data)?;
        increment.run(context, &input, &output)?;
        output.read_into(&mut found)?;
        let time = start.elapsed();
        on.require_right(found[..] == ramp(LEN, first + 1)).map(|()| time)
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Up,
    Down,
}

/// Each sample goes both ways, to be checked, and one way is timed.
pub(super) fn bulk(on: Setting<'_>, direction: Direction) -> Result<Figure> {
    let bytes = on.size(64, 64, 256) << 20;
    let len = bytes / size_of::<f32>();
    let (mut data, mut found) = (ramp(len, 0), vec![0.0; len]);
    let buffer = on.context.zeros(len)?;
    let figure = on.time_on_host(1, || {
        data.iter_mut().step_by(MARK_STRIDE).for_each(|value| *value += 1.0);
        let start = Instant::now();
        buffer.write(&data)?;
        on.context.wait()?;
        let uploaded = Instant::now();
        buffer.read_into(&mut found)?;
        let time = if direction == Direction::Up { uploaded - start } else { uploaded.elapsed() };
        on.require_right(repeats(&found, &data)).map(|()| time)
    });
    Ok(figure?.moving(bytes))
}
