//! Loading a job's buffers and images.
//!
//! Named data is loaded when it is first used, since text and structs take their type from that
//! use.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use vkrun::{Binding, BindingKind, Block, Result, ScalarType};

use super::{
    data_cache::DataCache,
    key::Key,
    names::{ResourceNames, splits, unknown_name},
    resource::Resource,
    spec::{Setting, Settings},
};
use crate::job::{
    data::{self, Archives, Array, ArraySource, Element, Record, SYNTAX, Selection},
    error::{At, invalid, require, suggest},
};

/// A resource, or some rows of it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Part {
    pub index: usize,
    /// The rows, and how many there are in all.
    pub rows: Option<(Range<usize>, usize)>,
}

/// Collects a job's resources while its dispatches are read. They are known by their index.
pub(super) struct Resources<'a> {
    pub list: Vec<Resource>,
    pub names: ResourceNames,
    job: &'a Settings,
    /// The named data that nothing has used yet.
    waiting: Vec<Setting>,
    /// The data that has gone into the members of structs.
    members: Vec<Setting>,
    /// The job's shapes and formats, by the name of their data.
    named: HashMap<(Key, &'a str), &'a Setting>,
    untyped: HashSet<&'a str>,
    archives: Archives,
    cache: &'a mut DataCache,
    seed: u64,
    pub convert: bool,
}

impl<'a> Resources<'a> {
    pub fn new(job: &'a Settings, cache: &'a mut DataCache) -> Result<Self> {
        cache.begin_job();
        let named = job.all(Key::Shape).chain(job.all(Key::Format));
        Ok(Self {
            list: Vec::new(),
            names: ResourceNames::default(),
            job,
            waiting: job.all(Key::Buffers).cloned().collect(),
            members: Vec::new(),
            named: named.map(|setting| ((setting.key, &*setting.name), setting)).collect(),
            untyped: job.all(Key::Untyped).map(|setting| &*setting.value).collect(),
            archives: Archives::default(),
            cache,
            seed: job.parse(Key::Seed, data::parse_count)?.unwrap_or(0),
            convert: job.is_on(Key::Convert)?,
        })
    }

    /// Takes the data of a setting that is named `NAME.MEMBER`.
    pub fn declare_member(&mut self, setting: &Setting) {
        // One flag can reach several dispatches.
        if !self.waiting.contains(setting) && !self.members.contains(setting) {
            self.waiting.push(setting.clone());
        }
    }

    /// Loads the data that the setting's value describes.
    pub fn load(&mut self, name: &str, setting: &Setting, element: &Element) -> Result<Arc<Array>> {
        let key = (setting.value.clone(), name.to_owned(), self.seed);
        self.cache.load(key, &source_of(setting)?, element, &mut self.archives)
    }

    fn define(&mut self, name: &str, setting: &Setting, element: &Element) -> Result<usize> {
        let loaded = self.position(name);
        let earlier = loaded.map(|index| &self.list[index].origin);
        if let Some(earlier) = earlier.or(self.waiting.iter().find(|it| it.name == name)) {
            require!(
                earlier.place != setting.place || earlier == setting,
                "the data of `{name}` cannot change between rounds; name each round's data in \
                 [buffers], or bind a part such as all[{{round}}]"
            );
            // One flag can reach several dispatches.
            return loaded.filter(|_| earlier == setting).ok_or_else(|| {
                invalid!(
                    "`{name}` already has data, from {}; bind \"{name}\" to share it, or name the \
                     new data in [buffers]",
                    earlier.place
                )
            });
        }
        let source = source_of(setting)?;
        let mut data = self.load(name, setting, element)?;
        let mut is_uninit = source.is_uninit();
        if source.is_typeless()
            && data.record().is_some()
            && (self.has_members(name) || element.header().is_some())
        {
            (data, is_uninit) =
                (self.with_members(name, Some(Array::clone(&data)), element)?, false);
        }
        let index = self.add(name, setting, data)?;
        let resource = &mut self.list[index];
        // Padding is never written, and is read back all the same.
        resource.is_uninit =
            is_uninit && !resource.data.record().is_some_and(|it| it.has_padding());
        resource.is_typeless = source.is_typeless();
        Ok(index)
    }

    fn add(&mut self, name: &str, origin: &Setting, mut data: Arc<Array>) -> Result<usize> {
        if let Some(shape) = self.named.get(&(Key::Shape, name)) {
            let reshaped = |text: &str| data.reshaped(data::parse_shape(text)?);
            data = Arc::new(shape.parse(reshaped)?);
        }
        log::info!("`{name}` is {} {:?}", data.ty(), data.shape());
        let mut resource = Resource::new(name, origin, data);
        resource.format =
            self.named.get(&(Key::Format, name)).map(|it| it.parse(str::parse)).transpose()?;
        resource.is_untyped = self.untyped.contains(name);
        self.names.own.insert(name.to_owned(), self.list.len());
        self.list.push(resource);
        Ok(self.list.len() - 1)
    }

