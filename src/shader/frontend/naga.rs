//! Compiling WGSL in this process, with naga.

use std::{error::Error as StdError, iter, path::PathBuf};

use naga::{
    Module, ShaderStage, Span,
    back::{PipelineConstants, pipeline_constants::process_overrides, spv},
    valid::{Capabilities, ValidationFlags, Validator},
};

use super::{CompileOptions, Compiled, Frontend};
use crate::{
    error::{Error, Result, SourceLocation, error},
    scalar::Scalar,
    shader::source::{Language, Source, SourceFile},
    spirv::{
        fixup::{debug_info, shared_types},
        sections::Sections,
    },
};

/// naga gives local variables the types of buffers, with their offsets. Later versions of SPIR-V
/// forbid that.
const NEWEST_MINOR: u32 = 4;

pub(super) struct Naga;

impl Frontend for Naga {
    fn identity(&self) -> Result<&'static str> {
        Ok("naga")
    }

    fn read_dependencies(&self, _: Language, main: SourceFile, _: &[PathBuf]) -> Result<Source> {
        Ok(Source::of_one_file(Language::Wgsl, main))
    }

    fn compile(&self, source: &Source, options: &CompileOptions) -> Result<Compiled> {
        let file = &source.files[0];
        let mut module = naga::front::wgsl::parse_str(&file.text).map_err(|cause| {
            let labels = cause.labels().map(|(_, label)| label);
            let details = labels.chain(cause.notes()).filter(|it| !it.is_empty());
            let text = Vec::from_iter(iter::once(cause.message()).chain(details)).join("; ");
            compile_error(file, cause.labels().map(|(span, _)| span), &text)
        })?;
        module.entry_points.retain(|entry| entry.stage == ShaderStage::Compute);
        let mut validator = Validator::new(ValidationFlags::all(), Capabilities::all());
        let info = validator.validate(&module).map_err(|cause| {
            // The spans go from the function inwards.
            let spans = Vec::from_iter(cause.spans().map(|(span, _)| *span));
            compile_error(file, spans.into_iter().rev(), &with_causes(cause.as_inner()))
        })?;

        let unlocated = |cause: &dyn StdError| compile_error(file, [], &with_causes(cause));
        let (values, warnings) = overrides(&module, file, options)?;
        let chosen = options.entry_point.as_deref();
        let chosen = chosen.filter(|name| module.entry_points.iter().any(|it| it.name == *name));
        let chosen = chosen.map(|name| (ShaderStage::Compute, name));
        let (module, info) =
            process_overrides(&module, &info, chosen, &values).map_err(|cause| {
                let advice = "an `override` takes its value from a define (-D NAME=VALUE)";
                compile_error(file, [], &format!("{}; {advice}", with_causes(&cause)))
            })?;
        let minor = options.minor.map_or(NEWEST_MINOR, |it| it.min(NEWEST_MINOR));
        let words = spv::write_vec(&module, &info, &writer_options(file, minor), None);
        let mut module = Sections::new(&words.map_err(|cause| unlocated(&cause))?)?;
        if minor == NEWEST_MINOR {
            shared_types::separate(&mut module);
        }
        if options.debug_info {
            let files = [(file.name.clone(), (&*file.name, &*file.text))];
            debug_info::name_files(&mut module, &files.into());
        } else {
            debug_info::strip(&mut module);
        }
        Ok(Compiled { words: module.words(), warnings })
    }
}

/// WGSL's rules for zeroed variables and for division are kept. Indices are not clamped, as in the
/// other languages, so that the sanitizer can find a bad one.
fn writer_options(file: &SourceFile, minor: u32) -> spv::Options<'_> {
    let language = spv::SourceLanguage::WGSL;
    spv::Options {
        lang_version: (1, minor as u8),
        flags: spv::WriterFlags::DEBUG,
        force_loop_bounding: false,
        debug_info: Some(spv::DebugInfo {
            source_code: &file.text,
            file_name: &file.name,
            language,
        }),
        ..spv::Options::default()
    }
}

/// The values that the defines give to `override`s, and a warning for each define that names none.
fn overrides(
    module: &Module,
    file: &SourceFile,
    options: &CompileOptions,
) -> Result<(PipelineConstants, Vec<String>)> {
    let (mut values, mut warnings) = (PipelineConstants::default(), Vec::new());
    for (name, text) in &options.defines {
        let id = |it: &naga::Override| it.id.map(|id| id.to_string());
        let is_named = |it: &&naga::Override| [&it.name, &id(it)].contains(&&Some(name.clone()));
        let Some(found) = module.overrides.iter().map(|(_, it)| it).find(is_named) else {
            warnings.push(format!("`{}` has no override `{name}`", file.name));
            continue;
        };
        let value = text.parse().map_err(|e: Error| e.context(format!("override `{name}`")))?;
        let value = match value {
            Scalar::Bool(value) => value.into(),
            Scalar::Int(value) => value as f64,
            Scalar::Float(value) => value,
        };
        // One that has an id is known by that alone.
        values.insert(id(found).unwrap_or_else(|| name.clone()), value);
    }
    Ok((values, warnings))
}

fn with_causes(error: &dyn StdError) -> String {
    let chain = iter::successors(Some(error), |&it| it.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}

/// The error is at the first of the spans that is known.
fn compile_error(file: &SourceFile, spans: impl IntoIterator<Item = Span>, text: &str) -> Error {
    let Some(span) = spans.into_iter().find(Span::is_defined) else {
        return error!(Compile, "`{}` does not compile: {text}", file.name);
    };
    let location = SourceLocation::new(&*file.name, span.location(&file.text).line_number);
    error!(Compile, "{location}: error: {text}").at(location)
}
