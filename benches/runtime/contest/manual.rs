//! What the user of an explicit API writes on top of it: batching and staging, on one thread.

use super::{Gpu, Launch, MIB, Result, SMALL, Tuning, Workload};

/// The staging buffers that a large transfer goes round, so that the host's copy of one piece
/// overlaps the device's copy of another.
const RING: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Device,
    Upload,
    Download,
}

/// An API whose user records and submits command buffers. Lengths and offsets count floats.
pub trait Api {
    type Buffer;
    type Submission: Clone;

    /// The most floats that [`Self::write_directly`] takes.
    const DIRECT_WRITE_LIMIT: usize;
    const HAS_TEMPLATES: bool = false;

    fn create(&mut self, memory: Memory, len: usize) -> Result<Self::Buffer>;
    fn launch(&mut self, launch: &Launch<Self::Buffer>, template: bool) -> Result<()>;
    fn write_directly(&mut self, buffer: &Self::Buffer, data: &[f32]) -> Result<()>;
    /// Puts `data` in the idle buffer `staging`, and records its copy to `to[at..]`.
    fn upload(
        &mut self,
        data: &[f32],
        staging: &Self::Buffer,
        to: &Self::Buffer,
        at: usize,
    ) -> Result<()>;
    /// Records a copy of `from[at..][..len]` to `staging`, for [`Self::load`].
    fn download(
        &mut self,
        from: &Self::Buffer,
        at: usize,
        len: usize,
        staging: &Self::Buffer,
    ) -> Result<()>;
    fn load(&mut self, staging: &Self::Buffer, data: &mut [f32]) -> Result<()>;
    fn submit(&mut self) -> Result<Self::Submission>;
    fn wait(&mut self, submission: &Self::Submission, spin: bool) -> Result<()>;
}

struct Staging<B> {
    up: B,
    down: B,
}

impl<B> Staging<B> {
    fn new(api: &mut impl Api<Buffer = B>, len: usize) -> Result<Self> {
        Ok(Self { up: api.create(Memory::Upload, len)?, down: api.create(Memory::Download, len)? })
    }
}

pub struct Manual<A: Api> {
    pub api: A,
    tuning: Tuning,
    small: Staging<A::Buffer>,
    /// Whether queued work reads `small.up`.
    small_is_busy: bool,
    /// Empty until a large transfer needs it.
    ring: Vec<Staging<A::Buffer>>,
    /// The commands that are recorded and not yet submitted.
    recorded: usize,
    pending: Option<A::Submission>,
}

impl<A: Api> Manual<A> {
    pub fn new(mut api: A) -> Result<Self> {
        Ok(Self {
            small: Staging::new(&mut api, SMALL)?,
            api,
            tuning: Tuning::default(),
            small_is_busy: false,
            ring: Vec::new(),
            recorded: 0,
            pending: None,
        })
    }

    pub fn submit(&mut self) -> Result<A::Submission> {
        self.recorded = 0;
        Ok(self.pending.insert(self.api.submit()?).clone())
    }

    /// Readies the ring, and returns the length of a piece.
    fn idle_ring(&mut self) -> Result<usize> {
        self.wait()?;
        let chunk = self.tuning.chunk_mib * MIB;
        while self.ring.len() < RING {
            self.ring.push(Staging::new(&mut self.api, chunk)?);
        }
        Ok(chunk)
    }

    fn write_large(&mut self, buffer: &A::Buffer, data: &[f32]) -> Result<()> {
        let (chunk, mut submissions) = (self.idle_ring()?, Vec::new());
        for (i, piece) in data.chunks(chunk).enumerate() {
            if i >= RING {
                self.api.wait(&submissions[i - RING], self.tuning.spin)?;
            }
            self.api.upload(piece, &self.ring[i % RING].up, buffer, i * chunk)?;
            submissions.push(self.submit()?);
        }
        Ok(())
    }

