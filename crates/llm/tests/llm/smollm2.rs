//! A real model. The first run downloads it, and makes its GGUF files with `scripts/llm-gguf`.

use std::{env, path::PathBuf, process::Command, sync::LazyLock};

use llm::{Chat, Checkpoint, Result, Sampling, Stop, Tokenizer};
use serde_json::{Value, from_value, json};

use crate::support::{REFERENCES, load, with_context};

/// The logits reach about 37.
const TOLERANCE: f32 = 2e-3;
const KINDS: [&str; 3] = ["F16", "Q8_0", "Q4_K_M"];

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    llm::locate(env::var_os("SMOLLM2_FOLDER").unwrap_or(llm::DEFAULT_MODEL.into())).unwrap()
});

static GGUF_FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    env::var_os("SMOLLM2_GGUF_FOLDER").map_or_else(make_gguf_files, PathBuf::from)
});

fn make_gguf_files() -> PathBuf {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/llm-gguf"));
    let output = script.env("SMOLLM2_FOLDER", &*FOLDER).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

fn open_gguf(kind: &str) -> Result<Checkpoint> {
    Checkpoint::open(&GGUF_FOLDER.join(format!("smollm2-{kind}.gguf")))
}

fn check_against_transformers(checkpoint: &Checkpoint) -> Result<()> {
    let reference = &REFERENCES["smollm2"];
    let tokenizer = Tokenizer::load(checkpoint)?;
    for (text, ids) in from_value::<Vec<(String, Vec<u32>)>>(reference.rest["tokenized"].clone())? {
        assert_eq!(tokenizer.encode(&text)?, ids, "{text}");
    }
    assert_eq!((tokenizer.first_token(), tokenizer.end_tokens()), (None, &[0, 2][..]));

    with_context(|ctx| {
        let mut decoder = load(ctx, checkpoint, 64)?;
        reference.check_logits(&decoder.logits(&reference.ids)?, TOLERANCE);

        let question = reference.rest["question"].as_str().unwrap();
        let mut chat = Chat::new(&mut decoder, &tokenizer);
        let reply = chat.reply(question, &Sampling::GREEDY, 12, |_| Ok(()))?;
        assert_eq!(tokenizer.encode_chat(&chat.messages()[..1])?, reference.ids);
        assert_eq!((&reply.ids, reply.stop), (&reference.greedy, Stop::End));
        assert_eq!(reply.text, reference.rest["answer"]);
        Ok(())
    })
}

/// `run` is `quick` or `whole`.
fn check_perplexity(kind: &str, run: &str) -> Result<()> {
    let figures: Value = serde_json::from_str(include_str!("../data/perplexity.json"))?;
    let figure = |name: &str| figures[kind][run][name].as_f64().unwrap();
    let (context_len, chunks) = (figure("context") as usize, figure("chunks") as usize);
    let checkpoint = open_gguf(kind)?;
    let tokens = Tokenizer::load(&checkpoint)?.encode_plain(include_str!("../data/text.txt"))?;
    with_context(|ctx| {
        let mut decoder = load(ctx, &checkpoint, context_len)?;
        let ours = llm::perplexity(&mut decoder, &tokens[..context_len * chunks], None, |_, _| {})?;
        println!("{kind}: {ours:?}, and llama.cpp has {}", figure("perplexity"));
        assert!((ours.perplexity / figure("perplexity") - 1.0).abs() < 0.01);
        assert!((ours.uncertainty / figure("uncertainty") - 1.0).abs() < 0.02);
        Ok(())
    })
}

#[test]
fn the_folder_matches_the_reference() -> Result<()> {
    check_against_transformers(&Checkpoint::open(&FOLDER)?)
}

#[test]
fn a_raw_prompt_is_continued_as_in_the_reference() -> Result<()> {
    let raw = &REFERENCES["smollm2"].rest["raw"];
    let checkpoint = Checkpoint::open(&FOLDER)?;
    let tokenizer = Tokenizer::load(&checkpoint)?;
    let prompt = tokenizer.encode(raw["prompt"].as_str().unwrap())?;
    with_context(|ctx| {
        let decoder = &mut load(ctx, &checkpoint, 64)?;
        let more = llm::complete(decoder, &tokenizer, &prompt, &Sampling::GREEDY, 12, |_| Ok(()))?;
        assert_eq!((&json!(more.ids), &json!(more.text)), (&raw["ids"], &raw["text"]));
        Ok(())
    })
}

#[test]
fn a_gguf_file_matches_the_reference() -> Result<()> {
    check_against_transformers(&open_gguf("F16")?)
}

#[test]
fn a_gguf_file_from_llama_quantize_opens_with_the_same_config() -> Result<()> {
    let floats = open_gguf("F16")?;
    for (kind, most_bytes) in [("Q8_0", 0.54), ("Q4_K_M", 0.39)] {
        let quantised = open_gguf(kind)?;
        assert_eq!(quantised.config(), floats.config());
        assert!((quantised.weight_bytes() as f64) < most_bytes * floats.weight_bytes() as f64);
    }
    Ok(())
}

#[test]
fn a_gguf_file_has_the_perplexity_of_llama_cpp_on_a_few_sentences() -> Result<()> {
    KINDS.into_iter().try_for_each(|kind| check_perplexity(kind, "quick"))
}

#[test]
#[ignore = "takes minutes without a GPU"]
fn a_gguf_file_has_the_perplexity_of_llama_cpp_on_the_whole_text() -> Result<()> {
    KINDS.into_iter().try_for_each(|kind| check_perplexity(kind, "whole"))
}
