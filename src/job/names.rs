//! Finding a job's buffers and images, and parts of them, by name.

use std::collections::HashMap;

use vkrun::Result;

use super::{
    data::Selection,
    error::{At, invalid, suggest},
    read::MAX_NAME_BYTES,
    resource::Resource,
    resources::Part,
};

/// The indices of a job's resources, by every name that they have.
#[derive(Clone, Debug, Default)]
pub(super) struct ResourceNames {
    pub own: HashMap<String, usize>,
    /// By the names of the bindings that hold them.
    pub bound: HashMap<String, Vec<Part>>,
}

/// The ways to read `text` as a name and what follows it, with the longest name first. A name can
/// itself have dots and brackets, as `0.1` and `x[2]` do.
pub(super) fn splits(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let marks = text.rmatch_indices(['[', '.']).map(|(at, _)| at);
    let ends = std::iter::once(text.len()).chain(marks.filter(|&at| at <= MAX_NAME_BYTES));
    ends.map(|end| text.split_at(end))
}

pub(super) fn unknown_name<'a>(
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> vkrun::Error {
    invalid!("there is no buffer or image `{name}`; {}", suggest(name, "buffers", known))
}

impl ResourceNames {
    /// The resource that `text` starts with, and the part of it that the rest names.
    pub fn select(&self, list: &[Resource], text: &str) -> Result<(Part, Selection)> {
        let is_known = |(name, _): &(&str, &str)| {
            self.own.contains_key(*name) || self.bound.contains_key(*name)
        };
        let (name, rest) = splits(text).find(is_known).unwrap_or((text, ""));
        Ok((self.find(list, name)?, Selection::parse(rest).at(format_args!("`{text}`"))?))
    }

    /// The resource of that name, or else the one that is bound to the binding of that name.
    fn find(&self, list: &[Resource], name: &str) -> Result<Part> {
        if let Some(&index) = self.own.get(name) {
            return Ok(Part { index, rows: None });
        }
        match self.bound.get(name).map_or(&[][..], Vec::as_slice) {
            [] => Err(unknown_name(name, list.iter().map(Resource::name))),
            [only] => Ok(only.clone()),
            [first, other, ..] if first.index == other.index => Err(invalid!(
                "binding `{name}` holds several parts of `{}`; name one of those",
                list[first.index].name
            )),
            [first, other, ..] => Err(invalid!(
                "binding `{name}` holds both `{}` and `{}`; use one of those names",
                list[first.index].name,
                list[other.index].name
            )),
        }
    }
}
