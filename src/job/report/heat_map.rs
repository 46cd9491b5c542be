//! A listing as HTML, in which colour shows where the work and the waste are.

use super::{
    Listing,
    html::escape,
    listing::{Line, ListedLine, TITLES},
};

const LEGEND: &str = "Blue shows a line's share of the executions, bytes or flops. Red shows \
    waste: idle lanes, scattered accesses and bank conflicts.";

/// Under each of the titles, an amount of work or a share that is wasted.
enum Heat {
    Work(u64),
    Waste(f64),
}

fn heats(line: &Line) -> [Heat; 7] {
    use Heat::{Waste, Work};
    let rest = |share: Option<f64>| Waste(1.0 - share.unwrap_or(1.0));
    [
        Work(line.executions),
        rest(line.active),
        Work(line.bytes_read),
        Work(line.bytes_written),
        rest(line.coalescing),
        rest(line.bank_ways.map(f64::recip)),
        Work(line.flops),
    ]
}

pub(super) fn of(listing: &Listing) -> String {
    let work =
        |line: &Line, column: usize| if let Heat::Work(it) = heats(line)[column] { it } else { 0 };
    let most: [u64; 7] = std::array::from_fn(|it| {
        listing.lines.iter().map(|line| work(line, it)).max().unwrap_or(0)
    });
    let columns = Vec::from_iter(
        (0..TITLES.len()).filter(|&it| listing.lines.iter().any(|line| line.cells()[it].is_some())),
    );
    let cell = |line: &Line, column: usize| {
        let (colour, strength) = match heats(line)[column] {
            Heat::Work(amount) => ("9 105 218", 0.3 * amount as f64 / most[column].max(1) as f64),
            Heat::Waste(share) => ("229 57 53", 0.6 * share),
        };
        let text = line.cells()[column].take().unwrap_or_default();
        format!(
            "<td class=\"number\" style=\"background: rgb({colour} / {strength:.2})\">{text}</td>"
        )
    };
    let row = |line: &ListedLine<'_>| {
        let cells =
            columns.iter().map(|&it| line.counts.map_or("<td></td>".into(), |line| cell(line, it)));
        let number = line.number.map(|it| it.to_string()).unwrap_or_default();
        let class =
            if line.counts.is_some_and(|it| it.executions > 0) { "code" } else { "code idle" };
        format!(
            "<tr>{}<td class=\"number idle\">{number}</td><td class=\"{class}\">{}</td></tr>\n",
            String::from_iter(cells),
            escape(line.text)
        )
    };
    let titles = String::from_iter(
        columns.iter().map(|&it| format!("<th class=\"number\">{}</th>", TITLES[it])),
    );
    let file = |(name, lines): &(&str, Vec<ListedLine<'_>>)| {
        format!(
            "<tr>{titles}<th></th><th>{}</th></tr>\n{}",
            escape(name),
            String::from_iter(lines.iter().map(row))
        )
    };
    format!(
        "<div class=\"scroll\"><table class=\"listing\">\n{}</table></div>\n\
         <p class=\"note\">{} {LEGEND}</p>",
        String::from_iter(listing.files().iter().map(file)),
        escape(&listing.summary())
    )
}
