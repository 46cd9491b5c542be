//! Numbers in CSV and plain text. Their type is that of the binding that they are for.

mod cells;
mod dialect;
mod table;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use vkrun::{Result, ScalarType};

use self::table::Table;
use super::{Array, Element, Record, array::converted_bits};
use crate::job::{
    error::{At, invalid, require, suggest},
    files,
    report::table::spreadsheet_text,
};

/// A value takes up to 24 times the memory of its text while the file is read.
const MAX_FILE_MIB: u64 = 128;
/// A column may be chosen again, to fill a vector, and each time takes its memory again.
const MAX_EXTRA_COLUMNS: usize = 16;

/// `columns` has the titles of the only columns to read, with commas between them.
pub(super) fn read(path: &Path, columns: Option<&str>, element: &Element) -> Result<Array> {
    let name = path.display();
    let bytes = files::read_at_most(path, MAX_FILE_MIB << 20)?.ok_or_else(|| {
        invalid!("`{name}` is above the limit of {MAX_FILE_MIB} MiB for text; save it as FILE.npy")
    })?;
    parse(&encoding_rs::UTF_8.decode(&bytes).0, &name.to_string(), columns, element)
}

fn parse(text: &str, name: &str, columns: Option<&str>, element: &Element) -> Result<Array> {
    // If the header names all of a struct's numbers, any other columns are passed over.
    let names = element.record().map(|record| column_names(record));
    let table = Table::parse(text, name, |header| match columns {
        Some(titles) => chosen_columns(header, titles).map(Some).at(format_args!("`{name}`")),
        None => Ok(names.as_ref().and_then(|it| named_columns(header, it).into_iter().collect())),
    })?;
    match *element {
        Element::Unknown => Err(invalid!(
            "nothing here says what type the numbers in `{name}` have; name it, as in f32:{name}"
        )),
        Element::Numbers(ty, count) => numbers(&table, ty, count),
        Element::Struct(ref record) => records(&table, record),
        // Bare numbers fill the whole block, and structs only its array.
        Element::AfterHeader { ref header, ref element } => match **element {
            Element::Struct(ref record) => records(&table, record),
            Element::Numbers(ty, _) if header.fields().iter().all(|it| it.first.ty == ty) => {
                numbers(&table, ty, 1)
            }
            _ => Err(invalid!(
                "the binding has numbers of several types; name one, as in f32:{name}"
            )),
        },
    }
}

/// Of columns with the same title, the first counts.
fn columns_by_title(header: &[String]) -> HashMap<&str, usize> {
    header.iter().enumerate().rev().map(|(column, title)| (&**title, column)).collect()
}

fn chosen_columns(header: &[String], titles: &str) -> Result<Vec<usize>> {
    require!(
        titles.split(',').count() <= header.len() + MAX_EXTRA_COLUMNS,
        "the choice is above the limit of {MAX_EXTRA_COLUMNS} more columns than the header has"
    );
    let columns = columns_by_title(header);
    let find = |title: &str| {
        columns.get(title.trim()).copied().ok_or_else(|| {
            let advice = suggest(title, "titles", header.iter().filter(|it| !it.is_empty()));
            invalid!("no column has the title `{title}`; {advice}")
        })
    };
    // A title may have a comma in it.
    find(titles).map(|only| vec![only]).or_else(|_| titles.split(',').map(find).collect())
}

/// One row or one column is flat, unless the row is one element of the binding.
fn numbers(table: &Table, ty: ScalarType, per_element: usize) -> Result<Array> {
    if let Some(line) = table.may_be_decimals.filter(|_| ty.is_float() && per_element != 2) {
        log::warn!(
            "{}:{line}: this is read as two columns of whole numbers; if the comma is a decimal \
             comma, give the column a header",
            table.name
        );
    }
    let total = table.values.len();
    let shape = match table.columns {
        Some(columns @ 2..) if columns < total || columns == per_element => {
            vec![total / columns, columns]
        }
        _ if per_element > 1 && total > per_element && total.is_multiple_of(per_element) => {
            vec![total / per_element, per_element]
        }
        _ => vec![total],
    };
    Array::from_bits(ty, shape, |index| bits(table, index, ty))
}

fn bits(table: &Table, index: usize, ty: ScalarType) -> Result<u64> {
    let bits = converted_bits(table.values[index], ty);
    if bits.is_ok() { bits } else { bits.at(table.place_of(index)) }
}

