//! The making of error texts, for jobs and for the programs that run them.

use std::{fmt::Display, io, path::Path};

use serde::{Deserialize, Serialize};
use vkrun::{Error, ErrorKind, Result, SanitizerModes, ValidationModes};

/// An error as data. Its kind is kept as far as it decides how a command goes on and ends.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct SavedError(usize, String);

impl SavedError {
    const KINDS: [ErrorKind; 4] = [
        ErrorKind::InvalidArgument,
        ErrorKind::Unsupported,
        ErrorKind::Validation,
        ErrorKind::DeviceLost,
    ];

    pub fn new(error: &Error) -> Self {
        let kind = Self::KINDS.iter().position(|&kind| kind == error.kind());
        Self(kind.unwrap_or(error.kind().is_environmental().into()), error.to_string())
    }

    pub fn restore(self) -> Error {
        Error::new(Self::KINDS.get(self.0).copied().unwrap_or(ErrorKind::Other), self.1)
    }
}

/// An error for bad usage or input, with a formatted text.
macro_rules! invalid {
    ($($text:tt)+) => {
        vkrun::Error::new(vkrun::ErrorKind::InvalidArgument, format!($($text)+))
    };
}

/// Returns an [`invalid!`] error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($text:tt)+) => {
        if !$condition {
            return Err($crate::job::error::invalid!($($text)+));
        }
    };
}

pub(crate) use {invalid, require};

/// The error of a check that failed.
pub fn wrong(text: impl Display) -> Error {
    Error::new(ErrorKind::Validation, text.to_string())
}

/// The error of a run during which a message of that severity came.
pub fn reported_error(validation: ValidationModes, sanitizer: SanitizerModes) -> Error {
    wrong(match (!validation.is_empty(), sanitizer.is_empty()) {
        (true, true) => "the validation layer reported an error",
        (true, false) => "the sanitizer or the validation layer reported an error",
        (false, _) => "the sanitizer reported an error",
    })
}

/// `doing` completes "cannot …", as in `read`.
pub fn io_error(doing: &str, path: &Path, cause: &io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {doing} `{}`: {cause}", path.display()))
}

/// The error with a front end's `own` words for a setting, in place of the library's.
///
/// An error that lacks those words passes unchanged, so each use needs a test that expects `own`.
pub fn reworded(error: Error, library: &str, own: &str) -> Error {
    let text = error.to_string();
    if text.contains(library) {
        Error::new(error.kind(), text.replace(library, own))
    } else {
        error
    }
}

/// Says where an error arose.
pub trait At<T> {
    /// Puts `place` before the error's text, and keeps its kind.
    fn at(self, place: impl Display) -> Result<T>;
}

impl<T> At<T> for Result<T> {
    fn at(self, place: impl Display) -> Result<T> {
        self.map_err(|error| error.context(place))
    }
}

/// Names as prose gives them, each in backquotes. A long list is cut short.
pub fn quoted_list<T: Display>(names: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 24;
    let mut names: Vec<String> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if names.len() > MOST {
        let others = names.drain(MOST - 1..).count();
        names.push(format!("{others} others"));
    }
    match names.split_last() {
        None => "none".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

/// What to say after an unknown `word`: the choice that it nearly spells, or else all of them,
/// which are called `plural`.
pub fn suggest<T: AsRef<str>>(
    word: &str,
    plural: &str,
    choices: impl IntoIterator<Item = T>,
) -> String {
    let choices: Vec<T> = choices.into_iter().collect();
    let names = || choices.iter().map(T::as_ref);
    let word = word.to_lowercase();
    let nearest = names()
        // The distance takes time by the square of the length.
        .filter(|name| name.len() <= 128 && name.len().abs_diff(word.len()) <= 3)
        .map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name))
        .min();
    match nearest {
        Some((distance, name)) if distance <= (word.len() + 1) / 3 => {
            format!("did you mean `{name}`?")
        }
        _ if choices.is_empty() => format!("there are no {plural}"),
        _ => format!("the {plural} are {}", quoted_list(names())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_gets_one_suggestion_and_a_far_one_the_list() {
        let keys = ["threads", "groups"];
        assert_eq!(suggest("thraeds", "keys", keys), "did you mean `threads`?");
        assert_eq!(suggest("size", "keys", keys), "the keys are `threads` and `groups`");
        assert_eq!(suggest("size", "keys", [""; 0]), "there are no keys");
    }
}
