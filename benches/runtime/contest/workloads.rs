//! The workloads. Each function sets one up, and returns a closure that runs it once.
//!
//! Every run has inputs of its own and checks its result, outside the time that it returns. All
//! values are whole numbers below 2²⁴, so the checks are exact.

use std::time::{Duration, Instant};

use super::{Gpu, Launch, MIB, Pinned, Replay, Result, SMALL, Sizes, Workload, median};

pub type Run<G> = Box<dyn FnMut(&mut G) -> Result<Duration>>;

pub const CHAINS: usize = 8;
const SAXPY_PASSES: usize = 16;

/// How many dispatches or temporaries one run's time covers.
pub fn steps(workload: Workload, sizes: Sizes) -> usize {
    match workload {
        Workload::Chain | Workload::Independent | Workload::ReplayIndependent => sizes.dispatches,
        Workload::EagerAdd => sizes.dispatches,
        Workload::ReplayChains => CHAINS * (sizes.dispatches / 10),
        Workload::Temporary => sizes.dispatches / 5,
        Workload::Saxpy => SAXPY_PASSES,
        _ => 1,
    }
}

/// The bytes that one step moves, where the workload is about bandwidth.
pub fn bytes(workload: Workload, sizes: Sizes) -> Option<usize> {
    use Workload::{Download, PinnedDownload, PinnedUpload, Saxpy, Upload};
    match workload {
        Upload | Download | PinnedUpload | PinnedDownload => Some(4 * sizes.transfer_floats),
        Saxpy => Some(12 * sizes.saxpy_floats),
        _ => None,
    }
}

/// The factor `a` of the `step`-th dispatch. It varies, so that push constants are new each time.
pub fn factor(step: usize) -> f32 {
    (step % 4 + 1) as f32
}

pub fn factor_sum(steps: impl IntoIterator<Item = usize>) -> f32 {
    steps.into_iter().map(factor).sum()
}

fn ramp(len: usize) -> Vec<f32> {
    (0..len).map(|i| (i % 65_521) as f32).collect()
}

/// Changes a value in every page, so that no piece of an earlier run's result can pass.
fn disturb(data: &mut [f32]) {
    data.iter_mut().step_by(1021).for_each(|value| *value += 1.0);
}

fn check(got: &[f32], expected: impl Fn(usize) -> f32) -> Result<()> {
    match got.iter().enumerate().find(|&(i, &value)| value != expected(i)) {
        None => Ok(()),
        Some((i, value)) => Err(format!("element {i} is {value}, not {}", expected(i)).into()),
    }
}

fn check_equal(got: &[f32], expected: &[f32]) -> Result<()> {
    // Comparing bytes first is several times quicker.
    if bytemuck::cast_slice::<f32, u8>(got) == bytemuck::cast_slice::<f32, u8>(expected) {
        return Ok(());
    }
    check(got, |i| expected[i])
}

fn time(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed())
}

fn create_many<G: Gpu>(gpu: &mut G, count: usize) -> Result<Vec<G::Buffer>> {
    (0..count).map(|_| gpu.create(SMALL)).collect()
}

/// The inputs of the small dispatches: `x`, which changes with each round, and a buffer of ones.
pub struct Inputs<G: Gpu> {
    pub x: G::Buffer,
    pub ones: G::Buffer,
    sums: [G::Buffer; 2],
    round: usize,
}

impl<G: Gpu> Inputs<G> {
    pub fn new(gpu: &mut G) -> Result<Self> {
        let (x, ones) = (gpu.create(SMALL)?, gpu.create(SMALL)?);
        gpu.write(&ones, &[1.0; SMALL])?;
        Ok(Self { x, ones, sums: [gpu.create(SMALL)?, gpu.create(SMALL)?], round: 0 })
    }

    fn value(&self, i: usize) -> f32 {
        (i + self.round % 128) as f32
    }

    fn next_values(&mut self) -> [f32; SMALL] {
        self.round += 1;
        std::array::from_fn(|i| self.value(i))
    }

