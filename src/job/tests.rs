//! Seeded fuzz tests of the parsers of jobs. Damaged input must give a value or an error.

use std::{fs, path::Path};

use super::{JobSpec, data::ArraySource, fuzz::fuzz};

fn loads(text: &str, folder: &Path) -> bool {
    let Ok(Some(source)) = ArraySource::parse(text, folder) else { return false };
    source.load("x", 0, &Default::default(), &mut Default::default()).is_ok_and(|array| {
        assert_eq!(array.len(), array.shape().iter().product::<usize>(), "{text}");
        // Printing and converting reach every field of a record.
        _ = (array.to_string(), array.convert(vkrun::ScalarType::F64));
        true
    })
}

#[test]
fn damaged_sources_never_panic() {
    let samples = [
        "zeros:f32:2x3",
        "fill:i8:2:-1",
        "iota:f16:3",
        "list:u64:1,2",
        "random:i64:2:-5:5",
        "random:f16:2:0:1",
    ];
    let empty = tempfile::tempdir().unwrap();
    fuzz(&samples.map(str::as_bytes), |text| loads(&String::from_utf8_lossy(text), empty.path()));
}

#[test]
fn damaged_data_files_never_panic() {
    let folder = tempfile::tempdir().unwrap();
    let sources = [
        "fortran.npy",
        "v2.npy",
        "records.npy",
        "bool.npy",
        "compressed.npz:a",
        "model.safetensors:bias",
        "rgb.png",
    ];
    for source in sources {
        let name = source.split(':').next().unwrap();
        let sample = fs::read(Path::new("tests/cli/data").join(name)).unwrap();
        fuzz(&[&sample], |bytes| {
            let path = folder.path().join(name);
            fs::write(&path, bytes).unwrap();
            let is_loaded = loads(source, folder.path());
            // Some file systems go to the disk each time that a file is overwritten.
            fs::remove_file(&path).unwrap();
            is_loaded
        });
    }
}

#[test]
fn a_damaged_job_that_still_reads_can_be_saved_and_read_again() {
    let path = Path::new("job.toml");
    fuzz(&[&fs::read("tests/formats/job-1.toml").unwrap()], |bytes| {
        let job = JobSpec::from_toml(&String::from_utf8_lossy(bytes), path);
        let Ok(saved) = job.and_then(|job| job.to_toml(Path::new(""))) else { return false };
        JobSpec::from_toml(&saved, path).unwrap_or_else(|error| panic!("{error} in\n{saved}"));
        true
    });
}
