//! What a dispatch costs, from the call until its result is on the host.

use std::time::Instant;

use super::{Figure, Setting, builtin, ramp, repeats};
use crate::{Buffer, Context, Kernel, Result};

/// The floats in each buffer: one workgroup's worth, 1 KiB.
pub(super) const LEN: usize = 256;
const INDEPENDENT_OUTPUTS: usize = 1000;

/// A kernel that adds 1 to each float of a small buffer.
pub(super) struct Increment {
    add: Kernel,
    ones: Buffer<f32>,
}

impl Increment {
    pub fn new(context: &Context) -> Result<Self> {
        Ok(Self { add: builtin(context, "add")?, ones: context.upload(&[1.0; LEN])? })
    }

    pub fn run(&self, context: &Context, from: &Buffer<f32>, to: &Buffer<f32>) -> Result<()> {
        (context.dispatch(&self.add))
            .bind("a", from)
            .bind("b", &self.ones)
            .bind("sum", to)
            .push("n", LEN)
            .threads(LEN)
            .run()
    }
}

fn dispatches(on: Setting<'_>) -> usize {
    on.size(1000, 10_000, 10_000)
}

pub(super) fn dependent(on: Setting<'_>) -> Result<Figure> {
    let (context, count) = (on.context, dispatches(on));
    let increment = Increment::new(context)?;
    let pair = [context.zeros(LEN)?, context.zeros(LEN)?];
    on.time_on_host(count, || {
        pair[0].write(&ramp(LEN, 0))?;
        context.wait()?;
        let start = Instant::now();
        (0..count).try_for_each(|i| increment.run(context, &pair[i % 2], &pair[1 - i % 2]))?;
        let last = pair[count % 2].to_vec()?;
        let time = start.elapsed();
        on.require_right(last == ramp(LEN, count)).map(|()| time)
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pattern {
    Eager,
    Replayed,
}

pub(super) fn independent(on: Setting<'_>, pattern: Pattern) -> Result<Figure> {
    let (context, count) = (on.context, dispatches(on));
    let increment = Increment::new(context)?;
    let (input, all) = (context.zeros(LEN)?, context.zeros(INDEPENDENT_OUTPUTS * LEN)?);
    let outputs = (0..INDEPENDENT_OUTPUTS).map(|i| all.slice(i * LEN..(i + 1) * LEN));
    let outputs = outputs.collect::<Result<Vec<_>>>()?;
    let round = |context: &Context| {
        outputs.iter().try_for_each(|output| increment.run(context, &input, output))
    };
    let graph = (pattern == Pattern::Replayed).then(|| context.capture(round)).transpose()?;

    // Each sample has a different input, so that stale outputs of the previous sample fail the
    // check.
    let mut first = 0;
    on.time_on_host(count, || {
        first += 1;
        input.write(&ramp(LEN, first))?;
        context.wait()?;
        let start = Instant::now();
        for _ in 0..count / INDEPENDENT_OUTPUTS {
            graph.as_ref().map_or_else(|| round(context), |(graph, ())| graph.replay())?;
        }
        outputs[INDEPENDENT_OUTPUTS - 1].to_vec()?;
        let time = start.elapsed();
        on.require_right(repeats(&all.to_vec()?, &ramp(LEN, first + 1))).map(|()| time)
    })
}
