//! A job with its shaders compiled and its data loaded.

use std::{collections::HashSet, sync::Arc};

use vkrun::{Compiler, Result};

use super::{
    JobSpec, Validator,
    data_cache::DataCache,
    dispatch::Shaders,
    key::Key,
    names::ResourceNames,
    resource::Resource,
    resources::{Part, Resources},
    schedule::Schedule,
    spec::Setting,
};
use crate::job::{
    data::{self, Array, DataFile, Element, Interpretation, Pairing, Selection, Tolerance},
    error::{At, invalid},
};

/// A job that is ready for a device. Whatever can be checked without one has been.
#[derive(Clone, Debug)]
pub struct Job {
    pub(super) schedule: Schedule,
    pub(super) resources: Vec<Resource>,
    names: ResourceNames,
    pub(super) prints: Vec<String>,
    pub(super) saves: Vec<(String, DataFile)>,
    pub(super) expectations: Vec<(String, Arc<Array>)>,
    pub(super) tolerance: Tolerance,
    pub(super) convert: bool,
    pub(super) saves_failed: bool,
    /// Whether to ask the driver for each kernel's assembly.
    pub(super) wants_isa: bool,
}

/// Loads jobs, and keeps what one shares with the next.
#[derive(Debug)]
pub struct JobLoader {
    compiler: Compiler,
    validator: Validator,
    data: DataCache,
    wants_isa: bool,
}

impl JobLoader {
    pub fn new(compiler: Compiler) -> Self {
        Self {
            compiler,
            validator: Validator::default(),
            data: DataCache::default(),
            wants_isa: false,
        }
    }

    /// Whether the jobs' kernels are to keep the driver's assembly.
    pub fn isa(self, wants_isa: bool) -> Self {
        Self { wants_isa, ..self }
    }

    pub fn load(&mut self, spec: &JobSpec) -> Result<Job> {
        Job::load(spec, self)
    }
}

impl Job {
    fn load(spec: &JobSpec, loader: &mut JobLoader) -> Result<Self> {
        let JobLoader { compiler, validator, data: cache, wants_isa } = loader;
        let settings = &spec.settings;
        let default = Tolerance::default();
        let tolerance = Tolerance {
            rtol: settings.parse(Key::Rtol, parse_tolerance)?.unwrap_or(default.rtol),
            atol: settings.parse(Key::Atol, parse_tolerance)?.unwrap_or(default.atol),
        };
        let mut resources = Resources::new(settings, cache)?;
        let schedule = Schedule::load(
            spec,
            &mut Shaders { compiler, validator, known: Default::default() },
            &mut resources,
        )?;
        resources.finish()?;

        let (prints, saves, expectations) = Default::default();
        let mut job = Self {
            schedule,
            resources: std::mem::take(&mut resources.list),
            names: std::mem::take(&mut resources.names),
            prints,
            saves,
            expectations,
            tolerance,
            convert: resources.convert,
            saves_failed: settings.is_on(Key::SaveFailed)?,
            wants_isa: *wants_isa,
        };
        let mut printed = HashSet::new();
        for print in settings.all(Key::Print) {
            print.parse(|name| job.initial(name))?;
            if printed.insert(&print.value) {
                job.prints.push(print.value.clone());
            }
        }
        for save in settings.all(Key::Save) {
            job.saves.push((save.name.clone(), save.locate(job.destination(save))?));
        }
        for expect in settings.all(Key::Expect) {
            let array = expect.locate(job.expected(expect, &mut resources))?;
            job.expectations.push((expect.name.clone(), array));
        }
        Ok(job)
    }

    /// With every repeat counted.
    pub fn dispatch_count(&self) -> u64 {
        self.schedule.in_order().map(|(_, loaded)| u64::from(loaded.repeat)).sum()
    }

    /// A resource by its name, or what a binding holds, and the selection that follows the name.
    pub(super) fn select(&self, text: &str) -> Result<(Part, Selection)> {
        self.names.select(&self.resources, text)
    }

    /// What a resource, or a part of it, holds before the job runs.
    fn initial(&self, text: &str) -> Result<Arc<Array>> {
        let (part, selection) = self.select(text)?;
        let resource = self.resources[part.index].narrowed(part.rows.as_ref())?;
        if selection.is_whole() {
            return Ok(resource.data.clone());
        }
        resource
            .select(resource.device_bytes().to_vec(), &selection)
            .map(Arc::new)
            .at(format_args!("`{text}`"))
    }

    fn destination(&self, save: &Setting) -> Result<DataFile> {
        self.initial(&save.name)?;
        let file = DataFile::parse(&save.value, &save.folder)?;
        file.filter(|file| !file.is_columns()).ok_or_else(|| {
            invalid!(
                "`{}` is not FILE.npy, FILE.npz:KEY, FILE.safetensors:KEY, FILE.png, FILE.csv or \
                 raw:TYPE:FILE",
                save.value
            )
        })
    }

    /// A picture is compared as it would be bound, and bare bytes as the resource's own type.
    /// Records are compared by their fields.
    fn expected(&self, setting: &Setting, resources: &mut Resources<'_>) -> Result<Arc<Array>> {
        let name = &setting.name;
        let (resource, actual) = (&self.resources[self.select(name)?.0.index], self.initial(name)?);
        let expected = resources.load(name, setting, &Element::of_array(&actual))?;
        let (ty, shape) = (actual.ty(), actual.shape());
        let fitted = match (expected.interpretation(), resource.format) {
            (Interpretation::Pixels, Some(format)) => {
                let channels = expected.shape().last().copied();
                Arc::new(data::fit_to_format(&expected, channels, format, true)?.into_owned())
            }
            (Interpretation::Pixels, None) if ty.is_float() => Arc::new(expected.convert(ty)?),
            (Interpretation::Bytes, _) if expected.record().is_none() => {
                Arc::new(actual.with_bytes(expected.copy_of_bytes()?)?)
            }
            _ => expected,
        };
        Pairing::new(name, &actual, &fitted, self.tolerance)?;
        if actual.record().or(fitted.record()).is_some() {
            return Ok(fitted);
        }
        // Flat data takes any shape, but a 2×3 result is not its 3×2 reference.
        let axes = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&n| n != 1));
        let (found, wanted) = (axes(shape), axes(fitted.shape()));
        if found.len() > 1 && found.len() == wanted.len() && found != wanted {
            log::warn!("`{name}` has the shape {found:?}, and is compared flat with {wanted:?}");
        }
        Ok(fitted)
    }
}

fn parse_tolerance(text: &str) -> Result<f64> {
    let value = text.trim().parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
    value.ok_or_else(|| invalid!("`{text}` is not a finite number of 0 or more"))
}
