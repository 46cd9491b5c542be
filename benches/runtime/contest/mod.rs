//! Verified workloads, and the two contestants that need no further dependency: vkrun, and
//! plain `ash` as the floor.
//!
//! `benches/runtime` runs them through criterion. `crates/peers` adds wgpu and vulkano.

pub mod clocks;
pub mod floor;
pub mod manual;
pub mod ours;
pub mod workloads;

use std::time::Duration;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The built-in shader that every workload runs: `out = a * x + y`.
pub const SHADER: &str = "bench/scale_add";

/// The floats in a small buffer: 1 KiB.
pub const SMALL: usize = 256;

/// The floats in 1 MiB.
pub const MIB: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    Chain,
    Independent,
    EagerAdd,
    ReplayIndependent,
    ReplayChains,
    RoundTrip,
    Temporary,
    Upload,
    Download,
    PinnedUpload,
    PinnedDownload,
    Saxpy,
    BuildSmall,
    BuildLarge,
}

impl Workload {
    /// Every workload, with the name that selects it.
    pub const ALL: [(&str, Self); 14] = [
        ("chain", Self::Chain),
        ("independent", Self::Independent),
        ("eager-add", Self::EagerAdd),
        ("replay-independent", Self::ReplayIndependent),
        ("replay-chains", Self::ReplayChains),
        ("round-trip", Self::RoundTrip),
        ("temporary", Self::Temporary),
        ("upload", Self::Upload),
        ("download", Self::Download),
        ("pinned-upload", Self::PinnedUpload),
        ("pinned-download", Self::PinnedDownload),
        ("saxpy", Self::Saxpy),
        ("build-small", Self::BuildSmall),
        ("build-large", Self::BuildLarge),
    ];
}

/// How large the workloads are.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub dispatches: usize,
    pub transfer_floats: usize,
    pub saxpy_floats: usize,
}

impl Sizes {
    /// A software driver gets small sizes: it can check the programs, but cannot rank them.
    pub fn for_device(device: &vkrun::PhysicalDevice) -> Self {
        if device.kind() == vkrun::DeviceKind::Cpu {
            Self { dispatches: 400, transfer_floats: 16 * MIB, saxpy_floats: 4 * MIB }
        } else {
            Self { dispatches: 10_000, transfer_floats: 256 * MIB, saxpy_floats: 512 * MIB }
        }
    }
}

/// The choices that an explicit API leaves to its user. vkrun makes its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// Dispatches in one submission.
    pub batch: usize,
    /// Whether a wait polls, or blocks in the driver.
    pub spin: bool,
    /// Whether data goes up by the API's own write call, or through our staging buffers.
    pub direct_write: bool,
    /// The size of the pieces of a large transfer.
    pub chunk_mib: usize,
    /// Whether descriptors are pushed through an update template.
    pub template: bool,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { batch: 100, spin: true, direct_write: false, chunk_mib: 8, template: false }
    }
}

/// One dispatch of [`SHADER`] over the first `len` floats of its buffers.
pub struct Launch<'a, B> {
    /// `x`, `y` and `out`.
    pub buffers: [&'a B; 3],
    pub a: f32,
    pub len: usize,
    /// Whether earlier dispatches must finish first. Only the floor is told: the others find out.
    pub dependent: bool,
}

impl<B> Launch<'_, B> {
    const GROUP_FLOATS: usize = 256 * 4;
    const ROW_GROUPS: usize = 1024;

    /// The push constants: `a`, and the number of `vec4`s.
    pub fn constants(&self) -> [u32; 2] {
        [self.a.to_bits(), (self.len / 4) as u32]
    }

    pub fn groups(&self) -> [u32; 2] {
        let groups = self.len.div_ceil(Self::GROUP_FLOATS);
        [groups.min(Self::ROW_GROUPS) as u32, groups.div_ceil(Self::ROW_GROUPS) as u32]
    }
}

/// What the workloads ask of a contestant. Lengths count floats.
pub trait Gpu {
    type Buffer;

    /// The tunings that are worth a try on `workload`.
    fn tunings(&self, workload: Workload) -> Vec<Tuning>;
    fn tune(&mut self, tuning: Tuning) -> Result<()>;
    /// Device memory with any contents.
    fn create(&mut self, len: usize) -> Result<Self::Buffer>;
    /// Queues a write of the whole buffer.
    fn write(&mut self, buffer: &Self::Buffer, data: &[f32]) -> Result<()>;
    fn launch(&mut self, launch: &Launch<Self::Buffer>) -> Result<()>;
    /// Waits for the first `data.len()` floats of the buffer.
    fn read(&mut self, buffer: &Self::Buffer, data: &mut [f32]) -> Result<()>;
    /// Waits for all queued work.
    fn wait(&mut self) -> Result<()>;
}

/// A contestant that records work once and runs it many times.
pub trait Replay: Gpu {
    type Graph;

    /// Each launch depends on the one before it in its chain, and on nothing else.
    fn capture(&mut self, chains: &[Vec<Launch<Self::Buffer>>]) -> Result<Self::Graph>;
    fn replay(&mut self, graph: &Self::Graph) -> Result<()>;
}

/// A contestant that hands out host memory which the device can reach.
pub trait Pinned: Gpu {
    fn pinned(&mut self, len: usize) -> Result<Self::Buffer>;
    fn map<R>(&mut self, pinned: &Self::Buffer, visit: impl FnOnce(&mut [f32]) -> R) -> Result<R>;
    /// Copies all of `from`, and waits until the host could read the result.
    fn transfer(&mut self, from: &Self::Buffer, to: &Self::Buffer) -> Result<()>;
}

pub trait Contestant {
    /// Sets `workload` up, unless this contestant takes no part in it.
    fn enter(&mut self, workload: Workload, sizes: Sizes) -> Result<Option<Trial<'_>>>;
}

/// A noisy moment must not cost a contestant its best tuning.
const TUNING_ROUNDS: usize = 3;

/// A workload, set up on one contestant.
pub struct Trial<'a> {
    tunings: Vec<Tuning>,
    tuning: Tuning,
    run: Box<dyn FnMut(Tuning) -> Result<Duration> + 'a>,
}

impl<'a> Trial<'a> {
    pub fn new<G: Gpu>(gpu: &'a mut G, workload: Workload, mut run: workloads::Run<G>) -> Self
    where
        G::Buffer: 'a,
    {
        Self {
            tunings: gpu.tunings(workload),
            tuning: Tuning::default(),
            run: Box::new(move |tuning| {
                gpu.tune(tuning)?;
                run(gpu)
            }),
        }
    }

    /// Tries the tunings in turn, which also warms up, and keeps the fastest. Returns each one's
    /// best time.
    pub fn tune(&mut self) -> Result<Vec<(Tuning, Duration)>> {
        let mut tried = Vec::from_iter(self.tunings.iter().map(|&it| (it, Duration::MAX)));
        for _ in 0..TUNING_ROUNDS {
            for (tuning, best) in &mut tried {
                // The first run after a change may make staging buffers.
                *best = (*best).min((self.run)(*tuning)?).min((self.run)(*tuning)?);
            }
        }
        tried.sort_by_key(|&(_, time)| time);
        self.tuning = tried[0].0;
        Ok(tried)
    }

    /// Runs the workload, checks its result, and returns the time of [`workloads::steps`] steps.
    pub fn run(&mut self) -> Result<Duration> {
        (self.run)(self.tuning)
    }
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
