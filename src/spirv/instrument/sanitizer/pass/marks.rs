//! Follows undefined values from where they arise to where they matter.
//!
//! Correct shaders handle undefined values all the time. They copy a struct that is set in part, or
//! shuffle from a lane that does not exist and drop the result. So such a value is reported only
//! once it is stored, indexes an array or decides a branch.
//!
//! Until then it has a *mark*: a second value of the same shape, with a `uint` for each scalar.
//!
//! | Mark | The scalar |
//! | --- | --- |
//! | 0 | is defined |
//! | [`UNSET`] | is from a variable that was never set, and has only been moved about since |
//! | A record plus 1, and perhaps [`STRONG`] | depends on the undefined value that the record is about |
//!
//! The first computation with an `UNSET` scalar *resolves* its mark to a record for that line.

use std::collections::HashMap;

use spirv::Op;

use super::{Id, Pass, access::is_atomic, grammar, layout::Layout, module::Type};
use crate::spirv::{
    binary::Instruction,
    instrument::sanitizer::{Check, Path, SanitizerMode},
};

pub(super) const UNSET: u32 = u32::MAX;
/// Without this bit, a branch on the value is no finding.
pub(super) const STRONG: u32 = 1 << 30;
/// Larger values get no marks, since those double a variable's size.
pub(super) const MOST_SCALARS: u32 = 4096;

#[derive(Clone)]
pub(super) struct Mark {
    pub id: Id,
    /// If it may hold [`UNSET`], the variable that the value is from. The name may be empty.
    pub unset_in: Option<String>,
}

