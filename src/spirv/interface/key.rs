//! How a caller names a binding or a constant.

use std::fmt;

/// Names a binding of a kernel: by name, as `"BINDING"` or `"SET.BINDING"`, by its number in set
/// 0, or as `(set, binding)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BindingKey<'a> {
    /// Its instance, sole member or block name, or its numbers as text.
    Name(&'a str),
    /// Its set and binding.
    Number(u32, u32),
}

impl BindingKey<'_> {
    /// The set and the binding, unless it is a name.
    pub(crate) fn numbers(self) -> Option<(u32, u32)> {
        match self {
            Self::Number(set, binding) => Some((set, binding)),
            Self::Name(text) => {
                let (set, binding) = text.split_once('.').unwrap_or(("0", text));
                set.parse().ok().zip(binding.parse().ok())
            }
        }
    }
}

impl<'a> From<&'a str> for BindingKey<'a> {
    #[inline]
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl<'a> From<&'a String> for BindingKey<'a> {
    fn from(name: &'a String) -> Self {
        Self::Name(name)
    }
}

impl From<u32> for BindingKey<'_> {
    #[inline]
    fn from(binding: u32) -> Self {
        Self::Number(0, binding)
    }
}

impl From<(u32, u32)> for BindingKey<'_> {
    #[inline]
    fn from((set, binding): (u32, u32)) -> Self {
        Self::Number(set, binding)
    }
}

impl fmt::Display for BindingKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Number(set, binding) => write!(f, "{set}.{binding}"),
        }
    }
}

/// Names a specialisation constant: by name, or by its id as a number or as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SpecKey<'a> {
    /// Its [name](crate::SpecConstant::name), or its id as text.
    Name(&'a str),
    /// Its `constant_id`.
    Id(u32),
}

impl<'a> From<&'a str> for SpecKey<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl<'a> From<&'a String> for SpecKey<'a> {
    fn from(name: &'a String) -> Self {
        Self::Name(name)
    }
}

impl From<u32> for SpecKey<'_> {
    fn from(id: u32) -> Self {
        Self::Id(id)
    }
}

impl fmt::Display for SpecKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Id(id) => id.fmt(f),
        }
    }
}
