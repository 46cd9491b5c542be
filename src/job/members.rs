//! The push constants and uniforms of a dispatch.

use vkrun::{
    Binding, BindingKind, Block, EntryPoint, Member, Result, Scalar, ScalarType, Specialization,
};

use super::{
    key::Key,
    resources::{Part, Resources},
    slots::key_of,
    spec::Setting,
};
use crate::job::{
    data::{Element, parse_count, split_list},
    error::{invalid, quoted_list, require, suggest},
};

/// A push constant, or a member of a uniform block.
#[derive(Clone, Debug)]
pub(super) struct MemberValue {
    /// The set and binding of its uniform block.
    pub block: Option<(u32, u32)>,
    pub name: String,
    pub value: MemberData,
}

#[derive(Clone, Debug)]
pub(super) enum MemberData {
    Scalars(Vec<Scalar>),
    Addresses(Vec<Part>),
}

pub(super) fn member_value(
    setting: &Setting,
    entry: &EntryPoint,
    interface: &Specialization,
    resources: &mut Resources<'_>,
) -> Result<MemberValue> {
    let (block, member) = if setting.key == Key::Push {
        (None, push_constant(&setting.name, interface)?)
    } else {
        let (binding, member) = uniform_member(&setting.name, entry, interface)?;
        (Some(key_of(binding)), member)
    };
    let value = match parse_values(&setting.value, member.scalar_type()) {
        Ok(values) => {
            for value in &values {
                let bits = member.bits_of(*value)?;
                require!(bits == 0 || !member.is_pointer(), "a pointer takes data, a buffer or 0");
            }
            MemberData::Scalars(values)
        }
        // Some shaders take an address as a plain 64-bit integer.
        Err(_) if member.scalar_type() == ScalarType::U64 => {
            MemberData::Addresses(addresses(setting, member, resources)?)
        }
        Err(error) => return Err(error),
    };
    let given = match &value {
        MemberData::Scalars(values) => values.len(),
        MemberData::Addresses(parts) => parts.len(),
    };
    let (name, count, ty) = (member.name(), member.count(), member.scalar_type());
    require!(given == count as usize, "`{name}` holds {count} × {ty}, and is given {given}");
    Ok(MemberValue { block, name: name.to_owned(), value })
}

/// An integer may be written as a count is, so that `--push n=1e6` goes with `--threads 1e6`.
fn parse_values(text: &str, ty: ScalarType) -> Result<Vec<Scalar>> {
    let parse = |value: &str| match parse_count(value) {
        Ok(count) if !ty.is_float() => Ok(Scalar::Int(count)),
        _ => value.parse(),
    };
    text.split_terminator(',').map(parse).collect()
}

fn push_constant<'a>(name: &str, interface: &'a Specialization) -> Result<&'a Member> {
    let members = interface.push_constants().map_or(&[][..], Block::members);
    members.iter().find(|member| member.name() == name).ok_or_else(|| {
        let advice = suggest(name, "push constants", members.iter().map(Member::name));
        invalid!("the shader has no push constant `{name}`; {advice}")
    })
}

/// The member that `MEMBER` or `BLOCK.MEMBER` names.
fn uniform_member<'a>(
    name: &str,
    entry: &EntryPoint,
    interface: &'a Specialization,
) -> Result<(&'a Binding, &'a Member)> {
    let blocks = interface.bindings().iter().filter(|b| b.kind() == BindingKind::UniformBuffer);
    let all =
        blocks.flat_map(|b| b.block().into_iter().flat_map(Block::members).map(move |m| (b, m)));
    let full_name =
        |(block, member): (&Binding, &Member)| format!("{}.{}", block.name(), member.name());
    let found: Vec<_> = (all.clone())
        .filter(|(block, member)| match name.strip_suffix(member.name()) {
            Some("") => true,
            Some(prefix) => (prefix.strip_suffix('.')).is_some_and(|prefix| {
                entry.binding(prefix).is_ok_and(|b| key_of(b) == key_of(block))
            }),
            None => false,
        })
        .collect();
    match found[..] {
        [only] => Ok(only),
        [] => {
            let advice = suggest(name, "uniforms", all.map(full_name));
            Err(invalid!("the shader has no uniform `{name}`; {advice}"))
        }
        _ => {
            let names = quoted_list(found.into_iter().map(full_name));
            Err(invalid!("`{name}` is in several blocks; choose among {names}"))
        }
    }
}

/// One pointer takes data or a buffer's name. An array of them takes names with commas between.
fn addresses(
    setting: &Setting,
    member: &Member,
    resources: &mut Resources<'_>,
) -> Result<Vec<Part>> {
    let count = member.count();
    let texts =
        if count == 1 { vec![&*setting.value] } else { split_list(&setting.value).collect() };
    let pointee = member.pointee().map(Element::of_block).unwrap_or_default();
    let address = |(element, text): (usize, &str)| {
        let suffix = if count == 1 { String::new() } else { format!("[{element}]") };
        let part = Setting { value: text.trim().to_owned(), ..setting.clone() };
        let part = resources.resolve(&(setting.name.clone() + &suffix), &part, &pointee)?;
        resources.address(part.index, member.pointee()).map(|()| part)
    };
    texts.into_iter().enumerate().map(address).collect()
}
