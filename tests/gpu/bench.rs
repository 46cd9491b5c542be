//! Measuring and tuning. No test depends on a real time: where times matter, the clock is made up.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use vkrun::{
    Buffer, Context, DeviceKind, Error, ErrorKind, Kernel, Result,
    bench::{Bench, Case, Ceilings, Tuner, Verdict, Warning, Workload},
};

use crate::support::{
    assert_error, config, context, kernel,
    seam::{Gpu, Seam},
    skip, with_context, with_context_on, with_runtime,
};

/// Adds `step` to `x[0]`, and keeps the largest value that it ever met in `seen[0]`.
const STEP: &str = "#version 450
    layout(binding = 0) buffer X { uint x[]; };
    layout(binding = 1) buffer Seen { uint seen[]; };
    layout(push_constant) uniform P { uint step; };
    void main() { seen[0] = max(seen[0], x[0]); x[0] += step; }";

struct Stepper {
    kernel: Kernel,
    x: Buffer<u32>,
    seen: Buffer<u32>,
}

impl Stepper {
    fn new(ctx: &Context) -> Result<Self> {
        Ok(Self { kernel: kernel(ctx, STEP), x: ctx.upload(&[5])?, seen: ctx.zeros(1)? })
    }

    fn run(&self, ctx: &Context, step: u32) -> Result<()> {
        let mut dispatch = ctx.dispatch(&self.kernel);
        dispatch.bind("x", &self.x).bind("seen", &self.seen).push("step", step).groups(1).run()
    }

    fn workload(&self, ctx: &Context) -> Workload<'_> {
        Workload::new(ctx, |ctx| self.run(ctx, 1))
    }
}

fn quick() -> Bench {
    Bench::new().warm_up(Duration::ZERO).max_time(Duration::ZERO)
}

/// Ends on precision alone.
fn unhurried() -> Bench {
    Bench::new().warm_up(Duration::ZERO).min_time(Duration::ZERO).max_time(Duration::MAX)
}

/// A device on which two timestamps are 3 µs apart, plus the nanoseconds in the cell.
fn made_up_clock() -> (Seam, Arc<AtomicU64>) {
    let (seam, work) =
        (Seam::new().gpu(Gpu::real().timestamps(1.0, 64)), Arc::<AtomicU64>::default());
    let (ns, mut first_of_pair) = (work.clone(), None);
    seam.rewrite_timestamps(move |real| match first_of_pair.take() {
        None => {
            first_of_pair = Some(real);
            1 << 40
        }
        Some(first) if real < first => (1 << 40) - 3000 - ns.load(Relaxed),
        Some(_) => (1 << 40) + 3000 + ns.load(Relaxed),
    });
    (seam, work)
}

fn set(work: &AtomicU64, ns: u64) -> Result<()> {
    work.store(ns, Relaxed);
    Ok(())
}

#[test]
fn every_run_meets_the_first_contents_of_a_restored_buffer() {
    with_context(|ctx| {
        let stepper = Stepper::new(ctx)?;
        let workload = stepper.workload(ctx).restore(&stepper.x)?.check(&stepper.x, |x| x == [6]);
        for cold in [false, true] {
            let measurement = quick().cold_cache(cold).measure(&workload)?;
            assert_eq!((measurement.batch(), measurement.samples_ns().len()), (1, 6));
            assert_eq!((stepper.seen.to_vec()?, stepper.x.to_vec()?), (vec![5], vec![5]));
        }
        quick().measure(&stepper.workload(ctx))?;
        assert!(stepper.seen.to_vec()?[0] > 10, "without `restore`, runs build on each other");
        Ok(())
    });
}

#[test]
fn wrong_work_is_not_timed_even_if_the_output_was_right_before() {
    with_context(|ctx| {
        let (output, runs) = (ctx.upload(&[7u32])?, Cell::new(0));
        let idle = Workload::new(ctx, |_| {
            runs.set(runs.get() + 1);
            Ok(())
        })
        .check(&output, |x| x == [7]);
        assert_error(quick().measure(&idle), ErrorKind::Validation, &["wrong values"]);
        assert_eq!(runs.get(), 1);
        Ok(())
    });
}

