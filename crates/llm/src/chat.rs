//! A conversation, which keeps its history in the decoder's cache.

use std::mem;

use crate::{Completion, Decoder, Message, Result, Sampling, Tokenizer, complete};

/// A conversation with a model, in the form of its chat template.
#[derive(Debug)]
pub struct Chat<'a> {
    decoder: &'a mut Decoder,
    tokenizer: &'a Tokenizer,
    messages: Vec<Message>,
    /// The tokens in the decoder's cache.
    cached: Vec<u32>,
}

impl<'a> Chat<'a> {
    /// Begins a conversation. What the decoder has seen so far is dropped.
    pub fn new(decoder: &'a mut Decoder, tokenizer: &'a Tokenizer) -> Self {
        Self { decoder, tokenizer, messages: Vec::new(), cached: Vec::new() }
    }

    /// The turns that the model still sees.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Says `text` to the model, and returns its reply of at most `max_tokens`. `on_text` gets the
    /// reply as it comes. When the context gets full, the oldest turns are forgotten.
    ///
    /// # Errors
    /// As for [`complete`] and [`Tokenizer::render_chat`]. The history then stays as it was.
    pub fn reply(
        &mut self,
        text: &str,
        sampling: &Sampling,
        max_tokens: usize,
        mut on_text: impl FnMut(&str) -> Result<()>,
    ) -> Result<Completion> {
        let mut messages = self.messages.clone();
        messages.push(Message { role: "user", content: text.to_owned() });
        let prompt = self.fit(&mut messages, max_tokens)?;

        // A template may rewrite earlier turns, so only the tokens that are still the same are
        // reused. The last one is always fed, because its logits are needed.
        let cached = mem::take(&mut self.cached);
        let candidates = &prompt[..prompt.len().saturating_sub(1)];
        let reused = cached.iter().zip(candidates).take_while(|(old, new)| old == new).count();
        self.decoder.rewind(reused);

        // With SentencePiece, a reply's first token begins with a space that is no part of it.
        let mut is_first = true;
        let on_text = |piece: &str| {
            on_text(if mem::take(&mut is_first) { without_first_space(piece) } else { piece })
        };
        let new = &prompt[reused..];
        let mut reply = complete(self.decoder, self.tokenizer, new, sampling, max_tokens, on_text)?;
        reply.text = without_first_space(&reply.text).to_owned();

        self.cached = [&prompt[..], &reply.ids].concat();
        self.cached.truncate(self.decoder.position());
        messages.push(Message { role: "assistant", content: reply.text.clone() });
        self.messages = messages;
        Ok(reply)
    }

    /// Drops the oldest exchanges until there is room for a reply, and returns the prompt.
    fn fit(&self, messages: &mut Vec<Message>, max_tokens: usize) -> Result<Vec<u32>> {
        let context_len = self.decoder.context_len();
        let room = context_len - max_tokens.min(context_len / 4);
        loop {
            let prompt = self.tokenizer.encode_chat(messages)?;
            if prompt.len() <= room || messages.len() == 1 {
                return Ok(prompt);
            }
            messages.drain(..2);
        }
    }
}

fn without_first_space(text: &str) -> &str {
    text.strip_prefix(' ').unwrap_or(text)
}
