//! Turns specialisation constants into plain ones, for a driver that optimises before it
//! specialises.

use std::collections::HashMap;

use spirv::{Decoration, LoopControl, Op};

use crate::{
    error::Result,
    scalar::ScalarType,
    spirv::{
        binary::{Instruction, encode},
        reflect::Module,
        sections::{Section, Sections},
    },
};

/// The module with each integer and boolean constant fixed at the value that it has under
/// `constants`. Floats, composites and expressions with no value are left for the driver.
///
/// Requests to unroll are dropped. More loops have a known count now, and SwiftShader would unroll
/// each however long it is, which can take minutes and gigabytes.
pub(crate) fn freeze(words: &[u32], constants: &[(u32, ScalarType, u64)]) -> Result<Vec<u32>> {
    const SPEC_ID: u32 = Decoration::SpecId as u32;
    let values = Module::parse(words)?.integers(constants)?;
    let mut module = Sections::new(words)?;
    let widths = module.iter(Section::Globals).filter_map(|it| match (it.op(), it.operands(0)) {
        (Some(Op::TypeInt), &[ty, bits, _]) => Some((ty, bits)),
        _ => None,
    });
    let widths = HashMap::<u32, u32>::from_iter(widths);
    let frozen = |it: Instruction| {
        use Op::{SpecConstant, SpecConstantFalse, SpecConstantOp, SpecConstantTrue};
        let (SpecConstant | SpecConstantFalse | SpecConstantOp | SpecConstantTrue, &[ty, id, ..]) =
            (it.op()?, it.operands(0))
        else {
            return None;
        };
        let value = *values.get(&id)?;
        Some(match widths.get(&ty) {
            None if value == 0 => encode(Op::ConstantFalse, &[ty, id]),
            None => encode(Op::ConstantTrue, &[ty, id]),
            Some(..=32) => encode(Op::Constant, &[ty, id, value as u32]),
            Some(_) => encode(Op::Constant, &[ty, id, value as u32, (value >> 32) as u32]),
        })
    };
    let globals = module.iter(Section::Globals);
    module[Section::Globals] =
        globals.flat_map(|it| frozen(it).unwrap_or_else(|| it.words().to_vec())).collect();
    module.retain(Section::Annotations, |it| match (it.op(), it.operands(0)) {
        (Some(Op::Decorate), [id, SPEC_ID, _]) => !values.contains_key(id),
        _ => true,
    });
    let rolled = module.iter(Section::Functions).flat_map(|it| {
        let mut words = it.words().to_vec();
        if let (Some(Op::LoopMerge), [_, _, _, control, ..]) = (it.op(), &mut words[..]) {
            *control &= !LoopControl::UNROLL.bits();
        }
        words
    });
    module[Section::Functions] = rolled.collect();
    Ok(module.words())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shader;

    #[test]
    fn integers_of_every_width_are_written_in_and_floats_are_left() {
        let source = "#version 450
            #extension GL_EXT_shader_explicit_arithmetic_types : require
            layout(constant_id = 0) const int8_t A = int8_t(1);
            layout(constant_id = 1) const uint16_t B = uint16_t(1);
            layout(constant_id = 2) const int64_t C = 1;
            layout(constant_id = 3) const float D = 1;
            layout(binding = 0) buffer Out { int64_t o[3]; float f; };
            void main() { o[0] = A; o[1] = B; o[2] = C * 2; f = D; }";
        let constants = [
            (0, ScalarType::I8, 0xfd),
            (1, ScalarType::U16, 0xfffc),
            (2, ScalarType::I64, (-5i64 << 32) as u64),
        ];
        let frozen = freeze(Shader::from_glsl(source).unwrap().spirv(), &constants).unwrap();
        let module = Sections::new(&frozen).unwrap();
        let literals = |op| {
            let all = module.iter(Section::Globals).filter(|it| it.op() == Some(op));
            Vec::from_iter(all.map(|it| it.operands(2)))
        };
        // A narrow literal is extended as its type's sign says, and a wide one has its low word first.
        for expected in [&[-3i32 as u32][..], &[0xfffc], &[0, -10i32 as u32]] {
            assert!(literals(Op::Constant).contains(&expected), "{expected:x?}");
        }
        assert_eq!(literals(Op::SpecConstant), [[1f32.to_bits()]]);
        assert!(literals(Op::SpecConstantOp).is_empty());
        let ids = module.iter(Section::Annotations).filter_map(|it| match it.operands(1) {
            &[decoration, id] if decoration == Decoration::SpecId as u32 => Some(id),
            _ => None,
        });
        assert_eq!(Vec::from_iter(ids), [3]);
    }

    #[test]
    fn no_loop_is_left_to_unroll() {
        let source = "#version 450
            #extension GL_EXT_control_flow_attributes : require
            layout(constant_id = 0) const uint N = 1000;
            layout(binding = 0) buffer Out { uint o[]; };
            void main() {
                [[unroll]] for (uint i = 0; i < N; i++) o[i] += i;
                [[dont_unroll]] for (uint i = 0; i < N; i++) o[i] *= o[i + 1];
            }";
        let controls = |words: &[u32]| {
            let module = Sections::new(words).unwrap();
            let loops = module.iter(Section::Functions).filter(|it| it.op() == Some(Op::LoopMerge));
            Vec::from_iter(loops.map(|it| LoopControl::from_bits_retain(it.operands(2)[0])))
        };
        let shader = Shader::from_glsl(source).unwrap();
        assert_eq!(controls(shader.spirv()), [LoopControl::UNROLL, LoopControl::DONT_UNROLL]);
        let frozen = freeze(shader.spirv(), &[]).unwrap();
        assert_eq!(controls(&frozen), [LoopControl::NONE, LoopControl::DONT_UNROLL]);
    }
}
