//! The network: a BERT encoder, mean pooling, and scaling to unit length.

use serde::Deserialize;
use vkrun::{
    Context, Result, Tensor,
    ops::{self, Activation, Float, Matmul},
};

use crate::weights::Weights;

/// What `config.json` says of the network.
#[derive(Debug, Deserialize)]
pub struct Config {
    pub hidden_size: usize,
    pub max_position_embeddings: usize,
    pub vocab_size: usize,
    hidden_act: String,
    intermediate_size: usize,
    layer_norm_eps: f32,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    type_vocab_size: usize,
}

#[derive(Debug)]
struct Linear<T: Float> {
    weight: Tensor<T>,
    bias: Tensor<T>,
}

impl<T: Float> Linear<T> {
    /// Several layers with one input become one layer, with their outputs side by side.
    fn load(
        weights: &Weights,
        names: &[String],
        inputs: usize,
        outputs: usize,
    ) -> crate::Result<Self> {
        let all = |part| names.iter().map(|name| format!("{name}.{part}")).collect::<Vec<_>>();
        Ok(Self {
            weight: weights.joined(&all("weight"), &[outputs, inputs])?.transpose(0, 1)?,
            bias: weights.joined(&all("bias"), &[outputs])?,
        })
    }

    fn of<'a>(&'a self, x: &'a Tensor<T>) -> Matmul<'a, T> {
        ops::matmul(x, &self.weight).bias(&self.bias)
    }
}

#[derive(Debug)]
struct Norm<T: Float> {
    weight: Tensor<T>,
    bias: Tensor<T>,
    epsilon: f32,
}

impl<T: Float> Norm<T> {
    fn load(weights: &Weights, name: &str, config: &Config) -> crate::Result<Self> {
        let get = |part| weights.get(&format!("{name}.LayerNorm.{part}"), &[config.hidden_size]);
        Ok(Self { weight: get("weight")?, bias: get("bias")?, epsilon: config.layer_norm_eps })
    }

    /// Works in place.
    fn of(&self, ctx: &Context, x: Tensor<T>) -> Result<Tensor<T>> {
        ops::layer_norm(&x, self.epsilon)
            .weight(&self.weight)
            .bias(&self.bias)
            .run_into(ctx, &x)?;
        Ok(x)
    }
}

#[derive(Debug)]
struct Layer<T: Float> {
    heads: usize,
    query_key_value: Linear<T>,
    mix: Linear<T>,
    attention_norm: Norm<T>,
    expand: Linear<T>,
    contract: Linear<T>,
    output_norm: Norm<T>,
}

impl<T: Float> Layer<T> {
    fn load(weights: &Weights, index: usize, config: &Config) -> crate::Result<Self> {
        let (hidden, inner) = (config.hidden_size, config.intermediate_size);
        let name = |part: &str| format!("encoder.layer.{index}.{part}");
        let projections =
            ["query", "key", "value"].map(|part| name(&format!("attention.self.{part}")));
        Ok(Self {
            heads: config.num_attention_heads,
            query_key_value: Linear::load(weights, &projections, hidden, hidden)?,
            mix: Linear::load(weights, &[name("attention.output.dense")], hidden, hidden)?,
            attention_norm: Norm::load(weights, &name("attention.output"), config)?,
            expand: Linear::load(weights, &[name("intermediate.dense")], hidden, inner)?,
            contract: Linear::load(weights, &[name("output.dense")], inner, hidden)?,
            output_norm: Norm::load(weights, &name("output"), config)?,
        })
    }

