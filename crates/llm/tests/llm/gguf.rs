//! Opening GGUF files.

use std::fs;

use llm::{Checkpoint, Config, Result, Tokenizer, WeightType};
use serde_json::{Value, json};

use crate::{
    gguf_writer::{F32, GgufWriter},
    support::assert_fails,
    tiny::Tiny,
};

const DOWN: &str = "blk.0.ffn_down.weight";

fn open_bytes(bytes: &[u8]) -> Result<Checkpoint> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, bytes)?;
    Checkpoint::open(file.path())
}

/// A model of 2 kB, for the tests that write a file for each of its bytes.
pub fn smallest() -> GgufWriter {
    let mut file = Tiny::new("linear").gguf().with("llama.block_count", 1);
    for key in ["embedding_length", "feed_forward_length"] {
        file = file.with(&format!("llama.{key}"), 4);
    }
    file.tensors.retain(|name, _| !name.starts_with("blk.1."));
    for tensor in file.tensors.values_mut() {
        tensor.shape.fill(4);
        tensor.bytes.truncate(if tensor.shape.len() == 1 { 16 } else { 32 });
    }
    file.with("llama.attention.head_count", 2)
        .with("tokenizer.ggml.model", "llama")
        .with("tokenizer.ggml.tokens", json!(["a", "b", "c", "ab"]))
        .with("tokenizer.ggml.scores", json!([0.0, 0.0, 0.0, 1.0]))
}

#[test]
fn a_file_has_the_config_of_its_folder_but_for_the_rotary_layout() -> Result<()> {
    use vkrun::ops::RotaryLayout::{Halves, Interleaved};
    for (name, layout) in [
        ("llama3", Interleaved),
        ("linear", Interleaved),
        ("mistral", Interleaved),
        ("qwen2", Halves),
    ] {
        let tiny = Tiny::new(name);
        let (file, folder) = (tiny.gguf().open()?, tiny.open_folder()?);
        let (actual, expected) = (file.config(), folder.config());
        assert_eq!((actual.rotary_layout, expected.rotary_layout), (layout, Halves));
        let mut frequencies = actual.rotary_frequencies.iter().zip(&expected.rotary_frequencies);
        assert!(frequencies.all(|(a, b)| (a / b - 1.0).abs() < 1e-6), "{name}");
        let rotary_frequencies = expected.rotary_frequencies.clone();
        assert_eq!(
            &Config { rotary_frequencies, rotary_layout: Halves, ..actual.clone() },
            expected
        );
    }
    Ok(())
}

#[test]
fn each_type_gives_its_bytes_as_they_are() -> Result<()> {
    use WeightType::*;
    use vkrun::ops::Quantization::*;
    let mut tiny = Tiny::new("linear");
    tiny.config["intermediate_size"] = json!(256);
    for layer in 0..2 {
        for (part, shape) in [("gate", [256, 128]), ("up", [256, 128]), ("down", [128, 256])] {
            let name = format!("model.layers.{layer}.mlp.{part}_proj.weight");
            tiny.add(&name, &format!("blk.{layer}.ffn_{part}.weight"), &shape);
        }
    }
    let file = tiny.gguf().with("general.alignment", 64);
    // The bytes of 256 elements, as the `gguf` package has them.
    let types = [
        (0, F32, 1024),
        (1, F16, 512),
        (30, BF16, 512),
        (2, Quantized(Q4_0), 144),
        (3, Quantized(Q4_1), 160),
        (6, Quantized(Q5_0), 176),
        (7, Quantized(Q5_1), 192),
        (8, Quantized(Q8_0), 272),
        (12, Quantized(Q4_K), 144),
        (13, Quantized(Q5_K), 176),
        (14, Quantized(Q6_K), 210),
    ];
    for (number, kind, row_bytes) in types {
        let bytes: Vec<_> = (0..128 * row_bytes).map(|i| (i % 251) as u8).collect();
        let checkpoint =
            file.clone().with_tensor(DOWN, number, &[128, 256], bytes.clone()).open()?;
        let down = checkpoint.weights().layers[0].down;
        assert_eq!((down.kind, down.shape), (kind, &[128, 256][..]));
        assert!(down.bytes == bytes, "{kind:?}");
    }
    Ok(())
}

