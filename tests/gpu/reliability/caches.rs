//! A damaged pipeline cache never reaches the driver, which would trust it.

use std::{fs, path::Path};

use super::jobs::small_job;
use crate::support::{
    self,
    seam::{Detail, Gpu, Seam},
};

/// Runs a job with its cache in `folder`. Returns whether the driver was given cached data.
fn driver_gets_data(folder: &Path, gpu: Gpu) -> bool {
    let seam = Seam::new().gpu(gpu);
    seam.record();
    support::with_runtime_on(&seam, support::config().cache_dir(folder), |runtime| {
        small_job(&support::context(runtime)?)
    });
    seam.calls().iter().any(|call| matches!(call.detail, Detail::PipelineCache { bytes: 1.. }))
}

fn change_files(folder: &Path, change: &dyn Fn(&mut Vec<u8>)) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            change_files(&path, change);
        } else {
            let mut bytes = fs::read(&path).unwrap();
            change(&mut bytes);
            fs::write(&path, bytes).unwrap();
        }
    }
}

#[test]
fn a_cache_file_that_is_empty_cut_short_or_bit_flipped_is_discarded_and_replaced() {
    let damages: [fn(&mut Vec<u8>); 5] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() - 1),
        |bytes| bytes.truncate(7),
        |bytes| bytes[0] ^= 1,
        |bytes| *bytes.last_mut().unwrap() ^= 0x80,
    ];
    let folder = tempfile::tempdir().unwrap();
    assert!(!driver_gets_data(folder.path(), Gpu::profile()));
    for (index, damage) in damages.iter().enumerate() {
        assert!(driver_gets_data(folder.path(), Gpu::profile()), "before damage {index}");
        change_files(folder.path(), damage);
        assert!(!driver_gets_data(folder.path(), Gpu::profile()), "after damage {index}");
    }
}

#[test]
fn the_cache_of_another_driver_is_not_used() {
    let others = [
        Gpu::profile().properties(|it| it.pipeline_cache_uuid[0] ^= 1),
        Gpu::profile().properties(|it| it.device_id ^= 1),
        Gpu::profile().properties(|it| it.vendor_id ^= 1),
    ];
    for other in others {
        let folder = tempfile::tempdir().unwrap();
        driver_gets_data(folder.path(), Gpu::profile());
        assert!(!driver_gets_data(folder.path(), other));
    }
}

#[test]
fn a_cache_folder_that_cannot_be_made_costs_only_the_cache() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for _ in 0..2 {
        assert!(!driver_gets_data(&file.path().join("cache"), Gpu::profile()));
    }
}
