//! Exit statuses, and the making of error texts. The tool shares the library's error type.

use std::{fmt::Display, io, path::Path};

use vkrun::{Error, ErrorKind, Result};

/// How the process ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Success = 0,
    /// Wrong values, a validation error or a regression.
    CheckFailed = 1,
    BadInput = 2,
    /// The device, driver, layer or compiler cannot do it.
    Unable = 3,
    /// What shells report for a command that Ctrl-C ended.
    Interrupted = 130,
}

impl Status {
    pub fn of(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Validation => Self::CheckFailed,
            kind if kind.is_environmental() => Self::Unable,
            _ => Self::BadInput,
        }
    }

    pub fn of_check(passed: bool) -> Self {
        if passed { Self::Success } else { Self::CheckFailed }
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
            return Err($crate::error::invalid!($($text)+));
        }
    };
}

pub(crate) use {invalid, require};

/// The error of a check that failed.
pub fn wrong(text: impl Display) -> Error {
    Error::new(ErrorKind::Validation, text.to_string())
}

/// `doing` completes "cannot …", as in `read`.
pub fn io_error(doing: &str, path: &Path, cause: &io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {doing} `{}`: {cause}", path.display()))
}

/// Says where an error arose.
pub trait At<T> {
    /// Puts `place` before the error's text, and keeps its kind.
    fn at(self, place: impl Display) -> Result<T>;
}

impl<T> At<T> for Result<T> {
    fn at(self, place: impl Display) -> Result<T> {
        self.map_err(|error| Error::new(error.kind(), format!("{place}: {error}")))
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
