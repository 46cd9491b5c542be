//! Restores the unused parts of an optimised module's interface.
//!
//! The optimiser drops the bindings, push constants and specialisation constants that the code
//! does not use, so a caller who sets one would fail only in optimised builds. It never renumbers
//! what it keeps, so the dropped declarations can be copied over from the unoptimised module. The
//! result is ordinary SPIR-V.

use std::collections::{HashMap, HashSet};

use spirv::{Op, StorageClass};

use crate::spirv::{
    binary::{BOUND, Instruction},
    sections::{Section, Sections, is_type, references, result_id},
};

/// `plain` is the module that `optimized` was made from.
pub(crate) fn restore(mut optimized: Sections, plain: &Sections) -> Sections {
    let missing = missing_declarations(&optimized, plain);
    if missing.is_empty() {
        return optimized;
    }
    let copied = copy_declarations(&mut optimized, plain, &missing);
    for section in [Section::Names, Section::Annotations] {
        let is_copied = |i: &Instruction| i.operand(0).is_some_and(|id| copied.contains(&id));
        optimized[section].extend(plain.iter(section).filter(is_copied).flat_map(|i| i.words()));
    }
    // The optimiser also drops the capabilities that only those declarations needed.
    for section in [Section::Capabilities, Section::Extensions] {
        let is_new = |i: &Instruction| optimized.iter(section).all(|o| o.words() != i.words());
        let new: Vec<&u32> = plain.iter(section).filter(is_new).flat_map(|i| i.words()).collect();
        optimized[section].extend(new);
    }
    optimized.header[BOUND] = optimized.header[BOUND].max(plain.header[BOUND]);
    optimized
}

/// The dropped parts of the interface, and the dropped types and constants that they rest on.
fn missing_declarations(optimized: &Sections, plain: &Sections) -> HashSet<u32> {
    let kept: HashSet<u32> = optimized.iter(Section::Globals).filter_map(result_id).collect();
    let declared: HashMap<u32, Instruction> =
        plain.iter(Section::Globals).filter_map(|i| Some((result_id(i)?, i))).collect();
    let mut pending: Vec<u32> =
        declared.iter().filter(|&(_, &i)| is_interface(i)).map(|(&id, _)| id).collect();
    let mut missing = HashSet::new();
    while let Some(id) = pending.pop() {
        if let Some(&declaration) = declared.get(&id).filter(|_| !kept.contains(&id))
            && missing.insert(id)
        {
            pending.extend(references(declaration).map(|word| declaration.words()[word]));
        }
    }
    missing
}

/// Appends the missing declarations, and returns the ids of those that were really added: the
/// optimiser may have declared a simple type anew, and SPIR-V allows each only once.
fn copy_declarations(
    optimized: &mut Sections,
    plain: &Sections,
    missing: &HashSet<u32>,
) -> HashSet<u32> {
    let shape = |words: &[u32]| [&words[..1], &words[2..]].concat();
    let existing: HashMap<Vec<u32>, u32> = (optimized.iter(Section::Globals))
        .filter(|&i| is_unique_type(i))
        .filter_map(|i| result_id(i).map(|id| (shape(i.words()), id)))
        .collect();
    let (mut replaced, mut copied) = (HashMap::new(), HashSet::new());
    for declaration in plain.iter(Section::Globals) {
        let Some(id) = result_id(declaration).filter(|id| missing.contains(id)) else { continue };
        let mut words = declaration.words().to_vec();
        for word in references(declaration) {
            words[word] = replaced.get(&words[word]).copied().unwrap_or(words[word]);
        }
        if let Some(&twin) = existing.get(&shape(&words)) {
            replaced.insert(id, twin);
        } else {
            optimized[Section::Globals].extend(words);
            copied.insert(id);
        }
    }
    copied
}

fn is_interface(instruction: Instruction) -> bool {
    use StorageClass::*;
    match instruction.op() {
        Some(Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse) => true,
        Some(Op::Variable) => matches!(
            instruction.operand(2).and_then(StorageClass::from_u32),
            Some(Uniform | UniformConstant | StorageBuffer | PushConstant)
        ),
        _ => false,
    }
}

fn is_unique_type(instruction: Instruction) -> bool {
    use Op::*;
    instruction.op().is_some_and(|op| {
        is_type(op)
            && !matches!(
                op,
                TypeArray | TypeRuntimeArray | TypeStruct | TypePointer | TypeForwardPointer
            )
    })
}
