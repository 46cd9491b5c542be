//! One dispatch of a job, with every name and value checked against its shader.

use std::collections::HashMap;

use vkrun::{
    BindingKind, Block, Compiler, EntryPoint, Language, Member, Result, Scalar, ScalarType, Shader,
    Specialization, WgslOverride,
};

use super::{
    key::Key,
    members::{MemberData, MemberValue, member_value},
    resources::{Part, Resources},
    slots::{Slot, key_of, slots},
    spec::{Setting, Settings},
};
use crate::job::{
    JobSpec, Validator,
    data::{Element, parse_count},
    error::{At, invalid, quoted_list, require, reworded},
    files,
};

const MAX_REPEAT: u32 = 10_000_000;

/// Specialisation constants, by name or id.
pub type Constants = Vec<(String, Scalar)>;

#[derive(Clone, Debug)]
pub(super) struct LoadedDispatch {
    /// The setting of its shader, which stands for the whole dispatch in errors.
    pub origin: Setting,
    /// Its place among those of the job file.
    pub position: usize,
    /// Its index among the schedule's kernels.
    pub kernel: usize,
    pub name: Option<String>,
    pub shader: Shader,
    pub entry_point: String,
    pub constants: Constants,
    pub subgroup_size: Option<u32>,
    pub full_subgroups: bool,
    pub allow_overlap: bool,
    pub slots: Vec<Slot>,
    pub members: Vec<MemberValue>,
    pub size: Size,
    pub repeat: u32,
}

#[derive(Clone, Debug)]
pub(super) enum Size {
    Threads([usize; 3]),
    Groups([usize; 3]),
    Indirect(Part),
}

impl Size {
    /// Whether it is known to have no invocations, in which case nothing is dispatched.
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Threads(axes) | Self::Groups(axes) if axes.contains(&0))
    }
}

fn origin(settings: &Settings) -> Result<&Setting> {
    settings.one(Key::Shader).ok_or_else(|| invalid!("a dispatch has no shader"))
}

/// WGSL's overrides get their values when it is compiled, so there a constant is a define.
fn is_wgsl(settings: &Settings) -> Result<bool> {
    let named = settings.parse(Key::Language, str::parse)?;
    Ok(named.or(Language::from_path(&origin(settings)?.value)) == Some(Language::Wgsl))
}

/// There are none unless the shader is WGSL and can be parsed.
fn overrides(settings: &Settings) -> Vec<WgslOverride> {
    let shader = settings.one(Key::Shader).filter(|_| is_wgsl(settings).unwrap_or(false));
    shader.and_then(|it| WgslOverride::all_in(&it.path()).ok()).unwrap_or_default()
}

/// The compiler, set up for a dispatch.
pub(super) fn compiler_for(settings: &Settings, compiler: &Compiler) -> Result<Compiler> {
    let mut compiler = compiler.clone().dxc(settings.is_on(Key::Dxc)?);
    let is_wgsl = is_wgsl(settings)?;
    // `-D` goes to every dispatch, so as with a macro, a shader that never mentions it is no error.
    let wgsl = is_wgsl.then(|| files::read_text(&origin(settings).ok()?.path(), 64).ok()).flatten();
    let is_meant = |it: &&Setting| {
        wgsl.as_ref().is_none_or(|text| {
            text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == it.name)
        })
    };
    let overrides = settings.all(Key::Spec).filter(|_| is_wgsl);
    let mut defines = Vec::from_iter(settings.all(Key::Define).filter(is_meant).chain(overrides));
    // The last value wins, so `-D` must come after a job file's `spec`.
    defines.sort_by_key(|define| define.is_flag);
    for define in defines {
        compiler = compiler.define(&define.name, &define.value);
    }
    for folder in settings.all(Key::Include) {
        compiler = compiler.include_dir(folder.path());
    }
    if let Some(entry) = settings.one(Key::Entry) {
        compiler = compiler.entry_point(&entry.value);
    }
    Ok(settings.parse(Key::Language, str::parse)?.into_iter().fold(compiler, Compiler::language))
}

fn compile(settings: &Settings, compiler: &Compiler) -> Result<Shader> {
    let origin = origin(settings)?;
    let compiled = compiler_for(settings, compiler)?.file(origin.path());
    let flags = "--spec NAME=VALUE or -D NAME=VALUE";
    origin.locate(compiled.map_err(|error| reworded(error, "`Compiler::define`", flags)))
}

fn constants(settings: &Settings) -> Result<Constants> {
    if is_wgsl(settings)? {
        return Ok(Vec::new());
    }
    settings.all(Key::Spec).map(|spec| Ok((spec.name.clone(), spec.parse(str::parse)?))).collect()
}

impl JobSpec {
    /// The shader of its first dispatch, and that one's specialisation constants.
    pub fn compile(&self, compiler: &Compiler) -> Result<(Shader, Constants)> {
        let settings =
            self.dispatches.first().ok_or_else(|| invalid!("the job has no dispatch"))?;
        Ok((compile(settings, compiler)?, constants(settings)?))
    }

    /// The overrides of its first dispatch's shader. There are none unless that is WGSL and can be
    /// parsed; [`compile`](Self::compile) says what is wrong with it.
    pub fn overrides(&self) -> Vec<WgslOverride> {
        self.dispatches.first().map(overrides).unwrap_or_default()
    }
}

