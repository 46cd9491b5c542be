//! A checkpoint from a GGUF file, by llama.cpp's conventions.

use std::{collections::BTreeMap, path::Path};

use memmap2::Mmap;

use vkrun::ops::RotaryLayout;

use super::{Checkpoint, Config, Format, Stored, WeightType, gguf::Gguf};
use crate::Result;

/// The tensor that holds Llama 3's scaling, as a divisor for each frequency.
const FREQUENCY_DIVISORS: &str = "rope_freqs.weight";

pub fn open(path: &Path, bytes: Mmap) -> Result<Checkpoint> {
    let gguf = Gguf::parse(bytes)?;
    if let Some(count @ 2..) = gguf.optional::<usize>("split.count")? {
        return Err(format!(
            "this is one of {count} parts of a model; join them with `llama-gguf-split --merge`"
        )
        .into());
    }
    let architecture: String = gguf.get("general.architecture")?;
    let rotary_layout = match architecture.as_str() {
        // llama.cpp's converter permutes the rows of the query and key matrices to get this layout.
        "llama" | "mistral" => RotaryLayout::Interleaved,
        "qwen2" => RotaryLayout::Halves,
        other => return Err(super::unknown_architecture(other)),
    };
    let mut tensors = gguf.tensors()?;
    let config = read_config(&gguf, &architecture, rotary_layout, &mut tensors)?;
    Ok(Checkpoint { path: path.to_owned(), format: Format::Gguf(gguf), config, tensors })
}

fn read_config(
    gguf: &Gguf,
    architecture: &str,
    rotary_layout: RotaryLayout,
    tensors: &mut BTreeMap<String, Stored>,
) -> Result<Config> {
    let key = |name: &str| format!("{architecture}.{name}");
    if let Some(experts @ 1..) = gguf.optional::<usize>(&key("expert_count"))? {
        return Err(format!("a mixture of {experts} experts is not supported").into());
    }
    let width: usize = gguf.get(&key("embedding_length"))?;
    let heads: usize = gguf.get(&key("attention.head_count"))?;
    let head_size = gguf.optional(&key("attention.key_length"))?.unwrap_or(width / heads.max(1));
    // Many files have no key for the vocabulary's size.
    let embedding =
        tensors.get("token_embd.weight").ok_or("the tensor `token_embd.weight` is missing")?;
    let config = Config {
        layers: gguf.get(&key("block_count"))?,
        width,
        heads,
        kv_heads: gguf.optional(&key("attention.head_count_kv"))?.unwrap_or(heads),
        head_size,
        hidden: gguf.get(&key("feed_forward_length"))?,
        vocabulary: embedding.shape[0],
        context: gguf.get(&key("context_length"))?,
        rms_epsilon: gguf.get::<f64>(&key("attention.layer_norm_rms_epsilon"))? as f32,
        tied_output: !tensors.contains_key("output.weight"),
        rotary_frequencies: Vec::new(),
        rotary_layout,
        sliding_window: gguf.optional(&key("attention.sliding_window"))?.filter(|&size| size > 0),
    };

    let base = gguf.optional(&key("rope.freq_base"))?.unwrap_or(10_000.0);
    let factor = linear_factor(gguf, architecture)?;
    let divisors = tensors.remove(FREQUENCY_DIVISORS);
    let divisors = divisors.map(|it| read_divisors(gguf, &it, head_size / 2)).transpose()?;
    let divisor = |pair: usize, _| factor * divisors.as_ref().map_or(1.0, |all| all[pair]);
    let config = config.finish(base, divisor)?;
    match gguf.optional::<usize>(&key("rope.dimension_count"))? {
        Some(turned) if turned != head_size => Err(format!(
            "a rotary embedding of only {turned} of a head's {head_size} elements is not supported"
        )
        .into()),
        _ => Ok(config),
    }
}

fn linear_factor(gguf: &Gguf, architecture: &str) -> Result<f64> {
    let key = |name: &str| format!("{architecture}.rope.{name}");
    match gguf.optional::<String>(&key("scaling.type"))?.as_deref() {
        Some("none") => Ok(1.0),
        None | Some("linear") => {
            // The second key is that of older files. A factor of 0 stands for none.
            let factor = gguf.optional(&key("scaling.factor"))?;
            let factor = factor.or(gguf.optional(&key("scale_linear"))?);
            Ok(factor.filter(|&factor| factor != 0.0).unwrap_or(1.0))
        }
        Some(other) => Err(super::unknown_scaling(other)),
    }
}

fn read_divisors(gguf: &Gguf, stored: &Stored, pairs: usize) -> Result<Vec<f64>> {
    let Stored { kind, shape, range, .. } = stored;
    if *kind != WeightType::F32 || *shape != [pairs] {
        return Err(format!(
            "the tensor `{FREQUENCY_DIVISORS}` is {kind:?} {shape:?}, but must be F32 [{pairs}]"
        )
        .into());
    }
    let (words, _) = gguf.bytes()[range.clone()].as_chunks();
    Ok(words.iter().map(|&word| f32::from_le_bytes(word).into()).collect())
}
