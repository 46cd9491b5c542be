//! Numbers as people read them.

/// Rounded to `digits` significant digits, but never to fewer than its whole part has.
pub fn significant(value: f64, digits: i32) -> String {
    let whole_digits = if value == 0.0 { 1 } else { value.abs().log10().floor() as i32 + 1 };
    format!("{value:.*}", (digits - whole_digits).clamp(0, 9) as usize)
}

/// The unit that suits a time, with its length in nanoseconds.
pub fn time_unit(ns: f64) -> (f64, &'static str) {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    units.into_iter().find(|&(length, _)| ns >= length).unwrap_or((1.0, "ns"))
}

pub fn time(ns: f64) -> String {
    let (length, unit) = time_unit(ns);
    format!("{} {unit}", significant(ns / length, 4))
}

/// In full up to 99,999, and then as in `16.8M`.
pub fn count(amount: u64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    match units.into_iter().find(|&(size, _)| amount >= 100_000 && amount as f64 >= size) {
        Some((size, unit)) => format!("{}{unit}", significant(amount as f64 / size, 3)),
        None => amount.to_string(),
    }
}

pub fn bytes(amount: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|&(bits, _)| amount >> bits > 0) {
        Some((bits, unit)) => {
            format!("{} {unit}", significant(amount as f64 / (1u64 << bits) as f64, 3))
        }
        None => format!("{amount} B"),
    }
}

pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

/// A time since 1970 as in RFC 3339.
pub fn date(seconds: u64) -> String {
    let is_leap = |year: u64| {
        year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))
    };
    let (mut year, mut month, mut day) = (1970, 1, seconds / 86_400);
    loop {
        let length = match month {
            2 => 28 + u64::from(is_leap(year)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if day < length {
            let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
            return format!("{year}-{month:02}-{:02}T{hour:02}:{minute:02}:{second:02}Z", day + 1);
        }
        (year, month, day) = (year + month / 12, month % 12 + 1, day - length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_have_four_digits_and_a_unit() {
        let shown = [0.5, 190.0, 2550.0, 1.0234e6, 1.2e13].map(time);
        assert_eq!(shown, ["0.5000 ns", "190.0 ns", "2.550 µs", "1.023 ms", "12000 s"]);
    }

    #[test]
    fn dates_follow_the_calendar() {
        let shown = [0, 951_868_799, 1_798_761_600].map(date);
        assert_eq!(shown, ["1970-01-01T00:00:00Z", "2000-02-29T23:59:59Z", "2027-01-01T00:00:00Z"]);
    }
}
