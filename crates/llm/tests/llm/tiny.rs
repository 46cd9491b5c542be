//! The tiny models of `scripts/llm_reference.py`, as a folder or as a GGUF file.

use std::{collections::BTreeMap, f64::consts::TAU, fs, path::Path, sync::LazyLock};

use llm::{Checkpoint, Result};
use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};
use tempfile::TempDir;
use vkrun::{bf16, f16};

use crate::{
    gguf_writer::{F16, F32, GgufWriter},
    support::REFERENCES,
};

/// Two vocabularies that fit these models, and llama.cpp's tokens for some texts.
pub static TOKENS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../data/tokens.json")).unwrap());

pub const TEMPLATE: &str = "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}:{{ m.content }}\
                            {{ eos_token }}{% endfor %}a:";

pub struct Tensor {
    pub gguf_name: String,
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

pub struct Tiny {
    pub config: Value,
    /// By their names in safetensors.
    pub tensors: BTreeMap<String, Tensor>,
}

/// As `tiny_weight` in the script.
fn values(name: &str, len: usize) -> Vec<f32> {
    let mut state = name.bytes().fold(0u32, |sum, it| sum.wrapping_mul(31).wrapping_add(it.into()));
    let next = |_| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let step = (state >> 26) as f32 - 32.0;
        if name.contains("norm") { 1.0 + step / 64.0 } else { step / 128.0 }
    };
    (0..len).map(next).collect()
}

impl Tiny {
    pub fn new(name: &str) -> Self {
        let config = REFERENCES[name].rest["config"].clone();
        let mut tiny = Self { config, tensors: BTreeMap::new() };
        let (width, hidden) = (tiny.size("hidden_size"), tiny.size("intermediate_size"));
        let queries = tiny.size("num_attention_heads") * tiny.head_size();
        let keys = tiny.size("num_key_value_heads") * tiny.head_size();
        let table = [tiny.size("vocab_size"), width];
        tiny.add("model.embed_tokens.weight", "token_embd.weight", &table);
        tiny.add("model.norm.weight", "output_norm.weight", &[width]);
        if tiny.config["tie_word_embeddings"] == false {
            tiny.add("lm_head.weight", "output.weight", &table);
        }
        for layer in 0..tiny.size("num_hidden_layers") {
            for (part, gguf_part, shape) in [
                ("input_layernorm", "attn_norm", &[width][..]),
                ("self_attn.q_proj", "attn_q", &[queries, width]),
                ("self_attn.k_proj", "attn_k", &[keys, width]),
                ("self_attn.v_proj", "attn_v", &[keys, width]),
                ("self_attn.o_proj", "attn_output", &[width, queries]),
                ("post_attention_layernorm", "ffn_norm", &[width]),
                ("mlp.gate_proj", "ffn_gate", &[hidden, width]),
                ("mlp.up_proj", "ffn_up", &[hidden, width]),
                ("mlp.down_proj", "ffn_down", &[width, hidden]),
            ] {
                let mut add = |end, shape| {
                    let gguf_name = format!("blk.{layer}.{gguf_part}.{end}");
                    tiny.add(&format!("model.layers.{layer}.{part}.{end}"), &gguf_name, shape);
                };
                add("weight", shape);
                if name == "qwen2" && matches!(gguf_part, "attn_q" | "attn_k" | "attn_v") {
                    add("bias", &shape[..1]);
                }
            }
        }
        tiny
    }

    pub fn add(&mut self, name: &str, gguf_name: &str, shape: &[usize]) {
        let values = values(name, shape.iter().product());
        let tensor = Tensor { gguf_name: gguf_name.to_owned(), shape: shape.to_vec(), values };
        self.tensors.insert(name.to_owned(), tensor);
    }

    fn size(&self, key: &str) -> usize {
        self.config[key].as_u64().unwrap() as usize
    }

    fn head_size(&self) -> usize {
        let given = self.config["head_dim"].as_u64().map(|size| size as usize);
        given.unwrap_or(self.size("hidden_size") / self.size("num_attention_heads"))
    }

    /// A folder with the config, and the weights in bf16, in `shards` files.
    pub fn folder(&self, shards: usize) -> Result<TempDir> {
        let folder = tempfile::tempdir()?;
        write_json(folder.path(), "config.json", &self.config)?;
        let mut index = json!({ "weight_map": {} });
        for shard in 0..shards {
            let file = if shards == 1 { "model".into() } else { format!("model-{shard}") };
            let file = format!("{file}.safetensors");
            let tensors = self.tensors.iter().skip(shard).step_by(shards);
            let to_bytes = |it: &Tensor| -> Vec<u8> {
                it.values.iter().flat_map(|&x| bf16::from_f32(x).to_le_bytes()).collect()
            };
            let all: Vec<_> = tensors.map(|(name, it)| (name, &it.shape, to_bytes(it))).collect();
            let views = all.iter().map(|(name, shape, bytes)| {
                index["weight_map"][name] = json!(file);
                (name, TensorView::new(Dtype::BF16, shape.to_vec(), bytes).unwrap())
            });
            fs::write(folder.path().join(&file), safetensors::serialize(views, None)?)?;
        }
        if shards > 1 {
            write_json(folder.path(), "model.safetensors.index.json", &index)?;
        }
        Ok(folder)
    }

    pub fn open_folder(&self) -> Result<Checkpoint> {
        Checkpoint::open(self.folder(1)?.path())
    }

