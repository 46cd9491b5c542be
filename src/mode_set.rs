//! Sets of modes, which flags and environment variables spell as lists.

/// Defines a set of an enum's variants, and their names. The words `on` and `1` stand for the
/// constant that is given as `on`, and `all` for the one that is given as `all`.
macro_rules! mode_set {
    (
        $(#[$set_doc:meta])* $set:ident of $mode:ident, $noun:literal,
        on = $on:ident, all = $all:ident;
        $(#[$name_doc:meta])* $($variant:ident = $name:literal),+
    ) => {
        impl $mode {
            const ALL: &[Self] = &[$(Self::$variant),+];

            $(#[$name_doc])*
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),+
                }
            }
        }

        impl std::fmt::Display for $mode {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        $(#[$set_doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $set(u8);

        impl $set {
            /// No mode.
            pub const NONE: Self = Self(0);

            /// These modes and one more.
            pub const fn with(self, mode: $mode) -> Self {
                Self(self.0 | 1 << mode as u8)
            }

            /// These modes but one.
            pub const fn without(self, mode: $mode) -> Self {
                Self(self.0 & !(1 << mode as u8))
            }

            /// Whether the mode is among them.
            pub const fn contains(self, mode: $mode) -> bool {
                self.0 >> mode as u8 & 1 == 1
            }

            /// Whether there is none.
            pub const fn is_empty(self) -> bool {
                self.0 == 0
            }

            /// The modes.
            pub fn iter(self) -> impl Iterator<Item = $mode> {
                $mode::ALL.iter().copied().filter(move |&mode| self.contains(mode))
            }
        }

        impl From<$mode> for $set {
            fn from(mode: $mode) -> Self {
                Self::NONE.with(mode)
            }
        }

        impl FromIterator<$mode> for $set {
            fn from_iter<I: IntoIterator<Item = $mode>>(modes: I) -> Self {
                modes.into_iter().fold(Self::NONE, Self::with)
            }
        }

        impl std::str::FromStr for $set {
            type Err = $crate::error::Error;

            fn from_str(text: &str) -> $crate::error::Result<Self> {
                if let Some(is_on) = $crate::env::switch(text) {
                    return Ok(if is_on { Self::$on } else { Self::NONE });
                }
                let text = text.to_ascii_lowercase();
                text.split(',').map(str::trim).try_fold(Self::NONE, |modes, word| match word {
                    $($name => Ok(modes.with($mode::$variant)),)+
                    "all" => Ok(Self(modes.0 | Self::$all.0)),
                    _ => Err($crate::error::error!(
                        InvalidArgument,
                        "`{word}` is not a {} mode; they are {}",
                        $noun,
                        $crate::error::list($mode::ALL)
                    )),
                })
            }
        }

        impl std::fmt::Display for $set {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let names: Vec<_> = self.iter().map($mode::name).collect();
                f.pad(&if names.is_empty() { "off".to_owned() } else { names.join(",") })
            }
        }

        impl std::fmt::Debug for $set {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_set().entries(self.iter()).finish()
            }
        }
    };
}

pub(crate) use mode_set;
