//! The calls that start a capture, and that bring more work into it.

use std::sync::Arc;

use super::Graph;
use crate::{
    context::{
        Context,
        capture::{Attached, Capture, CaptureScope},
    },
    error::Result,
};

/// A capture that has begun. A clone of its context may outlive a failure or a panic of the work,
/// so dropping it ends the capture.
///
/// It is exported for front ends whose captures are no closures, and is no stable API.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "it is not public API")]
pub struct OpenCapture {
    lent: Context,
    capture: Arc<Capture>,
}

impl OpenCapture {
    pub fn new(context: &Context) -> Result<Self> {
        context.forbid_capture("start another capture")?;
        context.adapter().device().alive()?;
        let capture = Capture::new();
        Ok(Self {
            lent: Context { core: context.core.clone(), capture: Some(capture.clone()) },
            capture,
        })
    }

    /// The context whose work is captured.
    pub fn context(&self) -> &Context {
        &self.lent
    }

    pub fn finish(self) -> Result<Graph> {
        let context = Context { core: self.lent.core.clone(), capture: None };
        let graph = Graph::new(&context, self.capture.id, self.capture.end(&context.core))?;
        context.adapter().deliver_messages().map(|()| graph)
    }

    fn run<R>(&self, work: impl FnOnce(&Context) -> Result<R>) -> Result<R> {
        let _attached = Attached::new(&self.lent.core, &self.capture, CaptureScope::Implicit);
        work(&self.lent)
    }
}

impl Drop for OpenCapture {
    fn drop(&mut self) {
        drop(self.capture.end(&self.lent.core));
    }
}

impl Context {
    /// Records what `work` does as a [`Graph`], and runs none of it.
    ///
    /// `work` gets a context of its own. Dispatches on it are captured, and so are `fill` and
    /// `copy_from` of this context's buffers on this thread. Other `Context` handles stay eager,
    /// `self` too, unless they are used inside [`redirect`](Self::redirect). Work that misses the
    /// graph in that way runs at once, and brings the warning `vkrun-not-captured`.
    ///
    /// Whatever `work` returns comes back beside the graph; buffers that it made are zero until
    /// the first replay. Those to which no handle is left are temporaries, and share memory.
    ///
    /// # Errors
    /// Any error of `work`. Inside it, uploads, host writes, read-backs, waits and captures fail.
    #[doc(alias("cudaStreamBeginCapture", "cudaStreamEndCapture", "cudaGraphInstantiate"))]
    pub fn capture<R>(&self, work: impl FnOnce(&Self) -> Result<R>) -> Result<(Graph, R)> {
        let open = OpenCapture::new(self)?;
        let result = open.run(work)?;
        Ok((open.finish()?, result))
    }

    /// Compiles the built-in kernels that `work` needs, so that its first real run does not wait
    /// for them. `work` is called as in a [capture](Self::capture), and what it queues is thrown
    /// away.
    ///
    /// ```
    /// use vkrun::{Context, Tensor, ops};
    ///
    /// let ctx = Context::new()?;
    /// let scores = Tensor::<f32>::zeros(&ctx, &[8, 4096])?;
    /// ctx.precompile(|ctx| {
    ///     (1..=4096).try_for_each(|len| ops::softmax(&scores.slice(1, ..len)?).run(ctx).map(drop))
    /// })?;
    /// # Ok::<(), vkrun::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`capture`](Self::capture).
    pub fn precompile(&self, work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        OpenCapture::new(self)?.run(work)
    }

    /// Runs `work`, and brings all that it queues on this stream into this context's capture,
    /// whichever `Context` handle it uses. Outside a capture, it just runs `work`.
    ///
    /// It is for code that keeps a context of its own in a struct. It applies to the calling thread
    /// alone, so a worker thread of a capture calls it too.
    ///
    /// ```
    /// use vkrun::{Context, Result, Tensor, ops};
    ///
    /// struct Model {
    ///     ctx: Context,
    /// }
    ///
    /// impl Model {
    ///     fn forward(&self, x: &Tensor<f32>) -> Result<Tensor<f32>> {
    ///         ops::mul(x, 2.0).run(&self.ctx)
    ///     }
    /// }
    ///
    /// let model = Model { ctx: Context::new()? };
    /// let x = Tensor::upload(&model.ctx, &[1.0f32, 2.0], &[2])?;
    /// let (graph, y) = model.ctx.capture(|ctx| ctx.redirect(|| model.forward(&x)))?;
    /// graph.replay()?;
    /// assert_eq!(y.to_vec()?, [2.0, 4.0]);
    /// # Ok::<(), vkrun::Error>(())
    /// ```
    pub fn redirect<R>(&self, work: impl FnOnce() -> R) -> R {
        let capture = self.active_capture();
        let _attached = capture.map(|it| Attached::new(&self.core, &it, CaptureScope::EveryHandle));
        work()
    }
}