#[test]
fn a_tiny_kernel_is_batched_and_the_timer_is_not_in_its_time() {
    let (seam, work) = made_up_clock();
    with_context_on(&seam, |ctx| {
        // The lone first run takes no time, which asks for the largest batch. In that, each run
        // adds 10 µs to the clock.
        let (stepper, calls) = (Stepper::new(ctx)?, Cell::new(0));
        let workload = Workload::new(ctx, |ctx| {
            work.store(10_000 * calls.replace(calls.get() + 1), Relaxed);
            stepper.run(ctx, 1)
        });
        let measurement = unhurried().measure(&workload)?;
        assert_eq!((measurement.batch(), measurement.time_ns().median()), (1024, 10_000.0));
        // Two samples at a batch of 1; then one to confirm the batch, one to warm up, and 20.
        assert_eq!(stepper.x.to_vec()?, [5 + 2 + 22 * 1024]);
        Ok(())
    });
}

#[test]
fn a_cold_cache_adds_one_dispatch_outside_the_timestamps_of_each_sample() {
    let seam = Seam::new();
    with_context_on(&seam, |ctx| {
        let x = ctx.zeros::<u32>(1)?;
        let workload = Workload::new(ctx, |_| x.fill(0)).data_bytes(4).zero_data(true);
        let warnings = quick().measure(&workload)?.warnings().to_vec();
        assert_eq!(seam.count("vkCmdDispatch"), 0);
        for expected in [Warning::FitsCache, Warning::ZeroData, Warning::Validation] {
            assert!(warnings.contains(&expected), "{warnings:?}");
        }
        let is_cpu = ctx.physical_device().kind() == DeviceKind::Cpu;
        assert_eq!(warnings.contains(&Warning::SoftwareDevice), is_cpu);

        let cold = quick().cold_cache(true).measure(&workload)?;
        assert_eq!(seam.count("vkCmdDispatch"), 1 + cold.samples_ns().len());
        assert!(!cold.warnings().contains(&Warning::FitsCache));
        Ok(())
    });
}

#[test]
fn without_timestamps_the_time_is_wall_time_and_says_so() {
    with_context_on(&Seam::new().gpu(Gpu::real().timestamps(1.0, 0)), |ctx| {
        let measurement = quick().measure(&Stepper::new(ctx)?.workload(ctx))?;
        assert!(measurement.warnings().contains(&Warning::NoTimestamps));
        assert_eq!(measurement.time_ns(), measurement.wall_ns());
        Ok(())
    });
}

#[test]
fn two_workloads_are_timed_in_turns() {
    let (seam, work) = made_up_clock();
    with_context_on(&seam, |ctx| {
        // The device gets 0.1% slower with every run, which is 8% over the comparison.
        let (runs, work, x) = (&Cell::new(0), &work, &ctx.zeros::<u32>(1)?);
        let costing = |ns: f64| {
            Workload::new(ctx, |_| x.fill(0).and(set(work, 0))).reset(move |_| {
                runs.set(runs.get() + 1);
                set(work, (ns * 1.001f64.powi(runs.get())) as u64)
            })
        };
        let verdict = |ns| {
            Ok::<_, Error>(unhurried().compare(&costing(1e6), &costing(ns))?.ratio().verdict())
        };
        assert_eq!(verdict(1e6)?, Verdict::Same);
        assert_eq!(verdict(1.03e6)?, Verdict::Slower);
        assert_eq!(verdict(0.97e6)?, Verdict::Faster);
        Ok(())
    });
}