    /// Gives `x` new values, and leaves the device idle.
    pub fn next_round(&mut self, gpu: &mut G) -> Result<()> {
        let values = self.next_values();
        gpu.write(&self.x, &values)?;
        gpu.wait()
    }

    /// `out = factor(step) * x + y`
    pub fn launch<'a>(
        &'a self,
        step: usize,
        y: &'a G::Buffer,
        out: &'a G::Buffer,
        dependent: bool,
    ) -> Launch<'a, G::Buffer> {
        Launch { buffers: [&self.x, y, out], a: factor(step), len: SMALL, dependent }
    }

    /// The `step`-th link of a chain that starts from the ones and alternates between `pair`.
    fn link<'a>(&'a self, step: usize, pair: &'a [G::Buffer]) -> Launch<'a, G::Buffer> {
        let y = if step == 0 { &self.ones } else { &pair[(step + 1) % 2] };
        self.launch(step, y, &pair[step % 2], true)
    }

    /// Checks that `buffer` holds `factor * x + plus`.
    pub fn check(&self, gpu: &mut G, buffer: &G::Buffer, factor: f32, plus: usize) -> Result<()> {
        let mut got = [0.0; SMALL];
        gpu.read(buffer, &mut got)?;
        check(&got, |i| factor * self.value(i) + plus as f32)
    }

    /// Checks the element-wise sum of `outs`, each of which is a multiple of `x`, plus one. Adding
    /// them on the device is far quicker than reading each.
    fn check_sum(&self, gpu: &mut G, outs: &[G::Buffer], factor: f32) -> Result<()> {
        let mut sum = &self.ones;
        for (out, next) in outs.iter().zip(self.sums.iter().cycle()) {
            gpu.launch(&Launch { buffers: [out, sum, next], a: 1.0, len: SMALL, dependent: true })?;
            sum = next;
        }
        self.check(gpu, sum, factor, outs.len() + 1)
    }
}

/// Each dispatch reads what the one before it wrote.
pub fn chain<G: Gpu + 'static>(gpu: &mut G, sizes: Sizes) -> Result<Run<G>> {
    let steps = steps(Workload::Chain, sizes);
    let (mut inputs, pair) = (Inputs::new(gpu)?, create_many(gpu, 2)?);
    Ok(Box::new(move |gpu| {
        inputs.next_round(gpu)?;
        let elapsed = time(|| {
            (0..steps).try_for_each(|step| gpu.launch(&inputs.link(step, &pair)))?;
            gpu.wait()
        })?;
        inputs.check(gpu, &pair[(steps - 1) % 2], factor_sum(0..steps), 1)?;
        Ok(elapsed)
    }))
}

/// Ten passes over a set of outputs, with no dependency inside a pass.
pub fn independent<G: Gpu + 'static>(gpu: &mut G, sizes: Sizes) -> Result<Run<G>> {
    let steps = steps(Workload::Independent, sizes);
    let (mut inputs, outs) = (Inputs::new(gpu)?, create_many(gpu, steps / 10)?);
    Ok(Box::new(move |gpu| {
        inputs.next_round(gpu)?;
        let elapsed = time(|| {
            for (step, (i, out)) in (0..steps).zip(outs.iter().enumerate().cycle()) {
                gpu.launch(&inputs.launch(step, &inputs.ones, out, i == 0))?;
            }
            gpu.wait()
        })?;
        inputs.check_sum(gpu, &outs, factor_sum(steps - outs.len()..steps))?;
        Ok(elapsed)
    }))
}

/// A recording in which every dispatch has an output of its own.
pub fn replay_independent<G: Replay + 'static>(gpu: &mut G, sizes: Sizes) -> Result<Run<G>> {
    let steps = steps(Workload::ReplayIndependent, sizes);
    let (mut inputs, outs) = (Inputs::new(gpu)?, create_many(gpu, steps)?);
    let alone = |(step, out)| vec![inputs.launch(step, &inputs.ones, out, false)];
    let graph = gpu.capture(&outs.iter().enumerate().map(alone).collect::<Vec<_>>())?;
    Ok(Box::new(move |gpu| {
        inputs.next_round(gpu)?;
        let elapsed = time(|| gpu.replay(&graph).and_then(|()| gpu.wait()))?;
        inputs.check_sum(gpu, &outs, factor_sum(0..steps))?;
        Ok(elapsed)
    }))
}

