//! Finds the first dispatch that writes a NaN or an infinity.
//!
//! Each float buffer is copied to the host around the dispatch. A value that the dispatch left as
//! it was is not its doing: it may be a mask, or memory that is still uninitialised.

use std::sync::Arc;

use crate::{
    context::{Context, handle::Handle, stream::Stream},
    debug::Site,
    error::Result,
    message::{Message, MessageKind, Severity},
    plan::memory::Place,
    raw::{Action, Launch, Operand, Point},
    scalar::{Scalar, ScalarType},
};

/// Host copies of a dispatch's float buffers.
pub(super) struct Snapshots<'a>(Vec<Snapshot<'a>>);

struct Snapshot<'a> {
    /// Its place among the site's bindings.
    binding: usize,
    ty: ScalarType,
    operand: Operand<'a>,
    before: Arc<Handle>,
    /// Only for a buffer that is written.
    after: Option<Arc<Handle>>,
}

impl<'a> Snapshots<'a> {
    pub(super) fn new(
        context: &Context,
        launch: &Launch<'_>,
        operands: impl Iterator<Item = Operand<'a>>,
    ) -> Result<Self> {
        let bound = launch.pipeline.parameters.iter().zip(operands);
        let bound = bound.filter_map(|(parameter, operand)| Some((parameter.as_ref()?, operand)));
        let mut snapshots = Vec::new();
        for (binding, (parameter, operand)) in bound.enumerate() {
            let Some(ty) = parameter.floats else { continue };
            let copy = || Handle::buffer(&context.core, operand.size, Place::Host);
            let (before, after) = (copy()?, operand.write.then(copy).transpose()?);
            snapshots.push(Snapshot { binding, ty, operand, before, after });
        }
        Ok(Self(snapshots))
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
    pub(super) fn compare(&self, site: impl FnOnce() -> Site) -> Result<Option<Message>> {
        for output in &self.0 {
            let Some(after) = &output.after else { continue };
            let (before, after) = (bytes(&output.before)?, bytes(after)?);
            let mut found = non_finite(after, output.ty).filter(|&(index, _)| {
                let at = index * output.ty.size_bytes()..(index + 1) * output.ty.size_bytes();
                before[at.clone()] != after[at]
            });
            let Some((index, value)) = found.next() else { continue };
            let (site, count) = (site(), found.count() + 1);
            let binding = &site.bindings[output.binding];
            let text = format!(
                "the dispatch wrote {value} to element {index} of `{}` ({count} not finite in all){}",
                binding.name,
                self.tainted_input(&site)?.unwrap_or_default()
            );
            let mut message =
                Message::new(Severity::Error, MessageKind::NonFinite, "vkrun-non-finite", text);
            site.sign(&mut message, Some(binding.clone()));
            return Ok(Some(message));
        }
        Ok(None)
    }

    fn tainted_input(&self, site: &Site) -> Result<Option<String>> {
        // What a written buffer held before is no input, for all that is known.
        for input in self.0.iter().filter(|snapshot| snapshot.after.is_none()) {
            if let Some((index, value)) = non_finite(bytes(&input.before)?, input.ty).next() {
                let name = &site.bindings[input.binding].name;
                return Ok(Some(format!("; element {index} of its input `{name}` is {value} too")));
            }
        }
        Ok(None)
    }
}

impl Snapshot<'_> {
    fn copy(&self, to: &Handle, main: &mut Stream) -> Result<()> {
        let from = Operand { write: false, ..self.operand };
        let to = Operand::write(to.resource()?, 0, from.size);
        // SAFETY: both are this device's buffers, with ranges of one size.
        unsafe { main.record(&Action::Copy, [from, to].into_iter()) }
    }
}

fn bytes(copy: &Handle) -> Result<&[u8]> {
    // SAFETY: the buffer is ours alone, its one write is done, and `copy` keeps it mapped.
    Ok(unsafe { copy.resource()?.buffer().acquire(0..copy.size)?.as_ref() })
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
