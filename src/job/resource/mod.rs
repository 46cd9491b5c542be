//! A buffer or image on the host.

mod fit;

use std::{borrow::Cow, ops::Range, sync::Arc};

use vkrun::{Block, Format, Result, ScalarType};

use super::spec::Setting;
use crate::job::{
    data::{Array, Element, Packing, Selection},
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

    /// A part of the device's bytes. A member that the data lacks is looked for in the shader's
    /// struct.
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
        // A name keeps its shape whichever of the two it stands for, so flat data takes the
        // other's.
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
