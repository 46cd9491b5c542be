//! Parses a format, and checks it against the types of its arguments.
//!
//! A conversion is `%[flags][width][.precision][vN][l]letter`: C's, with `vN` for a vector of N.

use std::fmt;

/// The largest width or precision, which bounds the size of a message.
const MAX_FIELD: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ArgumentClass {
    /// A `bool` counts as one, and prints as 0 or 1.
    Integer,
    Float,
    Address,
}

/// The type of an argument. Narrower values are widened to 32 bits, as C does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Argument {
    pub class: ArgumentClass,
    pub is_64_bit: bool,
    /// 1 for a scalar.
    pub components: u32,
}

impl Argument {
    /// A conversion that prints it.
    fn conversion(self) -> String {
        let vector =
            if self.components > 1 { format!("v{}", self.components) } else { String::new() };
        let letters = match (self.class, self.is_64_bit) {
            (ArgumentClass::Integer, false) => "d",
            (ArgumentClass::Integer, true) => "ld",
            (ArgumentClass::Float, _) => "f",
            (ArgumentClass::Address, _) => "p",
        };
        format!("%{vector}{letters}")
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match (self.class, self.is_64_bit) {
            (ArgumentClass::Integer, false) => "32-bit integer",
            (ArgumentClass::Integer, true) => "64-bit integer",
            (ArgumentClass::Float, false) => "float",
            (ArgumentClass::Float, true) => "double",
            (ArgumentClass::Address, _) => "device address",
        };
        match self.components {
            1 => write!(f, "a {noun}"),
            count => write!(f, "a vector of {count} {noun}s"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Conversion {
    /// Any of `-+ #0`.
    pub flags: String,
    pub width: usize,
    pub precision: Option<usize>,
    components: u32,
    is_long: bool,
    pub letter: char,
}

impl Conversion {
    /// Reads what follows a `%`, and moves `rest` past it.
    fn parse(rest: &mut &str) -> Result<Self, String> {
        let flags = take(rest, |c| "-+ #0".contains(c)).to_owned();
        let width = field(rest)?;
        let precision = skip(rest, '.').then(|| field(rest)).transpose()?;
        let components = if skip(rest, 'v') { field(rest)? as u32 } else { 1 };
        let is_long = skip(rest, 'l');
        skip(rest, 'l');
        let mut letters = rest.chars();
        let letter = letters.next().ok_or("is cut short; write `%%` for a percent sign")?;
        *rest = letters.as_str();
        match letter {
            _ if "diuoxXfFeEgGaAp".contains(letter) => {
                Ok(Self { flags, width, precision, components, is_long, letter })
            }
            's' | 'c' => Err("prints text, which shaders lack; put the text in the format".into()),
            _ => Err("is not a conversion; write `%%` for a percent sign, or \
                      `%[flags][width][.precision][vN][l]` and one of `d i u o x f e g a p`"
                .into()),
        }
    }

    fn suits(&self, argument: Argument) -> bool {
        let is_integer = "diuoxX".contains(self.letter) && self.is_long == argument.is_64_bit;
        self.components == argument.components
            && match argument.class {
                ArgumentClass::Integer => is_integer || self.letter == 'p' && argument.is_64_bit,
                ArgumentClass::Float => "fFeEgGaA".contains(self.letter),
                ArgumentClass::Address => is_integer || self.letter == 'p',
            }
    }

    /// Whether the conversion prints a float's bits in hexadecimal. C forbids that, but it is
    /// common in practice.
    fn shows_bits_of(&self, argument: Argument) -> bool {
        "xX".contains(self.letter)
            && self.suits(Argument { class: ArgumentClass::Integer, ..argument })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Piece {
    Text(String),
    Value(Conversion, Argument),
}

/// A format that can be printed.
#[derive(Debug, Default)]
pub(super) struct PrintfFormat {
    pub pieces: Vec<Piece>,
    /// How many of the arguments it prints.
    pub used: usize,
    /// A mistake that does no harm.
    pub warning: Option<String>,
}

impl PrintfFormat {
    /// An argument is `None` if nothing can print its type. The error says what is wrong.
    pub(super) fn new(mut rest: &str, arguments: &[Option<Argument>]) -> Result<Self, String> {
        let mut format = Self::default();
        loop {
            format.pieces.push(Piece::Text(take(&mut rest, |c| c != '%').to_owned()));
            let start = rest;
            if !skip(&mut rest, '%') {
                break;
            } else if skip(&mut rest, '%') {
                format.pieces.push(Piece::Text("%".to_owned()));
                continue;
            }
            let conversion = Conversion::parse(&mut rest);
            let written = &start[..start.len() - rest.len()];
            let mut conversion = conversion.map_err(|why| format!("`{written}` {why}"))?;
            let argument = format.next_argument(written, arguments)?;
            // The layer's own notation for 64 bits in hexadecimal.
            if written.ends_with('u')
                && argument.is_64_bit
                && !conversion.is_long
                && skip(&mut rest, 'l')
            {
                (conversion.letter, conversion.is_long) = ('x', true);
            }
            if !conversion.suits(argument) {
                let (number, cure) = (format.used, argument.conversion());
                let mismatch =
                    format!("argument {number} is {argument}, but `{written}` is not for one");
                if !conversion.shows_bits_of(argument) {
                    return Err(format!("{mismatch}; use `{cure}`, or convert the argument"));
                }
                format.warning = Some(format!("{mismatch}, so its bits are printed"));
            }
            format.pieces.push(Piece::Value(conversion, argument));
        }
        if format.used < arguments.len() {
            let (used, given) = (format.used, arguments.len());
            format.warning = Some(format!("it prints only {used} of its {given} argument(s)"));
        }
        Ok(format)
    }

    fn next_argument(
        &mut self,
        written: &str,
        arguments: &[Option<Argument>],
    ) -> Result<Argument, String> {
        self.used += 1;
        let (number, given) = (self.used, arguments.len());
        match arguments.get(number - 1) {
            Some(&Some(argument)) => Ok(argument),
            Some(None) => Err(format!(
                "argument {number} is not a number, a vector or an address; print its parts"
            )),
            None => Err(format!(
                "`{written}` needs argument {number}, but the call has {given}; add it, or write \
                 `%%` for a percent sign"
            )),
        }
    }
}

/// Moves `rest` past the characters that match, and gives them.
fn take<'a>(rest: &mut &'a str, matches: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|c| !matches(c)).unwrap_or(rest.len()));
    taken
}

/// Moves `rest` past this character, if it is next.
fn skip(rest: &mut &str, next: char) -> bool {
    rest.strip_prefix(next).map(|after| *rest = after).is_some()
}

/// A width or a precision. No digits mean 0.
fn field(rest: &mut &str) -> Result<usize, String> {
    let digits = take(rest, |c| c.is_ascii_digit());
    let number = if digits.is_empty() { Some(0) } else { digits.parse().ok() };
    number.filter(|&it| it <= MAX_FIELD).ok_or_else(|| format!("is wider than {MAX_FIELD}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const INT: Argument =
        Argument { class: ArgumentClass::Integer, is_64_bit: false, components: 1 };
    const LONG: Argument = Argument { is_64_bit: true, ..INT };
    const VEC3: Argument = Argument { class: ArgumentClass::Float, components: 3, ..INT };

    #[test]
    fn each_mistake_is_named() {
        for (format, argument, words) in [
            ("%d %d", Some(INT), "`%d` needs argument 2, but the call has 1"),
            ("%f", Some(INT), "argument 1 is a 32-bit integer, but `%f` is not for one; use `%d`"),
            ("%u", Some(LONG), "a 64-bit integer, but `%u` is not for one; use `%ld`"),
            ("%lu", Some(INT), "a 32-bit integer, but `%lu`"),
            ("%v2f", Some(VEC3), "a vector of 3 floats, but `%v2f` is not for one; use `%v3f`"),
            ("%v3d", Some(VEC3), "use `%v3f`"),
            ("%v3.1f", Some(VEC3), "`%v3.` is not a conversion"),
            ("%s", Some(INT), "`%s` prints text"),
            ("%n", Some(INT), "`%n` is not a conversion"),
            ("%*d", Some(INT), "`%*` is not a conversion"),
            ("%d%", Some(INT), "`%` is cut short"),
            ("%99999999999999999999d", Some(INT), "is wider than 1024"),
            ("%f", None, "argument 1 is not a number"),
        ] {
            let error = PrintfFormat::new(format, &[argument]).unwrap_err();
            assert!(error.contains(words), "{format}: {error}");
        }
    }

    #[test]
    fn harmless_mistakes_are_warnings() {
        let warning =
            |format, argument| PrintfFormat::new(format, &[Some(argument)]).unwrap().warning;
        assert_eq!(warning("100%%", INT).unwrap(), "it prints only 0 of its 1 argument(s)");
        assert!(warning("%v3x", VEC3).unwrap().ends_with("so its bits are printed"));
        assert_eq!(warning("%%%-+08.3v3e%%", VEC3), None);
    }

    proptest! {
        #[test]
        fn no_format_uses_more_arguments_than_there_are(format in "[%vl.0-4dufxs é-]{0,12}") {
            if let Ok(format) = PrintfFormat::new(&format, &[Some(INT), Some(LONG)]) {
                prop_assert!(format.used <= 2);
            }
        }
    }
}
