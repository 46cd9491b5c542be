//! The values of one variant's variables, and text with `{EXPRESSION}` in it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt,
};

use serde_json::{Map, Value};
use vkrun::Result;

use super::expression::{Expression, Number};
use crate::job::error::{At, invalid, require, suggest};

/// The longest text after its expressions are filled in, unless it was longer before.
const MAX_TEXT: usize = 1 << 16;

/// Each variable's value, spelled as it was given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variables(Vec<(String, String)>);

impl Variables {
    pub fn with(&self, name: &str, value: String) -> Self {
        Self(self.0.iter().cloned().chain([(name.to_owned(), value)]).collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(known, _)| known == name)
    }

    pub fn pairs(&self) -> &[(String, String)] {
        &self.0
    }

    /// Adds the definitions of the variables that it lacks, each a name and a text. A text may use
    /// other variables, in any order. One that uses a variable with no value is left out.
    pub fn with_defaults(&self, definitions: &[(&str, &str)]) -> Result<Self> {
        let mut all = self.clone();
        let mut known: HashSet<&str> = self.0.iter().map(|(name, _)| &**name).collect();
        // How many values each definition still lacks, and which definitions wait for each name.
        let (mut missing, mut waiting) = (Vec::new(), HashMap::<String, Vec<usize>>::new());
        for (index, (_, text)) in definitions.iter().enumerate() {
            let mut needs = used_in(text)?;
            needs.retain(|name| !known.contains(&**name));
            missing.push(needs.len());
            needs.into_iter().for_each(|name| waiting.entry(name).or_default().push(index));
        }
        let mut ready = BTreeSet::from_iter((0..missing.len()).filter(|&it| missing[it] == 0));
        while let Some((name, text)) = ready.pop_first().map(|index| definitions[index]) {
            if !known.insert(name) {
                continue;
            }
            let value = all.fill(text).at(format_args!("variable `{name}`"))?;
            all.0.push((name.to_owned(), value));
            for index in waiting.remove(name).unwrap_or_default() {
                missing[index] -= 1;
                ready.extend((missing[index] == 0).then_some(index));
            }
        }
        Ok(all)
    }

    /// `text` with each `{EXPRESSION}` replaced by its value.
    pub fn fill(&self, text: &str) -> Result<String> {
        let mut filled = String::new();
        for part in parts(text)? {
            match part {
                Part::Text(text) => filled += text,
                Part::Expression(expression) => match expression.as_variable() {
                    Some(name) => filled += self.get(name)?,
                    None => filled += &self.evaluate(&expression)?.to_string(),
                },
            }
            let fits = filled.len() <= MAX_TEXT.max(text.len());
            require!(fits, "with its variables filled in, this is above the limit of 64 KiB");
        }
        Ok(filled)
    }

    pub fn evaluate(&self, expression: &Expression) -> Result<Number> {
        expression.evaluate(|name| {
            let value = self.get(name)?;
            Number::parse(value).ok_or_else(|| invalid!("`{name}` is `{value}`, not a number"))
        })
    }

    /// As a result's `params`: numbers where that loses nothing, and otherwise strings.
    pub fn to_json(&self) -> Map<String, Value> {
        let json = |text: &String| match text.parse::<serde_json::Number>() {
            Ok(number) if number.to_string() == *text => number.into(),
            _ => text.as_str().into(),
        };
        self.0.iter().map(|(name, value)| (name.clone(), json(value))).collect()
    }

    fn get(&self, name: &str) -> Result<&str> {
        let found = self.0.iter().find(|(known, _)| known == name);
        let names = self.0.iter().map(|(name, _)| name);
        found.map(|(_, value)| value.as_str()).ok_or_else(|| unknown_variable(name, names))
    }
}

impl FromIterator<(String, String)> for Variables {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(pairs: T) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl fmt::Display for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        f.write_str(&pairs.join(" "))
    }
}

pub fn unknown_variable<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> vkrun::Error {
    invalid!("no --sweep defines `{name}`, and no --set; {}", suggest(name, "variables", known))
}

/// The text that fills in to `text`.
pub fn escape(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

/// The variables that `text` uses.
pub fn used_in(text: &str) -> Result<Vec<String>> {
    let names = |part| match part {
        Part::Text(_) => Vec::new(),
        Part::Expression(e) => e.variables().map(str::to_owned).collect(),
    };
    Ok(parts(text)?.into_iter().flat_map(names).collect())
}

enum Part<'a> {
    Text(&'a str),
    Expression(Expression),
}

fn with_advice(error: vkrun::Error) -> vkrun::Error {
    invalid!("{error}; braces hold an expression unless they are written twice")
}

fn parts(text: &str) -> Result<Vec<Part<'_>>> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while let Some(at) = rest.find(['{', '}']) {
        let (brace, after) = rest[at..].split_at(1);
        parts.push(Part::Text(&rest[..at]));
        rest = if let Some(after) = after.strip_prefix(brace) {
            parts.push(Part::Text(brace));
            after
        } else if let ("{", Some((inside, after))) = (brace, after.split_once('}')) {
            parts.push(Part::Expression(Expression::parse(inside).map_err(with_advice)?));
            after
        } else {
            return Err(invalid!("`{text}` has a lone `{brace}`; write it twice to mean a brace"));
        };
    }
    parts.push(Part::Text(rest));
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables() -> Variables {
        let pairs = [("N", "1000"), ("T", "float"), ("A", "1.50")];
        Variables(pairs.map(|(name, value)| (name.into(), value.into())).into())
    }

    #[test]
    fn expressions_are_filled_in_and_plain_values_keep_their_spelling() {
        let filled = variables().fill("{T}:{ceil_div(N, 64)},{A} {A * 2} {{N}}");
        assert_eq!(filled.unwrap(), "float:16,1.50 3.0 {N}");
        assert_eq!(used_in("{{A}} {N * T}").unwrap(), ["N", "T"]);
        let json = Value::from(variables().to_json()).to_string();
        assert_eq!(json, r#"{"N":1000,"T":"float","A":"1.50"}"#);
    }

    #[test]
    fn mistakes_are_named() {
        let error = |text| variables().fill(text).unwrap_err().to_string();
        assert_eq!(error("{n}"), "no --sweep defines `n`, and no --set; did you mean `N`?");
        assert_eq!(error("{T + 1}"), "in `T + 1`: `T` is `float`, not a number");
        assert!(error("{N").contains("a lone `{`") && error("N}").contains("a lone `}`"));
    }
}
