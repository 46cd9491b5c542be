//! Rows of text, in each format. Whatever a cell holds stays text.

use comfy_table::{CellAlignment, presets};

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub title: String,
    pub is_numeric: bool,
    pub cells: Vec<String>,
}

impl Table {
    pub fn text<R>(self, title: &str, rows: &[R], cell: impl Fn(&R) -> Option<String>) -> Self {
        self.column(title, false, rows.iter().map(cell))
    }

    /// The cells must be the tool's own numbers: CSV lets them start with a sign.
    pub fn number<R>(self, title: &str, rows: &[R], cell: impl Fn(&R) -> Option<String>) -> Self {
        self.column(title, true, rows.iter().map(cell))
    }

    fn column(
        mut self,
        title: &str,
        is_numeric: bool,
        cells: impl Iterator<Item = Option<String>>,
    ) -> Self {
        let cells = cells.map(Option::unwrap_or_default).collect();
        self.columns.push(Column { title: title.to_owned(), is_numeric, cells });
        self
    }

    pub fn without_empty_columns(mut self) -> Self {
        self.columns.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
        self
    }

    pub fn rows(&self) -> impl Iterator<Item = impl Iterator<Item = (&Column, &str)>> {
        let count = self.columns.first().map_or(0, |column| column.cells.len());
        (0..count).map(|row| self.columns.iter().map(move |c| (c, c.cells[row].as_str())))
    }

    pub fn to_terminal(&self) -> String {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        table.set_header(self.columns.iter().map(|column| one_line(&column.title)));
        table.add_rows(self.rows().map(|row| row.map(|(_, cell)| one_line(cell))));
        for (shown, column) in table.column_iter_mut().zip(&self.columns) {
            shown.set_padding((2, 0));
            if column.is_numeric {
                shown.set_cell_alignment(CellAlignment::Right);
            }
        }
        table.trim_fmt()
    }

    pub fn to_markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let rule = |column: &Column| if column.is_numeric { "---:" } else { "---" }.to_owned();
        let header = line(self.columns.iter().map(|column| markdown(&column.title)).collect());
        let body = self.rows().map(|row| line(row.map(|(_, cell)| markdown(cell)).collect()));
        let lines = [header, line(self.columns.iter().map(rule).collect())].into_iter().chain(body);
        lines.collect::<Vec<_>>().join("\n")
    }

    pub fn to_csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let header = self.columns.iter().map(|column| spreadsheet_text(&column.title)).collect();
        let cell = |(column, cell): (&Column, &str)| {
            if column.is_numeric { cell.to_owned() } else { spreadsheet_text(cell) }
        };
        for record in
            [header].into_iter().chain(self.rows().map(|row| Vec::from_iter(row.map(cell))))
        {
            writer.write_record(record).expect("rows are of one length, and memory takes them");
        }
        let bytes = writer.into_inner().expect("memory takes every write");
        String::from_utf8_lossy(&bytes).trim_end_matches('\n').to_owned()
    }
}

/// Without line breaks or a terminal's escape codes.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub fn markdown(text: &str) -> String {
    let escape = |c: char| r"\`*_[]<>|&~$!#".contains(c).then_some('\\').into_iter().chain([c]);
    one_line(text).chars().flat_map(escape).collect()
}

/// A spreadsheet runs a cell that starts as a formula does, unless a quote comes first.
pub fn spreadsheet_text(text: &str) -> String {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    let is_number = text.parse().is_ok_and(f64::is_finite);
    if is_formula && !is_number { format!("'{text}") } else { text.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Table {
        let rows = ["=1+1", "-3", "a,\"b\"\n|<i>\u{1b}"];
        Table::default().text("name", &rows, |name| Some((*name).to_owned())).number(
            "n",
            &rows,
            |name| Some(name.len().to_string()),
        )
    }

    #[test]
    fn names_stay_text_in_csv() {
        assert_eq!(table().to_csv(), "name,n\n'=1+1,4\n-3,2\n\"a,\"\"b\"\"\n|<i>\u{1b}\",11");
    }

    #[test]
    fn names_stay_in_their_cell_in_markdown_and_the_terminal() {
        assert_eq!(table().to_markdown().lines().last(), Some(r#"| a,"b" \|\<i\>  | 11 |"#));
        assert_eq!(table().to_terminal().lines().last(), Some(r#"  a,"b" |<i>   11"#));
    }
}
