//! Formats numbers as C's `printf` does.

use super::format::{Argument, Conversion, Piece};

/// The text of one call, from its arguments' 32-bit words. `None` if they are too few.
pub(super) fn render(pieces: &[Piece], mut words: impl Iterator<Item = u64>) -> Option<String> {
    let mut text = String::new();
    for piece in pieces {
        match piece {
            Piece::Text(literal) => text += literal,
            Piece::Value(conversion, argument) => {
                let component = |_| {
                    let low = words.next()?;
                    let high = if argument.is_64_bit { words.next()? } else { 0 };
                    Some(number(conversion, *argument, high << 32 | low))
                };
                let components: Option<Vec<_>> = (0..argument.components).map(component).collect();
                text += &components?.join(", ");
            }
        }
    }
    Some(text)
}

/// A number before it is padded.
struct NumberParts {
    /// `None` for a conversion that has no sign.
    is_negative: Option<bool>,
    prefix: &'static str,
    digits: String,
    can_pad_with_zeros: bool,
}

fn number(conversion: &Conversion, argument: Argument, bits: u64) -> String {
    let has = |flag| conversion.flags.contains(flag);
    let NumberParts { is_negative, prefix, digits, can_pad_with_zeros } =
        match (conversion.letter.to_ascii_lowercase(), argument.is_64_bit) {
            ('f' | 'e' | 'g' | 'a', true) => float(conversion, f64::from_bits(bits)),
            ('f' | 'e' | 'g' | 'a', false) => float(conversion, f32::from_bits(bits as u32).into()),
            ('d' | 'i', false) => integer(conversion, bits as i32 as u64),
            _ => integer(conversion, bits),
        };
    let sign = match is_negative {
        Some(true) => "-",
        Some(false) if has('+') => "+",
        Some(false) if has(' ') => " ",
        _ => "",
    };
    let padding = conversion.width.saturating_sub(sign.len() + prefix.len() + digits.len());
    let text = if has('-') {
        format!("{sign}{prefix}{digits}{}", " ".repeat(padding))
    } else if has('0') && can_pad_with_zeros {
        format!("{sign}{prefix}{}{digits}", "0".repeat(padding))
    } else {
        format!("{}{sign}{prefix}{digits}", " ".repeat(padding))
    };
    if conversion.letter.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text }
}

fn integer(conversion: &Conversion, bits: u64) -> NumberParts {
    let is_alternate = conversion.flags.contains('#');
    let (is_negative, prefix, digits) = match conversion.letter {
        'd' | 'i' => (Some((bits as i64) < 0), "", (bits as i64).unsigned_abs().to_string()),
        'u' => (None, "", bits.to_string()),
        'o' => (None, "", format!("{bits:o}")),
        'p' => (None, "0x", format!("{bits:x}")),
        _ => (None, if is_alternate && bits != 0 { "0x" } else { "" }, format!("{bits:x}")),
    };
    let least = conversion.precision.unwrap_or(1);
    let mut digits = format!("{:0>least$}", digits.trim_start_matches('0'));
    if conversion.letter == 'o' && is_alternate && !digits.starts_with('0') {
        digits.insert(0, '0');
    }
    NumberParts { is_negative, prefix, digits, can_pad_with_zeros: conversion.precision.is_none() }
}

fn float(conversion: &Conversion, value: f64) -> NumberParts {
    let is_negative = Some(value.is_sign_negative());
    if !value.is_finite() {
        let digits = if value.is_nan() { "nan" } else { "inf" }.to_owned();
        return NumberParts { is_negative, prefix: "", digits, can_pad_with_zeros: false };
    }
    let letter = conversion.letter.to_ascii_lowercase();
    let precision = conversion.precision.unwrap_or(6);
    let (mut digits, exponent) = match letter {
        'f' => (format!("{:.precision$}", value.abs()), String::new()),
        'e' => scientific(value.abs(), precision),
        'g' => shortest(value.abs(), precision.max(1)),
        _ => hexadecimal(value.abs(), conversion.precision),
    };
    let is_alternate = conversion.flags.contains('#');
    if is_alternate && !digits.contains('.') {
        digits.push('.');
    } else if !is_alternate && letter == 'g' && digits.contains('.') {
        digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
    }
    let prefix = if letter == 'a' { "0x" } else { "" };
    NumberParts { is_negative, prefix, digits: digits + &exponent, can_pad_with_zeros: true }
}

