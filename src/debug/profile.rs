//! Where the time went, as a table and as a trace.

use std::{
    cmp::Reverse,
    collections::HashMap,
    fmt::{self, Write},
    panic::Location,
    time::Duration,
};

/// Who spent the time of a [`Span`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SpanKind {
    /// The device, on a dispatch.
    Dispatch,
    /// The device, on a copy, a fill or raw commands.
    Transfer,
    /// The device, inside a labelled region.
    Region,
    /// The host, recording, submitting or waiting.
    Host,
}

/// A stretch of time in a [`Profile`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// The name of the kernel, the command or the region.
    pub name: String,
    /// Who spent the time.
    pub kind: SpanKind,
    /// From the start of the profile.
    pub start: Duration,
    /// How long it lasted.
    pub duration: Duration,
    /// The line of Rust that asked for the work.
    pub caller: Option<&'static Location<'static>>,
}

/// The device's time in all the dispatches of one kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// The kernel's name.
    pub name: String,
    /// The number of dispatches.
    pub count: u32,
    /// Their sum.
    pub total: Duration,
    /// The shortest.
    pub min: Duration,
    /// The longest.
    pub max: Duration,
}

/// The times of a context's work. It shows as a table by kernel.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub(crate) device: String,
    pub(crate) spans: Vec<Span>,
    pub(crate) dropped: u64,
}

impl Profile {
    /// Every span, in order of its start.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// How many later commands went untimed, because the profile was full.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// The kernels, the most costly first.
    pub fn kernels(&self) -> Vec<KernelTime> {
        let mut by_name: HashMap<&str, KernelTime> = HashMap::new();
        for span in self.spans.iter().filter(|span| span.kind == SpanKind::Dispatch) {
            let time = by_name.entry(&span.name).or_insert_with(|| KernelTime {
                name: span.name.clone(),
                count: 0,
                total: Duration::ZERO,
                min: span.duration,
                max: span.duration,
            });
            time.count += 1;
            time.total += span.duration;
            time.min = time.min.min(span.duration);
            time.max = time.max.max(span.duration);
        }
        let mut kernels: Vec<KernelTime> = by_name.into_values().collect();
        kernels.sort_by_cached_key(|time| (Reverse(time.total), time.name.clone()));
        kernels
    }

    /// The spans in Chrome's JSON trace format, which <https://ui.perfetto.dev> opens.
    pub fn to_trace(&self) -> String {
        const HOST: u32 = 1;
        const DEVICE: u32 = 2;
        let track = |(id, name): (u32, &str)| {
            let name = Json(name);
            format!(
                r#"{{"ph":"M","name":"thread_name","pid":1,"tid":{id},"args":{{"name":{name}}}}}"#
            )
        };
        let event = |span: &Span| {
            let id = if span.kind == SpanKind::Host { HOST } else { DEVICE };
            let (start, duration) = (micros(span.start), micros(span.duration));
            let caller = span.caller.map(|at| format!("{}:{}", at.file(), at.line()));
            let args = caller.map(|caller| format!(r#""caller":{}"#, Json(&caller)));
            let place = format!(r#""pid":1,"tid":{id},"ts":{start:.3},"dur":{duration:.3}"#);
            format!(
                r#"{{"ph":"X","name":{},"cat":"{:?}",{place},"args":{{{}}}}}"#,
                Json(&span.name),
                span.kind,
                args.unwrap_or_default(),
            )
        };
        let tracks = [(HOST, "host"), (DEVICE, &*self.device)].map(track);
        let events: Vec<String> = tracks.into_iter().chain(self.spans.iter().map(event)).collect();
        format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels = self.kernels();
        let all = micros(kernels.iter().map(|time| time.total).sum()).max(f64::MIN_POSITIVE);
        let width = kernels.iter().map(|time| time.name.chars().count()).fold(6, usize::max);
        write!(f, "{:width$}  {:>7}", "kernel", "count")?;
        for column in ["total µs", "mean µs", "min µs", "max µs"] {
            write!(f, "  {column:>11}")?;
        }
        f.write_str("   share")?;
        for KernelTime { name, count, total, min, max } in kernels {
            write!(f, "\n{name:width$}  {count:>7}")?;
            for time in [total, total / count, min, max] {
                write!(f, "  {:>11.1}", micros(time))?;
            }
            write!(f, "  {:>5.1}%", 100.0 * micros(total) / all)?;
        }
        if self.dropped > 0 {
            write!(f, "\n{} later commands are left out: the profile was full", self.dropped)?;
        }
        Ok(())
    }
}

fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1000.0
}

/// Text as a JSON string.
struct Json<'a>(&'a str);

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for c in self.0.chars() {
            match c {
                '"' | '\\' => write!(f, "\\{c}")?,
                '\0'..' ' => write!(f, "\\u{:04x}", u32::from(c))?,
                _ => f.write_char(c)?,
            }
        }
        f.write_char('"')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(spans: &[(&str, SpanKind, u64)]) -> Profile {
        let span = |&(name, kind, micros): &(&str, SpanKind, u64)| Span {
            name: name.to_owned(),
            kind,
            start: Duration::from_nanos(1500),
            duration: Duration::from_micros(micros),
            caller: Some(Location::caller()),
        };
        Profile { device: "GPU".to_owned(), spans: spans.iter().map(span).collect(), dropped: 0 }
    }

    #[test]
    fn the_table_sums_each_kernels_dispatches_and_nothing_else() {
        use SpanKind::*;
        let spans = [("a", Dispatch, 10), ("b", Dispatch, 60), ("a", Dispatch, 30), ("a", Host, 5)];
        let table = profile(&spans).to_string();
        let rows: Vec<Vec<&str>> =
            table.lines().skip(1).map(|row| row.split_whitespace().collect()).collect();
        assert_eq!(
            rows,
            [
                ["b", "1", "60.0", "60.0", "60.0", "60.0", "60.0%"],
                ["a", "2", "40.0", "20.0", "10.0", "30.0", "40.0%"]
            ]
        );
    }

    #[test]
    fn names_stay_text_in_a_trace() {
        let name = "a \"b\"\\\n\u{1}é";
        let trace = profile(&[(name, SpanKind::Dispatch, 7)]).to_trace();
        let trace: serde_json::Value = serde_json::from_str(&trace).unwrap();
        let event = &trace["traceEvents"][2];
        assert_eq!((&event["name"], &event["ts"]), (&name.into(), &1.5.into()));
    }
}
