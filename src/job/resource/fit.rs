//! Checks a resource's data against each binding that uses it, and converts it where it may.

use std::{borrow::Cow, slice, sync::Arc};

use vkrun::{Block, ImageType, Member, Result, ScalarType};

use super::{Resource, Role};
use crate::job::{
    data::{self, Fit, Interpretation},
    error::{invalid, require},
};

impl Resource {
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

    /// Refuses data of a type that nothing is known of, unless its bytes are asked for.
    pub(in crate::job) fn check_type_is_known(&self) -> Result<()> {
        let Some(unknown) = self.data.unknown_type().filter(|_| !self.is_untyped) else {
            return Ok(());
        };
        let or = if unknown.name.ends_with("V2") {
            ", or name the type, as in bf16:FILE.npy"
        } else {
            ""
        };
        Err(invalid!(
            "the data has the type `{:.40}`, whose values vkrun does not know; add `--untyped {}` \
             to pass its bytes as they are{or}",
            unknown.name,
            self.name
        ))
    }

    /// Uses it as a buffer of any of these types and layouts. Where there are none, any will do.
    pub(in crate::job) fn use_as_buffer(
        &mut self,
        types: &[ScalarType],
        layouts: &[Block],
        convert: bool,
    ) -> Result<()> {
        if self.was_checked(types, layouts) {
            return Ok(());
        }
        self.fit_type(types, convert)?;
        if !self.is_untyped && !layouts.is_empty() {
            self.fit_layout(layouts, convert)?;
        }
        self.take_role(Role::Buffer)
    }

    /// Uses it through a pointer to `pointee`, if that is known.
    pub(in crate::job) fn use_through_pointer(
        &mut self,
        pointee: Option<&Block>,
        convert: bool,
    ) -> Result<()> {
        let Some(layout) = pointee else { return self.use_as_buffer(&[], &[], false) };
        let element = layout.array().map_or(&[][..], |(_, members)| members);
        let mut types =
            Vec::from_iter(layout.members().iter().chain(element).map(Member::scalar_type));
        types.dedup();
        if let [_] = types[..] {
            match self.fit_type(&types, convert) {
                // A shader can cast a pointer, so data of another type may be meant.
                Err(error) if !self.may_convert(convert) => {
                    log::warn!("`{}` passes as it is, though {error}", self.name);
                    return self.take_role(Role::Buffer);
                }
                fitted => fitted?,
            }
        }
        self.use_as_buffer(&[], slice::from_ref(layout), convert)
    }

    /// Notes a check that is about to be made, and says whether it has been made before.
    fn was_checked(&mut self, types: &[ScalarType], layouts: &[Block]) -> bool {
        const MOST: usize = 16;
        let is_known = self.checked.iter().any(|it| it.0 == types && it.1 == layouts);
        if !is_known {
            self.checked.truncate(MOST - 1);
            self.checked.insert(0, (types.to_vec(), layouts.to_vec()));
        }
        is_known
    }

    fn fit_layout(&mut self, layouts: &[Block], convert: bool) -> Result<()> {
        let name = &self.name;
        match (data::fit_to_layouts(&self.data, layouts), self.packed.as_deref()) {
            (Fit::Wrong(_, Some(packing)), Some((_, earlier))) if packing == *earlier => {}
            (_, Some(_)) => {
                return Err(invalid!("`{name}` was converted for a binding with another layout"));
            }
            (Fit::Right, None) => {}
            (Fit::Doubtful(why), None) => log::warn!(
                "`{name}` passes as it is, though {why}; `--untyped {name}` ends this warning"
            ),
            (Fit::Wrong(_, Some(packing)), None)
                if self.may_convert(convert || self.is_typeless) =>
            {
                self.packed = Some(Arc::new((packing.pack(&self.data)?, packing)));
            }
            (Fit::Wrong(why, packing), None) => {
                let can_convert = packing.is_some() && self.role.is_none();
                let convert = if can_convert {
                    "--convert to lay it out as the shader does, or "
                } else {
                    ""
                };
                return Err(invalid!(
                    "the data does not fit: {why}; add {convert}`--untyped {name}` to pass its \
                     bytes as they are"
                ));
            }
        }
        Ok(())
    }

    fn fit_type(&mut self, types: &[ScalarType], convert: bool) -> Result<()> {
        let (name, found) = (&self.name, self.data.ty());
        let is_exempt = self.is_untyped || self.data.interpretation() == Interpretation::Bytes;
        let is_half_as_bits =
            matches!(found, ScalarType::F16 | ScalarType::Bf16) && types.contains(&ScalarType::U16);
        match types.first() {
            Some(&wanted) if !is_exempt && !types.contains(&found) => {
                if self.may_convert(convert || found == ScalarType::Bool) {
                    self.data = Arc::new(self.data.convert(wanted)?);
                } else if is_half_as_bits {
                    log::info!("the shader takes the {found} values of `{name}` as their bits");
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
        Ok(())
    }

    /// Uses it as an image, or as a texel buffer.
    pub(in crate::job) fn use_as_texels(
        &mut self,
        image: &ImageType,
        is_buffer: bool,
        convert: bool,
    ) -> Result<()> {
        require!(self.packed.is_none(), "`{}` was converted for a buffer's layout", self.name);
        let known = self.format.or(image.format());
        if let (Some(format), Some(declared)) = (known, image.format()) {
            let name = &self.name;
            require!(
                format == declared,
                "`{name}` is {format}, but the shader declares {declared}"
            );
        }
        let (role, channels) = if is_buffer {
            let has_channels =
                known.is_none() || self.data.interpretation() == Interpretation::Pixels;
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
        let is_exempt =
            self.is_untyped || (is_buffer && self.data.interpretation() == Interpretation::Bytes);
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
