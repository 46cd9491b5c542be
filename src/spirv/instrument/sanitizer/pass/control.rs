//! The start and the end of an invocation, and its barriers and loops.

use std::collections::HashMap;

use spirv::{BuiltIn, Capability, FunctionControl, GroupOperation, Op, Scope, StorageClass};

use super::{
    Id, Pass,
    flow::Flow,
    module::{Module, Type},
};
use crate::spirv::{
    binary::Instruction,
    instrument::sanitizer::{Check, Path, SanitizerMode},
    sections::Section,
};

pub(super) struct Control {
    entry_point: Id,
    /// The function that an invocation calls last. It is written once all barriers are known.
    exit: Id,
    /// The record of each barrier site, and the private variable that counts the visits to it.
    barriers: Vec<(u32, Id)>,
    /// The variable that counts a loop's iterations, by the label of its body and of its merge.
    loop_bodies: HashMap<Id, Id>,
    loop_merges: HashMap<Id, Id>,
}

impl Control {
    pub(super) fn new(module: &mut Module) -> Self {
        let entry =
            module.editor.sections.iter(Section::Modes).find(|it| it.op() == Some(Op::EntryPoint));
        let entry_point = entry.and_then(|it| it.operand(1)).unwrap_or(0);
        let (barriers, loop_bodies, loop_merges) = Default::default();
        Self { entry_point, exit: module.editor.new_id(), barriers, loop_bodies, loop_merges }
    }
}

impl Pass<'_> {
    pub(super) fn enter_function(&mut self, function: Id) {
        if function != self.control.entry_point {
            return;
        }
        let group = self.module.built_in(BuiltIn::WorkgroupId, 3);
        let local = self.module.built_in(BuiltIn::LocalInvocationIndex, 1);
        let subgroup = if self.survey.found.has_subgroup_barriers {
            self.module.editor.require(Capability::GroupNonUniform);
            self.module.built_in(BuiltIn::SubgroupId, 1)
        } else {
            self.module.uint(0)
        };
        self.call("begin", &[group, local, subgroup]);
    }

    pub(super) fn leave_function(&mut self, function: Id) {
        if function == self.control.entry_point {
            let void = self.module.declare_type(Op::TypeVoid, &[]);
            self.module.op(Op::FunctionCall, void, &[self.control.exit]);
        }
    }

    pub(super) fn add_exit_function(&mut self) {
        let void = self.module.declare_type(Op::TypeVoid, &[]);
        let (signature, label) =
            (self.module.declare_type(Op::TypeFunction, &[void]), self.module.editor.new_id());
        self.module
            .add(Op::Function, &[void, self.control.exit, FunctionControl::NONE.bits(), signature]);
        self.module.add(Op::Label, &[label]);
        for (site, (record, counter)) in (0..).zip(self.control.barriers.clone()) {
            let uint = self.module.uint_type();
            let times = self.module.op(Op::Load, uint, &[counter]);
            self.compare_barrier_counts(record, site, times, true);
        }
        if !self.control.loop_bodies.is_empty() {
            self.call("check_loops_were_not_cut", &[]);
        }
        self.module.add(Op::Return, &[]);
        self.module.add(Op::FunctionEnd, &[]);
        self.survey.found.barrier_sites = self.control.barriers.len() as u32;
    }

    pub(super) fn rewrite_barrier(&mut self, barrier: Instruction) {
        let scope = barrier.operand(0).and_then(|scope| self.module.constant(scope));
        let is_for_subgroup = scope == Some(Scope::Subgroup as u32);
        if !is_for_subgroup {
            self.count_arrival(false);
        }
        if !self.has_shadow() {
            return self.module.copy(barrier);
        }
        self.call("fence", &[]);
        self.module.copy(barrier);
        self.call("fence", &[]);
        if !is_for_subgroup {
            self.call("pass_workgroup_barrier", &[]);
            return;
        }
        let mut latest = self.call("current_subepoch", &[]);
        // A subgroup barrier may be for some lanes only, so their counts can differ.
        if self.request.has_subgroup_arithmetic {
            self.module.editor.require(Capability::GroupNonUniformArithmetic);
            let operands =
                [self.module.uint(Scope::Subgroup as u32), GroupOperation::Reduce as u32, latest];
            latest =
                self.module.op(Op::GroupNonUniformUMax, self.module.type_of(latest), &operands);
        }
        self.call("pass_subgroup_barrier", &[latest]);
    }

    /// Two invocations that reach a barrier by different calls are not at the same barrier.
    pub(super) fn count_call(&mut self, call: Instruction) {
        if call.operand(2).is_some_and(|callee| self.survey.barrier_functions.contains(&callee)) {
            self.count_arrival(true);
        }
    }

    fn count_arrival(&mut self, is_call: bool) {
        if !self.checks(SanitizerMode::Sync) {
            return;
        }
        let (uint, zero) = (self.module.uint_type(), self.module.uint(0));
        let counter = self.module.variable(StorageClass::Private, uint, zero);
        let (record, site) =
            (self.record(Check::Barrier { is_call }, Path::default()), self.control.barriers.len());
        self.control.barriers.push((record, counter));
        let times = self.increment(counter);
        self.compare_barrier_counts(record, site as u32, times, false);
    }

    fn compare_barrier_counts(&mut self, record: u32, site: u32, times: Id, has_ended: bool) {
        let arguments =
            [self.module.uint(record), self.module.uint(site), times, self.module.bool(has_ended)];
        self.call("compare_barrier_counts", &arguments);
    }

    fn increment(&mut self, counter: Id) -> Id {
        let uint = self.module.uint_type();
        let count = self.module.op(Op::Load, uint, &[counter]);
        let count = self.module.with_constant(Op::IAdd, count, 1);
        self.module.add(Op::Store, &[counter, count]);
        count
    }

    /// At the start of a function, where variables are declared.
    pub(super) fn declare_loop_counters(&mut self, flow: &Flow) {
        if !self.checks(SanitizerMode::Loop) {
            return;
        }
        let without_exit = flow.loops_without_exit();
        for it in &flow.loops {
            if without_exit.contains(&it.body) {
                self.gap(
                    SanitizerMode::Loop,
                    "a loop inside the step of another loop has no budget",
                );
                continue;
            }
            let (uint, zero) = (self.module.uint_type(), self.module.uint(0));
            let counter = self.module.variable(StorageClass::Function, uint, zero);
            self.control.loop_bodies.insert(it.body, counter);
            self.control.loop_merges.insert(it.merge, counter);
        }
    }

    pub(super) fn enter_block(&mut self, block: Id) {
        if let Some(&counter) = self.control.loop_merges.get(&block) {
            let zero = self.module.uint(0);
            self.module.add(Op::Store, &[counter, zero]);
        }
    }

    /// If the block starts a loop's body, returns from the function once the budget is spent. A
    /// `break` would not do, since the code after the loop may use values that the body defines.
    pub(super) fn count_iteration(&mut self, block: Id, function: Id) {
        let Some(&counter) = self.control.loop_bodies.get(&block) else { return };
        let record = self.record(Check::Loop, Path::default());
        let arguments = [self.module.uint(record), self.increment(counter)];
        let must_end = self.call("count_iteration", &arguments);
        let merge = self.module.begin_if(must_end);
        match self.module.type_of(function) {
            ty if self.module.ty(ty) == Type::Void => self.module.add(Op::Return, &[]),
            ty => {
                let zero = self.module.zero(ty);
                self.module.add(Op::ReturnValue, &[zero]);
            }
        }
        self.module.continue_at(merge);
    }
}
