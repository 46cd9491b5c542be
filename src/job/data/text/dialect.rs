//! Cutting text into lines and cells, in the dialects that spreadsheets and scripts write.

use super::cells::{is_title, starts_with_error_value};

/// The lines that have cells, with their numbers.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (&str, usize)> + Clone {
    let has_cells = |line: &str| {
        let is_comment = line.starts_with('#') && !starts_with_error_value(line);
        let is_blank = line.chars().all(|c| c.is_whitespace() || ",;".contains(c));
        !is_comment && !is_blank && !line.starts_with("sep=")
    };
    // A lone carriage return ends a line too, in files from old Macs.
    let all = text.lines().flat_map(|line| line.split('\r')).zip(1..);
    all.filter(move |(line, _)| has_cells(line.trim_start()))
}

/// The first of these marks that stands between two cells. Titles can hold any of them, so the lines
/// that start with one do not count. None stands for spaces.
pub(super) fn delimiter(text: &str) -> Option<u8> {
    let starts_with_title = |line: &&str| {
        let mut words = line.split(|c: char| c.is_whitespace() || ",;\"".contains(c));
        words.find(|word| !word.is_empty()).is_some_and(is_title)
    };
    let all = lines(text).map(|(line, _)| line);
    // The first column may have names in it.
    let rows =
        all.clone().skip(all.clone().position(|line| !starts_with_title(&line)).unwrap_or(1));
    let separates = |mark: u8, line: &str| match mark {
        // A tab can also be mere spacing.
        b'\t' => {
            let (line, has_marks) = (line.trim(), line.contains(['"', ',']));
            line.contains('\t') && !line.contains(",\t") && (has_marks || !line.contains(' '))
        }
        _ => line.contains(char::from(mark)),
    };
    [b';', b'\t', b','].into_iter().find(|&mark| rows.clone().any(|line| separates(mark, line)))
}

/// The comment on the line before this one, which is where NumPy writes a header.
pub(super) fn comment_before(text: &str, number: usize) -> Option<&str> {
    text.lines().nth(number.checked_sub(2)?)?.strip_prefix('#')
}

pub(super) struct Splitter {
    pub delimiter: Option<u8>,
    quoted: csv::ReaderBuilder,
}

impl Splitter {
    pub(super) fn new(delimiter: Option<u8>) -> Self {
        let mut quoted = csv::ReaderBuilder::new();
        quoted.has_headers(false).delimiter(delimiter.unwrap_or(b' ')).buffer_capacity(256);
        Self { delimiter, quoted }
    }

    /// Without the empty ones at the end of the line.
    pub(super) fn cells(&self, line: &str) -> Vec<String> {
        let trimmed = |cell: &str| cell.trim().trim_matches('"').trim().to_owned();
        let mut cells = match self.delimiter {
            None if !line.contains('"') => line.split_whitespace().map(trimmed).collect(),
            Some(mark) if !line.contains('"') => {
                line.split(char::from(mark)).map(trimmed).collect()
            }
            _ => {
                let record = self
                    .quoted
                    .from_reader(line.trim_matches(' ').as_bytes())
                    .into_records()
                    .next();
                Vec::from_iter(
                    record
                        .into_iter()
                        .flatten()
                        .flat_map(|it| Vec::from_iter(it.iter().map(trimmed))),
                )
            }
        };
        while cells.last().is_some_and(String::is_empty) {
            cells.pop();
        }
        cells
    }
}
