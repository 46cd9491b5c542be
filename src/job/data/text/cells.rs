//! What a cell holds: a title, or a number with either decimal mark.

use vkrun::{Result, Scalar};

use crate::job::error::{invalid, require};

/// What spreadsheets, R and databases write where a value is missing.
const MISSING: [&str; 5] = ["", "na", "n/a", "null", "none"];

/// What the cells so far say of the decimal mark.
#[derive(Default)]
pub(super) struct Marks {
    /// The first line with a point, and the first with a comma.
    point: Option<usize>,
    comma: Option<usize>,
    /// Whether a comma has been seen that cannot separate thousands.
    has_sure_comma: bool,
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|it| it.eq_ignore_ascii_case(cell)) || starts_with_error_value(cell)
}

/// A spreadsheet's `#DIV/0!`, `#NAME?` or `#N/A`.
pub(super) fn starts_with_error_value(text: &str) -> bool {
    let word = text.split(['!', '?']).next().filter(|word| word.len() < text.len());
    let is_code =
        |code: &str| !code.is_empty() && code.chars().all(|c| c.is_uppercase() || "/0".contains(c));
    text.starts_with("#N/A") || word.and_then(|it| it.strip_prefix('#')).is_some_and(is_code)
}

/// A number with a typing error is no title.
pub(super) fn is_title(cell: &str) -> bool {
    let is_like_number = cell.starts_with(|c: char| c.is_numeric() || "+-−.".contains(c));
    !is_like_number && !is_missing(cell) && cell.parse::<Scalar>().is_err()
}

/// Refuses `1,05` and `1,000` as two cells.
pub(super) fn check_commas(cells: &[&str]) -> Result<(), String> {
    let is_padded = |cell: &str| cell.len() > 1 && cell.starts_with('0') && is_digits(cell);
    let is_one_number = |pair: &&[&str]| {
        is_digits(pair[0].trim_start_matches('-')) && !is_padded(pair[0]) && is_padded(pair[1])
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
    pub(super) fn read(&mut self, cell: &str, line: usize) -> Result<Scalar, String> {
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
    pub(super) fn check(&self, name: &str, has_semicolons: bool) -> Result<()> {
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
