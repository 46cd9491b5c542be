//! Checks an array's rows and records against the layout that a shader gives its buffer.

use std::collections::{BTreeMap, HashMap, HashSet};

use vkrun::{Block, Member, Result, ScalarType};

use super::{
    Array, Interpretation,
    array::{checked_size, zeroed},
    record::{Field, NumberPlace, Record},
};
use crate::job::error::At;

/// How many bytes of a record are checked against the layout. It is also the size of the largest
/// record that is repacked.
const MAX_RECORD_BYTES: usize = 256 << 10;

/// Whether an array's numbers lie at the offsets where the shader reads them.
#[derive(Debug, PartialEq)]
pub enum Fit {
    Right,
    /// Perhaps not, for this reason.
    Doubtful(String),
    /// They do not, for this reason. The packing, if there is one, would fix that.
    Wrong(String, Option<Packing>),
}

/// How the numbers of each row or record move to their places in a shader's element, and back.
#[derive(Clone, Debug, PartialEq)]
pub struct Packing {
    host_stride: usize,
    device_stride: usize,
    /// Each number's place on the host and on the device.
    moves: Vec<(NumberPlace, NumberPlace)>,
}

impl Packing {
    pub fn pack(&self, array: &Array) -> Result<Vec<u8>> {
        let rows = array.bytes().chunks_exact(self.host_stride);
        let mut packed = zeroed(checked_size(self.device_stride, &[rows.len()])?)?;
        for (index, (row, to)) in rows.zip(packed.chunks_exact_mut(self.device_stride)).enumerate()
        {
            let moved =
                self.moves.iter().try_for_each(|&(host, device)| host.copy(row, device, to));
            moved.at(format_args!("cannot convert element {index}"))?;
        }
        Ok(packed)
    }

    /// `original` with the values that `packed` has now. Fields that the shader lacks stay.
    pub fn unpack(&self, packed: &[u8], original: &Array) -> Result<Array> {
        let mut bytes = original.copy_of_bytes()?;
        let rows = bytes.chunks_exact_mut(self.host_stride);
        for (index, (row, from)) in rows.zip(packed.chunks_exact(self.device_stride)).enumerate() {
            let moved =
                self.moves.iter().try_for_each(|&(host, device)| device.copy(from, host, row));
            moved.at(format_args!(
                "cannot convert element {index} back to the type that it came in"
            ))?;
        }
        original.with_bytes(bytes)
    }
}

/// The best fit among a binding's aliases. With no layout, anything fits.
pub fn fit_to_layouts(array: &Array, layouts: &[Block]) -> Fit {
    let fits = layouts.iter().map(|layout| match array.record() {
        Some(record) => fit_records(record, array.bytes().len(), layout),
        None => fit_numbers(array, layout),
    });
    let rank = |fit: &Fit| match fit {
        Fit::Right => 0,
        Fit::Doubtful(_) => 1,
        Fit::Wrong(_, packing) => 2 + u8::from(packing.is_none()),
    };
    fits.min_by_key(rank).unwrap_or(Fit::Right)
}

/// A member's numbers, in the order in which they are stored.
pub(super) fn places(member: &Member) -> Vec<NumberPlace> {
    let place =
        |index| NumberPlace::new(member.offset_bytes_of(index) as usize, member.scalar_type());
    let mut places: Vec<NumberPlace> = (0..member.count()).map(place).collect();
    places.sort_by_key(|place| place.offset);
    places
}

/// What a buffer repeats from its start: its array's element, or else the whole block.
pub(super) struct BufferElement<'a> {
    pub members: &'a [Member],
    places: Vec<NumberPlace>,
    pub stride: usize,
    pub is_repeated: bool,
}

impl<'a> BufferElement<'a> {
    /// None if other members come before the array.
    pub fn of(layout: &'a Block) -> Option<Self> {
        let (stride, members) = match layout.array() {
            Some(_) if !layout.members().is_empty() => return None,
            Some(array) => array,
            None => (layout.size_bytes(), layout.members()),
        };
        let places: Vec<NumberPlace> = members.iter().flat_map(places).collect();
        let (stride, is_repeated) = (stride as usize, layout.array().is_some());
        let is_inside = places.iter().map(|at| at.offset + at.size).max()? <= stride;
        is_inside.then_some(Self { members, places, stride, is_repeated })
    }

    fn packing(
        &self,
        host_stride: usize,
        from: impl Iterator<Item = NumberPlace>,
        times: usize,
    ) -> Packing {
        let element = |index| self.places.iter().map(move |at| at.moved_by(index * self.stride));
        let moves = from.zip((0..times).flat_map(element)).collect();
        Packing { host_stride, device_stride: times * self.stride, moves }
    }

