//! Random programs on several threads and contexts, against a model on the CPU.
//!
//! `VKRUN_TEST_SEED` picks other programs. The long run is `-- --ignored a_long_random`, and
//! `VKRUN_TEST_DISPATCHES` sets its length.

use std::{ops::Range, thread, time::Instant};

use fastrand::Rng;
use vkrun::{Buffer, Context, Readback, Result, Runtime, RuntimeConfig, Tensor, Validation, ops};

use super::jobs::{ALIGNED, Kernels, stepped};
use crate::support::{self, process::Usage};

const THREADS: u64 = 4;
const SLOTS: usize = 6;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// A buffer, and what it must hold once the work so far has run.
struct Slot {
    buffer: Buffer<u32>,
    model: Vec<u32>,
}

/// What the steps of a program are made of.
#[derive(Clone, Copy, PartialEq)]
enum Mix {
    Kernels,
    KernelsAndOps,
}

#[derive(Clone, Copy, PartialEq)]
enum Work {
    /// `to = stepped(from, k)`
    Kernel,
    /// The same, as a fused expression of `ops`.
    Expression,
    /// The running sums of `from`, through a temporary from `uninit`.
    PrefixSum,
}

/// It works in place when `from` and `to` are one.
#[derive(Clone)]
struct Step {
    work: Work,
    from: (usize, Range<usize>),
    to: (usize, Range<usize>),
    k: u32,
}

/// One thread's program. It has a context of its own, and one that all threads share.
struct Program {
    rng: Rng,
    mix: Mix,
    kernels: Kernels,
    contexts: [Context; 2],
    /// The first half is on the first context.
    slots: Vec<Slot>,
    pending: Vec<(Readback<u32>, Vec<u32>)>,
    dispatches: u64,
}

impl Program {
    fn new(shared: &Context, mix: Mix, seed: u64) -> Result<Self> {
        let mut program = Self {
            rng: Rng::with_seed(seed),
            mix,
            kernels: Kernels::new(shared)?,
            contexts: [shared.clone(), Context::with_adapter(shared.adapter())?],
            slots: Vec::new(),
            pending: Vec::new(),
            dispatches: 0,
        };
        program.slots =
            (0..2 * SLOTS).map(|at| program.new_slot(at / SLOTS)).collect::<Result<_>>()?;
        Ok(program)
    }

    fn values(&mut self, len: usize) -> Vec<u32> {
        let first = self.rng.u32(..);
        (0..len as u32).map(|i| first.wrapping_add(i)).collect()
    }

    fn new_slot(&mut self, side: usize) -> Result<Slot> {
        let most = if self.rng.u8(..16) == 0 { 1 << 16 } else { 1 << 9 };
        let len = self.rng.usize(1..most);
        let way = self.rng.u8(..5);
        let model = if way < 2 { vec![0; len] } else { self.values(len) };
        let ctx = &self.contexts[side];
        let buffer = match way {
            0 => ctx.zeros(len)?,
            1 => ctx.pinned(len)?,
            _ => ctx.upload(&model)?,
        };
        Ok(Slot { buffer, model })
    }

    fn slot_on(&mut self, side: usize) -> usize {
        side * SLOTS + self.rng.usize(..SLOTS)
    }

    /// Ranges of one length in two slots, which start at multiples of `alignment`.
    fn ranges(&mut self, slots: [usize; 2], alignment: usize) -> [Range<usize>; 2] {
        let lens = slots.map(|slot| self.slots[slot].model.len());
        let starts = lens.map(|len| self.rng.usize(..len) / alignment * alignment);
        let len = self.rng.usize(1..=(lens[0] - starts[0]).min(lens[1] - starts[1]).min(256));
        starts.map(|start| start..start + len)
    }

    fn view(&self, (slot, range): &(usize, Range<usize>)) -> Result<Buffer<u32>> {
        self.slots[*slot].buffer.slice(range.clone())
    }

    fn steps(&mut self, side: usize) -> Vec<Step> {
        let count = if self.mix == Mix::Kernels { 24 } else { 4 };
        let step = |_| {
            let (from, to) = (self.slot_on(side), self.slot_on(side));
            let work = match self.mix {
                Mix::Kernels => Work::Kernel,
                Mix::KernelsAndOps => {
                    [Work::Kernel, Work::Expression, Work::PrefixSum][self.rng.usize(..3)]
                }
            };
            // An operation takes a view at any offset.
            let alignment = if work == Work::Kernel { ALIGNED } else { 1 };
            let [source, target] = self.ranges([from, to], alignment);
            let source = if from == to { target.clone() } else { source };
            Step { work, from: (from, source), to: (to, target), k: self.rng.u32(..) }
        };
        (0..count).map(step).collect()
    }

