//! Drawing an index from logits.
//!
//! The greatest of the logits, each plus Gumbel noise, is at an index with just the softmax's
//! probability. So a draw is an `argmax`, and only the cuts need a sort.

use xxhash_rust::xxh3::xxh3_64;

use super::{
    Float,
    copy::as_type,
    dyn_tensor::DynTensor,
    formula::{Builder, Function, Term},
    indexing::Selection,
    layout::Dims,
    normalize::softmax_into,
    op::Op,
    reduce::{Reduction, reduce_rows},
    scan::prefix_sum_into,
    sort::greatest_with_indices,
    storage::Storage,
};
use crate::{
    Tensor,
    error::{Result, ensure, error},
};

/// A random choice for each row of logits, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Sample<'a> {
    logits: &'a DynTensor,
    temperature: f32,
    top_k: usize,
    top_p: f32,
    seed: u64,
    counter: Option<&'a DynTensor>,
}

/// Draws an index along the last axis, with the probabilities `softmax(logits)`. The result has the
/// other axes. The same seed and counter give the same draws.
#[doc(alias("multinomial", "categorical"))]
pub fn sample(logits: &Tensor<impl Float>) -> Sample<'_> {
    Sample {
        logits: logits.untyped(),
        temperature: 1.0,
        top_k: 0,
        top_p: 1.0,
        seed: 0,
        counter: None,
    }
}

runnable!(impl Sample<'_> => u32);

impl<'a> Sample<'a> {
    /// Divides the logits by `temperature` first. At 0, the draw is the `argmax`.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
    }

    /// Draws only from the `top_k` greatest. At 0, which is the default, all are kept.
    pub fn top_k(self, top_k: usize) -> Self {
        Self { top_k, ..self }
    }

    /// Of those, draws only from the fewest greatest whose probabilities add up to `top_p`.
    pub fn top_p(self, top_p: f32) -> Self {
        Self { top_p, ..self }
    }

    /// Chooses the sequence of draws.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Takes the draw with this number from the sequence, so that each replay of a graph can have
    /// its own. It broadcasts to the result's shape. A token's position serves well.
    pub fn counter(self, counter: &'a Tensor<u32>) -> Self {
        Self { counter: Some(counter.untyped()), ..self }
    }

    fn name(&self) -> &'static str {
        "sample"
    }

    fn inputs(&self) -> [Option<&DynTensor>; 2] {
        [Some(self.logits), self.counter]
    }

    fn shape(&self) -> Result<Dims> {
        let Self { temperature, top_p, .. } = *self;
        ensure!(
            (0.0..f32::INFINITY).contains(&temperature),
            InvalidArgument,
            "the temperature is {temperature}, but must be finite and 0 or more"
        );
        ensure!(
            top_p > 0.0 && top_p <= 1.0,
            InvalidArgument,
            "top-p is {top_p}, but must be above 0 and at most 1"
        );
        let [rows @ .., (1..)] = self.logits.shape() else {
            let shape = self.logits.shape();
            return Err(error!(InvalidArgument, "shape {shape:?} has no logits to draw from"));
        };
        let counter = self.counter.map(|counter| counter.layout.broadcast(rows));
        counter.transpose().map_err(|error| error.context("the counter"))?;
        Ok(rows.into())
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        self.inputs().into_iter().flatten().try_for_each(|input| out.check_apart(input))?;
        // A logit of minus infinity is how an index is ruled out.
        let (op, axis) = (&op.unchecked(), out.rank());
        let all = self.logits.shape()[axis];
        let kept = if self.top_k == 0 { all } else { self.top_k.min(all) };
        if out.is_empty() {
            return Ok(());
        }
        if self.temperature == 0.0 || kept == 1 {
            return reduce_rows(op, Reduction::Argmax, self.logits, out);
        }
        let logits = as_type(op, self.logits, Storage::F32)?;
        if kept == all && self.top_p == 1.0 {
            return self.draw(op, &logits, out);
        }
        let (logits, indices) = greatest_with_indices(op, &logits, kept)?;
        let places = op.temporary(Storage::U32, out.shape())?;
        self.draw(op, &logits, &places)?;
        let selection = Selection { indices: &places.with_unit_axis(axis), axis, by_element: true };
        selection.gather(op, &indices, &out.with_unit_axis(axis))
    }

    /// For a `top_p` below 1, the logits are in descending order.
    fn draw(&self, op: &Op, logits: &DynTensor, out: &DynTensor) -> Result<()> {
        let (terms, shape) = (Builder::default(), logits.shape());
        let number = |value: f32| terms.number(Storage::F32, value.into());
        let mut key = terms.word(xxh3_64(&self.seed.to_le_bytes()) as u32 as usize);
        if let Some(counter) = self.counter {
            key = key + terms.read(&counter.with_unit_axis(counter.rank()));
        }
        let minus_log = |x| Term::apply(x, Function::Log).apply(Function::Neg);
        // The noise is finite, and neither factor is above 1, so nothing ties with minus infinity.
        let noise =
            minus_log(minus_log(terms.uniform(shape, key)?.max(number(f32::EPSILON / 4.0))));
        let (cold, hot) = (self.temperature.min(1.0), self.temperature.max(1.0));
        let mut noisy = terms.read(logits) / number(hot) + number(cold) * noise;
        if self.top_p < 1.0 {
            let [shares, before] = [(); 2].map(|()| op.temporary(Storage::F32, shape));
            let (shares, before) = (shares?, before?);
            softmax_into(op, logits, self.temperature.recip().min(f32::MAX), &shares)?;
            prefix_sum_into(op, &shares, out.rank(), true, &before)?;
            let is_kept = terms.read(&before).below(number(self.top_p));
            noisy = is_kept.select(noisy, number(f32::NEG_INFINITY));
        }
        reduce_rows(op, Reduction::Argmax, &noisy.evaluate(op, shape)?, out)
    }
}
