//! A WGSL shader's overrides, as text and as JSON.

use serde_json::{Value, json};
use vkrun::{Scalar, WgslOverride};

use crate::output::{json_scalar, shortest, table};

pub fn to_json(overrides: &[WgslOverride]) -> Value {
    let describe = |it: &WgslOverride| {
        json!({
            "id": it.id,
            "name": it.name,
            "type": it.scalar_type.name(),
            "default": default_of(it).map(json_scalar),
            "required": it.is_required,
        })
    };
    overrides.iter().map(describe).collect()
}

pub fn to_text(overrides: &[WgslOverride]) -> String {
    let row = |it: &WgslOverride| {
        let otherwise = if it.is_required { "none" } else { "computed" };
        vec![
            it.name.clone(),
            it.scalar_type.to_string(),
            default_of(it).map_or(otherwise.into(), |value| value.to_string()),
            it.id.map(|id| id.to_string()).unwrap_or_default(),
        ]
    };
    format!("\noverrides\n{}", table(&["name", "type", "default", "id"], overrides.iter().map(row)))
}

fn default_of(declared: &WgslOverride) -> Option<Scalar> {
    declared.default.map(|value| shortest(value, declared.scalar_type))
}
