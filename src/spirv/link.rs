//! Makes a kernel out of the functions of a module, with no compiler.
//!
//! One function gets a new body, which is a straight line of calls with constants and earlier
//! results as their arguments. Then all that the entry point no longer reaches is dropped, with the
//! capabilities that only it needed. The modules are vkrun's own, so they are taken to be valid.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use spirv::{Capability, Op};

use super::{
    binary::{BOUND, Instruction, encode},
    sections::{Section, Sections, references, result_id},
};
use crate::error::{Result, error};

pub(crate) type Id = u32;

/// The capabilities that are needed only as long as a type of this kind and width is.
const OPTIONAL: [(Capability, Op, u32); 4] = [
    (Capability::StorageBuffer8BitAccess, Op::TypeInt, 8),
    (Capability::StorageBuffer16BitAccess, Op::TypeInt, 16),
    (Capability::Int64, Op::TypeInt, 64),
    (Capability::Float64, Op::TypeFloat, 64),
];

struct Function {
    result_type: Id,
    /// Its words in the section of functions.
    words: Range<usize>,
}

/// A module, indexed for linking.
pub(crate) struct Library {
    module: Sections,
    names: HashMap<String, Id>,
    /// In the module's order.
    functions: Vec<(Id, Function)>,
    /// The ids that each declaration and function mentions.
    mentions: HashMap<Id, Vec<Id>>,
}

impl Library {
    pub fn new(words: &[u32]) -> Result<Self> {
        let module = Sections::new(words)?;
        let mut mentions: HashMap<Id, Vec<Id>> = HashMap::new();
        for declaration in module.iter(Section::Globals) {
            let mentioned = references(declaration).map(|word| declaration.words()[word]);
            mentions.extend(result_id(declaration).map(|id| (id, mentioned.collect())));
        }
        let (mut functions, mut at) = (Vec::new(), 0);
        for instruction in module.iter(Section::Functions) {
            if instruction.op() == Some(Op::Function) {
                let [result_type, id] = instruction.take()?;
                functions.push((id, Function { result_type, words: at..at }));
            }
            at += instruction.words().len();
            if let Some((id, function)) = functions.last_mut() {
                function.words.end = at;
                mentions.entry(*id).or_default().extend(ids_in(instruction));
            }
        }
        // glslang appends the types of the parameters to a function's name.
        let names = module.iter(Section::Names).filter_map(|name| {
            Some((name.string(1).0.split_once('(')?.0.to_owned(), name.operand(0)?))
        });
        Ok(Self { names: names.collect(), module, functions, mentions })
    }

    fn function(&self, name: &str) -> Result<(Id, &Function)> {
        let id = self.names.get(name);
        let found = self.functions.iter().find(|(other, _)| Some(other) == id);
        let (id, function) = found
            .ok_or_else(|| error!(InvalidShader, "the module has no function `{name}` to call"))?;
        Ok((*id, function))
    }

    /// Starts a new body for the function `name`, which takes one `uint` and returns nothing.
    pub fn rewrite(&self, name: &str) -> Result<Body<'_>> {
        let (id, function) = self.function(name)?;
        let old = &self.module[Section::Functions][function.words.clone()];
        let head: Vec<_> = super::binary::split(old).take(3).collect::<Result<_>>()?;
        let parameter = head.get(1).filter(|it| it.op() == Some(Op::FunctionParameter));
        let [word_type, parameter] = parameter
            .ok_or_else(|| error!(InvalidShader, "the function `{name}` has no parameter"))?
            .take()?;
        Ok(Body {
            library: self,
            id,
            word_type,
            parameter,
            code: head.into_iter().flat_map(Instruction::words).copied().collect(),
            constants: Vec::new(),
            bound: self.module.header[BOUND],
        })
    }
}

/// The operands of an instruction in a function that are ids, and not literals.
fn ids_in(instruction: Instruction) -> impl Iterator<Item = Id> {
    let literals = match instruction.op() {
        Some(Op::Function | Op::Variable) => 2..3,
        Some(Op::ExtInst) => 3..4,
        Some(Op::SelectionMerge) => 1..usize::MAX,
        Some(Op::LoopMerge | Op::Store) => 2..usize::MAX,
        Some(Op::CompositeExtract | Op::Load) => 3..usize::MAX,
        Some(Op::CompositeInsert | Op::VectorShuffle) => 4..usize::MAX,
        // Its labels are mentioned again where they stand.
        Some(Op::Switch) => 2..usize::MAX,
        _ => 0..0,
    };
    let operands = instruction.operands(0).iter().enumerate();
    operands.filter(move |(index, _)| !literals.contains(index)).map(|(_, &id)| id)
}

