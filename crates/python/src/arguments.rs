//! Matches the keywords of a kernel call with the shader's bindings and members.
//!
//! The usual arguments are taken as they come. For any other, `vkrun._arguments` prepares them all,
//! and the call is made again.

use parking_lot::Mutex;
use pyo3::{
    intern,
    prelude::*,
    types::{PyDict, PyList, PyString, PyTuple},
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use vkrun::{
    Binding, BindingKey, BindingKind, Block, Buffer, Dispatch, Limits, Result, Scalar,
    Specialization,
};

use crate::{
    convert::scalar,
    error::invalid,
    image::{Image, Sampler, Texels},
    layout,
    tensor::Tensor,
    types::{Type, with_tensor},
};

pub struct Slot {
    pub binding: Binding,
    is_plain: bool,
    /// The NumPy type and the shape of the last array that Python checked against the layout.
    approved: Mutex<Option<(Py<PyAny>, Vec<usize>)>>,
}

impl Slot {
    fn key(&self) -> BindingKey<'static> {
        (self.binding.set(), self.binding.binding()).into()
    }

    pub fn can_bind(&self, tensor: &Tensor, limits: &Limits) -> bool {
        let alignment = match self.binding.kind() {
            BindingKind::StorageBuffer => limits.min_storage_buffer_offset_alignment,
            BindingKind::UniformBuffer => limits.min_uniform_buffer_offset_alignment,
            _ => limits.min_texel_buffer_offset_alignment,
        };
        let loses_writes = tensor.is_read_only && self.binding.is_writable();
        !loses_writes && tensor.is_contiguous() && tensor.offset_bytes().is_multiple_of(alignment)
    }

    /// Whether the array is known to fit. One that is `prepared` does, and is remembered.
    fn fits(&self, array: &Bound<'_, PyAny>, tensor: &Tensor, prepared: bool) -> Option<()> {
        // Bytes may stand for records.
        let own = tensor.ty().scalar().filter(|_| tensor.ty() != Type::U8);
        if self.is_plain && own.is_some_and(|it| self.binding.scalar_types().contains(&it)) {
            return Some(());
        }
        let dtype = array.getattr(intern!(array.py(), "_dtype")).ok()?;
        if prepared {
            // The old type is released after the lock, since that can run Python code.
            let _old = self.approved.lock().replace((dtype.unbind(), tensor.dims().to_vec()));
            return Some(());
        }
        let approved = self.approved.lock();
        approved
            .as_ref()
            .filter(|(known, shape)| known.is(&dtype) && shape == tensor.dims())
            .map(drop)
    }
}

#[derive(Clone)]
struct Member {
    /// Its uniform block, unless it is a push constant.
    block: Option<(u32, u32)>,
    name: String,
    is_pointer: bool,
}

/// A kernel's bindings and members, by every name that they have.
pub struct Parameters {
    slots: Vec<Slot>,
    bindings: FxHashMap<String, usize>,
    members: FxHashMap<String, Member>,
}

impl Parameters {
    pub fn new(interface: &Specialization) -> Self {
        let mut bindings = FxHashMap::default();
        for (index, binding) in interface.bindings().iter().enumerate() {
            let number = format!("{}.{}", binding.set(), binding.binding());
            for name in binding.names().iter().chain([&number]) {
                bindings.entry(name.clone()).or_insert(index);
            }
        }
        let slot = |binding: &Binding| Slot {
            binding: binding.clone(),
            is_plain: layout::is_plain(binding),
            approved: Mutex::default(),
        };
        Self {
            slots: interface.bindings().iter().map(slot).collect(),
            bindings,
            members: Self::members(interface),
        }
    }

    /// A uniform is `block.member`, and also just `member` if no other block has that.
    fn members(interface: &Specialization) -> FxHashMap<String, Member> {
        let of = |block: Option<&Block>, key| {
            let all = block.into_iter().flat_map(Block::members);
            Vec::from_iter(all.map(|it| Member {
                block: key,
                name: it.name().to_owned(),
                is_pointer: it.is_pointer(),
            }))
        };
        let mut members = FxHashMap::default();
        let mut by_own_name: FxHashMap<String, Vec<Member>> = FxHashMap::default();
        for binding in
            interface.bindings().iter().filter(|it| it.kind() == BindingKind::UniformBuffer)
        {
            for member in of(binding.block(), Some((binding.set(), binding.binding()))) {
                let qualified =
                    binding.names().iter().map(|block| format!("{block}.{}", member.name));
                members.extend(qualified.map(|name| (name, member.clone())));
                by_own_name.entry(member.name.clone()).or_default().push(member);
            }
        }
        let unique = by_own_name.into_values().filter(|all| all.len() == 1).flatten();
        members.extend(
            unique.chain(of(interface.push_constants(), None)).map(|it| (it.name.clone(), it)),
        );
        members
    }

