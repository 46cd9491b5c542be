//! A buffer or image on the host, fitted to the bindings that use it.

use std::{borrow::Cow, sync::Arc};

use vkrun::{Format, ImageType, Result, ScalarType};

use super::spec::Setting;
use crate::{
    data::{self, Array, Meaning},
    error::{invalid, require},
};

/// A buffer or an image, with its first contents.
#[derive(Clone, Debug)]
pub struct Resource {
    pub(super) name: String,
    /// The setting that gave its data.
    pub(super) origin: Setting,
    pub(super) data: Arc<Array>,
    /// None until it is first used.
    pub(super) role: Option<Role>,
    /// As an image or a texel buffer.
    pub(super) format: Option<Format>,
    pub(super) is_untyped: bool,
    pub(super) is_read: bool,
    pub(super) is_written: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Role {
    Buffer,
    /// The lengths are the layers, if it has them, then the axes with the width last.
    Image {
        lengths: Vec<usize>,
        is_arrayed: bool,
    },
}

impl Resource {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn size_bytes(&self) -> u64 {
        self.data.bytes().len() as u64
    }

    /// Whether any dispatch may read it.
    pub fn is_read(&self) -> bool {
        self.is_read
    }

    /// Whether any dispatch may write it.
    pub fn is_written(&self) -> bool {
        self.is_written
    }

    /// Whether it starts as zeros.
    pub fn is_all_zeros(&self) -> bool {
        self.data.bytes().iter().all(|&byte| byte == 0)
    }

    /// Only the first use may convert the data, since earlier ones have accepted it as it is.
    fn may_convert(&self, convert: bool) -> bool {
        convert && self.role.is_none()
    }

    fn take_role(&mut self, role: Role) -> Result<()> {
        let name = &self.name;
        require!(
            self.role.as_ref().is_none_or(|earlier| *earlier == role),
            "`{name}` is also used as another kind of buffer or image"
        );
        self.role = Some(role);
        Ok(())
    }

    /// Uses it as a buffer of any of these types. With no types, anything will do.
    pub(super) fn use_as_buffer(&mut self, types: &[ScalarType], convert: bool) -> Result<()> {
        let (name, found) = (&self.name, self.data.ty());
        let is_exempt = self.is_untyped || self.data.meaning() == Meaning::Bytes;
        match types.first() {
            Some(&wanted) if !is_exempt && !types.contains(&found) => {
                if self.may_convert(convert || found == ScalarType::Bool) {
                    self.data = Arc::new(self.data.convert(wanted)?);
                } else if found == ScalarType::U8 {
                    // Packed bytes are common. Bytes that were meant as floats are a mistake.
                    if wanted.is_float() && !self.is_all_zeros() {
                        log::warn!(
                            "the u8 data of `{name}` is taken as the bytes of {wanted} values; \
                             --convert converts it, and `--untyped {name}` ends this warning"
                        );
                    }
                } else {
                    let convert =
                        if self.role.is_none() { "--convert to convert it, or " } else { "" };
                    return Err(invalid!(
                        "the data is {found}, but the shader declares {wanted}; add {convert}\
                         `--untyped {name}` to pass its bytes as they are"
                    ));
                }
            }
            _ => {}
        }
        self.take_role(Role::Buffer)
    }

    /// Uses it as an image, or as a texel buffer.
    pub(super) fn use_as_texels(
        &mut self,
        image: &ImageType,
        is_buffer: bool,
        convert: bool,
    ) -> Result<()> {
        let known = self.format.or(image.format());
        if let (Some(format), Some(declared)) = (known, image.format()) {
            let name = &self.name;
            require!(
                format == declared,
                "`{name}` is {format}, but the shader declares {declared}"
            );
        }
        let (role, channels) = if is_buffer {
            let has_channels = known.is_none() || self.data.meaning() == Meaning::Pixels;
            let channels = match *self.data.shape() {
                [_, .., channels @ 1..=4] if has_channels => Some(channels),
                _ => None,
            };
            (Role::Buffer, channels)
        } else {
            let (lengths, channels) = data::split_shape(&self.data, &axes(image))?;
            (Role::Image { lengths, is_arrayed: image.is_arrayed() }, Some(channels))
        };
        let format = match known {
            Some(format) => format,
            None => {
                data::natural_format(self.data.ty(), channels.unwrap_or(1), image.scalar_type())?
            }
        };
        let is_exempt = self.is_untyped || (is_buffer && self.data.meaning() == Meaning::Bytes);
        if !is_exempt
            && let Cow::Owned(fitted) = data::fit_to_format(&self.data, channels, format, convert)?
        {
            let name = &self.name;
            require!(self.role.is_none(), "`{name}` is also used as data that is not {format}");
            self.data = Arc::new(fitted);
        }
        self.format = Some(format);
        self.take_role(role)
    }
}

fn axes(image: &ImageType) -> Vec<&'static str> {
    let axes =
        ["DEPTH", "HEIGHT", "WIDTH"].into_iter().skip(3 - image.dimensions().min(3) as usize);
    image.is_arrayed().then_some("LAYERS").into_iter().chain(axes).collect()
}
