//! Gives shared memory types of its own.
//!
//! naga uses one type for a struct wherever it is, with the offsets that buffers need. Vulkan
//! allows no offsets in shared memory, so each struct and array there gets a twin that has none.
//! Whole values pass between the two through `OpCopyLogical`, which needs SPIR-V 1.4.

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use spirv::{Op, StorageClass};

use crate::spirv::{
    binary::{BOUND, Instruction, encode, split},
    sections::{Section, Sections},
};

const SHARED: u32 = StorageClass::Workgroup as u32;

pub(crate) fn separate(module: &mut Sections) {
    let globals = mem::take(&mut module[Section::Globals]);
    let globals = Vec::from_iter(split(&globals).flatten());
    let twins = choose_twins(module, &globals);
    let twin_or_same = |id: &u32| twins.get(id).copied().unwrap_or(*id);

    // For each pointer type that has changed, and each value of such a type: the twin that it
    // points to.
    let mut pointees = HashMap::new();
    for it in &globals {
        let declared = match (it.op(), it.operands(0)) {
            (Some(Op::TypePointer), &[id, SHARED, to]) if twins.contains_key(&to) => {
                pointees.insert(id, twins[&to]);
                encode(Op::TypePointer, &[id, SHARED, twins[&to]])
            }
            (Some(op @ (Op::TypeStruct | Op::TypeArray)), all @ [id, ..])
                if twins.contains_key(id) =>
            {
                [it.words(), &encode(op, &Vec::from_iter(all.iter().map(twin_or_same)))].concat()
            }
            _ => it.words().to_vec(),
        };
        module[Section::Globals].extend(declared);
    }
    let names = module.iter(Section::Names).filter_map(|it| {
        let twin = *twins.get(&it.operand(0)?)?;
        Some(encode(it.op()?, &[&[twin], it.operands(1)].concat()))
    });
    let names = Vec::from_iter(names.flatten());
    module[Section::Names].extend(names);

    let code = mem::take(&mut module[Section::Functions]);
    let code = Vec::from_iter(split(&code).flatten());
    for it in globals.iter().chain(&code) {
        use Op::{AccessChain, CopyObject, FunctionParameter, InBoundsAccessChain, Variable};
        if let (
            Some(Variable | AccessChain | InBoundsAccessChain | CopyObject | FunctionParameter),
            &[ty, id, ..],
        ) = (it.op(), it.operands(0))
        {
            pointees.extend(pointees.get(&ty).map(|&twin| (id, twin)));
        }
    }
    for it in code {
        let converted = convert(module, it, &pointees).unwrap_or_else(|| it.words().to_vec());
        module[Section::Functions].extend(converted);
    }
}

/// A new id for each struct and array that is in shared memory, by the id of the original.
fn choose_twins(module: &mut Sections, globals: &[Instruction]) -> HashMap<u32, u32> {
    let (mut reached, mut twins) = (HashSet::new(), HashMap::new());
    // A type is declared after its parts, so one pass backwards reaches them all.
    for it in globals.iter().rev() {
        match (it.op(), it.operands(0)) {
            (Some(Op::TypePointer), &[_, SHARED, to]) => _ = reached.insert(to),
            (Some(Op::TypeStruct | Op::TypeArray), [id, parts @ ..]) if reached.contains(id) => {
                reached.extend(parts);
                twins.insert(*id, new_id(module));
            }
            _ => {}
        }
    }
    twins
}

/// The code for a load or a store of a whole struct or array in shared memory.
fn convert(
    module: &mut Sections,
    it: Instruction,
    pointees: &HashMap<u32, u32>,
) -> Option<Vec<u32>> {
    let pair = match (it.op()?, it.operands(0)) {
        (Op::Load, &[ty, result, pointer, ref rest @ ..]) => {
            let (twin, loaded) = (*pointees.get(&pointer)?, new_id(module));
            [
                encode(Op::Load, &[&[twin, loaded, pointer], rest].concat()),
                encode(Op::CopyLogical, &[ty, result, loaded]),
            ]
        }
        (Op::Store, &[pointer, value, ref rest @ ..]) => {
            let (twin, copy) = (*pointees.get(&pointer)?, new_id(module));
            [
                encode(Op::CopyLogical, &[twin, copy, value]),
                encode(Op::Store, &[&[pointer, copy], rest].concat()),
            ]
        }
        _ => return None,
    };
    Some(pair.concat())
}

fn new_id(module: &mut Sections) -> u32 {
    module.header[BOUND] += 1;
    module.header[BOUND] - 1
}