    /// What llama.cpp's converter would make of the folder, without a tokenizer.
    pub fn gguf(&self) -> GgufWriter {
        let is_qwen = self.config["model_type"] == "qwen2";
        let architecture = if is_qwen { "qwen2" } else { "llama" };
        let scaling = &self.config["rope_scaling"];
        let mut file = GgufWriter::default().with("general.architecture", architecture);
        for (key, value) in [
            ("block_count", &self.config["num_hidden_layers"]),
            ("context_length", &self.config["max_position_embeddings"]),
            ("embedding_length", &self.config["hidden_size"]),
            ("feed_forward_length", &self.config["intermediate_size"]),
            ("attention.head_count", &self.config["num_attention_heads"]),
            ("attention.head_count_kv", &self.config["num_key_value_heads"]),
            ("attention.key_length", &self.config["head_dim"]),
            ("attention.layer_norm_rms_epsilon", &self.config["rms_norm_eps"]),
            ("rope.freq_base", &self.config["rope_theta"]),
        ] {
            file = file.with(&format!("{architecture}.{key}"), value.clone());
        }
        if !is_qwen {
            file =
                file.with("llama.attention.sliding_window", self.config["sliding_window"].clone());
        }
        if scaling["type"] == "linear" {
            file = file.with("llama.rope.scaling.type", "linear");
            file = file.with("llama.rope.scaling.factor", scaling["factor"].clone());
        }
        if scaling["rope_type"] == "llama3" {
            let bytes = self.llama_3_divisors().flat_map(f32::to_le_bytes).collect();
            file = file.with_tensor("rope_freqs.weight", F32, &[self.head_size() / 2], bytes);
        }
        for Tensor { gguf_name, shape, values } in self.tensors.values() {
            let is_rotated = gguf_name.contains("attn_q.") || gguf_name.contains("attn_k.");
            let values =
                if is_rotated && !is_qwen { &self.interleave(values, shape[1]) } else { values };
            let (kind, bytes) = match shape.len() {
                1 => (F32, values.iter().flat_map(|x| x.to_le_bytes()).collect()),
                _ => (F16, values.iter().flat_map(|&x| f16::from_f32(x).to_le_bytes()).collect()),
            };
            file = file.with_tensor(gguf_name, kind, shape, bytes);
        }
        file
    }

    /// With the vocabulary `gpt2` or `llama`, and a chat template.
    pub fn gguf_with_tokenizer(&self, vocabulary: &str) -> GgufWriter {
        let file = self.gguf().with("tokenizer.chat_template", TEMPLATE);
        with_tokenizer_keys(file, &TOKENS[vocabulary])
    }

    fn interleave(&self, values: &[f32], row_len: usize) -> Vec<f32> {
        let heads = values.chunks(self.head_size() * row_len);
        let pairs = heads.flat_map(|head| {
            let (first, second) = head.split_at(head.len() / 2);
            first.chunks(row_len).zip(second.chunks(row_len))
        });
        pairs.flat_map(|(first, second)| [first, second].concat()).collect()
    }

    fn llama_3_divisors(&self) -> impl Iterator<Item = f32> {
        let get = |key: &str| self.config["rope_scaling"][key].as_f64().unwrap();
        let (factor, low, high) = (get("factor"), get("low_freq_factor"), get("high_freq_factor"));
        let original = get("original_max_position_embeddings");
        let (base, pairs) = (self.config["rope_theta"].as_f64().unwrap(), self.head_size() / 2);
        (0..pairs).map(move |pair| {
            let wavelength = TAU * base.powf(pair as f64 / pairs as f64);
            let smooth = (original / wavelength - low) / (high - low);
            let divisor = match smooth {
                ..0.0 => factor,
                1.0.. => 1.0,
                _ => 1.0 / ((1.0 - smooth) / factor + smooth),
            };
            divisor as f32
        })
    }
}

pub fn with_tokenizer_keys(file: GgufWriter, keys: &Value) -> GgufWriter {
    let keys = keys.as_object().unwrap().iter();
    keys.fold(file, |file, (key, it)| file.with(&format!("tokenizer.ggml.{key}"), it.clone()))
}

pub fn write_json(folder: &Path, name: &str, value: &Value) -> Result<()> {
    Ok(fs::write(folder.join(name), value.to_string())?)
}

/// Writes the vocabulary `gpt2` as a `tokenizer.json` whose post-processor adds `<s>`.
pub fn write_tokenizer(folder: &Path) -> Result<()> {
    let tokens: Vec<String> = serde_json::from_value(TOKENS["gpt2"]["tokens"].clone())?;
    let vocab: BTreeMap<_, _> = tokens.iter().zip(0..).collect();
    let special = |id: usize| {
        json!({
            "id": id, "content": tokens[id], "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    };
    let bytes = json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true });
    let sequence = |id| json!({ "Sequence": { "id": id, "type_id": 0 } });
    let first = json!({ "SpecialToken": { "id": "<s>", "type_id": 0 } });
    let tokenizer = json!({
        "added_tokens": [special(1), special(2)],
        "pre_tokenizer": bytes,
        "decoder": bytes,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [first, sequence("A")],
            "pair": [first, sequence("A"), sequence("B")],
            "special_tokens": { "<s>": { "id": "<s>", "ids": [1], "tokens": ["<s>"] } },
        },
        "model": { "type": "BPE", "vocab": vocab, "merges": TOKENS["gpt2"]["merges"] },
    });
    write_json(folder, "tokenizer.json", &tokenizer)
}
