//! The `//!` lines by which a source file says how it is built.

use crate::{
    error::{Result, SourceLocation, error},
    shader::{frontend::CompileOptions, source::SourceFile},
    spirv::binary::NEWEST_MINOR,
};

const MAX_VARIANTS: usize = 4096;

/// A name, and its macros with their values.
type Variant = (String, Vec<(String, String)>);

/// The name and options of each shader to build from the file: just `stem`, unless it has
/// `variant` lines.
pub(super) fn read(
    file: &SourceFile,
    stem: &str,
    base: &CompileOptions,
) -> Result<Vec<(String, CompileOptions)>> {
    let (mut options, mut variants) = (base.clone(), Vec::new());
    for (index, line) in file.text.lines().enumerate() {
        let Some(directive) = line.trim().strip_prefix("//!") else { continue };
        apply(directive.trim(), &mut options, &mut variants).map_err(|problem| {
            let location = SourceLocation::new(&*file.name, index as u32 + 1);
            error!(Compile, "{location}: {problem}").at(location)
        })?;
    }
    if variants.is_empty() {
        variants.push((stem.to_owned(), Vec::new()));
    }
    let with_options = |(name, defines): Variant| {
        let mut options = options.clone();
        options.defines.extend(defines);
        (name, options)
    };
    Ok(variants.into_iter().map(with_options).collect())
}

fn apply(
    line: &str,
    options: &mut CompileOptions,
    variants: &mut Vec<Variant>,
) -> Result<(), String> {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    match (word, rest.trim()) {
        ("variant", pattern) => variants.extend(expand(pattern, MAX_VARIANTS - variants.len())?),
        ("optimize", "on") => options.optimize = true,
        ("optimize", "off") => options.optimize = false,
        ("debug", "on") => options.debug_info = true,
        ("debug", "off") => options.debug_info = false,
        ("target", version) => {
            let minor = (0..=NEWEST_MINOR).find(|minor| version == format!("1.{minor}"));
            options.minor = Some(minor.ok_or("the target is a SPIR-V version from 1.0 to 1.6")?);
        }
        _ => {
            return Err(format!(
                "`//! {line}` is not `variant NAME MACRO=VALUE…`, `target 1.x`, `optimize on|off` \
                 or `debug on|off`"
            ));
        }
    }
    Ok(())
}

/// Multiplies out `{a: X=1 | b: X=2}_{c | d: Y} Z=3`.
fn expand(mut pattern: &str, most: usize) -> Result<Vec<Variant>, String> {
    let mut variants = vec![Variant::default()];
    while pattern.starts_with(|c: char| !c.is_whitespace()) {
        let choices;
        (choices, pattern) = match pattern.strip_prefix('{') {
            Some(rest) => rest.split_once('}').ok_or("a `{` is not closed")?,
            None => pattern.split_at(pattern.find([' ', '\t', '{']).unwrap_or(pattern.len())),
        };
        if variants.len() * choices.split('|').count() > most {
            return Err(format!("a file may have at most {MAX_VARIANTS} variants"));
        }
        let extend = |(name, macros): &Variant, choice: &str| {
            let (part, more) = choice.split_once(':').unwrap_or((choice, ""));
            (format!("{name}{}", part.trim()), [macros.clone(), defines(more)].concat())
        };
        let product = variants.iter().flat_map(|v| choices.split('|').map(|c| extend(v, c)));
        variants = product.collect();
    }
    for (name, macros) in &mut variants {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            return Err(format!("`{name}` is not a name of letters, digits, `_` and `-`"));
        }
        macros.splice(..0, defines(pattern));
    }
    Ok(variants)
}

/// A macro without a value is 1.
fn defines(text: &str) -> Vec<(String, String)> {
    let pairs = text.split_whitespace().map(|word| word.split_once('=').unwrap_or((word, "1")));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
