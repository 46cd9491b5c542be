//! How well a model predicts a text, by the method of llama.cpp's `llama-perplexity`.

use serde::Serialize;

use crate::{Decoder, Result};

/// The logits of so many tokens are on the host at once.
const LOGITS_LEN: usize = 128;

/// The result of [`perplexity`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Perplexity {
    /// The exponential of the mean negative log-likelihood.
    pub perplexity: f64,
    /// The standard error of that.
    pub uncertainty: f64,
    /// The number of tokens that were predicted.
    pub scored_tokens: usize,
}

/// Cuts `tokens` into chunks of the decoder's context length, and drops what is left over. Each
/// chunk starts from an empty cache, with `first_token` in place of its own first if there is one.
/// Only the predictions made in the second half of a chunk count, so that all have some context.
/// `progress` is told how many chunks are done, and how many there are.
///
/// # Errors
/// If there are fewer than two chunks, or the decoder fails.
pub fn perplexity(
    decoder: &mut Decoder,
    tokens: &[u32],
    first_token: Option<u32>,
    mut progress: impl FnMut(u64, u64),
) -> Result<Perplexity> {
    let len = decoder.context_len();
    if len < 3 {
        return Err(format!("perplexity needs a context of at least 3 tokens, not {len}").into());
    }
    let chunks = tokens.len() / len;
    if chunks < 2 {
        return Err(format!(
            "perplexity with a context of {len} needs {} tokens, but the text has {}; give a \
             longer text, or lower --context",
            2 * len,
            tokens.len()
        )
        .into());
    }

    let mut losses = Vec::new();
    for (index, chunk) in tokens.chunks_exact(len).enumerate() {
        progress(index as u64, chunks as u64);
        let mut unscored = chunk[..len / 2].to_vec();
        unscored[0] = first_token.unwrap_or(unscored[0]);
        decoder.rewind(0);
        decoder.feed(&unscored)?;
        let inputs = chunk[len / 2..len - 1].chunks(LOGITS_LEN);
        for (inputs, targets) in inputs.zip(chunk[len / 2 + 1..].chunks(LOGITS_LEN)) {
            let logits = decoder.logits(inputs)?;
            for (row, &target) in logits.chunks(logits.len() / inputs.len()).zip(targets) {
                losses.push(loss(row, target)?);
            }
        }
    }

    let count = losses.len() as f64;
    let mean = losses.iter().sum::<f64>() / count;
    let variance = losses.iter().map(|loss| (loss - mean).powi(2)).sum::<f64>() / count;
    Ok(Perplexity {
        perplexity: mean.exp(),
        uncertainty: mean.exp() * (variance / (count - 1.0)).sqrt(),
        scored_tokens: losses.len(),
    })
}

/// The negative logarithm of the probability that `logits` give to `target`.
fn loss(logits: &[f32], target: u32) -> Result<f64> {
    let logit = logits
        .get(target as usize)
        .ok_or_else(|| format!("token {target} is not among the model's {}", logits.len()))?;
    let greatest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let sum: f64 = logits.iter().map(|logit| f64::from((logit - greatest).exp())).sum();
    Ok(sum.ln() - f64::from(logit - greatest))
}
