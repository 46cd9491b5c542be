//! Finds the values that may be undefined, so that only those need [marks](super::marks).
//!
//! The analysis ignores the order of instructions. It needs only to be safe and to rule out the
//! common cases, such as the counters of loops.

use std::collections::{HashMap, HashSet};

use spirv::{Op, StorageClass};

use super::{
    Id,
    access::Access,
    arithmetic::may_give_undefined,
    flow::Flow,
    grammar,
    module::Module,
    subgroups::is_lane_exchange,
    survey::{Survey, is_in_common_memory},
};
use crate::spirv::{
    binary::Instruction,
    instrument::sanitizer::{SanitizerMode, SanitizerModes},
    sections::Section,
};

/// The values, the local variables, and the functions whose results, may be undefined.
pub(super) fn find<'a>(
    module: &Module,
    functions: impl Iterator<Item = &'a [Instruction<'a>]>,
    survey: &Survey,
    modes: SanitizerModes,
) -> HashSet<Id> {
    let mut graph = Graph { module, survey, modes, sources: Vec::new(), edges: HashMap::new() };
    let checks_init = modes.contains(SanitizerMode::Init);
    if checks_init {
        let undefined =
            module.editor.sections.iter(Section::Globals).filter(|it| it.op() == Some(Op::Undef));
        graph.sources.extend(undefined.filter_map(grammar::result));
        let unset = module
            .globals
            .iter()
            .filter(|(_, it)| it.class == StorageClass::Private && !it.has_initializer);
        graph.sources.extend(unset.map(|(id, _)| id));
    }
    for function in functions {
        let id =
            function.iter().find(|it| it.op() == Some(Op::Function)).and_then(|it| it.operand(1));
        function.iter().for_each(|&instruction| graph.add(instruction, id.unwrap_or(0)));
        if checks_init {
            graph.sources.extend(unset_variables(module, function));
        }
    }
    let (mut tainted, mut pending) = (HashSet::new(), graph.sources);
    while let Some(id) = pending.pop() {
        if tainted.insert(id) {
            pending.extend(graph.edges.remove(&id).unwrap_or_default());
        }
    }
    tainted
}

struct Graph<'a> {
    module: &'a Module,
    survey: &'a Survey<'a>,
    modes: SanitizerModes,
    sources: Vec<Id>,
    /// Where each id's taint goes.
    edges: HashMap<Id, Vec<Id>>,
}

impl Graph<'_> {
    fn connect(&mut self, from: Id, to: Id) {
        self.edges.entry(from).or_default().push(to);
    }

    fn add(&mut self, instruction: Instruction, function: Id) {
        let (Some(op), result) = (instruction.op(), grammar::result(instruction)) else { return };
        let root = |pointer| self.survey.pointers.root(pointer);
        let mode = match op {
            Op::Undef => Some(SanitizerMode::Init),
            _ if is_lane_exchange(op) => Some(SanitizerMode::Sync),
            _ => may_give_undefined(self.module, instruction).then_some(SanitizerMode::Math),
        };
        self.sources.extend(result.filter(|_| mode.is_some_and(|mode| self.modes.contains(mode))));

        match (Access::of(self.module, instruction), result) {
            (Some(access), _) if is_in_common_memory(self.module, access.pointer) => {
                self.sources.extend(result.filter(|_| self.modes.contains(SanitizerMode::Init)));
            }
            (Some(Access { pointer, stored: Some(value), .. }), _) => {
                self.connect(value, root(pointer))
            }
            (Some(access), Some(result)) => self.connect(root(access.pointer), result),
            (_, Some(result)) if op == Op::FunctionCall => {
                instruction.operand(2).into_iter().for_each(|callee| self.connect(callee, result));
                for (parameter, argument) in self.survey.pointers.arguments(instruction) {
                    if is_local(self.module, argument) {
                        self.connect(root(argument), parameter);
                        self.connect(parameter, root(argument));
                    } else {
                        self.connect(argument, parameter);
                    }
                }
            }
            (_, Some(result)) => {
                grammar::inputs(instruction).for_each(|input| self.connect(input, result))
            }
            _ if op == Op::ReturnValue => {
                grammar::inputs(instruction).for_each(|value| self.connect(value, function))
            }
            _ => {}
        }
    }
}

/// Whether the value points into an invocation's own memory.
pub(super) fn is_local(module: &Module, value: Id) -> bool {
    matches!(module.pointee(value), Some((StorageClass::Function | StorageClass::Private, _)))
}

/// A function's variables, less those that are surely set as a whole before any other use.
fn unset_variables(module: &Module, function: &[Instruction]) -> HashSet<Id> {
    let flow = Flow::new(module, function);
    // The block of each variable's first use, once it has had one.
    let mut first_uses: HashMap<Id, Option<Id>> = HashMap::new();
    let (mut unset, mut block) = (HashSet::new(), 0);
    for &instruction in function.iter().filter(|&&it| !module.is_non_semantic(it)) {
        match (instruction.op(), instruction.operands(0)) {
            (Some(Op::Label), &[label]) => block = label,
            (Some(Op::Variable), &[_, id, _]) => _ = first_uses.insert(id, None),
            (op, _) => {
                for input in grammar::inputs(instruction) {
                    let is_set = match first_uses.get_mut(&input) {
                        Some(Some(first)) => flow.dominates(*first, block),
                        Some(first) => first.replace(block).is_none() && op == Some(Op::Store),
                        None => true,
                    };
                    unset.extend((!is_set).then_some(input));
                }
            }
        }
    }
    unset
}
