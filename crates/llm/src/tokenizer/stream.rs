//! Text from tokens that come one at a time.

use std::mem;

use super::Tokenizer;
use crate::Result;

/// Decodes tokens as they come. A character whose bytes span several tokens is held back until it
/// is whole.
#[derive(Debug)]
pub struct TextStream<'a> {
    tokenizer: &'a Tokenizer,
    /// The last tokens whose text has been given out. A token's text depends on what is before it,
    /// because SentencePiece drops the space at the start of a text.
    before: Vec<u32>,
    pending: Vec<u32>,
}

impl<'a> TextStream<'a> {
    /// A stream that continues the text of `before`.
    pub fn new(tokenizer: &'a Tokenizer, before: &[u32]) -> Self {
        Self { tokenizer, before: before.to_vec(), pending: Vec::new() }
    }

    /// The text that `id` completes, which may be empty.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn push(&mut self, id: u32) -> Result<String> {
        self.pending.push(id);
        let text = self.pending_text()?;
        if text.is_empty() || text.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.before = mem::take(&mut self.pending);
        Ok(text)
    }

    /// What was held back, with U+FFFD for a character that was never completed.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn finish(self) -> Result<String> {
        self.pending_text()
    }

    fn pending_text(&self) -> Result<String> {
        let old = self.tokenizer.decode(&self.before)?;
        let all = self.tokenizer.decode(&[&self.before[..], &self.pending].concat())?;
        match all.strip_prefix(&old) {
            Some(new) => Ok(new.to_owned()),
            // One invalid byte makes the tokenizer replace the valid bytes before it too.
            None => self.tokenizer.decode(&self.pending),
        }
    }
}
