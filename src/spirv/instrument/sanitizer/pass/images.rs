//! Checks the coordinates of accesses to images and texel buffers.

use std::collections::HashMap;

use spirv::{Capability, ImageOperands, Op, StorageClass};

use super::{Id, Pass, access::Access, bounds::Target, grammar, module::Type};
use crate::spirv::{
    binary::Instruction,
    instrument::sanitizer::{AccessKind, Check, Path, SanitizerMode},
};

/// What is known of the values that are images or samplers.
#[derive(Default)]
pub(super) struct Handles {
    /// Whether its descriptor's index was valid, and its variable.
    origins: HashMap<Id, (Option<Id>, Path)>,
    /// The block and the operands of each `OpSampledImage`.
    sampled: HashMap<Id, (Id, Vec<Id>)>,
}

/// The operands that choose a texel.
struct Texel {
    kind: AccessKind,
    image: Id,
    coordinate: Id,
    level: Option<Id>,
    offset: Option<Id>,
}

impl Pass<'_> {
    /// Whether the pointer leads to an image or a sampler.
    pub(super) fn is_handle(&self, pointer: Id) -> bool {
        matches!(self.module.pointee(pointer), Some((StorageClass::UniformConstant, _)))
    }

    pub(super) fn note_handle(&mut self, handle: Id, target: &Target) {
        self.handles.origins.insert(handle, (target.is_valid, target.path.clone()));
    }

    /// Copies any other instruction. A sampled image must be made in the block that uses it, so it
    /// is made again if a check has split that block.
    pub(super) fn copy_with_images(&mut self, op: Op, instruction: Instruction) {
        let mut operands = instruction.operands(0).to_vec();
        if let Some(&image) = operands
            .get(2)
            .filter(|_| grammar::inputs(instruction).next() == instruction.operand(2))
        {
            if let Some((_, parts)) =
                self.handles.sampled.get(&image).filter(|it| it.0 != self.module.label)
            {
                operands[2] = self.module.op(Op::SampledImage, self.module.type_of(image), parts);
                self.module.copy_non_uniform(image, operands[2]);
            }
            if let (Op::SampledImage | Op::Image | Op::CopyObject, Some(origin)) =
                (op, self.handles.origins.get(&image))
            {
                self.handles.origins.insert(operands[1], origin.clone());
            }
            if op == Op::SampledImage {
                self.handles
                    .sampled
                    .insert(operands[1], (self.module.label, operands[2..].to_vec()));
            }
        }
        self.module.add(op, &operands);
    }

    /// Whether a read, a write or a fetch is valid.
    pub(super) fn check_texel(&mut self, op: Op, instruction: Instruction) -> Option<Id> {
        let (kind, image, coordinate, optional) = match (op, instruction.operands(0)) {
            (Op::ImageWrite, &[image, coordinate, _, ref rest @ ..]) => {
                (AccessKind::Write, image, coordinate, rest)
            }
            (_, &[_, _, image, coordinate, ref rest @ ..]) => {
                (AccessKind::Read, image, coordinate, rest)
            }
            _ => return None,
        };
        let mask = ImageOperands::from_bits_truncate(optional.first().copied().unwrap_or(0));
        let mut optional = optional.iter().skip(1).copied();
        let mut take = |bits| mask.intersects(bits).then(|| optional.next()).flatten();
        let (level, offset) =
            (take(ImageOperands::LOD), take(ImageOperands::CONST_OFFSET | ImageOperands::OFFSET));
        let unknown = || {
            (None, Path { variable: self.survey.name_of(&self.module, image), ..Path::default() })
        };
        let (is_valid, path) = self.handles.origins.get(&image).cloned().unwrap_or_else(unknown);
        self.check_coordinates(&Texel { kind, image, coordinate, level, offset }, is_valid, path)
    }

    /// The target of an atomic operation on a texel.
    pub(super) fn locate_texel(&mut self, access: Access, variable: Id, coordinate: Id) -> Target {
        let Target { is_valid, path, .. } = self.locate(Access { pointer: variable, ..access });
        let ty = self.module.pointee(variable).map_or(0, |(_, ty)| ty);
        let image = self.module.op(Op::Load, ty, &[variable]);
        self.module.copy_non_uniform(variable, image);
        let texel = Texel { kind: access.kind, image, coordinate, level: None, offset: None };
        Target {
            is_valid: self.check_coordinates(&texel, is_valid, path.clone()),
            path,
            bytes: None,
        }
    }

    fn check_coordinates(
        &mut self,
        texel: &Texel,
        mut is_valid: Option<Id>,
        path: Path,
    ) -> Option<Id> {
        let Texel { kind, image, .. } = *texel;
        let Type::Image { coordinates: dimensions, has_levels } =
            self.module.ty(self.module.type_of(image))
        else {
            return is_valid;
        };
        if !self.checks(SanitizerMode::Memory) {
            return None;
        }
        self.module.editor.require(Capability::ImageQuery);
        let (uint, zero) = (self.module.uint_type(), self.module.uint(0));
        let size_type = self.module.vector_type(uint, dimensions);
        let size = if has_levels {
            let level = texel.level.map_or(zero, |level| self.module.as_uint(level));
            if self.module.constant(level) != Some(0) {
                let levels = self.module.op(Op::ImageQueryLevels, uint, &[image]);
                let exists = self.module.compare(Op::ULessThan, level, levels);
                let path = Path { variable: format!("{}.mips", path.variable), ..path.clone() };
                self.require(
                    &mut is_valid,
                    exists,
                    Check::Index { kind, is_signed: true },
                    path,
                    &[level, levels],
                );
            }
            let level = self.module.or_zero(is_valid, level);
            self.module.op(Op::ImageQuerySizeLod, size_type, &[image, level])
        } else {
            self.module.op(Op::ImageQuerySize, size_type, &[image])
        };

        let mut sizes = self.module.scalars(size);
        let offsets = texel.offset.map(|offset| self.module.scalars(offset)).unwrap_or_default();
        let (mut coordinates, mut is_inside) = (self.module.scalars(texel.coordinate), None);
        coordinates.truncate(sizes.len());
        for (axis, coordinate) in coordinates.iter_mut().enumerate() {
            *coordinate = self.module.as_uint(*coordinate);
            if let Some(&offset) = offsets.get(axis) {
                let offset = self.module.as_uint(offset);
                *coordinate = self.module.binary(Op::IAdd, *coordinate, offset);
            }
            let is_below = self.module.compare(Op::ULessThan, *coordinate, sizes[axis]);
            is_inside = Some(self.module.and(is_inside, is_below));
        }
        [&mut coordinates, &mut sizes].into_iter().for_each(|it| it.resize(3, zero));
        let depth = self.module.with_constant(Op::ShiftLeftLogical, sizes[2], 16);
        coordinates.extend([sizes[0], self.module.binary(Op::BitwiseOr, sizes[1], depth)]);
        self.require(
            &mut is_valid,
            is_inside?,
            Check::Texel { kind, dimensions },
            path,
            &coordinates,
        );
        is_valid
    }
}
