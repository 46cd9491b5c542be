//! Work that is recorded once and replayed many times.

use std::{ffi::c_void, mem::MaybeUninit};

use crate::arguments::{invalid, required};
use crate::dispatch::{self, Arguments};
use crate::status::{RawStatus, Status, call, create, destroy, last_error};
use crate::{context::Context, kernel::Kernel};

/// Recorded work. It keeps alive what it uses.
#[derive(Debug)]
pub struct Graph(vkrun::Graph);

/// A dispatch in a graph, whose arguments can be changed.
#[derive(Debug)]
pub struct Node(vkrun::Node);

/// Queues work on `recording`, which is valid only until the function returns.
pub type CaptureCallback =
    Option<unsafe extern "C" fn(recording: &Context, user: *mut c_void) -> RawStatus>;

/// Calls `record` once, and makes a graph of the dispatches and the new buffers that it asks of
/// `recording`, and of its fills and copies. Uploads, writes, reads and waits are errors there.
/// `user` may be null.
///
/// If `record` returns a failure, so does this, and the last error stays as `record` left it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_graph_capture(
    context: Option<&Context>,
    record: CaptureCallback,
    user: *mut c_void,
    out: Option<&mut MaybeUninit<*mut Graph>>,
) -> RawStatus {
    const OK: RawStatus = Status::Ok as RawStatus;
    let mut recorded = OK;
    let status = create(out, || {
        let record = required(record, "record")?;
        let (graph, ()) = required(context, "context")?.0.capture(|recording| {
            // SAFETY: the header's rules.
            recorded = unsafe { record(&Context(recording.clone()), user) };
            if recorded == OK { Ok(()) } else { Err(invalid(last_error())) }
        })?;
        Ok(Graph(graph))
    });
    if recorded == OK { status as RawStatus } else { recorded }
}

/// As `vkrun_dispatch`, in a capture, for a dispatch that `vkrun_graph_update` may change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_dispatch_updatable(
    recording: Option<&Context>,
    kernel: Option<&Kernel>,
    arguments: *const Arguments,
    out: Option<&mut MaybeUninit<*mut Node>>,
) -> Status {
    create(out, || {
        // SAFETY: the header's rules.
        let arguments = unsafe { dispatch::read(arguments)? };
        let Context(recording) = required(recording, "recording")?;
        let mut dispatch = recording.dispatch(&required(kernel, "kernel")?.0);
        dispatch.arguments(&arguments).run_updatable().map(Node)
    })
}

/// Changes the arguments that are given, for later replays. With 0 `grid_dimensions` the grid
/// stays. No other thread may use the graph meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_graph_update(
    graph: Option<&mut Graph>,
    node: Option<&Node>,
    arguments: *const Arguments,
) -> Status {
    call(|| {
        // SAFETY: the header's rules.
        let arguments = unsafe { dispatch::read(arguments)? };
        let (Graph(graph), Node(node)) = (required(graph, "graph")?, required(node, "node")?);
        graph.update(*node, |dispatch| dispatch.arguments(&arguments))
    })
}

/// Queues the graph's work on the context that captured it.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_graph_replay(graph: Option<&Graph>) -> Status {
    call(|| required(graph, "graph")?.0.replay())
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_graph_destroy(graph: Option<Box<Graph>>) {
    destroy(graph);
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_node_destroy(node: Option<Box<Node>>) {
    destroy(node);
}