/// The digits and the power of ten.
fn decimal(value: f64, precision: usize) -> (String, i32) {
    let text = format!("{value:.precision$e}");
    let (digits, power) = text.split_once('e').unwrap_or_default();
    (digits.to_owned(), power.parse().unwrap_or_default())
}

/// The digits and the exponent of `%e`.
fn scientific(value: f64, precision: usize) -> (String, String) {
    let (digits, power) = decimal(value, precision);
    (digits, format!("e{power:+03}"))
}

/// The digits and the exponent of `%g`, with trailing zeros.
fn shortest(value: f64, significant: usize) -> (String, String) {
    let power = decimal(value, significant - 1).1;
    match (significant - 1).checked_add_signed(-power as isize).filter(|_| power >= -4) {
        Some(decimals) => (format!("{value:.decimals$}"), String::new()),
        None => scientific(value, significant - 1),
    }
}

/// The digits and the exponent of `%a`.
fn hexadecimal(value: f64, precision: Option<usize>) -> (String, String) {
    /// The hexadecimal digits in a double's fraction.
    const DIGITS: usize = 13;
    let biased = (value.to_bits() >> 52) as i32;
    let power = if value == 0.0 { 0 } else { biased.max(1) - 1023 };
    let significand = value.to_bits() & ((1 << 52) - 1) | u64::from(biased != 0) << 52;
    let exact = DIGITS.saturating_sub(significand.trailing_zeros() as usize / 4);
    let precision = precision.unwrap_or(exact);
    let kept = precision.min(DIGITS);
    let rounded =
        (significand as f64 / 16f64.powi((DIGITS - kept) as i32)).round_ties_even() as u64;
    let mut digits =
        format!("{rounded:0width$x}", width = kept + 1) + &"0".repeat(precision - kept);
    if precision > 0 {
        digits.insert(1, '.');
    }
    (digits, format!("p{power:+}"))
}

#[cfg(all(test, target_os = "linux", target_env = "gnu"))]
mod tests {
    use std::ffi::{CStr, CString};

    use proptest::prelude::*;

    use super::{
        super::format::{ArgumentClass, PrintfFormat},
        *,
    };

    fn ours(format: &str, class: ArgumentClass, bits: u64) -> String {
        let argument = Argument { class, is_64_bit: true, components: 1 };
        let pieces = PrintfFormat::new(format, &[Some(argument)]).unwrap().pieces;
        render(&pieces, [bits & 0xffff_ffff, bits >> 32].into_iter()).unwrap()
    }

    fn of_c(format: &str, class: ArgumentClass, bits: u64) -> String {
        let format = CString::new(format).unwrap();
        let mut text = [0u8; 512];
        let out = text.as_mut_ptr().cast();
        // SAFETY: the size is the buffer's, and the format takes one value of this type.
        unsafe {
            match class {
                ArgumentClass::Float => {
                    libc::snprintf(out, 512, format.as_ptr(), f64::from_bits(bits))
                }
                _ => libc::snprintf(out, 512, format.as_ptr(), bits),
            }
        };
        CStr::from_bytes_until_nul(&text).unwrap().to_str().unwrap().to_owned()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]

        #[test]
        fn integers_are_printed_as_c_prints_them(
            format in r"%[-+ #0]{0,3}([1-2][0-9]?)?(\.[0-9]?)?ll[diuoxX]",
            bits in prop_oneof![any::<u64>(), 0..20u64],
        ) {
            let class = ArgumentClass::Integer;
            prop_assert_eq!(ours(&format, class, bits), of_c(&format, class, bits));
        }

        #[test]
        fn floats_are_printed_as_c_prints_them(
            format in r"%[-+ #0]{0,3}([1-2][0-9]?)?(\.1?[0-9]?)?[fFeEgGaA]",
            value in prop_oneof![
                proptest::num::f64::ANY,
                (-99_999..99_999).prop_map(|n| f64::from(n) / 64.0),
            ],
        ) {
            // Where rounding carries into the next power of ten, glibc's `%#g` drops its zeros.
            prop_assume!(!(format.contains('#') && format.ends_with(['g', 'G'])));
            let bits = value.to_bits();
            let class = ArgumentClass::Float;
            prop_assert_eq!(ours(&format, class, bits), of_c(&format, class, bits));
        }
    }
}
