//! The Python literals that `.npy` headers are written in.

/// Deeper than any real type, and far from the end of the stack.
const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq)]
pub(super) enum Literal<'a> {
    /// What is between the quotes, with its escapes left as they are.
    Text(&'a str),
    /// A number, `True` or `False`.
    Word(&'a str),
    /// A tuple or a list; or a dictionary, as its keys and values in turn. Its text follows.
    Items(Vec<Literal<'a>>, &'a str),
}

impl<'a> Literal<'a> {
    pub fn parse(mut text: &'a str) -> Option<Self> {
        let literal = Self::take(&mut text, MAX_DEPTH)?;
        text.trim().is_empty().then_some(literal)
    }

    /// Reads one literal, and moves `rest` past it.
    fn take(rest: &mut &'a str, depth: usize) -> Option<Self> {
        let text = rest.trim_start();
        let (literal, after) = match text.chars().next()? {
            quote @ ('\'' | '"') => {
                let mut is_escaped = false;
                let (inside, after) = text[1..].split_once(|c| {
                    let is_end = c == quote && !is_escaped;
                    is_escaped = c == '\\' && !is_escaped;
                    is_end
                })?;
                (Self::Text(inside), after)
            }
            '(' => Self::take_items(text, ')', depth)?,
            '[' => Self::take_items(text, ']', depth)?,
            '{' => Self::take_items(text, '}', depth)?,
            first if first.is_ascii_alphanumeric() => {
                let after = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
                (Self::Word(&text[..text.len() - after.len()]), after)
            }
            _ => return None,
        };
        *rest = after;
        Some(literal)
    }

    fn take_items(text: &'a str, close: char, depth: usize) -> Option<(Self, &'a str)> {
        let mut items = Vec::new();
        let mut rest = &text[1..];
        loop {
            if let Some(after) = rest.trim_start().strip_prefix(close) {
                return Some((Self::Items(items, &text[..text.len() - after.len()]), after));
            }
            items.push(Self::take(&mut rest, depth.checked_sub(1)?)?);
            rest = rest.trim_start();
            if !rest.starts_with(close) {
                rest = rest.strip_prefix([',', ':'])?;
            }
        }
    }

    pub fn items(&self) -> Option<&[Self]> {
        match self {
            Self::Items(items, _) => Some(items),
            _ => None,
        }
    }

    /// The value that a dictionary has for `key`.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let (pairs, _) = self.items()?.as_chunks();
        pairs.iter().find(|[found, _]| *found == Literal::Text(key)).map(|[_, value]| value)
    }

    /// A tuple of whole numbers. Python 2 wrote them as `3L`.
    pub fn shape(&self) -> Option<Vec<usize>> {
        let length = |item: &Self| match item {
            Self::Word(word) => word.trim_end_matches('L').parse().ok(),
            _ => None,
        };
        self.items()?.iter().map(length).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_gives_its_values() {
        let header = Literal::parse(r#"{'a': 'it\'s)', "shape": (2L, 3), }  "#).unwrap();
        assert_eq!(header.get("a"), Some(&Literal::Text(r"it\'s)")));
        assert_eq!(header.get("shape").unwrap().shape().unwrap(), [2, 3]);
    }

    #[test]
    fn broken_and_endlessly_nested_literals_are_refused() {
        let nested = format!("{}{}", "[".repeat(1 << 20), "]".repeat(1 << 20));
        for text in ["", "(1 2)", "(1,", "(-1,)", "'a", "() x", &nested] {
            assert_eq!(Literal::parse(text), None);
        }
    }
}
