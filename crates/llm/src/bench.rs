//! Tokens a second, for the same work as llama.cpp's `llama-bench` times.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use serde::Serialize;
use vkrun::Profile;

use crate::{Decoder, Result, Sampling};

/// Long enough for an idle GPU to raise its clock.
const WARM_UP: Duration = Duration::from_millis(500);

/// A prompt and a run of decoding, which each start from the same cache.
#[derive(Clone, Copy, Debug)]
pub struct Bench {
    /// The number of tokens in that cache.
    pub depth: usize,
    /// How often each is timed.
    pub repetitions: usize,
}

/// The medians over the repetitions, by the host's clock.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rates {
    /// From the start of the prompt until its first new token is on the host.
    pub prompt_tokens_per_s: f64,
    /// With each token chosen greedily, and handed to the host.
    pub decode_tokens_per_s: f64,
}

impl Bench {
    /// The number of tokens in the prompt.
    pub const PROMPT_LEN: usize = 512;
    /// The number of tokens that are decoded.
    pub const DECODE_LEN: usize = 128;

    /// The context that the decoder must have.
    pub fn context_len(&self) -> usize {
        self.depth.saturating_add(Self::PROMPT_LEN)
    }

    /// Times the decoder on random tokens below `vocabulary`, so it needs no tokenizer.
    ///
    /// # Errors
    /// If there are no repetitions, the decoder's context is too short, or the device fails.
    pub fn run(&self, decoder: &mut Decoder, vocabulary: usize) -> Result<Rates> {
        if self.repetitions == 0 {
            return Err("the benchmark needs at least one repetition".into());
        }
        let prompt = &self.fill_cache(decoder, vocabulary)?;
        let prompt_seconds = self.median_seconds(decoder, prompt, 1)?;
        let decode_seconds = self.median_seconds(decoder, &prompt[..1], Self::DECODE_LEN)?;
        Ok(Rates {
            prompt_tokens_per_s: Self::PROMPT_LEN as f64 / prompt_seconds,
            decode_tokens_per_s: Self::DECODE_LEN as f64 / decode_seconds,
        })
    }

    /// The time of each operation, summed over one run of decoding.
    ///
    /// # Errors
    /// If the decoder's context is too short, or the device fails or has no timestamps.
    pub fn profile(&self, decoder: &mut Decoder, vocabulary: usize) -> Result<Profile> {
        let first = &self.fill_cache(decoder, vocabulary)?[..1];
        Self { repetitions: 1, ..*self }.median_seconds(decoder, first, Self::DECODE_LEN)?;
        decoder.rewind(self.depth);
        decoder.ctx().start_profile()?;
        let go_on = |_| ControlFlow::Continue(());
        let outcome = decoder.generate(first, &Sampling::GREEDY, Self::DECODE_LEN, go_on);
        let profile = decoder.ctx().finish_profile()?;
        outcome.map(|()| profile)
    }

    /// Returns the prompt.
    fn fill_cache(&self, decoder: &mut Decoder, vocabulary: usize) -> Result<Vec<u32>> {
        let (needed, context_len) = (self.context_len(), decoder.context_len());
        if needed > context_len {
            return Err(format!(
                "the benchmark needs a context of {needed} tokens, not {context_len}"
            )
            .into());
        }
        let mut random = fastrand::Rng::with_seed(0);
        let mut tokens: Vec<_> = (0..needed).map(|_| random.usize(..vocabulary) as u32).collect();
        decoder.rewind(0);
        decoder.feed(&tokens[..self.depth])?;
        Ok(tokens.split_off(self.depth))
    }

    fn median_seconds(&self, decoder: &mut Decoder, prompt: &[u32], new: usize) -> Result<f64> {
        let mut time = || -> Result<f64> {
            decoder.rewind(self.depth);
            let start = Instant::now();
            decoder.generate(prompt, &Sampling::GREEDY, new, |_| ControlFlow::Continue(()))?;
            Ok(start.elapsed().as_secs_f64())
        };
        // The first run compiles kernels while the GPU idles, so it does not count as warming up.
        time()?;
        let start = Instant::now();
        while start.elapsed() < WARM_UP {
            time()?;
        }
        let mut seconds = (0..self.repetitions).map(|_| time()).collect::<Result<Vec<_>>>()?;
        seconds.sort_by(f64::total_cmp);
        Ok(seconds[(seconds.len() - 1) / 2].midpoint(seconds[seconds.len() / 2]))
    }
}
