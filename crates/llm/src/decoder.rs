//! Feeds tokens to the network, and decodes new ones.

use std::{collections::VecDeque, ops::ControlFlow};

use vkrun::{Context, Feature, Graph, Tensor, f16, ops};

use crate::{
    Checkpoint, Config, Result, Sampling,
    network::{Batch, Forward, Network},
    upload::Uploader,
};

/// A prompt goes through in chunks of this many tokens, which bounds the size of the activations.
const CHUNK_LEN: usize = 512;
/// The tokens that are queued or running while the host waits for the first of them.
const IN_FLIGHT: usize = 3;

/// The type of the cache, and of the activations within a layer. Sums are always `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Precision {
    /// Half the memory for the cache, and prompts on the matrix units
    F16,
    /// The closest to the model's reference
    F32,
}

impl Precision {
    /// `F16` on a GPU that has that type. On a CPU it would gain nothing.
    pub fn for_device(ctx: &Context) -> Self {
        let device = ctx.physical_device();
        if device.is_gpu() && device.has(Feature::StorageBuffer16BitAccess) {
            Self::F16
        } else {
            Self::F32
        }
    }
}

/// A model on a device, and the tokens that it has seen.
#[derive(Debug)]
pub struct Decoder {
    ctx: Context,
    config: Config,
    network: Box<dyn Forward>,
    context_len: usize,
    position: usize,
    /// The newest token, its position, and one more than that.
    state: Tensor<u32>,
    /// Takes the state from one token to the next.
    graph: Option<(Sampling, Graph)>,
}

impl Decoder {
    /// Uploads the weights, and makes an empty cache for `context_len` tokens. `progress` is told
    /// how many bytes have been uploaded, and how many there are.
    ///
    /// # Errors
    /// If the context is longer than the model's, or the model does not fit the device.
    pub fn load(
        ctx: &Context,
        checkpoint: &Checkpoint,
        context_len: usize,
        precision: Precision,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Self> {
        check_fit(ctx, checkpoint, context_len, precision)?;
        let mut done = 0;
        let uploaded = &mut |bytes| {
            done += bytes;
            progress(done, checkpoint.weight_bytes());
        };
        let uploader = &mut Uploader { ctx, uploaded };
        Ok(Self {
            network: match precision {
                Precision::F16 => {
                    Box::new(Network::<f16>::load(uploader, checkpoint, context_len)?)
                }
                Precision::F32 => {
                    Box::new(Network::<f32>::load(uploader, checkpoint, context_len)?)
                }
            },
            ctx: ctx.clone(),
            config: checkpoint.config().clone(),
            context_len,
            position: 0,
            state: Tensor::zeros(ctx, &[3])?,
            graph: None,
        })
    }

    pub(crate) fn ctx(&self) -> &Context {
        &self.ctx
    }

    /// The number of tokens that the cache has room for.
    pub fn context_len(&self) -> usize {
        self.context_len
    }

    /// The number of tokens in the cache.
    pub fn position(&self) -> usize {
        self.position
    }

    /// Forgets all but the first `position` tokens. If there are fewer, nothing changes.
    pub fn rewind(&mut self, position: usize) {
        self.position = self.position.min(position);
    }

    /// Appends `tokens` to the cache.
    ///
    /// # Errors
    /// If they do not fit the context or the vocabulary, or the device fails.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<()> {
        self.check(tokens)?;
        for chunk in tokens.chunks(CHUNK_LEN) {
            self.forward(chunk, 0)?;
        }
        Ok(())
    }

    /// Appends `tokens` to the cache, and returns the logits after each: `[tokens, vocabulary]`.
    ///
    /// # Errors
    /// As for [`feed`](Self::feed).
    pub fn logits(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        self.check(tokens)?;
        let mut logits = Vec::new();
        for chunk in tokens.chunks(CHUNK_LEN) {
            logits.extend(self.forward(chunk, chunk.len())?.to_vec()?);
        }
        Ok(logits)
    }