/// Compiles and validates the shaders of a job.
pub(super) struct Shaders<'a> {
    pub compiler: &'a Compiler,
    pub validator: &'a mut Validator,
    /// By the settings that made them. Most rounds have the same.
    pub known: HashMap<Vec<Setting>, Shader>,
}

impl Shaders<'_> {
    fn get(&mut self, settings: &Settings) -> Result<Shader> {
        use Key::{Define, Dxc, Entry, Include, Spec};
        let is_wgsl = is_wgsl(settings)?;
        let matters = |it: &&Setting| {
            matches!(it.key, Key::Shader | Key::Language | Dxc | Entry | Include | Define)
                || it.key == Spec && is_wgsl
        };
        let key = Vec::from_iter(settings.0.iter().filter(matters).cloned());
        if let Some(shader) = self.known.get(&key) {
            return Ok(shader.clone());
        }
        let shader = compile(settings, self.compiler)?;
        origin(settings)?.locate(self.validator.check(&shader))?;
        Ok(self.known.entry(key).or_insert(shader).clone())
    }
}

pub fn specialize(entry: &EntryPoint, constants: &[(String, Scalar)]) -> Result<Specialization> {
    entry.specialize(&Vec::from_iter(constants.iter().map(|(name, value)| (name.as_str(), *value))))
}

impl LoadedDispatch {
    pub fn load(
        settings: &Settings,
        position: usize,
        shaders: &mut Shaders,
        resources: &mut Resources<'_>,
    ) -> Result<Self> {
        let origin = origin(settings)?;
        let shader = shaders.get(settings)?;
        let entry = settings.one(Key::Entry);
        let entry = entry.unwrap_or(origin).locate(shader.entry_point(entry.map(|e| &*e.value)))?;
        let constants = constants(settings)?;
        let located = settings.one(Key::Spec).filter(|_| constants.len() == 1).unwrap_or(origin);
        let interface = located.locate(specialize(entry, &constants))?;

        let slots = slots(settings, entry, &interface, resources)?;
        for push in settings.all(Key::Push) {
            push.locate(check_is_not_for_spec(&push.name, settings, entry, &interface))?;
        }
        let mut members = Vec::new();
        for setting in settings.all(Key::Push).chain(settings.all(Key::Uniform)) {
            members.push(setting.locate(member_value(setting, entry, &interface, resources))?);
        }
        let step = Self {
            origin: origin.clone(),
            position,
            kernel: 0,
            name: settings.one(Key::Name).map(|name| name.value.clone()),
            entry_point: entry.name().to_owned(),
            shader: shader.clone(),
            constants,
            subgroup_size: settings.parse(Key::SubgroupSize, parse_count)?,
            full_subgroups: settings.is_on(Key::FullSubgroups)?,
            allow_overlap: settings.is_on(Key::AllowOverlap)?,
            slots,
            members,
            size: size(settings, resources)?,
            repeat: settings.parse(Key::Repeat, parse_repeat)?.unwrap_or(1),
        };
        origin.locate(step.check_complete(&interface))?;
        Ok(step)
    }

    /// The same dispatch, with the resource `map(index)` in place of each.
    pub fn with_resources(&self, map: impl Fn(usize) -> usize) -> Self {
        let mut other = self.clone();
        let bound = other.slots.iter_mut().filter_map(|slot| slot.resource.as_mut());
        let addressed = other.members.iter_mut().flat_map(|member| match &mut member.value {
            MemberData::Addresses(parts) => &mut parts[..],
            MemberData::Scalars(_) => &mut [],
        });
        let grid = if let Size::Indirect(part) = &mut other.size { Some(part) } else { None };
        bound.chain(addressed).chain(grid).for_each(|part| part.index = map(part.index));
        other
    }

    /// It is equal for the forms of one dispatch of the job file that differ only in their arguments.
    pub fn kernel_key(&self) -> String {
        let Self { position, name, entry_point, constants, .. } = self;
        let options = (self.subgroup_size, self.full_subgroups, self.allow_overlap);
        let (shader, slots) = (self.shader.spirv().as_ptr(), self.slots.len());
        format!("{:?}", (position, name, shader, entry_point, constants, options, slots))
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

/// Refuses a `--push` that names a specialisation constant or an override, and no push constant.
fn check_is_not_for_spec(
    name: &str,
    settings: &Settings,
    entry: &EntryPoint,
    interface: &Specialization,
) -> Result<()> {
    let members = interface.push_constants().map_or(&[][..], Block::members);
    let kind = if members.iter().any(|member| member.name() == name) {
        return Ok(());
    } else if entry.spec_constants().iter().any(|constant| constant.name() == name) {
        "a specialisation constant"
    } else if overrides(settings).iter().any(|it| it.name == name) {
        "an override"
    } else {
        return Ok(());
    };
    Err(invalid!(
        "`{name}` is {kind}, not a push constant; use `--spec {name}=VALUE`, or in a job file \
         `spec`"
    ))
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
            let part =
                resources.resolve("indirect", setting, &Element::Numbers(ScalarType::U32, 1))?;
            resources.indirect(part.index).map(|()| Size::Indirect(part))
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
