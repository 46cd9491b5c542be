//! The source text and line numbers in a compiled module.

use std::collections::{HashMap, HashSet};

use spirv::{Op, SourceLanguage};

use super::{
    File,
    binary::{Instruction, encode, encode_string},
    includes::label,
    interface::result_id,
    sections::{Section, Sections},
};

/// An instruction holds less than 256 KiB.
const TEXT_BYTES: usize = 1 << 17;

/// Removes the source, its lines and the names of what is local, and keeps the interface's names.
pub(super) fn strip(module: &mut Sections) {
    let is_line = |i: Instruction| matches!(i.op(), Some(Op::Line | Op::NoLine));
    let code = module.iter(Section::Globals).chain(module.iter(Section::Functions));
    let sources = module.iter(Section::Sources).filter(|i| i.op() == Some(Op::Source));
    let files: HashSet<u32> = (code.filter(|&i| is_line(i)).filter_map(|i| i.operand(0)))
        .chain(sources.filter_map(|i| i.operand(2)))
        .collect();
    let globals: HashSet<u32> = module.iter(Section::Globals).filter_map(result_id).collect();
    let names =
        |ids: &HashSet<u32>, i: Instruction| i.operand(0).is_some_and(|id| ids.contains(&id));

    // The other strings are the formats of `debugPrintfEXT`.
    module.retain(Section::Sources, |i| i.op() == Some(Op::String) && !names(&files, i));
    module.retain(Section::Names, |i| names(&globals, i));
    module[Section::Processes].clear();
    module.retain(Section::Globals, |i| !is_line(i));
    module.retain(Section::Functions, |i| !is_line(i));
}

/// Gives each file its real name and its own text, in place of the labels and the one expanded
/// text that the compiler saw. The validation layers quote a line by these.
pub(super) fn name_files(module: &mut Sections, files: &[File]) {
    let by_label: HashMap<_, _> = files.iter().enumerate().map(|(i, f)| (label(i), f)).collect();
    let source = module.iter(Section::Sources).find(|i| i.op() == Some(Op::Source));
    let language = source.and_then(|i| i.take().ok());
    let [language, version] = language.unwrap_or([SourceLanguage::Unknown as u32, 0]);
    let (mut strings, mut texts) = (Vec::new(), Vec::new());
    for string in module.iter(Section::Sources).filter(|i| i.op() == Some(Op::String)) {
        let (Some(id), Some(file)) = (string.operand(0), by_label.get(&string.string(1).0)) else {
            strings.extend(string.words());
            continue;
        };
        let name = pieces(&file.name).next().unwrap_or_default();
        strings.extend(encode(Op::String, &[vec![id], encode_string(name)].concat()));
        for (index, piece) in pieces(&file.text).map(encode_string).enumerate() {
            texts.extend(match index {
                0 => encode(Op::Source, &[vec![language, version, id], piece].concat()),
                _ => encode(Op::SourceContinued, &piece),
            });
        }
    }
    module[Section::Sources] = [strings, texts].concat();
}

/// The text in parts that fit an instruction each, cut after a line where there is one.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = text.floor_char_boundary(TEXT_BYTES);
        let line_end = text[..most].rfind('\n').filter(|_| most < text.len());
        let piece;
        (piece, text) = text.split_at(line_end.map_or(most, |at| at + 1));
        Some(piece).filter(|piece| !piece.is_empty())
    })
}