#[test]
fn the_tuner_finds_the_fastest_right_candidate_and_remembers_it() {
    let (seam, work) = made_up_clock();
    let folder = tempfile::tempdir().unwrap();
    with_context_on(&seam, |ctx| {
        let (stepper, work) = (&Stepper::new(ctx)?, &work);
        // Each is a time in microseconds and a step, of which only 1 is right and 0 is refused.
        let candidates = [(50, 1), (1, 0), (20, 1), (2, 9), (90, 1)];
        let prepare = |&(us, step): &(u64, u32)| {
            if step == 0 {
                return Err(Error::new(ErrorKind::LimitExceeded, "it does not fit"));
            }
            // The timer is calibrated after the capture, and each sample follows a reset.
            let run = move |ctx: &Context| {
                work.store(0, Relaxed);
                stepper.run(ctx, step)
            };
            let workload = Workload::new(ctx, run).restore(&stepper.x)?;
            Ok(workload.check(&stepper.x, |x| x == [6]).reset(move |_| set(work, us * 1000)))
        };
        let tuner = Tuner::new(ctx, "step").bench(unhurried()).cache_dir(folder.path());

        let tuned = tuner.tune(&candidates, prepare)?;
        assert_eq!(*tuned.winner(), (20, 1));
        let samples = |trial: &Result<vkrun::bench::Measurement>| {
            trial.as_ref().map(|m| m.samples_ns().len()).map_err(Error::kind)
        };
        assert_eq!(
            tuned.trials().iter().map(samples).collect::<Vec<_>>(),
            [Ok(20), Err(ErrorKind::LimitExceeded), Ok(20), Err(ErrorKind::Validation), Ok(6)]
        );
        assert_eq!(stepper.x.to_vec()?, [5]);

        let again = tuner.tune(&candidates, |_| panic!("it should be remembered"))?;
        assert_eq!((*again.winner(), again.trials().len()), ((20, 1), 0));
        assert_eq!(tuner.clone().problem(2).tune(&candidates, prepare)?.trials().len(), 5);
        let hopeless = tuner.tune(&[(2, 9)], prepare);
        assert_error(hopeless, ErrorKind::Validation, &["no candidate of `step`", "(2, 9)"]);
        Ok(())
    });
}

#[test]
fn ceilings_of_a_part_of_the_suite_do_not_pass_for_the_devices() {
    let folder = tempfile::tempdir().unwrap();
    with_runtime(config().cache_dir(folder.path()), |runtime| {
        let ctx = context(runtime)?;
        Ceilings::from_figures(&[]).store(ctx.adapter());
        assert!(folder.path().join("ceilings").exists());
        assert_eq!(Ceilings::cached(ctx.adapter()), None);
        Ok(())
    });
}

#[test]
fn every_case_of_the_suite_gives_right_values() {
    if crate::support::is_posing() {
        return skip("the suite sizes its work for a card, and this one is made up");
    }
    with_context(|ctx| {
        for &case in Case::ALL {
            match case.run(ctx, &quick()) {
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    assert!(matches!(case, Case::F16 | Case::Matrix), "{error}");
                    skip(error);
                }
                figure => {
                    let figure = figure?;
                    let has_rate = figure.bytes().or(figure.operations()).is_some();
                    assert!(has_rate || case.ceiling().is_none(), "{case:?}");
                }
            }
        }
        Ok(())
    });
}

#[test]
fn work_that_misses_the_lent_context_is_refused_and_not_timed() {
    let seam = crate::support::seam::Seam::profile();
    let messages = crate::support::messages_of(&seam, crate::support::config(), |runtime| {
        let outer = &crate::support::context(runtime)?;
        let Stepper { kernel, x, seen } = Stepper::new(outer)?;
        let astray = Workload::new(outer, |_| {
            outer.dispatch(&kernel).bind(0, &x).bind(1, &seen).push("step", 1).groups(1).run()
        });
        assert_error(
            Bench::new().measure(&astray),
            ErrorKind::InvalidArgument,
            &["nothing to time"],
        );
        Ok(())
    });
    assert!(messages.iter().map(|message| message.id()).eq(["vkrun-not-captured"]));
}

#[test]
fn a_graph_with_temporaries_can_be_checked_and_timed() {
    with_context(|ctx| {
        let (x, y) = (ctx.upload(&[7u32; 4])?, ctx.zeros::<u32>(4)?);
        let (graph, ()) = ctx.capture(|ctx| {
            let temporary = ctx.zeros::<u32>(4)?;
            temporary.slice(..2)?.copy_from(&x.slice(..2)?)?;
            y.copy_from(&temporary)
        })?;
        let bench = Bench::new().warm_up(Duration::ZERO).max_time(Duration::from_millis(20));
        let right = Workload::from_graph(&graph).check(&y, |y| y == [7, 7, 0, 0]);
        assert!(bench.measure(&right)?.time_ns().median() > 0.0);
        let wrong = Workload::from_graph(&graph).check(&y, |y| y == [7; 4]);
        assert_error(bench.measure(&wrong), ErrorKind::Validation, &["wrong values"]);
        Ok(())
    });
}
