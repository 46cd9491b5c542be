//! BERT's uncased WordPiece tokenizer.

use std::{collections::HashMap, path::Path};

use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

use crate::{Result, files};

/// A longer word is unknown.
const MAX_WORD_CHARS: usize = 100;

/// Turns text into token ids.
#[derive(Debug)]
pub struct Tokenizer {
    ids: HashMap<String, u32>,
    start: u32,
    end: u32,
    unknown: u32,
}

impl Tokenizer {
    /// Reads the vocabulary in a model's folder.
    ///
    /// # Errors
    /// If it is missing, or is not a BERT vocabulary.
    pub fn load(folder: &Path) -> Result<Self> {
        let text = String::from_utf8(files::read(folder, files::VOCABULARY)?)?;
        let ids: HashMap<_, _> = text.lines().map(str::to_owned).zip(0..).collect();
        let id = |token| {
            ids.get(token).copied().ok_or_else(|| format!("{} lacks {token}", files::VOCABULARY))
        };
        Ok(Self { start: id("[CLS]")?, end: id("[SEP]")?, unknown: id("[UNK]")?, ids })
    }

    /// The tokens of `text` between the start and end marks, cut to `max_tokens` in all.
    pub fn encode(&self, text: &str, max_tokens: usize) -> Vec<u32> {
        let text = normalize(text);
        let words = text.split_whitespace();
        let pieces = words.flat_map(|word| self.pieces(word).unwrap_or_else(|| vec![self.unknown]));
        let pieces = pieces.take(max_tokens.saturating_sub(2));
        [self.start].into_iter().chain(pieces).chain([self.end]).collect()
    }

    /// Takes the longest known piece from the front of `word`, again and again.
    fn pieces(&self, mut word: &str) -> Option<Vec<u32>> {
        if word.chars().count() > MAX_WORD_CHARS {
            return None;
        }
        let mut pieces = Vec::new();
        while !word.is_empty() {
            let mark = if pieces.is_empty() { "" } else { "##" };
            let mut ends = (1..=word.len()).rev().filter(|&end| word.is_char_boundary(end));
            let (end, &id) =
                ends.find_map(|end| Some((end, self.ids.get(&[mark, &word[..end]].concat())?)))?;
            pieces.push(id);
            word = &word[end..];
        }
        Some(pieces)
    }
}

/// Lower case without accents or control characters, with spaces around what stands alone.
fn normalize(text: &str) -> String {
    let mut result = String::new();
    for c in text.nfd().flat_map(char::to_lowercase) {
        let group = c.general_category_group();
        let dropped = c.general_category() == GeneralCategory::NonspacingMark
            || group == GeneralCategoryGroup::Other && !matches!(c, '\t' | '\n' | '\r')
            || c == char::REPLACEMENT_CHARACTER;
        if c.is_ascii_punctuation() || group == GeneralCategoryGroup::Punctuation || is_ideograph(c)
        {
            result.extend([' ', c, ' ']);
        } else if !dropped {
            result.push(c);
        }
    }
    result
}

fn is_ideograph(c: char) -> bool {
    matches!(
        u32::from(c),
        0x3400..=0x4dbf | 0x4e00..=0x9fff | 0xf900..=0xfaff
            | 0x2_0000..=0x2_a6df | 0x2_a700..=0x2_ceaf | 0x2_f800..=0x2_fa1f
    )
}
