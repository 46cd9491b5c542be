//! From variables to bindings.

use std::collections::{BTreeMap, HashMap, HashSet};

use spirv::StorageClass;

use super::{
    EntryUsage, aliases,
    layout::Specializer,
    module::{Decorations, Id, Variable},
    types::{Scalars, Type},
};
use crate::{
    error::{Result, ensure, error},
    spirv::interface::{Binding, BindingKind, BindingKind::*, ImageType, WithoutFormat},
};

impl Specializer<'_> {
    pub fn bindings(&self, entry: &EntryUsage) -> Result<Vec<Binding>> {
        use StorageClass::{StorageBuffer, Uniform, UniformConstant};
        let mut slots: BTreeMap<(u32, u32), Vec<(Variable, Binding)>> = BTreeMap::new();
        for &(variable, used) in &entry.variables {
            if matches!(variable.class, StorageBuffer | Uniform | UniformConstant)
                && let Some(alias) = self.binding(variable, used)?
            {
                slots.entry((alias.set, alias.binding)).or_default().push((variable, alias));
            }
        }
        let mut bindings = Vec::new();
        for variables in slots.into_values() {
            aliases::check(self.module, &variables)?;
            bindings.push(merge(variables.into_iter().map(|(_, alias)| alias).collect())?);
        }
        deduplicate_names(&mut bindings);
        Ok(bindings)
    }

    /// `None` for a variable that cannot be bound, and that the code does not use.
    fn binding(&self, variable: Variable, used: bool) -> Result<Option<Binding>> {
        let module = self.module;
        let (ty, count) = self.element(variable.ty)?;
        let members =
            if let Type::Struct(members) = module.types.get(ty) { members.len() } else { 0 };
        let sole_member = module.member_name(ty, 0).filter(|_| members == 1);
        let block_name = module.names.get(&ty).filter(|_| members > 0);
        let names = [module.names.get(&variable.id), sole_member, block_name];
        let mut names: Vec<String> = names.into_iter().flatten().cloned().collect();
        // Slang puts this before the parameters of an entry point.
        let parameter = names.first().and_then(|name| name.strip_prefix("entryPointParams."));
        names.extend(parameter.map(String::from));
        let name_bytes: usize = names.iter().map(String::len).sum();
        self.budget.spend(size_of::<Binding>() + 2 * name_bytes + 32 * members)?;

        let decorations = module.decorations(variable.id);
        let shown = || names.first().cloned().unwrap_or_else(|| format!("%{}", variable.id));
        let (binding, (kind, image)) = match (decorations.binding, self.kind(variable.class, ty)) {
            (Some(binding), Ok(kind)) => (binding, kind),
            _ if !used => return Ok(None),
            (_, Err(what)) => {
                let name = shown();
                return Err(error!(Unsupported, "`{name}` is {what}, which vkrun cannot bind"));
            }
            (None, _) => return Err(error!(InvalidShader, "`{}` has no binding number", shown())),
        };
        let everywhere = |has: fn(Decorations) -> bool| {
            has(decorations)
                || members > 0 && (0..members).all(|i| has(module.member_decorations(ty, i)))
        };
        let is_storage = matches!(kind, StorageBuffer | StorageImage | StorageTexelBuffer);
        let has_no_format = is_storage && image.is_some_and(|image| image.format.is_none());
        let is_among = |traced: &HashSet<Option<Id>>, allowed: bool| {
            traced.contains(&Some(variable.id)) || allowed && traced.contains(&None)
        };
        let writable = is_storage && !everywhere(|d| d.non_writable);
        let readable = !everywhere(|d| d.non_readable);
        Ok(Some(Binding {
            set: decorations.set.unwrap_or(0),
            binding,
            names,
            kind,
            count,
            writable,
            readable,
            without_format: WithoutFormat {
                read: has_no_format && is_among(&module.images_read, readable),
                write: has_no_format && is_among(&module.images_written, writable),
            },
            used,
            scalar_types: match module.types.scalars(ty) {
                Scalars::All(ty) => vec![ty],
                Scalars::None | Scalars::Mixed => Vec::new(),
            },
            strides: match module.types.get(ty) {
                Type::Struct(members) if members.len() == 1 => {
                    let is_array = matches!(module.types.get(members[0]), Type::Array { .. });
                    Vec::from_iter(module.decorations(members[0]).array_stride.filter(|_| is_array))
                }
                _ => Vec::new(),
            },
            layouts: Vec::from_iter(self.buffer_layout(ty, variable.id)),
            min_size: self.size_of(ty)?,
            block: (kind == UniformBuffer)
                .then(|| self.argument_block(ty, variable.id))
                .transpose()?,
            image,
        }))
    }

    /// The type of one descriptor, and how many there are.
    fn element(&self, mut ty: Id) -> Result<(Id, Option<u32>)> {
        let mut count = Some(1u32);
        while let Type::Array { of, len } = *self.module.types.get(ty) {
            self.budget.spend(16)?;
            let len = len.map(|len| self.array_len(len)).transpose()?;
            count = count.zip(len).map(|(count, len)| count.saturating_mul(len));
            ty = of;
        }
        Ok((ty, count))
    }

    fn kind(
        &self,
        class: StorageClass,
        ty: Id,
    ) -> Result<(BindingKind, Option<ImageType>), &'static str> {
        let is_old_storage = self.module.decorations(ty).buffer_block;
        Ok(match (self.module.types.get(ty), class) {
            (Type::Struct(_), StorageClass::StorageBuffer) => (StorageBuffer, None),
            (Type::Struct(_), StorageClass::Uniform) if is_old_storage => (StorageBuffer, None),
            (Type::Struct(_), StorageClass::Uniform) => (UniformBuffer, None),
            (Type::Sampler, _) => (Sampler, None),
            (Type::SampledImage(image), _) if !image.is_buffer => {
                (CombinedImageSampler, Some(image.ty))
            }
            (Type::Image(image) | Type::SampledImage(image), _) => {
                let kind = match (image.is_buffer, image.is_storage) {
                    (false, false) => SampledImage,
                    (false, true) => StorageImage,
                    (true, false) => UniformTexelBuffer,
                    (true, true) => StorageTexelBuffer,
                };
                (kind, Some(image.ty))
            }
            (Type::Other(what), _) => return Err(what),
            _ => return Err("a uniform outside a block"),
        })
    }
}