    fn record(&self, ctx: &Context, steps: &[Step]) -> Result<()> {
        let tensor =
            |place: &(usize, Range<usize>)| Tensor::new(self.view(place)?, &[place.1.len()]);
        steps.iter().try_for_each(|Step { work, from, to, k }| match work {
            Work::Kernel if from == to => self.kernels.step(ctx, &self.view(to)?, *k),
            Work::Kernel => self.kernels.map(ctx, &self.view(from)?, &self.view(to)?, *k),
            Work::Expression => {
                ops::add(&ops::mul(&tensor(from)?, 3u32), *k).run_into(ctx, &tensor(to)?)
            }
            Work::PrefixSum => {
                let sums = ops::prefix_sum(&tensor(from)?).run(ctx)?;
                self.view(to)?.copy_from(sums.buffer())
            }
        })
    }

    fn model(&mut self, steps: &[Step]) {
        for Step { work, from, to, k } in steps {
            let mut sum = 0u32;
            for (i, j) in from.1.clone().zip(to.1.clone()) {
                let value = self.slots[from.0].model[i];
                sum = sum.wrapping_add(value);
                self.slots[to.0].model[j] =
                    if *work == Work::PrefixSum { sum } else { stepped(value, *k) };
            }
        }
        self.dispatches += steps.len() as u64;
    }

    fn check(&self, slot: usize) -> Result<()> {
        let Slot { buffer, model } = &self.slots[slot];
        assert!(buffer.to_vec()? == *model, "slot {slot} after {} dispatches", self.dispatches);
        Ok(())
    }

    fn check_pending(&mut self) -> Result<()> {
        for (read_back, model) in self.pending.drain(..) {
            assert!(read_back.wait()? == model, "a read-back after {} dispatches", self.dispatches);
        }
        Ok(())
    }

    fn act(&mut self) -> Result<()> {
        let side = self.rng.usize(..2);
        let ctx = self.contexts[side].clone();
        // `other` is on the other context one time in eight.
        let other_side = side ^ usize::from(self.rng.u8(..8) == 0);
        let (slot, other) = (self.slot_on(side), self.slot_on(other_side));
        let [range, other_range] = self.ranges([slot, other], 1);
        // A program with operations is short, so more of its steps are in graphs.
        let first_graph = if self.mix == Mix::Kernels { 50 } else { 30 };
        match self.rng.u8(..100) {
            choice if choice < first_graph => {
                let steps = self.steps(side);
                self.record(&ctx, &steps)?;
                self.model(&steps);
            }
            0..=50 => {
                let steps = self.steps(side);
                let (graph, ()) = ctx.capture(|ctx| self.record(ctx, &steps))?;
                for _ in 0..3 {
                    graph.replay()?;
                    self.model(&steps);
                }
            }
            51..60 => {
                let values = self.values(range.len());
                self.view(&(slot, range.clone()))?.write(&values)?;
                self.slots[slot].model[range].copy_from_slice(&values);
            }
            60..68 => {
                let value = self.rng.u32(..);
                self.view(&(slot, range.clone()))?.fill(value)?;
                self.slots[slot].model[range].fill(value);
            }
            68..80 if slot != other => {
                let source = self.view(&(other, other_range.clone()))?;
                self.view(&(slot, range.clone()))?.copy_from(&source)?;
                let values = self.slots[other].model[other_range].to_vec();
                self.slots[slot].model[range].copy_from_slice(&values);
            }
            80..88 => {
                // Its values are checked only later, so that it is dropped with work in flight.
                let fresh = self.new_slot(side)?;
                let Slot { buffer, model } = std::mem::replace(&mut self.slots[slot], fresh);
                self.pending.push((buffer.read_async()?, model));
            }
            88..90 => {
                let across = self.slot_on(1 - side);
                self.slots.swap(slot, across);
                self.slots[slot].buffer.move_to(&ctx)?;
                self.slots[across].buffer.move_to(&self.contexts[1 - side])?;
            }
            90..93 => self.check(slot)?,
            93..96 => self.check_pending()?,
            96..99 => ctx.flush()?,
            _ => ctx.wait()?,
        }
        Ok(())
    }

