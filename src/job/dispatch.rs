//! One dispatch of a job, with every name and value checked against its shader.

use vkrun::{
    BindingKind, Block, Compiler, EntryPoint, Member, Result, Scalar, Shader, Specialization,
};

use super::{
    key::Key,
    members::{MemberValue, member_value},
    resources::Resources,
    slots::{Slot, key_of, slots},
    spec::{Setting, Settings},
};
use crate::job::{
    Validator,
    data::parse_count,
    error::{At, invalid, quoted_list, require},
};

const MAX_REPEAT: u32 = 10_000_000;

/// Specialisation constants, by name or id.
pub type Constants = Vec<(String, Scalar)>;

#[derive(Clone, Debug)]
pub(super) struct LoadedDispatch {
    /// The setting of its shader, which stands for the whole dispatch in errors.
    pub origin: Setting,
    pub name: Option<String>,
    pub shader: Shader,
    pub entry_point: String,
    pub constants: Constants,
    pub subgroup_size: Option<u32>,
    pub full_subgroups: bool,
    pub slots: Vec<Slot>,
    pub members: Vec<MemberValue>,
    pub size: Size,
    pub repeat: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Size {
    Threads([usize; 3]),
    Groups([usize; 3]),
    /// In this resource.
    Indirect(usize),
}

fn origin(settings: &Settings) -> Result<&Setting> {
    settings.one(Key::Shader).ok_or_else(|| invalid!("a dispatch has no shader"))
}

pub(super) fn compile(settings: &Settings, compiler: &Compiler) -> Result<Shader> {
    let mut compiler = compiler.clone();
    for define in settings.all(Key::Define) {
        compiler = compiler.define(&define.name, &define.value);
    }
    for folder in settings.all(Key::Include) {
        compiler = compiler.include_dir(folder.path());
    }
    if let Some(entry) = settings.one(Key::Entry) {
        compiler = compiler.entry_point(&entry.value);
    }
    let origin = origin(settings)?;
    origin.locate(compiler.file(origin.path()))
}

pub(super) fn constants(settings: &Settings) -> Result<Constants> {
    settings.all(Key::Spec).map(|spec| Ok((spec.name.clone(), spec.parse(str::parse)?))).collect()
}

pub fn specialize(entry: &EntryPoint, constants: &[(String, Scalar)]) -> Result<Specialization> {
    entry.specialize(&Vec::from_iter(constants.iter().map(|(name, value)| (name.as_str(), *value))))
}

impl LoadedDispatch {
    pub fn load(
        settings: &Settings,
        compiler: &Compiler,
        validator: &mut Validator,
        resources: &mut Resources<'_>,
    ) -> Result<Self> {
        let origin = origin(settings)?;
        let shader = compile(settings, compiler)?;
        origin.locate(validator.check(&shader))?;
        let entry = settings.one(Key::Entry);
        let entry = entry.unwrap_or(origin).locate(shader.entry_point(entry.map(|e| &*e.value)))?;
        let constants = constants(settings)?;
        let located = settings.one(Key::Spec).filter(|_| constants.len() == 1).unwrap_or(origin);
        let interface = located.locate(specialize(entry, &constants))?;

        let slots = slots(settings, entry, &interface, resources)?;
        let mut members = Vec::new();
        for setting in settings.all(Key::Push).chain(settings.all(Key::Uniform)) {
            members.push(setting.locate(member_value(setting, entry, &interface, resources))?);
        }
        let step = Self {
            origin: origin.clone(),
            name: settings.one(Key::Name).map(|name| name.value.clone()),
            entry_point: entry.name().to_owned(),
            shader: shader.clone(),
            constants,
            subgroup_size: settings.parse(Key::SubgroupSize, parse_count)?,
            full_subgroups: settings.is_on(Key::FullSubgroups)?,
            slots,
            members,
            size: size(settings, resources)?,
            repeat: settings.parse(Key::Repeat, parse_repeat)?.unwrap_or(1),
        };
        origin.locate(step.check_complete(&interface))?;
        Ok(step)
    }

    /// The library would refuse these too, but only on a device, and without naming the flag.
    fn check_complete(&self, interface: &Specialization) -> Result<()> {
        for binding in interface.bindings().iter().filter(|binding| binding.is_used()) {
            let key = Some(key_of(binding));
            let is_filled = binding.kind() == BindingKind::Sampler
                || self.members.iter().any(|member| member.block == key)
                || self
                    .slots
                    .iter()
                    .any(|s| Some(key_of(&s.binding)) == key && s.resource.is_some());
            let name = binding.name();
            let element = if binding.count() == Some(1) { "" } else { "[0]" };
            let or = match binding.kind() {
                BindingKind::UniformBuffer => ", or --uniform for each member",
                _ => "",
            };
            require!(
                is_filled,
                "binding `{name}` has no data; add `--bind {name}{element}=DATA`{or}"
            );
        }
        let is_set = |name| self.members.iter().any(|m| m.block.is_none() && m.name == name);
        let members = interface.push_constants().into_iter().flat_map(Block::members);
        let unset: Vec<&str> = members.map(Member::name).filter(|&name| !is_set(name)).collect();
        require!(
            unset.is_empty(),
            "every push constant needs a value; add `--push NAME=VALUE` for {}",
            quoted_list(&unset)
        );
        Ok(())
    }
}

fn size(settings: &Settings, resources: &mut Resources<'_>) -> Result<Size> {
    let Some(setting) = settings.0.iter().find(|setting| setting.key.is_size()) else {
        let error = invalid!("the dispatch has no size; add --threads X[,Y,Z] or --groups X[,Y,Z]");
        return origin(settings)?.locate(Err(error));
    };
    setting.parse(|text| match setting.key {
        Key::Threads => parse_size(text).map(Size::Threads),
        Key::Groups => parse_size(text).map(Size::Groups),
        _ => {
            let index = resources.resolve("indirect", setting)?;
            resources.indirect(index).map(|()| Size::Indirect(index))
        }
    })
}

fn parse_size(text: &str) -> Result<[usize; 3]> {
    let mut size = [1; 3];
    for (axis, part) in text.split(',').enumerate() {
        require!(axis < 3, "`{text}` has more than three axes");
        // Without this, 1,024 would be 1 × 24.
        let is_grouped = axis > 0 && part.len() == 3 && part.starts_with('0');
        require!(!is_grouped, "commas in `{text}` separate axes; leave out those for thousands");
        size[axis] = parse_count(part).at("the size is X[,Y,Z]")?;
    }
    Ok(size)
}

fn parse_repeat(text: &str) -> Result<u32> {
    let count: u64 = parse_count(text)?;
    require!(count <= MAX_REPEAT.into(), "{count} repeats are above the limit of {MAX_REPEAT}");
    Ok(count as u32)
}
