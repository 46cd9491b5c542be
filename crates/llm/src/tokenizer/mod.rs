//! A model's own tokenizer, special tokens and chat template.

mod from_folder;
mod from_gguf;
mod stream;
mod template;

use std::fmt;

pub use stream::TextStream;
pub use template::Message;
use tokenizers::{DecodeOptions, EncodeOptions};

use crate::{Checkpoint, Result, checkpoint::Format, files};

/// Tokens that end a turn in one family of models or another. Many files declare only one of theirs.
const END_TOKENS: [&str; 7] = [
    "<|im_end|>",
    "<|endoftext|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<|end|>",
    "<end_of_turn>",
];

/// Turns text into a model's tokens, and back.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// What the chat template knows as `bos_token` and `eos_token`.
    bos_text: String,
    eos_text: String,
    first_token: Option<u32>,
    end_tokens: Vec<u32>,
    chat_template: Option<String>,
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer")
            .field("first_token", &self.first_token)
            .field("end_tokens", &self.end_tokens)
            .finish_non_exhaustive()
    }
}

impl Tokenizer {
    /// Reads the tokenizer from a GGUF file's metadata, or from a folder's `tokenizer.json`.
    ///
    /// # Errors
    /// If the checkpoint has none, or it is damaged or of an unknown kind.
    pub fn load(checkpoint: &Checkpoint) -> Result<Self> {
        let path = checkpoint.path();
        let mut tokenizer = match checkpoint.format() {
            Format::Gguf(gguf) => from_gguf::load(gguf).map_err(files::about(path))?,
            Format::Safetensors(_) => from_folder::load(path)?,
        };
        let known = END_TOKENS.iter().filter_map(|text| tokenizer.inner.token_to_id(text));
        tokenizer.end_tokens.extend(known);
        tokenizer.end_tokens.sort_unstable();
        tokenizer.end_tokens.dedup();
        Ok(tokenizer)
    }

    /// The token that begins every text (BOS), if the model wants one.
    pub fn first_token(&self) -> Option<u32> {
        self.first_token
    }

    /// The tokens with which the model ends its text or its turn, in ascending order.
    pub fn end_tokens(&self) -> &[u32] {
        &self.end_tokens
    }

    /// The tokens of a prompt, from the [first token](Self::first_token) on. A special token that
    /// the text spells, such as `<|im_end|>`, becomes that token.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.with_first_token(encode(&self.inner, text, EncodeOptions::no_specials())?))
    }

    /// As [`encode`](Self::encode), but what spells a special token stays ordinary text.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn encode_plain(&self, text: &str) -> Result<Vec<u32>> {
        let options = EncodeOptions::no_specials().with_encode_special_tokens(true);
        Ok(self.with_first_token(encode(&self.inner, text, options)?))
    }

    /// The text that the chat template makes of a conversation, up to the start of the next reply.
    ///
    /// # Errors
    /// If the model has no template, or the template is wrong or refuses the conversation.
    pub fn render_chat(&self, messages: &[Message]) -> Result<String> {
        let source = self.chat_template.as_deref().ok_or(
            "the model has no chat template; have it continue a text, with --prompt TEXT --raw",
        )?;
        template::render(source, messages, &self.bos_text, &self.eos_text).map_err(|error| {
            format!("the model's chat template failed: {error}; --raw does without it").into()
        })
    }

    /// The tokens of [`render_chat`](Self::render_chat)'s text. None is added, since a template
    /// writes the first token itself.
    ///
    /// # Errors
    /// As for `render_chat`.
    pub fn encode_chat(&self, messages: &[Message]) -> Result<Vec<u32>> {
        encode(&self.inner, &self.render_chat(messages)?, EncodeOptions::no_specials())
    }

    /// The text of `ids`, without special tokens.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.inner.decode(ids, &DecodeOptions::default())
    }

    fn with_first_token(&self, mut ids: Vec<u32>) -> Vec<u32> {
        if let Some(first) = self.first_token.filter(|first| ids.first() != Some(first)) {
            ids.insert(0, first);
        }
        ids
    }
}

/// Reads a `tokenizer.json`. `tokenizers` panics on a vocabulary that overflows its tables.
fn parse(json: &[u8]) -> Result<tokenizers::Tokenizer> {
    std::panic::catch_unwind(|| tokenizers::from_bytes(json))
        .unwrap_or_else(|_| Err("its vocabulary is beyond what the tokenizer can hold".into()))
}

fn encode(inner: &tokenizers::Tokenizer, text: &str, options: EncodeOptions) -> Result<Vec<u32>> {
    let encodings = inner.encode(text, &options.without_padding().without_truncation()).wait()?;
    Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
}
