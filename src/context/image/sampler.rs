//! Samplers, and the images that they can read.

use std::{fmt, sync::Arc};

use crate::{
    context::{Context, command::Arg, handle::Handle},
    device::{AddressMode, Filter, SamplerConfig},
    error::{ErrorKind, Result, ensure},
    plan::signature::Signature,
    raw::{self, Kind, fork},
    shader::BindingKind,
};

/// How kernels read sampled images. It works on all contexts of its adapter.
#[derive(Clone)]
pub struct Sampler {
    pub(in crate::context) handle: Arc<Handle>,
    config: SamplerConfig,
}

impl Context {
    /// A new sampler.
    ///
    /// # Errors
    /// If it has unnormalized coordinates and does not clamp, or the device has too many samplers.
    pub fn sampler(&self, config: SamplerConfig) -> Result<Sampler> {
        let clamps = |mode| matches!(mode, &AddressMode::ClampToEdge | &AddressMode::ClampToBorder);
        ensure!(
            !config.unnormalized || config.address_modes[..2].iter().all(clamps),
            InvalidArgument,
            "a sampler with unnormalized coordinates must clamp to the edge or to the border"
        );
        fork::check()?;
        let make = || raw::Sampler::new(self.adapter().device(), config);
        let sampler = match make() {
            // Other samplers may be alive only because queued work still holds them.
            Err(error) if error.kind() == ErrorKind::LimitExceeded => {
                self.core.wait().and_then(|()| make())
            }
            outcome => outcome,
        }?;
        Ok(Sampler { handle: self.immutable(Kind::Sampler(sampler)), config })
    }
}

/// Checks the samplers among a dispatch's descriptors against its images.
///
/// The shader decides which image it reads with a sampler that has a binding of its own. So such a
/// sampler is refused only if it suits none of the images. Arrays of samplers are not checked,
/// because some of their elements may never be used.
#[inline(never)]
pub(in crate::context) fn check_sampling(signature: &Signature, args: &[Arg<'_>]) -> Result<()> {
    use BindingKind::{CombinedImageSampler, SampledImage};
    let descriptors = || {
        signature.used_slots().flat_map(|slot| {
            (0..slot.count).filter_map(move |element| Some((slot, slot.operand(element).ok()??)))
        })
    };
    for (slot, at) in descriptors() {
        match slot.binding.kind() {
            CombinedImageSampler => check_pair(args[at], args[at + 1]),
            BindingKind::Sampler if slot.count == 1 => descriptors()
                .filter(|(it, _)| matches!(it.binding.kind(), SampledImage | CombinedImageSampler))
                .map(|(_, image)| check_pair(args[image], args[at]))
                .reduce(Result::or)
                .unwrap_or(Ok(())),
            _ => Ok(()),
        }
        .map_err(|error| error.context(signature.describe(at)))?;
    }
    Ok(())
}

fn check_pair(image: Arg<'_>, sampler: Arg<'_>) -> Result<()> {
    let kinds = [image, sampler].map(|arg| Some(arg.operand()?.resource.kind()));
    let [Some(Kind::Image(image)), Some(Kind::Sampler(raw::Sampler { config, .. }))] = kinds else {
        return Ok(());
    };
    let filters = &config.filters[..if config.unnormalized { 1 } else { 2 }];
    ensure!(
        !filters.contains(&Filter::Linear) || image.abilities().filter,
        Unsupported,
        "the device cannot filter {} linearly; use the nearest filter",
        image.format
    );
    ensure!(
        !config.unnormalized || image.extent.dimensions() < 3 && !image.extent.is_arrayed(),
        InvalidArgument,
        "unnormalized coordinates cannot sample a 3D image or an array"
    );
    Ok(())
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sampler").field(&self.config).finish()
    }
}
