//! The rows of the table: their titles, units and bars.

use std::time::Duration;

use crate::Entrant;
use crate::contest::{Sizes, Workload, workloads};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Row {
    Workload(Workload),
    /// From starting a process to its first verified result.
    Start,
}

/// The median time of one run, for each contestant that took part.
pub type Times = Vec<(Entrant, Duration)>;

/// What vkrun's figure is divided by.
#[derive(Clone, Copy)]
enum Reference {
    /// Nothing: the bar is in the row's unit.
    Unit,
    Floor,
    BetterPeer,
    /// vkrun's own figure in the row above.
    RowAbove(Workload),
}

#[derive(Clone, Copy)]
enum Limit {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
}

impl Limit {
    fn judge(self, value: f64) -> String {
        let (sign, limit, is_met) = match self {
            Self::AtMost(limit) => ('≤', limit, value <= limit),
            Self::Below(limit) => ('<', limit, value < limit),
            Self::AtLeast(limit) => ('≥', limit, value >= limit),
        };
        format!("{sign} {limit}: {}", if is_met { "met" } else { "**missed**" })
    }
}

impl Row {
    pub fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let workloads = Workload::ALL.map(|(name, workload)| (name, Self::Workload(workload)));

        [("start", Self::Start)].into_iter().chain(workloads)
    }

    fn title(self, sizes: Sizes) -> String {
        let Self::Workload(workload) = self else {
            return "Process start to first result, warm cache".to_owned();
        };
        let (steps, mib) = (workloads::steps(workload, sizes), sizes.transfer_floats >> 18);
        let chains = workloads::CHAINS;
        match workload {
            Workload::Chain => "Dependent chain, new bindings each time".to_owned(),
            Workload::Independent => "Independent dispatches, new bindings each time".to_owned(),
            Workload::EagerAdd => "Eager `ops::add` of 256 floats, into a new tensor".to_owned(),
            Workload::ReplayIndependent => format!("Graph replay, {steps} independent dispatches"),
            Workload::ReplayChains => {
                format!("Graph replay, {chains} chains of {}", steps / chains)
            }
            Workload::RoundTrip => "Upload 1 KiB, dispatch, read back".to_owned(),
            Workload::Temporary => "Create 1 MiB uninitialised, use, drop".to_owned(),
            Workload::Upload => format!("Upload {mib} MiB of ordinary memory"),
            Workload::Download => format!("Download {mib} MiB to ordinary memory"),
            Workload::PinnedUpload => format!("Upload {mib} MiB of pinned memory"),
            Workload::PinnedDownload => format!("Download {mib} MiB to pinned memory"),
            Workload::Saxpy => format!("Saxpy over {}M floats", sizes.saxpy_floats >> 20),
            Workload::BuildSmall => format!("Build a graph of {} nodes", sizes.dispatches),
            Workload::BuildLarge => format!("Build a graph of {} nodes", 10 * sizes.dispatches),
        }
    }

    /// The bars, which are set for an NVIDIA H100.
    fn bars(self) -> &'static [(Reference, Limit)] {
        use Limit::{AtLeast, AtMost, Below};
        use Reference::{BetterPeer, Floor, RowAbove, Unit};
        let Self::Workload(workload) = self else { return &[(BetterPeer, AtMost(1.05))] };
        match workload {
            Workload::Chain => &[(Floor, AtMost(1.05)), (BetterPeer, AtMost(0.7))],
            Workload::Independent => &[(Floor, AtMost(1.15)), (BetterPeer, AtMost(0.45))],
            Workload::EagerAdd => &[(RowAbove(Workload::Independent), AtMost(1.5))],
            Workload::ReplayIndependent => &[(Unit, AtMost(0.25))],
            Workload::ReplayChains => &[(Unit, AtMost(0.6))],
            Workload::RoundTrip => &[(Floor, AtMost(1.0)), (BetterPeer, Below(1.0))],
            Workload::Temporary => &[(BetterPeer, AtMost(0.6))],
            Workload::Upload | Workload::Download => &[(BetterPeer, AtLeast(2.0))],
            Workload::PinnedUpload | Workload::PinnedDownload => &[(Floor, AtLeast(0.95))],
            Workload::Saxpy => &[(Unit, AtLeast(2900.0))],
            Workload::BuildSmall => &[],
            Workload::BuildLarge => &[(RowAbove(Workload::BuildSmall), AtMost(13.0))],
        }
    }

    /// The time of one run, in the row's unit.
    pub fn figure(self, time: Duration, sizes: Sizes) -> (f64, &'static str) {
        let workload = match self {
            Self::Start | Self::Workload(Workload::BuildSmall | Workload::BuildLarge) => {
                return (time.as_secs_f64() * 1e3, "ms");
            }
            Self::Workload(workload) => workload,
        };
        let step = time.as_secs_f64() / workloads::steps(workload, sizes) as f64;
        match workloads::bytes(workload, sizes) {
            Some(bytes) => (bytes as f64 / step / 1e9, "GB/s"),
            None => (step * 1e6, "µs"),
        }
    }
}

