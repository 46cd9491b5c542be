//! Checks a kernel's result, and times it.

use std::{
    sync::mpsc::{self, TryRecvError},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use vkrun::{
    Context, Error, Graph, Result, Tensor,
    ops::{self, Element, Float},
};

/// A sample is the mean of this many runs in a row, or of as many as take this long, which hides
/// the start of a graph. The figure is the median sample.
const RUNS: u32 = 10;
const SAMPLE: Duration = Duration::from_millis(1);
const SAMPLES: usize = 15;
const MAX_TERMS: usize = 1 << 24;

/// Values from −1 to 1, on the host and on the device.
pub fn random<T: Float + Into<f64>>(ctx: &Context, shape: &[usize]) -> Result<(Vec<T>, Tensor<T>)> {
    let unit = ops::uniform::<f32>(shape, fastrand::u32(..));
    let tensor = ops::cast::<T>(&ops::sub(&ops::mul(&unit, 2.0), 1.0)).run(ctx)?;
    Ok((tensor.to_vec()?, tensor))
}

/// A GPU that idles while the host compiles or checks lowers its clocks to a sixth, and takes up
/// to a second of work to raise them again. So another context keeps it busy.
fn keeping_busy<T>(ctx: &Context, pause: impl FnOnce() -> Result<T>) -> Result<T> {
    let (is_gpu, (pausing, end)) = (ctx.physical_device().is_gpu(), mpsc::channel::<()>());
    thread::scope(|scope| {
        let work = scope.spawn(move || {
            let other = Context::new()?;
            let x = Tensor::<f32>::zeros(&other, &[1 << 24])?;
            while is_gpu && end.try_recv() == Err(TryRecvError::Empty) {
                (0..20).try_for_each(|_| ops::add(&x, 1.0).run_into(&other, &x))?;
                other.wait()?;
            }
            Ok(())
        });
        let result = pause();
        drop(pausing);
        work.join().expect("the work does not panic").and(result)
    })
}

#[derive(Clone, Copy)]
pub struct Method {
    /// Work raises an idle GPU's clocks. The rest after it lets a power limit lift again.
    warm_up: Duration,
    rest: Duration,
    /// The elements of a result that are checked.
    checked: usize,
}

impl Method {
    pub const THOROUGH: Self = Self {
        warm_up: Duration::from_millis(500),
        rest: Duration::from_millis(250),
        checked: 2000,
    };
    /// For hundreds of cases in a row, which keep the clocks up.
    pub const BRIEF: Self =
        Self { warm_up: Duration::from_millis(20), rest: Duration::ZERO, checked: 50 };

    /// Checks fewer elements if each is the sum of so many `terms` that the host would take long.
    pub fn with_terms(self, terms: usize) -> Self {
        Self { checked: self.checked.min(MAX_TERMS.div_ceil(terms)), ..self }
    }

    /// Prints `case` with its time. `expected` gives an element of the result, and how far from it
    /// the kernel may be.
    pub fn measure<T: Element + Into<f64>>(
        self,
        ctx: &Context,
        mut case: Value,
        shape: &[usize],
        run: impl Fn(&Context, &Tensor<T>) -> Result<()>,
        expected: impl Fn(usize) -> (f64, f64),
    ) -> Result<()> {
        let out = Tensor::<T>::zeros(ctx, shape)?;
        // A graph keeps the host's time out of a short kernel's. Without the barriers it would
        // overlap the runs' first dispatches, which write only temporaries.
        let in_turn = |ctx: &Context| run(ctx, &out).and_then(|()| ctx.barrier());
        let record = |runs| ctx.capture(|ctx| (0..runs).try_for_each(|_| in_turn(ctx)));
        let (graph, ()) = keeping_busy(ctx, || record(RUNS))?;
        out.buffer().cast::<u8>()?.fill(0xff)?;
        graph.replay()?;
        let sampled = (0..self.checked.min(out.len())).map(|_| fastrand::usize(..out.len()));
        let places = Vec::from_iter(sampled.chain([0, out.len() - 1]));
        let expected =
            keeping_busy(ctx, || Ok(Vec::from_iter(places.iter().map(|&i| expected(i)))))?;
        for (i, (expected, tolerance)) in places.into_iter().zip(expected) {
            let actual = out.buffer().slice(i..=i)?.to_vec()?[0].into();
            assert!(
                (actual - expected).abs() <= tolerance,
                "{case}: [{i}] is {actual}, not {expected}"
            );
        }

        let time = |graph: &Graph, runs: u32| {
            // The first run keeps the device busy while the others are queued.
            run(ctx, &out)?;
            let start = ctx.timestamp()?;
            graph.replay()?;
            Ok::<_, Error>(ctx.timestamp()?.since(&start)? / runs)
        };
        let runs = RUNS.max(SAMPLE.div_duration_f64(time(&graph, RUNS)?).min(1000.0) as u32);
        let (graph, ()) = record(runs)?;

        let warm_up = Instant::now();
        while warm_up.elapsed() < self.warm_up {
            graph.replay()?;
            ctx.wait()?;
        }
        thread::sleep(self.rest);
        let mut times = (0..SAMPLES).map(|_| time(&graph, runs)).collect::<Result<Vec<_>>>()?;
        let (_, median, _) = times.select_nth_unstable(SAMPLES / 2);
        case["seconds"] = json!(median.as_secs_f64());
        case["device"] = json!(ctx.physical_device().name());
        println!("{case}");
        Ok(())
    }
}
