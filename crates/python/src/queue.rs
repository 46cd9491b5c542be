//! Queues work: into this thread's capture if it has one, under the Python line that asked for it,
//! and in turns with CUDA.

use std::{process, sync::Arc, time::Duration};

use parking_lot::ReentrantMutex;
use pyo3::prelude::*;
use vkrun::{Context, Error, ErrorKind, Result};

use crate::{
    call::{call, is_interrupted},
    cuda::{self, Exportable},
    device::{Device, device},
    findings, graph,
    tensor::Tensor,
};

/// `operands` are the tensors that `work` reads or writes.
#[inline]
pub fn queue<'a, R: Send>(
    py: Python<'_>,
    operands: impl IntoIterator<Item = Option<&'a Tensor>>,
    work: impl FnOnce(&Context) -> Result<R> + Send,
) -> PyResult<R> {
    let exportable = operands.into_iter().flatten().filter_map(|it| it.exportable.clone());
    queue_using(py, &Vec::from_iter(exportable), work)
}

#[inline]
pub fn queue_using<R: Send>(
    py: Python<'_>,
    exportable: &[Arc<Exportable>],
    work: impl FnOnce(&Context) -> Result<R> + Send,
) -> PyResult<R> {
    let device = device(py)?;
    let capture = graph::join_capture(exportable);
    if capture.is_none() && exportable.is_empty() && !device.is_checking {
        return call(py, || work(&device.context));
    }
    let mut result = None;
    queue_slowly(
        py,
        device,
        capture,
        exportable,
        Box::new(|context| work(context).map(|it| result = Some(it))),
    )?;
    Ok(result.expect("the work has succeeded"))
}

type Work<'a> = Box<dyn FnOnce(&Context) -> Result<()> + Send + 'a>;

/// It is not generic, so that it is compiled once.
fn queue_slowly(
    py: Python<'_>,
    device: &Device,
    capture: Option<Context>,
    exportable: &[Arc<Exportable>],
    work: Work<'_>,
) -> PyResult<()> {
    let caller = device.is_checking.then(|| findings::caller(py)).transpose()?;
    let run = || match &capture {
        Some(lent) => lent.redirect(|| work(lent)),
        None => cuda::in_turn(&device.context, exportable, || work(&device.context)),
    };
    call(py, || match caller {
        // In a forked child the lock may be taken for good, and the work fails anyway.
        Some(caller) if device.process == process::id() => labelled(&device.context, &caller, run),
        _ => run(),
    })
}

/// A message names the regions that were open when its dispatch was queued or captured, however
/// late it comes. Regions belong to the context, so threads take turns.
fn labelled(context: &Context, caller: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    static TURN: ReentrantMutex<()> = ReentrantMutex::new(());
    loop {
        if let Some(_turn) = TURN.try_lock_for(Duration::from_millis(100)) {
            let _region = context.region(caller);
            return work();
        }
        if is_interrupted() {
            return Err(Error::new(ErrorKind::Interrupted, "the wait was interrupted"));
        }
    }
}