/// One binding for the variables that share a slot, of which there is at least one.
fn merge(mut aliases: Vec<Binding>) -> Result<Binding> {
    aliases.sort_by_key(|alias| !alias.used);
    let mut merged = aliases.remove(0);
    for alias in aliases {
        let samples = |kind| matches!(kind, SampledImage | Sampler | CombinedImageSampler);
        if alias.kind != merged.kind {
            if !alias.used {
                continue;
            }
            ensure!(
                samples(alias.kind) && samples(merged.kind),
                InvalidShader,
                "binding {}.{} is used both as a {} and as a {}; give each a number of its own",
                alias.set,
                alias.binding,
                merged.kind,
                alias.kind
            );
            // HLSL's way to a combined image sampler is a texture and a sampler in one slot.
            merged.kind = CombinedImageSampler;
        }
        merged.names.extend(alias.names);
        allow_also(&mut merged.scalar_types, &alias.scalar_types);
        allow_also(&mut merged.strides, &alias.strides);
        if merged.layouts.is_empty() || alias.layouts.is_empty() {
            merged.layouts.clear();
        } else {
            merged.layouts.extend(alias.layouts);
        }
        merged.writable |= alias.writable;
        merged.readable |= alias.readable;
        merged.without_format.read |= alias.without_format.read;
        merged.without_format.write |= alias.without_format.write;
        merged.image = merged.image.or(alias.image);
        if alias.used {
            merged.count = merged.count.zip(alias.count).map(|(a, b)| a.max(b));
            merged.min_size = merged.min_size.max(alias.min_size);
        }
    }
    Ok(merged)
}

/// Adds what an alias allows to the list of what its binding allows. An empty list allows anything.
fn allow_also<T: Copy + PartialEq>(allowed: &mut Vec<T>, alias: &[T]) {
    match alias.first() {
        None => allowed.clear(),
        Some(choice) if allowed.is_empty() || allowed.contains(choice) => {}
        Some(&choice) => allowed.push(choice),
    }
}

/// Drops repeated names, and secondary names that would match several bindings: many shaders call
/// the sole member of every block `data`. A binding that is left without a name is named by its
/// slot.
fn deduplicate_names(bindings: &mut [Binding]) {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for binding in bindings.iter_mut() {
        let mut seen = HashSet::new();
        binding.names.retain(|name| seen.insert(name.clone()));
        seen.into_iter().for_each(|name| *uses.entry(name).or_default() += 1);
    }
    for binding in bindings {
        let mut names = std::mem::take(&mut binding.names).into_iter();
        let first = names.next().unwrap_or_else(|| format!("{}.{}", binding.set, binding.binding));
        binding.names = [first].into_iter().chain(names.filter(|name| uses[name] == 1)).collect();
    }
}
