//! Finds the first dispatch that writes a NaN or an infinity.
//!
//! Each float buffer is copied to the host around the dispatch. A value that the dispatch left as
//! it was is not its doing: it may be a mask, or memory that is still uninitialised.

use std::sync::Arc;

use super::{Observed, host_bytes};
use crate::{
    context::{handle::Handle, stream::Stream},
    debug::CallSite,
    error::Result,
    message::{BoundResource, Message, MessageKind, Severity},
    plan::memory::MemoryDomain,
    raw::{Action, Operand, Point},
    scalar::{Scalar, ScalarType},
};

/// Host copies of a dispatch's float buffers.
pub(super) struct Snapshots<'a>(Vec<Snapshot<'a>>);

struct Snapshot<'a> {
    /// Its place among the site's bindings; `None` for a buffer that is reached by address.
    binding: Option<usize>,
    handle: &'a Handle,
    ty: ScalarType,
    operand: Operand<'a>,
    before: Arc<Handle>,
    /// Only for a buffer that is written.
    after: Option<Arc<Handle>>,
}

impl<'a> Snapshots<'a> {
    /// `None` unless the command is a dispatch that writes floats.
    pub(super) fn new(observed: &Observed<'a>) -> Result<Option<Self>> {
        let Observed { core, command, operands, .. } = *observed;
        let Some(dispatch) = command.action.dispatch() else { return Ok(None) };
        let (bound, addressed) = operands.split_at(command.operands.bound.len());

        let bound =
            dispatch.pipeline.parameters.iter().zip(command.operands.bound.iter().zip(bound));
        let bound = bound.filter_map(|(parameter, it)| Some((parameter.as_ref()?, it))).enumerate();
        let bound = bound.map(|(binding, (parameter, (arg, operand)))| {
            (Some(binding), arg, arg.element.or(parameter.floats), operand)
        });
        let addressed = command.operands.addressed.iter().zip(addressed);
        let addressed = addressed.map(|(arg, operand)| (None, arg, arg.element, operand));

        let mut snapshots = Vec::new();
        for (binding, arg, ty, &operand) in bound.chain(addressed) {
            let Some(ty) = ty.filter(|ty| ty.is_float()) else { continue };
            let copy = || Handle::buffer(core, operand.size, MemoryDomain::Host);
            let (before, after) = (copy()?, operand.write.then(copy).transpose()?);
            snapshots.push(Snapshot { binding, handle: arg.handle, ty, operand, before, after });
        }
        Ok(snapshots.iter().any(|it| it.after.is_some()).then_some(Self(snapshots)))
    }

    pub(super) fn take_before(&self, main: &mut Stream) -> Result<()> {
        self.0.iter().try_for_each(|snapshot| snapshot.copy(&snapshot.before, main))
    }

    /// Gives the point at which all copies are there.
    pub(super) fn take_after(&self, main: &mut Stream) -> Result<Point> {
        for snapshot in &self.0 {
            snapshot.after.iter().try_for_each(|after| snapshot.copy(after, main))?;
        }
        main.flush()
    }

    /// The finding, if there is one. The copies must be done.
    pub(super) fn compare(&self, site: impl FnOnce() -> CallSite) -> Result<Option<Message>> {
        for output in &self.0 {
            let Some(after) = &output.after else { continue };
            let (before, after) = (host_bytes(&output.before)?, host_bytes(after)?);
            let mut found = non_finite(after, output.ty).filter(|&(index, _)| {
                let at = index * output.ty.size_bytes()..(index + 1) * output.ty.size_bytes();
                before[at.clone()] != after[at]
            });
            let Some((index, value)) = found.next() else { continue };
            let (site, count) = (site(), found.count() + 1);
            let text = format!(
                "the dispatch wrote {value} to element {index} of {} ({count} not finite in all){}",
                output.describe(&site),
                self.tainted_input(&site)?.unwrap_or_default()
            );
            let mut message =
                Message::new(Severity::Error, MessageKind::NonFinite, "vkrun-non-finite", text);
            site.annotate(&mut message, output.binding(&site).cloned());
            return Ok(Some(message));
        }
        Ok(None)
    }

    fn tainted_input(&self, site: &CallSite) -> Result<Option<String>> {
        // What a written buffer held before is no input, for all that is known.
        for input in self.0.iter().filter(|snapshot| snapshot.after.is_none()) {
            if let Some((index, value)) = non_finite(host_bytes(&input.before)?, input.ty).next() {
                let name = input.describe(site);
                return Ok(Some(format!("; element {index} of its input {name} is {value} too")));
            }
        }
        Ok(None)
    }
}

impl Snapshot<'_> {
    fn binding<'s>(&self, site: &'s CallSite) -> Option<&'s BoundResource> {
        site.bindings.get(self.binding?)
    }

    fn describe(&self, site: &CallSite) -> String {
        match self.binding(site) {
            Some(binding) => format!("`{}`", binding.name),
            None => self.handle.to_string(),
        }
    }

    fn copy(&self, to: &Handle, main: &mut Stream) -> Result<()> {
        let from = Operand { write: false, ..self.operand };
        let to = Operand::write(to.resource()?, 0, from.size);
        // SAFETY: both are this device's buffers, with ranges of one size.
        unsafe { main.record(&Action::Copy, &[from, to]) }
    }
}

/// The index and value of each NaN and infinity.
fn non_finite(bytes: &[u8], ty: ScalarType) -> impl Iterator<Item = (usize, f64)> {
    bytes.chunks_exact(ty.size_bytes()).enumerate().filter_map(move |(index, element)| {
        let mut bits = [0; 8];
        bits[..element.len()].copy_from_slice(element);
        match Scalar::from_bits(u64::from_le_bytes(bits), ty) {
            Scalar::Float(value) if !value.is_finite() => Some((index, value)),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::*;

    #[test]
    fn every_float_type_is_searched() {
        let values = [1.0, f64::INFINITY, 65504.0, f64::NAN];
        let indices = |bytes: &[u8], ty| non_finite(bytes, ty).map(|it| it.0).collect::<Vec<_>>();
        assert_eq!(indices(bytemuck::cast_slice(&values), ScalarType::F64), [1, 3]);
        assert_eq!(
            indices(bytemuck::cast_slice(&values.map(|v| v as f32)), ScalarType::F32),
            [1, 3]
        );
        assert_eq!(
            indices(bytemuck::cast_slice(&values.map(f16::from_f64)), ScalarType::F16),
            [1, 3]
        );
        assert_eq!(
            indices(bytemuck::cast_slice(&values.map(bf16::from_f64)), ScalarType::Bf16),
            [1, 3]
        );
    }
}