    fn has_members(&self, name: &str) -> bool {
        self.waiting.iter().any(|setting| member_name(setting, name).is_some())
    }

    /// Structs with the members that are given as `NAME.MEMBER`. Without `structs`, the others are
    /// 0.
    fn with_members(
        &mut self,
        name: &str,
        mut structs: Option<Array>,
        element: &Element,
    ) -> Result<Arc<Array>> {
        let no_structs =
            || invalid!("`{name}` is given by members, but the shader has no struct there");
        let mut header = element.header().map(|it| Array::of_records(it, &[1])).transpose()?;
        let given =
            Vec::from_iter(self.waiting.extract_if(.., |it| member_name(it, name).is_some()));
        for setting in &given {
            let member = member_name(setting, name).unwrap_or_default();
            let (record, target) = match element.header().filter(|it| it.element_of(member).is_ok())
            {
                Some(record) => (Some(record), &mut header),
                None => (element.record(), &mut structs),
            };
            let record = record.ok_or_else(no_structs);
            setting.locate(
                record.and_then(|record| self.set_member(setting, member, record, target)),
            )?;
        }
        self.members.extend(given);
        let no_length = || {
            invalid!(
                "nothing gives the length of the array in `{name}`; add `{name}=zeros:struct:N`"
            )
        };
        let structs = structs.ok_or_else(no_length)?;
        let Some(header) = header else { return Ok(Arc::new(structs)) };
        let bytes = [header.bytes(), structs.bytes()].concat();
        let block = Array::new(ScalarType::U8, vec![bytes.len()], bytes)?;
        Ok(Arc::new(block.with_interpretation(data::Interpretation::Bytes)))
    }

    /// If there are no structs yet, the member's data says how many there are.
    fn set_member(
        &mut self,
        setting: &Setting,
        member: &str,
        record: &Arc<Record>,
        structs: &mut Option<Array>,
    ) -> Result<()> {
        let (ty, count) = record.element_of(member)?;
        let values = self.load(&setting.name, setting, &Element::Numbers(ty, count))?;
        let structs = match structs {
            Some(structs) => structs,
            None => structs.insert(Array::of_records(record, &[values.len() / count])?),
        };
        structs.set_member(member, &values)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.names.own.get(name).copied()
    }

    /// The named data, which is loaded if this is its first use.
    fn named_data(&mut self, name: &str, element: &Element) -> Result<Option<usize>> {
        if let Some(index) = self.position(name) {
            return Ok(Some(index));
        }
        if let Some(at) =
            self.waiting.iter().position(|it| it.name == name && it.key == Key::Buffers)
        {
            let setting = self.waiting.remove(at);
            return setting.locate(self.define(name, &setting, element)).map(Some);
        }
        let first = self.waiting.iter().find(|it| member_name(it, name).is_some()).cloned();
        let Some(first) = first else { return Ok(None) };
        let data = self.with_members(name, None, element)?;
        self.add(name, &first, data).map(Some)
    }

    fn all_names(&self) -> impl Iterator<Item = &str> {
        self.list.iter().map(Resource::name).chain(self.waiting.iter().map(|it| &*it.name))
    }

    /// The resource, or the part of one, that the setting's value names; or, if the value is data,
    /// a new one.
    pub fn resolve(&mut self, name: &str, setting: &Setting, element: &Element) -> Result<Part> {
        let text = &setting.value;
        for (known, rest) in splits(text)
            .filter(|(_, rest)| rest.is_empty() || rest.starts_with('[') && rest.ends_with(']'))
        {
            let Some(index) = self.named_data(known, element)? else { continue };
            let selection = Selection::parse(rest)?;
            require!(
                selection.is_contiguous(),
                "`{text}` is not one run of memory; take a part of the first axis only"
            );
            let rows = selection.rows(&self.list[index].data).at(format_args!("`{text}`"))?;
            return Ok(Part { index, rows: (!selection.is_whole()).then_some(rows) });
        }
        if self.all_names().next().is_none()
            || text.contains([':', '.']) && !text.ends_with(']')
            || source_of(setting).is_ok()
        {
            return Ok(Part { index: self.define(name, setting, element)?, rows: None });
        }
        let advice = suggest(text.split('[').next().unwrap_or(text), "buffers", self.all_names());
        Err(invalid!("`{text}` is neither data ({SYNTAX}) nor a buffer; {advice}"))
    }

