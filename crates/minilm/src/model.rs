//! Padded batches, and one graph for each shape.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::Path,
};

use safetensors::SafeTensors;
use vkrun::{Context, Graph, Tensor, ops::Float};

use crate::{
    Result, Tokenizer,
    encoder::{Config, Encoder},
    files,
    weights::Weights,
};

/// The model was trained to this length, and longer text is cut to it.
const MAX_TOKENS: usize = 256;
/// Lengths are padded to a multiple of this, which keeps rows aligned and the graphs few.
const LENGTH_STEP: usize = 16;
/// More sentences than this run as several batches.
const MAX_BATCH: usize = 64;

/// The whole network for one shape of batch.
#[derive(Debug)]
struct Recording {
    /// The token ids, then whether each is present, so that one upload brings both.
    input: Tensor<u32>,
    graph: Graph,
    output: Tensor<f32>,
}

/// The model on a device, with weights and activations of type `T`.
#[derive(Debug)]
pub struct Model<T: Float> {
    ctx: Context,
    config: Config,
    tokenizer: Tokenizer,
    encoder: Encoder<T>,
    recordings: HashMap<[usize; 2], Recording>,
}

impl<T: Float> Model<T> {
    /// Loads `config.json`, `vocab.txt` and `model.safetensors` from `folder`.
    ///
    /// # Errors
    /// If a file is missing or is not of such a model, or the device fails.
    pub fn load(ctx: &Context, folder: &Path) -> Result<Self> {
        let config = serde_json::from_slice(&files::read(folder, files::CONFIG)?)
            .map_err(|error| format!("{}: {error}", files::CONFIG))?;
        let bytes = files::read(folder, files::WEIGHTS)?;
        let file = SafeTensors::deserialize(&bytes)
            .map_err(|error| format!("{}: {error}", files::WEIGHTS))?;
        let encoder = Encoder::load(&Weights { ctx, file }, &config)?;
        let tokenizer = Tokenizer::load(folder)?;
        Ok(Self { ctx: ctx.clone(), config, tokenizer, encoder, recordings: HashMap::new() })
    }

    /// A unit vector for each sentence. The dot product of two is their similarity.
    ///
    /// # Errors
    /// If the device fails.
    pub fn embed(&mut self, sentences: &[impl AsRef<str>]) -> Result<Vec<Vec<f32>>> {
        let max_tokens = MAX_TOKENS.min(self.config.max_position_embeddings);
        let encode = |sentence: &_| self.tokenizer.encode(AsRef::as_ref(sentence), max_tokens);
        let tokens: Vec<_> = sentences.iter().map(encode).collect();
        self.embed_tokens(&tokens)
    }

    /// As [`embed`](Self::embed), for sentences that are token ids already.
    ///
    /// # Errors
    /// Also if a sentence is empty, is too long, or has an id that the vocabulary lacks.
    pub fn embed_tokens(&mut self, sentences: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let Config { max_position_embeddings: max_length, vocab_size, hidden_size, .. } =
            self.config;
        if let Some(length) = sentences.iter().map(Vec::len).find(|n| !(1..=max_length).contains(n))
        {
            return Err(
                format!("a sentence has {length} tokens, but must have 1 to {max_length}").into()
            );
        }
        if let Some(id) = sentences.iter().flatten().find(|&&id| id as usize >= vocab_size) {
            return Err(format!("token {id} is not among the vocabulary's {vocab_size}").into());
        }
        let mut embeddings = Vec::new();
        for batch in sentences.chunks(MAX_BATCH) {
            embeddings.extend(self.run(batch)?.chunks(hidden_size).map(<[f32]>::to_vec));
        }
        Ok(embeddings)
    }

    /// The shapes of batch that have been recorded so far.
    pub fn graphs(&self) -> usize {
        self.recordings.len()
    }

    fn run(&mut self, batch: &[Vec<u32>]) -> vkrun::Result<Vec<f32>> {
        let longest = batch.iter().map(Vec::len).max().unwrap_or(1);
        let length = longest.next_multiple_of(LENGTH_STEP).min(self.config.max_position_embeddings);
        let mut input = vec![0; 2 * batch.len() * length];
        let (ids, present) = input.split_at_mut(batch.len() * length);
        for (row, tokens) in batch.iter().enumerate() {
            ids[row * length..][..tokens.len()].copy_from_slice(tokens);
            present[row * length..][..tokens.len()].fill(1);
        }

        let recording = match self.recordings.entry([batch.len(), length]) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let input = Tensor::zeros(&self.ctx, &[2, batch.len(), length])?;
                let (ids, present) = (input.select(0, 0)?, input.select(0, 1)?);
                let (graph, output) =
                    self.ctx.capture(|ctx| self.encoder.forward(ctx, &ids, &present))?;
                new.insert(Recording { input, graph, output })
            }
        };
        recording.input.buffer().write(&input)?;
        recording.graph.replay()?;
        recording.output.to_vec()
    }
}