fn records(table: &Table, record: &Arc<Record>) -> Result<Array> {
    let (names, total) = (column_names(record), table.values.len());
    let count = names.len();
    let is_flat = table.columns.is_none_or(|columns| columns == 1 || columns == total);
    require!(
        table.columns == Some(count) || is_flat && total.is_multiple_of(count),
        "{}: a struct has {count} numbers ({}), but there are {} here",
        table.place_of(0),
        names.join(", "),
        table.columns.filter(|&it| it > 1).unwrap_or(total)
    );
    let header = if table.header.len() == count { &table.header[..] } else { &[] };
    let columns = match_columns(header, &names);
    let mut array = Array::of_records(record, &[total / count])?;
    for index in 0..total {
        let place = record.place(index);
        let bits = bits(table, index - index % count + columns[index % count], place.ty)?;
        array.bytes_mut()[place.offset..][..place.size]
            .copy_from_slice(&bits.to_le_bytes()[..place.size]);
    }
    Ok(array)
}

/// `mass`, `position[0]` and so on.
fn column_names(record: &Record) -> Vec<String> {
    let name = |index| match record.field_of(index) {
        (field, _) if field.count == 1 => field.name.clone(),
        (field, part) => format!("{}[{part}]", field.name),
    };
    (0..record.value_count()).map(name).collect()
}

/// For each of a struct's numbers, the column that has its name. `velocity[1]` may also be spelled
/// `Velocity_1`, `velocity.y`, `vy` or, in the first vector that lacks a better title, `y`.
fn named_columns(header: &[String], names: &[String]) -> Vec<Option<usize>> {
    let plain = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    // MATLAB and R count from 1.
    let plain_titles: HashSet<String> = header.iter().map(|title| plain(title)).collect();
    let spellings = |name: &String| {
        let part = name.strip_suffix(']').and_then(|it| it.rsplit_once('['));
        let Some((stem, Ok(index))) =
            part.map(|(stem, index)| (plain(stem), index.parse::<usize>()))
        else {
            return vec![plain(name)];
        };
        let number = index + usize::from(!plain_titles.contains(&format!("{stem}0")));
        let initial = String::from_iter(stem.chars().take(1));
        let by_axis = ["x", "y", "z", "w"]
            .get(index)
            .map(|axis| [&stem, &initial, ""].map(|it| format!("{it}{axis}")));
        [format!("{stem}{number}")].into_iter().chain(by_axis.into_iter().flatten()).collect()
    };
    let exact = columns_by_title(header);
    let mut columns = Vec::from_iter(names.iter().map(|name| exact.get(&**name).copied()));
    let taken: HashSet<usize> = columns.iter().flatten().copied().collect();
    let titles = header.iter().enumerate().filter(|(column, _)| !taken.contains(column));
    let mut free: HashMap<String, usize> =
        titles.rev().map(|(column, it)| (plain(it), column)).collect();
    let spellings = Vec::from_iter(names.iter().map(spellings));
    for rank in 0..4 {
        for (column, spellings) in columns.iter_mut().zip(&spellings).filter(|(it, _)| it.is_none())
        {
            *column = spellings.get(rank).and_then(|it| free.remove(it));
        }
    }
    columns
}

/// The numbers that the header does not name take the remaining columns in order.
fn match_columns(header: &[String], names: &[String]) -> Vec<usize> {
    let named = named_columns(header, names);
    let taken: HashSet<usize> = named.iter().flatten().copied().collect();
    let mut others = (0..names.len()).filter(|column| !taken.contains(column));
    named.into_iter().filter_map(|column| column.or_else(|| others.next())).collect()
}

/// A line has a record, a row of the last axis, or else one number. Only records get a header.
pub(super) fn write(array: &Array, delimiter: u8, out: &mut impl Write) -> io::Result<()> {
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(out);
    let (columns, total) = match (array.record(), array.shape()) {
        (Some(record), _) => {
            writer.write_record(column_names(record).iter().map(|name| spreadsheet_text(name)))?;
            (record.value_count(), array.len() / record.size() * record.value_count())
        }
        (None, [_, .., columns]) => (*columns, array.len()),
        (None, _) => (1, array.len()),
    };
    for first in (0..total).step_by(columns.max(1)) {
        let cell = |index| array.place(index).shown(array.bytes()).to_string();
        writer.write_record((first..first + columns).map(cell))?;
    }
    writer.flush()
}
