//! Arithmetic over sweep variables, as in `ceil_div(N, 4 * WG)`.
//!
//! Integers stay exact, and overflow is an error. `/` gives an integer only where it divides
//! exactly, so that a size is never cut short in silence.

use std::fmt;

const MAX_LENGTH: usize = 4096;
const MAX_DEPTH: usize = 64;

const FUNCTIONS: [&str; 8] =
    ["ceil_div", "round_up", "min", "max", "floor", "ceil", "log2", "sqrt"];

/// Each binary operator with how tightly it binds. One that begins another comes after it.
const OPERATORS: [(&str, u8); 9] =
    [("<<", 1), (">>", 1), ("+", 2), ("-", 2), ("**", 5), ("*", 3), ("//", 3), ("/", 3), ("%", 3)];
const NEGATION: u8 = 4;

/// The value of an expression. A float is always finite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
}
use Number::{Float, Int};
use vkrun::Result;

use crate::job::error::{At, invalid, require, suggest};

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16).ok().map(Int),
            None => text.parse().map(Int).ok().or_else(|| finite(text.parse().ok()?)),
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Int(value) => value as f64,
            Float(value) => value,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Int(value) => value.fmt(f),
            Float(value) => write!(f, "{value:?}"),
        }
    }
}

fn finite(value: f64) -> Option<Number> {
    value.is_finite().then_some(Float(value))
}

/// A parsed expression, in postfix order, so that nothing but the parser recurses.
#[derive(Clone, Debug)]
pub struct Expression {
    text: String,
    steps: Vec<PostfixItem>,
}

