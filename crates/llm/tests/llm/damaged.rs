//! Seeded fuzzing of GGUF files, and the limits on them.

use std::fs;

use llm::{Checkpoint, Message, Tokenizer};
use serde_json::{Value, json};

use crate::{
    fuzz::{fuzz_for, seeds},
    gguf::smallest,
    gguf_writer::GgufWriter,
    support::assert_fails,
};

/// A model with every key of a tokenizer of this kind.
fn with_tokenizer(kind: &str) -> GgufWriter {
    let template = "{% for m in messages %}{{ bos_token + m.content }}{% endfor %}";
    smallest()
        .with("tokenizer.ggml.model", kind)
        .with("tokenizer.ggml.pre", "gpt-2")
        .with("tokenizer.ggml.merges", json!(["a b"]))
        .with("tokenizer.ggml.token_type", json!([1, 1, 3, 1]))
        .with("tokenizer.ggml.bos_token_id", 2)
        .with("tokenizer.ggml.eos_token_id", 2)
        .with("tokenizer.ggml.add_bos_token", true)
        .with("tokenizer.ggml.add_space_prefix", false)
        .with("tokenizer.chat_template", template)
}

/// Opens a file, and uses all that needs no device. Returns whether all of that worked.
fn works(bytes: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let Ok(checkpoint) = Checkpoint::open(file.path()) else { return false };
    for weight in [checkpoint.weights().embedding, checkpoint.weights().layers[0].down] {
        let blocks = weight.shape.iter().product::<usize>() / weight.kind.block_len();
        assert_eq!(weight.bytes.len(), blocks * weight.kind.block_bytes(), "{weight:?}");
    }
    let Ok(tokenizer) = Tokenizer::load(&checkpoint) else { return false };
    let chat = tokenizer.encode_chat(&[Message { role: "user", content: "abc é".into() }]);
    let texts = [chat, tokenizer.encode_plain("ba c"), Ok(vec![0, 1, 2, 3])];
    texts.map(|ids| ids.and_then(|ids| tokenizer.decode(&ids))).iter().all(Result::is_ok)
}

#[test]
fn damaged_bytes_never_panic() {
    let samples = ["llama", "gpt2"].map(|kind| with_tokenizer(kind).bytes().0);
    fuzz_for(400, &[&samples[0], &samples[1]], works);
}

/// A value like this one, at the edge of what its type can hold.
fn odd(value: &Value, rng: &mut fastrand::Rng) -> Value {
    let choices = match value {
        Value::Array(items) => {
            let (mut items, at) = (items.clone(), rng.usize(..items.len()));
            match rng.u8(..4) {
                0 => items.push(items[at].clone()),
                1 if items.len() > 1 => drop(items.remove(at)),
                _ => items[at] = odd(&items[at], rng),
            }
            return items.into();
        }
        Value::String(_) => {
            json!(["", " ", "a", "ab", "a a", "b a", "▁", "é", "<0xFF>", "\0", "{{", "gpt2"])
        }
        Value::Number(number) if number.is_f64() => json!([0.0, -1.0, 1e-45, 1e38, 1e39]),
        _ => json!([0, 1, 2, 3, 4, 5, 6, 1 << 24, u32::MAX]),
    };
    rng.choice(choices.as_array().unwrap()).unwrap().clone()
}

#[test]
fn odd_values_in_a_sound_container_never_panic() {
    let samples = ["llama", "gpt2"].map(with_tokenizer);
    let works = |&seed: &u64| {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut file = samples[rng.usize(..2)].clone();
        for _ in 0..rng.usize(1..5) {
            let (key, value) = rng.choice(&file.metadata).unwrap();
            let value = if rng.u8(..8) == 0 { Value::Null } else { odd(value, rng) };
            file = file.clone().with(key, value);
        }
        std::panic::catch_unwind(|| works(&file.bytes().0))
            .unwrap_or_else(|_| panic!("seed {seed}"))
    };
    let (count, all) = (seeds(500).filter(works).count(), seeds(500).count());
    assert!(all / 20 < count && count < all, "{count} of {all} worked");
}

#[test]
fn a_vocabulary_that_overflows_the_tokenizers_tables_is_an_error() -> llm::Result<()> {
    let letters = || ('一'..).take(256);
    let pairs = letters().flat_map(|a| letters().map(move |b| String::from_iter([a, b])));
    let tokens = Vec::from_iter(letters().map(String::from).chain(pairs));
    let file = smallest()
        .with("tokenizer.ggml.scores", vec![0.0; tokens.len()])
        .with("tokenizer.ggml.tokens", tokens);
    assert_fails(Tokenizer::load(&file.open()?), "beyond what the tokenizer can hold");
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_past_a_limit_is_refused_under_a_cap_on_memory() {
    let start = |tensors: u64, keys: u64| {
        [&b"GGUF\x03\0\0\0"[..], &tensors.to_le_bytes(), &keys.to_le_bytes()].concat()
    };
    // One key `k`, with these types, and a length of 4 GiB.
    let long = |types: &[u8]| {
        [&start(0, 1), &1u64.to_le_bytes()[..], b"k", types, &(4u64 << 30).to_le_bytes()].concat()
    };
    let runs = Vec::from_iter((1..=1024).map(|len| "a".repeat(len)));
    let pieces = smallest()
        .with("tokenizer.ggml.scores", vec![0.0; runs.len()])
        .with("tokenizer.ggml.tokens", runs);
    let cases = [
        (start(65_537, 0), "limit of 65536 tensors"),
        (start(0, 65_537), "limit of 65536 keys"),
        (long(&[8, 0, 0, 0]), "limit of 64 MiB"),
        (long(&[9, 0, 0, 0, 0, 0, 0, 0]), "limit of 64 MiB"),
        (pieces.bytes().0, "too many long pieces"),
    ];
    for (bytes, words) in cases {
        let file = tempfile::Builder::new().suffix(".gguf").tempfile().unwrap();
        fs::write(&file, bytes).unwrap();
        // The rest is a hole, so the file has all the bytes that it claims and takes no room.
        file.as_file().set_len(5 << 30).unwrap();
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", r#"ulimit -d 200000; exec "$0" "$@""#, env!("CARGO_BIN_EXE_llm")]);
        shell.arg(file.path()).args(["--prompt", "a"]).env("VKRUN_LOADER", "no-loader");
        let said = String::from_utf8(shell.output().unwrap().stderr).unwrap();
        assert!(said.contains(words), "`{words}` is not in: {said}");
    }
}
