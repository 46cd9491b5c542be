//! The cost of the runtime, beside a plain `ash` loop as the floor. Every run is verified.
//!
//! `cargo bench` runs all of it, and `cargo bench -- chain` the workloads that match.

mod contest;

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};

use contest::{
    Contestant, Result, Sizes, Trial, Workload, clocks::Clocks, floor::Floor, ours::Vkrun,
    workloads,
};

fn main() -> Result<()> {
    let mut vkrun = Vkrun::open()?;
    let adapter = vkrun::runtime()?.default_adapter()?;
    let sizes = Sizes::for_device(adapter.physical_device());
    let mut floor = Floor::open(adapter.physical_device().name())?;
    let mut clocks = Clocks::new(adapter.physical_device())?;
    println!("On {}", adapter.physical_device().name());

    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    for (name, workload) in Workload::ALL {
        let steps = workloads::steps(workload, sizes) as u64;
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat).throughput(
            match workloads::bytes(workload, sizes) {
                Some(bytes) => Throughput::BytesDecimal(steps * bytes as u64),
                None => Throughput::Elements(steps),
            },
        );
        let contestants: [(_, &mut dyn Contestant); 2] =
            [("vkrun", &mut vkrun), ("ash", &mut floor)];
        for (name, contestant) in contestants {
            let Some(mut trial) = contestant.enter(workload, sizes)? else { continue };
            let mut is_tuned = false;
            group.bench_function(name, |bencher| {
                clocks.raise().expect("the device works");
                if !std::mem::replace(&mut is_tuned, true) {
                    trial.tune().expect("the workload gives the right result");
                }
                bencher.iter_custom(|runs| total(&mut trial, runs));
            });
        }
    }
    criterion.final_summary();
    Ok(())
}

fn total(trial: &mut Trial, runs: u64) -> Duration {
    (0..runs).map(|_| trial.run().expect("the workload gives the right result")).sum()
}
