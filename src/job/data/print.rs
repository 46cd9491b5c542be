//! An array as text for a reader, in its shape.

use std::fmt;

use super::{Array, as_f64, record::RecordValue};
use crate::job::json::shortest;

/// On a terminal, an array with more values or records than this is summarised.
const MOST_IN_FULL: usize = 1000;
/// A summary has so many at each end of an axis.
const EDGE: usize = 3;

/// `x = [[1, 2], [3, 4]]`. On a terminal each row has a line, and a large array is summarised.
pub struct Printed<'a> {
    pub name: &'a str,
    pub array: &'a Array,
    pub is_for_terminal: bool,
}

impl Printed<'_> {
    fn is_summary(&self) -> bool {
        self.is_for_terminal && self.array.element_shape().iter().product::<usize>() > MOST_IN_FULL
    }

    /// Writes the part of `shape` that starts at element `first`.
    fn write(&self, f: &mut fmt::Formatter<'_>, shape: &[usize], first: usize) -> fmt::Result {
        let array = self.array;
        let Some((&length, inner)) = shape.split_first() else {
            return match array.record() {
                Some(it) => write!(f, "{}", RecordValue(it, &array.bytes()[first * it.size()..])),
                None => write!(f, "{}", array.place(first).shown(array.bytes())),
            };
        };
        let has_lines = self.is_for_terminal && (!inner.is_empty() || array.record().is_some());
        let indent =
            self.name.chars().count() + " = ".len() + array.element_shape().len() - inner.len();
        let separator = if has_lines { format!(",\n{:indent$}", "") } else { ", ".to_owned() };
        let is_cut = self.is_summary() && length > 2 * EDGE;
        let (head, tail) = if is_cut { (EDGE, length - EDGE) } else { (length, length) };
        f.write_str("[")?;
        for index in (0..head).chain(tail..length) {
            if index == tail {
                write!(f, "{separator}…")?;
            }
            f.write_str(if index == 0 { "" } else { &separator })?;
            self.write(f, inner, first + index * inner.iter().product::<usize>())?;
        }
        f.write_str("]")
    }

    fn write_statistics(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let array = self.array;
        let shape = Vec::from_iter(array.element_shape().iter().map(usize::to_string)).join(" × ");
        if array.record().is_some() {
            return write!(f, "\n  {shape} structs");
        }
        write!(f, "\n  {shape} {}", array.ty())?;
        let (mut ends, mut sum, mut finite) = (None, 0.0, 0);
        for value in
            (0..array.len()).map(|index| array.get(index)).filter(|&it| as_f64(it).is_finite())
        {
            let [least, most] = ends.get_or_insert([value; 2]);
            *least = if as_f64(value) < as_f64(*least) { value } else { *least };
            *most = if as_f64(value) > as_f64(*most) { value } else { *most };
            (sum, finite) = (sum + as_f64(value), finite + 1);
        }
        if let Some([least, most]) = ends.map(|it| it.map(|end| shortest(end, array.ty()))) {
            write!(f, " from {least} to {most}, mean {:?}", (sum / finite as f64) as f32)?;
        }
        match array.len() - finite {
            0 => Ok(()),
            others => write!(f, "; {others} NaN or infinite"),
        }
    }
}

impl fmt::Display for Printed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = ", self.name)?;
        if self.array.is_empty() {
            return f.write_str("[]");
        }
        self.write(f, self.array.element_shape(), 0)?;
        if self.is_summary() { self.write_statistics(f) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::data::source::tests::load;

    fn printed(source: &str, is_for_terminal: bool) -> String {
        Printed { name: "x", array: &load(source), is_for_terminal }.to_string()
    }

    #[test]
    fn rows_get_lines_of_their_own_on_a_terminal() {
        assert_eq!(printed("iota:u8:2x1x2", false), "x = [[[0, 1]], [[2, 3]]]");
        assert_eq!(printed("iota:u8:2x2", true), "x = [[0, 1],\n     [2, 3]]");
    }

    #[test]
    fn only_a_terminal_gets_a_summary() {
        let summary = "x = [0, 1, 2, …, 1998, 1999, 2000]\n  2001 i32 from 0 to 2000, mean 1000.0";
        assert_eq!(printed("iota:i32:2001", true), summary);
        assert_eq!(printed("iota:i32:2001", false).split(',').count(), 2001);
        assert!(printed("fill:f32:40x40:nan", true).ends_with("40 × 40 f32; 1600 NaN or infinite"));
    }
}
