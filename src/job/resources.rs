//! Loading a job's buffers and images, and finding them by name.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use vkrun::{Binding, BindingKind, Block, Result, ScalarType};

use super::{
    key::Key,
    resource::Resource,
    spec::{Setting, Settings},
};
use crate::job::{
    data::{self, Archives, Array, ArraySource, SYNTAX},
    error::{invalid, require, suggest},
};

/// The arrays of the job that was loaded last, which the next one of a sweep mostly shares.
#[derive(Debug, Default)]
pub(super) struct DataCache {
    previous: HashMap<DataKey, (ArraySource, Arc<Array>)>,
    current: HashMap<DataKey, (ArraySource, Arc<Array>)>,
}

/// A source's text, the array's name and the seed.
type DataKey = (String, String, u64);

impl DataCache {
    fn load(
        &mut self,
        key: DataKey,
        source: ArraySource,
        archives: &mut Archives,
    ) -> Result<Arc<Array>> {
        let array = match self.previous.get(&key).filter(|(known, _)| *known == source) {
            Some((_, array)) => array.clone(),
            None => Arc::new(source.load(&key.1, key.2, archives)?),
        };
        self.current.insert(key, (source, array.clone()));
        Ok(array)
    }
}

/// The indices of a job's resources, by every name that they have.
#[derive(Clone, Debug, Default)]
pub(super) struct ResourceNames {
    own: HashMap<String, usize>,
    /// By the names of the bindings that hold them.
    bound: HashMap<String, Vec<usize>>,
}

/// Collects a job's resources while its dispatches are read. They are known by their index.
pub(super) struct Resources<'a> {
    pub list: Vec<Resource>,
    names: ResourceNames,
    job: &'a Settings,
    /// The job's shapes and formats, by the name of their data.
    named: HashMap<(Key, &'a str), &'a Setting>,
    untyped: HashSet<&'a str>,
    archives: Archives,
    cache: &'a mut DataCache,
    seed: u64,
    pub convert: bool,
}

impl<'a> Resources<'a> {
    /// Starts with the job's shared buffers.
    pub fn new(job: &'a Settings, cache: &'a mut DataCache) -> Result<Self> {
        cache.previous = std::mem::take(&mut cache.current);
        let seed = job.parse(Key::Seed, data::parse_count)?.unwrap_or(0);
        let convert = job.is_on(Key::Convert)?;
        let named = job.all(Key::Shape).chain(job.all(Key::Format));
        let mut all = Self {
            list: Vec::new(),
            names: ResourceNames::default(),
            job,
            named: named.map(|setting| ((setting.key, &*setting.name), setting)).collect(),
            untyped: job.all(Key::Untyped).map(|setting| &*setting.value).collect(),
            archives: Archives::default(),
            cache,
            seed,
            convert,
        };
        for setting in job.all(Key::Buffers) {
            setting.locate(all.define(&setting.name, setting))?;
        }
        Ok(all)
    }

    /// Loads the data that the setting's value describes.
    pub fn load(&mut self, name: &str, setting: &Setting) -> Result<Arc<Array>> {
        let text = &setting.value;
        let source = ArraySource::parse(text, &setting.folder)?;
        let source = source.ok_or_else(|| invalid!("`{text}` is not data; write {SYNTAX}"))?;
        self.cache.load((text.clone(), name.to_owned(), self.seed), source, &mut self.archives)
    }