    /// Whether it is bare unsigned words or bytes, from which shaders decode any data themselves.
    fn is_raw(&self) -> bool {
        matches!(self.members, [only] if only.name().is_empty()
            && matches!(only.scalar_type(), ScalarType::U8 | ScalarType::U32))
    }
}

/// How an array that has no records fits.
fn fit_numbers(array: &Array, layout: &Block) -> Fit {
    let (stride, element) = layout.array().unwrap_or_default();
    let (ty, last) = (array.ty(), array.shape().last().copied().unwrap_or(1));
    let mut members = layout.members().iter().chain(element);
    // NumPy's default type, which is easily saved by mistake.
    let is_too_wide = ty == ScalarType::F64 && members.all(|it| it.scalar_type().size_bytes() < 8);
    let count: u32 = element.iter().map(Member::count).sum();
    let has_rows = array.shape().len() > 1 && last == count as usize;
    match BufferElement::of(layout).map(|element| fit_rows(array, &element)) {
        Some(Fit::Right) | None if is_too_wide => {
            Fit::Doubtful(format!("it is {ty}, and the shader declares no member of that size"))
        }
        Some(fit) => fit,
        None if has_rows && last * ty.size_bytes() != stride as usize => Fit::Doubtful(format!(
            "its rows take {} bytes, but the shader's elements have a stride of {stride} bytes",
            last * ty.size_bytes()
        )),
        None => Fit::Right,
    }
}

/// The last axes of an array are a row if they hold as many numbers as an element does.
fn fit_rows(array: &Array, element: &BufferElement<'_>) -> Fit {
    let (ty, stride, count) = (array.ty(), element.stride, element.places.len());
    let size = ty.size_bytes();
    let is_bytes = ty == ScalarType::U8 && element.places.iter().any(|place| place.ty != ty);
    if is_bytes || array.interpretation() == Interpretation::Bytes || array.is_empty() {
        return Fit::Right;
    }
    let spacing = format!("the shader's elements have a stride of {stride} bytes");
    let wrong = |rows: String| {
        let row = (0..count).map(|index| NumberPlace::new(index * size, ty));
        Fit::Wrong(format!("{rows}, but {spacing}"), Some(element.packing(count * size, row, 1)))
    };
    let shape = array.shape();
    if shape.len() > 1 {
        for length in (0..shape.len()).rev().map(|axis| shape[axis..].iter().product::<usize>()) {
            if length * size == stride {
                return Fit::Right;
            }
            if length == count && (element.is_repeated || length == array.len()) {
                return wrong(format!("its rows of {count} × {ty} take {} bytes", count * size));
            }
        }
    }
    let has_padding = element.places.iter().map(|place| place.size).sum::<usize>() < stride;
    let last = shape.last().copied().unwrap_or(1);
    let fills_padding =
        || array.bytes().chunks(stride).any(|chunk| chunk.iter().skip(size).any(|&byte| byte != 0));
    match (element.members, count) {
        _ if !element.is_repeated => Fit::Right,
        // `std140` pads each number of an array.
        (_, 1) if has_padding && shape.len() == 1 && fills_padding() => {
            wrong(format!("its {ty} values lie {size} bytes apart"))
        }
        _ if has_padding && !(last * size).is_multiple_of(stride) => {
            Fit::Doubtful(format!("its last axis takes {} bytes, but {spacing}", last * size))
        }
        ([_], 4) if shape.len() > 1 && last == 3 => {
            Fit::Doubtful("its rows have 3 values, but the shader's elements have 4".to_owned())
        }
        _ => Fit::Right,
    }
}

fn fit_records(record: &Record, total_bytes: usize, layout: &Block) -> Fit {
    let Some(why) = misfit(record, total_bytes, layout) else { return Fit::Right };
    match BufferElement::of(layout) {
        Some(element) if element.is_raw() => Fit::Doubtful(why),
        Some(element) if element.is_repeated || total_bytes == record.size() => {
            Fit::Wrong(why, record_packing(record, &element))
        }
        _ => Fit::Wrong(why, None),
    }
}

