//! The sizes and constants of a network.

use vkrun::ops::RotaryLayout;

use crate::Result;

/// No real model is near these. They keep a damaged file from overflowing a product of sizes, or
/// from asking for a huge table of frequencies.
const MAX_SIZE: usize = 1 << 24;
const MAX_HEAD_SIZE: usize = 1024;

/// A Llama-family network. No size is zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The number of layers.
    pub layers: usize,
    /// The size of a token's vector between layers.
    pub width: usize,
    /// The number of query heads.
    pub heads: usize,
    /// The number of key and value heads, which divides `heads`.
    pub kv_heads: usize,
    /// The size of one head, which is even. It need not be `width / heads`.
    pub head_size: usize,
    /// The inner size of the feed-forward network.
    pub hidden: usize,
    /// The number of tokens that the model knows.
    pub vocabulary: usize,
    /// The longest sequence that the model was made for.
    pub context: usize,
    /// What RMS normalisation adds to the mean square.
    pub rms_epsilon: f32,
    /// Whether the output matrix is the embedding.
    pub tied_output: bool,
    /// The radians that each pair turns for each position, with any scaling applied.
    pub rotary_frequencies: Vec<f32>,
    /// Which elements form the pairs.
    pub rotary_layout: RotaryLayout,
    /// If set, a token attends only to so many positions, its own included.
    pub sliding_window: Option<usize>,
}

impl Config {
    /// Checks the sizes, and fills in the frequencies. `divisor` is given a pair's index and its
    /// unscaled frequency, and returns what to divide that by.
    pub(super) fn finish(mut self, base: f64, divisor: impl Fn(usize, f64) -> f64) -> Result<Self> {
        self.check_sizes()?;
        let pairs = self.head_size / 2;
        let frequency = |pair: usize| {
            let unscaled = base.powf(-(pair as f64) / pairs as f64);
            (unscaled / divisor(pair, unscaled)) as f32
        };
        self.rotary_frequencies = (0..pairs).map(frequency).collect();
        if let Some(wrong) = self.rotary_frequencies.iter().find(|f| !(f.is_finite() && **f > 0.0))
        {
            return Err(format!(
                "the rotary base {base} and its scaling give the frequency {wrong}, but all must \
                 be positive and finite"
            )
            .into());
        }
        if !(0.0..1.0).contains(&self.rms_epsilon) {
            let epsilon = self.rms_epsilon;
            return Err(format!("the RMS epsilon is {epsilon}, but must be from 0 to 1").into());
        }
        Ok(self)
    }

    fn check_sizes(&self) -> Result<()> {
        let Self { heads, kv_heads, head_size, .. } = *self;
        for (what, size, most) in [
            ("number of layers", self.layers, MAX_SIZE),
            ("width", self.width, MAX_SIZE),
            ("number of heads", heads, MAX_SIZE),
            ("number of key heads", kv_heads, MAX_SIZE),
            ("head size", head_size, MAX_HEAD_SIZE),
            ("feed-forward width", self.hidden, MAX_SIZE),
            ("vocabulary's size", self.vocabulary, MAX_SIZE),
            ("context length", self.context, u32::MAX as usize),
            ("sliding window", self.sliding_window.unwrap_or(1), u32::MAX as usize),
        ] {
            if !(1..=most).contains(&size) {
                return Err(format!("the {what} is {size}, but must be from 1 to {most}").into());
            }
        }
        if !heads.is_multiple_of(kv_heads) {
            return Err(format!("{heads} heads cannot share {kv_heads} key heads evenly").into());
        }
        if !head_size.is_multiple_of(2) {
            return Err(format!("the head size is {head_size}, but must be even").into());
        }
        Ok(())
    }
}
