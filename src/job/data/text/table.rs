//! Finds the cells of a text file, in the dialects that spreadsheets and scripts write.

use vkrun::{Result, Scalar};

use crate::job::error::{invalid, require};

/// What spreadsheets, R and databases write where a value is missing.
const MISSING: [&str; 6] = ["", "na", "n/a", "#n/a", "null", "none"];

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

/// What the cells so far say of the decimal mark.
#[derive(Default)]
struct Marks {
    /// The first line with a point, and the first with a comma.
    point: Option<usize>,
    comma: Option<usize>,
    /// Whether a comma has been seen that cannot separate thousands.
    has_sure_comma: bool,
}

impl<'a> Table<'a> {
    pub(super) fn parse(text: &str, name: &'a str) -> Result<Self> {
        // A lone carriage return ends a line too, in files from old Macs.
        let lines = text.lines().flat_map(|line| line.split('\r')).zip(1..);
        let has_cells = |line: &str| {
            let line = line.trim_start();
            let is_comment = line.starts_with('#') && !line.starts_with("#N/A");
            !is_comment
                && !line.starts_with("sep=")
                && line.contains(|c: char| !c.is_whitespace() && !",;".contains(c))
        };
        let lines = lines.filter(|(line, _)| has_cells(line));
        let mut splitter = Splitter::new(delimiter(lines.clone().map(|(line, _)| line)));
        let mut lines = lines.peekable();

        let first = lines.peek().map(|(line, _)| splitter.cells(line)).unwrap_or_default();
        // pandas and R write the rows' numbers in a column with no title.
        let has_index = first.len() > 1
            && first[0].is_empty()
            && first[1..].iter().all(|it| !it.contains('.') || is_title(it));
        let has_header = has_index || !first.is_empty() && first.iter().all(|cell| is_title(cell));
        let header = if has_header {
            lines.next().map(|_| first[has_index.into()..].to_vec())
        } else {
            None
        };
        let header = header.unwrap_or_default();
        // The header shows that there is one column, so a comma is part of a number.
        if header.len() == 1 && !has_index && splitter.delimiter == Some(b',') {
            splitter = Splitter::new(Some(b'\t'));
        }

        let mut table = Self {
            name,
            header,
            values: Vec::new(),
            columns: None,
            may_be_decimals: None,
            rows: Vec::new(),
        };
        let (mut marks, mut is_ragged) = (Marks::default(), false);
        let mut are_all_pairs = splitter.delimiter == Some(b',') && !has_header;
        for (line, number) in lines {
            let cells = splitter.cells(line);
            let cells = cells.get(has_index.into()..).unwrap_or_default();
            let titles =
                Some(table.header.len()).filter(|&it| it > 0 && splitter.delimiter.is_some());
            let columns = *table.columns.get_or_insert(titles.unwrap_or(cells.len()));
            is_ragged |= cells.len() != columns;
            if splitter.delimiter == Some(b',') && !has_header {
                check_commas(cells).map_err(|why| invalid!("{name}:{number}: {why}"))?;
            }
            require!(
                !is_ragged || splitter.delimiter.is_none(),
                "{name}:{number}: this line has {} values, and the first has {columns}; if a comma \
                 is a decimal comma, separate the columns by `;`, or give a single column a header",
                cells.len()
            );
            are_all_pairs &= line
                .trim()
                .split_once(',')
                .is_some_and(|(a, b)| is_digits(a.trim_start_matches('-')) && is_digits(b));
            table.rows.push((number, table.values.len()));
            for cell in cells {
                table.values.push(
                    marks.read(cell, number).map_err(|why| invalid!("{name}:{number}: {why}"))?,
                );
            }
        }
        require!(!table.values.is_empty(), "`{name}` has no numbers");
        marks.check(name, splitter.delimiter == Some(b';'))?;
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

/// The first of these marks that stands between two cells. A header's words can hold any of them,
/// so the first line counts only if it is alone. None stands for spaces.
fn delimiter<'a>(lines: impl Iterator<Item = &'a str> + Clone) -> Option<u8> {
    let first_is_words =
        lines.clone().next().is_some_and(|line| line.contains(char::is_alphabetic));
    let skipped = usize::from(first_is_words && lines.clone().nth(1).is_some());
    let separates = |mark: u8, line: &str| {
        let line = if mark == b'\t' { line.trim() } else { line };
        line.contains(char::from(mark))
            && !(mark == b'\t'
                && (line.contains(",\t") || line.contains(' ') && !line.contains(['"', ','])))
    };
    [b';', b'\t', b',']
        .into_iter()
        .find(|&mark| lines.clone().skip(skipped).any(|line| separates(mark, line)))
}

struct Splitter {
    delimiter: Option<u8>,
    quoted: csv::ReaderBuilder,
}

impl Splitter {
    fn new(delimiter: Option<u8>) -> Self {
        let mut quoted = csv::ReaderBuilder::new();
        quoted.has_headers(false).delimiter(delimiter.unwrap_or(b' ')).buffer_capacity(256);
        Self { delimiter, quoted }
    }

