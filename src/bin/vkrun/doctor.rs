//! `vkrun doctor`.

use serde_json::{Value, json};
use vkrun::{Finding, Result};

use crate::{error::Status, global::Global, output, setup};

#[derive(Debug, clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, global: &Global) -> Result<Status> {
        let diagnosis = vkrun::doctor(setup::config(global)?);
        if global.json {
            let findings: Vec<Value> = diagnosis.findings().iter().map(to_json).collect();
            output::print_json(&json!({ "can_run": diagnosis.can_run(), "findings": findings }))?;
        } else {
            output::print(&diagnosis)?;
        }
        Ok(if diagnosis.can_run() { Status::Success } else { Status::Unable })
    }
}

fn to_json(finding: &Finding) -> Value {
    json!({
        "topic": finding.topic(),
        "health": finding.health().to_string(),
        "text": finding.text(),
        "cure": finding.cure(),
    })
}
