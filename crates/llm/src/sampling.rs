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

    pub(crate) fn choose(&self, logits: &[f32], position: usize) -> u32 {
        let best_first = |&a: &usize, &b: &usize| logits[b].total_cmp(&logits[a]);
        if self.temperature == 0.0 {
            return (0..logits.len()).min_by(best_first).unwrap_or(0) as u32;
        }
        let mut ids: Vec<_> = (0..logits.len()).collect();
        ids.sort_by(best_first);
        if self.top_k > 0 {
            ids.truncate(self.top_k);
        }
        let mut total = 0.0;
        let add_weight = |&id: &usize| {
            total += f64::from((logits[id] - logits[ids[0]]) / self.temperature).exp();
            total
        };
        let sums: Vec<f64> = ids.iter().map(add_weight).collect();
        let last = sums.partition_point(|&sum| sum < f64::from(self.top_p) * total);
        let mut random = fastrand::Rng::with_seed(self.seed ^ (position as u64).rotate_left(32));
        let draw = random.fork().f64() * sums[last];
        ids[sums[..last].partition_point(|&sum| sum <= draw)] as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_follow_the_probabilities_that_the_cuts_leave() {
        const DRAWS: usize = 20_000;
        let logits = [0.1f32, 0.4, 0.2, 0.3].map(f32::ln);
        for (temperature, top_k, top_p, weights) in [
            (0.0, 0, 1.0, [0.0, 1.0, 0.0, 0.0]),
            (1.0, 0, 1.0, [1.0, 4.0, 2.0, 3.0]),
            (0.5, 0, 1.0, [1.0, 16.0, 4.0, 9.0]),
            (1.0, 3, 1.0, [0.0, 4.0, 2.0, 3.0]),
            (1.0, 0, 0.6, [0.0, 4.0, 0.0, 3.0]),
        ] {
            let sampling = Sampling { temperature, top_k, top_p, seed: 7 };
            let mut shares = [0.0; 4];
            for position in 0..DRAWS {
                shares[sampling.choose(&logits, position) as usize] += 1.0 / DRAWS as f64;
            }
            let total: f64 = weights.iter().sum();
            let is_near = |i: usize| (shares[i] - weights[i] / total).abs() < 0.015;
            assert!((0..4).all(is_near), "{sampling:?}: {shares:?}");
        }
    }
}
