//! A tokenizer from GGUF metadata, by writing the `tokenizer.json` that does what llama.cpp does.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Tokenizer, parse};
use crate::{Result, checkpoint::gguf::Gguf};

// The kinds of token in `tokenizer.ggml.token_type`.
const NORMAL: usize = 1;
const UNKNOWN: usize = 2;
const CONTROL: usize = 3;
const USER_DEFINED: usize = 4;

/// Real pieces have some dozen bytes. Finding a piece's merges takes the square of its length.
const MAX_PIECE_BYTES: usize = 1024;
/// For the sum of those squares, which also bounds the bytes of the merges.
const MAX_MERGE_BYTES: u64 = 1 << 28;

// The patterns are spelled as in the models' own files, for which `tokenizers` has fast code.
const GPT_2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA_3: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN_2: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

struct Vocabulary {
    tokens: Vec<String>,
    kinds: Vec<usize>,
}

impl Vocabulary {
    fn read(gguf: &Gguf) -> Result<Self> {
        let tokens: Vec<String> = gguf.get("tokenizer.ggml.tokens")?;
        let kinds = gguf.optional("tokenizer.ggml.token_type")?;
        let vocabulary =
            Self { kinds: kinds.unwrap_or_else(|| vec![NORMAL; tokens.len()]), tokens };
        vocabulary.check_len("token types", vocabulary.kinds.len())?;
        Ok(vocabulary)
    }

    fn check_len(&self, what: &str, len: usize) -> Result<()> {
        match self.tokens.len() {
            tokens if tokens == len => Ok(()),
            tokens => Err(format!("the tokenizer has {tokens} tokens, but {len} {what}").into()),
        }
    }

    fn ids(&self) -> HashMap<&str, usize> {
        self.tokens.iter().map(String::as_str).zip(0..).collect()
    }

    /// The tokens that are found in a text before the rest is split.
    fn added_tokens(&self) -> Value {
        let all = self.tokens.iter().zip(&self.kinds).enumerate();
        all.filter(|(_, (_, kind))| matches!(**kind, UNKNOWN | CONTROL | USER_DEFINED))
            .map(|(id, (text, &kind))| {
                json!({
                    "id": id, "content": text, "special": kind != USER_DEFINED,
                    "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
                })
            })
            .collect()
    }
}

/// The parts of a `tokenizer.json` that depend on the kind of vocabulary.
struct Recipe {
    json: Value,
    /// Whether a text begins with BOS, if the file does not say.
    adds_bos: bool,
}

pub fn load(gguf: &Gguf) -> Result<Tokenizer> {
    let kind = gguf.optional::<String>("tokenizer.ggml.model")?;
    let (make_recipe, default_ids): (fn(_, &_) -> _, _) = match kind.as_deref() {
        Some("gpt2") => (byte_level, [None, None]),
        Some("llama") => (sentence_piece, [Some(1), Some(2)]),
        None | Some("none" | "no_vocab") => {
            return Err("the file has no tokenizer, so it can only be timed, with --bench".into());
        }
        Some(other) => {
            return Err(
                format!("the tokenizer `{other}` is not supported; gpt2 and llama are").into()
            );
        }
    };
    let vocabulary = Vocabulary::read(gguf)?;
    let Recipe { mut json, adds_bos } = make_recipe(gguf, &vocabulary)?;
    json["added_tokens"] = vocabulary.added_tokens();
    json["model"]["vocab"] = json!(vocabulary.ids());
    let inner = parse(json.to_string().as_bytes())
        .map_err(|error| format!("the tokenizer is damaged: {error}"))?;

    let special = |name: &str, default: Option<usize>| -> Result<Option<u32>> {
        let id = gguf.optional(&format!("tokenizer.ggml.{name}_token_id"))?.or(default);
        // Some converters write an id past the end to mean that there is no such token.
        Ok(id.filter(|&id| id < vocabulary.tokens.len()).map(|id| id as u32))
    };
    let (bos, eos) = (special("bos", default_ids[0])?, special("eos", default_ids[1])?);
    let ends = [eos, special("eot", None)?, special("eom", None)?];
    let adds_bos = gguf.optional("tokenizer.ggml.add_bos_token")?.unwrap_or(adds_bos);
    let text = |id: Option<u32>| id.map(|id| vocabulary.tokens[id as usize].clone());
    Ok(Tokenizer {
        inner,
        bos_text: text(bos).unwrap_or_default(),
        eos_text: text(eos).unwrap_or_default(),
        first_token: bos.filter(|_| adds_bos),
        end_tokens: ends.into_iter().flatten().collect(),
        chat_template: gguf.optional("tokenizer.chat_template")?,
    })
}

