//! Tokenizers, special tokens and streamed text.

use std::fs;

use llm::{Checkpoint, Message, Result, TextStream, Tokenizer};
use serde_json::{Value, from_value, json};

use crate::{
    support::assert_fails,
    tiny::{TOKENS, Tiny, with_tokenizer_keys, write_json, write_tokenizer},
};

fn load(vocabulary: &str, settings: &Value) -> Result<Tokenizer> {
    let file = Tiny::new("linear").gguf_with_tokenizer(vocabulary);
    Tokenizer::load(&with_tokenizer_keys(file, settings).open()?)
}

fn stream(tokenizer: &Tokenizer, before: &[u32], ids: &[u32]) -> Result<Vec<String>> {
    let mut stream = TextStream::new(tokenizer, before);
    let mut pieces = ids.iter().map(|&id| stream.push(id)).collect::<Result<Vec<_>>>()?;
    pieces.push(stream.finish()?);
    Ok(pieces)
}

#[test]
fn a_gguf_vocabulary_gives_the_tokens_of_llama_cpp() -> Result<()> {
    let texts: Vec<String> = from_value(TOKENS["texts"].clone())?;
    let cases = TOKENS["cases"].as_array().unwrap();
    for case in cases {
        let tokenizer = load(case["vocabulary"].as_str().unwrap(), &case["settings"])?;
        for (text, mut expected) in
            texts.iter().zip(from_value::<Vec<Vec<u32>>>(case["ids"].clone())?)
        {
            // llama.cpp adds BOS even to a text that begins with it, and warns that it has.
            if expected.starts_with(&[1, 1]) {
                expected.remove(0);
            }
            assert_eq!(tokenizer.encode(text)?, expected, "{}: {text}", case["settings"]);
        }
        for text in &texts[..3] {
            assert_eq!(&tokenizer.decode(&tokenizer.encode(text)?)?, text);
        }
        // Otherwise a pre-tokenizer could be mistaken for another without failing this test.
        assert_eq!(cases.iter().filter(|other| other["ids"] == case["ids"]).count(), 1);
    }
    Ok(())
}

#[test]
fn plain_text_has_no_special_tokens() -> Result<()> {
    for vocabulary in ["gpt2", "llama"] {
        let tokenizer = load(vocabulary, &json!({}))?;
        assert!(tokenizer.encode("a</s>")?.contains(&2));
        assert_eq!(tokenizer.decode(&tokenizer.encode_plain("a</s>")?)?, "a</s>");
    }
    Ok(())
}

#[test]
fn streamed_text_has_whole_characters_and_all_its_spaces() -> Result<()> {
    for vocabulary in ["gpt2", "llama"] {
        let tokenizer = load(vocabulary, &json!({}))?;
        let before = tokenizer.encode("the")?;
        let ids = &tokenizer.encode("the clock  in 東京\n🙂 é")?[before.len()..];
        let pieces = stream(&tokenizer, &before, ids)?;
        assert_eq!(pieces.concat(), " clock  in 東京\n🙂 é");
        assert!(
            pieces.contains(&"東".to_owned()) && pieces.contains(&"🙂".to_owned()),
            "{pieces:?}"
        );
    }
    Ok(())
}

#[test]
fn a_character_that_is_never_completed_costs_no_other_text() -> Result<()> {
    for vocabulary in ["gpt2", "llama"] {
        let tokenizer = load(vocabulary, &json!({ "add_space_prefix": false }))?;
        let mut broken = tokenizer.encode("\né")?;
        broken.pop();
        let ids = [&broken[..], &tokenizer.encode("the")?, &broken].concat();
        assert_eq!(stream(&tokenizer, &[], &ids)?.concat(), "\n\u{fffd}the\n\u{fffd}");
    }
    Ok(())
}

#[test]
fn every_end_token_of_a_gguf_file_is_known() -> Result<()> {
    let mut tokens = TOKENS["gpt2"]["tokens"].clone();
    tokens[0] = json!("<|eot_id|>");
    let settings = json!({ "tokens": tokens, "eom_token_id": 9, "eot_token_id": u32::MAX });
    assert_eq!(load("gpt2", &settings)?.end_tokens(), [0, 2, 9]);
    Ok(())
}

#[test]
fn a_missing_unknown_or_damaged_gguf_tokenizer_is_named() {
    for (vocabulary, settings, expected) in [
        ("gpt2", json!({ "model": "none" }), "no tokenizer, so it can only be timed"),
        ("gpt2", json!({ "model": "t5" }), "the tokenizer `t5` is not supported"),
        ("gpt2", json!({ "pre": "viking" }), "the pre-tokenizer `viking` is not supported"),
        ("gpt2", json!({ "merges": null }), "`tokenizer.ggml.merges` is missing"),
        ("gpt2", json!({ "merges": ["no such"] }), "the tokenizer is damaged"),
        ("gpt2", json!({ "tokens": [1, 2] }), "`tokenizer.ggml.tokens` must be an array"),
        ("llama", json!({ "token_type": [1] }), "600 tokens, but 1 token types"),
        ("llama", json!({ "scores": [1.0] }), "600 tokens, but 1 scores"),
    ] {
        assert_fails(load(vocabulary, &settings), expected);
    }
}

#[test]
fn a_folder_has_its_special_tokens_and_template_from_any_of_its_files() -> Result<()> {
    let folder = Tiny::new("linear").folder(1)?;
    let folder = folder.path();
    let load = || Tokenizer::load(&Checkpoint::open(folder)?);
    let messages = [Message { role: "user", content: "a".to_owned() }];
    assert_fails(load(), "tokenizer.json");

    write_tokenizer(folder)?;
    let letter = load()?.encode("a")?[1];
    assert_eq!((load()?.first_token(), load()?.encode("<s>a")?), (Some(1), vec![1, letter]));
    assert_fails(load()?.render_chat(&messages), "no chat template");

    let templates = json!([
        { "name": "tool_use", "template": "tools" },
        { "name": "default", "template": "{{ bos_token + messages[0].content + eos_token }}" },
    ]);
    let settings = json!({
        "add_bos_token": false, "bos_token": { "content": "<s>" }, "eos_token": "</s>",
        "chat_template": templates,
    });
    write_json(folder, "tokenizer_config.json", &settings)?;
    write_json(folder, "generation_config.json", &json!({ "eos_token_id": [7, 5] }))?;
    let tokenizer = load()?;
    assert_eq!((tokenizer.first_token(), tokenizer.end_tokens()), (None, &[2, 5, 7][..]));
    assert_eq!(tokenizer.encode_chat(&messages)?, [1, letter, 2]);

    fs::write(folder.join("chat_template.jinja"), "{{ raise_exception('not today') }}")?;
    assert_fails(load()?.render_chat(&messages), "not today");
    Ok(())
}
