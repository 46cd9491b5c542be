//! A job on a device.

use vkrun::{Buffer, Context, Dispatch, Extent, Image, Kernel, KernelBuilder, Result, Scalar};

use super::{
    Job,
    members::Value,
    resource::{Resource, Role},
    slots::{Slot, key_of},
    step::{Size, Step},
};
use crate::{
    data::{self, Array, Mismatch, Tolerance},
    descriptor::Descriptor,
    error::invalid,
    files::Staged,
};

/// A job whose data and kernels are on a context. It can be recorded any number of times.
#[derive(Debug)]
pub struct Prepared {
    job: Job,
    context: Context,
    /// One for each of the job's resources.
    memory: Vec<Memory>,
    /// One for each of the job's steps.
    launches: Vec<Launch>,
    /// Copies of first contents, by the index of their resource.
    originals: Vec<(usize, Buffer<u8>)>,
}

/// Buffers are untyped here, since loading has checked their types.
#[derive(Debug)]
enum Memory {
    Buffer(Buffer<u8>),
    Image(Image),
}

#[derive(Debug)]
struct Launch {
    kernel: Kernel,
    /// One for each of the step's slots.
    descriptors: Vec<Descriptor>,
}

impl Job {
    /// Compiles the kernels and uploads the data.
    pub fn prepare(&self, context: &Context) -> Result<Prepared> {
        let builders = self.steps.iter().map(|step| step.kernel_builder(context));
        // SAFETY: running the user's shader is what the tool is for, so the promise that it stays
        // within its bindings is the user's. The manual says so.
        let kernels = unsafe { Kernel::build_all(builders) };
        let kernels = self.steps.iter().zip(kernels).map(|(step, built)| step.origin.blame(built));
        let kernels: Vec<Kernel> = kernels.collect::<Result<_>>()?;

        let memory = self.resources.iter().map(|r| r.origin.blame(Memory::upload(r, context)));
        let memory: Vec<Memory> = memory.collect::<Result<_>>()?;
        let launch = |(step, kernel): (&Step, Kernel)| {
            let descriptors = step.slots.iter().map(|slot| self.descriptor(slot, &memory, context));
            Ok(Launch { kernel, descriptors: step.origin.blame(descriptors.collect())? })
        };
        let launches = self.steps.iter().zip(kernels).map(launch).collect::<Result<_>>()?;
        let (job, context) = (self.clone(), context.clone());
        Ok(Prepared { job, context, memory, launches, originals: Vec::new() })
    }

    fn descriptor(&self, slot: &Slot, memory: &[Memory], context: &Context) -> Result<Descriptor> {
        let sampler = slot.sampler.map(|config| context.sampler(config)).transpose()?;
        let format = slot.binding.image().and(slot.resource).and_then(|i| self.resources[i].format);
        Ok(match (slot.resource.map(|index| &memory[index]), sampler) {
            (Some(Memory::Buffer(buffer)), _) if let Some(format) = format => {
                Descriptor::Texels(buffer.texels(format)?)
            }
            (Some(Memory::Buffer(buffer)), _) => Descriptor::Buffer(buffer.clone()),
            (Some(Memory::Image(image)), None) => Descriptor::Image(image.clone()),
            (Some(Memory::Image(image)), Some(sampler)) => {
                Descriptor::Combined(image.clone(), sampler)
            }
            (None, Some(sampler)) if slot.binding.image().is_none() => Descriptor::Sampler(sampler),
            (None, _) => return Err(invalid!("binding `{}` has no image", slot.binding.name())),
        })
    }
}

impl Step {
    fn kernel_builder(&self, context: &Context) -> KernelBuilder {
        let mut builder =
            context.adapter().kernel(&self.shader).entry_point(&self.entry_point).statistics(true);
        for (name, value) in &self.constants {
            builder = builder.spec(name, *value);
        }
        let unsized_slots = || self.slots.iter().filter(|slot| slot.binding.count().is_none());
        for slot in unsized_slots() {
            let key = key_of(&slot.binding);
            if !unsized_slots().any(|s| key_of(&s.binding) == key && s.element > slot.element) {
                builder = builder.array_len(key, slot.element + 1);
            }
        }
        if let Some(name) = &self.name {
            builder = builder.name(name);
        }
        if let Some(size) = self.subgroup_size {
            builder = builder.subgroup_size(size);
        }
        builder.full_subgroups(self.full_subgroups)
    }
}

