//! Records: arrays whose elements are structs, from NumPy or from a shader's layout.

use std::{collections::HashMap, fmt, sync::Arc};

use serde::{Serialize, Serializer};
use serde_json::Value;
use vkrun::{Member, Result, Scalar, ScalarType};

use super::{
    Array,
    array::{FileType, converted_bits},
    layout::places,
    npy,
};
use crate::job::{
    error::{At, invalid, require, suggest},
    json::{json_scalar, shortest},
};

/// Where one number lies in some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumberPlace {
    pub offset: usize,
    pub ty: ScalarType,
    /// A `bool` takes one byte in a file, and four in a shader.
    pub size: usize,
}

impl NumberPlace {
    pub fn new(offset: usize, ty: ScalarType) -> Self {
        Self { offset, ty, size: ty.size_bytes() }
    }

    pub fn moved_by(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    pub fn read(self, bytes: &[u8]) -> Scalar {
        let mut bits = [0; 8];
        bits[..self.size].copy_from_slice(&bytes[self.offset..][..self.size]);
        Scalar::from_bits(u64::from_le_bytes(bits), self.ty)
    }

    /// The number for a reader.
    pub fn shown(self, bytes: &[u8]) -> Scalar {
        shortest(self.read(bytes), self.ty)
    }

    /// Copies the number to another place, and converts it if that has another type.
    pub fn copy(self, from: &[u8], target: Self, to: &mut [u8]) -> Result<()> {
        let to = &mut to[target.offset..][..target.size];
        if (self.ty, self.size) == (target.ty, target.size) {
            to.copy_from_slice(&from[self.offset..][..self.size]);
        } else {
            let bits = converted_bits(self.read(from), target.ty)?;
            to.copy_from_slice(&bits.to_le_bytes()[..target.size]);
        }
        Ok(())
    }
}

/// A run of numbers in a record. Nested records are taken apart, as a shader's structs are, so a
/// name may be `inner.b` or `lights[1].x`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub first: NumberPlace,
    pub count: usize,
    /// If NumPy does not know its type, the size of that. Its numbers are then bytes.
    pub unknown_size: Option<usize>,
}

impl Field {
    pub fn places(&self) -> impl Iterator<Item = NumberPlace> + use<> {
        let first = self.first;
        (0..self.count).map(move |index| first.moved_by(index * first.size))
    }
}

/// The type of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// As the header of its file has it.
    pub descr: String,
    size: usize,
    fields: Vec<Field>,
    /// For each field, how many numbers it and the earlier ones have.
    ends: Vec<usize>,
}

impl Record {
    pub(super) fn new(descr: String, size: usize, fields: Vec<Field>) -> Self {
        let ends = fields.iter().scan(0, |end, field| {
            *end += field.count;
            Some(*end)
        });
        Self { descr, size, ends: ends.collect(), fields }
    }

    /// A shader's struct. A member with gaps in it, such as a `mat3`, has a field for each run of
    /// numbers: `m[0]`, `m[1]` and so on.
    /// Offsets are counted from `start`.
    pub(super) fn of_members(members: &[Member], start: usize, size: usize) -> Self {
        let mut fields = Vec::new();
        for member in members {
            let places = places(member);
            let runs = Vec::from_iter(places.chunk_by(|a, b| a.offset + a.size == b.offset));
            fields.extend(runs.iter().enumerate().map(|(index, run)| {
                let suffix = if runs.len() == 1 { String::new() } else { format!("[{index}]") };
                let name = format!("{}{suffix}", member.name());
                Field {
                    name,
                    first: NumberPlace { offset: run[0].offset - start, ..run[0] },
                    count: run.len(),
                    unknown_size: None,
                }
            }));
        }
        fields.sort_by_key(|field| field.first.offset);
        Self::new(npy::record_descr(&fields, size), size, fields)
    }

    /// The members of a shader's struct.
    pub(super) fn member_names(&self) -> Vec<&str> {
        let names = self.fields.iter().map(|it| &*it.name);
        let mut names = Vec::from_iter(names.map(|name| {
            name.strip_suffix(']').and_then(|it| it.rsplit_once('[')).map_or(name, |it| it.0)
        }));
        names.dedup();
        names
    }

    /// The numbers of a field, or of all the fields inside a member of that name.
    pub(super) fn member(&self, name: &str) -> Result<Vec<NumberPlace>> {
        let is_its = |field: &&Field| {
            field
                .name
                .strip_prefix(name)
                .is_some_and(|it| it.is_empty() || it.starts_with(['.', '[']))
        };
        let places = Vec::from_iter(self.fields.iter().filter(is_its).flat_map(Field::places));
        let Some(first) = places.first() else {
            let advice = suggest(name, "members", self.fields.iter().map(|it| &it.name));
            return Err(invalid!("there is no member `{name}`; {advice}"));
        };
        require!(
            places.iter().all(|place| place.ty == first.ty),
            "`{name}` has numbers of several types; name one of its members"
        );
        Ok(places)
    }

