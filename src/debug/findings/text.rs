//! The words for each kind of finding.

use super::Findings;
use crate::{
    plan::shadow::Record,
    spirv::instrument::sanitizer::{AccessKind, Check, Site},
};

fn noun(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Write => "write",
        AccessKind::Read => "read",
        AccessKind::AtomicWrite | AccessKind::AtomicRead => "atomic access",
    }
}

fn count_of(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn out_of_bounds(kind: AccessKind, index: u32, is_signed: bool, array: &str, len: u32) -> String {
    let index = if is_signed { i64::from(index as i32) } else { index.into() };
    format!(
        "{} out of bounds: index {index} of `{array}`, which has {}",
        noun(kind),
        count_of(len, "element")
    )
}

impl Findings<'_> {
    /// The summary of any finding but a race.
    pub(super) fn describe(&self, record: &Record, site: &Site) -> String {
        let ([a, b, c, d, e], name) = (record.details, site.path.expression(None));
        // The details of an undefined value are lost if the invocation has made another since.
        let known = |text: String| if record.has_details() { text } else { String::new() };
        match site.check {
            Check::Index { kind, is_signed } => out_of_bounds(kind, a, is_signed, &name, b),
            Check::BufferIndex { kind, is_signed, start, stride } => {
                let len = self.layout.size_of(b).saturating_sub(start) / stride.max(1);
                out_of_bounds(kind, a, is_signed, &name, len)
            }
            Check::Matrix { kind } => format!(
                "{} out of bounds: the cooperative matrix at `{}` ends at byte {}, but there are \
                 only {}",
                noun(kind),
                site.path.expression(Some(b)),
                u64::from(b) + u64::from(c),
                self.layout.size_of(a)
            ),
            Check::ReadOnly => {
                format!("`{name}` is written, but its binding was declared read-only")
            }
            Check::Address { kind, alignment } => {
                let address = u64::from(b) << 32 | u64::from(a);
                let fault = self.bad_address(address, c, alignment, d, e);
                format!("{} of `{name}` at the address {address:#x}, {fault}", noun(kind))
            }
            Check::Texel { kind, dimensions } => {
                let list = |all: [i64; 3], separator| {
                    Vec::from_iter(all.iter().take(dimensions as usize).map(i64::to_string))
                        .join(separator)
                };
                let (texel, size) = (
                    [a, b, c].map(|it| (it as i32).into()),
                    [d, e & 0xffff, e >> 16].map(i64::from),
                );
                format!(
                    "{} out of bounds: texel ({}) of `{name}`, whose size is {}",
                    noun(kind),
                    list(texel, ", "),
                    list(size, " × ")
                )
            }
            Check::UnsetMemory if record.has_details() => {
                format!("{} is read before anything has written it", self.element(site, a, b))
            }
            Check::UnsetMemory => format!("`{name}` is read before anything has written it"),
            Check::UnsetVariable if name.is_empty() => {
                "a variable is used before it is set".to_owned()
            }
            Check::UnsetVariable => format!("`{name}` is used before it is set"),
            Check::InactiveLane if record.has_details() && a >= b => {
                format!(
                    "a value is taken from lane {}, but the subgroup has only {b}, and the result \
                     is used",
                    a as i32
                )
            }
            Check::InactiveLane => {
                format!(
                    "a value is taken from an inactive lane{}, and the result is used",
                    known(format!(" ({a})"))
                )
            }
            Check::Barrier { is_call } => format!(
                "only part of the workgroup reaches {}: some invocations do so {}, but {} {}",
                if is_call { "this call, which leads to a barrier" } else { "this barrier" },
                count_of(a, "time"),
                self.invocation(record.group, c),
                if b == 0 {
                    "never does".to_owned()
                } else {
                    format!("only {}", count_of(b, "time"))
                }
            ),
            Check::DivisionByZero => "integer division by zero".to_owned(),
            Check::WideShift { bits } => {
                format!(
                    "a shift{} is past the width of a {bits}-bit integer",
                    known(format!(" by {}", a as i32))
                )
            }
            Check::FloatRange { bits, is_signed } => format!(
                "a float{} does not fit the {} {bits}-bit integer that it is converted to",
                known(format!(" ({:?})", f32::from_bits(a))),
                if is_signed { "signed" } else { "unsigned" }
            ),
            Check::Loop if b != 0 => format!(
                "the driver ended this loop early, after {a} iterations of all loops; lavapipe \
                 22.3 does so at 65,535, and the checks' own loops count too"
            ),
            Check::Loop => format!(
                "this loop was ended, since its invocation had spent the budget of {a} iterations"
            ),
            Check::NonFinite { ref operation } => {
                let made = if f32::from_bits(a).is_nan() { "a NaN" } else { "an infinity" };
                format!("{operation} makes {made} from finite values")
            }
            Check::Race { .. } => String::new(),
        }
    }

    /// What lies at an offset in a region, as an access at `site` reaches it.
    pub(super) fn element(&self, site: &Site, region: u32, offset: u32) -> String {
        match self.layout.operand(region).filter(|_| site.path.operand.is_none()) {
            // An address can point anywhere into a buffer, so the offset tells no index.
            Some(operand) => format!(
                "`{}`, at byte {offset} of {},",
                site.path.expression(None),
                self.operand_name(operand)
            ),
            None => format!("`{}`", site.path.expression(Some(offset))),
        }
    }

    fn bad_address(
        &self,
        address: u64,
        bytes: u32,
        alignment: u32,
        region: u32,
        offset: u32,
    ) -> String {
        let Some(operand) = self.layout.operand(region) else {
            return "which is in no buffer that the dispatch declares".to_owned();
        };
        let (buffer, size, end) = (
            &self.operands[operand].buffer,
            self.layout.size_of(region),
            u64::from(offset) + u64::from(bytes),
        );
        if end > size.into() {
            format!(
                "which is out of bounds: it ends at byte {end} of {buffer}, and only {size} were \
                 declared"
            )
        } else if !address.is_multiple_of(alignment.into()) {
            format!("which is not aligned to {alignment} bytes, as the shader says that it is")
        } else {
            format!("in {buffer}, which the dispatch declares as read-only")
        }
    }
}