    fn read_large(&mut self, buffer: &A::Buffer, data: &mut [f32]) -> Result<()> {
        let (chunk, len, mut submissions) = (self.idle_ring()?, data.len(), Vec::new());
        for (i, piece) in data.chunks_mut(chunk).enumerate() {
            for ahead in submissions.len()..len.div_ceil(chunk).min(i + RING) {
                let (at, staging) = (ahead * chunk, &self.ring[ahead % RING].down);
                self.api.download(buffer, at, chunk.min(len - at), staging)?;
                submissions.push(self.submit()?);
            }
            self.api.wait(&submissions[i], self.tuning.spin)?;
            self.api.load(&self.ring[i % RING].down, piece)?;
        }
        Ok(())
    }
}

impl<A: Api> Gpu for Manual<A> {
    type Buffer = A::Buffer;

    fn tunings(&self, workload: Workload) -> Vec<Tuning> {
        let base = Tuning::default();
        let chunks = [2, 8, 32].map(|chunk_mib| Tuning { chunk_mib, ..base });
        let mut tunings = match workload {
            Workload::Chain | Workload::Independent => {
                [30, 100, 300, 1000].map(|batch| Tuning { batch, ..base }).to_vec()
            }
            Workload::Temporary => [10, 30, 100].map(|batch| Tuning { batch, ..base }).to_vec(),
            Workload::RoundTrip => [true, false].map(|spin| Tuning { spin, ..base }).to_vec(),
            Workload::Upload | Workload::Download => chunks.to_vec(),
            _ => vec![base],
        };
        let mut vary = |change: fn(Tuning) -> Tuning| {
            tunings.extend(tunings.clone().into_iter().map(change));
        };
        match workload {
            Workload::Chain | Workload::Independent if A::HAS_TEMPLATES => {
                vary(|tuning| Tuning { template: true, ..tuning });
            }
            Workload::RoundTrip if A::DIRECT_WRITE_LIMIT >= SMALL => {
                vary(|tuning| Tuning { direct_write: true, ..tuning });
            }
            Workload::Upload if A::DIRECT_WRITE_LIMIT == usize::MAX => {
                tunings.push(Tuning { direct_write: true, ..base });
            }
            _ => {}
        }
        tunings
    }

    fn tune(&mut self, tuning: Tuning) -> Result<()> {
        if tuning.chunk_mib != self.tuning.chunk_mib {
            self.wait()?;
            self.ring.clear();
        }
        self.tuning = tuning;
        Ok(())
    }

    fn create(&mut self, len: usize) -> Result<A::Buffer> {
        self.api.create(Memory::Device, len)
    }

    fn write(&mut self, buffer: &A::Buffer, data: &[f32]) -> Result<()> {
        if self.tuning.direct_write && data.len() <= A::DIRECT_WRITE_LIMIT {
            self.api.write_directly(buffer, data)?;
        } else if data.len() <= SMALL {
            if self.small_is_busy {
                self.wait()?;
            }
            self.api.upload(data, &self.small.up, buffer, 0)?;
            self.small_is_busy = true;
        } else {
            return self.write_large(buffer, data);
        }
        self.recorded += 1;
        Ok(())
    }

    fn launch(&mut self, launch: &Launch<A::Buffer>) -> Result<()> {
        self.api.launch(launch, self.tuning.template)?;
        self.recorded += 1;
        if self.recorded >= self.tuning.batch {
            self.submit()?;
        }
        Ok(())
    }

    fn read(&mut self, buffer: &A::Buffer, data: &mut [f32]) -> Result<()> {
        if data.len() > SMALL {
            return self.read_large(buffer, data);
        }
        self.api.download(buffer, 0, data.len(), &self.small.down)?;
        self.submit()?;
        self.wait()?;
        self.api.load(&self.small.down, data)
    }

    fn wait(&mut self) -> Result<()> {
        if self.recorded > 0 {
            self.submit()?;
        }
        if let Some(submission) = self.pending.take() {
            self.api.wait(&submission, self.tuning.spin)?;
        }
        self.small_is_busy = false;
        Ok(())
    }
}