    /// The type of a member's numbers, and how many it has.
    pub fn element_of(&self, name: &str) -> Result<(ScalarType, usize)> {
        self.member(name).map(|places| (places[0].ty, places.len()))
    }

    /// In bytes, with its padding.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn has_padding(&self) -> bool {
        self.fields.iter().map(|it| it.count * it.first.size).sum::<usize>() < self.size
    }

    pub fn value_count(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The field that holds number `index` of an array of records, and which of its numbers it is.
    pub(super) fn field_of(&self, index: usize) -> (&Field, usize) {
        let index = index % self.value_count();
        let position = self.ends.partition_point(|&end| end <= index);
        let field = &self.fields[position];
        (field, index + field.count - self.ends[position])
    }

    /// Where number `index` of an array of records lies.
    pub(super) fn place(&self, index: usize) -> NumberPlace {
        let (field, part) = self.field_of(index);
        field.first.moved_by(index / self.value_count() * self.size + part * field.first.size)
    }

    /// The same record with its numbers counted in the order of `other`, if the two have fields of
    /// the same names and lengths.
    pub(super) fn in_order_of(&self, other: &Self) -> Option<Self> {
        let mut own: HashMap<_, _> = self.fields.iter().map(|f| ((&f.name, f.count), f)).collect();
        let fields = other.fields.iter().map(|f| own.remove(&(&f.name, f.count)).cloned());
        let fields = fields.collect::<Option<_>>()?;
        own.is_empty().then(|| Self::new(self.descr.clone(), self.size, fields))
    }
}

impl Array {
    /// Records with all their bytes zero.
    pub fn of_records(record: &Arc<Record>, shape: &[usize]) -> Result<Self> {
        let array = Self::zeros(ScalarType::U8, [shape, &[record.size]].concat())?;
        let array = array.with_interpretation(super::Interpretation::Bytes);
        Ok(array.with_file_type(FileType::Records(record.clone())))
    }

    /// The whole records among these bytes.
    pub fn from_record_bytes(record: &Arc<Record>, mut bytes: Vec<u8>) -> Result<Self> {
        let count = bytes.len() / record.size;
        bytes.truncate(count * record.size);
        let array = Self::new(ScalarType::U8, vec![count, record.size], bytes)?;
        Ok(array.with_file_type(FileType::Records(record.clone())))
    }

    fn own_record(&self) -> Result<&Record> {
        self.record()
            .ok_or_else(|| invalid!("the data is no array of structs, so it has no members"))
    }

    /// One member of each record.
    pub(super) fn member(&self, name: &str) -> Result<Self> {
        let record = self.own_record()?;
        let places = record.member(name)?;
        let (ty, count) = (places[0].ty, places.len());
        let shape = self.outer_shape().iter().copied().chain((count > 1).then_some(count));
        let mut member = Self::zeros(ty, shape.collect())?;
        for index in 0..member.len() {
            let (from, to) =
                (places[index % count].moved_by(index / count * record.size), member.place(index));
            from.copy(self.bytes(), to, member.bytes_mut())?;
        }
        Ok(member)
    }

    /// Sets one member of each record, and converts the values to its type.
    pub fn set_member(&mut self, name: &str, values: &Self) -> Result<()> {
        let record = self.own_record()?;
        require!(values.record().is_none(), "`{name}` takes numbers, and is given records");
        let (places, size) = (record.member(name)?, record.size);
        let (count, records, given) = (places.len(), self.len() / size, values.len());
        require!(
            given == count * records,
            "`{name}` takes {count} × {records} values for {records} structs, and is given {given}"
        );
        (0..given).try_for_each(|index| {
            let to = places[index % count].moved_by(index / count * size);
            let copied = values.place(index).copy(values.bytes(), to, self.bytes_mut());
            copied.at(format_args!("cannot convert element {index}"))
        })
    }
}

/// One record, with its bytes.
pub(super) struct RecordValue<'a>(pub &'a Record, pub &'a [u8]);

/// `{position: [1.0, 2.0], id: 7}`
impl fmt::Display for RecordValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |field: &Field| {
            let values = Vec::from_iter(field.places().map(|at| at.shown(self.1).to_string()));
            match &values[..] {
                [only] => format!("{}: {only}", field.name),
                _ => format!("{}: [{}]", field.name, values.join(", ")),
            }
        };
        write!(f, "{{{}}}", Vec::from_iter(self.0.fields.iter().map(show)).join(", "))
    }
}

impl Serialize for RecordValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = |place: NumberPlace| json_scalar(place.shown(self.1));
        serializer.collect_map(self.0.fields.iter().map(|field| match field.count {
            1 => (&field.name, json(field.first)),
            _ => (&field.name, Value::from_iter(field.places().map(json))),
        }))
    }
}
