//! Which global variables an entry point uses.

use std::collections::HashSet;

use spirv::Op;

use super::{
    Budget,
    module::{EntryDeclaration, Id, LocalSize, Module, Variable},
};
use crate::error::{Error, Result, ensure};

/// What is known of an entry point before specialisation.
#[derive(Clone)]
pub(crate) struct EntryUsage {
    pub name: String,
    pub(super) local_size: Option<LocalSize>,
    /// Why it cannot run, if the module gives it another entry point's workgroup size.
    pub(super) overridden: Option<Error>,
    /// Its variables, and whether it uses each. Only a module's sole entry point has unused ones.
    pub(super) variables: Vec<(Variable, bool)>,
}

impl EntryUsage {
    pub(super) fn new(module: &Module, entry: &EntryDeclaration, budget: &Budget) -> Result<Self> {
        ensure!(
            module.functions.contains_key(&entry.function),
            InvalidShader,
            "the SPIR-V is cut short: entry point `{}` has no code",
            entry.name
        );
        let reached = reached_variables(module, entry.function, budget)?;
        let listed = |id| entry.interface.as_ref().is_none_or(|listed| listed.contains(id));
        budget.spend(1024 + module.variables.len() * size_of::<(Variable, bool)>())?;
        let variables = (module.variables.iter())
            .map(|variable| (*variable, reached.contains(&variable.id) && listed(&variable.id)))
            .filter(|&(_, used)| used || module.entries.len() == 1)
            .collect();
        let local_size = module.local_sizes.get(&entry.function).copied();
        Ok(Self { name: entry.name.clone(), local_size, overridden: None, variables })
    }
}

fn reached_variables(module: &Module, root: Id, budget: &Budget) -> Result<HashSet<Id>> {
    let (mut pending, mut seen, mut variables) =
        (vec![root], HashSet::from([root]), HashSet::new());
    while let Some(id) = pending.pop() {
        let Some(function) = module.functions.get(&id) else { continue };
        budget.spend(16 * (1 + function.variables.len() + function.calls.len()))?;
        variables.extend(&function.variables);
        pending.extend(function.calls.iter().filter(|&&callee| seen.insert(callee)));
    }
    Ok(variables)
}

/// The operands of an instruction in a function that could name a variable.
///
/// A literal can equal a variable's id, so those of the common instructions are left out. For any
/// other instruction every operand counts: at worst, an unused variable is taken as used.
pub(super) fn possible_pointers(op: Option<Op>, operands: &[u32]) -> &[u32] {
    let Some(op) = op else { return operands };
    let within = |first: Op, last: Op| (first as u32..=last as u32).contains(&(op as u32));
    let range = match op {
        Op::Load | Op::ArrayLength | Op::CooperativeMatrixLoadKHR => 2..3,
        Op::Store | Op::CopyMemory | Op::CopyMemorySized | Op::CooperativeMatrixStoreKHR => 0..2,
        Op::CompositeInsert => 2..3,
        Op::Variable => 3..4,
        Op::ExtInst => 4..operands.len(),
        Op::Line
        | Op::CompositeExtract
        | Op::VectorShuffle
        | Op::Switch
        | Op::BranchConditional
        | Op::LoopMerge
        | Op::SelectionMerge
        | Op::CooperativeMatrixMulAddKHR => 0..0,
        _ if within(Op::SampledImage, Op::ImageQuerySamples) => 0..0,
        _ if within(Op::GroupNonUniformElect, Op::GroupNonUniformQuadSwap) => 0..0,
        _ => 0..operands.len(),
    };
    operands.get(range).unwrap_or_default()
}
