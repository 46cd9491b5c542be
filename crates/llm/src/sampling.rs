//! Choosing a token from the logits.

use crate::Result;

/// How the next token is chosen. The logits are divided by the temperature, cut to the `top_k`
/// greatest, and then to the fewest whose probabilities add up to `top_p`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// At 0, the most likely token is always taken.
    pub temperature: f32,
    /// At 0, all tokens are kept.
    pub top_k: usize,
    /// At 1, all tokens are kept.
    pub top_p: f32,
    /// With the position, this decides each draw.
    pub seed: u64,
}

impl Sampling {
    /// Always takes the most likely token.
    pub const GREEDY: Self = Self { temperature: 0.0, top_k: 0, top_p: 1.0, seed: 0 };

    /// Checks that the settings are in range.
    ///
    /// # Errors
    /// If one is not.
    pub fn check(&self) -> Result<()> {
        let Self { temperature, top_p, .. } = *self;
        if !(0.0..f32::INFINITY).contains(&temperature) {
            return Err(format!("the temperature is {temperature}, but must be 0 or more").into());
        }
        if !(top_p > 0.0 && top_p <= 1.0) {
            return Err(format!("top-p is {top_p}, but must be above 0 and at most 1").into());
        }
        Ok(())
    }
}
