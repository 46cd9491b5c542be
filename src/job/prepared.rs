//! A job on a device.

use std::collections::BTreeSet;

use vkrun::{Arguments, Buffer, Context, Kernel, Result};

use super::{Job, dispatch::LoadedDispatch, memory::Memory, resource::Resource};
use crate::job::{
    Activity, Observer,
    data::{self, Array, Mismatch, Saves, Tolerance},
    error::{quoted_list, reworded},
};

/// A job whose data and kernels are on a context. It can be recorded any number of times.
#[derive(Debug)]
pub struct Prepared {
    pub(super) job: Job,
    pub(super) context: Context,
    /// One for each of the job's resources.
    memory: Vec<Memory>,
    /// Those of the schedule.
    kernels: Vec<Kernel>,
    /// One for each of the schedule's dispatches.
    arguments: Vec<Arguments>,
    /// Copies of first contents, by the index of their resource.
    originals: Vec<(usize, Buffer<u8>)>,
}

impl Job {
    /// Compiles the kernels and uploads the data.
    pub fn prepare(&self, context: &Context, observer: &dyn Observer) -> Result<Prepared> {
        let distinct = || self.schedule.with_each_kernel();
        let names = quoted_list(BTreeSet::from_iter(distinct().map(|loaded| loaded.shader.name())));
        observer.activity(Activity::Other(&format!("compiling {names}")))?;
        let builders = distinct().map(|loaded| loaded.kernel_builder(context).isa(self.wants_isa));
        // SAFETY: running the user's shader is what the tool is for, so the promise that it stays
        // within its bindings is the user's. The manual says so.
        let kernels = unsafe { Kernel::build_all(builders) };
        let kernels = distinct().zip(kernels).map(|(loaded, built)| loaded.origin.locate(built));
        let kernels = kernels.collect::<Result<_>>()?;

        let memory = Memory::upload_all(&self.resources, context)?;
        let arguments = self.all_arguments(&memory, context)?;
        let (job, context) = (self.clone(), context.clone());
        Ok(Prepared { job, context, memory, kernels, arguments, originals: Vec::new() })
    }
}

impl Prepared {
    /// Queues every dispatch on the job's context, and tells the observer of each kernel.
    pub fn run(&self, observer: &dyn Observer) -> Result<()> {
        for (index, loaded) in self.job.schedule.in_order() {
            let mut kernel = format!("kernel `{}`", self.kernels[loaded.kernel].name());
            if !loaded.origin.place.is_empty() {
                kernel += &format!(" ({})", loaded.origin.place);
            }
            observer.activity(Activity::Running(&self.context, &kernel))?;
            self.dispatch(index, loaded, &self.context)?;
        }
        Ok(())
    }

    /// Queues every dispatch on `context`: the job's own, or a capture of it.
    pub fn record(&self, context: &Context) -> Result<()> {
        self.job.schedule.in_order().try_for_each(|(index, it)| self.dispatch(index, it, context))
    }

    fn dispatch(&self, index: usize, loaded: &LoadedDispatch, context: &Context) -> Result<()> {
        let (kernel, arguments) = (&self.kernels[loaded.kernel], &self.arguments[index]);
        let run = |_| context.dispatch(kernel).arguments(arguments).run();
        let ran = (0..loaded.repeat).try_for_each(run).map_err(|error| {
            let own = "add --allow-overlap, or in a job file `allow_overlap = true`";
            reworded(error, "build the kernel with `allow_overlap(true)`", own)
        });
        loaded.origin.locate(ran)
    }

    /// Keeps copies of what the job both reads and writes, for [`restore`](Self::restore).
    pub fn keep_originals(&mut self) -> Result<()> {
        let changed =
            self.resources().iter().enumerate().filter(|(_, r)| r.is_read() && r.is_written());
        let copies = changed.map(|(index, r)| Ok((index, self.context.upload(r.device_bytes())?)));
        self.originals = copies.collect::<Result<_>>()?;
        Ok(())
    }

    /// Queues copies on the job's context that bring back the kept originals.
    pub fn restore(&self) -> Result<()> {
        self.originals.iter().try_for_each(|(index, original)| match &self.memory[*index] {
            Memory::Buffer(buffer) => buffer.copy_from(original),
            Memory::Image(image) => image.copy_from_buffer(original),
        })
    }

    /// One for each dispatch of the job file, or more if its kernel changes between rounds.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    pub fn resources(&self) -> &[Resource] {
        &self.job.resources
    }

    pub fn tolerance(&self) -> Tolerance {
        self.job.tolerance
    }

    /// What a buffer or image, or a part of one, holds now.
    pub fn read(&self, text: &str) -> Result<Array> {
        let (part, selection) = self.job.select(text)?;
        part.read(&self.memory, &self.job.resources, &selection)
    }

    /// The arrays that the job prints, by name.
    pub fn printed(&self) -> Result<Vec<(&str, Array)>> {
        self.job.prints.iter().map(|name| Ok((name.as_str(), self.read(name)?))).collect()
    }

    pub fn has_expectations(&self) -> bool {
        !self.job.expectations.is_empty()
    }

    /// The expectations that do not hold.
    pub fn check(&self) -> Result<Vec<Mismatch>> {
        let mut mismatches = Vec::new();
        for (name, expected) in &self.job.expectations {
            mismatches.extend(data::compare(name, &self.read(name)?, expected, self.tolerance())?);
        }
        Ok(mismatches)
    }

    pub fn has_saves(&self) -> bool {
        !self.job.saves.is_empty()
    }

    /// Whether its files are to be saved even if a check fails.
    pub fn saves_failed(&self) -> bool {
        self.job.saves_failed
    }

    /// Writes the files that the job saves. They take their places when they are committed.
    pub fn stage_saves(&self) -> Result<Saves> {
        let outputs =
            self.job.saves.iter().map(|(name, file)| Ok((&**name, file, self.read(name)?)));
        data::stage(&outputs.collect::<Result<Vec<_>>>()?, self.job.convert)
    }
}