    /// `x`, plus what it attends to. The heads are views of one product, and write into views of
    /// one result.
    fn attend(&self, ctx: &Context, x: &Tensor<T>, mask: &Tensor<f32>) -> Result<Tensor<T>> {
        let (batch, length, width) = (x.shape()[0], x.shape()[1], x.shape()[2] / self.heads);
        let projected = self.query_key_value.of(x).run(ctx)?;
        let parts = projected.reshape(&[batch, length, 3, self.heads, width])?;
        let part = |i| parts.select(2, i)?.transpose(1, 2);
        let (queries, keys, values) = (part(0)?, part(1)?, part(2)?);

        let joined = Tensor::zeros(ctx, &[batch, length, self.heads, width])?;
        ops::attention(&queries, &keys, &values)
            .mask(mask)
            .run_into(ctx, &joined.transpose(1, 2)?)?;
        self.mix.of(&joined.reshape(x.shape())?).residual(x).run(ctx)
    }

    fn forward(&self, ctx: &Context, x: &Tensor<T>, mask: &Tensor<f32>) -> Result<Tensor<T>> {
        let x = self.attention_norm.of(ctx, self.attend(ctx, x, mask)?)?;
        let inner = self.expand.of(&x).activation(Activation::Gelu).run(ctx)?;
        self.output_norm.of(ctx, self.contract.of(&inner).residual(&x).run(ctx)?)
    }
}

#[derive(Debug)]
pub struct Encoder<T: Float> {
    words: Tensor<T>,
    /// With the embedding of the first token type added, which every token has.
    positions: Tensor<T>,
    norm: Norm<T>,
    layers: Vec<Layer<T>>,
    /// What attention adds for padding, and for a token.
    mask_values: Tensor<f32>,
}

impl<T: Float> Encoder<T> {
    pub fn load(weights: &Weights, config: &Config) -> crate::Result<Self> {
        let Config { hidden_size, num_attention_heads: heads, ref hidden_act, .. } = *config;
        if hidden_act != "gelu" || heads == 0 || !hidden_size.is_multiple_of(heads) {
            return Err(format!(
                "this is not a BERT encoder with GELU and equal heads: {config:?}"
            )
            .into());
        }
        let ctx = weights.ctx;
        let table = |name, rows| {
            weights.get::<T>(&format!("embeddings.{name}_embeddings.weight"), &[rows, hidden_size])
        };
        let positions = table("position", config.max_position_embeddings)?;
        let first_type = table("token_type", config.type_vocab_size)?.select(0, 0)?;
        let layers = (0..config.num_hidden_layers).map(|index| Layer::load(weights, index, config));
        Ok(Self {
            words: table("word", config.vocab_size)?,
            positions: ops::add(&positions, &first_type).run(ctx)?,
            norm: Norm::load(weights, "embeddings", config)?,
            layers: layers.collect::<crate::Result<_>>()?,
            mask_values: Tensor::upload(ctx, &[f32::NEG_INFINITY, 0.0], &[2])?,
        })
    }

    /// One unit vector for each row of `ids`. `present` is 1 for a token, and 0 for padding.
    pub fn forward(
        &self,
        ctx: &Context,
        ids: &Tensor<u32>,
        present: &Tensor<u32>,
    ) -> Result<Tensor<f32>> {
        let (batch, length) = (ids.shape()[0], ids.shape()[1]);
        let mask =
            ops::gather(&self.mask_values, present).run(ctx)?.reshape(&[batch, 1, 1, length])?;
        let words = ops::gather(&self.words, ids).run(ctx)?;
        ops::add(&words, &self.positions.slice(0, ..length)?).run_into(ctx, &words)?;
        let mut x = self.norm.of(ctx, words)?;
        for layer in &self.layers {
            x = layer.forward(ctx, &x, &mask)?;
        }

        // The sum over the tokens points the same way as their mean.
        let counted = ops::cast::<T>(present).run(ctx)?.reshape(&[batch, 1, length])?;
        let sums = ops::matmul_mixed::<f32>(&counted, &x).run(ctx)?;
        let unit_rms = ops::rms_norm(&sums, 1e-12).run(ctx)?;
        ops::div(&unit_rms, (x.shape()[2] as f32).sqrt()).run(ctx)
    }
}
