//! Opening folders of safetensors.

use std::fs;

use llm::{Checkpoint, Result, WeightType};
use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};

use crate::{
    support::assert_fails,
    tiny::{Tiny, write_json},
};

#[test]
fn shards_give_the_same_weights_as_one_file() -> Result<()> {
    let tiny = Tiny::new("qwen2");
    let (whole, sharded) = (tiny.open_folder()?, Checkpoint::open(tiny.folder(3)?.path())?);
    assert_eq!(whole.weight_bytes(), sharded.weight_bytes());
    for (a, b) in whole.weights().layers.iter().zip(sharded.weights().layers) {
        let [bias, other_bias] = [a, &b].map(|layer| layer.biases.unwrap()[2]);
        for (a, b) in [(a.query, b.query), (a.up, b.up), (a.down, b.down), (bias, other_bias)] {
            assert!(a.kind == WeightType::BF16 && a.bytes == b.bytes, "{a:?}");
        }
    }
    Ok(())
}

#[test]
fn tensors_that_only_repeat_something_are_passed_over() -> Result<()> {
    let mut tiny = Tiny::new("qwen2");
    let bytes = tiny.open_folder()?.weight_bytes();
    tiny.add("lm_head.weight", "", &[640, 128]);
    tiny.add("model.layers.0.self_attn.rotary_emb.inv_freq", "", &[16]);
    let checkpoint = tiny.open_folder()?;
    assert!(checkpoint.weights().output.is_none());
    assert_eq!(checkpoint.weight_bytes(), bytes);
    Ok(())
}

#[test]
fn the_newer_spelling_of_the_rotary_parameters_means_the_same() -> Result<()> {
    let mut tiny = Tiny::new("llama3");
    let older = tiny.open_folder()?;
    tiny.config["rope_parameters"] = tiny.config["rope_scaling"].take();
    tiny.config["rope_parameters"]["rope_theta"] = tiny.config["rope_theta"].take();
    assert_eq!(tiny.open_folder()?.config(), older.config());
    Ok(())
}

#[test]
fn a_wrong_or_unsupported_config_is_named() -> Result<()> {
    let tiny = Tiny::new("qwen2");
    let folder = tiny.folder(1)?;
    for (key, value, expected) in [
        ("model_type", json!("gpt2"), "config.json`: the architecture `gpt2` is not supported"),
        ("model_type", Value::Null, "`model_type` is missing"),
        ("hidden_act", json!("gelu"), "the activation `gelu`"),
        ("quantization_config", json!({ "quant_method": "awq" }), "quantised by awq"),
        ("rope_scaling", json!({ "type": "yarn" }), "the rotary scaling `yarn`"),
        ("rope_scaling", json!({ "rope_type": "llama3" }), "has no `factor`"),
        ("use_sliding_window", json!(true), "`use_sliding_window`"),
        ("vocab_size", json!(600), "has the shape [640, 128], but the config implies [600, 128]"),
        ("num_hidden_layers", json!(u64::MAX), "the number of layers is"),
        ("head_dim", json!(31), "must be even"),
        ("tie_word_embeddings", json!(false), "`lm_head.weight` is missing"),
    ] {
        let mut config = tiny.config.clone();
        config[key] = value;
        write_json(folder.path(), "config.json", &config)?;
        assert_fails(Checkpoint::open(folder.path()), expected);
    }
    Ok(())
}

#[test]
fn a_missing_or_damaged_file_is_named() -> Result<()> {
    const SHARD: &str = "model-1.safetensors";
    const INDEX: &str = "model.safetensors.index.json";
    let tiny = Tiny::new("linear");
    let whole = fs::read(tiny.folder(2)?.path().join(SHARD))?;
    let integers = [("table", TensorView::new(Dtype::I8, vec![1], &[0])?)];
    let integers = safetensors::serialize(integers, None)?;
    let damaged = "model-1.safetensors`: the file is cut off or damaged";
    let cases: [(_, Option<&[u8]>, _); _] = [
        ("config.json", None, "the folder has no config.json"),
        ("config.json", Some(b"{\"model_type\": "), "config.json`: EOF"),
        ("config.json", Some(b"{\"model_type\": \"llama\"}"), "missing field `num_hidden_layers`"),
        (SHARD, None, "cannot read"),
        (SHARD, Some(b""), damaged),
        (SHARD, Some(&whole[..100]), damaged),
        (SHARD, Some(&whole[..whole.len() - 1]), damaged),
        (SHARD, Some(&[0xff; 64]), damaged),
        (SHARD, Some(b"version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
        (SHARD, Some(&integers), "`table` has the type I8"),
        (INDEX, None, "model.safetensors`: "),
        (INDEX, Some(br#"{"weight_map": {"a": "../b"}}"#), "`../b` is not a file in its folder"),
    ];
    for (name, bytes, expected) in cases {
        let folder = tiny.folder(2)?;
        let path = folder.path().join(name);
        bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes))?;
        assert_fails(Checkpoint::open(folder.path()), expected);
    }
    Ok(())
}
