//! Continuing a prompt until the model ends its text.

use std::ops::ControlFlow;

use serde::Serialize;

use crate::{Decoder, Result, Sampling, TextStream, Tokenizer};

/// Why a completion ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    /// The model ended its text or its turn.
    End,
    /// As many tokens were made as were asked for.
    Tokens,
    /// The context is full.
    Context,
}

/// What a model has added to a prompt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Completion {
    /// The new tokens, without the one that ends the text.
    pub ids: Vec<u32>,
    /// Their text.
    pub text: String,
    /// Why there are no more.
    pub stop: Stop,
}

/// Appends `prompt` to what the decoder has seen, and continues it by at most `max_tokens`.
/// `on_text` gets the text as it comes.
///
/// # Errors
/// As for [`Decoder::generate`], and if `on_text` fails.
pub fn complete(
    decoder: &mut Decoder,
    tokenizer: &Tokenizer,
    prompt: &[u32],
    sampling: &Sampling,
    max_tokens: usize,
    mut on_text: impl FnMut(&str) -> Result<()>,
) -> Result<Completion> {
    let mut stream = TextStream::new(tokenizer, prompt);
    let mut ids = Vec::new();
    let mut text = String::new();
    let mut emit = |piece: String| {
        text.push_str(&piece);
        if piece.is_empty() { Ok(()) } else { on_text(&piece) }
    };
    let mut has_ended = false;
    let mut emitted = Ok(());
    decoder.generate(prompt, sampling, max_tokens, |id| {
        has_ended = tokenizer.end_tokens().contains(&id);
        if !has_ended {
            ids.push(id);
            emitted = stream.push(id).and_then(&mut emit);
        }
        if has_ended || emitted.is_err() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    emitted?;
    emit(stream.finish()?)?;
    let stop = match has_ended {
        true => Stop::End,
        false if ids.len() == max_tokens => Stop::Tokens,
        false => Stop::Context,
    };
    Ok(Completion { ids, text, stop })
}
