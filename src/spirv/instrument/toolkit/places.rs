//! Follows the debug information, to tell where in the source an instruction is.

use std::collections::HashMap;

use spirv::Op;

use super::{Id, grammar, module::Module};
use crate::spirv::{
    binary::Instruction,
    instrument::{quotes::SourceLines, sanitizer::Place},
    sections::Section,
};

const DEBUG_SOURCE: u32 = 35;
const DEBUG_SOURCE_CONTINUED: u32 = 102;
const DEBUG_LINE: u32 = 103;
const DEBUG_NO_LINE: u32 = 104;

/// Whether an instruction is of the set that Slang, DXC and `glslang -gV` use in place of `OpLine`.
/// The set's name ends in its version, and later versions only add to it.
fn is_debug_info(module: &Module, instruction: Instruction) -> bool {
    let set = module.extended_set(instruction);
    set.is_some_and(|name| name.starts_with("NonSemantic.Shader.DebugInfo."))
}

pub(crate) struct Places {
    /// The file names, by the ids of their strings and of their `DebugSource`s.
    files: HashMap<Id, String>,
    lines: SourceLines,
    /// The name and the text of each file whose source the module holds.
    pub texts: Vec<(String, String)>,
    /// The file and the line in force.
    line: Option<(Id, u32)>,
    /// The opcode of the current instruction, its result, and its first input.
    instruction: (Op, Option<Id>, Option<Id>),
}

impl Places {
    pub(crate) fn new(module: &Module) -> Self {
        let mut files = module.editor.strings();
        let mut texts = module.editor.source_texts();
        let declared = module.editor.sections.iter(Section::Globals);
        for it in declared.filter(|&it| is_debug_info(module, it)) {
            let string =
                |id: Option<&Id>| id.and_then(|id| files.get(id)).cloned().unwrap_or_default();
            match (it.operands(1), texts.last_mut()) {
                (&[id, _, DEBUG_SOURCE, ref strings @ ..], _) => {
                    let name = string(strings.first());
                    texts.push((name.clone(), string(strings.get(1))));
                    files.insert(id, name);
                }
                ([_, _, DEBUG_SOURCE_CONTINUED, more], Some((_, text))) => {
                    *text += &string(Some(more))
                }
                _ => {}
            }
        }
        Self {
            files,
            lines: SourceLines::new(&texts),
            texts,
            line: None,
            instruction: (Op::Nop, None, None),
        }
    }

    /// Moves on to an instruction. Returns whether that is debug information.
    pub(crate) fn advance(&mut self, module: &Module, instruction: Instruction) -> bool {
        let is_extended = is_debug_info(module, instruction);
        match (instruction.op(), instruction.operands(0)) {
            (Some(Op::Line), &[file, line, _]) => self.line = Some((file, line)),
            (Some(Op::NoLine), _) => self.line = None,
            (_, &[_, _, _, DEBUG_LINE, source, line, ..]) if is_extended => {
                self.line = module.constant(line).map(|line| (source, line));
            }
            (_, &[_, _, _, DEBUG_NO_LINE]) if is_extended => self.line = None,
            _ if is_extended => {}
            // A line ends with its block. Compilers leave it out where a statement goes on in the
            // next one, so it is kept until the function ends.
            (op, _) => {
                self.line = self.line.filter(|_| op != Some(Op::FunctionEnd));
                let input = grammar::inputs(instruction).next();
                self.instruction = (op.unwrap_or(Op::Nop), grammar::result(instruction), input);
                return false;
            }
        }
        true
    }

    pub(crate) fn current(&self) -> Place {
        let line = self.line.and_then(|(file, line)| Some((self.files.get(&file)?, line)));
        match (line, self.instruction) {
            (Some((file, line)), _) => {
                Place::Line { file: file.clone(), line, text: self.lines.quote(file, line) }
            }
            (None, (op, Some(result), _)) => Place::Instruction(format!("%{result} = Op{op:?}")),
            (None, (op, None, Some(input))) => Place::Instruction(format!("Op{op:?} %{input}")),
            (None, (op, None, None)) => Place::Instruction(format!("Op{op:?}")),
        }
    }
}
