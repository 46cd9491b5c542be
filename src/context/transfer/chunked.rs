//! Large transfers. Each thread has two staging buffers: the host copies to or from one while the
//! GPU transfers the other.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

use super::{cores, on_threads};
use crate::{
    context::{Context, command::Arg, handle::Handle},
    error::Result,
    plan::{
        chunks::{Split, split},
        memory::MemoryDomain,
    },
    raw::Point,
};

const STAGING_PER_THREAD: usize = 2;

impl Context {
    pub(super) fn write_in_chunks(&self, target: Arg<'_>, bytes: &[u8]) -> Result<()> {
        let ends = [target];
        let (route, Split { chunk, threads }) = (self.route(&ends)?, split(bytes.len(), cores()));
        self.core.collect()?;
        run_on_threads(threads, (0..).step_by(chunk).zip(bytes.chunks(chunk)), |jobs| {
            let mut sent: VecDeque<(Arc<Handle>, Point)> = VecDeque::new();
            for (start, part) in jobs {
                let is_due = sent.len() == STAGING_PER_THREAD;
                let staging = match sent.pop_front_if(|_| is_due) {
                    Some((staging, done)) => done.wait().map(|()| staging)?,
                    None => Handle::buffer(&self.core, chunk as u64, MemoryDomain::Host)?,
                };
                // SAFETY: the staging buffer is this thread's, and the GPU is done with it.
                unsafe { staging.resource()?.buffer().write(0, part) }?;
                let size = part.len() as u64;
                let done = route
                    .copy(Arg::whole(&staging, false).part(0, size), target.part(start, size))?;
                sent.push_back((staging, done));
            }
            Ok(())
        })
    }

    pub(super) fn read_in_chunks(&self, source: Arg<'_>, bytes: &mut [u8]) -> Result<()> {
        let ends = [source];
        let (route, Split { chunk, threads }) = (self.route(&ends)?, split(bytes.len(), cores()));
        self.core.collect()?;
        let receive = |(staging, done, part): (Arc<Handle>, Point, &mut [u8])| {
            self.core.wait_for_results(&done)?;
            // SAFETY: the staging buffer is this thread's, and the GPU is done with it.
            unsafe { staging.resource()?.buffer().read(0, part) }.map(|()| staging)
        };
        run_on_threads(threads, (0..).step_by(chunk).zip(bytes.chunks_mut(chunk)), |jobs| {
            let mut asked = VecDeque::new();
            for (start, part) in jobs {
                let is_due = asked.len() == STAGING_PER_THREAD;
                let staging = match asked.pop_front_if(|_| is_due) {
                    Some(oldest) => receive(oldest)?,
                    None => Handle::buffer(&self.core, chunk as u64, MemoryDomain::Host)?,
                };
                let size = part.len() as u64;
                let done = route
                    .copy(source.part(start, size), Arg::whole(&staging, true).part(0, size))?;
                asked.push_back((staging, done, part));
            }
            asked.into_iter().try_for_each(|chunk| receive(chunk).map(drop))
        })
    }
}

/// Runs `worker` on several threads that draw from one list of jobs. The first failure ends it.
fn run_on_threads<J>(
    threads: usize,
    jobs: impl Iterator<Item = J> + Send,
    worker: impl Fn(&mut dyn Iterator<Item = J>) -> Result<()> + Sync,
) -> Result<()> {
    let (jobs, failure) = (Mutex::new(jobs), OnceLock::new());
    on_threads(threads, || {
        let mut mine =
            std::iter::from_fn(|| jobs.lock().next().filter(|_| failure.get().is_none()));
        if let Err(error) = worker(&mut mine) {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}
