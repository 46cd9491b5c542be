//! The network and its cache of keys and values, on the device.

use std::ops::ControlFlow;

use vkrun::{Context, Tensor, bf16, f16, ops, ops::Float};

use crate::{Checkpoint, Config, LayerWeights, Result, RotaryLayout, Sampling, Weight, WeightType};

/// A prompt goes through in chunks of this many tokens, which bounds the size of the activations.
const CHUNK_LEN: usize = 128;

/// A weight in the type that it is stored in.
#[derive(Clone, Debug)]
enum Stored {
    F32(Tensor<f32>),
    F16(Tensor<f16>),
    BF16(Tensor<bf16>),
}

macro_rules! with_tensor {
    ($stored:expr, |$tensor:ident| $body:expr) => {
        match $stored {
            Stored::F32($tensor) => $body,
            Stored::F16($tensor) => $body,
            Stored::BF16($tensor) => $body,
        }
    };
}

impl Stored {
    fn times(&self, ctx: &Context, x: &Tensor<f32>) -> vkrun::Result<Tensor<f32>> {
        with_tensor!(self, |matrix| ops::matmul_mixed(x, &matrix.transpose(0, 1)?).run(ctx))
    }

    fn rows(&self, ctx: &Context, ids: &Tensor<u32>) -> vkrun::Result<Tensor<f32>> {
        with_tensor!(self, |table| ops::cast(&ops::gather(table, ids).run(ctx)?).run(ctx))
    }
}

struct Loader<'a> {
    ctx: &'a Context,
    /// Is told the size of each weight that has been uploaded.
    uploaded: &'a mut dyn FnMut(u64),
}

impl Loader<'_> {
    fn upload<T: Float>(&self, weight: Weight) -> vkrun::Result<Tensor<T>> {
        Tensor::new(self.ctx.upload(weight.bytes)?.cast()?, weight.shape)
    }

    fn matrix(&mut self, weight: Weight) -> Result<Stored> {
        let stored = match weight.kind {
            WeightType::F32 => Stored::F32(self.upload(weight)?),
            WeightType::F16 => Stored::F16(self.upload(weight)?),
            WeightType::BF16 => Stored::BF16(self.upload(weight)?),
            _ => return Err(format!("{weight:?} is quantised; use an F16 file").into()),
        };
        (self.uploaded)(weight.bytes.len() as u64);
        Ok(stored)
    }

    fn vector(&mut self, weight: Weight) -> Result<Tensor<f32>> {
        Ok(with_tensor!(self.matrix(weight)?, |vector| ops::cast(&vector).run(self.ctx)?))
    }

    fn layer(&mut self, weights: &LayerWeights, cache_shape: &[usize]) -> Result<Layer> {
        let biases = weights.biases.iter().flatten().map(|&bias| self.vector(bias));
        Ok(Layer {
            biases: biases.collect::<Result<_>>()?,
            attention_norm: self.vector(weights.attention_norm)?,
            projections: [
                self.matrix(weights.query)?,
                self.matrix(weights.key)?,
                self.matrix(weights.value)?,
            ],
            attention_output: self.matrix(weights.attention_output)?,
            feed_forward_norm: self.vector(weights.feed_forward_norm)?,
            gate: self.matrix(weights.gate)?,
            up: self.matrix(weights.up)?,
            down: self.matrix(weights.down)?,
            keys: Tensor::zeros(self.ctx, cache_shape)?,
            values: Tensor::zeros(self.ctx, cache_shape)?,
        })
    }
}

#[derive(Debug)]
struct Layer {
    attention_norm: Tensor<f32>,
    /// Of the query, the key and the value, as are the biases if there are any.
    projections: [Stored; 3],
    biases: Vec<Tensor<f32>>,
    attention_output: Stored,
    feed_forward_norm: Tensor<f32>,
    gate: Stored,
    up: Stored,
    down: Stored,
    /// Both are `[context_len, kv_heads, head_size]`.
    keys: Tensor<f32>,
    values: Tensor<f32>,
}