    fn run_until(&mut self, dispatches: u64) -> Result<()> {
        while self.dispatches < dispatches {
            self.act()?;
        }
        self.check_pending()?;
        (0..self.slots.len()).try_for_each(|slot| self.check(slot))
    }
}

/// Runs at least this many dispatches, and calls `sample` with the count after each tenth.
fn run(runtime: &Runtime, mix: Mix, dispatches: u64, mut sample: impl FnMut(u64)) -> Result<()> {
    let seed = setting("VKRUN_TEST_SEED", 1);
    println!("seed {seed}");
    let shared = support::context(runtime)?;
    let new = |thread| Program::new(&shared, mix, seed.wrapping_mul(THREADS).wrapping_add(thread));
    let mut programs = (0..THREADS).map(new).collect::<Result<Vec<_>>>()?;
    for tenth in 1..=10 {
        let each = (dispatches * tenth / 10).div_ceil(THREADS);
        thread::scope(|scope| {
            let threads: Vec<_> =
                programs.iter_mut().map(|it| scope.spawn(move || it.run_until(each))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
        sample(programs.iter().map(|program| program.dispatches).sum());
    }
    Ok(())
}

#[test]
fn random_programs_match_the_model() {
    support::with_runtime(support::config(), |runtime| run(runtime, Mix::Kernels, 12_000, |_| {}));
}

#[test]
fn random_programs_with_operations_match_the_model() {
    let dispatches = setting("VKRUN_TEST_DISPATCHES", 1500);
    support::with_runtime(support::config(), |it| run(it, Mix::KernelsAndOps, dispatches, |_| {}));
}

/// The programs have no bug, so any message is a false alarm.
#[test]
#[cfg(feature = "sanitize")]
fn random_programs_match_the_model_under_the_sanitizer() {
    let config = support::config().sanitize(vkrun::SanitizerModes::DEFAULT);
    let dispatches = setting("VKRUN_TEST_DISPATCHES", 400);
    let mut messages = support::messages_of(&support::seam::Seam::profile(), config, |it| {
        run(it, Mix::KernelsAndOps, dispatches, |_| {})
    });
    let is_for_a_limit = |it: &mut vkrun::Message| {
        it.id() == "vkrun-not-checked" && it.summary().contains("DescriptorStorageBuffers")
    };
    for gap in messages.extract_if(.., is_for_a_limit) {
        let kernel = gap.kernel().unwrap();
        support::skip(format_args!("`{kernel}` has no storage buffer left for the sanitizer"));
    }
    support::assert_no_messages(&messages);
}

#[test]
#[ignore = "ten million dispatches: for a real GPU"]
fn a_long_random_program_matches_the_model_and_its_memory_levels_off() -> Result<()> {
    const MIB: f64 = (1 << 20) as f64;
    let runtime = Runtime::new(RuntimeConfig::new().validation(Validation::Off))?;
    let adapter = runtime.default_adapter()?;
    support::note(format_args!("{}", adapter.physical_device().name()));
    support::note("dispatches  seconds  host MiB  device MiB");
    let (start, mut samples) = (Instant::now(), Vec::new());
    run(&runtime, Mix::Kernels, setting("VKRUN_TEST_DISPATCHES", 10_000_000), |done| {
        let host = Usage::now().map_or(0, |usage| usage.resident_bytes) as f64 / MIB;
        let stats = adapter.memory_stats();
        let device = (stats.live_bytes + stats.cached_bytes) as f64 / MIB;
        let seconds = start.elapsed().as_secs_f64();
        support::note(format_args!("{done:>10}  {seconds:>7.1}  {host:>8.1}  {device:>10.1}"));
        samples.push([host, device]);
    })?;
    // Over five million dispatches, a leak of 4 bytes each would be caught.
    for (side, name) in ["host", "device"].into_iter().enumerate() {
        let most = |samples: &[[f64; 2]]| samples.iter().map(|s| s[side]).fold(0.0, f64::max);
        assert!(most(&samples[5..]) <= most(&samples[..5]) + 16.0, "{name} memory grows");
    }
    Ok(())
}
