//! The source text and line numbers in a compiled module.

use std::collections::{HashMap, HashSet};

use spirv::{Op, SourceLanguage};

use crate::spirv::{
    binary::{Instruction, encode, encode_string},
    sections::{Section, Sections, result_id},
};

/// An instruction holds less than 256 KiB.
const TEXT_BYTES: usize = 1 << 17;

/// Removes the source text, its lines and the names of what is local. The source language and the
/// interface's names stay, because reflection reads them, and so do those of functions, for
/// linking.
pub(crate) fn strip(module: &mut Sections) {
    let language = language(module);
    let is_line = |i: Instruction| matches!(i.op(), Some(Op::Line | Op::NoLine));
    let code = module.iter(Section::Globals).chain(module.iter(Section::Functions));
    let sources = module.iter(Section::Sources).filter(|i| i.op() == Some(Op::Source));
    let files: HashSet<u32> = (code.filter(|&i| is_line(i)).filter_map(|i| i.operand(0)))
        .chain(sources.filter_map(|i| i.operand(2)))
        .collect();
    let functions = module.iter(Section::Functions).filter(|i| i.op() == Some(Op::Function));
    let globals: HashSet<u32> = (module.iter(Section::Globals).filter_map(result_id))
        .chain(functions.filter_map(|i| i.operand(1)))
        .collect();
    let names =
        |ids: &HashSet<u32>, i: Instruction| i.operand(0).is_some_and(|id| ids.contains(&id));

    // The other strings are the formats of `debugPrintfEXT`.
    module.retain(Section::Sources, |i| i.op() == Some(Op::String) && !names(&files, i));
    module[Section::Sources].extend(encode(Op::Source, &language));
    module.retain(Section::Names, |i| names(&globals, i));
    module[Section::Processes].clear();
    module.retain(Section::Globals, |i| !is_line(i));
    module.retain(Section::Functions, |i| !is_line(i));
}

/// Gives each file its real name and its own text, in place of the labels and the one expanded
/// text that the compiler saw. The validation layers quote a line by these.
/// `by_label` has the name and the text for each label.
pub(crate) fn name_files(module: &mut Sections, by_label: &HashMap<String, (&str, &str)>) {
    let [language, version] = language(module);
    let (mut strings, mut texts, mut named) = (Vec::new(), Vec::new(), HashSet::new());
    for string in module.iter(Section::Sources).filter(|i| i.op() == Some(Op::String)) {
        let (Some(id), Some(&(name, text))) =
            (string.operand(0), by_label.get(&string.string(1).0))
        else {
            strings.extend(string.words());
            continue;
        };
        let name = pieces(name).next().unwrap_or_default();
        strings.extend(encode(Op::String, &[vec![id], encode_string(name)].concat()));
        // Slang has two strings for a file.
        let text = if named.insert(name) { text } else { "" };
        for (index, piece) in pieces(text).map(encode_string).enumerate() {
            texts.extend(match index {
                0 => encode(Op::Source, &[vec![language, version, id], piece].concat()),
                _ => encode(Op::SourceContinued, &piece),
            });
        }
    }
    module[Section::Sources] = [strings, texts].concat();
}

/// The source language and its version.
fn language(module: &Sections) -> [u32; 2] {
    let source = module.iter(Section::Sources).find(|i| i.op() == Some(Op::Source));
    source.and_then(|i| i.take().ok()).unwrap_or([SourceLanguage::Unknown as u32, 0])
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