/// A recording of several chains that do not depend on each other.
pub fn replay_chains<G: Replay + 'static>(gpu: &mut G, sizes: Sizes) -> Result<Run<G>> {
    let length = steps(Workload::ReplayChains, sizes) / CHAINS;
    let (mut inputs, pairs) = (Inputs::new(gpu)?, create_many(gpu, 2 * CHAINS)?);
    let chain = |pair| (0..length).map(|step| inputs.link(step, pair)).collect();
    let graph = gpu.capture(&pairs.chunks(2).map(chain).collect::<Vec<_>>())?;
    Ok(Box::new(move |gpu| {
        inputs.next_round(gpu)?;
        let elapsed = time(|| gpu.replay(&graph).and_then(|()| gpu.wait()))?;
        for pair in pairs.chunks(2) {
            inputs.check(gpu, &pair[(length - 1) % 2], factor_sum(0..length), 1)?;
        }
        Ok(elapsed)
    }))
}

/// Uploads 1 KiB, dispatches and reads 1 KiB back. A run's time is the median of `trips`.
pub fn round_trip<G: Gpu + 'static>(gpu: &mut G, trips: usize) -> Result<Run<G>> {
    let (mut inputs, out) = (Inputs::new(gpu)?, gpu.create(SMALL)?);
    Ok(Box::new(move |gpu| {
        let trip = |step| {
            let (values, mut got) = (inputs.next_values(), [0.0; SMALL]);
            let elapsed = time(|| {
                gpu.write(&inputs.x, &values)?;
                gpu.launch(&inputs.launch(step, &inputs.ones, &out, true))?;
                gpu.read(&out, &mut got)
            })?;
            check(&got, |i| factor(step) * values[i] + 1.0).map(|()| elapsed)
        };
        Ok(median((0..trips).map(trip).collect::<Result<_>>()?))
    }))
}

/// Creates a buffer of 1 MiB, writes its first 1 KiB in a dispatch, and drops it. Only the last
/// one is waited for, and checked.
pub fn temporary<G: Gpu + 'static>(gpu: &mut G, sizes: Sizes) -> Result<Run<G>> {
    let steps = steps(Workload::Temporary, sizes);
    let mut inputs = Inputs::new(gpu)?;
    Ok(Box::new(move |gpu| {
        inputs.next_round(gpu)?;
        let start = Instant::now();
        let mut step = |step| -> Result<G::Buffer> {
            let buffer = gpu.create(MIB)?;
            gpu.launch(&inputs.launch(step, &inputs.ones, &buffer, false))?;
            Ok(buffer)
        };
        (1..steps).try_for_each(|i| step(i).map(drop))?;
        let last = step(steps)?;
        gpu.wait()?;
        let elapsed = start.elapsed();
        inputs.check(gpu, &last, factor(steps), 1)?;
        Ok(elapsed)
    }))
}

/// Sends a `Vec` to the device and reads it into another. One of the two directions is timed.
pub fn transfer<G: Gpu + 'static>(gpu: &mut G, sizes: Sizes, upload: bool) -> Result<Run<G>> {
    let mut data = ramp(sizes.transfer_floats);
    let (buffer, mut got) = (gpu.create(data.len())?, vec![-1.0; data.len()]);
    Ok(Box::new(move |gpu| {
        disturb(&mut data);
        let up = time(|| gpu.write(&buffer, &data).and_then(|()| gpu.wait()))?;
        let down = time(|| gpu.read(&buffer, &mut got))?;
        check_equal(&got, &data)?;
        Ok(if upload { up } else { down })
    }))
}

