//! A checked context, the reference, and comparing with it.

use std::{collections::HashMap, ops::ControlFlow, sync::LazyLock};

use llm::{Checkpoint, Decoder, Precision, Result, Sampling};
use serde::Deserialize;
use serde_json::Value;
use vkrun::{Collector, Context, Runtime, RuntimeConfig, Validation};

/// What `transformers` makes of one model.
#[derive(Deserialize)]
pub struct Reference {
    pub ids: Vec<u32>,
    /// Some of the logits of `ids`, each with its position and its token.
    pub logits: Vec<(usize, usize, f32)>,
    /// The tokens that follow `ids`.
    pub greedy: Vec<u32>,
    #[serde(flatten)]
    pub rest: Value,
}

pub static REFERENCES: LazyLock<HashMap<String, Reference>> =
    LazyLock::new(|| serde_json::from_str(include_str!("../data/logits.json")).unwrap());

impl Reference {
    pub fn check_logits(&self, logits: &[f32], tolerance: f32) {
        let vocabulary = logits.len() / self.ids.len();
        let mut worst = 0f32;
        for &(position, token, expected) in &self.logits {
            let actual = logits[position * vocabulary + token];
            let error = (actual - expected).abs();
            assert!(error <= tolerance, "token {token} at {position}: {actual}, not {expected}");
            worst = worst.max(error);
        }
        println!("the logits are within {worst:e}");
    }
}

/// Runs `test` under the validation layer, if there is one, and fails on any finding.
pub fn with_context(test: impl FnOnce(&Context) -> Result<()>) -> Result<()> {
    let collector = Collector::new();
    let runtime =
        Runtime::new(RuntimeConfig::new().validation(Validation::Optional).collect(&collector))?;
    collector.take();
    test(&Context::with_adapter(&runtime.default_adapter()?)?)?;
    drop(runtime);
    let messages = collector.take();
    assert!(messages.is_empty(), "{messages:#?}");
    Ok(())
}

pub fn load(ctx: &Context, checkpoint: &Checkpoint, context_len: usize) -> Result<Decoder> {
    Decoder::load(ctx, checkpoint, context_len, Precision::F32, |_, _| {})
}

pub fn generate(
    decoder: &mut Decoder,
    prompt: &[u32],
    sampling: &Sampling,
    max_tokens: usize,
) -> Result<Vec<u32>> {
    let mut ids = Vec::new();
    decoder.generate(prompt, sampling, max_tokens, |id| {
        ids.push(id);
        ControlFlow::Continue(())
    })?;
    Ok(ids)
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, expected: &str) {
    let Err(error) = result else { panic!("no error, but expected one with: {expected}") };
    assert!(error.to_string().contains(expected), "{error}\nexpected: {expected}");
}
