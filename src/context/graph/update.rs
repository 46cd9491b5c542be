//! Changes a dispatch in a graph.

use std::sync::{Arc, OnceLock};

use super::{
    Graph, Node, Program, Updatable,
    capture::Step,
    count_uses,
    layout::{Layout, key},
};
use crate::{
    context::{Dispatch, core::Core},
    error::{Result, ensure, error},
    raw::Action,
};

impl Graph {
    /// Changes a dispatch's constants, bindings or grid for later replays. `change` gets the
    /// dispatch as it stands, sets what differs, and gives it back without running it. Pending
    /// replays keep the old arguments.
    ///
    /// That is cheap, since only a few steps around the node are recorded again. The exception is
    /// binding a buffer that the graph uses elsewhere in place of another one: the whole graph is
    /// then scheduled again.
    ///
    /// # Errors
    /// As for [`Dispatch::run`], or if the node is another graph's. The graph is then unchanged.
    pub fn update<'a>(
        &'a mut self,
        node: Node,
        change: impl for<'d> FnOnce(&'d mut Dispatch<'a>) -> &'d mut Dispatch<'a>,
    ) -> Result<()> {
        let Self { id, updatables, program, context } = self;
        ensure!(node.graph == *id, InvalidArgument, "the node belongs to another graph");
        let Updatable { kernel, values, step: index } = &mut updatables[node.index];
        let old = &program.steps[*index];
        let Action::Dispatch(before) = &old.action else {
            return Err(error!(InvalidArgument, "only a dispatch can be updated"));
        };

        let mut dispatch = Dispatch::resume(context, kernel, values);
        change(&mut dispatch);
        // The old arguments were checked for this kernel and context, and for no other.
        ensure!(
            dispatch.is_of(context, kernel),
            InvalidArgument,
            "an update cannot replace the dispatch with one of another kernel or context"
        );
        let old_args: Vec<_> = old.args.iter().map(|held| held.get()).collect();
        let dispatch = dispatch.inherit(&old_args, before.groups.is_none());
        let step = dispatch.launch(before.caller, |launch, args| {
            for arg in args.clone() {
                arg.check_owner(&context.core)?;
                // Only the graph's own temporaries may be without memory.
                if !program.uses.contains_key(&key(arg.handle)) {
                    arg.handle.resource()?;
                }
            }
            Ok(Step {
                fenced: old.fenced,
                updatable: true,
                regions: old.regions.clone(),
                ..Step::new(Action::Dispatch(launch), args)
            })
        })?;
        let changed = dispatch.into_values();
        program.replace(&context.core, *index, step)?;
        *values = changed;
        Ok(())
    }
}

impl Program {
    fn replace(&mut self, core: &Arc<Core>, index: usize, step: Step) -> Result<()> {
        let keeps_layout = self.keeps_layout(&self.steps[index], &step);
        let old = std::mem::replace(&mut self.steps[index], step);
        if keeps_layout {
            self.retired.get_mut().extend(self.recordings[self.layout.segment_of[index]].take());
        } else {
            match Layout::new(core, &self.steps) {
                Ok(layout) => self.layout = layout,
                Err(error) => {
                    self.steps[index] = old;
                    return Err(error);
                }
            }
            self.recordings = self.layout.segments.iter().map(|_| OnceLock::new()).collect();
        }
        count_uses(&self.steps[index], &mut self.uses, &mut self.pinned);
        for gone in old.args.iter().map(|held| key(&held.handle)) {
            self.uses.entry(gone).and_modify(|count| *count -= 1);
            if self.uses.get(&gone) == Some(&0) {
                self.uses.remove(&gone);
                self.pinned.retain(|handle| key(handle) != gone);
            }
        }
        Ok(())
    }

    /// An updatable step is scheduled as if it used all of each buffer. So it may move within a
    /// buffer, or to one that no step uses, and gain no dependency.
    fn keeps_layout(&self, old: &Step, new: &Step) -> bool {
        new.args.iter().all(|new| {
            let covers = |old: &super::capture::HeldArg| {
                Arc::ptr_eq(&old.handle, &new.handle) && (old.get().write || !new.get().write)
            };
            old.args.iter().any(covers) || !self.uses.contains_key(&key(&new.handle))
        })
    }
}
