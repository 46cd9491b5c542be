//! Changes a dispatch in a graph.

use super::Graph;
use crate::{
    context::{
        Dispatch,
        capture::{Node, Step},
        command::OwnedCommand,
    },
    error::{Result, ensure},
};

impl Graph {
    /// Changes a dispatch's constants, bindings or grid for later replays. `change` gets the
    /// dispatch as it stands, sets what differs, and gives it back without running it. Pending
    /// replays keep the old arguments.
    ///
    /// That is cheap, since only a few steps around the node are recorded again. The exception is
    /// binding a buffer that the graph uses elsewhere in place of another one: the next replay
    /// then schedules the whole graph again, once for all the updates before it.
    ///
    /// # Errors
    /// As for [`Dispatch::run`], or if the node is another graph's. The graph is then unchanged.
    #[doc(alias = "cudaGraphExecKernelNodeSetParams")]
    pub fn update<'a>(
        &'a mut self,
        node: Node,
        change: impl for<'d> FnOnce(&'d mut Dispatch<'a>) -> &'d mut Dispatch<'a>,
    ) -> Result<()> {
        let Self { id, updatables, contents, context } = self;
        context.adapter().device().alive()?;
        ensure!(node.graph == *id, InvalidArgument, "the node belongs to another graph");
        let (kernel, updatable) = &mut updatables[node.index];
        let old = &contents.steps[updatable.step];

        let mut dispatch = Dispatch::resume(context, kernel, &updatable.values);
        change(&mut dispatch);
        // The old arguments were checked for this kernel and context, and for no other.
        ensure!(
            dispatch.is_of(context, kernel),
            InvalidArgument,
            "an update cannot replace the dispatch with one of another kernel or context"
        );
        let (command, values) = old.command.with_command(|old| {
            let dispatch = dispatch.inherit(old);
            let command = dispatch.finish(old.caller, |command| {
                command.operands.check_owner(&context.core)?;
                // Only the graph's own temporaries may be without memory.
                for arg in command.operands.iter() {
                    if contents.uses.count(arg.handle) == 0 {
                        arg.handle.resource()?;
                    }
                }
                Ok(OwnedCommand::new(command))
            });
            command.map(|command| (command, dispatch.into_values()))
        })?;
        let step = Step { command, regions: old.regions.clone(), ..*old };
        contents.replace(updatable.step, step);
        updatable.values = values;
        Ok(())
    }
}
