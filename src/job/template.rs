//! A job to start from, made from a shader's interface.

use vkrun::{
    Binding, BindingKind, Block, EntryPoint, Member, Result, Scalar, ScalarType, WgslOverride,
};

use super::{
    JobSpec,
    data::Element,
    dispatch::specialize,
    json::shortest,
    key::Key,
    spec::{Setting, Settings},
};

/// The default of the variable `N`: the length of each array, and the number of invocations.
const LENGTH: u32 = 1024;
/// The length of each axis of an image, and of a grid with several axes.
const SIDE: u32 = 8;

impl JobSpec {
    /// Sets an override of a job of one shader to its default, or to 1 if it has none. Returns
    /// false and does nothing if it is set already, or if its default follows from others.
    pub fn complete_override(&mut self, declared: &WgslOverride) -> bool {
        let names = [Some(declared.name.clone()), declared.id.map(|id| id.to_string())];
        let sets_it = |it: &Setting| {
            matches!(it.key, Key::Spec | Key::Define) && names.contains(&Some(it.name.clone()))
        };
        let value = declared.default.map(|it| shortest(it, declared.scalar_type));
        let value = value.or(declared.is_required.then_some(Scalar::Int(1)));
        let Some(value) = value.filter(|_| !self.all_settings().any(sets_it)) else { return false };
        let setting = Setting::new(Key::Spec, &declared.name, value.to_string());
        self.dispatches.iter_mut().for_each(|dispatch| dispatch.0.push(setting.clone()));
        true
    }

    /// Adds to a job of one shader a setting for each of its bindings and constants, so that it runs.
    pub fn completed(mut self, entry: &EntryPoint, given: &[(String, Scalar)]) -> Result<Self> {
        let mut added = Vec::new();
        let mut constants = given.to_vec();
        let mut ids = Vec::from_iter(given.iter().filter_map(|(name, _)| {
            entry
                .spec_constants()
                .iter()
                .find(|it| it.name() == name || it.id().to_string() == *name)
                .map(|it| it.id())
        }));
        // Where an id has several names, the default of the declared constant is the one that is meant.
        let mut all = Vec::from_iter(entry.spec_constants());
        all.sort_by_key(|it| it.name().starts_with("local_size_"));
        for constant in all {
            if !ids.contains(&constant.id()) {
                ids.push(constant.id());
                let name = if constant.name().is_empty() {
                    constant.id().to_string()
                } else {
                    constant.name().into()
                };
                let value = shortest(constant.default_value(), constant.scalar_type());
                added.push(Setting::new(Key::Spec, &name, value.to_string()));
                constants.push((name, value));
            }
        }
        let interface = specialize(entry, &constants)?;

        for binding in interface.bindings() {
            add_binding(binding, entry, &mut added, &mut self.settings);
        }
        let pushed = interface.push_constants().into_iter().flat_map(Block::members);
        added.extend(pushed.map(|member| member_setting(Key::Push, member.name(), member)));
        let writes_a_picture =
            |it: &Binding| it.is_writable() && it.image().is_some_and(|it| it.dimensions() > 1);
        let threads = match interface.local_size() {
            [_, 1, 1] if !interface.bindings().iter().any(writes_a_picture) => "{N}".into(),
            [_, _, 1] => format!("{SIDE},{SIDE}"),
            _ => format!("{SIDE},{SIDE},{SIDE}"),
        };
        added.push(with_variables(Key::Threads, "", threads));
        if added.iter().any(|it| it.is_unfilled && it.value.contains('N')) {
            self.settings.0.push(Setting::new(Key::Variables, "N", LENGTH.to_string()));
        }
        for dispatch in &mut self.dispatches {
            if dispatch.one(Key::Entry).is_none() && entry.name() != "main" {
                dispatch.0.push(Setting::new(Key::Entry, "", entry.name()));
            }
            dispatch.0.append(&mut added);
        }
        Ok(self)
    }
}

fn with_variables(key: Key, name: &str, value: String) -> Setting {
    Setting { is_unfilled: true, ..Setting::new(key, name, value) }
}

