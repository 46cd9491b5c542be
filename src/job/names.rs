//! Finding a job's buffers and images, and parts of them, by name.

use std::collections::HashMap;

use vkrun::Result;

use super::{
    data::Selection,
    error::{At, invalid, suggest},
    resource::Resource,
};

/// The indices of a job's resources, by every name that they have.
#[derive(Clone, Debug, Default)]
pub(super) struct ResourceNames {
    pub own: HashMap<String, usize>,
    /// By the names of the bindings that hold them.
    pub bound: HashMap<String, Vec<usize>>,
}

/// The ways to read `text` as a name and what follows it, with the longest name first. A name can
/// itself have dots and brackets, as `0.1` and `x[2]` do.
pub(super) fn splits(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let ends = std::iter::once(text.len()).chain(text.rmatch_indices(['[', '.']).map(|(at, _)| at));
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
    pub fn select(&self, list: &[Resource], text: &str) -> Result<(usize, Selection)> {
        let is_known = |(name, _): &(&str, &str)| {
            self.own.contains_key(*name) || self.bound.contains_key(*name)
        };
        let (name, rest) = splits(text).find(is_known).unwrap_or((text, ""));
        Ok((self.find(list, name)?, Selection::parse(rest).at(format_args!("`{text}`"))?))
    }

    /// The resource of that name, or else the one that is bound to the binding of that name.
    fn find(&self, list: &[Resource], name: &str) -> Result<usize> {
        if let Some(&index) = self.own.get(name) {
            return Ok(index);
        }
        let mut bound = self.bound.get(name).into_iter().flatten().copied();
        let first =
            bound.next().ok_or_else(|| unknown_name(name, list.iter().map(Resource::name)))?;
        match bound.find(|&index| index != first) {
            None => Ok(first),
            Some(other) => Err(invalid!(
                "binding `{name}` holds both `{}` and `{}`; use one of those names",
                list[first].name,
                list[other].name
            )),
        }
    }
}