impl Mark {
    pub(super) fn resolved(id: Id) -> Self {
        Self { id, unset_in: None }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Use {
    Value,
    Branch,
}

#[derive(Default)]
pub(super) struct Marks {
    of_values: HashMap<Id, Mark>,
    types: HashMap<Id, Option<Id>>,
}

impl Pass<'_> {
    /// The type of the marks for a type, if it can have any.
    pub(super) fn mark_type(&mut self, ty: Id) -> Option<Id> {
        if let Some(&known) = self.marks.types.get(&ty) {
            return known;
        }
        let count = Layout::packed(ty).scalar_count(&self.module);
        let declared = count
            .filter(|count| (1..=MOST_SCALARS).contains(count))
            .and_then(|_| self.declare_mark_type(ty));
        self.marks.types.insert(ty, declared);
        declared
    }

    fn declare_mark_type(&mut self, ty: Id) -> Option<Id> {
        let uint = self.module.uint_type();
        let (element, len) = match self.module.ty(ty) {
            Type::Vector { len, .. } => return Some(self.module.vector_type(uint, len)),
            Type::Struct(members) => {
                let members: Vec<Id> =
                    members.iter().map(|&it| self.mark_type(it)).collect::<Option<_>>()?;
                return Some(self.module.declare_type(Op::TypeStruct, &members));
            }
            Type::Matrix { column, len } => (column, len),
            Type::Array { element, len } => (element, self.module.constant(len?)?),
            _ => return Some(uint),
        };
        let operands = [self.mark_type(element)?, self.module.uint(len)];
        Some(self.module.declare_type(Op::TypeArray, &operands))
    }

    /// The marks of the type `ty` that are all [`UNSET`].
    pub(super) fn all_unset(&mut self, ty: Id) -> Id {
        let parts = Layout::packed(ty).children(&self.module);
        if parts.is_empty() {
            return self.module.uint(UNSET);
        }
        let parts = Vec::from_iter(parts.into_iter().map(|(_, part)| self.all_unset(part.ty)));
        self.module.declare_constant(Op::ConstantComposite, ty, &parts)
    }

    pub(super) fn set_mark(&mut self, value: Id, mark: Mark) {
        self.marks.of_values.insert(value, mark);
    }

    /// A mark that has been moved out of the variable `name`.
    pub(super) fn moved_mark(&self, id: Id, name: &str) -> Mark {
        Mark { id, unset_in: self.checks(SanitizerMode::Init).then(|| name.to_owned()) }
    }

    /// `None` if the value is known to be defined.
    pub(super) fn mark_of(&mut self, value: Id) -> Option<Mark> {
        if self.module.is_undefined(value) && self.tainted.contains(&value) {
            let ty = self.mark_type(self.module.type_of(value))?;
            let id = self.all_unset(ty);
            return Some(self.moved_mark(id, ""));
        }
        self.marks.of_values.get(&value).cloned()
    }

    /// The value's mark, or the mark that says that it is defined.
    pub(super) fn mark_or_none(&mut self, value: Id) -> Option<Id> {
        let ty = self.mark_type(self.module.type_of(value))?;
        Some(self.mark_of(value).map_or_else(|| self.module.null(ty), |mark| mark.id))
    }

    /// The mark for a scalar that is undefined if the condition holds, with two details.
    pub(super) fn mark_if(&mut self, is_undefined: Id, record: u32, [a, b]: [Id; 2]) -> Id {
        let mark = self.module.uint((record + 1) | STRONG);
        self.call("mark_if", &[is_undefined, mark, a, b])
    }

    /// Adds to the mark that a scalar or a vector has from its operands.
    pub(super) fn add_mark(&mut self, value: Id, mark: Id) {
        let earlier = self.mark_of(value).map(|it| self.resolve(it.id, it.unset_in));
        let id = earlier.map_or(mark, |earlier| self.module.max(earlier, mark));
        self.set_mark(value, Mark::resolved(id));
    }

    /// For the marks of a scalar or a vector.
    fn resolve(&mut self, mark: Id, unset_in: Option<String>) -> Id {
        let Some(variable) = unset_in else { return mark };
        let record = self.record(Check::UnsetVariable, Path { variable, ..Path::default() });
        let ty = self.module.type_of(mark);
        let [unset, resolved] =
            [UNSET, (record + 1) | STRONG].map(|it| self.module.splat_constant(ty, it.into()));
        let is_unset = self.module.compare(Op::IEqual, mark, unset);
        self.module.select(is_unset, resolved, mark)
    }

    /// The largest of the marks.
    fn collapse(&mut self, marks: Id) -> Id {
        let parts = Layout::packed(self.module.type_of(marks)).children(&self.module);
        let mut largest = None;
        for ((_, part), index) in parts.into_iter().zip(0..) {
            let part = self.module.op(Op::CompositeExtract, part.ty, &[marks, index]);
            let part = self.collapse(part);
            largest = Some(largest.map_or(part, |largest| self.module.max(largest, part)));
        }
        largest.unwrap_or(marks)
    }

    /// The marks of the type `ty` that all equal `mark`.
    fn spread(&mut self, mark: Id, ty: Id) -> Id {
        let parts = Layout::packed(ty).children(&self.module);
        if parts.is_empty() {
            return mark;
        }
        let parts = Vec::from_iter(parts.into_iter().map(|(_, part)| self.spread(mark, part.ty)));
        self.module.op(Op::CompositeConstruct, ty, &parts)
    }

    /// Reports the value here if any of it is undefined.
    pub(super) fn use_value(&mut self, value: Id, how: Use) {
        if let Some(Mark { id, unset_in }) = self.mark_of(value) {
            let largest = self.collapse(id);
            let mark = self.resolve(largest, unset_in);
            self.use_mark(mark, how);
        }
    }

    pub(super) fn use_mark(&mut self, mark: Id, how: Use) {
        let least_reported = self.module.uint(if matches!(how, Use::Branch) { STRONG } else { 1 });
        self.call("use_mark", &[mark, least_reported]);
    }

    pub(super) fn use_inputs(&mut self, instruction: Instruction) {
        grammar::inputs(instruction).for_each(|input| self.use_value(input, Use::Value));
    }

    /// Adds the `OpPhi` for another's marks, if it needs one, and returns where that starts.
    pub(super) fn begin_marks_phi(&mut self, phi: Instruction) -> Option<usize> {
        let value = grammar::result(phi).filter(|value| self.tainted.contains(value))?;
        let (ty, start) = (self.mark_type(self.module.type_of(value))?, self.code_len());
        let id = self.module.op(Op::Phi, ty, phi.operands(2));
        self.set_mark(
            value,
            self.moved_mark(id, self.module.name(value, None).unwrap_or_default()),
        );
        Some(start)
    }

    /// Gives an instruction's result the marks that follow from those of its operands.
    pub(super) fn propagate_marks(&mut self, op: Op, instruction: Instruction) {
        let inputs = Vec::from_iter(grammar::inputs(instruction));
        let marks = Vec::from_iter(inputs.iter().map(|&input| self.mark_of(input)));
        if marks.iter().all(Option::is_none) {
            return;
        }
        let result = grammar::result(instruction).filter(|_| !has_effect(op));
        let Some((result, ty)) =
            result.and_then(|it| Some((it, self.mark_type(self.module.type_of(it))?)))
        else {
            return self.use_inputs(instruction);
        };
        let mark = match op {
            Op::CopyObject | Op::CopyLogical => marks[0].clone(),
            Op::CompositeExtract
            | Op::CompositeInsert
            | Op::CompositeConstruct
            | Op::VectorShuffle => {
                let literals = instruction.operands(2 + inputs.len());
                // A shuffle may leave a component undefined, which its mark must not be.
                let literals = literals.iter().map(|&it| if it == u32::MAX { 0 } else { it });
                self.mirror(op, ty, &inputs, &Vec::from_iter(literals))
            }
            Op::Select => self.select_marks(ty, &inputs),
            Op::LogicalAnd | Op::LogicalOr => {
                self.logical_marks(op, ty, &inputs).map(Mark::resolved)
            }
            _ => self.combine(ty, marks.into_iter().flatten()).map(Mark::resolved),
        };
        self.marks.of_values.extend(mark.map(|mark| (result, mark)));
    }

    /// Does with the marks of `inputs` what an instruction that only moves values does with them.
    pub(super) fn mirror(&mut self, op: Op, ty: Id, inputs: &[Id], rest: &[u32]) -> Option<Mark> {
        let marks: Vec<Id> =
            inputs.iter().map(|&input| self.mark_or_none(input)).collect::<Option<_>>()?;
        let id = self.module.op(op, ty, &[&marks, rest].concat());
        Some(Mark { id, unset_in: self.unset_in(inputs) })
    }

    fn unset_in(&mut self, inputs: &[Id]) -> Option<String> {
        let names =
            Vec::from_iter(inputs.iter().filter_map(|&input| self.mark_of(input)?.unset_in));
        // Nothing tells which of several variables was the unset one.
        let first = names.first()?;
        Some(if names.iter().all(|name| name == first) { first.clone() } else { String::new() })
    }

    /// The marks for reading or replacing a component of a vector. `inputs` end with the index.
    pub(super) fn mirror_component(
        &mut self,
        op: Op,
        result: Id,
        inputs: &[Id],
        is_valid: Option<Id>,
    ) {
        let Some((&index, values)) = inputs.split_last() else { return };
        if let Some(ty) =
            self.mark_type(self.module.type_of(result)).filter(|_| self.tainted.contains(&result))
        {
            let index = self.module.or_zero(is_valid, index);
            let mark = self.mirror(op, ty, values, &[index]);
            self.marks.of_values.extend(mark.map(|mark| (result, mark)));
        }
    }

    /// The marks of a computation. Between vectors of one length, they go component by component.
    fn combine(&mut self, ty: Id, marks: impl Iterator<Item = Mark>) -> Option<Id> {
        let (mut alike, mut others) = (None, None);
        for Mark { id, unset_in } in marks {
            let is_alike =
                self.module.type_of(id) == ty && matches!(self.module.ty(ty), Type::Vector { .. });
            let (id, largest) =
                if is_alike { (id, &mut alike) } else { (self.collapse(id), &mut others) };
            let id = self.resolve(id, unset_in);
            *largest = Some(largest.map_or(id, |largest| self.module.max(largest, id)));
        }
        let others = others.map(|mark| self.spread(mark, ty));
        alike.into_iter().chain(others).reduce(|a, b| self.module.max(a, b))
    }

    /// The value that is not chosen does not count.
    fn select_marks(&mut self, ty: Id, inputs: &[Id]) -> Option<Mark> {
        let &[condition, yes, no] = inputs else { return None };
        let (yes_mark, no_mark) = (self.mark_or_none(yes)?, self.mark_or_none(no)?);
        let chosen = Mark {
            id: self.module.select(condition, yes_mark, no_mark),
            unset_in: self.unset_in(&[yes, no]),
        };
        let of_condition = self.mark_of(condition);
        if of_condition.is_none()
            || !matches!(self.module.ty(ty), Type::Int { .. } | Type::Vector { .. })
        {
            self.use_value(condition, Use::Branch);
            return Some(chosen);
        }
        let of_condition = self.combine(ty, of_condition.into_iter())?;
        Some(Mark { id: self.module.max(chosen.id, of_condition), ..chosen })
    }

    /// Compilers evaluate both sides of a cheap `&&` or `||`. If one side is defined and decides
    /// the result, the other does not count.
    fn logical_marks(&mut self, op: Op, ty: Id, inputs: &[Id]) -> Option<Id> {
        let marks = Vec::from_iter(inputs.iter().filter_map(|&input| self.mark_of(input)));
        let (mut mark, defined) = (self.combine(ty, marks.into_iter())?, self.module.null(ty));
        for &input in inputs {
            let own = self.mark_or_none(input)?;
            let is_defined = self.module.compare(Op::IEqual, own, defined);
            let decides = if op == Op::LogicalOr { input } else { self.module.not(input) };
            let decides = self.module.and(Some(is_defined), decides);
            mark = self.module.select(decides, defined, mark);
        }
        Some(mark)
    }
}

/// Whether an instruction with a result does more than compute it.
fn has_effect(op: Op) -> bool {
    is_atomic(op) || op == Op::PtrAccessChain
}
