//! A job with its shaders compiled and its data loaded.

use std::sync::Arc;

use vkrun::Result;

use super::{
    DataCache, JobSpec,
    key::Key,
    resource::Resource,
    resources::{self, Alias, Resources},
    spec::Setting,
    step::Step,
};
use crate::{
    data::{self, Array, DataFile, Meaning, Tolerance},
    error::{invalid, require},
};

/// A job that is ready for a device. Whatever can be checked without one has been.
#[derive(Clone, Debug)]
pub struct Job {
    pub(super) steps: Vec<Step>,
    pub(super) resources: Vec<Resource>,
    aliases: Vec<Alias>,
    pub(super) prints: Vec<String>,
    pub(super) saves: Vec<(String, DataFile)>,
    pub(super) expectations: Vec<(String, Arc<Array>)>,
    pub(super) tolerance: Tolerance,
    pub(super) convert: bool,
}

impl Job {
    pub fn load(spec: &JobSpec, cache: &mut DataCache) -> Result<Self> {
        let settings = &spec.settings;
        let default = Tolerance::default();
        let tolerance = Tolerance {
            rtol: settings.parse(Key::Rtol, parse_tolerance)?.unwrap_or(default.rtol),
            atol: settings.parse(Key::Atol, parse_tolerance)?.unwrap_or(default.atol),
        };
        let mut resources = Resources::new(settings, cache)?;
        let steps = spec.dispatches.iter().map(|dispatch| Step::load(dispatch, &mut resources));
        let steps = steps.collect::<Result<_>>()?;
        let expected =
            settings.all(Key::Expect).map(|e| Ok((e, e.blame(resources.load(&e.name, e))?)));
        let expected: Vec<_> = expected.collect::<Result<_>>()?;
        let convert = resources.convert;
        let (resources, aliases) = resources.finish()?;

        let (prints, saves, expectations) = Default::default();
        let mut job =
            Self { steps, resources, aliases, prints, saves, expectations, tolerance, convert };
        for print in settings.all(Key::Print) {
            print.parse(|name| job.find(name))?;
            if !job.prints.contains(&print.value) {
                job.prints.push(print.value.clone());
            }
        }
        for save in settings.all(Key::Save) {
            job.saves.push((save.name.clone(), save.blame(job.destination(save))?));
        }
        for (expect, array) in expected {
            let array = expect.blame(job.fit_expected(&expect.name, array))?;
            job.expectations.push((expect.name.clone(), array));
        }
        Ok(job)
    }

    /// With every repeat counted.
    pub fn dispatch_count(&self) -> u64 {
        self.steps.iter().map(|step| u64::from(step.repeat)).sum()
    }

    /// The index of a resource, by its name or by that of its binding.
    pub(super) fn find(&self, name: &str) -> Result<usize> {
        resources::find(&self.resources, &self.aliases, name)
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
    fn fit_expected(&self, name: &str, expected: Arc<Array>) -> Result<Arc<Array>> {
        let resource = &self.resources[self.find(name)?];
        let (ty, shape) = (resource.data.ty(), resource.data.shape());
        let fitted = match (expected.meaning(), resource.format) {
            (Meaning::Pixels, Some(format)) => {
                let channels = expected.shape().last().copied();
                Arc::new(data::fit_to_format(&expected, channels, format, true)?.into_owned())
            }
            (Meaning::Pixels, None) if ty.is_float() => Arc::new(expected.convert(ty)?),
            (Meaning::Bytes, _) => Arc::new(Array::new(ty, shape.into(), expected.bytes().into())?),
            _ => expected,
        };
        let (found, wanted) = (resource.data.len(), fitted.len());
        require!(found == wanted, "`{name}` has {found} values, but {wanted} are expected");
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
