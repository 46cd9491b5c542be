//! What a dispatch binds.

use vkrun::{Binding, BindingKind, EntryPoint, Result, SamplerConfig, Specialization};

use super::{
    key::Key,
    resources::{Part, Resources},
    sampler,
    spec::{Setting, Settings},
};
use crate::job::{
    data::{ArraySource, Element, parse_count},
    error::{quoted_list, require},
};

/// The longest array of samplers that is filled with default ones.
const MAX_DEFAULT_SAMPLERS: u32 = 4096;

/// An element of a binding, with what goes in it.
#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub binding: Binding,
    pub element: u32,
    pub resource: Option<Part>,
    pub sampler: Option<SamplerConfig>,
}

pub(super) fn key_of(binding: &Binding) -> (u32, u32) {
    (binding.set(), binding.binding())
}

/// The binding of that name, with its sizes evaluated.
fn find_binding<'a>(
    name: &str,
    entry: &'a EntryPoint,
    interface: &'a Specialization,
) -> Result<&'a Binding> {
    let declared = entry.binding(name)?;
    Ok(interface.bindings().iter().find(|b| key_of(b) == key_of(declared)).unwrap_or(declared))
}

pub(super) fn slots(
    settings: &Settings,
    entry: &EntryPoint,
    interface: &Specialization,
    resources: &mut Resources<'_>,
) -> Result<Vec<Slot>> {
    let mut slots = Vec::new();
    let mut binds = Vec::new();
    for bind in settings.all(Key::Bind) {
        match struct_of(&bind.name, entry, interface) {
            None => binds.push(bind.clone()),
            Some(whole) => {
                resources.declare_member(bind);
                let is_bound = settings.all(Key::Bind).chain(&binds).any(|it| it.name == whole);
                binds.extend((!is_bound).then(|| Setting {
                    name: whole.into(),
                    value: whole.into(),
                    ..bind.clone()
                }));
            }
        }
    }
    // Data comes first, so that `--bind a=b` works on either side of `--bind b=DATA`.
    let is_data = |it: &Setting| !matches!(ArraySource::parse(&it.value, &it.folder), Ok(None));
    binds.sort_by_cached_key(|bind| bind.name != bind.value && !is_data(bind));
    for setting in binds.iter().chain(settings.all(Key::Sampler)) {
        let slot = setting.locate(slot_named(&setting.name, entry, interface, &mut slots))?;
        setting.locate(slot.fill(setting, resources))?;
    }
    for binding in interface.bindings().iter().filter(|b| b.kind() == BindingKind::Sampler) {
        for element in 0..binding.count().unwrap_or(1).min(MAX_DEFAULT_SAMPLERS) {
            slot_at(binding, element, &mut slots);
        }
    }
    for slot in slots.iter_mut().filter(|slot| slot.takes_sampler() && slot.sampler.is_none()) {
        slot.sampler = Some(sampler::parse("")?);
    }
    Ok(slots)
}

/// If `text` is `BINDING.MEMBER`, for a binding of structs: that binding.
fn struct_of<'a>(text: &'a str, entry: &EntryPoint, interface: &Specialization) -> Option<&'a str> {
    let is_of_structs = |name: &&str| {
        find_binding(name, entry, interface)
            .is_ok_and(|it| Element::of_binding(it).record().is_some())
    };
    let is_binding = entry.binding(text.split('[').next()?).is_ok();
    text.match_indices('.').map(|(at, _)| &text[..at]).rfind(is_of_structs).filter(|_| !is_binding)
}

/// The slot that `NAME` or `NAME[ELEMENT]` stands for.
fn slot_named<'a>(
    text: &str,
    entry: &EntryPoint,
    interface: &Specialization,
    slots: &'a mut Vec<Slot>,
) -> Result<&'a mut Slot> {
    let (name, element) = match text.strip_suffix(']').and_then(|text| text.rsplit_once('[')) {
        Some((name, element)) => (name, Some(parse_count::<u32>(element)?)),
        None => (text, None),
    };
    let binding = find_binding(name, entry, interface)?;
    require!(
        element.is_some() || binding.count() == Some(1),
        "`{name}` is an array of bindings; name its elements, as in `{name}[0]`"
    );
    let (element, count) = (element.unwrap_or(0), binding.count().unwrap_or(u32::MAX));
    require!(element < count, "`{name}` has no element {element}; its length is {count}");
    Ok(slot_at(binding, element, slots))
}

fn slot_at<'a>(binding: &Binding, element: u32, slots: &'a mut Vec<Slot>) -> &'a mut Slot {
    let is_it = |slot: &Slot| key_of(&slot.binding) == key_of(binding) && slot.element == element;
    let index = slots.iter().position(is_it).unwrap_or_else(|| {
        slots.push(Slot { binding: binding.clone(), element, resource: None, sampler: None });
        slots.len() - 1
    });
    &mut slots[index]
}

impl Slot {
    fn takes_sampler(&self) -> bool {
        matches!(self.binding.kind(), BindingKind::Sampler | BindingKind::CombinedImageSampler)
    }

    fn fill(&mut self, setting: &Setting, resources: &mut Resources<'_>) -> Result<()> {
        let name = self.binding.name();
        let was_empty = if setting.key == Key::Sampler {
            require!(self.takes_sampler(), "binding `{name}` takes no sampler");
            self.sampler.replace(sampler::parse(&setting.value)?).is_none()
        } else {
            let is_sampler = self.binding.kind() == BindingKind::Sampler;
            require!(!is_sampler, "`{name}` is a sampler, which takes no data; see --sampler");
            let part =
                resources.resolve(&setting.name, setting, &Element::of_binding(&self.binding))?;
            resources.bind(&part, &self.binding, self.element)?;
            self.resource.replace(part).is_none()
        };
        let (set, number) = key_of(&self.binding);
        require!(
            was_empty,
            "binding {set}.{number} is given twice, under different names: it is called {}; if \
             those are separate resources, give each its own binding number in the shader",
            quoted_list(self.binding.names())
        );
        Ok(())
    }
}