    /// Without the empty ones at the end of the line.
    fn cells(&self, line: &str) -> Vec<String> {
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

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|it| it.eq_ignore_ascii_case(cell))
}

/// A number with a typing error is no title.
fn is_title(cell: &str) -> bool {
    let is_like_number = cell.starts_with(|c: char| c.is_ascii_digit() || "+-−.".contains(c));
    !is_like_number && !is_missing(cell) && cell.parse::<Scalar>().is_err()
}

/// Refuses `1,05` and `1,000` as two cells.
fn check_commas(cells: &[String]) -> Result<(), String> {
    let is_padded = |cell: &str| cell.len() > 1 && cell.starts_with('0') && is_digits(cell);
    let is_one_number = |pair: &&[String]| {
        is_digits(pair[0].trim_start_matches('-')) && !is_padded(&pair[0]) && is_padded(&pair[1])
    };
    cells.windows(2).find(is_one_number).map_or(Ok(()), |pair| {
        Err(format!(
            "`{}` may be one number or two; give the file a header, or write decimal points and no \
             separators of thousands",
            pair.join(",")
        ))
    })
}

impl Marks {
    fn read(&mut self, cell: &str, line: usize) -> Result<Scalar, String> {
        if is_missing(cell) {
            return Err("a value is missing; write `nan` or another number there".to_owned());
        }
        let plain = cell.replace('−', "-").replace(',', ".");
        let Ok(value) = plain.parse() else {
            let is_grouped =
                plain.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || "-.'".contains(c));
            let advice = if is_grouped {
                "; write one number in a cell, with no separators of thousands"
            } else {
                ""
            };
            return Err(format!(
                "`{:.40}` is not a number{advice}",
                cell.escape_debug().to_string()
            ));
        };
        if let Some((whole, fraction)) = cell.split_once(',') {
            let whole = whole.trim_start_matches(['-', '−']);
            let may_be_thousands = (1..=3).contains(&whole.len())
                && !whole.starts_with('0')
                && fraction.len() == 3
                && is_digits(fraction);
            self.has_sure_comma |= !may_be_thousands;
            self.comma.get_or_insert(line);
        } else if cell.contains('.') {
            self.point.get_or_insert(line);
        }
        Ok(value)
    }

    /// Semicolons separate cells where the comma is the decimal mark.
    fn check(&self, name: &str, has_semicolons: bool) -> Result<()> {
        let Some(comma) = self.comma else { return Ok(()) };
        if let Some(point) = self.point {
            return Err(invalid!(
                "{name}:{}: a number on line {comma} has a comma, and one on line {point} has a \
                 point; write one decimal mark, and no separators of thousands",
                comma.max(point)
            ));
        }
        require!(
            self.has_sure_comma || has_semicolons,
            "{name}:{comma}: the comma in a number may mark decimals or thousands; write decimal \
             points, and no separators of thousands"
        );
        Ok(())
    }
}
