//! A checkpoint from a folder, as the `transformers` library saves one.

use std::{
    collections::{BTreeMap, BTreeSet},
    f64::consts::TAU,
    path::Path,
};

use safetensors::SafeTensors;
use serde::Deserialize;
use serde_json::Value;

use vkrun::ops::RotaryLayout;

use super::{Checkpoint, Config, Format, Stored, WeightType};
use crate::{Result, files};

/// What `config.json` says of the network. The defaults are those of `transformers`.
#[derive(Deserialize)]
struct ConfigJson {
    num_hidden_layers: usize,
    hidden_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    intermediate_size: usize,
    vocab_size: usize,
    max_position_embeddings: usize,
    rms_norm_eps: Option<f32>,
    tie_word_embeddings: Option<bool>,
    hidden_act: Option<String>,
    sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    rope_theta: Option<f64>,
    rope_scaling: Option<Rotary>,
    /// Since version 5, this holds the two above.
    rope_parameters: Option<Rotary>,
}

#[derive(Default, Deserialize)]
struct Rotary {
    rope_theta: Option<f64>,
    rope_type: Option<String>,
    /// The older name of `rope_type`. Some files have both.
    r#type: Option<String>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

impl Rotary {
    fn apply(&self, config: Config, base: f64) -> Result<Config> {
        let need = |value: Option<f64>, name| {
            value.ok_or_else(|| format!("the rotary scaling has no `{name}`"))
        };
        match self.rope_type.as_deref().or(self.r#type.as_deref()) {
            None | Some("default") => config.finish(base, |_, _| 1.0),
            Some("linear") => {
                let factor = need(self.factor, "factor")?;
                config.finish(base, |_, _| factor)
            }
            // A pair that turns often within the original context keeps its frequency, one that
            // turns seldom is slowed by the factor, and those between get a blend of the two.
            Some("llama3") => {
                let factor = need(self.factor, "factor")?;
                let low = need(self.low_freq_factor, "low_freq_factor")?;
                let high = need(self.high_freq_factor, "high_freq_factor")?;
                let original = self.original_max_position_embeddings;
                let original = need(original, "original_max_position_embeddings")?;
                config.finish(base, |_, frequency| {
                    let turns = original * frequency / TAU;
                    let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                    (kept + (1.0 - kept) / factor).recip()
                })
            }
            Some(other) => Err(super::unknown_scaling(other)),
        }
    }
}

fn parse_config(json: &Value) -> Result<Config> {
    let architecture = json["model_type"].as_str().ok_or("`model_type` is missing")?;
    if !matches!(architecture, "llama" | "mistral" | "qwen2") {
        return Err(super::unknown_architecture(architecture));
    }
    if let Some(method) = json["quantization_config"]["quant_method"].as_str() {
        return Err(format!("weights quantised by {method} are not supported; use GGUF").into());
    }
    let parsed = ConfigJson::deserialize(json)?;
    if let Some(other) = parsed.hidden_act.filter(|name| name != "silu") {
        return Err(format!("the activation `{other}` is not supported; only silu is").into());
    }
    if architecture == "qwen2" && parsed.use_sliding_window == Some(true) {
        return Err("`use_sliding_window`, a window in only some layers, is not supported".into());
    }
    let (width, heads) = (parsed.hidden_size, parsed.num_attention_heads);
    let config = Config {
        layers: parsed.num_hidden_layers,
        width,
        heads,
        kv_heads: parsed.num_key_value_heads.unwrap_or(heads),
        head_size: parsed.head_dim.unwrap_or(width / heads.max(1)),
        hidden: parsed.intermediate_size,
        vocabulary: parsed.vocab_size,
        context: parsed.max_position_embeddings,
        rms_epsilon: parsed.rms_norm_eps.unwrap_or(1e-6),
        tied_output: parsed.tie_word_embeddings.unwrap_or(false),
        rotary_frequencies: Vec::new(),
        rotary_layout: RotaryLayout::Halves,
        sliding_window: parsed.sliding_window.filter(|_| architecture == "mistral"),
    };
    let rotary = parsed.rope_scaling.or(parsed.rope_parameters).unwrap_or_default();
    rotary.apply(config, rotary.rope_theta.or(parsed.rope_theta).unwrap_or(10_000.0))
}

pub fn read_config(path: &Path) -> Result<Config> {
    parse_config(&files::read_json(path)?).map_err(files::about(path))
}

/// The names of the files that hold the weights: those in the index if there is one.
pub fn weight_files(folder: &Path) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }

    let path = folder.join(files::WEIGHTS_INDEX);
    if !path.exists() || folder.join(files::WEIGHTS).exists() {
        return Ok([files::WEIGHTS.to_owned()].into());
    }
    let names: BTreeSet<_> = files::read_json::<Index>(&path)?.weight_map.into_values().collect();
    match names.iter().find(|name| Path::new(name).file_name() != Some(name.as_ref())) {
        Some(name) => Err(files::about(&path)(format!("`{name}` is not a file in its folder"))),
        None => Ok(names),
    }
}

fn list_tensors(
    bytes: &[u8],
    file: usize,
    config: &Config,
    tensors: &mut BTreeMap<String, Stored>,
) -> Result<()> {
    let (header_len, header) = SafeTensors::read_metadata(bytes).map_err(|error| {
        format!("the file is cut off or damaged: {error}; download or save it again")
    })?;
    let data_start = size_of::<u64>() + header_len;
    for (name, info) in header.tensors() {
        // Some files also hold what follows from the config, or a copy of the embedding.
        if name.ends_with("rotary_emb.inv_freq") || (config.tied_output && name == "lm_head.weight")
        {
            continue;
        }
        let kind = WeightType::from_safetensors(info.dtype, &name)?;
        let range = data_start + info.data_offsets.0..data_start + info.data_offsets.1;
        tensors.insert(name, Stored { file, range, kind, shape: info.shape.clone() });
    }
    Ok(())
}

pub fn open(folder: &Path) -> Result<Checkpoint> {
    let config_path = folder.join(files::CONFIG);
    if !config_path.exists() {
        return Err(files::about(folder)(
            "the folder has no config.json; for a GGUF model, give the file itself",
        ));
    }
    let config = read_config(&config_path)?;
    let mut mapped = Vec::new();
    let mut tensors = BTreeMap::new();
    for name in weight_files(folder)? {
        let path = folder.join(name);
        let bytes = files::map(&path)?;
        list_tensors(&bytes, mapped.len(), &config, &mut tensors).map_err(files::about(&path))?;
        mapped.push(bytes);
    }
    Ok(Checkpoint { path: folder.to_owned(), format: Format::Safetensors(mapped), config, tensors })
}