#[derive(Clone, Debug)]
enum PostfixItem {
    Literal(Number),
    Variable(String),
    /// An operator or a function, and its count of operands.
    Apply(&'static str, usize),
}

impl Expression {
    pub fn parse(text: &str) -> Result<Self> {
        require!(
            text.len() <= MAX_LENGTH,
            "an expression is above the limit of {MAX_LENGTH} bytes"
        );
        let mut parser = Parser { rest: text, steps: Vec::new() };
        (parser.expression(0, 0))
            .and_then(|()| if parser.at_end() { Ok(()) } else { parser.expected("an operator") })
            .at(format_args!("in `{text}`"))?;
        Ok(Self { text: text.to_owned(), steps: parser.steps })
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| match step {
            PostfixItem::Variable(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// The variable's name, if the expression is nothing else.
    pub fn as_variable(&self) -> Option<&str> {
        self.variables().next().filter(|_| self.steps.len() == 1)
    }

    pub fn evaluate(&self, value_of: impl Fn(&str) -> Result<Number>) -> Result<Number> {
        let mut stack = Vec::new();
        for step in &self.steps {
            let value = match step {
                PostfixItem::Literal(value) => Ok(*value),
                PostfixItem::Variable(name) => value_of(name),
                PostfixItem::Apply(name, count) => {
                    let operands = stack.split_off(stack.len() - count);
                    apply(name, &operands).ok_or_else(|| no_value(name, &operands))
                }
            };
            stack.push(value.at(format_args!("in `{}`", self.text))?);
        }
        Ok(stack[0])
    }
}

fn apply(name: &str, operands: &[Number]) -> Option<Number> {
    let order = |a: &&Number, b: &&Number| match (a, b) {
        (Int(a), Int(b)) => a.cmp(b),
        _ => a.to_f64().total_cmp(&b.to_f64()),
    };
    let whole = |value: f64| (value.abs() < 1e38).then_some(Int(value as i128));
    match (name, operands) {
        ("min", _) => operands.iter().min_by(order).copied(),
        ("max", _) => operands.iter().max_by(order).copied(),
        ("-", &[x]) => apply("-", &[Int(0), x]),
        ("floor" | "ceil", &[Int(x)]) => Some(Int(x)),
        ("floor", &[Float(x)]) => whole(x.floor()),
        ("ceil", &[Float(x)]) => whole(x.ceil()),
        ("log2", &[Int(x)]) if x > 0 && x.count_ones() == 1 => Some(Int(x.ilog2().into())),
        ("log2", &[x]) => finite(x.to_f64().log2()),
        ("sqrt", &[Int(x)]) if x >= 0 && x.isqrt().pow(2) == x => Some(Int(x.isqrt())),
        ("sqrt", &[x]) => finite(x.to_f64().sqrt()),
        ("/", &[Int(a), Int(b)]) if a.checked_rem(b)? != 0 => finite(a as f64 / b as f64),
        (_, &[Int(a), Int(b)]) => apply_to_integers(name, a, b).map(Int),
        // A count may be written as `1e6`.
        ("ceil_div" | "round_up" | "//" | "%" | "<<" | ">>", &[a, b]) => {
            let [a, b] =
                [a, b].map(|it| whole(it.to_f64()).filter(|whole| whole.to_f64() == it.to_f64()));
            apply(name, &[a?, b?])
        }
        ("+", &[a, b]) => finite(a.to_f64() + b.to_f64()),
        ("-", &[a, b]) => finite(a.to_f64() - b.to_f64()),
        ("*", &[a, b]) => finite(a.to_f64() * b.to_f64()),
        ("/", &[a, b]) => finite(a.to_f64() / b.to_f64()),
        ("**", &[a, b]) => finite(a.to_f64().powf(b.to_f64())),
        _ => None,
    }
}

fn apply_to_integers(name: &str, a: i128, b: i128) -> Option<i128> {
    let floor_div = || {
        let is_rounded_up = a.checked_rem(b)? != 0 && (a < 0) != (b < 0);
        Some(a / b - i128::from(is_rounded_up))
    };
    let ceil_div = || Some(floor_div()? + i128::from(a % b != 0));
    match name {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "/" | "//" => floor_div(),
        "%" => a.checked_sub(floor_div()?.checked_mul(b)?),
        "**" => a.checked_pow(b.try_into().ok()?),
        "<<" => a.checked_mul(2i128.checked_pow(b.try_into().ok()?)?),
        ">>" => a.checked_shr(b.try_into().ok()?),
        "ceil_div" => ceil_div(),
        "round_up" => ceil_div()?.checked_mul(b),
        _ => None,
    }
}

fn no_value(name: &str, operands: &[Number]) -> vkrun::Error {
    let operands: Vec<String> = operands.iter().map(Number::to_string).collect();
    invalid!(
        "`{name}` has no value for {}: it overflows, divides by zero or needs other operands",
        operands.join(" and ")
    )
}

struct Parser<'a> {
    rest: &'a str,
    steps: Vec<PostfixItem>,
}

impl Parser<'_> {
    /// Reads operands for as long as the operators between them bind more tightly than `floor`.
    fn expression(&mut self, floor: u8, depth: usize) -> Result<()> {
        require!(depth < MAX_DEPTH, "the nesting is above the limit of {MAX_DEPTH}");
        self.operand(depth + 1)?;
        loop {
            let rest = self.rest.trim_start();
            let next = OPERATORS.into_iter().find(|(name, _)| rest.starts_with(name));
            let Some((name, strength)) = next.filter(|&(_, strength)| strength > floor) else {
                return Ok(());
            };
            self.take(name);
            // Only powers group to the right.
            self.expression(strength - u8::from(name == "**"), depth + 1)?;
            self.steps.push(PostfixItem::Apply(name, 2));
        }
    }

    fn operand(&mut self, depth: usize) -> Result<()> {
        if self.take("-") {
            self.expression(NEGATION, depth)?;
            self.steps.push(PostfixItem::Apply("-", 1));
            return Ok(());
        }
        if self.take("(") {
            return self.expression(0, depth).and_then(|()| self.close());
        }
        let (word, rest) = self.rest.split_at(word_length(self.rest));
        if word.is_empty() {
            return self.expected("a number, a variable or `(`");
        }
        self.rest = rest;
        if !is_name(word) {
            let number = Number::parse(word).ok_or_else(|| invalid!("`{word}` is not a number"))?;
            self.steps.push(PostfixItem::Literal(number));
        } else if self.take("(") {
            self.call(word, depth)?;
        } else {
            self.steps.push(PostfixItem::Variable(word.to_owned()));
        }
        Ok(())
    }

    fn call(&mut self, word: &str, depth: usize) -> Result<()> {
        let name = FUNCTIONS.into_iter().find(|name| *name == word).ok_or_else(|| {
            invalid!("there is no function `{word}`; {}", suggest(word, "functions", FUNCTIONS))
        })?;
        let mut count = 0;
        while count == 0 || self.take(",") {
            self.expression(0, depth)?;
            count += 1;
        }
        let wanted = match name {
            "min" | "max" => count,
            "ceil_div" | "round_up" => 2,
            _ => 1,
        };
        require!(count == wanted, "`{name}` takes {wanted} argument(s), but has {count}");
        self.steps.push(PostfixItem::Apply(name, count));
        self.close()
    }

    fn close(&mut self) -> Result<()> {
        if self.take(")") { Ok(()) } else { self.expected("`)`") }
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn at_end(&self) -> bool {
        self.rest.trim_start().is_empty()
    }

    fn expected(&self, what: &str) -> Result<()> {
        require!(!self.at_end(), "expected {what} at the end");
        Err(invalid!("expected {what}, but found `{}`", self.rest.trim_start()))
    }
}

/// The length of the name or number that `text` starts with. The `-` of `1e-3` is part of it.
fn word_length(text: &str) -> usize {
    let in_word = |at: usize, c: char| match c {
        '+' | '-' => text[..at].strip_suffix(['e', 'E']).is_some_and(|mantissa| {
            !mantissa.is_empty() && mantissa.chars().all(|c| c.is_ascii_digit() || c == '.')
        }),
        _ => c.is_ascii_alphanumeric() || c == '_' || c == '.',
    };
    text.char_indices().find(|&(at, c)| !in_word(at, c)).map_or(text.len(), |(at, _)| at)
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> String {
        let value = Expression::parse(text).and_then(|e| e.evaluate(|_| Ok(Int(1000))));
        value.map_or_else(|error| error.to_string(), |value| value.to_string())
    }

    #[test]
    fn operators_bind_and_round_as_in_python() {
        let cases = [
            ("1 + 2 * 3 - 4", "3"),
            ("10 - 3 - 2", "5"),
            ("2 ** 3 ** 2", "512"),
            ("-2 ** 2", "-4"),
            ("1 << 2 + 3", "32"),
            ("(N >> 3) % 7", "6"),
            ("-7 // 2", "-4"),
            ("-7 % 2", "1"),
            ("N / 4", "250"),
            ("N / 16", "62.5"),
            ("2 * N * 1e-3", "2.0"),
            ("0x1e+1", "31"),
            ("2 ** 64 - 1", "18446744073709551615"),
            ("ceil_div(N, 256) + ceil_div(N, 250)", "8"),
            ("round_up(N, 64)", "1024"),
            ("max(1, min(N, 65535, 7), 2.5)", "7"),
            ("log2(1024) + sqrt(49) + floor(2.5) + ceil(log2(N))", "29"),
        ];
        for (text, expected) in cases {
            assert_eq!(value(text), expected, "{text}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        let cases = [
            ("", "expected a number, a variable or `(` at the end"),
            ("(1", "expected `)` at the end"),
            ("2 N", "expected an operator, but found `N`"),
            ("4K", "`4K` is not a number"),
            ("ceildiv(1, 2)", "did you mean `ceil_div`?"),
            ("ceil_div(1)", "takes 2 argument(s), but has 1"),
            ("N / 0", "`/` has no value for 1000 and 0"),
            ("ceil_div(N, 0)", "has no value"),
            ("1 << 127", "has no value"),
            ("9 ** 9 ** 9", "has no value"),
            ("1e308 * 10", "has no value"),
        ];
        for (text, expected) in cases {
            assert!(value(text).contains(expected), "{text}: {}", value(text));
        }
    }

    #[test]
    fn size_and_nesting_have_limits() {
        let nested = |depth| format!("{}1{}", "(".repeat(depth), ")".repeat(depth));
        assert_eq!(value(&nested(MAX_DEPTH - 1)), "1");
        for deep in [nested(MAX_DEPTH), "-".repeat(4000), "1**".repeat(1000), "min(".repeat(999)] {
            assert!(value(&deep).ends_with("above the limit of 64"));
        }
        assert_eq!(value(&format!("{}1", "1+".repeat(2000))), "2001");
        assert!(value(&"1+".repeat(3000)).ends_with("above the limit of 4096 bytes"));
    }
}