/// As [`transfer`], from and to pinned memory.
pub fn pinned<G: Pinned + 'static>(gpu: &mut G, sizes: Sizes, upload: bool) -> Result<Run<G>> {
    let mut data = ramp(sizes.transfer_floats);
    let len = data.len();
    let (source, buffer, target) = (gpu.pinned(len)?, gpu.create(len)?, gpu.pinned(len)?);
    gpu.map(&source, |source| source.copy_from_slice(&data))?;
    Ok(Box::new(move |gpu| {
        disturb(&mut data);
        gpu.map(&source, disturb)?;
        let up = time(|| gpu.transfer(&source, &buffer))?;
        let down = time(|| gpu.transfer(&buffer, &target))?;
        gpu.map(&target, |got| check_equal(got, &data))??;
        Ok(if upload { up } else { down })
    }))
}

/// A chain of dispatches over buffers far larger than the device's caches.
pub fn saxpy<G: Gpu + 'static>(gpu: &mut G, sizes: Sizes) -> Result<Run<G>> {
    let data = ramp(sizes.saxpy_floats);
    let len = data.len();
    let (x, pair) = (gpu.create(len)?, [gpu.create(len)?, gpu.create(len)?]);
    gpu.write(&x, &data)?;
    let (mut got, mut round) = (vec![-1.0; len], 0);
    Ok(Box::new(move |gpu| {
        round += 1;
        let a = factor(round);
        // Checking the last run took long enough for the device to fall idle.
        for _ in 0..SAXPY_PASSES {
            gpu.launch(&Launch { buffers: [&x, &x, &pair[1]], a: 0.0, len, dependent: true })?;
        }
        gpu.wait()?;
        let elapsed = time(|| {
            for pass in 0..SAXPY_PASSES {
                let y = if pass == 0 { &x } else { &pair[(pass + 1) % 2] };
                gpu.launch(&Launch { buffers: [&x, y, &pair[pass % 2]], a, len, dependent: true })?;
            }
            gpu.wait()
        })?;
        gpu.read(&pair[(SAXPY_PASSES - 1) % 2], &mut got)?;
        check(&got, |i| (SAXPY_PASSES as f32 * a + 1.0) * data[i])?;
        Ok(elapsed)
    }))
}

/// The workloads that every contestant can run, or `None` for the others.
pub fn common<G: Gpu + 'static>(
    gpu: &mut G,
    workload: Workload,
    sizes: Sizes,
) -> Result<Option<Run<G>>> {
    Ok(Some(match workload {
        Workload::Chain => chain(gpu, sizes)?,
        Workload::Independent => independent(gpu, sizes)?,
        Workload::RoundTrip => round_trip(gpu, sizes.dispatches / 40)?,
        _ => return Ok(None),
    }))
}

/// The workloads that measure a library's allocator and staging, or `None` for the others.
pub fn of_libraries<G: Gpu + 'static>(
    gpu: &mut G,
    workload: Workload,
    sizes: Sizes,
) -> Result<Option<Run<G>>> {
    Ok(Some(match workload {
        Workload::Temporary => temporary(gpu, sizes)?,
        Workload::Upload => transfer(gpu, sizes, true)?,
        Workload::Download => transfer(gpu, sizes, false)?,
        _ => return common(gpu, workload, sizes),
    }))
}

/// The workloads in which the floor shows what the device can do, or `None` for the others.
pub fn of_the_floor<G: Replay + Pinned + 'static>(
    gpu: &mut G,
    workload: Workload,
    sizes: Sizes,
) -> Result<Option<Run<G>>> {
    Ok(Some(match workload {
        Workload::ReplayIndependent => replay_independent(gpu, sizes)?,
        Workload::ReplayChains => replay_chains(gpu, sizes)?,
        Workload::PinnedUpload => pinned(gpu, sizes, true)?,
        Workload::PinnedDownload => pinned(gpu, sizes, false)?,
        Workload::Saxpy => saxpy(gpu, sizes)?,
        _ => return common(gpu, workload, sizes),
    }))
}
