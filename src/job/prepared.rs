//! A job on a device.

use std::collections::BTreeSet;

use vkrun::{
    Arguments, Buffer, Context, Extent, Image, Kernel, KernelBuilder, Result, Scalar, ScalarType,
};

use super::{
    Job,
    dispatch::{LoadedDispatch, Size},
    members::MemberData,
    resource::{Resource, Role},
    slots::{Slot, key_of},
};
use crate::job::{
    Activity, Observer,
    data::{self, Array, Mismatch, Saves, Tolerance},
    error::{invalid, quoted_list},
};

/// A job whose data and kernels are on a context. It can be recorded any number of times.
#[derive(Debug)]
pub struct Prepared {
    job: Job,
    context: Context,
    /// One for each of the job's resources.
    memory: Vec<Memory>,
    /// One for each of the job's dispatches.
    bound: Vec<BoundKernel>,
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
struct BoundKernel {
    kernel: Kernel,
    arguments: Arguments,
}

impl BoundKernel {
    fn dispatch(&self, context: &Context) -> Result<()> {
        context.dispatch(&self.kernel).arguments(&self.arguments).run()
    }
}

impl Job {
    /// Compiles the kernels and uploads the data.
    pub fn prepare(&self, context: &Context, observer: &dyn Observer) -> Result<Prepared> {
        let shaders = self.dispatches.iter().map(|loaded| loaded.shader.name());
        let names = quoted_list(BTreeSet::from_iter(shaders));
        observer.activity(Activity::Other(&format!("compiling {names}")))?;
        let builders = self.dispatches.iter().map(|loaded| loaded.kernel_builder(context));
        // SAFETY: running the user's shader is what the tool is for, so the promise that it stays
        // within its bindings is the user's. The manual says so.
        let kernels = unsafe { Kernel::build_all(builders) };
        let kernels =
            self.dispatches.iter().zip(kernels).map(|(loaded, built)| loaded.origin.locate(built));
        let kernels: Vec<Kernel> = kernels.collect::<Result<_>>()?;

        let memory = self.resources.iter().map(|r| r.origin.locate(Memory::upload(r, context)));
        let memory: Vec<Memory> = memory.collect::<Result<_>>()?;
        let bound = |(loaded, kernel): (&LoadedDispatch, Kernel)| {
            let arguments = loaded.origin.locate(self.arguments(loaded, &memory, context))?;
            Ok(BoundKernel { kernel, arguments })
        };
        let bound = self.dispatches.iter().zip(kernels).map(bound).collect::<Result<_>>()?;
        let (job, context) = (self.clone(), context.clone());
        Ok(Prepared { job, context, memory, bound, originals: Vec::new() })
    }

    fn arguments(
        &self,
        loaded: &LoadedDispatch,
        memory: &[Memory],
        context: &Context,
    ) -> Result<Arguments> {
        let mut arguments = Arguments::new();
        for slot in &loaded.slots {
            self.bind(&mut arguments, slot, memory, context)?;
        }
        for member in &loaded.members {
            let values = match &member.value {
                MemberData::Scalars(values) => values,
                MemberData::Addresses(indices) => &addresses(&mut arguments, indices, memory)?,
            };
            match member.block {
                Some(key) => arguments.uniform(key, &member.name, values.as_slice()),
                None => arguments.push(&member.name, values.as_slice()),
            };
        }
        match loaded.size {
            Size::Threads(threads) => arguments.threads(threads),
            Size::Groups(groups) => arguments.groups(groups),
            // SAFETY: as with the shader itself, the user answers for the counts.
            Size::Indirect(index) => unsafe { arguments.indirect(memory[index].buffer()?.cast()?) },
        };
        Ok(arguments)
    }

