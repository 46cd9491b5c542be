//! Matches the rows of two sets of results, by their names and parameters.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;
use vkrun::{Result, Scalar};

use crate::job::{
    error::require,
    report::results::{Row, param_text},
};

type RowKey<'a> = (&'a str, BTreeMap<&'a str, String>);

fn key(row: &Row, spell: fn(&Value) -> String) -> RowKey<'_> {
    (&row.name, row.params.iter().map(|(name, value)| (name.as_str(), spell(value))).collect())
}

/// One spelling for each number: `1`, `1.0`, `1e0` and `0x1` are the same.
fn normal_spelling(value: &Value) -> String {
    let text = param_text(value);
    match text.parse() {
        Ok(Scalar::Float(value)) if value as i128 as f64 == value => (value as i128).to_string(),
        Ok(Scalar::Float(value)) if !value.is_finite() => text,
        Ok(value) => value.to_string(),
        Err(_) => text,
    }
}

/// For each row of `a`, the index of its row in `b`. Rows that are spelled alike match first, since
/// one sweep may have both `1` and `1.0`, which differ to a compiler.
pub(super) fn match_rows(a: &[Row], b: &[Row]) -> Result<Vec<Option<usize>>> {
    for rows in [a, b] {
        let mut seen = HashSet::new();
        for row in rows {
            require!(seen.insert(key(row, param_text)), "a file has two rows `{}`", row.label());
        }
    }
    let mut matches = vec![None; a.len()];
    for spell in [param_text, normal_spelling] {
        let taken: HashSet<usize> = matches.iter().flatten().copied().collect();
        let free = (0..b.len()).rev().filter(|index| !taken.contains(index));
        let mut free: HashMap<_, _> = free.map(|index| (key(&b[index], spell), index)).collect();
        for (row, found) in a.iter().zip(&mut matches).filter(|(_, found)| found.is_none()) {
            *found = free.remove(&key(row, spell));
        }
    }
    Ok(matches)
}
