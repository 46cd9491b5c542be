//! The compiler's log, as errors and warnings that name the user's files.

use super::{Output, Source, includes::label};
use crate::error::{Result, SourceLocation, error};

/// Later errors mostly follow from the first ones.
const MAX_ERRORS: usize = 10;

/// The SPIR-V and the warnings, or the errors.
pub(super) fn interpret(output: Output, source: &Source) -> Result<(Vec<u32>, Vec<String>)> {
    let lines = output.log.lines().map(str::trim).filter(|line| !is_noise(line));
    let messages = lines.map(|line| locate(line, source));
    if let Some(words) = output.words {
        return Ok((words, messages.map(|(_, text)| text).collect()));
    }
    let errors: Vec<_> =
        messages.filter(|(_, text)| !text.contains(": warning: ")).take(MAX_ERRORS).collect();
    let text = errors.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join("\n");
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