#[test]
fn a_wrong_tensor_is_named() {
    let file = Tiny::new("llama3").gguf();
    for (name, kind, shape, expected) in [
        (DOWN, 10, &[128, 160][..], "`blk.0.ffn_down.weight` has the type Q2_K"),
        (DOWN, 20, &[128, 160], "the type IQ4_NL"),
        (DOWN, 999, &[128, 160], "the type number 999"),
        (DOWN, 12, &[128, 160], "rows of 160, no whole Q4_K blocks"),
        (DOWN, F32, &[160, 128], "has the shape [160, 128], but the config implies [128, 160]"),
        (DOWN, F32, &[1 << 40, 1 << 40], "does not end within"),
        (DOWN, F32, &[], "has 0 dimensions"),
        ("output_norm.weight", 8, &[128], "is Q8_0, but must be of floats"),
        ("blk.0.ffn_up.bias", F32, &[160], "`blk.0.ffn_up.bias` has no place"),
        ("blk.1.attn_q.bias", F32, &[256], "`blk.1.attn_k.bias` is missing"),
        ("rope_freqs.weight", F32, &[3], "must be F32 [32]"),
        ("rope_freqs.weight", F32, &[32], "must be positive and finite"),
    ] {
        let changed = file.clone().with_tensor(name, kind, shape, vec![0; 128 * 160 * 4]);
        assert_fails(changed.open(), expected);
    }
}

#[test]
fn wrong_or_unsupported_metadata_is_named() {
    let file = Tiny::new("linear").gguf();
    for (key, value, expected) in [
        ("general.architecture", json!("gemma2"), "the architecture `gemma2` is not supported"),
        ("general.architecture", Value::Null, "`general.architecture` is missing"),
        ("general.alignment", json!(0), "its alignment is 0"),
        ("general.tags", json!([[1]]), "holds arrays"),
        ("split.count", json!(3), "one of 3 parts"),
        ("llama.expert_count", json!(8), "8 experts"),
        ("llama.block_count", json!(3), "`blk.2.attn_norm.weight` is missing"),
        ("llama.block_count", json!(1), "has no place"),
        ("llama.block_count", json!(-1), "`llama.block_count` must be a whole number"),
        ("llama.block_count", json!(1u64 << 50), "the number of layers is"),
        ("llama.attention.head_count", json!(0), "the number of heads is 0"),
        ("llama.attention.head_count_kv", json!(3), "4 heads cannot share 3"),
        ("llama.attention.key_length", json!(1u64 << 40), "the head size is"),
        ("llama.attention.layer_norm_rms_epsilon", json!(-1.0), "the RMS epsilon is -1"),
        ("llama.rope.scaling.type", json!("yarn"), "the rotary scaling `yarn`"),
        ("llama.rope.dimension_count", json!(8), "only 8 of a head's 32"),
    ] {
        assert_fails(file.clone().with(key, value).open(), expected);
    }
}

#[test]
fn versions_2_and_3_open_and_other_files_say_what_they_are() -> Result<()> {
    let (bytes, _) = smallest().bytes();
    let with_version = |version: [u8; 4]| open_bytes(&[b"GGUF", &version, &bytes[8..]].concat());
    assert_eq!(with_version([2, 0, 0, 0])?.config(), open_bytes(&bytes)?.config());
    assert_fails(with_version([1, 0, 0, 0]), "the GGUF version is 1");
    assert_fails(with_version([0, 0, 0, 3]), "big-endian");
    assert_fails(open_bytes(b"<!doctype html>"), "not a GGUF file");
    assert_fails(open_bytes(b"version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
    assert_fails(Checkpoint::open("no-such.gguf".as_ref()), "cannot read `no-such.gguf`");
    Ok(())
}

#[test]
fn a_file_that_is_cut_off_anywhere_says_so() {
    let (bytes, _) = smallest().bytes();
    for len in 0..bytes.len() {
        assert_fails(open_bytes(&bytes[..len]), "cut off or damaged");
    }
}

/// Eight bytes of ones make every count, length, size and offset huge in its turn.
#[test]
fn damage_anywhere_in_the_header_is_an_error_or_harmless() {
    let (bytes, header_len) = smallest().bytes();
    let mut refused = 0;
    for start in 0..header_len {
        for damage in [&[0xff; 8][..], &[0x7f], &[0]] {
            let mut damaged = bytes.clone();
            damaged[start..][..damage.len()].copy_from_slice(damage);
            match open_bytes(&damaged) {
                Ok(checkpoint) => {
                    assert_eq!(checkpoint.weights().layers[0].down.bytes.len() % 32, 0);
                    refused += usize::from(Tokenizer::load(&checkpoint).is_err());
                }
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 2 * header_len, "{refused} of {}", 3 * header_len);
}
