//! Words, lines and raw blocks.

use vkrun::{Result, Scalar};

use crate::error::{invalid, require, suggest};

/// Limits a word's length, because each derived pipeline has a copy of its parent's names.
const MAX_WORD_BYTES: usize = 1024;

/// A statement is one line of words. `\` continues it, and `#` starts a comment.
#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1 }
    }

    pub fn line(&self) -> usize {
        self.line
    }

    /// Goes to the next line, if there is one, and gives the rest of this one.
    fn take_line(&mut self) -> Option<&'a str> {
        let (line, rest) = self.rest.split_once('\n')?;
        (self.rest, self.line) = (rest, self.line + 1);
        Some(line)
    }

    /// The statement's next word.
    pub fn next(&mut self) -> Option<&'a str> {
        loop {
            self.rest = self.rest.trim_start_matches(|c: char| c != '\n' && c.is_whitespace());
            let end = self.rest.find(|c: char| c == '#' || c.is_whitespace());
            let word;
            (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
            if word != "\\" {
                return Some(word).filter(|word| !word.is_empty());
            }
            self.take_line()?;
        }
    }

    pub fn peek(&self) -> Option<&'a str> {
        { *self }.next()
    }

    /// The next word, on whatever line.
    pub fn next_anywhere(&mut self) -> Option<&'a str> {
        loop {
            if let Some(word) = self.next() {
                return Some(word);
            }
            self.take_line()?;
        }
    }

    /// The next word in a block, or `None` at its `END`.
    pub fn next_in(&mut self, block: &str) -> Result<Option<&'a str>> {
        let mut ahead = *self;
        let word = ahead.next_anywhere().ok_or_else(|| invalid!("{block} has no END"))?;
        *self = ahead;
        Ok(Some(word).filter(|&word| word != "END"))
    }

    /// The lines after this one as they stand, up to one that starts with `END`.
    pub fn raw_block(&mut self, block: &str) -> Result<&'a str> {
        self.end()?;
        let (mut ahead, missing) = (*self, || invalid!("{block} has no END"));
        ahead.take_line().ok_or_else(missing)?;
        let start = ahead.rest;
        loop {
            let text = &start[..start.len() - ahead.rest.len()];
            if ahead.next() == Some("END") {
                *self = ahead;
                return Ok(text);
            }
            ahead.take_line().ok_or_else(missing)?;
        }
    }

    pub fn end(&mut self) -> Result<()> {
        self.next().map_or(Ok(()), |word| Err(invalid!("`{word}` does not belong here")))
    }

    /// `what` is what should follow, as in "a name".
    pub fn word(&mut self, what: &str) -> Result<&'a str> {
        let word =
            self.next().ok_or_else(|| invalid!("the line ends where {what} should follow"))?;
        require!(
            word.len() <= MAX_WORD_BYTES,
            "{what} is above the limit of {MAX_WORD_BYTES} bytes"
        );
        Ok(word)
    }

    /// Takes the next word if it is `keyword`.
    pub fn eat(&mut self, keyword: &str) -> bool {
        self.peek() == Some(keyword) && self.next().is_some()
    }

    pub fn keyword(&mut self, keyword: &str) -> Result<()> {
        let word = self.word(keyword)?;
        require!(word == keyword, "{keyword} should follow, not `{word}`");
        Ok(())
    }

    /// The meaning of the next word, which is one of the `choices`.
    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        let word = self.word("a choice")?;
        let found = choices.iter().find(|(name, _)| *name == word);
        found.map(|&(_, meaning)| meaning).ok_or_else(|| unknown(word, choices.iter().map(|c| c.0)))
    }

    pub fn switch(&mut self) -> Result<bool> {
        self.choice(&[("on", true), ("off", false)])
    }

    pub fn number(&mut self) -> Result<Scalar> {
        number(self.word("a number")?)
    }

    pub fn count<T: TryFrom<i128>>(&mut self) -> Result<T> {
        let number = self.number()?;
        let count = if let Scalar::Int(count) = number { count.try_into().ok() } else { None };
        count.ok_or_else(|| invalid!("{number} is out of range, or not a whole number"))
    }

    /// The count after `keyword`.
    pub fn labelled<T: TryFrom<i128>>(&mut self, keyword: &str) -> Result<T> {
        self.keyword(keyword)?;
        self.count()
    }

    pub fn at_number(&self) -> bool {
        self.peek().is_some_and(|word| number(word).is_ok())
    }
}

pub fn number(word: &str) -> Result<Scalar> {
    let number = word.parse().ok().filter(|number| !matches!(number, Scalar::Bool(_)));
    number.ok_or_else(|| invalid!("`{word}` is not a number"))
}

pub fn unknown<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> vkrun::Error {
    invalid!("`{word}` is not known here; {}", suggest(word, "choices", choices))
}
