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

/// Without their quotes, and without the empty ones at the end of the line.
pub(super) fn cells(line: &str, delimiter: Option<u8>) -> Vec<&str> {
    let mut is_quoted = false;
    let separates = move |c: char| {
        is_quoted ^= c == '"';
        !is_quoted && delimiter.map_or(c.is_whitespace(), |mark| c == char::from(mark))
    };
    let cells = line.split(separates).filter(|cell| delimiter.is_some() || !cell.is_empty());
    let mut cells = Vec::from_iter(cells.map(|cell| cell.trim().trim_matches('"').trim()));
    while cells.len() > 1 && cells.last().is_some_and(|cell| cell.is_empty()) {
        cells.pop();
    }
    cells
}
