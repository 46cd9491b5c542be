//! Changes a module's printf calls to print their arguments' words.

use std::mem;

use spirv::{Op, StorageClass};

use super::{
    PrintfCall, PrintfCalls,
    format::{Argument, ArgumentClass, PrintfFormat},
};
use crate::{
    error::SourceLocation,
    message::{Message, MessageKind, Severity},
    spirv::instrument::{Editor, Type},
    spirv::{
        binary::{Instruction, encode_string, split},
        sections::Section,
    },
};

/// The most arguments of one call. The limit keeps the rewritten call within the maximum length of
/// an instruction.
const MAX_ARGUMENTS: usize = 1024;

impl PrintfCalls {
    /// Checks and changes every call, and gives a message for each mistake. After an error, the
    /// module must not reach the layer.
    pub(crate) fn encode(&self, module: &mut Editor) -> Vec<Message> {
        let is_import = |it: &Instruction| {
            it.op() == Some(Op::ExtInstImport) && it.string(1).0 == "NonSemantic.DebugPrintf"
        };
        let imports = module.sections.iter(Section::Modes).filter(is_import);
        let imports: Vec<u32> = imports.filter_map(|it| it.operand(0)).collect();
        let strings = module.strings();
        let mut diagnostics = Vec::new();
        let mut line = None;
        for instruction in split(&mem::take(&mut module.sections[Section::Functions])).flatten() {
            match (instruction.op(), instruction.operands(0)) {
                (Some(Op::Line), &[file, number, _]) => line = strings.get(&file).zip(Some(number)),
                (Some(Op::NoLine | Op::FunctionEnd), _) => line = None,
                (Some(Op::ExtInst), &[ty, id, set, number, format, ref arguments @ ..])
                    if imports.contains(&set) =>
                {
                    let source = line.map(|(file, number)| SourceLocation::new(file, number));
                    let text = strings.get(&format).map(String::as_str);
                    match check(module, text, arguments) {
                        Ok(format) => {
                            let warning = format.warning.as_deref();
                            diagnostics.extend(
                                warning
                                    .map(|why| diagnostic(Severity::Warning, text, why, &source)),
                            );
                            let call = PrintfCall { pieces: format.pieces, source };
                            self.add_call(
                                module,
                                [ty, id, set, number],
                                call,
                                &arguments[..format.used],
                            );
                        }
                        Err(why) => {
                            diagnostics.push(diagnostic(Severity::Error, text, &why, &source))
                        }
                    }
                    continue;
                }
                _ => {}
            }
            module.sections[Section::Functions].extend(instruction.words());
        }
        diagnostics
    }

    /// `start` holds the operands of the call that come before its format.
    fn add_call(&self, module: &mut Editor, start: [u32; 4], call: PrintfCall, arguments: &[u32]) {
        let words: Vec<u32> = (arguments.iter())
            .flat_map(|&value| module.type_of(value).map(|ty| words(module, value, ty)))
            .flatten()
            .collect();
        let format = module.new_id();
        let text = encode_string(&self.register(call, words.len()));
        module.add(Section::Sources, Op::String, &[&[format], &text[..]].concat());
        module.add(Section::Functions, Op::ExtInst, &[&start[..], &[format], &words].concat());
    }
}

fn check(module: &Editor, format: Option<&str>, arguments: &[u32]) -> Result<PrintfFormat, String> {
    if arguments.len() > MAX_ARGUMENTS {
        return Err(format!("it has more than {MAX_ARGUMENTS} arguments; split the call"));
    }
    let describe = |&value: &u32| argument(module, module.ty(module.type_of(value)?)?);
    let arguments: Vec<_> = arguments.iter().map(describe).collect();
    PrintfFormat::new(format.ok_or("its format is not a literal string")?, &arguments)
}

fn diagnostic(
    severity: Severity,
    format: Option<&str>,
    why: &str,
    source: &Option<SourceLocation>,
) -> Message {
    let text = format!("printf format {:?}: {why}", format.unwrap_or_default());
    let message = Message::new(severity, MessageKind::Usage, "vkrun-printf-format", text);
    Message { source: source.clone(), ..message }
}

/// `None` for a type that cannot be printed.
fn argument(module: &Editor, ty: Type) -> Option<Argument> {
    let (scalar, components) = match ty {
        Type::Vector { component, len: len @ 2..=4 } => (module.ty(component)?, len),
        _ => (ty, 1),
    };
    let (class, bits) = match scalar {
        Type::Bool => (ArgumentClass::Integer, 32),
        Type::Int { bits, .. } => (ArgumentClass::Integer, bits),
        Type::Float { bits } => (ArgumentClass::Float, bits),
        Type::Pointer { class: StorageClass::PhysicalStorageBuffer, .. } => {
            (ArgumentClass::Address, 64)
        }
        _ => return None,
    };
    Some(Argument { class, is_64_bit: bits == 64, components })
}

/// Adds the code that takes a printable value apart into 32-bit words, and gives their ids.
fn words(module: &mut Editor, value: u32, ty: u32) -> Vec<u32> {
    let uint = module.uint();
    let word = match module.ty(ty) {
        Some(Type::Vector { component, len }) => {
            let words_of_component = |index| {
                let part = module.compute(Op::CompositeExtract, component, &[value, index]);
                words(module, part, component)
            };
            return (0..len).flat_map(words_of_component).collect();
        }
        Some(Type::Int { bits: 64, .. } | Type::Float { bits: 64 } | Type::Pointer { .. }) => {
            let uvec2 = module.declare_type(Op::TypeVector, &[uint, 2]);
            let halves = module.compute(Op::Bitcast, uvec2, &[value]);
            return Vec::from(
                [0, 1].map(|half| module.compute(Op::CompositeExtract, uint, &[halves, half])),
            );
        }
        Some(Type::Bool) => {
            let [one, zero] = [1, 0].map(|it| module.declare_value(Op::Constant, &[uint, it]));
            module.compute(Op::Select, uint, &[value, one, zero])
        }
        Some(Type::Int { bits: ..32, signed }) => {
            module.compute(if signed { Op::SConvert } else { Op::UConvert }, uint, &[value])
        }
        Some(Type::Float { bits: ..32 }) => {
            let float = module.declare_type(Op::TypeFloat, &[32]);
            let widened = module.compute(Op::FConvert, float, &[value]);
            module.compute(Op::Bitcast, uint, &[widened])
        }
        _ if ty == uint => value,
        _ => module.compute(Op::Bitcast, uint, &[value]),
    };
    vec![word]
}