/// The first reason why the shader would misread the records.
fn misfit(record: &Record, total_bytes: usize, layout: &Block) -> Option<String> {
    let size = record.size();
    let (stride, element) =
        layout.array().map_or((0, &[][..]), |(n, members)| (n as usize, members));
    let start = element.iter().map(Member::offset_bytes).min().unwrap_or(layout.size_bytes());
    // The pattern repeats after the larger of the record's size and the element's stride.
    let period = if stride == 0 { 0 } else { stride.max(size) };
    let end = total_bytes.min(start as usize + period).min(MAX_RECORD_BYTES);

    let mut unmet: BTreeMap<usize, (NumberPlace, &str)> = BTreeMap::new();
    let repeats = (0..period.min(end)).step_by(stride.max(1)).map(|shift| (element, shift));
    for (members, shift) in [(layout.members(), 0)].into_iter().chain(repeats) {
        for member in members {
            let moved = places(member).into_iter().map(|place| place.moved_by(shift));
            unmet.extend(
                moved.filter(|at| at.offset < end).map(|at| (at.offset, (at, member.name()))),
            );
        }
    }
    let other_stride = || {
        format!(
            "its records take {size} bytes, but the shader's elements have a stride of {stride} \
             bytes"
        )
    };
    let all = unmet.clone();
    let names: HashSet<&str> = layout.members().iter().chain(element).map(Member::name).collect();
    let mut stray = None;
    for index in (0..).take_while(|&index| record.place(index).offset < end) {
        let (place, (field, part)) = (record.place(index), record.field_of(index));
        let NumberPlace { offset, ty, .. } = place;
        let before_end = all.range(..offset + place.size).rev().map(|(_, met)| *met);
        let met = before_end.take_while(|(member, _)| offset < member.offset + member.size).last();
        let name = &field.name;
        if part == 0 && names.contains(&**name) && met.is_none_or(|(_, met)| met != name) {
            if offset >= size {
                return Some(other_stride());
            }
            return Some(format!("field `{name}` is at byte {offset}, and the shader's is not"));
        }
        match met {
            Some((member, _)) if agrees(field, place, member) => _ = unmet.remove(&member.offset),
            Some((member, member_name)) => {
                let ty = field.unknown_size.map_or(ty.to_string(), |size| format!("V{size}"));
                let of = if member_name.is_empty() {
                    String::new()
                } else {
                    format!(" (`{member_name}`)")
                };
                return Some(format!(
                    "field `{name}` is {ty} at byte {offset}, but the shader declares {} at byte \
                     {}{of}",
                    member.ty, member.offset
                ));
            }
            None => stray = stray.or(Some((name, offset))),
        }
    }
    let divides =
        size.is_multiple_of(stride.max(1)) || stride.is_multiple_of(size) && stray.is_none();
    if !divides && layout.members().is_empty() {
        return Some(other_stride());
    }
    // Either side may spell out padding that the other leaves unnamed, but not both.
    let ((name, offset), (missed, _)) = stray.zip(unmet.first_key_value())?;
    Some(format!(
        "field `{name}` lies in the shader's padding at byte {offset}, and no field lies at byte \
         {missed}"
    ))
}

fn agrees(field: &Field, place: NumberPlace, member: NumberPlace) -> bool {
    match (field.unknown_size, place.ty) {
        (Some(size), _) => size.is_multiple_of(member.size),
        (None, ScalarType::Bool) => member.size == 1,
        (None, ScalarType::F16) if member.ty == ScalarType::U16 => place.offset == member.offset,
        (None, _) => place == member,
    }
}

/// If every member has a field of the same name, members are matched by name. Otherwise the numbers
/// are matched in order.
fn record_packing(record: &Record, element: &BufferElement<'_>) -> Option<Packing> {
    let (size, fields) = (record.size(), record.fields());
    if size > MAX_RECORD_BYTES || fields.iter().any(|field| field.unknown_size.is_some()) {
        return None;
    }
    let by_name: HashMap<&str, &Field> = fields.iter().map(|field| (&*field.name, field)).collect();
    let namesake = |member: &Member| {
        by_name.get(member.name()).copied().filter(|field| field.count == member.count() as usize)
    };
    if let Some(named) = element.members.iter().map(namesake).collect::<Option<Vec<_>>>() {
        return Some(element.packing(size, named.into_iter().flat_map(Field::places), 1));
    }
    let mut index = 0;
    for member in element.members {
        if by_name.get(member.name()).is_some_and(|field| field.first != record.place(index)) {
            return None;
        }
        index += member.count() as usize;
    }
    let (count, wanted) = (record.value_count(), element.places.len());
    let is_whole = count == wanted || element.is_repeated && count.is_multiple_of(wanted);
    is_whole.then(|| element.packing(size, fields.iter().flat_map(Field::places), count / wanted))
}