/// GPT-2's kind: the text is split by patterns, and the bytes of each part are merged.
fn byte_level(gguf: &Gguf, _: &Vocabulary) -> Result<Recipe> {
    let name = gguf.optional::<String>("tokenizer.ggml.pre")?;
    // The second value is true for the families that begin with BOS, and that take a part which is
    // a token as it stands, without merging.
    let (patterns, like_llama_3): (&[&str], _) = match name.as_deref().unwrap_or("default") {
        "llama-bpe" | "llama3" | "llama-v3" | "falcon3" => (&[LLAMA_3], true),
        "tekken" => (&[TEKKEN], true),
        "dbrx" | "smaug-bpe" => (&[LLAMA_3], false),
        "qwen2" | "deepseek-r1-qwen" | "megrez" | "stablelm2" => (&[QWEN_2], false),
        "smollm" | "starcoder" | "refact" | "minerva-7b" => (&[r"\p{N}", GPT_2], false),
        "gpt-2" | "mpt" | "olmo" => (&[GPT_2], false),
        "default" => (&[r"[\p{P}$+<=>^~|]+", GPT_2, r"\p{N}+", "[0-9][0-9][0-9]"], false),
        other => {
            return Err(format!(
                "the pre-tokenizer `{other}` is not supported; use the model's safetensors folder"
            )
            .into());
        }
    };
    let split = |pattern| {
        json!({
            "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false,
        })
    };
    let bytes = json!({
        "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false,
    });
    let steps: Value = patterns.iter().map(split).chain([bytes.clone()]).collect();
    let merges: Vec<String> = gguf.get("tokenizer.ggml.merges")?;
    let json = json!({
        "pre_tokenizer": { "type": "Sequence", "pretokenizers": steps },
        "decoder": bytes,
        "model": { "type": "BPE", "merges": merges, "ignore_merges": like_llama_3 },
    });
    Ok(Recipe { json, adds_bos: like_llama_3 })
}

/// SentencePiece's kind: characters are merged into the pieces with the best scores, and a character
/// that no piece has falls back to its bytes.
fn sentence_piece(gguf: &Gguf, vocabulary: &Vocabulary) -> Result<Recipe> {
    let scores: Vec<f64> = gguf.get("tokenizer.ggml.scores")?;
    vocabulary.check_len("scores", scores.len())?;
    let replace =
        |from, to| json!({ "type": "Replace", "pattern": { "String": from }, "content": to });
    let mut normalizers = vec![replace(" ", "▁")];
    let mut decoders =
        vec![replace("▁", " "), json!({ "type": "ByteFallback" }), json!({ "type": "Fuse" })];
    if gguf.optional("tokenizer.ggml.add_space_prefix")?.unwrap_or(true) {
        normalizers.push(json!({ "type": "Prepend", "prepend": "▁" }));
        decoders.push(json!({ "type": "Strip", "content": " ", "start": 1, "stop": 0 }));
    }
    let json = json!({
        "normalizer": { "type": "Sequence", "normalizers": normalizers },
        "decoder": { "type": "Sequence", "decoders": decoders },
        "model": {
            "type": "BPE", "merges": merges_by_score(vocabulary, &scores)?, "byte_fallback": true,
        },
    });
    Ok(Recipe { json, adds_bos: true })
}

/// Every way to make a piece from two others, with the best piece first.
fn merges_by_score<'a>(
    vocabulary: &'a Vocabulary,
    scores: &[f64],
) -> Result<Vec<(&'a str, &'a str)>> {
    let Vocabulary { tokens, kinds } = vocabulary;
    let ids = vocabulary.ids();
    let is_piece = |&id: &usize| kinds[id] == NORMAL && tokens[id].len() <= MAX_PIECE_BYTES;
    let mut pieces: Vec<_> = (0..tokens.len()).filter(is_piece).collect();
    let square = |&id: &usize| (tokens[id].chars().count() * tokens[id].len()) as u64;
    if pieces.iter().map(square).sum::<u64>() > MAX_MERGE_BYTES {
        return Err(format!(
            "the tokenizer has too many long pieces: the squares of their lengths add up to more \
             than {MAX_MERGE_BYTES}"
        )
        .into());
    }
    pieces.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let splits =
        |id: usize| tokens[id].char_indices().skip(1).map(move |(at, _)| tokens[id].split_at(at));
    let are_known =
        |(left, right): &(&str, &str)| ids.contains_key(left) && ids.contains_key(right);
    Ok(pieces.into_iter().flat_map(splits).filter(are_known).collect())
}
