//! Versions of Vulkan and SPIR-V.

use std::{fmt, str::FromStr};

use crate::error::{Error, error};

/// A version of Vulkan or of SPIR-V. It shows as `1.3`, or `1.3.239` where the patch is not 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    major: u32,
    minor: u32,
    patch: u32,
}

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor, patch: 0 }
    }

    /// Unpacks Vulkan's encoding of a version.
    pub(crate) const fn from_vulkan(packed: u32) -> Self {
        Self { major: packed >> 22 & 0x7f, minor: packed >> 12 & 0x3ff, patch: packed & 0xfff }
    }

    /// The first number.
    pub const fn major(self) -> u32 {
        self.major
    }

    /// The second number.
    pub const fn minor(self) -> u32 {
        self.minor
    }

    /// The third number.
    pub const fn patch(self) -> u32 {
        self.patch
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { major, minor, patch: 0 } => f.pad(&format!("{major}.{minor}")),
            Self { major, minor, patch } => f.pad(&format!("{major}.{minor}.{patch}")),
        }
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok(&[major, minor]) => Ok(Self::new(major, minor)),
            Ok(&[major, minor, patch]) => Ok(Self { major, minor, patch }),
            _ => Err(error!(InvalidArgument, "`{text}` is not a version such as `1.3`")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_unpack_order_and_parse() {
        let version = Version::from_vulkan(1 << 22 | 3 << 12 | 239);
        assert_eq!(version.to_string(), "1.3.239");
        assert_eq!("1.3.239".parse::<Version>().unwrap(), version);
        assert!(Version::new(1, 3) < version && version < Version::new(1, 10));
        assert!("1".parse::<Version>().is_err());
    }
}