/// A figure to at least three significant digits.
pub fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

pub struct Table {
    sizes: Sizes,
    /// vkrun's time in each row so far.
    ours: Vec<(Row, Duration)>,
}

impl Table {
    pub fn new(sizes: Sizes) -> Self {
        Self { sizes, ours: Vec::new() }
    }

    pub fn header() -> String {
        let names = Entrant::ALL.map(|(name, _)| name).join(" | ");
        format!(
            "| Workload | Unit | {names} | vkrun against its bars |\n|---|---|--:|--:|--:|--:|---|"
        )
    }

    /// `times` must not be empty.
    pub fn line(&mut self, row: Row, times: &Times) -> String {
        let time = |entrant| times.iter().find(|(e, _)| *e == entrant).map(|&(_, time)| time);
        let figure = |time| row.figure(time, self.sizes).0;
        self.ours.extend(time(Entrant::Vkrun).map(|time| (row, time)));
        let unit = row.figure(times[0].1, self.sizes).1;
        let verdict = |&(reference, limit): &(Reference, Limit)| {
            let (divisor, of) = match reference {
                Reference::Unit => (1.0, format!(" {unit}")),
                Reference::Floor => (figure(time(Entrant::Ash)?), "× ash".to_owned()),
                Reference::BetterPeer => {
                    let better = time(Entrant::Wgpu)?.min(time(Entrant::Vulkano)?);
                    (figure(better), "× the better peer".to_owned())
                }
                Reference::RowAbove(workload) => {
                    let &(above, time) =
                        self.ours.iter().find(|it| it.0 == Row::Workload(workload))?;
                    (above.figure(time, self.sizes).0, "× the row above".to_owned())
                }
            };
            let value = figure(time(Entrant::Vkrun)?) / divisor;
            Some(format!("{}{of} ({})", rounded(value), limit.judge(value)))
        };
        let verdicts: Vec<_> = row.bars().iter().filter_map(verdict).collect();
        let cell = |(_, entrant)| time(entrant).map(figure).map(rounded).unwrap_or_default();
        let (title, cells) = (row.title(self.sizes), Entrant::ALL.map(cell).join(" | "));
        format!("| {title} | {unit} | {cells} | {} |", verdicts.join("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZES: Sizes = Sizes { dispatches: 1000, transfer_floats: 1 << 28, saxpy_floats: 0 };

    fn line(workload: Workload, millis: &[(Entrant, u64)]) -> String {
        let times = millis.iter().map(|&(e, ms)| (e, Duration::from_millis(ms))).collect();
        Table::new(SIZES).line(Row::Workload(workload), &times)
    }

    #[test]
    fn times_are_judged_against_the_floor_and_the_quicker_peer() {
        use Entrant::{Ash, Vkrun, Vulkano, Wgpu};
        assert_eq!(
            line(Workload::Chain, &[(Vkrun, 22), (Ash, 20), (Wgpu, 50), (Vulkano, 40)]),
            "| Dependent chain, new bindings each time | µs | 22.0 | 20.0 | 50.0 | 40.0 | \
             1.10× ash (≤ 1.05: **missed**); 0.550× the better peer (≤ 0.7: met) |"
        );
    }

    #[test]
    fn bandwidth_is_judged_as_speed() {
        use Entrant::{Vkrun, Vulkano, Wgpu};
        let line = line(Workload::Upload, &[(Vkrun, 40), (Wgpu, 100), (Vulkano, 200)]);
        assert!(line.ends_with("| 2.50× the better peer (≥ 2: met) |"), "{line}");
    }

    #[test]
    fn a_bar_needs_both_peers() {
        let line = line(Workload::Temporary, &[(Entrant::Vkrun, 1), (Entrant::Wgpu, 9)]);
        assert!(!line.contains("peer"), "{line}");
    }
}
