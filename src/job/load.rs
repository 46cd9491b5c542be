//! A job with its shaders compiled and its data loaded.

use std::{collections::HashSet, sync::Arc};

use vkrun::{Compiler, Result};

use super::{
    JobSpec, Validator,
    dispatch::LoadedDispatch,
    key::Key,
    resource::Resource,
    resources::{DataCache, ResourceNames, Resources},
    spec::Setting,
};
use crate::job::{
    data::{self, Array, DataFile, Interpretation, Pairing, Tolerance},
    error::invalid,
};

/// A job that is ready for a device. Whatever can be checked without one has been.
#[derive(Clone, Debug)]
pub struct Job {
    pub(super) dispatches: Vec<LoadedDispatch>,
    pub(super) resources: Vec<Resource>,
    names: ResourceNames,
    pub(super) prints: Vec<String>,
    pub(super) saves: Vec<(String, DataFile)>,
    pub(super) expectations: Vec<(String, Arc<Array>)>,
    pub(super) tolerance: Tolerance,
    pub(super) convert: bool,
}

/// Loads jobs, and keeps what one shares with the next.
#[derive(Debug)]
pub struct JobLoader {
    compiler: Compiler,
    validator: Validator,
    data: DataCache,
}

impl JobLoader {
    pub fn new(compiler: Compiler) -> Self {
        Self { compiler, validator: Validator::default(), data: DataCache::default() }
    }

    pub fn load(&mut self, spec: &JobSpec) -> Result<Job> {
        Job::load(spec, self)
    }
}

impl Job {
    fn load(spec: &JobSpec, loader: &mut JobLoader) -> Result<Self> {
        let JobLoader { compiler, validator, data: cache } = loader;
        let settings = &spec.settings;
        let default = Tolerance::default();
        let tolerance = Tolerance {
            rtol: settings.parse(Key::Rtol, parse_tolerance)?.unwrap_or(default.rtol),
            atol: settings.parse(Key::Atol, parse_tolerance)?.unwrap_or(default.atol),
        };
        let mut resources = Resources::new(settings, cache)?;
        let dispatches = spec
            .dispatches
            .iter()
            .map(|dispatch| LoadedDispatch::load(dispatch, compiler, validator, &mut resources));
        let dispatches = dispatches.collect::<Result<_>>()?;
        let expected =
            settings.all(Key::Expect).map(|e| Ok((e, e.locate(resources.load(&e.name, e))?)));
        let expected: Vec<_> = expected.collect::<Result<_>>()?;
        let convert = resources.convert;
        let (resources, names) = resources.finish()?;

        let (prints, saves, expectations) = Default::default();
        let mut job =
            Self { dispatches, resources, names, prints, saves, expectations, tolerance, convert };
        let mut printed = HashSet::new();
        for print in settings.all(Key::Print) {
            print.parse(|name| job.find(name))?;
            if printed.insert(&print.value) {
                job.prints.push(print.value.clone());
            }
        }
        for save in settings.all(Key::Save) {
            job.saves.push((save.name.clone(), save.locate(job.destination(save))?));
        }
        for (expect, array) in expected {
            let array = expect.locate(job.fit_expected(&expect.name, array))?;
            job.expectations.push((expect.name.clone(), array));
        }
        Ok(job)
    }

    /// With every repeat counted.
    pub fn dispatch_count(&self) -> u64 {
        self.dispatches.iter().map(|loaded| u64::from(loaded.repeat)).sum()
    }

    /// The index of a resource, by its name or by that of its binding.
    pub(super) fn find(&self, name: &str) -> Result<usize> {
        self.names.find(&self.resources, name)
    }

    fn destination(&self, save: &Setting) -> Result<DataFile> {
        self.find(&save.name)?;
        DataFile::parse(&save.value, &save.folder)?.ok_or_else(|| {
            invalid!(
                "`{}` is not FILE.npy, FILE.npz:KEY, FILE.safetensors:KEY, FILE.png or \
                 raw:TYPE:FILE",
                save.value
            )
        })
    }

    /// A picture is compared as it would be bound, and bare bytes as the resource's own type.
    /// Records are compared by their fields.
    fn fit_expected(&self, name: &str, expected: Arc<Array>) -> Result<Arc<Array>> {
        let resource = &self.resources[self.find(name)?];
        let (ty, shape) = (resource.data.ty(), resource.data.shape());
        let fitted = match (expected.interpretation(), resource.format) {
            (Interpretation::Pixels, Some(format)) => {
                let channels = expected.shape().last().copied();
                Arc::new(data::fit_to_format(&expected, channels, format, true)?.into_owned())
            }
            (Interpretation::Pixels, None) if ty.is_float() => Arc::new(expected.convert(ty)?),
            (Interpretation::Bytes, _) if expected.record().is_none() => {
                Arc::new(resource.data.with_bytes(expected.copy_of_bytes()?)?)
            }
            _ => expected,
        };
        Pairing::new(name, &resource.data, &fitted, self.tolerance)?;
        if resource.data.record().or(fitted.record()).is_some() {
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
