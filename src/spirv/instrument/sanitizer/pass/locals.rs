//! Keeps the [marks](super::marks) of what is in local variables, and passes marks through calls.
//!
//! A variable that may hold something undefined gets a second variable for its marks. A parameter
//! or a function's result gets a private one, which is enough because shaders have no recursion.

use std::collections::HashMap;

use spirv::{Op, StorageClass};

use super::{
    Id, Pass, grammar,
    layout::{Layout, Parts},
    marks::{MOST_SCALARS, Use},
    taint::is_local,
};
use crate::spirv::{
    binary::Instruction,
    instrument::sanitizer::{Path, SanitizerMode},
};

/// The variable that holds the marks of each variable, parameter and function.
#[derive(Default)]
pub(super) struct Locals(HashMap<Id, Id>);

/// A pointer to the marks of a part of a local variable.
pub(super) struct LocalShadow {
    pointer: Id,
    ty: Id,
    /// Whether the indices are in bounds.
    is_valid: Option<Id>,
}

impl Pass<'_> {
    pub(super) fn shadow_globals(&mut self) {
        let private =
            self.module.globals.iter().filter(|(_, it)| it.class == StorageClass::Private);
        let mut private = Vec::from_iter(private.map(|(&id, it)| (id, it.has_initializer)));
        private.sort_unstable();
        private.into_iter().for_each(|(id, is_set)| self.shadow_variable(id, is_set));
    }

    pub(super) fn shadow_variable(&mut self, variable: Id, is_set: bool) {
        let Some((class, ty)) =
            self.module.pointee(variable).filter(|_| self.tainted.contains(&variable))
        else {
            return;
        };
        let Some(marks) = self.mark_type(ty) else {
            if !is_set
                && Layout::packed(ty)
                    .scalar_count(&self.module)
                    .is_some_and(|count| count > MOST_SCALARS)
            {
                let name = self.survey.name_of(&self.module, variable);
                let gap = format!(
                    "`{name}` has over {MOST_SCALARS} numbers, so reads of its unset ones are not \
                     found"
                );
                self.gap(SanitizerMode::Init, gap);
            }
            return;
        };
        let is_unset = !is_set && self.checks(SanitizerMode::Init);
        let initial = if is_unset { self.all_unset(marks) } else { self.module.null(marks) };
        let shadow = self.module.variable(class, marks, initial);
        self.locals.0.insert(variable, shadow);
    }

    /// The private variable through which the marks of a parameter, or of a function's result,
    /// pass.
    fn mailbox(&mut self, id: Id) -> Option<LocalShadow> {
        let pointee = self.module.pointee(id).filter(|_| is_local(&self.module, id));
        let ty = pointee.map_or(self.module.type_of(id), |(_, ty)| ty);
        let ty = self.tainted.contains(&id).then(|| self.mark_type(ty)).flatten()?;
        let pointer = *self.locals.0.entry(id).or_insert_with(|| {
            let defined = self.module.null(ty);
            self.module.variable(StorageClass::Private, ty, defined)
        });
        Some(LocalShadow { pointer, ty, is_valid: None })
    }

    pub(super) fn local_shadow(
        &mut self,
        pointer: Id,
        is_valid: Option<Id>,
    ) -> Option<LocalShadow> {
        let (root, indices) = self.survey.pointers.trace(pointer);
        let shadow = *self.locals.0.get(&root).filter(|_| is_local(&self.module, root))?;
        let ((class, _), (_, pointee)) =
            (self.module.pointee(shadow)?, self.module.pointee(pointer)?);
        let ty = self.mark_type(pointee)?;
        let pointer_type = self.module.pointer_type(class, ty);
        let pointer = match indices[..] {
            [] => shadow,
            _ => self.module.op(Op::AccessChain, pointer_type, &[&[shadow], &indices[..]].concat()),
        };
        Some(LocalShadow { pointer, ty, is_valid })
    }

    fn read_shadow(&mut self, shadow: &LocalShadow) -> Id {
        let marks = self.module.new_value(shadow.ty);
        self.module.define_if(shadow.is_valid, marks, Op::Load, &[shadow.pointer], None);
        marks
    }

    /// `None` makes all of it defined.
    fn write_shadow(&mut self, shadow: &LocalShadow, marks: Option<Id>) {
        let marks = marks.unwrap_or_else(|| self.module.null(shadow.ty));
        self.module.add_if(shadow.is_valid, Op::Store, &[shadow.pointer, marks]);
    }

    pub(super) fn load_marks(&mut self, shadow: &LocalShadow, value: Id, path: &Path) {
        let marks = self.read_shadow(shadow);
        self.set_mark(value, self.moved_mark(marks, &path.expression(None)));
    }

    pub(super) fn store_marks(&mut self, shadow: &LocalShadow, value: Id) {
        let marks = self.mark_or_none(value);
        self.write_shadow(shadow, marks);
    }

    /// Counts as set whatever local memory an instruction is given a pointer to, as `modf` is.
    pub(super) fn forget_written_locals(&mut self, op: Op, instruction: Instruction) {
        if op == Op::CopyObject {
            return;
        }
        for pointer in
            Vec::from_iter(grammar::inputs(instruction).filter(|&it| is_local(&self.module, it)))
        {
            self.local_shadow(pointer, None)
                .into_iter()
                .for_each(|it| self.write_shadow(&it, None));
        }
    }

    /// Takes the marks of the parameters, at the start of a function.
    pub(super) fn receive_marks(&mut self, function: Id) {
        for parameter in self.survey.pointers.parameters.get(&function).cloned().unwrap_or_default()
        {
            if let Some(mailbox) =
                self.mailbox(parameter).filter(|_| !is_local(&self.module, parameter))
            {
                let variable = self.survey.name_of(&self.module, parameter);
                self.load_marks(&mailbox, parameter, &Path { variable, ..Path::default() });
            }
        }
    }

    /// Hands over the mark of an argument, or of a function's result.
    pub(super) fn send_mark(&mut self, receiver: Id, value: Id) {
        match self.mailbox(receiver) {
            Some(mailbox) => self.store_marks(&mailbox, value),
            None => self.use_value(value, Use::Value),
        }
    }

    /// The marks of a variable that is passed by reference are copied in before the call, and back
    /// after it.
    pub(super) fn rewrite_call(&mut self, call: Instruction) {
        let mut borrowed = Vec::new();
        for (parameter, argument) in self.survey.pointers.arguments(call) {
            self.note_unchecked_argument(argument);
            if !is_local(&self.module, argument) {
                self.send_mark(parameter, argument);
            } else if let Some(mailbox) = self.mailbox(parameter) {
                let shadow = self.local_shadow(argument, None);
                let marks = shadow.as_ref().map(|shadow| self.read_shadow(shadow));
                self.write_shadow(&mailbox, marks);
                borrowed.extend(shadow.map(|shadow| (mailbox, shadow)));
            }
        }
        self.module.copy(call);
        for (mailbox, shadow) in borrowed {
            let marks = self.read_shadow(&mailbox);
            self.write_shadow(&shadow, Some(marks));
        }
        if let &[_, result, callee, ..] = call.operands(0)
            && let Some(mailbox) = self.mailbox(callee)
        {
            self.load_marks(&mailbox, result, &Path::default());
        }
    }

    /// Indices are checked where a pointer is used, and a callee does not see its caller's.
    fn note_unchecked_argument(&mut self, argument: Id) {
        let (root, indices) = self.survey.pointers.trace(argument);
        let is_array = matches!(
            Layout::of_pointee(&self.module, root).parts(&self.module),
            Parts::Elements { .. }
        );
        if is_array && indices.iter().any(|&index| self.module.constant(index).is_none()) {
            let name = self.survey.name_of(&self.module, root);
            self.gap(
                SanitizerMode::Memory,
                format!(
                    "the index of an element of `{name}` that is passed by reference is not checked"
                ),
            );
        }
    }
}
