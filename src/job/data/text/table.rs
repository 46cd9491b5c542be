//! The numbers of a text file, below its titles.

use std::iter::Peekable;

use vkrun::{Result, Scalar};

use super::{
    cells::{Marks, check_commas, is_digits, is_title},
    dialect,
};
use crate::job::error::{invalid, require};

pub(super) struct Table<'a> {
    pub name: &'a str,
    pub header: Vec<String>,
    /// Row by row.
    pub values: Vec<Scalar>,
    /// None if lines have different numbers of values, as plain text may.
    pub columns: Option<usize>,
    /// The first line, if every line could as well be one number with a decimal comma.
    pub may_be_decimals: Option<usize>,
    /// For each row, its line and the index of its first value.
    rows: Vec<(usize, usize)>,
}

impl<'a> Table<'a> {
    /// Given the header, `wanted` may name the only columns that are to be read.
    pub(super) fn parse(
        text: &str,
        name: &'a str,
        wanted: impl Fn(&[String]) -> Result<Option<Vec<usize>>>,
    ) -> Result<Self> {
        let mut delimiter = dialect::delimiter(text);
        let mut lines = dialect::lines(text).peekable();
        let mut header = take_header(&mut lines, delimiter);
        let width = lines.peek().map(|(line, _)| dialect::cells(line, delimiter).len());
        if let Some(&(line, number)) = lines.peek().filter(|_| header.is_empty()) {
            let titles = dialect::cells(
                dialect::comment_before(text, number).unwrap_or_default(),
                delimiter,
            );
            if titles.len() == dialect::cells(line, delimiter).len().max(2)
                && titles.iter().all(|it| is_title(it))
            {
                header = titles;
            }
        }
        // R gives its quoted row numbers no title at all.
        let has_row_names = lines.peek().is_some_and(|(line, _)| line.starts_with("\"1\""));
        if has_row_names && !header.is_empty() && width == Some(header.len() + 1) {
            header.insert(0, "");
        }
        match delimiter {
            // The header shows that there is one column, so a comma is part of a number.
            Some(b',') if header.len() == 1 && width <= Some(2) => delimiter = Some(b'\t'),
            // It is a caption, or its words are not one for each column.
            _ if header.len() == 1 && width != Some(1) => header.clear(),
            None if width != Some(header.len()) => header.clear(),
            _ => {}
        }
        let header = Vec::from_iter(header.into_iter().map(str::to_owned));
        // pandas and R write the rows' numbers in a column with no title.
        let titled = || (0..header.len()).filter(|&it| !header[it].is_empty()).collect();
        let kept: Vec<usize> = wanted(&header)?.unwrap_or_else(titled);

        let (values, rows) = Default::default();
        let titles = kept.iter().map(|&it| header[it].clone()).collect();
        let mut table =
            Self { name, header: titles, values, columns: None, may_be_decimals: None, rows };
        let (mut marks, mut is_ragged) = (Marks::default(), false);
        let has_bare_commas = delimiter == Some(b',') && header.is_empty();
        let mut are_all_pairs = has_bare_commas;
        for (line, number) in lines {
            let at_line = |why: String| invalid!("{name}:{number}: {why}");
            let mut cells = dialect::cells(line, delimiter);
            if has_bare_commas {
                check_commas(&cells).map_err(at_line)?;
                are_all_pairs &= line
                    .trim()
                    .split_once(',')
                    .is_some_and(|(a, b)| is_digits(a.trim_start_matches('-')) && is_digits(b));
            }
            let mut columns = header.len();
            if (1..=columns).contains(&cells.len()) {
                cells = kept.iter().map(|&it| cells.get(it).copied().unwrap_or_default()).collect();
                columns = kept.len();
            }
            columns =
                *table.columns.get_or_insert(if header.is_empty() { cells.len() } else { columns });
            is_ragged |= cells.len() != columns;
            require!(
                !is_ragged || delimiter.is_none(),
                "{name}:{number}: this line has {} values, and the first has {columns}; if a comma \
                 is a decimal comma, separate the columns by `;`, or give a single column a header",
                cells.len()
            );
            table.rows.push((number, table.values.len()));
            for cell in &cells {
                table.values.push(marks.read(cell, number).map_err(at_line)?);
            }
        }
        require!(!table.values.is_empty(), "`{name}` has no numbers");
        marks.check(name, delimiter == Some(b';'))?;
        table.columns = table.columns.filter(|_| !is_ragged);
        table.may_be_decimals = are_all_pairs.then(|| table.rows[0].0);
        Ok(table)
    }

    /// The file and the line of a value.
    pub(super) fn place_of(&self, index: usize) -> String {
        let row = self.rows.partition_point(|&(_, first)| first <= index) - 1;
        format!("{}:{}", self.name, self.rows[row].0)
    }
}

/// Passes the lines of titles at the top, and gives the first of the fullest. The others are a
/// caption, or units.
fn take_header<'a>(
    lines: &mut Peekable<impl Iterator<Item = (&'a str, usize)>>,
    delimiter: Option<u8>,
) -> Vec<&'a str> {
    let titles_in = |cells: &[&str]| cells.iter().filter(|cell| !cell.is_empty()).count();
    let mut header = Vec::new();
    while let Some(cells) = lines.peek().map(|(line, _)| dialect::cells(line, delimiter)) {
        // pandas numbers the columns that have no names.
        let numbers_columns = header.is_empty()
            && cells.len() > 1
            && cells[0].is_empty()
            && cells[1..].iter().zip(0..).all(|(cell, number)| *cell == number.to_string());
        let is_caption =
            delimiter.is_none() && cells.len() > 1 && cells.iter().take(2).all(|it| is_title(it));
        let are_titles =
            titles_in(&cells) > 0 && cells.iter().all(|cell| cell.is_empty() || is_title(cell));
        if !(numbers_columns || is_caption || are_titles) {
            break;
        }
        lines.next();
        if titles_in(&cells) > titles_in(&header) {
            header = cells;
        }
    }
    header
}
