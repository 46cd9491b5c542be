//! Captures, each of which belongs to the thread that began it, and their graphs.

use std::{cell::RefCell, sync::Arc};

use pyo3::prelude::*;
use vkrun::{Context, OpenCapture};

use crate::{
    call::call,
    cuda::Exportable,
    error::{exception, invalid},
    queue::{queue, queue_using},
};

struct Capturing {
    open: OpenCapture,
    exportable: Vec<Arc<Exportable>>,
}

thread_local! {
    static CAPTURING: RefCell<Option<Capturing>> = const { RefCell::new(None) };
}

/// The context of this thread's capture, if it has one. That notes the memory which the work uses.
#[inline]
pub fn join_capture(used: &[Arc<Exportable>]) -> Option<Context> {
    CAPTURING.with_borrow_mut(|capturing| {
        let Capturing { open, exportable } = capturing.as_mut()?;
        exportable.extend_from_slice(used);
        Some(open.context().clone())
    })
}

#[pyclass(frozen, module = "vkrun._native")]
pub struct Graph {
    pub graph: vkrun::Graph,
    pub exportable: Vec<Arc<Exportable>>,
}

#[pymethods]
impl Graph {
    fn replay(&self, py: Python<'_>) -> PyResult<()> {
        queue_using(py, &self.exportable, |_| self.graph.replay())
    }

    fn __len__(&self) -> usize {
        self.graph.len()
    }
}

#[pyfunction]
pub fn begin_capture(py: Python<'_>) -> PyResult<()> {
    let open = queue(py, [], OpenCapture::new)?;
    CAPTURING.set(Some(Capturing { open, exportable: Vec::new() }));
    Ok(())
}

/// Gives the graph, unless the capture is to be thrown away.
#[pyfunction]
pub fn end_capture(py: Python<'_>, keep: bool) -> PyResult<Option<Graph>> {
    let Some(Capturing { open, exportable }) = CAPTURING.take() else {
        return Err(exception(invalid!("a capture must end on the thread that began it")));
    };
    call(py, || keep.then(|| Ok(Graph { graph: open.finish()?, exportable })).transpose())
}

#[pyfunction]
pub fn is_capturing() -> bool {
    CAPTURING.with_borrow(Option::is_some)
}