impl Memory {
    fn upload(resource: &Resource, context: &Context) -> Result<Self> {
        let bytes = resource.data.bytes();
        let (Some(Role::Image { lengths, is_arrayed }), Some(format)) =
            (&resource.role, resource.format)
        else {
            return Ok(Self::Buffer(context.upload(bytes)?.named(resource.name())));
        };
        // The device's limits then refuse a length that doesn't fit.
        let lengths = Vec::from_iter(lengths.iter().map(|&n| u32::try_from(n).unwrap_or(u32::MAX)));
        let (layers, axes) = lengths.split_at(usize::from(*is_arrayed));
        let extent = match *axes {
            [width] => Extent::d1(width),
            [height, width] => Extent::d2(width, height),
            [depth, height, width] => Extent::d3(width, height, depth),
            _ => return Err(invalid!("an image cannot have {} axes", axes.len())),
        };
        let extent = layers.first().map_or(extent, |&layers| extent.layers(layers));
        let image = context.image(format, extent)?.named(resource.name());
        image.write(bytes)?;
        Ok(Self::Image(image))
    }

    fn buffer(&self) -> Result<&Buffer<u8>> {
        match self {
            Self::Buffer(buffer) => Ok(buffer),
            Self::Image(_) => Err(invalid!("an image is used as a buffer")),
        }
    }
}

impl Prepared {
    /// Queues every dispatch on `context`: the job's own, or a capture of it.
    pub fn record(&self, context: &Context) -> Result<()> {
        for (step, launch) in self.job.steps.iter().zip(&self.launches) {
            for _ in 0..step.repeat {
                step.origin.blame(self.dispatch(step, launch, context))?;
            }
        }
        Ok(())
    }

    fn dispatch(&self, step: &Step, launch: &Launch, context: &Context) -> Result<()> {
        let groups;
        let mut dispatch = context.dispatch(&launch.kernel);
        for (slot, descriptor) in step.slots.iter().zip(&launch.descriptors) {
            descriptor.bind(&mut dispatch, key_of(&slot.binding), slot.element);
        }
        for member in &step.members {
            let values = match &member.value {
                Value::Scalars(values) => values,
                Value::Addresses(indices) => &self.addresses(indices, &mut dispatch)?,
            };
            match member.block {
                Some(key) => dispatch.uniform(key, &member.name, values.as_slice()),
                None => dispatch.push(&member.name, values.as_slice()),
            };
        }
        match step.size {
            Size::Threads(threads) => dispatch.threads(threads).run(),
            Size::Groups(groups) => dispatch.groups(groups).run(),
            Size::Indirect(index) => {
                groups = self.memory[index].buffer()?.cast()?;
                // SAFETY: as with the shader itself, the user answers for the counts.
                unsafe { dispatch.indirect(&groups) }.run()
            }
        }
    }

    fn addresses<'a>(
        &'a self,
        indices: &[usize],
        dispatch: &mut Dispatch<'a>,
    ) -> Result<Vec<Scalar>> {
        let address = |&index: &usize| {
            let buffer = self.memory[index].buffer()?;
            // SAFETY: these are the only addresses that the shader is given, and each is declared
            // with the widest access.
            unsafe { dispatch.writes(buffer) };
            buffer.device_address().map(Scalar::from)
        };
        indices.iter().map(address).collect()
    }

    /// Keeps copies of what the job both reads and writes, for [`restore`](Self::restore).
    pub fn keep_originals(&mut self) -> Result<()> {
        let changed =
            self.resources().iter().enumerate().filter(|(_, r)| r.is_read() && r.is_written());
        let copies = changed.map(|(index, r)| Ok((index, self.context.upload(r.data.bytes())?)));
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

    /// One for each dispatch.
    pub fn kernels(&self) -> Vec<&Kernel> {
        self.launches.iter().map(|launch| &launch.kernel).collect()
    }

    pub fn resources(&self) -> &[Resource] {
        &self.job.resources
    }

    pub fn tolerance(&self) -> Tolerance {
        self.job.tolerance
    }

    /// What a buffer or image holds now, in the type and shape that it was uploaded with.
    pub fn read(&self, name: &str) -> Result<Array> {
        let index = self.job.find(name)?;
        let bytes = match &self.memory[index] {
            Memory::Buffer(buffer) => buffer.to_vec()?,
            Memory::Image(image) => image.to_vec()?,
        };
        let first = &self.job.resources[index].data;
        Array::new(first.ty(), first.shape().to_vec(), bytes)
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

    /// Writes the files that the job saves. They take their places when they are committed.
    pub fn stage_saves(&self) -> Result<Vec<Staged>> {
        let outputs =
            self.job.saves.iter().map(|(name, file)| Ok((&**name, file, self.read(name)?)));
        data::stage(&outputs.collect::<Result<Vec<_>>>()?, self.job.convert)
    }
}
