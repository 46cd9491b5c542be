//! Fits a built-in shader to a device that has fewer bindings than it declares.

use spirv::{Decoration, Op};

use crate::{
    error::Result,
    spirv::{
        binary::{Instruction, encode},
        sections::{Section, Sections},
    },
};

/// The module with each binding above `last` moved to it, as another view of what is bound there.
pub(crate) fn cap(words: &[u32], last: u32) -> Result<Vec<u32>> {
    const BINDING: u32 = Decoration::Binding as u32;
    let mut module = Sections::new(words)?;
    let capped = |it: Instruction| match (it.op(), it.operands(0)) {
        (Some(Op::Decorate), &[target, BINDING, binding]) => {
            encode(Op::Decorate, &[target, BINDING, binding.min(last)])
        }
        _ => it.words().to_vec(),
    };
    module[Section::Annotations] = module.iter(Section::Annotations).flat_map(capped).collect();
    Ok(module.words())
}
