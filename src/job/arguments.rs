//! A loaded dispatch as the library takes it: a kernel's options, and its arguments.

use vkrun::{Arguments, Context, KernelBuilder, Result, Scalar};

use super::{
    Job,
    dispatch::{LoadedDispatch, Size},
    error::invalid,
    members::MemberData,
    memory::Memory,
    resources::Part,
    slots::{Slot, key_of},
};

impl Job {
    /// For each dispatch of the schedule.
    pub(super) fn all_arguments(
        &self,
        memory: &[Memory],
        context: &Context,
    ) -> Result<Vec<Arguments>> {
        let all = self.schedule.dispatches.iter();
        all.map(|loaded| loaded.origin.locate(self.arguments(loaded, memory, context))).collect()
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
                MemberData::Addresses(parts) => &addresses(&mut arguments, parts, memory)?,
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
            Size::Indirect(ref part) => unsafe { arguments.indirect(part.buffer(memory)?.cast()?) },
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
        let format = slot
            .binding
            .image()
            .and(slot.resource.as_ref())
            .and_then(|it| self.resources[it.index].format);
        let (key, element) = (key_of(&slot.binding), slot.element);
        match (slot.resource.as_ref().map(|part| (&memory[part.index], part)), sampler) {
            (Some((Memory::Buffer(_), part)), _) => match format {
                Some(format) => {
                    arguments.bind_element(key, element, part.buffer(memory)?.texels(format)?)
                }
                None => arguments.bind_element(key, element, part.buffer(memory)?),
            },
            (Some((Memory::Image(image), _)), None) => {
                arguments.bind_element(key, element, image.clone())
            }
            (Some((Memory::Image(image), _)), Some(sampler)) => {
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

/// The addresses of some buffers, which are declared in `arguments` as reached that way.
fn addresses(arguments: &mut Arguments, parts: &[Part], memory: &[Memory]) -> Result<Vec<Scalar>> {
    let address = |part: &Part| {
        let buffer = part.buffer(memory)?;
        // SAFETY: these are the only addresses that the shader is given, and each is declared with
        // the widest access.
        unsafe { arguments.writes(buffer.clone()) };
        buffer.device_address().map(Scalar::from)
    };
    parts.iter().map(address).collect()
}

impl LoadedDispatch {
    pub(super) fn kernel_builder(&self, context: &Context) -> KernelBuilder {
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
        builder.full_subgroups(self.full_subgroups).allow_overlap(self.allow_overlap)
    }
}