    fn define(&mut self, name: &str, setting: &Setting) -> Result<usize> {
        if let Some(index) = self.position(name) {
            // One flag can reach several dispatches.
            let earlier = &self.list[index].origin;
            require!(
                earlier == setting,
                "`{name}` already has data, from {}; bind \"{name}\" to share it, or name the new \
                 data in [buffers]",
                earlier.place
            );
            return Ok(index);
        }
        let mut data = self.load(name, setting)?;
        if let Some(shape) = self.named.get(&(Key::Shape, name)) {
            let reshaped = |text: &str| data.reshaped(data::parse_shape(text)?);
            data = Arc::new(shape.parse(reshaped)?);
        }
        log::info!("`{name}` is {} {:?}", data.ty(), data.shape());
        self.names.own.insert(name.to_owned(), self.list.len());
        self.list.push(Resource {
            name: name.to_owned(),
            origin: setting.clone(),
            data,
            packed: None,
            role: None,
            format: self
                .named
                .get(&(Key::Format, name))
                .map(|f| f.parse(str::parse))
                .transpose()?,
            is_untyped: self.untyped.contains(name),
            is_uninit: ArraySource::parse(&setting.value, &setting.folder)?
                .is_some_and(|it| it.is_uninit()),
            is_read: false,
            is_written: false,
        });
        Ok(self.list.len() - 1)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.names.own.get(name).copied()
    }

    /// The resource that the setting's value names; or, if the value is data, a new one.
    pub fn resolve(&mut self, name: &str, setting: &Setting) -> Result<usize> {
        let text = &setting.value;
        match self.position(text) {
            Some(index) => Ok(index),
            None if self.list.is_empty() || text.contains([':', '.']) => self.define(name, setting),
            None => {
                let advice = suggest(text, "buffers", self.list.iter().map(Resource::name));
                Err(invalid!("`{text}` is neither data ({SYNTAX}) nor a buffer; {advice}"))
            }
        }
    }

    /// Uses a resource for an element of a binding.
    pub fn bind(&mut self, index: usize, binding: &Binding, element: u32) -> Result<()> {
        let resource = &mut self.list[index];
        let is_buffer = matches!(
            binding.kind(),
            BindingKind::StorageTexelBuffer | BindingKind::UniformTexelBuffer
        );
        resource.check_type_is_known()?;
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
        names.for_each(|name| self.names.bound.entry(name + &suffix).or_default().push(index));
        Ok(())
    }

    /// Uses a resource through its address. Nothing says whether the shader reads or writes it.
    pub fn address(&mut self, index: usize, pointee: Option<&Block>) -> Result<()> {
        let resource = &mut self.list[index];
        (resource.is_read, resource.is_written) = (true, true);
        resource.check_type_is_known()?;
        resource.use_through_pointer(pointee, self.convert)
    }

    /// Uses a resource as the size of a dispatch.
    pub fn indirect(&mut self, index: usize) -> Result<()> {
        self.list[index].is_read = true;
        self.list[index].check_type_is_known()?;
        self.list[index].use_as_buffer(&[ScalarType::U32], &[], self.convert)
    }

    /// Finishes collecting. Every name in the job's settings must have been matched to a resource.
    pub fn finish(self) -> Result<(Vec<Resource>, ResourceNames)> {
        let named = self.job.all(Key::Shape).chain(self.job.all(Key::Format));
        let listed = self.job.all(Key::Untyped).map(|setting| (setting, &setting.value));
        for (setting, name) in named.map(|setting| (setting, &setting.name)).chain(listed) {
            setting.locate(self.position(name).ok_or_else(|| unknown_name(&self.list, name)))?;
        }
        Ok((self.list, self.names))
    }
}

fn unknown_name(list: &[Resource], name: &str) -> vkrun::Error {
    let advice = suggest(name, "buffers", list.iter().map(Resource::name));
    invalid!("there is no buffer or image `{name}`; {advice}")
}

impl ResourceNames {
    /// The resource of that name, or else the one that is bound to the binding of that name.
    pub fn find(&self, list: &[Resource], name: &str) -> Result<usize> {
        if let Some(&index) = self.own.get(name) {
            return Ok(index);
        }
        let mut bound = self.bound.get(name).into_iter().flatten().copied();
        let first = bound.next().ok_or_else(|| unknown_name(list, name))?;
        match bound.find(|&index| index != first) {
            None => Ok(first),
            Some(other) => Err(invalid!(
                "binding `{name}` holds both `{}` and `{}`; use one of those names",
                list[first].name,
                list[other].name
            )),
        }
    }
}
