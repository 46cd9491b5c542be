//! Reads the layer's reports.

use crate::{
    message::{Message, MessageKind, Severity},
    raw::Report,
};

/// The message in a report; `None` if the layer only talks about itself.
pub(super) fn message(report: &Report) -> Option<Message> {
    let bracketed = report.text.split_once("[ ").and_then(|(_, rest)| rest.split_once(" ]"));
    let id = match bracketed {
        Some((id, _)) if report.id == "Validation" => id,
        _ => &report.id,
    };
    let kind = match id {
        _ if id.contains("DEBUG-PRINTF") => MessageKind::Printf,
        _ if report.severity == Severity::Info => return None,
        "VALIDATION-SETTINGS" | "WARNING-Setting-Limit-Adjusted" => return None,
        _ if id.contains("SYNC-") => MessageKind::Hazard,
        _ if id.contains("BestPractices") || report.is_performance => MessageKind::Advice,
        _ => MessageKind::Usage,
    };
    Some(Message::new(report.severity, kind, id, report.text.clone()))
}
