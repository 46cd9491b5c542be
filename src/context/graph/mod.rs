//! Work that is recorded once and replayed many times.

mod capturing;
mod contents;
mod layout;
mod replay;
mod update;

use std::{
    fmt,
    sync::{Arc, Weak},
};

pub use capturing::OpenCapture;
use contents::GraphContents;

use super::{
    Context, Kernel,
    capture::{Captured, Updatable},
    handle::Handle,
};
use crate::{
    error::{Result, ensure},
    raw::fork::ProcessLocal,
};

/// Work from [`Context::capture`], scheduled once and recorded as command buffers.
///
/// Steps are ordered by what depends on what, so independent chains run side by side and share
/// their barriers. The graph keeps alive all that it uses. Its inputs are whatever their buffers
/// hold at each replay.
///
/// ```
/// # let shader = vkrun::Shader::from_file("examples/scale.comp")?;
/// let ctx = vkrun::Context::new()?;
/// // SAFETY: the shader touches only `x[i]`, and only where `i < x.length()`.
/// let scale = unsafe { ctx.kernel(&shader)? };
/// let x = ctx.upload(&[1.0f32, 2.0])?;
///
/// let (mut graph, node) = ctx.capture(|ctx| {
///     ctx.dispatch(&scale).bind("x", &x).push("factor", 2.0f32).threads(2).run_updatable()
/// })?;
/// graph.replay()?;
/// graph.update(node, |dispatch| dispatch.push("factor", 10.0f32))?;
/// graph.replay()?;
/// assert_eq!(x.to_vec()?, [20.0, 40.0]);
/// # Ok::<(), vkrun::Error>(())
/// ```
#[doc(alias("cudaGraph_t", "cudaGraphExec_t"))]
pub struct Graph {
    id: u64,
    /// The dispatches that can be updated, each with its kernel.
    updatables: Vec<(Kernel, Updatable)>,
    contents: ProcessLocal<GraphContents>,
    context: Context,
}

impl Graph {
    fn new(context: &Context, id: u64, captured: Captured) -> Result<Self> {
        let Captured { steps, updatables, buffers, .. } = captured;
        let contents = ProcessLocal::new(GraphContents::new(steps));
        back_reachable_buffers(context, &contents, &buffers)?;
        let segments = contents.schedule(&context.core)?.layout.segments.len();
        // A sanitized dispatch gets its hidden buffer anew at each replay.
        for segment in (0..segments).filter(|_| !context.core.observer.is_sanitizing) {
            contents.recording(&context.core, segment)?;
        }
        let with_kernel = |updatable: Updatable| {
            let (program, adapter) = (updatable.program.clone(), context.adapter().clone());
            (Kernel { program, adapter }, updatable)
        };
        let updatables = updatables.into_iter().map(with_kernel).collect();
        Ok(Self { id, updatables, contents, context: context.clone() })
    }

    /// Its steps: dispatches, copies and fills.
    pub fn len(&self) -> usize {
        self.contents.steps.len()
    }

    /// Whether nothing was captured.
    pub fn is_empty(&self) -> bool {
        self.contents.steps.is_empty()
    }

    /// How many barriers separate its steps: one fewer than its longest chain of dependent steps.
    ///
    /// A barrier costs a GPU about ten times as much as a small dispatch, so for short kernels this
    /// number predicts the time of a replay better than [`len`](Self::len) does.
    pub fn barrier_count(&self) -> usize {
        let mut levels = layout::levels(&self.contents.steps);
        levels.sort_unstable();
        levels.dedup();
        levels.len().saturating_sub(1)
    }

    /// The context that it runs on.
    pub fn context(&self) -> &Context {
        &self.context
    }
}

/// Allocates memory for each buffer of a capture to which the user still has a handle. The other
/// buffers are the graph's temporaries.
fn back_reachable_buffers(
    context: &Context,
    contents: &GraphContents,
    made: &[Weak<Handle>],
) -> Result<()> {
    let mut uses_of_temporaries = 0;
    for handle in made.iter().filter_map(Weak::upgrade) {
        let in_steps = contents.uses.count(&handle);
        if Arc::strong_count(&handle) > in_steps + 1 || handle.resource.get().is_some() {
            handle.ensure_memory()?;
            context.zero_now(&handle)?;
        } else {
            uses_of_temporaries += in_steps;
        }
    }
    let args = contents.steps.iter().flat_map(|step| &step.command.args);
    ensure!(
        args.filter(|held| held.handle.resource.get().is_none()).count() == uses_of_temporaries,
        InvalidArgument,
        "the graph uses a buffer from another capture, which has not ended with success"
    );
    Ok(())
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("len", &self.len()).field("context", &self.context).finish()
    }
}
