//! Seeded fuzz tests of the tool's parsers. Damaged input must give a value or an error.
//!
//! `VKRUN_TEST_ROUNDS` makes them longer, and `VKRUN_TEST_SEED` gives other input.

use std::{env, fs, ops::Range, path::Path};

use fastrand::Rng;

use crate::{data::Source, job::JobSpec};

/// One seed for each round, of which there are `rounds` by default.
pub fn seeds(rounds: u64) -> Range<u64> {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("VKRUN_TEST_SEED", 0) << 32;
    first..first + setting("VKRUN_TEST_ROUNDS", rounds)
}

/// Words that mean something to one parser or another.
const TOKENS: &[&str] = &[
    ":",
    ",",
    "x",
    "=",
    ".",
    "-",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "'",
    "\"",
    "\\",
    "\n",
    "\0",
    "é",
    "0",
    "nan",
    "inf",
    "1e308",
    "0x",
    "True",
    "V0",
    "bool",
    "bf16",
    "u64",
    "raw:",
    ".npz:",
    "18446744073709551615",
    "170141183460469231731687303715884105727",
    "-170141183460469231731687303715884105728",
    "[[dispatch]]",
];

/// `original` with a few changes, which are the same for the same seed.
fn mutate(original: &[u8], seed: u64) -> Vec<u8> {
    let (mut rng, mut bytes) = (Rng::with_seed(seed), original.to_vec());
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..5));
        let new = match rng.u8(..8) {
            0 => {
                bytes.truncate(start);
                continue;
            }
            1 => vec![0xff; end - start],
            2..5 => (start..end).map(|_| rng.u8(..)).collect(),
            _ => TOKENS[rng.usize(..TOKENS.len())].into(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

/// Feeds variants of each sample to `accepts`. Both outcomes must occur, or the variants are not
/// reaching the parser.
pub fn fuzz(samples: &[&[u8]], mut accepts: impl FnMut(&[u8]) -> bool) {
    for sample in samples {
        let name = String::from_utf8_lossy(sample);
        assert!(accepts(sample), "{name}");
        let accepted = seeds(2000).filter(|&seed| accepts(&mutate(sample, seed))).count();
        assert!(0 < accepted && accepted < seeds(2000).count(), "{accepted} variants of {name}");
    }
}

fn loads(text: &str, folder: &Path) -> bool {
    let Ok(Some(source)) = Source::parse(text, folder) else { return false };
    source.load("x", 0).is_ok_and(|array| {
        assert_eq!(array.len(), array.shape().iter().product::<usize>(), "{text}");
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