    pub fn member_names(&self, pointers: bool) -> Vec<&String> {
        self.members
            .iter()
            .filter(|(_, it)| it.is_pointer == pointers)
            .map(|(name, _)| name)
            .collect()
    }

    pub fn binding(&self, name: &str) -> Result<&Slot> {
        let index =
            self.bindings.get(name).ok_or_else(|| invalid!("there is no binding `{name}`"))?;
        Ok(&self.slots[*index])
    }
}

enum Resource {
    Tensor(Py<Tensor>),
    Image(Py<Image>),
    Sampler(Py<Sampler>),
    Texels(Py<Texels>),
}

enum Argument<'k> {
    /// With its element of a descriptor array.
    Bound(&'k Slot, u32, Resource),
    Numbers(&'k Member, SmallVec<[Scalar; 1]>),
    Address(&'k Member, Py<Tensor>, Buffer<u8>),
    Threads([usize; 3]),
    Groups([usize; 3]),
    Indirect(Py<Tensor>, Buffer<u32>),
}

pub struct Arguments<'k> {
    parameters: &'k Parameters,
    limits: &'k Limits,
    prepared: bool,
    has_grid: bool,
    list: SmallVec<[Argument<'k>; 6]>,
}

/// A number, or a tuple or a list of them.
#[inline]
fn numbers(value: &Bound<'_, PyAny>) -> Option<SmallVec<[Scalar; 1]>> {
    match scalar(value) {
        Some(only) => Some([only].into()),
        None if value.is_instance_of::<PyTuple>() || value.is_instance_of::<PyList>() => {
            value.try_iter().ok()?.map(|it| scalar(&it.ok()?)).collect()
        }
        None => None,
    }
}

#[inline]
fn grid(value: &Bound<'_, PyAny>) -> Option<[usize; 3]> {
    let (given, mut sizes) = (numbers(value).filter(|it| (1..=3).contains(&it.len()))?, [1; 3]);
    for (size, number) in sizes.iter_mut().zip(given) {
        let Scalar::Int(number) = number else { return None };
        *size = number.try_into().ok()?;
    }
    Some(sizes)
}

/// The tensor of a `vkrun.Array`.
#[inline]
fn tensor_of(array: &Bound<'_, PyAny>) -> Option<Py<Tensor>> {
    Some(array.getattr(intern!(array.py(), "_tensor")).ok()?.cast_into_exact().ok()?.unbind())
}

impl<'k> Arguments<'k> {
    #[inline]
    pub fn new(parameters: &'k Parameters, limits: &'k Limits, prepared: bool) -> Self {
        Self { parameters, limits, prepared, has_grid: false, list: SmallVec::new() }
    }

    /// `names` are all the shader's, and among the `keywords` is also the grid. The error is the
    /// name of an argument that cannot be taken.
    #[inline]
    pub fn add_all(
        &mut self,
        names: Option<&Bound<'_, PyDict>>,
        keywords: &Bound<'_, PyDict>,
    ) -> Result<(), String> {
        // The copy is this call's own, so no other thread can change it while it is read.
        let names = names.map(|it| it.copy()).transpose().map_err(|error| error.to_string())?;
        for (all, are_keywords) in names.iter().map(|it| (it, false)).chain([(keywords, true)]) {
            for (name, value) in all {
                let text = name.cast::<PyString>().ok().and_then(|it| it.to_str().ok());
                let added = text.and_then(|text| match text {
                    "threads" | "groups" if are_keywords => self.add_grid(text, &value),
                    _ => self.add(text, &value),
                });
                added.ok_or_else(|| name.to_string())?;
            }
        }
        Ok(())
    }

    #[inline]
    fn add_grid(&mut self, name: &str, value: &Bound<'_, PyAny>) -> Option<()> {
        (!std::mem::replace(&mut self.has_grid, true)).then_some(())?;
        self.list.push(match grid(value) {
            Some(size) if name == "threads" => Argument::Threads(size),
            Some(size) => Argument::Groups(size),
            None => {
                let tensor = tensor_of(value).filter(|_| self.prepared && name == "groups")?;
                let groups = tensor.get().bytes().and_then(|it| it.cast()).ok()?;
                Argument::Indirect(tensor, groups)
            }
        });
        Some(())
    }

    #[inline]
    fn add(&mut self, name: &str, value: &Bound<'_, PyAny>) -> Option<()> {
        let Parameters { slots, bindings, members } = self.parameters;
        let member = members.get(name);
        if let Some((member, numbers)) = member.and_then(|it| Some((it, numbers(value)?))) {
            // An address that is a bare number could be anything.
            (!member.is_pointer || numbers.iter().all(|it| *it == Scalar::Int(0))).then_some(())?;
            self.list.push(Argument::Numbers(member, numbers));
            return Some(());
        }
        if let Some(member) = member.filter(|it| it.is_pointer && self.prepared) {
            let tensor = tensor_of(value)?;
            let bytes = tensor.get().bytes().ok()?;
            self.list.push(Argument::Address(member, tensor, bytes));
            return Some(());
        }
        let slot = &slots[*bindings.get(name)?];
        // Under another of its names, a second argument would replace the first in silence.
        let fills_it = |it: &Argument<'_>| match it {
            Argument::Bound(other, ..) => std::ptr::eq(*other, slot),
            _ => false,
        };
        (!self.list.iter().any(fills_it)).then_some(())?;
        match value.cast::<PyList>() {
            Ok(elements) if self.prepared => {
                (0..).zip(elements).try_for_each(|(index, it)| self.bind(slot, index, &it))
            }
            _ => self.bind(slot, 0, value),
        }
    }

    #[inline]
    fn bind(&mut self, slot: &'k Slot, element: u32, value: &Bound<'_, PyAny>) -> Option<()> {
        if layout::is_buffer(&slot.binding) {
            let tensor = tensor_of(value).filter(|it| slot.can_bind(it.get(), self.limits))?;
            slot.fits(value, tensor.get(), self.prepared)?;
            self.list.push(Argument::Bound(slot, element, Resource::Tensor(tensor)));
            return Some(());
        }
        // Any other is prepared as a tuple: of an image, a sampler, both, or a texel buffer.
        for part in value.cast::<PyTuple>().ok().filter(|_| self.prepared)? {
            let resource = (part.extract().map(Resource::Image).ok())
                .or_else(|| part.extract().map(Resource::Sampler).ok())
                .or_else(|| part.extract().map(Resource::Texels).ok())?;
            self.list.push(Argument::Bound(slot, element, resource));
        }
        Some(())
    }

    #[inline]
    pub fn tensors(&self) -> impl Iterator<Item = Option<&Tensor>> {
        self.list.iter().map(|argument| match argument {
            Argument::Bound(.., Resource::Tensor(tensor))
            | Argument::Address(_, tensor, _)
            | Argument::Indirect(tensor, _) => Some(tensor.get()),
            Argument::Bound(.., Resource::Texels(texels)) => Some(texels.get().tensor.get()),
            _ => None,
        })
    }

    #[inline]
    pub fn run<'a>(&'a self, mut dispatch: Dispatch<'a>) -> Result<()> {
        fn set(dispatch: &mut Dispatch<'_>, member: &Member, values: &[Scalar]) {
            match member.block {
                Some(block) => dispatch.uniform(block, &member.name, values),
                None => dispatch.push(&member.name, values),
            };
        }
        for argument in &self.list {
            match argument {
                Argument::Bound(slot, element, resource) => {
                    let (key, element) = (slot.key(), *element);
                    match resource {
                        Resource::Tensor(it) => with_tensor!(&it.get().any, it => {
                            dispatch.bind_element(key, element, it)
                        }),
                        Resource::Image(it) => dispatch.bind_element(key, element, &it.get().0),
                        Resource::Sampler(it) => dispatch.bind_element(key, element, &it.get().0),
                        Resource::Texels(it) => dispatch.bind_element(key, element, &it.get().view),
                    };
                }
                Argument::Numbers(member, values) => set(&mut dispatch, member, values),
                Argument::Address(member, _, bytes) => {
                    set(&mut dispatch, member, &[bytes.device_address()?.into()]);
                    // SAFETY: the user answers for the shader staying inside what it is given.
                    unsafe { dispatch.writes(bytes) };
                }
                Argument::Threads(size) => _ = dispatch.threads(*size),
                Argument::Groups(size) => _ = dispatch.groups(*size),
                // SAFETY: the manual makes the user answer for these counts, as for the shader.
                Argument::Indirect(_, groups) => _ = unsafe { dispatch.indirect(groups) },
            }
        }
        dispatch.run()
    }
}
