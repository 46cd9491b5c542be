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

/// The context that is passed to a capture's work. A clone of it may outlive a failure or a panic
/// of that work.
struct CaptureGuard(Context);

impl CaptureGuard {
    fn new(context: &Context) -> Result<(Self, Arc<Capture>)> {
        context.forbid_capture("start another capture")?;
        context.adapter().device().alive()?;
        let capture = Capture::new();
        Ok((Self(Context { core: context.core.clone(), capture: Some(capture.clone()) }), capture))
    }
}

impl Drop for CaptureGuard {
    fn drop(&mut self) {
        self.0.capture.iter().for_each(|capture| drop(capture.end(&self.0.core)));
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
        let (guard, capture) = CaptureGuard::new(self)?;
        let result = {
            let _attached = Attached::new(&self.core, &capture, CaptureScope::Implicit);
            work(&guard.0)?
        };
        let graph = Graph::new(self, capture.id, capture.end(&self.core))?;
        self.adapter().deliver_messages().map(|()| (graph, result))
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
        let (guard, capture) = CaptureGuard::new(self)?;
        let _attached = Attached::new(&self.core, &capture, CaptureScope::Implicit);
        work(&guard.0)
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