/// A function that is being written.
pub(crate) struct Body<'a> {
    library: &'a Library,
    id: Id,
    word_type: Id,
    pub parameter: Id,
    code: Vec<u32>,
    /// Each value with its id.
    constants: Vec<(u32, Id)>,
    bound: Id,
}

impl Body<'_> {
    fn new_id(&mut self) -> Id {
        self.bound += 1;
        self.bound - 1
    }

    /// A `uint` constant.
    pub fn constant(&mut self, value: u32) -> Id {
        let known = self.constants.iter().find(|&&(other, _)| other == value).map(|&(_, id)| id);
        known.unwrap_or_else(|| {
            let id = self.new_id();
            self.constants.push((value, id));
            id
        })
    }

    /// Calls a function whose parameters are all passed by value, and returns its result.
    pub fn call(&mut self, name: &str, arguments: &[Id]) -> Result<Id> {
        let (callee, function) = self.library.function(name)?;
        let result = self.new_id();
        let operands = [&[function.result_type, result, callee], arguments].concat();
        self.code.extend(encode(Op::FunctionCall, &operands));
        Ok(result)
    }

    /// The whole module.
    pub fn link(mut self) -> Vec<u32> {
        self.code.extend([encode(Op::Return, &[]), encode(Op::FunctionEnd, &[])].concat());
        let live = self.live_ids();
        let is_live = |id: Option<Id>| id.is_some_and(|id| live.contains(&id));

        let mut module = self.library.module.clone();
        module.header[BOUND] = self.bound;
        module.retain(Section::Names, |it| is_live(it.operand(0)));
        module.retain(Section::Annotations, |it| is_live(it.operand(0)));
        module.retain(Section::Globals, |it| is_live(result_id(it)));
        for &(value, id) in &self.constants {
            module[Section::Globals].extend(encode(Op::Constant, &[self.word_type, id, value]));
        }
        let old = &self.library.module[Section::Functions];
        module[Section::Functions] = (self.library.functions.iter())
            .filter(|(id, _)| live.contains(id))
            .flat_map(|(id, it)| if *id == self.id { &self.code } else { &old[it.words.clone()] })
            .copied()
            .collect();
        trim_interface(&mut module, &live);
        trim_capabilities(&mut module);
        module.words()
    }

    /// What the entry point reaches. Specialisation constants stay, so that any of them can be set.
    fn live_ids(&self) -> HashSet<Id> {
        let Library { module, mentions, .. } = self.library;
        let is_root = |it: &Instruction| {
            use Op::*;
            matches!(
                it.op(),
                Some(
                    EntryPoint
                        | SpecConstant
                        | SpecConstantTrue
                        | SpecConstantFalse
                        | SpecConstantComposite
                )
            )
        };
        let roots = module.iter(Section::Modes).chain(module.iter(Section::Globals));
        let mut pending: Vec<Id> = roots.filter(is_root).filter_map(|it| it.operand(1)).collect();
        let mut live = HashSet::new();
        while let Some(id) = pending.pop() {
            match live.insert(id) {
                true if id == self.id => {
                    pending.extend(super::binary::split(&self.code).flatten().flat_map(ids_in))
                }
                true => pending.extend(mentions.get(&id).into_iter().flatten()),
                false => {}
            }
        }
        live
    }
}

/// Removes the dropped variables from those that the entry point lists.
fn trim_interface(module: &mut Sections, live: &HashSet<Id>) {
    let trim = |it: Instruction| {
        if it.op() != Some(Op::EntryPoint) {
            return it.words().to_vec();
        }
        let (all, listed) = (it.operands(0), it.string(2).1);
        let kept = listed.iter().filter(|id| live.contains(id));
        let operands: Vec<_> =
            all[..all.len() - listed.len()].iter().chain(kept).copied().collect();
        encode(Op::EntryPoint, &operands)
    };
    module[Section::Modes] = module.iter(Section::Modes).flat_map(trim).collect();
}

fn trim_capabilities(module: &mut Sections) {
    for (capability, op, width) in OPTIONAL {
        let is_type = |it: Instruction| it.op() == Some(op) && it.operand(1) == Some(width);
        if !module.iter(Section::Globals).any(is_type) {
            module.retain(Section::Capabilities, |it| it.operand(0) != Some(capability as u32));
        }
    }
}
