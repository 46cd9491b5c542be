//! Compiling WGSL in this process, with naga.

use std::{error::Error as StdError, iter, path::PathBuf};

use naga::{
    Module, Override, ScalarKind, ShaderStage, Span,
    back::{
        PipelineConstants,
        pipeline_constants::{PipelineConstantError, process_overrides},
        spv,
    },
    valid::{Capabilities, ValidationFlags, Validator},
};

use spirv::Op;

use super::{CompileOptions, Compiled, Frontend};
use crate::{
    error::{Error, Result, SourceLocation, ensure, error, list},
    scalar::{Scalar, ScalarType},
    shader::source::{Language, Source, SourceFile},
    spirv::{
        binary::{Instruction, encode},
        fixup::{debug_info, shared_types},
        sections::{Section, Sections},
    },
};

/// naga gives local variables the types of buffers, with their offsets. Later versions of SPIR-V
/// forbid that.
const NEWEST_MINOR: u32 = 4;

const ENABLE_SUBGROUPS: &str = "enable subgroups;";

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
        let mut module = parse(file)?;
        module.entry_points.retain(|entry| entry.stage == ShaderStage::Compute);
        let mut validator = Validator::new(ValidationFlags::all(), Capabilities::all());
        let info = validator.validate(&module).map_err(|cause| {
            // The spans go from the function inwards.
            let spans = Vec::from_iter(cause.spans().map(|(span, _)| *span));
            compile_error(file, spans.into_iter().rev(), &with_causes(cause.as_inner()))
        })?;

        let unlocated = |cause: &dyn StdError| compile_error(file, [], &with_causes(cause));
        let values = overrides(&module, file, options)?;
        let chosen = options.entry_point.as_deref();
        let chosen = chosen.filter(|name| module.entry_points.iter().any(|it| it.name == *name));
        let chosen = chosen.map(|name| (ShaderStage::Compute, name));
        let (module, info) =
            process_overrides(&module, &info, chosen, &values).map_err(|cause| match cause {
                PipelineConstantError::MissingValue(key) => missing_value(&module, file, &key),
                _ => unlocated(&cause),
            })?;
        let minor = options.minor.map_or(NEWEST_MINOR, |it| it.min(NEWEST_MINOR));
        let words = spv::write_vec(&module, &info, &writer_options(file, minor), None);
        let mut module = Sections::new(&words.map_err(|cause| unlocated(&cause))?)?;
        if minor == NEWEST_MINOR {
            shared_types::separate(&mut module);
        }
        if options.debug_info {
            drop_false_lines(&mut module);
            let files = [(file.name.clone(), (&*file.name, &*file.text))];
            debug_info::name_files(&mut module, &files.into());
        } else {
            debug_info::strip(&mut module);
        }
        Ok(Compiled { words: module.words(), warnings: Vec::new() })
    }
}

pub(in crate::shader) fn parse(file: &SourceFile) -> Result<Module> {
    // naga has the subgroup functions, but refuses the directive that browsers need for them.
    let text = file.text.replace(ENABLE_SUBGROUPS, &" ".repeat(ENABLE_SUBGROUPS.len()));
    naga::front::wgsl::parse_str(&text).map_err(|cause| {
        let labels = cause.labels().map(|(_, label)| label);
        let details = labels.chain(cause.notes()).filter(|it| !it.is_empty());
        let text = Vec::from_iter(iter::once(cause.message()).chain(details)).join("; ");
        compile_error(file, cause.labels().map(|(span, _)| span), &text)
    })
}

/// WGSL's rules for zeroed variables and for division are kept. Indices are not clamped, as in the
/// other languages, so that the sanitizer can find a bad one.
fn writer_options(file: &SourceFile, minor: u32) -> spv::Options<'_> {
    let language = spv::SourceLanguage::WGSL;
    spv::Options {
        lang_version: (1, minor as u8),
        flags: spv::WriterFlags::DEBUG,
        force_loop_bounding: false,
        // That is a feature for the graphics stages.
        use_storage_input_output_16: false,
        debug_info: Some(spv::DebugInfo {
            source_code: &file.text,
            file_name: &file.name,
            language,
        }),
        ..spv::Options::default()
    }
}

/// naga puts the code that it adds itself at the very start of the file.
fn drop_false_lines(module: &mut Sections) {
    let mend = |it: Instruction| match (it.op(), it.operands(0)) {
        (Some(Op::Line), [_, 1, 1]) => encode(Op::NoLine, &[]),
        _ => it.words().to_vec(),
    };
    module[Section::Functions] = module.iter(Section::Functions).flat_map(mend).collect();
}

/// The values that the defines give to `override`s.
fn overrides(
    module: &Module,
    file: &SourceFile,
    options: &CompileOptions,
) -> Result<PipelineConstants> {
    let all = || module.overrides.iter().map(|(_, it)| it);
    let id = |it: &Override| it.id.map(|id| id.to_string());
    let mut values = PipelineConstants::default();
    for (name, text) in &options.defines {
        let is_named = |it: &&Override| [&it.name, &id(it)].contains(&&Some(name.clone()));
        let found = all().find(is_named).ok_or_else(|| {
            let known = list(all().filter_map(|it| Some(format!("`{}`", it.name.as_ref()?))));
            error!(InvalidArgument, "`{}` has no override `{name}`; it has {known}", file.name)
        })?;
        let ty = match module.types[found.ty].inner.scalar_kind() {
            Some(ScalarKind::Bool) => ScalarType::Bool,
            Some(ScalarKind::Sint) => ScalarType::I32,
            Some(ScalarKind::Uint) => ScalarType::U32,
            _ => ScalarType::F64,
        };
        let bits = text.parse::<Scalar>().and_then(|value| value.to_bits(ty));
        let value =
            match Scalar::from_bits(bits.map_err(|e| e.context(format!("override `{name}`")))?, ty)
            {
                Scalar::Bool(value) => value.into(),
                Scalar::Int(value) => value as f64,
                Scalar::Float(value) => value,
            };
        // One that has an id is known by that alone.
        let earlier = values.insert(id(found).unwrap_or_else(|| name.clone()), value);
        ensure!(
            earlier.is_none_or(|earlier| earlier == value),
            InvalidArgument,
            "override `{name}` is given one value by its name, and another by its id"
        );
    }
    Ok(values)
}

/// `key` is the override's id if it has one, and otherwise its name.
fn missing_value(module: &Module, file: &SourceFile, key: &str) -> Error {
    let has_key = |it: &Override| match it.id {
        Some(id) => id.to_string() == key,
        None => it.name.as_deref() == Some(key),
    };
    let found = module.overrides.iter().find(|(_, it)| has_key(it));
    let name = found.and_then(|(_, it)| it.name.as_deref()).unwrap_or(key);
    // The tool and Python replace the last words with their own.
    let text = format!("override `{name}` has no default; set it with `Compiler::define`");
    compile_error(file, found.map(|(handle, _)| module.overrides.get_span(handle)), &text)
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
