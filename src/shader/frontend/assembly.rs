//! What the assemblers share. Assembly is taken word for word, so the version of SPIR-V is only a
//! label in the module's header, which no instruction gives.

use std::collections::HashSet;

use spirv::{Decoration, Op, StorageClass};

use super::{
    CompileOptions, Compiled, DEFAULT_MINOR,
    diagnostics::{self, CompilerOutput},
};
use crate::{
    error::Result,
    shader::source::Source,
    spirv::{
        binary::NEWEST_MINOR,
        sections::{Section, Sections},
    },
};

/// Assembly has no includes.
/// Gives an assembler's output its version.
pub(super) fn finish(
    output: CompilerOutput,
    source: &Source,
    options: &CompileOptions,
) -> Result<Compiled> {
    let mut compiled = diagnostics::interpret(output, source)?;
    let minor = match options.minor.or_else(|| stated_minor(&source.text)) {
        Some(minor) => minor,
        None => inferred_minor(&Sections::new(&compiled.words)?),
    };
    if let Some(version) = compiled.words.get_mut(1) {
        *version = 1 << 16 | minor << 8;
    }
    Ok(compiled)
}

/// The `x` of the `; Version: 1.x` that a disassembler writes among the opening comments.
fn stated_minor(text: &str) -> Option<u32> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut comments = lines.map_while(|line| line.strip_prefix(';'));
    let minor = comments.find_map(|it| it.trim().strip_prefix("Version: 1.")?.parse().ok());
    minor.filter(|&minor| minor <= NEWEST_MINOR)
}

/// The default version, unless the module uses something that SPIR-V 1.4 forbids: a `BufferBlock`,
/// or variables that its entry points use but do not list.
fn inferred_minor(module: &Sections) -> u32 {
    let has_buffer_block = module.iter(Section::Annotations).any(|it| {
        it.op() == Some(Op::Decorate) && it.operand(1) == Some(Decoration::BufferBlock as u32)
    });
    let entry_points = module.iter(Section::Modes).filter(|it| it.op() == Some(Op::EntryPoint));
    let listed: HashSet<u32> = entry_points.flat_map(|it| it.string(2).1).copied().collect();
    let variables: Vec<u32> = (module.iter(Section::Globals))
        .filter(|it| it.op() == Some(Op::Variable))
        .filter(|it| it.operand(2) != Some(StorageClass::Input as u32))
        .filter_map(|it| it.operand(1))
        .collect();
    let lists_none = !variables.iter().any(|id| listed.contains(id));
    let variables: HashSet<u32> = variables.into_iter().collect();
    let uses_any = module.iter(Section::Functions).any(|it| {
        let pointer = match it.op() {
            Some(Op::Load | Op::AccessChain | Op::InBoundsAccessChain) => it.operand(2),
            Some(Op::Store) => it.operand(0),
            _ => None,
        };
        pointer.is_some_and(|id| variables.contains(&id))
    });
    if has_buffer_block || lists_none && uses_any { 3 } else { DEFAULT_MINOR }
}