fn add_binding(
    binding: &Binding,
    entry: &EntryPoint,
    dispatch: &mut Vec<Setting>,
    job: &mut Settings,
) {
    let is_its_name = |name: &&String| {
        entry
            .binding(name.as_str())
            .is_ok_and(|it| it.set() == binding.set() && it.binding() == binding.binding())
    };
    let name = binding.names().iter().find(is_its_name).cloned();
    let name = name.unwrap_or_else(|| format!("{}.{}", binding.set(), binding.binding()));
    if let Some(block) = binding.block().filter(|_| binding.count() == Some(1)) {
        let member =
            |it: &Member| member_setting(Key::Uniform, &format!("{name}.{}", it.name()), it);
        return dispatch.extend(block.members().iter().map(member));
    }
    for element in 0..binding.count().unwrap_or(1) {
        let name =
            if binding.count() == Some(1) { name.clone() } else { format!("{name}[{element}]") };
        if matches!(binding.kind(), BindingKind::Sampler | BindingKind::CombinedImageSampler) {
            dispatch.push(Setting::new(Key::Sampler, &name, "nearest,clamp-to-edge"));
        }
        if binding.kind() == BindingKind::Sampler {
            continue;
        }
        dispatch.push(with_variables(Key::Bind, &name, data(binding)));
        if binding.is_writable() && binding.is_used() {
            job.0.push(Setting::new(Key::Print, "", name));
        }
        if binding.image().is_some() && job.one(Key::Convert).is_none() {
            job.0.push(Setting::new(Key::Convert, "", "true"));
        }
    }
}

fn data(binding: &Binding) -> String {
    if let Some(image) = binding.image() {
        let is_buffer = matches!(
            binding.kind(),
            BindingKind::StorageTexelBuffer | BindingKind::UniformTexelBuffer
        );
        let axes = match image.dimensions() {
            dimensions if dimensions == 1 || is_buffer => "{N}x".to_owned(),
            dimensions => format!("{SIDE}x").repeat(dimensions as usize),
        };
        let layers = if image.is_arrayed() { "1x" } else { "" };
        let channels = image.format().map_or(4, |format| format.channels());
        return format!("zeros:{}:{layers}{axes}{channels}", image.scalar_type());
    }
    let layout = binding.layouts().first();
    buffer_data(layout, binding.min_size_bytes(), binding.is_readable())
}

/// Floats that are read are random. Integers are 0, since they may be indices.
fn buffer_data(layout: Option<&Block>, least_bytes: u64, is_read: bool) -> String {
    let stride = layout.and_then(Block::array).map(|(stride, _)| u64::from(stride.max(1)));
    let count = match stride {
        Some(stride) if least_bytes > stride * u64::from(LENGTH) => {
            least_bytes.div_ceil(stride).to_string()
        }
        Some(_) => "{N}".to_owned(),
        None => "1".to_owned(),
    };
    let rule = |is_float: bool| if is_float && is_read { "random" } else { "zeros" };
    match layout.map(Element::of_block).unwrap_or_default() {
        Element::Struct(record) => {
            format!(
                "{}:struct:{count}",
                rule(record.fields().iter().all(|it| it.first.ty.is_float()))
            )
        }
        Element::Numbers(ty, _) => {
            match stride.unwrap_or(least_bytes).div_ceil(ty.size_bytes() as u64) {
                ..=1 => format!("{}:{ty}:{count}", rule(ty.is_float())),
                row => format!("{}:{ty}:{count}x{row}", rule(ty.is_float())),
            }
        }
        Element::AfterHeader { header, element } => match *element {
            Element::Numbers(ty, _) if header.fields().iter().all(|it| it.first.ty == ty) => {
                let [first, each] =
                    [header.size(), stride.unwrap_or(0) as usize].map(|it| it / ty.size_bytes());
                format!("zeros:{ty}:{{{first} + {each} * N}}")
            }
            Element::Struct(_) => "zeros:struct:{N}".to_owned(),
            _ => format!("zeros:u8:{{{} + {} * N}}", header.size(), stride.unwrap_or(0)),
        },
        Element::Unknown => format!("zeros:u8:{{{least_bytes} + {} * N}}", stride.unwrap_or(16)),
    }
}

/// An integer whose name sounds like a length gets `N`, and any other number 1.
fn member_setting(key: Key, name: &str, member: &Member) -> Setting {
    const LENGTHS: [&str; 5] = ["n", "count", "len", "length", "size"];
    let (ty, count) = (member.scalar_type(), member.count() as usize);
    let is_length = matches!(ty, ScalarType::U32 | ScalarType::I32)
        && count == 1
        && LENGTHS.contains(&&*member.name().to_lowercase());
    let one = match member.pointee() {
        _ if is_length => "{N}".to_owned(),
        Some(block) => buffer_data(Some(block), block.size_bytes().into(), true),
        None if member.is_pointer() => "zeros:u8:{16 * N}".to_owned(),
        None if ty.is_float() => "1.0".to_owned(),
        None => "1".to_owned(),
    };
    with_variables(key, name, vec![one; count].join(","))
}
