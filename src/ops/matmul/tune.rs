//! Finds the fastest plan for a product by timing, and remembers it.

use std::time::Duration;

use super::{plan::Plan, subject::Subject};
use crate::{
    Context, Result,
    bench::{Bench, Tuner, Workload},
    error::ensure,
    ops::{
        copy::{converted, fill_with},
        dyn_tensor::DynTensor,
        formula::{Builder, Function},
        op::Op,
        reduce::{Reduction, reduce_rows},
        storage::Storage,
    },
};

/// Only the plans that the model likes best are timed.
const CANDIDATES: usize = 12;
const WARM_UP: Duration = Duration::from_millis(20);
const MAX_TIME: Duration = Duration::from_millis(100);

/// A plan may differ from the model's choice by this share of the largest element. The order of a
/// sum and the rounding to `bf16` move it by much less, and a missing part or tile by much more.
const TOLERANCE: f64 = 0.02;

impl Subject {
    /// `run` queues a plan, which writes `out`. That holds the right result at first.
    pub fn tune(
        &self,
        op: &Op,
        fits: impl Fn(Plan) -> bool,
        run: impl Fn(&Op, Plan) -> Result<()>,
        out: &DynTensor,
    ) -> Result<()> {
        let ranked = self.plans(op)?.into_iter().map(|(plan, _)| plan);
        let candidates = Vec::from_iter(ranked.filter(|&plan| fits(plan)).take(CANDIDATES));
        let (op, run) = (&op.unchecked(), &run);
        let right = converted(op, out, out.storage)?;

        let tuner = Tuner::new(op.ctx, "matmul").problem(format_args!("{self:?}"));
        let bench = Bench::new().warm_up(WARM_UP).max_time(MAX_TIME);
        let tuned = tuner.bench(bench).tune(&candidates, |&plan| {
            fill_with(op, out.storage.register(f64::NAN), out)?;
            run(op, plan)?;
            check(op, out, &right)?;
            Ok(Workload::new(op.ctx, move |ctx: &Context| run(&Op { ctx, ..*op }, plan)))
        })?;
        for (plan, trial) in candidates.iter().zip(tuned.trials()) {
            match trial {
                Ok(time) => {
                    log::debug!("`{op}` takes {:.0} ns with {plan:?}", time.time_ns().median())
                }
                Err(error) => log::warn!("`{op}` fails with {plan:?}: {error}"),
            }
        }
        op.ctx.adapter().choices().keep(self.key(), *tuned.winner());
        Ok(())
    }
}

/// Compares the elements that are finite in `right`.
fn check(op: &Op, found: &DynTensor, right: &DynTensor) -> Result<()> {
    let terms = Builder::default();
    let [found_value, value] = [found, right].map(|it| terms.read(it).cast(Storage::F32));
    let peaks = op.temporary(Storage::F32, &[2])?;
    for (index, term) in [found_value - value, value].into_iter().enumerate() {
        let size = value
            .apply(Function::IsFinite)
            .select(term.apply(Function::Abs), terms.zero(Storage::F32));
        let sizes = size.evaluate(op, right.shape())?.reshape(&[right.layout.len()])?;
        reduce_rows(op, Reduction::Max, &sizes, &peaks.select(0, index)?)?;
    }
    let peaks = peaks.bytes.cast::<f32>()?.to_vec()?;
    let (error, largest) = (f64::from(peaks[0]), f64::from(peaks[1]));
    let is_close = error <= TOLERANCE * largest;
    ensure!(is_close, Validation, "it is off by {error}, of at most {largest}");
    Ok(())
}
