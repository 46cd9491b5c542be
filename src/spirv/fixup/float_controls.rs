//! Asks the driver to keep infinities, NaNs and the sign of zero in the built-in shaders.
//!
//! Without the execution mode `SignedZeroInfNanPreserve`, [Vulkan lets a driver assume][spec] that
//! none of them occur. The mode is valid only for the widths of float that the device reports, so
//! it is added when a kernel is made.
//!
//! [spec]: https://docs.vulkan.org/spec/latest/appendices/spirvenv.html#spirvenv-precision-operation

use spirv::{Capability, ExecutionMode, Op};

use crate::{
    error::Result,
    spirv::{
        binary::{encode, encode_string},
        sections::{Section, Sections},
    },
};

/// The module with the mode on every entry point, for each of these widths that it uses.
pub(crate) fn preserve_special_values(words: &[u32], widths: &[u32]) -> Result<Vec<u32>> {
    let mut module = Sections::new(words)?;
    // A third operand is an encoding such as bfloat16, which the mode does not cover.
    let floats = module.iter(Section::Globals).filter_map(|it| match (it.op(), it.operands(1)) {
        (Some(Op::TypeFloat), &[width]) if widths.contains(&width) => Some(width),
        _ => None,
    });
    let mode = ExecutionMode::SignedZeroInfNanPreserve as u32;
    let mut modes = Vec::new();
    for width in floats {
        for entry in module.iter(Section::Modes).filter(|it| it.op() == Some(Op::EntryPoint)) {
            let [_, function] = entry.take()?;
            modes.extend(encode(Op::ExecutionMode, &[function, mode, width]));
        }
    }
    if !modes.is_empty() {
        let capability = Capability::SignedZeroInfNanPreserve as u32;
        module[Section::Capabilities].extend(encode(Op::Capability, &[capability]));
        // The extension is part of SPIR-V from 1.4 on, where naming it is still allowed.
        let extension = encode_string("SPV_KHR_float_controls");
        module[Section::Extensions].extend(encode(Op::Extension, &extension));
        module[Section::Modes].extend(modes);
    }
    Ok(module.words())
}
