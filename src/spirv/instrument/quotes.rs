//! Rewrites a module's source text so that every validation layer quotes the right line.
//!
//! A layer looks a line up by the `#line` directives in the text. Older layers quote nothing without
//! one, and all go wrong where directives repeat a number or name another file. So the text is
//! replaced by the lines that have code, each under a directive of its own.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use spirv::Op;

use super::Editor;
use crate::spirv::{
    binary::{Instruction, encode_string},
    sections::Section,
};

/// A quote is cut here, which keeps it well inside one instruction.
const MAX_QUOTE_BYTES: usize = 4096;

/// The source lines, by file name and line number. With `#line`, several lines can have the same
/// name and number.
#[derive(Default)]
struct NumberedLines<'a>(HashMap<&'a str, HashMap<u32, Vec<&'a str>>>);

/// The text to show for each file name and line number.
pub(super) struct SourceLines(HashMap<String, HashMap<u32, String>>);

pub(crate) fn index_source_lines(module: &mut Editor) {
    let (names, texts) = (module.strings(), module.source_texts());
    let with_text = |it: &Instruction| it.op() == Some(Op::Source) && it.operand(3).is_some();
    let source = module.sections.iter(Section::Sources).find(with_text);
    let Some(language) = source.and_then(|it| it.take::<2>().ok()) else { return };
    let lines = SourceLines::new(&texts);

    module
        .sections
        .retain(Section::Sources, |it| !matches!(it.op(), Some(Op::Source | Op::SourceContinued)));
    for (file, numbers) in lines_with_code(module) {
        let name = names.get(&file).map_or("", String::as_str);
        let entries: Vec<String> = (numbers.into_iter())
            .map(|number| format!("#line {number}\n{}\n", lines.quote(name, number)))
            .collect();
        for (index, piece) in entries.chunks(32).map(|it| encode_string(&it.concat())).enumerate() {
            let (op, operands) = match index {
                0 => (Op::Source, [&language[..], &[file], &piece].concat()),
                _ => (Op::SourceContinued, piece),
            };
            module.add(Section::Sources, op, &operands);
        }
    }
}

/// The line numbers that the functions name, by the id of their file's name.
fn lines_with_code(module: &Editor) -> BTreeMap<u32, BTreeSet<u32>> {
    let mut used: BTreeMap<u32, BTreeSet<u32>> = BTreeMap::new();
    for instruction in module.sections.iter(Section::Functions) {
        if let (Some(Op::Line), &[file, line, _]) = (instruction.op(), instruction.operands(0)) {
            used.entry(file).or_default().insert(line);
        }
    }
    used
}

impl SourceLines {
    /// From the name and the text of each file.
    pub(super) fn new(texts: &[(String, String)]) -> Self {
        let mut lines = NumberedLines::default();
        texts.iter().for_each(|(name, text)| lines.number(name, text));
        let quotes = |file: HashMap<u32, Vec<&str>>| {
            file.into_iter().map(|(number, lines)| (number, quote(&lines))).collect()
        };
        Self(lines.0.into_iter().map(|(name, file)| (name.to_owned(), quotes(file))).collect())
    }

    pub(super) fn quote(&self, name: &str, number: u32) -> String {
        self.0.get(name).and_then(|it| it.get(&number)).cloned().unwrap_or_default()
    }
}

impl<'a> NumberedLines<'a> {
    fn add(&mut self, name: &'a str, number: u32, line: &'a str) {
        self.0.entry(name).or_default().entry(number).or_default().push(line);
    }

    /// Numbers the lines of a file as the preprocessor does.
    fn number(&mut self, mut name: &'a str, text: &'a str) {
        // Unknown after a directive whose number is a macro.
        let mut next = Some(1u32);
        // vkrun numbers the lines after an `#include` from the top of the file again; `glslc` does not.
        let mut is_after_include = false;
        let file = name;
        for (line, position) in text.lines().zip(1..) {
            let directive = line.trim_start().strip_prefix('#').map(str::trim_start);
            if let Some(rest) = directive.and_then(|it| it.strip_prefix("line")) {
                is_after_include = false;
                let rest = rest.split("//").next().unwrap_or_default();
                next = rest.split_whitespace().next().and_then(|number| number.parse().ok());
                name = line.split('"').nth(1).filter(|_| rest.contains('"')).unwrap_or(name);
            } else if let Some(number) = next {
                self.add(name, number, line);
                next = number.checked_add(1);
                if is_after_include && (name, number) != (file, position) {
                    self.add(file, position, line);
                }
            }
            is_after_include |= directive.is_some_and(|it| it.starts_with("include"));
        }
    }
}

/// Of the lines that share a number, those that can be statements. Nothing tells which of several
/// is meant, so all are shown.
fn quote(lines: &[&str]) -> String {
    let can_be_statement = |line: &&str| {
        let is_other = |start| line.trim_start().starts_with(start);
        !["//", "/*", "* ", "#", "layout"].into_iter().any(is_other)
            && line.contains(char::is_alphanumeric)
    };
    let quote = match *lines {
        [only] => only.to_owned(),
        _ => Vec::from_iter(lines.iter().copied().filter(can_be_statement)).join(" /* or */ "),
    };
    quote[..quote.floor_char_boundary(MAX_QUOTE_BYTES)].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quoted(text: &str, name: &str, number: u32) -> String {
        SourceLines::new(&[("main".into(), text.into())]).quote(name, number)
    }

    #[test]
    fn directives_renumber_and_rename_the_lines_after_them() {
        let text = "a;\r\n # line 10 // \"why\"\r\nb;\r\n#line 1 \"other\"\r\nc;\r\n#line N\r\nd;";
        assert_eq!([quoted(text, "main", 1), quoted(text, "main", 10)], ["a;", "b;"]);
        assert_eq!([quoted(text, "other", 1), quoted(text, "other", 2)], ["c;", ""]);
    }

    #[test]
    fn after_an_include_a_line_has_both_of_its_numbers() {
        let text = "#line 100\n#include \"a\"\nb;";
        assert_eq!([quoted(text, "main", 101), quoted(text, "main", 3)], ["b;", "b;"]);
    }

    #[test]
    fn of_lines_with_one_number_every_statement_is_shown() {
        let text = "// note\na;\n#line 1\nb;\nc;";
        assert_eq!([quoted(text, "main", 1), quoted(text, "main", 2)], ["b;", "a; /* or */ c;"]);
    }
}
