//! Finds a checkpoint's tensors by their roles, and checks their shapes.

use std::{collections::HashSet, fmt};

use super::{Checkpoint, Config, Format, WeightType};
use crate::Result;

/// One tensor, as it is stored.
#[derive(Clone, Copy)]
pub struct Weight<'a> {
    /// Its name in the file.
    pub name: &'a str,
    /// Its rows one after the other, little-endian. They may start at any address.
    pub bytes: &'a [u8],
    /// Its type. A row is a whole number of this type's blocks.
    pub kind: WeightType,
    /// `[outputs, inputs]` for a matrix, and `[length]` for a vector.
    pub shape: &'a [usize],
}

impl fmt::Debug for Weight<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} {:?}", self.name, self.kind, self.shape)
    }
}

/// The tensors of one layer. The norms and biases are of float types.
#[derive(Clone, Copy, Debug)]
pub struct LayerWeights<'a> {
    /// `[width]`
    pub attention_norm: Weight<'a>,
    /// `[heads × head_size, width]`
    pub query: Weight<'a>,
    /// `[kv_heads × head_size, width]`
    pub key: Weight<'a>,
    /// `[kv_heads × head_size, width]`
    pub value: Weight<'a>,
    /// The biases of the query, the key and the value. A layer has all three or none.
    pub biases: Option<[Weight<'a>; 3]>,
    /// `[width, heads × head_size]`
    pub attention_output: Weight<'a>,
    /// `[width]`
    pub feed_forward_norm: Weight<'a>,
    /// `[hidden, width]`
    pub gate: Weight<'a>,
    /// `[hidden, width]`
    pub up: Weight<'a>,
    /// `[width, hidden]`
    pub down: Weight<'a>,
}

/// All the tensors of a network.
#[derive(Clone, Debug)]
pub struct Weights<'a> {
    /// `[vocabulary, width]`
    pub embedding: Weight<'a>,
    /// The layers, from the first to the last.
    pub layers: Vec<LayerWeights<'a>>,
    /// `[width]`, of a float type
    pub output_norm: Weight<'a>,
    /// `[vocabulary, width]`, or none if the embedding serves as the output matrix too.
    pub output: Option<Weight<'a>>,
}

struct Finder<'a> {
    checkpoint: &'a Checkpoint,
    used: HashSet<&'a str>,
}

impl<'a> Finder<'a> {
    /// Picks from a name in GGUF and the same in safetensors.
    fn name<'n>(&self, gguf: &'n str, safetensors: &'n str) -> &'n str {
        match self.checkpoint.format {
            Format::Gguf(_) => gguf,
            Format::Safetensors(_) => safetensors,
        }
    }

    fn get(&mut self, name: &str, shape: &[usize]) -> Result<Weight<'a>> {
        let weight = self.checkpoint.tensor(name).ok_or_else(|| {
            format!("the tensor `{name}` is missing; download or convert the model again")
        })?;
        let Weight { kind, shape: found, .. } = weight;
        if found != shape {
            return Err(format!(
                "the tensor `{name}` has the shape {found:?}, but the config implies {shape:?}"
            )
            .into());
        }
        if shape.len() == 1 && kind.block_len() > 1 {
            return Err(format!("the vector `{name}` is {kind:?}, but must be of floats").into());
        }
        self.used.insert(weight.name);
        Ok(weight)
    }

    fn layer(&mut self, index: usize) -> Result<LayerWeights<'a>> {
        let Config { width, heads, kv_heads, head_size, hidden, .. } = self.checkpoint.config;
        let (queries, keys) = (heads * head_size, kv_heads * head_size);
        let prefix = self.name("blk", "model.layers");
        let mut get = |gguf, safetensors, part, shape: &[usize]| {
            self.get(&format!("{prefix}.{index}.{}.{part}", self.name(gguf, safetensors)), shape)
        };
        let biases = [
            get("attn_q", "self_attn.q_proj", "bias", &[queries]),
            get("attn_k", "self_attn.k_proj", "bias", &[keys]),
            get("attn_v", "self_attn.v_proj", "bias", &[keys]),
        ];
        Ok(LayerWeights {
            attention_norm: get("attn_norm", "input_layernorm", "weight", &[width])?,
            query: get("attn_q", "self_attn.q_proj", "weight", &[queries, width])?,
            key: get("attn_k", "self_attn.k_proj", "weight", &[keys, width])?,
            value: get("attn_v", "self_attn.v_proj", "weight", &[keys, width])?,
            biases: match biases {
                // If they are there but wrong, the search for unused tensors finds them.
                [Err(_), Err(_), Err(_)] => None,
                [query, key, value] => Some([query?, key?, value?]),
            },
            attention_output: get("attn_output", "self_attn.o_proj", "weight", &[width, queries])?,
            feed_forward_norm: get("ffn_norm", "post_attention_layernorm", "weight", &[width])?,
            gate: get("ffn_gate", "mlp.gate_proj", "weight", &[hidden, width])?,
            up: get("ffn_up", "mlp.up_proj", "weight", &[hidden, width])?,
            down: get("ffn_down", "mlp.down_proj", "weight", &[width, hidden])?,
        })
    }
}

pub(super) fn find(checkpoint: &Checkpoint) -> Result<Weights<'_>> {
    let Config { layers, width, vocabulary, tied_output, .. } = checkpoint.config;
    let mut finder = Finder { checkpoint, used: HashSet::new() };
    let embedding = finder.name("token_embd.weight", "model.embed_tokens.weight");
    let output_norm = finder.name("output_norm.weight", "model.norm.weight");
    let output = finder.name("output.weight", "lm_head.weight");
    let weights = Weights {
        embedding: finder.get(embedding, &[vocabulary, width])?,
        layers: (0..layers).map(|index| finder.layer(index)).collect::<Result<_>>()?,
        output_norm: finder.get(output_norm, &[width])?,
        output: (!tied_output).then(|| finder.get(output, &[vocabulary, width])).transpose()?,
    };
    // To pass over a tensor, such as another bias, would give wrong text and no hint of why.
    match checkpoint.tensors.keys().find(|name| !finder.used.contains(name.as_str())) {
        Some(name) => Err(format!(
            "the tensor `{name}` has no place in the network that the config describes, so this \
             variant of the architecture is not supported"
        )
        .into()),
        None => Ok(weights),
    }
}
