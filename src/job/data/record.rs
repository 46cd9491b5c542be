//! NumPy's records: arrays whose elements are structs.

use std::{collections::HashMap, fmt};

use serde::{Serialize, Serializer};
use serde_json::Value;
use vkrun::{Result, Scalar, ScalarType};

use super::array::converted_bits;
use crate::job::json::{json_scalar, shortest};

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
    pub(super) descr: String,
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

    /// In bytes, with its padding.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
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