    /// Appends `prompt` to the cache, and gives each new token to `on_token`. It ends when that
    /// breaks, after `max_tokens`, or when the context is full. The cache then holds the prompt and
    /// all the new tokens but the last.
    ///
    /// # Errors
    /// As for [`feed`](Self::feed), and if the prompt is empty or the sampling is out of range.
    pub fn generate(
        &mut self,
        prompt: &[u32],
        sampling: &Sampling,
        max_tokens: usize,
        mut on_token: impl FnMut(u32) -> ControlFlow<()>,
    ) -> Result<()> {
        sampling.check()?;
        self.check(prompt)?;
        let last_chunk =
            prompt.chunks(CHUNK_LEN).next_back().ok_or("the prompt is empty; give some text")?;
        if max_tokens == 0 {
            return self.feed(prompt);
        }
        self.feed(&prompt[..prompt.len() - last_chunk.len()])?;
        let logits = self.forward(last_chunk, 1)?;
        self.state.buffer().write(&[0, self.position as u32, self.position as u32 + 1])?;
        self.sample(&self.ctx, &logits, sampling)?;

        // The device goes on to the next tokens while the host takes this one.
        let count = max_tokens.min(self.context_len - self.position + 1);
        let token = self.state.buffer().slice(..1)?;
        let mut in_flight = VecDeque::from([token.read_async()?]);
        for taken in 0..count {
            while in_flight.len() < IN_FLIGHT.min(count - taken) {
                self.graph(sampling)?.replay()?;
                in_flight.push_back(token.read_async()?);
            }
            let Some(oldest) = in_flight.pop_front() else { break };
            let id = oldest.wait()?[0];
            self.position += usize::from(taken > 0);
            if on_token(id).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn check(&self, tokens: &[u32]) -> Result<()> {
        let (needed, context_len) = (self.position + tokens.len(), self.context_len);
        let Config { vocabulary, context, .. } = self.config;
        if needed > context_len {
            return Err(format!(
                "the prompt has {needed} tokens, but the context holds {context_len}; shorten it, \
                 or raise --context, which for this model can be {context}"
            )
            .into());
        }
        match tokens.iter().find(|&&id| id as usize >= vocabulary) {
            Some(id) => Err(format!("token {id} is not among the model's {vocabulary}").into()),
            None => Ok(()),
        }
    }

    /// Returns the logits after the last `wanted` tokens.
    fn forward(&mut self, tokens: &[u32], wanted: usize) -> vkrun::Result<Tensor<f32>> {
        let end = self.position + tokens.len();
        let words = Vec::from_iter(tokens.iter().copied().chain(self.position as u32..=end as u32));
        let batch = batch(&Tensor::upload(&self.ctx, &words, &[words.len()])?)?;
        let logits = self.network.forward(&self.ctx, &batch, wanted)?;
        self.position = end;
        Ok(logits)
    }

    /// Draws the state's token, for the state's position.
    fn sample(
        &self,
        ctx: &Context,
        logits: &Tensor<f32>,
        sampling: &Sampling,
    ) -> vkrun::Result<()> {
        let Sampling { temperature, top_k, top_p, seed } = *sampling;
        let Batch { ids, positions, .. } = batch(&self.state)?;
        let sample = ops::sample(logits).temperature(temperature).top_k(top_k).top_p(top_p);
        sample.seed(seed).counter(&positions).run_into(ctx, &ids)
    }

    fn graph(&mut self, sampling: &Sampling) -> vkrun::Result<&Graph> {
        let graph = match self.graph.take() {
            Some((own, graph)) if own == *sampling => graph,
            _ => self.ctx.capture(|ctx| self.next_token(ctx, sampling))?.0,
        };
        Ok(&self.graph.insert((*sampling, graph)).1)
    }

    fn next_token(&self, ctx: &Context, sampling: &Sampling) -> vkrun::Result<()> {
        let logits = self.network.forward(ctx, &batch(&self.state)?, 1)?;
        let counters = self.state.slice(0, 1..)?;
        ops::add(&counters, 1).run_into(ctx, &counters)?;
        self.sample(ctx, &logits, sampling)
    }
}

/// `words` has the tokens, their positions, and the position after the last.
fn batch(words: &Tensor<u32>) -> vkrun::Result<Batch> {
    let len = words.len() / 2;
    Ok(Batch {
        ids: words.slice(0, ..len)?,
        positions: words.slice(0, len..2 * len)?,
        length: words.select(0, 2 * len)?,
    })
}

fn check_fit(
    ctx: &Context,
    checkpoint: &Checkpoint,
    context_len: usize,
    precision: Precision,
) -> Result<()> {
    let Config { layers, kv_heads, head_size, context, .. } = *checkpoint.config();
    if !(1..=context).contains(&context_len) {
        return Err(format!(
            "a context of {context_len} tokens is needed, but the model takes from 1 to {context}"
        )
        .into());
    }
    let row_bytes = kv_heads * head_size * if precision == Precision::F16 { 2 } else { 4 };
    let gibibytes = |bytes: f64| bytes / f64::from(1 << 30);
    let token_bytes = 2 * layers * row_bytes;
    let cache = gibibytes(token_bytes as f64 * context_len as f64);
    let weights = gibibytes(checkpoint.weight_bytes() as f64);
    let device = gibibytes(ctx.adapter().memory().total_bytes() as f64);
    if weights + cache > device {
        return Err(format!(
            "the model needs {weights:.1} GiB for its weights and {cache:.1} GiB for {context_len} \
             tokens of context, but {} has {device:.1} GiB; lower --context, or use a smaller or \
             more quantised model",
            ctx.physical_device().name()
        )
        .into());
    }
    // Attention binds all of a layer's keys, from up to 256 bytes before them.
    let most = (ctx.physical_device().limits().max_storage_buffer_range as usize - 256) / row_bytes;
    if context_len > most {
        return Err(format!(
            "{} can bind this model's keys for {most} tokens, not {context_len}; lower --context",
            ctx.physical_device().name()
        )
        .into());
    }
    Ok(())
}
