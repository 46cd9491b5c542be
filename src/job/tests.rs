//! Seeded fuzz tests of the parsers of jobs. Damaged input must give a value or an error.

use std::{fs, path::Path};

use vkrun::Compiler;

use super::{
    Job, JobLoader, JobSpec,
    data::ArraySource,
    fuzz::{fuzz, seeds},
};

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

/// Loads variants of the sample with rounds, from a folder that has its files.
struct RoundsSample {
    folder: tempfile::TempDir,
    loader: JobLoader,
    text: String,
}

impl RoundsSample {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            ("tests/cli/shaders", "shaders", "step.comp"),
            ("tests/cli/shaders", "shaders", "particles.comp"),
            ("tests/formats", "jobs", "particles-1.csv"),
        ];
        for (from, to, name) in files {
            fs::create_dir_all(folder.path().join(to)).unwrap();
            fs::copy(Path::new(from).join(name), folder.path().join(to).join(name)).unwrap();
        }
        let loader = JobLoader::new(Compiler::new().cache_dir(folder.path().join("cache")));
        Self {
            folder,
            loader,
            text: fs::read_to_string("tests/formats/job-1-rounds.toml").unwrap(),
        }
    }

    fn load(&mut self, text: &str) -> vkrun::Result<Job> {
        let spec = JobSpec::from_toml(text, &self.folder.path().join("jobs/job.toml"))?;
        self.loader.load(&spec.filled_for_one_run(None, &mut [])?.0)
    }
}

#[test]
fn a_damaged_job_with_rounds_loads_or_is_refused() {
    let mut sample = RoundsSample::new();
    let text = sample.text.clone();
    fuzz(&[text.as_bytes()], |bytes| sample.load(&String::from_utf8_lossy(bytes)).is_ok());
}

/// Texts of the sample, each with others that may stand in its place, between spaces.
const ODD_VALUES: [(&str, &str); 14] = [
    ("rounds = 3", "rounds=0 rounds=1 rounds=4 rounds=-1 rounds=1.5 rounds='{round}' rounds=1e19"),
    ("\"a,b\"", "'a,a' 'a' 'a,b,end' 'a,end','end,b' 'p,q' 'a,flat' 'from,to' 'a[0],b' [] [[]] ''"),
    ("FIRST = 2", "FIRST='{DIGIT}' FIRST='{round}' FIRST=-1 FIRST='x' round=1 FIRST='{2**127}'"),
    ("round + FIRST", "round 1//round round-1 DIGIT 2**(40*round) } round}{round"),
    ("once = true", "once=false once='{round}' once=2 once=[] once='{FIRST}'"),
    ("\"glsl\"", "'wgsl' 'spvasm' '' '{round}' 'GLSL' []"),
    (
        "uninit:u32:1",
        "uninit:u32:0 uninit:struct:1 uninit:f32:1 uninit:u32:1x1 uninit:u32 uninit::",
    ),
    ("iota:struct:2", "uninit:struct:2 iota:struct:0 iota:struct:2x1 zeros:u8:64 particles-1.csv"),
    ("\"q.id\"", "'q.' 'q.position' 'q.id[0]' 'q[0].id' 'p.id' 'a.id' '.id' 'q.id.id'"),
    ("3x64", "0x64 3x0 3x1x64 192 1"),
    ("[:,0]", "[] [:] [::] [1:1,0] [-3,-64] [0,0,0] [,] [3] [:,0].x [-9223372036854775807:]"),
    (
        "[{round}]",
        "[{round}:] [:{round}] [-{round}] [{round},0] [{round}][0] [9223372036854775807]",
    ),
    ("flat[0:64]", "flat[0:0] flat[-1] flat[64:0] flat[128:] p[0] p.id q[1:] arena[1:2] [0] a[0]"),
    ("p[1].position", "p[0:0].mass p.position[-1] p[1].position[3] q[-1] p[:].id p. p[0,0] to[0]"),
];

#[test]
fn odd_values_of_rounds_variables_and_parts_load_or_are_refused() {
    let (mut sample, mut loaded) = (RoundsSample::new(), 0);
    for seed in seeds(400) {
        let (mut rng, mut text) = (fastrand::Rng::with_seed(seed), sample.text.clone());
        for _ in 0..rng.usize(1..4) {
            let (usual, others) = ODD_VALUES[rng.usize(..ODD_VALUES.len())];
            assert!(sample.text.contains(usual), "{usual}");
            text = text.replacen(usual, rng.choice(Vec::from_iter(others.split(' '))).unwrap(), 1);
        }
        match sample.load(&text) {
            Ok(job) => {
                let is_given = |count: &u64| text.contains(&format!("rounds={count}\n"));
                let rounds = [0, 1, 4].into_iter().find(is_given).unwrap_or(3);
                let once = text.matches("once = true").count() as u64;
                assert_eq!(job.dispatch_count(), once + (7 - once) * rounds, "{text}");
                loaded += 1;
            }
            Err(error) => assert!(!error.kind().is_environmental(), "{error:?} in\n{text}"),
        }
    }
    assert!(loaded > seeds(400).count() / 20, "only {loaded} jobs loaded");
}
