//! The layers of a model, and their cache of keys and values.

use std::fmt::Debug;

use vkrun::{
    Context, Result, Tensor,
    ops::{self, Activation, Float, Linear, Rotary, Weights},
};

use crate::{Checkpoint, Config, LayerWeights, upload::Uploader};

/// Tokens that go through the network together. All of it is on the device, so that a graph can
/// serve any tokens at any position.
#[derive(Debug)]
pub(crate) struct Batch {
    pub ids: Tensor<u32>,
    pub positions: Tensor<u32>,
    /// The number of tokens in the cache, once these are.
    pub length: Tensor<u32>,
}

/// A [`Network`] of either precision.
pub(crate) trait Forward: Debug + Send + Sync {
    /// Adds `batch` to the cache, and returns the logits after its last `wanted` tokens.
    fn forward(&self, ctx: &Context, batch: &Batch, wanted: usize) -> Result<Tensor<f32>>;
}

#[derive(Debug)]
struct Projection {
    weights: Weights,
    bias: Option<Tensor<f32>>,
}

#[derive(Debug)]
struct Layer<A: Float> {
    attention_norm: Tensor<f32>,
    query: Projection,
    key: Projection,
    value: Projection,
    attention_output: Weights,
    feed_forward_norm: Tensor<f32>,
    gate: Weights,
    up: Weights,
    down: Weights,
    /// Both are `[context_len, kv_heads * head_size]`.
    keys: Tensor<A>,
    values: Tensor<A>,
}

impl<A: Float> Layer<A> {
    fn load(
        uploader: &mut Uploader,
        weights: &LayerWeights,
        cache: [usize; 2],
    ) -> crate::Result<Self> {
        let mut projection = |index: usize, matrix| -> crate::Result<_> {
            let bias = weights.biases.map(|all| uploader.vector(all[index])).transpose()?;
            Ok(Projection { weights: uploader.matrix(matrix)?, bias })
        };
        Ok(Self {
            query: projection(0, weights.query)?,
            key: projection(1, weights.key)?,
            value: projection(2, weights.value)?,
            attention_norm: uploader.vector(weights.attention_norm)?,
            attention_output: uploader.matrix(weights.attention_output)?,
            feed_forward_norm: uploader.vector(weights.feed_forward_norm)?,
            gate: uploader.matrix(weights.gate)?,
            up: uploader.matrix(weights.up)?,
            down: uploader.matrix(weights.down)?,
            keys: Tensor::zeros(uploader.ctx, &cache)?,
            values: Tensor::zeros(uploader.ctx, &cache)?,
        })
    }
}

/// The cache and the activations within a layer are of type `A`. The residual stream is `f32`,
/// because it grows beyond what `f16` holds well.
#[derive(Debug)]
pub(crate) struct Network<A: Float> {
    config: Config,
    frequencies: Tensor<f32>,
    embedding: Weights,
    layers: Vec<Layer<A>>,
    output_norm: Tensor<f32>,
    output: Weights,
}

impl<A: Float> Network<A> {
    pub fn load(
        uploader: &mut Uploader,
        checkpoint: &Checkpoint,
        context_len: usize,
    ) -> crate::Result<Self> {
        let (config, weights) = (checkpoint.config().clone(), checkpoint.weights());
        let frequencies = &config.rotary_frequencies;
        let embedding = uploader.matrix(weights.embedding)?;
        let cache = [context_len, config.kv_heads * config.head_size];
        let layers = weights.layers.iter().map(|layer| Layer::load(uploader, layer, cache));
        Ok(Self {
            layers: layers.collect::<crate::Result<_>>()?,
            frequencies: Tensor::upload(uploader.ctx, frequencies, &[frequencies.len()])?,
            output_norm: uploader.vector(weights.output_norm)?,
            output: weights.output.map_or(Ok(embedding.clone()), |it| uploader.matrix(it))?,
            embedding,
            config,
        })
    }

    fn normed<'a, T: Float>(
        &self,
        x: &'a Tensor<f32>,
        norm: &'a Tensor<f32>,
        weights: &'a Weights,
    ) -> Linear<'a, T> {
        let is_half = size_of::<A>() == 2;
        ops::linear(x, weights).rms_norm(norm, self.config.rms_epsilon).round_to_f16(is_half)
    }

    fn project<'a>(
        &self,
        x: &'a Tensor<f32>,
        layer: &'a Layer<A>,
        by: &'a Projection,
    ) -> Linear<'a, A> {
        by.bias.iter().fold(self.normed(x, &layer.attention_norm, &by.weights), Linear::bias)
    }

    /// Each head's mean of the values, with the heads side by side.
    fn attend(
        &self,
        ctx: &Context,
        layer: &Layer<A>,
        x: &Tensor<f32>,
        batch: &Batch,
        rotary: &Rotary,
    ) -> Result<Tensor<A>> {
        // The three do not depend on each other, so no barrier comes between them.
        let queries = self.project(x, layer, &layer.query).rotate(rotary).run(ctx)?;
        self.project(x, layer, &layer.key).rotate(rotary).run_into_rows(
            ctx,
            &layer.keys,
            &batch.positions,
        )?;
        self.project(x, layer, &layer.value).run_into_rows(ctx, &layer.values, &batch.positions)?;

        let size = self.config.head_size;
        let by_head = |it: &Tensor<A>| {
            it.reshape(&[it.shape()[0], it.shape()[1] / size, size])?.transpose(0, 1)
        };
        // SAFETY: attention writes all of it before anything reads it.
        let means = unsafe { Tensor::uninit(ctx, queries.shape()) }?;
        ops::attention(&by_head(&queries)?, &by_head(&layer.keys)?, &by_head(&layer.values)?)
            .causal(true)
            .window(self.config.sliding_window.unwrap_or(usize::MAX))
            .length(&batch.length)
            .run_into(ctx, &by_head(&means)?)?;
        Ok(means)
    }

    /// Adds what was attended to, and then the feed-forward block's result, to `x`.
    fn mix(
        &self,
        ctx: &Context,
        layer: &Layer<A>,
        x: &Tensor<f32>,
        means: &Tensor<A>,
    ) -> Result<()> {
        let add = |input: &Tensor<A>, weights| {
            ops::linear(input, weights)
                .round_to_f16(size_of::<A>() == 2)
                .residual(x)
                .run_into(ctx, x)
        };
        add(means, &layer.attention_output)?;
        let gate = self.normed::<A>(x, &layer.feed_forward_norm, &layer.gate);
        add(&gate.activation(Activation::Silu).times(&layer.up).run(ctx)?, &layer.down)
    }
}

impl<A: Float> Forward for Network<A> {
    fn forward(&self, ctx: &Context, batch: &Batch, wanted: usize) -> Result<Tensor<f32>> {
        let rotary =
            Rotary::new(ctx, &batch.positions, &self.frequencies, self.config.rotary_layout)?;
        let x = ops::dequantize(&self.embedding).rows(&batch.ids).run(ctx)?;
        let first_wanted = batch.ids.len() - wanted;
        for (index, layer) in self.layers.iter().enumerate() {
            let means = self.attend(ctx, layer, &x, batch, &rotary)?;
            // What the last layer makes of a token is needed only for its logits.
            let first = if index + 1 == self.layers.len() { first_wanted } else { 0 };
            self.mix(ctx, layer, &x.slice(0, first..)?, &means.slice(0, first..)?)?;
        }
        self.normed(&x.slice(0, first_wanted..)?, &self.output_norm, &self.output).run(ctx)
    }
}