    fn bind(
        &self,
        arguments: &mut Arguments,
        slot: &Slot,
        memory: &[Memory],
        context: &Context,
    ) -> Result<()> {
        let sampler = slot.sampler.map(|config| context.sampler(config)).transpose()?;
        let format = slot.binding.image().and(slot.resource).and_then(|i| self.resources[i].format);
        let (key, element) = (key_of(&slot.binding), slot.element);
        match (slot.resource.map(|index| &memory[index]), sampler) {
            (Some(Memory::Buffer(buffer)), _) => match format {
                Some(format) => arguments.bind_element(key, element, buffer.texels(format)?),
                None => arguments.bind_element(key, element, buffer.clone()),
            },
            (Some(Memory::Image(image)), None) => {
                arguments.bind_element(key, element, image.clone())
            }
            (Some(Memory::Image(image)), Some(sampler)) => {
                arguments.bind_element(key, element, (image.clone(), sampler))
            }
            (None, Some(sampler)) if slot.binding.image().is_none() => {
                arguments.bind_element(key, element, sampler)
            }
            (None, _) => return Err(invalid!("binding `{}` has no image", slot.binding.name())),
        };
        Ok(())
    }
}

/// Reads a buffer as numbers of this size, which are what the sanitizer counts if some are unset.
fn read_by_number(buffer: &Buffer<u8>, ty: ScalarType) -> Result<Vec<u8>> {
    Ok(match ty.size_bytes() {
        2 => buffer.cast::<[u8; 2]>()?.to_vec()?.into_flattened(),
        4 => buffer.cast::<[u8; 4]>()?.to_vec()?.into_flattened(),
        8 => buffer.cast::<[u8; 8]>()?.to_vec()?.into_flattened(),
        _ => buffer.to_vec()?,
    })
}

/// The addresses of some buffers, which are declared in `arguments` as reached that way.
fn addresses(
    arguments: &mut Arguments,
    indices: &[usize],
    memory: &[Memory],
) -> Result<Vec<Scalar>> {
    let address = |&index: &usize| {
        let buffer = memory[index].buffer()?;
        // SAFETY: these are the only addresses that the shader is given, and each is declared with
        // the widest access.
        unsafe { arguments.writes(buffer.clone()) };
        buffer.device_address().map(Scalar::from)
    };
    indices.iter().map(address).collect()
}

impl LoadedDispatch {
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
        let bytes = resource.device_bytes();
        let (Some(Role::Image { lengths, is_arrayed }), Some(format)) =
            (&resource.role, resource.format)
        else {
            // The padding of converted data is never written, and is read back all the same.
            let buffer = match resource.is_uninit && resource.packed.is_none() {
                // SAFETY: any bytes will do for the host, and the user has asked that the shader get them.
                true => unsafe { context.uninit(bytes.len()) }?,
                false => context.upload(bytes)?,
            };
            return Ok(Self::Buffer(buffer.named(resource.name())));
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
    /// Queues every dispatch on the job's context, and tells the observer of each kernel.
    pub fn run(&self, observer: &dyn Observer) -> Result<()> {
        for (loaded, bound) in self.job.dispatches.iter().zip(&self.bound) {
            let mut kernel = format!("kernel `{}`", bound.kernel.name());
            if !loaded.origin.place.is_empty() {
                kernel += &format!(" ({})", loaded.origin.place);
            }
            observer.activity(Activity::Running(&self.context, &kernel))?;
            for _ in 0..loaded.repeat {
                loaded.origin.locate(bound.dispatch(&self.context))?;
            }
        }
        Ok(())
    }

    /// Queues every dispatch on `context`: the job's own, or a capture of it.
    pub fn record(&self, context: &Context) -> Result<()> {
        for (loaded, bound) in self.job.dispatches.iter().zip(&self.bound) {
            for _ in 0..loaded.repeat {
                loaded.origin.locate(bound.dispatch(context))?;
            }
        }
        Ok(())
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

    /// One for each dispatch.
    pub fn kernels(&self) -> Vec<&Kernel> {
        self.bound.iter().map(|bound| &bound.kernel).collect()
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
        let resource = &self.job.resources[index];
        let bytes = match &self.memory[index] {
            Memory::Buffer(buffer) if resource.is_uninit => {
                read_by_number(buffer, resource.data.ty())?
            }
            Memory::Buffer(buffer) => buffer.to_vec()?,
            Memory::Image(image) => image.to_vec()?,
        };
        resource.read_back(bytes)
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
    pub fn stage_saves(&self) -> Result<Saves> {
        let outputs =
            self.job.saves.iter().map(|(name, file)| Ok((&**name, file, self.read(name)?)));
        data::stage(&outputs.collect::<Result<Vec<_>>>()?, self.job.convert)
    }
}
