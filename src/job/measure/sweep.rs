//! `--sweep NAME=VALUES`: every combination of the variables' values.

use std::collections::HashSet;

use vkrun::Result;

use crate::job::{
    error::{At, invalid, require},
    expression::is_name,
    fill::ROUND,
    variables::{Variables, unknown_variable, used_in},
};

const MAX_VARIABLES: usize = 32;
const MAX_VARIANTS: usize = 4096;
const MAX_VALUE_LENGTH: usize = 1024;

/// The variants of `sweeps`, with the last variable changing fastest. With no sweep there is one.
///
/// `used` names the variables that other arguments use. Each must be swept or among the
/// `definitions`, and each that is swept must be used, there or in a later sweep.
pub fn variants(
    sweeps: &[String],
    mut used: Vec<String>,
    definitions: &[(&str, &str)],
) -> Result<Vec<Variables>> {
    require!(
        sweeps.len() <= MAX_VARIABLES,
        "the sweep is above the limit of {MAX_VARIABLES} variables"
    );
    // A default must not stand in for a variable that a later sweep sets.
    let is_swept = |name: &str| sweeps.iter().any(|it| it.split('=').next() == Some(name));
    let definitions = &Vec::from_iter(definitions.iter().copied().filter(|it| !is_swept(it.0)));
    let mut names: Vec<String> = Vec::new();
    let mut variants = vec![Variables::default()];
    for sweep in sweeps {
        let (name, values) = (sweep.split_once('=').filter(|(name, _)| is_name(name)))
            .ok_or_else(|| invalid!("--sweep takes NAME=VALUES, as in WG=64,128; not `{sweep}`"))?;
        require!(!names.iter().any(|known| known == name), "--sweep defines `{name}` twice");
        variants =
            extend(&variants, name, values, definitions).at(format_args!("--sweep {name}"))?;
        used.extend(used_in(values)?);
        names.push(name.to_owned());
    }
    let known = Vec::from_iter(definitions.iter().map(|it| it.0.to_owned()).chain(names.clone()));
    if let Some(unknown) = used.iter().find(|name| !known.contains(name) && *name != ROUND) {
        return Err(unknown_variable(unknown, known.iter()));
    }
    if let Some(idle) = names.iter().find(|name| !used.contains(name)) {
        return Err(invalid!(
            "nothing uses the sweep variable `{idle}`; write {{{idle}}} in an argument, as in \
             -D {idle}={{{idle}}}"
        ));
    }
    Ok(variants)
}

fn extend(
    variants: &[Variables],
    name: &str,
    list: &str,
    definitions: &[(&str, &str)],
) -> Result<Vec<Variables>> {
    let mut extended = Vec::new();
    for variant in variants {
        let mut seen = HashSet::new();
        for item in variant.with_defaults(definitions)?.fill(list)?.split(',').map(str::trim) {
            require!(!item.is_empty(), "a value is empty");
            require!(
                item.len() <= MAX_VALUE_LENGTH,
                "a value is above the limit of {MAX_VALUE_LENGTH} bytes"
            );
            let values = match Range::parse(item)? {
                Some(range) => range.values().map(|value| value.to_string()).collect(),
                None => vec![item.to_owned()],
            };
            let new = values.into_iter().filter(|value| seen.insert(value.clone()));
            extended.extend(new.map(|value| variant.with(name, value)));
            require!(
                extended.len() <= MAX_VARIANTS,
                "the sweep is above the limit of {MAX_VARIANTS} variants; split it"
            );
        }
    }
    Ok(extended)
}

/// `FIRST..LAST`, `FIRST..LAST+STEP` or `FIRST..LAST*FACTOR`.
struct Range {
    first: i128,
    last: i128,
    step: i128,
    factor: i128,
}

impl Range {
    /// `None` for what does not begin as a range, such as the path `../a.npy`.
    fn parse(item: &str) -> Result<Option<Self>> {
        let Some((Ok(first), rest)) = item.split_once("..").map(|(a, b)| (a.parse(), b)) else {
            return Ok(None);
        };
        let (last, step, factor) = match (rest.split_once('+'), rest.split_once('*')) {
            (Some((last, step)), _) => (last, step, "1"),
            (_, Some((last, factor))) => (last, "0", factor),
            _ => (rest, "1", "1"),
        };
        let [Ok(last), Ok(step), Ok(factor)] = [last, step, factor].map(str::parse) else {
            return Err(invalid!("`{item}` is not a range such as 1..8, 0..90+10 or 32..1024*2"));
        };
        let rises = first <= last && (step > 0 || (factor > 1 && first > 0));
        require!(rises, "the range `{item}` does not rise from its first value to its last");
        Ok(Some(Self { first, last, step, factor }))
    }

    /// Cut off just above the limit of a sweep.
    fn values(self) -> impl Iterator<Item = i128> {
        let next = move |value: &i128| value.checked_mul(self.factor)?.checked_add(self.step);
        let values = std::iter::successors(Some(self.first), next);
        values.take_while(move |value| *value <= self.last).take(MAX_VARIANTS + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn swept(sweeps: &[&str], used: &[&str]) -> String {
        let owned = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect::<Vec<_>>();
        match variants(&owned(sweeps), owned(used), &[]) {
            Ok(all) => all.iter().map(Variables::to_string).collect::<Vec<_>>().join(";"),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn every_combination_comes_once() {
        assert_eq!(
            swept(&["A=1,2,1", "B=x, ../y"], &["A", "B"]),
            "A=1 B=x;A=1 B=../y;A=2 B=x;A=2 B=../y"
        );
        assert_eq!(
            swept(&["A=1..2,10..25+10,32..128*2"], &["A"]),
            "A=1;A=2;A=10;A=20;A=32;A=64;A=128"
        );
        assert_eq!(swept(&["A=2,3", "B={min(A, 2)}..{A}"], &["B"]), "A=2 B=2;A=3 B=2;A=3 B=3");
    }

    #[test]
    fn mistakes_are_named() {
        let cases: [(&[&str], &str); 9] = [
            (&["A=1", "B=2"], "nothing uses the sweep variable `B`"),
            (&[], "no --sweep defines `A`"),
            (&["A={B}", "B=1"], "no --sweep defines `B`"),
            (&["A=1", "A=2"], "defines `A` twice"),
            (&["A"], "takes NAME=VALUES"),
            (&["A=1,,2"], "a value is empty"),
            (&["A=1..x"], "is not a range"),
            (&["A=8..1"], "does not rise"),
            (&["A=0..8*2"], "does not rise"),
        ];
        for (sweeps, expected) in cases {
            assert!(swept(sweeps, &["A"]).contains(expected), "{}", swept(sweeps, &["A"]));
        }
    }

    #[test]
    fn a_huge_sweep_is_refused_before_it_is_built() {
        assert_eq!(swept(&["A=1..64", "B=1..64"], &["A", "B"]).split(';').count(), MAX_VARIANTS);
        for huge in [&["A=1..64", "B=1..65"][..], &["A=0..99999999999999999999999"]] {
            assert!(swept(huge, &["A"]).contains("above the limit of 4096 variants"));
        }
        assert!(swept(&["A=1"; 33], &[]).contains("above the limit of 32 variables"));
        let (long, copies) = (format!("A={}", "x".repeat(1000)), format!("B={}", "{A}".repeat(99)));
        assert!(swept(&[&long, "B={A}{A}"], &["B"]).contains("above the limit of 1024 bytes"));
        assert!(swept(&[&long, &copies], &["B"]).contains("above the limit of 64 KiB"));
    }
}
