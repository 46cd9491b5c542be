//! The kernels of the benchmark suite and of `doctor` on AMD's driver, with no card behind it
//! (`scripts/radv`). They are built and dispatched under validation, but nothing executes. So
//! these tests also show that each of them notices wrong values.

use std::time::Duration;

use vkrun::{
    ErrorKind, Health,
    bench::{Bench, Case},
};

use crate::support::{self, assert_error, process, seam::Seam};

/// Runs `test` in a process of its own, in which the driver prints the statistics of every kernel
/// that it compiles, and holds that none spills a register. `doctor` runs its kernels without the
/// layer, so the loader is told to add it; its errors then become `doctor`'s problems.
fn assert_no_spills(test: impl FnOnce()) {
    assert!(std::env::var_os("AMDGPU_GPU_ID").is_some(), "run this test through scripts/radv");
    if process::is_child() {
        return test();
    }
    let mut child = process::child();
    child.env("RADV_DEBUG", "shaderstats,nocache");
    child.env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation");
    let output = process::run(&mut child);
    process::repeat_skips(&output);
    let spills: Vec<_> = output.lines().filter(|line| line.starts_with("Spilled ")).collect();
    assert!(!spills.is_empty(), "the driver printed no statistics:\n{output}");
    assert!(spills.iter().all(|line| line.ends_with(": 0")), "a kernel spills:\n{output}");
}

#[test]
#[ignore = "it needs RADV with no card: scripts/pass radv"]
fn every_case_of_the_suite_is_dispatched_without_spills() {
    assert_no_spills(|| {
        let seam = Seam::new();
        let bench = Bench::new().warm_up(Duration::ZERO).max_time(Duration::ZERO);
        support::with_context_on(&seam, |ctx| {
            for &case in Case::ALL {
                let before = seam.count("vkCmdDispatch");
                match case.run(ctx, &bench) {
                    Err(error) if error.kind() == ErrorKind::Unsupported => {
                        assert!(matches!(case, Case::F16 | Case::Matrix), "{error}");
                        support::skip(error);
                        continue;
                    }
                    // A copy to memory that the host can map needs no GPU.
                    Ok(_) if matches!(case, Case::Upload | Case::Download) => {}
                    figure => assert_error(figure, ErrorKind::Validation, &["wrong values"]),
                }
                let has_kernel = !matches!(case, Case::Upload | Case::Download);
                assert!(!has_kernel || seam.count("vkCmdDispatch") > before, "{case:?}");
            }
            Ok(())
        });
    });
}

#[test]
#[ignore = "it needs RADV with no card: scripts/pass radv"]
fn doctor_dispatches_its_kernel_and_finds_that_nothing_ran() {
    assert_no_spills(|| {
        let seam = Seam::new();
        let diagnosis = vkrun::doctor(vkrun::RuntimeConfig::new().entry(seam.entry()));
        let problems = diagnosis.findings().iter().filter(|it| it.health() == Health::Problem);
        let problems: Vec<_> = problems.map(|it| it.text()).collect();
        assert_eq!(problems, ["a kernel ran, but its results are wrong"], "{diagnosis}");
        assert!(seam.count("vkCmdDispatch") > 0);
    });
}
