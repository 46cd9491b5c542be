//! The work to be timed.

use std::fmt;

use crate::{Buffer, Context, Graph, Pod, Result, error::ensure};

/// The byte that fills an output before it is checked: NaN in every float type.
const POISON: u8 = 0xff;

pub(super) type WorkFn<'a> = Box<dyn Fn(&Context) -> Result<()> + 'a>;

/// One run of some work, with what it takes to repeat it and to check it.
///
/// ```no_run
/// # use vkrun::{Buffer, Context, Kernel, bench::{Bench, Workload}};
/// # fn demo(ctx: &Context, double: &Kernel, x: &Buffer<f32>) -> vkrun::Result<()> {
/// let workload = Workload::new(ctx, |ctx| ctx.dispatch(double).bind("x", x).threads(3).run())
///     .restore(x)?
///     .check(x, |x| x == [2.0, 4.0, 6.0]);
/// println!("{} ns", Bench::new().measure(&workload)?.time_ns().median());
/// # Ok(()) }
/// ```
#[must_use]
pub struct Workload<'a> {
    pub(super) context: Context,
    pub(super) run: WorkFn<'a>,
    resets: Vec<WorkFn<'a>>,
    poisons: Vec<WorkFn<'a>>,
    checks: Vec<WorkFn<'a>>,
    pub(super) data_bytes: Option<u64>,
    pub(super) zero_data: bool,
}

impl<'a> Workload<'a> {
    /// `run` queues one run on the context that it is given: any number of dispatches, copies and
    /// fills, which are timed as a whole. It is called inside a [capture](Context::capture).
    pub fn new(context: &Context, run: impl Fn(&Context) -> Result<()> + 'a) -> Self {
        Self {
            context: context.clone(),
            run: Box::new(run),
            resets: Vec::new(),
            poisons: Vec::new(),
            checks: Vec::new(),
            data_bytes: None,
            zero_data: false,
        }
    }

    /// One replay of a graph, as it is when it is measured.
    pub fn from_graph(graph: &'a Graph) -> Self {
        Self::new(graph.context(), |_| graph.replay())
    }

    /// Gives `buffer` its present contents back before each run, outside the timed region, and
    /// after the last. Use it for every buffer that the work both reads and writes.
    ///
    /// # Errors
    /// If there is no memory for a copy.
    pub fn restore<T: Pod>(self, buffer: &Buffer<T>) -> Result<Self> {
        let buffer = buffer.cast::<u8>()?;
        let original = self.context.zeros::<u8>(buffer.len())?;
        original.copy_from(&buffer)?;
        Ok(self.reset(move |_| buffer.copy_from(&original)))
    }

    /// Calls `reset` whenever [`restore`](Self::restore) would restore a buffer: for images, say.
    pub fn reset(mut self, reset: impl Fn(&Context) -> Result<()> + 'a) -> Self {
        self.resets.push(Box::new(reset));
        self
    }

    /// Refuses to time the work unless `is_right` accepts what one run leaves in `output`.
    ///
    /// Unless it is restored, `output` is first filled with `0xff` bytes, so that work which
    /// writes nothing cannot pass on an earlier result.
    pub fn check<T: Pod>(
        mut self,
        output: &Buffer<T>,
        is_right: impl Fn(&[T]) -> bool + 'a,
    ) -> Self {
        let (stale, output) = (output.clone(), output.clone());
        let number = self.checks.len() + 1;
        self.poisons.push(Box::new(move |_| stale.cast::<u8>()?.fill(POISON)));
        self.checks.push(Box::new(move |_| {
            let place = output.name().map(|name| format!(" in `{name}`")).unwrap_or_default();
            let values = output.to_vec()?;
            ensure!(is_right(&values), Validation, "check {number} found wrong values{place}");
            Ok(())
        }));
        self
    }

    /// The size of all the data, for the warning that it fits the cache.
    pub fn data_bytes(mut self, bytes: u64) -> Self {
        self.data_bytes = Some(bytes);
        self
    }

    /// Whether all of the input is zeros, for the warning that such data can run faster.
    pub fn zero_data(mut self, all_zeros: bool) -> Self {
        self.zero_data = all_zeros;
        self
    }

    pub(super) fn needs_reset(&self) -> bool {
        !self.resets.is_empty()
    }

    pub(super) fn run_resets(&self) -> Result<()> {
        self.run_all(&self.resets)
    }

    /// Runs the work once and checks it, if it has checks.
    pub(super) fn verify(&self) -> Result<()> {
        if self.checks.is_empty() {
            return Ok(());
        }
        self.run_all(&self.poisons)?;
        self.run_resets()?;
        let outcome = (self.run)(&self.context).and_then(|()| self.run_all(&self.checks));
        outcome.and(self.run_resets())
    }

    fn run_all(&self, steps: &[WorkFn<'_>]) -> Result<()> {
        steps.iter().try_for_each(|step| step(&self.context))
    }
}

impl fmt::Debug for Workload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workload")
            .field("resets", &self.resets.len())
            .field("checks", &self.checks.len())
            .finish_non_exhaustive()
    }
}