    /// Uses a resource for an element of a binding.
    pub fn bind(&mut self, part: &Part, binding: &Binding, element: u32) -> Result<()> {
        let resource = &mut self.list[part.index];
        let is_buffer = matches!(
            binding.kind(),
            BindingKind::StorageTexelBuffer | BindingKind::UniformTexelBuffer
        );
        resource.check_type_is_known()?;
        require!(
            part.rows.is_none() || is_buffer || binding.image().is_none(),
            "an image cannot be bound in part"
        );
        resource.note_struct(Element::of_binding(binding));
        match binding.image() {
            Some(image) => resource.use_as_texels(image, is_buffer, self.convert)?,
            None => {
                resource.use_as_buffer(binding.scalar_types(), binding.layouts(), self.convert)?
            }
        }
        resource.is_read |= binding.is_readable();
        resource.is_written |= binding.is_writable();

        let (set, number) = (binding.set(), binding.binding());
        let numbers =
            [format!("{set}.{number}")].into_iter().chain((set == 0).then(|| number.to_string()));
        let suffix =
            if binding.count() == Some(1) { String::new() } else { format!("[{element}]") };
        let names = binding.names().iter().cloned().chain(numbers);
        for name in names {
            let holders = self.names.bound.entry(name + &suffix).or_default();
            // Two are enough to show that the name is ambiguous.
            holders
                .extend(Some(part.clone()).filter(|it| holders.len() < 2 && !holders.contains(it)));
        }
        Ok(())
    }

    /// Uses a resource through its address. Nothing says whether the shader reads or writes it.
    pub fn address(&mut self, index: usize, pointee: Option<&Block>) -> Result<()> {
        let resource = &mut self.list[index];
        (resource.is_read, resource.is_written) = (true, true);
        resource.check_type_is_known()?;
        resource.note_struct(pointee.map(Element::of_block).unwrap_or_default());
        resource.use_through_pointer(pointee, self.convert)
    }

    /// Uses a resource as the size of a dispatch.
    pub fn indirect(&mut self, index: usize) -> Result<()> {
        self.list[index].is_read = true;
        self.list[index].check_type_is_known()?;
        self.list[index].use_as_buffer(&[ScalarType::U32], &[], self.convert)
    }

    /// The two resources of `A,B`, made fit to take each other's place.
    pub fn pair(&mut self, text: &str) -> Result<[usize; 2]> {
        let names = Vec::from_iter(text.split(',').map(str::trim));
        let [mut a, mut b] = names[..] else {
            return Err(invalid!("`swap` takes pairs of names, and has `{text}`"));
        };
        require!(a != b, "`{a}` cannot be swapped with itself");
        if self.position(a).is_none() {
            (a, b) = (b, a);
        }
        let mut index_of = |name: &str, like: Option<usize>| {
            let element = like.map(|it| Element::of_array(&self.list[it].data)).unwrap_or_default();
            self.named_data(name, &element)?.ok_or_else(|| unknown_name(name, self.all_names()))
        };
        let first = index_of(a, None)?;
        let pair = [first, index_of(b, Some(first))?];
        let [a, b] = self.list.get_disjoint_mut(pair).map_err(|cause| invalid!("{cause}"))?;
        a.make_interchangeable(b).map(|()| pair)
    }

    /// Has each name stand for the resource `map(index)`.
    pub fn rename(&mut self, map: impl Fn(usize) -> usize) {
        let ResourceNames { own, bound } = &mut self.names;
        own.values_mut()
            .chain(bound.values_mut().flatten().map(|part| &mut part.index))
            .for_each(|index| *index = map(*index));
    }

    /// Loads what no dispatch uses. Every name in the job's settings must then be that of a
    /// resource.
    pub fn finish(&mut self) -> Result<()> {
        for setting in std::mem::take(&mut self.waiting) {
            require!(
                setting.key == Key::Buffers,
                "{}: members go only with data that takes the shader's struct, such as \
                 zeros:struct:N",
                setting.place
            );
            setting.locate(self.define(
                &setting.name,
                &setting,
                &Element::Numbers(ScalarType::F64, 1),
            ))?;
        }
        let named = self.job.all(Key::Shape).chain(self.job.all(Key::Format));
        let listed = self.job.all(Key::Untyped).map(|setting| (setting, &setting.value));
        for (setting, name) in named.map(|setting| (setting, &setting.name)).chain(listed) {
            setting
                .locate(self.position(name).ok_or_else(|| unknown_name(name, self.all_names())))?;
        }
        Ok(())
    }
}

fn source_of(setting: &Setting) -> Result<ArraySource> {
    let text = &setting.value;
    let source = ArraySource::parse(text, &setting.folder)?;
    source.ok_or_else(|| invalid!("`{text}` is not data; write {SYNTAX}"))
}

fn member_name<'a>(setting: &'a Setting, whole: &str) -> Option<&'a str> {
    setting.name.strip_prefix(whole)?.strip_prefix('.')
}
