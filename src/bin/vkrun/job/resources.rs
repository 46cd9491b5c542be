//! Loading a job's buffers and images, and finding them by name.

use std::sync::Arc;

use vkrun::{Binding, BindingKind, Result, ScalarType};

use super::{
    key::Key,
    resource::Resource,
    spec::{Setting, Settings},
};
use crate::{
    data::{self, Array, SYNTAX, Source},
    error::{invalid, require, suggest},
};

/// The arrays of the job that was loaded last, which the next one of a sweep mostly shares.
#[derive(Debug, Default)]
pub struct DataCache {
    previous: Vec<(DataKey, Arc<Array>)>,
    current: Vec<(DataKey, Arc<Array>)>,
}

/// A source, the array's name and the seed.
type DataKey = (Source, String, u64);

impl DataCache {
    fn load(&mut self, key: DataKey) -> Result<Arc<Array>> {
        let array = match self.previous.iter().find(|(known, _)| *known == key) {
            Some((_, array)) => array.clone(),
            None => Arc::new(key.0.load(&key.1, key.2)?),
        };
        self.current.push((key, array.clone()));
        Ok(array)
    }
}

/// A name of a binding, and the index of a resource that is bound to it.
pub(super) type Alias = (String, usize);

/// Collects a job's resources while its dispatches are read. They are known by their index.
pub(super) struct Resources<'a> {
    pub list: Vec<Resource>,
    aliases: Vec<Alias>,
    job: &'a Settings,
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
        let mut all = Self { list: Vec::new(), aliases: Vec::new(), job, cache, seed, convert };
        for setting in job.all(Key::Buffers) {
            setting.blame(all.define(&setting.name, setting))?;
        }
        Ok(all)
    }

    /// Loads the data that the setting's value describes.
    pub fn load(&mut self, name: &str, setting: &Setting) -> Result<Arc<Array>> {
        let text = &setting.value;
        let source = Source::parse(text, &setting.folder)?;
        let source = source.ok_or_else(|| invalid!("`{text}` is not data; write {SYNTAX}"))?;
        self.cache.load((source, name.to_owned(), self.seed))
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
        if let Some(shape) = self.job.named(Key::Shape, name) {
            let reshaped = |text: &str| data.reshaped(data::parse_shape(text)?);
            data = Arc::new(shape.parse(reshaped)?);
        }
        log::info!("`{name}` is {} {:?}", data.ty(), data.shape());
        self.list.push(Resource {
            name: name.to_owned(),
            origin: setting.clone(),
            data,
            role: None,
            format: self.job.named(Key::Format, name).map(|f| f.parse(str::parse)).transpose()?,
            is_untyped: self.job.all(Key::Untyped).any(|untyped| untyped.value == name),
            is_read: false,
            is_written: false,
        });
        Ok(self.list.len() - 1)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.list.iter().position(|resource| resource.name == name)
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
        match binding.image() {
            Some(image) => resource.use_as_texels(image, is_buffer, self.convert)?,
            None => resource.use_as_buffer(binding.scalar_types(), self.convert)?,
        }
        resource.is_read |= binding.is_readable();
        resource.is_written |= binding.is_writable();

        let (set, number) = (binding.set(), binding.binding());
        let numbers =
            [format!("{set}.{number}")].into_iter().chain((set == 0).then(|| number.to_string()));
        let suffix =
            if binding.count() == Some(1) { String::new() } else { format!("[{element}]") };
        let names = binding.names().iter().cloned().chain(numbers);
        self.aliases.extend(names.map(|name| (name + &suffix, index)));
        Ok(())
    }

    /// Uses a resource through its address. Nothing says what the shader does with it.
    pub fn address(&mut self, index: usize) -> Result<()> {
        let resource = &mut self.list[index];
        (resource.is_read, resource.is_written) = (true, true);
        resource.use_as_buffer(&[], false)
    }

    /// Uses a resource as the size of a dispatch.
    pub fn indirect(&mut self, index: usize) -> Result<()> {
        self.list[index].is_read = true;
        self.list[index].use_as_buffer(&[ScalarType::U32], self.convert)
    }

    /// Ends the collecting. Every name in the job's settings must have met its resource.
    pub fn finish(self) -> Result<(Vec<Resource>, Vec<Alias>)> {
        let named = self.job.all(Key::Shape).chain(self.job.all(Key::Format));
        let listed = self.job.all(Key::Untyped).map(|setting| (setting, &setting.value));
        for (setting, name) in named.map(|setting| (setting, &setting.name)).chain(listed) {
            setting.blame(find(&self.list, &[], name))?;
        }
        Ok((self.list, self.aliases))
    }
}

/// The resource of that name, or else the one that is bound to the binding of that name.
pub(super) fn find(list: &[Resource], aliases: &[Alias], name: &str) -> Result<usize> {
    if let Some(index) = list.iter().position(|resource| resource.name == name) {
        return Ok(index);
    }
    let mut bound = aliases.iter().filter(|(alias, _)| alias == name).map(|&(_, index)| index);
    let Some(first) = bound.next() else {
        let advice = suggest(name, "buffers", list.iter().map(Resource::name));
        return Err(invalid!("there is no buffer or image `{name}`; {advice}"));
    };
    match bound.find(|&index| index != first) {
        None => Ok(first),
        Some(other) => Err(invalid!(
            "binding `{name}` holds both `{}` and `{}`; use one of those names",
            list[first].name,
            list[other].name
        )),
    }
}