/// What all layers need to know of a chunk's positions.
struct Positions {
    cos: Tensor<f32>,
    sin: Tensor<f32>,
    mask: Tensor<f32>,
}

/// A model on a device, and the tokens that it has seen.
#[derive(Debug)]
pub struct Decoder {
    ctx: Context,
    config: Config,
    embedding: Stored,
    layers: Vec<Layer>,
    output_norm: Tensor<f32>,
    output: Stored,
    context_len: usize,
    position: usize,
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
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Self> {
        let config = checkpoint.config().clone();
        check_fit(ctx, checkpoint, context_len)?;
        let weights = checkpoint.weights();
        let mut done = 0;
        let uploaded = &mut |bytes| {
            done += bytes;
            progress(done, checkpoint.weight_bytes());
        };
        let mut loader = Loader { ctx, uploaded };
        let embedding = loader.matrix(weights.embedding)?;
        let cache_shape = [context_len, config.kv_heads, config.head_size];
        let layers = weights.layers.iter().map(|layer| loader.layer(layer, &cache_shape));
        Ok(Self {
            layers: layers.collect::<Result<_>>()?,
            output_norm: loader.vector(weights.output_norm)?,
            output: weights.output.map_or(Ok(embedding.clone()), |it| loader.matrix(it))?,
            embedding,
            ctx: ctx.clone(),
            config,
            context_len,
            position: 0,
        })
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
            self.forward(chunk)?;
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
            let x = self.forward(chunk)?;
            logits.extend(self.project(&x)?);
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
        let (&last, before) = prompt.split_last().ok_or("the prompt is empty; give some text")?;
        if max_tokens == 0 {
            return self.feed(prompt);
        }
        self.feed(before)?;
        let mut token = last;
        for _ in 0..max_tokens.min(self.context_len - self.position) {
            token = sampling.choose(&self.logits(&[token])?, self.position);
            if on_token(token).is_break() {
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

    fn forward(&mut self, tokens: &[u32]) -> vkrun::Result<Tensor<f32>> {
        let ctx = &self.ctx;
        let positions = self.positions(tokens.len())?;
        let x = self.embedding.rows(ctx, &Tensor::upload(ctx, tokens, &[tokens.len()])?)?;
        for layer in &self.layers {
            let attended =
                self.attend(layer, &self.norm(&x, &layer.attention_norm)?, &positions)?;
            ops::add(&x, &layer.attention_output.times(ctx, &attended)?).run_into(ctx, &x)?;
            let normed = self.norm(&x, &layer.feed_forward_norm)?;
            let (gate, up) = (layer.gate.times(ctx, &normed)?, layer.up.times(ctx, &normed)?);
            let inner = ops::mul(&ops::silu(&gate), &up).run(ctx)?;
            ops::add(&x, &layer.down.times(ctx, &inner)?).run_into(ctx, &x)?;
        }
        self.position += tokens.len();
        Ok(x)
    }

    fn project(&self, x: &Tensor<f32>) -> vkrun::Result<Vec<f32>> {
        self.output.times(&self.ctx, &self.norm(x, &self.output_norm)?)?.to_vec()
    }

    fn norm(&self, x: &Tensor<f32>, weight: &Tensor<f32>) -> vkrun::Result<Tensor<f32>> {
        ops::rms_norm(x, self.config.rms_epsilon).weight(weight).run(&self.ctx)
    }

    fn positions(&self, len: usize) -> vkrun::Result<Positions> {
        let new = self.position..self.position + len;
        let frequencies = &self.config.rotary_frequencies;
        let table = |function: fn(f64) -> f64| {
            let row = |at| frequencies.iter().map(move |&it| function(at as f64 * f64::from(it)));
            let values: Vec<_> = new.clone().flat_map(row).map(|value| value as f32).collect();
            Tensor::upload(&self.ctx, &values, &[len, 1, frequencies.len()])
        };
        let window = self.config.sliding_window.unwrap_or(usize::MAX);
        let mut mask = vec![f32::NEG_INFINITY; len * new.end];
        for (row, at) in mask.chunks_mut(new.end).zip(new.clone()) {
            row[(at + 1).saturating_sub(window)..=at].fill(0.0);
        }
        let mask = Tensor::upload(&self.ctx, &mask, &[len, new.end])?;
        Ok(Positions { cos: table(f64::cos)?, sin: table(f64::sin)?, mask })
    }

    /// Both `x` and the result are `[tokens, heads, head_size]`. The result has the layout of
    /// halves whatever that of `x`, which is harmless since queries and keys both get it.
    fn rotate(&self, x: &Tensor<f32>, positions: &Positions) -> vkrun::Result<Tensor<f32>> {
        let (len, heads, pairs) = (x.shape()[0], x.shape()[1], x.shape()[2] / 2);
        let split = match self.config.rotary_layout {
            RotaryLayout::Halves => x.reshape(&[len, heads, 2, pairs])?,
            RotaryLayout::Interleaved => x.reshape(&[len, heads, pairs, 2])?.transpose(2, 3)?,
        };
        let (a, b) = (split.select(2, 0)?, split.select(2, 1)?);
        let Positions { cos, sin, .. } = positions;
        let first = ops::sub(&ops::mul(&a, cos), &ops::mul(&b, sin)).run(&self.ctx)?;
        let second = ops::add(&ops::mul(&a, sin), &ops::mul(&b, cos)).run(&self.ctx)?;
        ops::concat([&first, &second], 2).run(&self.ctx)
    }

    fn attend(
        &self,
        layer: &Layer,
        x: &Tensor<f32>,
        positions: &Positions,
    ) -> vkrun::Result<Tensor<f32>> {
        let ctx = &self.ctx;
        let Config { heads, kv_heads, head_size, .. } = self.config;
        let len = x.shape()[0];
        let new = self.position..self.position + len;
        let project = |index: usize, heads| {
            let y = layer.projections[index].times(ctx, x)?;
            if let Some(bias) = layer.biases.get(index) {
                ops::add(&y, bias).run_into(ctx, &y)?;
            }
            y.reshape(&[len, heads, head_size])
        };
        let queries = self.rotate(&project(0, heads)?, positions)?;
        let keys = self.rotate(&project(1, kv_heads)?, positions)?;
        ops::copy(&keys).run_into(ctx, &layer.keys.slice(0, new.clone())?)?;
        ops::copy(&project(2, kv_heads)?).run_into(ctx, &layer.values.slice(0, new.clone())?)?;

        // These views are `[kv_heads, heads of a group or 1, tokens, head_size]`.
        let grouped = |x: &Tensor<f32>| {
            let group = x.shape()[1] / kv_heads;
            x.reshape(&[x.shape()[0], kv_heads, group, head_size])?.permute(&[1, 2, 0, 3])
        };
        let keys = grouped(&layer.keys.slice(0, ..new.end)?)?;
        let values = grouped(&layer.values.slice(0, ..new.end)?)?;
        let scores = ops::matmul(&grouped(&queries)?, &keys.transpose(2, 3)?).run(ctx)?;
        let scale = (head_size as f32).sqrt().recip();
        let shares = ops::softmax(&scores).scale(scale).mask(&positions.mask).run(ctx)?;
        let joined = Tensor::zeros(ctx, &[len, heads, head_size])?;
        ops::matmul(&shares, &values).run_into(ctx, &grouped(&joined)?)?;
        joined.reshape(&[len, heads * head_size])
    }
}

fn check_fit(ctx: &Context, checkpoint: &Checkpoint, context_len: usize) -> Result<()> {
    let Config { layers, kv_heads, head_size, context, .. } = *checkpoint.config();
    if !(1..=context).contains(&context_len) {
        return Err(format!(
            "a context of {context_len} tokens is needed, but the model takes from 1 to {context}"
        )
        .into());
    }
    let gibibytes = |bytes: f64| bytes / f64::from(1 << 30);
    let token_bytes = 2 * layers * kv_heads * head_size * size_of::<f32>();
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
    Ok(())
}
