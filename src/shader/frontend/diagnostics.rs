//! The compiler's log, as errors and warnings that name the user's files.

use super::{Compiled, includes::label};
use crate::{
    error::{Result, SourceLocation, error},
    shader::source::Source,
};

/// What one run of a compiler gave.
pub(super) struct CompilerOutput {
    /// `None` if it failed.
    pub words: Option<Vec<u32>>,
    pub log: String,
}

/// The most errors, and the most warnings, in one report. Later ones mostly follow from the first.
const MAX_MESSAGES: usize = 10;

/// The SPIR-V and the warnings, or else the errors. The warnings then follow the errors, because
/// one of them often names the cause.
pub(super) fn interpret(output: CompilerOutput, source: &Source) -> Result<Compiled> {
    let lines = output.log.lines().map(str::trim).filter(|line| !is_noise(line));
    let messages = lines.map(|line| locate(line, source));
    if let Some(words) = output.words {
        return Ok(Compiled { words, warnings: messages.map(|(_, text)| text).collect() });
    }
    let is_warning = |(_, text): &(_, String)| text.contains(": warning: ");
    let errors: Vec<_> = messages.clone().filter(|it| !is_warning(it)).take(MAX_MESSAGES).collect();
    let warnings: Vec<_> = messages.filter(is_warning).take(MAX_MESSAGES).collect();
    let lines: Vec<_> = errors.iter().chain(&warnings).map(|(_, text)| text.as_str()).collect();
    let text = lines.join("\n");
    Err(match errors.into_iter().find_map(|(location, _)| location) {
        Some(location) => error!(Compile, "{text}").at(location),
        None => error!(Compile, "`{}` does not compile: {text}", source.files[0].name),
    })
}

fn is_noise(line: &str) -> bool {
    line.is_empty() || line.ends_with(" generated.") || line.ends_with("compilation terminated")
}

/// glslang writes `FILE:LINE: …`, and the assembler `LINE: COLUMN: …`.
fn locate(line: &str, source: &Source) -> (Option<SourceLocation>, String) {
    let (file, rest) = (source.files.iter().enumerate())
        .find_map(|(index, file)| {
            Some((file, line.strip_prefix(&label(index))?.strip_prefix(':')?))
        })
        .unwrap_or((&source.files[0], line));
    let Some((number, rest)) = number_first(rest) else {
        return (None, rest.trim_start().to_owned());
    };
    let location = SourceLocation::new(&*file.name, number);
    let text = match number_first(rest) {
        Some((_column, rest)) => format!("{location}: error: {rest}"),
        None => format!("{location}: {}", rest.replace("'#error' : ", "").replace("'' :  ", "")),
    };
    (Some(location), text)
}

fn number_first(text: &str) -> Option<(u32, &str)> {
    let (number, rest) = text.split_once(':')?;
    Some((number.trim().parse().ok()?, rest.trim_start()))
}
