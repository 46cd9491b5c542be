//! Work that is recorded once and replayed many times.

use std::{ffi::c_void, mem::MaybeUninit};

use crate::arguments::{invalid, required};
use crate::dispatch::{Arguments, Parsed};
use crate::status::{Status, call, create, destroy};
use crate::{context::Context, kernel::Kernel};

/// Recorded work. It keeps alive what it uses.
#[derive(Debug)]
pub struct Graph(vkrun::Graph);

/// A dispatch in a graph, whose arguments can be changed.
#[derive(Debug)]
pub struct Node(vkrun::Node);

/// Queues work on `recording`, which lasts until it returns. It returns false to give up.
pub type CaptureCallback =
    Option<unsafe extern "C" fn(recording: &Context, user: *mut c_void) -> bool>;

/// Calls `record` once, and makes a graph of the dispatches, and the new buffers, that it asks of
/// the context which it is handed. Uploads, reads and waits are errors there. `user` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_graph_capture(
    context: Option<&Context>,
    record: CaptureCallback,
    user: *mut c_void,
    out: Option<&mut MaybeUninit<*mut Graph>>,
) -> Status {
    create(out, || {
        let record = required(record, "record")?;
        let (graph, ()) = required(context, "context")?.0.capture(|recording| {
            // SAFETY: the header's rules.
            let is_done = unsafe { record(&Context(recording.clone()), user) };
            is_done.then_some(()).ok_or_else(|| invalid("the capture's callback gave up".into()))
        })?;
        Ok(Graph(graph))
    })
}

/// As `vkrun_dispatch`, in a capture, for a dispatch that `vkrun_graph_update` may change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_dispatch_updatable(
    recording: Option<&Context>,
    kernel: Option<&Kernel>,
    arguments: Option<&Arguments>,
    out: Option<&mut MaybeUninit<*mut Node>>,
) -> Status {
    create(out, || {
        // SAFETY: the header's rules.
        let arguments = unsafe { Parsed::new(arguments)? };
        let Context(recording) = required(recording, "recording")?;
        let mut dispatch = recording.dispatch(&required(kernel, "kernel")?.0);
        arguments.apply(&mut dispatch);
        dispatch.run_updatable().map(Node)
    })
}

/// Changes the arguments that are given, for later replays. With 0 `dimensions` the size stays.
/// No other thread may use the graph meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_graph_update(
    graph: Option<&mut Graph>,
    node: Option<&Node>,
    arguments: Option<&Arguments>,
) -> Status {
    call(|| {
        // SAFETY: the header's rules.
        let arguments = unsafe { Parsed::new(arguments)? };
        let (Graph(graph), Node(node)) = (required(graph, "graph")?, required(node, "node")?);
        graph.update(*node, |dispatch| arguments.apply(dispatch))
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
