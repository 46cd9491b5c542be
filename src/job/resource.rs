//! A buffer or image on the host, fitted to the bindings that use it.

use std::{borrow::Cow, ops::Range, slice, sync::Arc};

use vkrun::{Block, Format, ImageType, Member, Result, ScalarType};

use super::spec::Setting;
use crate::job::{
    data::{self, Array, Element, Fit, Interpretation, Packing, Selection},
    error::{At, invalid, require},
};

/// A buffer or an image, with its first contents.
#[derive(Clone, Debug)]
pub struct Resource {
    pub(super) name: String,
    /// The setting that gave its data.
    pub(super) origin: Setting,
    pub(super) data: Arc<Array>,
    /// The bytes that the device gets in place of the data's own, and how they were made.
    pub(super) packed: Option<Arc<(Vec<u8>, Packing)>>,
    /// None until it is first used.
    pub(super) role: Option<Role>,
    /// As an image or a texel buffer.
    pub(super) format: Option<Format>,
    /// What a shader sees in it, if that has members.
    structure: Option<Element>,
    /// The types and layouts that it was last checked against. Each round would repeat the checks.
    checked: Vec<(Vec<ScalarType>, Vec<Block>)>,
    pub(super) is_untyped: bool,
    /// Whether its data took its type from its first use, and so takes its layout too.
    pub(super) is_typeless: bool,
    /// Whether its buffer starts unset.
    pub(super) is_uninit: bool,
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
    pub(super) fn new(name: &str, origin: &Setting, data: Arc<Array>) -> Self {
        Self {
            name: name.to_owned(),
            origin: origin.clone(),
            data,
            packed: None,
            role: None,
            format: None,
            structure: None,
            checked: Vec::new(),
            is_untyped: false,
            is_typeless: false,
            is_uninit: false,
            is_read: false,
            is_written: false,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn size_bytes(&self) -> u64 {
        self.device_bytes().len() as u64
    }

    pub(super) fn device_bytes(&self) -> &[u8] {
        self.packed.as_ref().map_or(self.data.bytes(), |packed| &packed.0)
    }

    pub(super) fn note_struct(&mut self, element: Element) {
        self.structure = self
            .structure
            .take()
            .or(Some(element).filter(|it| it.record().or(it.header()).is_some()));
    }

    /// A part of the device's bytes. A member that the data lacks is looked for in the shader's struct.
    pub(super) fn select(&self, bytes: Vec<u8>, selection: &Selection) -> Result<Array> {
        if selection.is_whole() {
            return self.read_back(bytes);
        }
        let Some(structure) = self.structure.as_ref().filter(|_| selection.member().is_some())
        else {
            return selection.apply(&self.read_back(bytes)?);
        };
        let own = self.data.record().map(|_| selection.apply(&self.read_back(bytes.clone())?));
        match own {
            Some(Ok(member)) => Ok(member),
            _ => select_member(structure, bytes, selection),
        }
    }

    /// The same resource with only some of its rows.
    pub(super) fn narrowed(&self, rows: Option<&(Range<usize>, usize)>) -> Result<Cow<'_, Self>> {
        let Some(rows) = rows else { return Ok(Cow::Borrowed(self)) };
        let data = Arc::new(Selection::of_rows(&rows.0).apply(&self.data)?);
        let narrow = |(bytes, packing): &(Vec<u8>, Packing)| {
            Arc::new((bytes[byte_range(bytes.len(), rows)].to_vec(), packing.clone()))
        };
        Ok(Cow::Owned(Self { data, packed: self.packed.as_deref().map(narrow), ..self.clone() }))
    }

    /// Lets two resources take each other's place.
    pub(super) fn make_interchangeable(&mut self, other: &mut Self) -> Result<()> {
        let describe = |it: &Self| {
            let ty = it.data.record().map_or(it.data.ty().name(), |_| "structs");
            format!("`{}` is {ty} of shape {:?}", it.name, it.data.element_shape())
        };
        let form = |it: &Self| (it.data.ty(), it.data.len(), it.size_bytes());
        let are_used_alike = self.role.is_none()
            || other.role.is_none()
            || (&self.role, self.format) == (&other.role, other.format);
        require!(
            form(self) == form(other) && are_used_alike,
            "data that is swapped must have one type, size and layout, but {} and {}",
            describe(self),
            describe(other)
        );
        // A name keeps its shape whichever of the two it stands for, so flat data takes the other's.
        if self.data.shape() != other.data.shape() {
            let error = invalid!(
                "data that is swapped must have one shape, but {} and {}",
                describe(self),
                describe(other)
            );
            let (flat, shaped) = if self.data.shape().len() == 1 {
                (&mut *self, &*other)
            } else {
                (&mut *other, &*self)
            };
            if flat.data.shape().len() > 1 || flat.packed.is_some() {
                return Err(error);
            }
            flat.data = Arc::new(shaped.data.with_bytes(flat.data.copy_of_bytes()?)?);
        }
        let role = self.role.take().or(other.role.take());
        let (format, structure) =
            (self.format.or(other.format), self.structure.take().or(other.structure.take()));
        for it in [self, other] {
            (it.role, it.format, it.structure) = (role.clone(), format, structure.clone());
            (it.is_read, it.is_written) = (true, true);
        }
        Ok(())
    }

    /// What the device's bytes are in the type and shape of the data.
    fn read_back(&self, bytes: Vec<u8>) -> Result<Array> {
        match self.packed.as_deref() {
            Some((_, packing)) => {
                packing.unpack(&bytes, &self.data).at(format_args!("`{}`", self.name))
            }
            None => self.data.with_bytes(bytes),
        }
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

    /// Refuses data of a type that nothing is known of, unless its bytes are asked for.
    pub(super) fn check_type_is_known(&self) -> Result<()> {
        let Some(unknown) = self.data.unknown_type().filter(|_| !self.is_untyped) else {
            return Ok(());
        };
        let or = if unknown.name.ends_with("V2") {
            ", or name the type, as in bf16:FILE.npy"
        } else {
            ""
        };
        Err(invalid!(
            "the data has the type `{:.40}`, whose values vkrun does not know; add `--untyped {}` to \
             pass its bytes as they are{or}",
            unknown.name,
            self.name
        ))
    }

    /// Uses it as a buffer of any of these types and layouts. Where there are none, any will do.
    pub(super) fn use_as_buffer(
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
    pub(super) fn use_through_pointer(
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
                    "the data does not fit: {why}; add {convert}`--untyped {name}` to pass its bytes as they are"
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
    pub(super) fn use_as_texels(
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

/// Where some of `count` rows lie among so many bytes.
pub(super) fn byte_range(bytes: usize, (rows, count): &(Range<usize>, usize)) -> Range<usize> {
    let row_bytes = bytes / count.max(&1);
    rows.start * row_bytes..rows.end * row_bytes
}

fn select_member(structure: &Element, mut bytes: Vec<u8>, selection: &Selection) -> Result<Array> {
    let start = structure.header().map_or(0, |header| header.size()).min(bytes.len());
    let array = bytes.split_off(start);
    let views = [(structure.header(), bytes), (structure.record(), array)].into_iter();
    let found = views.filter_map(|(record, bytes)| Some(Array::from_record_bytes(record?, bytes)));
    let found = found.map(|records| selection.apply(&records?)).reduce(Result::or);
    found.unwrap_or_else(|| Err(invalid!("the shader has no struct there")))
}

fn axes(image: &ImageType) -> Vec<&'static str> {
    let axes =
        ["DEPTH", "HEIGHT", "WIDTH"].into_iter().skip(3 - image.dimensions().min(3) as usize);
    image.is_arrayed().then_some("LAYERS").into_iter().chain(axes).collect()
}
