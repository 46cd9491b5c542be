//! An entry point's interface, as text and as JSON.

use serde_json::{Value, json};
use vkrun::{
    Binding, Block, EntryPoint, MatrixShape, Member, Result, Scalar, Shader, SpecConstant,
};

use crate::{
    error::At,
    job::specialize,
    output::{self, json_scalar, table},
};

/// An entry point, with its sizes at the given specialisation or else at the defaults.
pub struct Interface<'a> {
    entry: &'a EntryPoint,
    local_size: [u32; 3],
    shared_bytes: u64,
    bindings: Vec<Binding>,
    push_constants: Option<Block>,
    requires: Vec<String>,
}

impl<'a> Interface<'a> {
    pub fn new(
        shader: &Shader,
        entry: &'a EntryPoint,
        constants: &[(String, Scalar)],
    ) -> Result<Self> {
        let features = shader.requirements().features();
        let requires = features.iter().map(|feature| feature.to_string()).collect();
        // Even with no constants `specialize` can fail, on defaults that conflict.
        if constants.is_empty() {
            return Ok(Self {
                entry,
                local_size: entry.local_size(),
                shared_bytes: entry.shared_bytes(),
                bindings: entry.bindings().to_vec(),
                push_constants: entry.push_constants().cloned(),
                requires,
            });
        }
        let specialized = specialize(entry, constants).at("--spec")?;
        Ok(Self {
            entry,
            local_size: specialized.local_size(),
            shared_bytes: specialized.shared_bytes(),
            bindings: specialized.bindings().to_vec(),
            push_constants: specialized.push_constants().cloned(),
            requires,
        })
    }

    pub fn to_json(&self) -> Value {
        let constant = |constant: &SpecConstant| {
            json!({
                "id": constant.id(),
                "name": constant.name(),
                "type": constant.scalar_type().name(),
                "default": json_scalar(default_of(constant)),
            })
        };
        json!({
            "name": self.entry.name(),
            "local_size": self.local_size,
            "shared_bytes": self.shared_bytes,
            "requires": self.requires,
            "bindings": Value::from_iter(self.bindings.iter().map(binding_json)),
            "push_constants": self.push_constants.as_ref().map(block_json),
            "spec_constants": Value::from_iter(self.entry.spec_constants().iter().map(constant)),
        })
    }

    pub fn to_text(&self) -> String {
        let [x, y, z] = self.local_size;
        let requires = if self.requires.is_empty() {
            "nothing optional".into()
        } else {
            self.requires.join(", ")
        };
        let mut text = format!(
            "\nentry point `{}`\n  workgroup      {x} × {y} × {z}\n  shared memory  {} bytes\n  \
             requires       {requires}",
            self.entry.name(),
            self.shared_bytes
        );
        let mut section = |title: String, header: &[&str], rows: Vec<Vec<String>>| {
            if !rows.is_empty() {
                text += &format!("\n\n{title}\n{}", table(header, rows));
            }
        };
        let rows = self.bindings.iter().map(binding_row).collect();
        section("bindings".into(), &["at", "name", "kind", "holds", "stride", "access"], rows);
        let member_row =
            |m: &Member| vec![m.offset_bytes().to_string(), m.name().into(), member_type(m)];
        for binding in self.bindings.iter().filter(|it| it.block().is_none()) {
            let (name, header) = (binding.name(), ["offset", "name", "type"]);
            for layout in binding.layouts() {
                let rows = layout.members().iter().map(member_row).collect();
                section(format!("members of `{name}`"), &header, rows);
                let Some((start, stride, members)) = struct_array(layout) else { continue };
                let from = if start == 0 { String::new() } else { format!(", from byte {start}") };
                let row = |m: &Member| {
                    vec![(m.offset_bytes() - start).to_string(), m.name().into(), member_type(m)]
                };
                section(
                    format!("each struct of `{name}` ({stride} bytes{from})"),
                    &header,
                    members.iter().map(row).collect(),
                );
            }
        }
        let uniforms = self
            .bindings
            .iter()
            .filter_map(|b| Some((format!("uniforms of `{}`", b.name()), b.block()?)));
        let pushed = self.push_constants.iter().map(|block| ("push constants".to_owned(), block));
        for (title, block) in uniforms.chain(pushed) {
            let rows = block.members().iter().map(member_row).collect();
            section(
                format!("{title} ({} bytes)", block.size_bytes()),
                &["offset", "name", "type"],
                rows,
            );
        }
        let row = |c: &SpecConstant| {
            vec![
                c.id().to_string(),
                c.name().into(),
                c.scalar_type().to_string(),
                default_of(c).to_string(),
            ]
        };
        let rows = self.entry.spec_constants().iter().map(row).collect();
        section("specialisation constants".into(), &["id", "name", "type", "default"], rows);
        text
    }
}

/// Where a buffer's array of structs starts, its stride, and the members of its first element.
fn struct_array(layout: &Block) -> Option<(u32, u32, &[Member])> {
    let (stride, members) =
        layout.array().filter(|(_, it)| it.iter().any(|it| !it.name().is_empty()))?;
    Some((members.iter().map(Member::offset_bytes).min()?, stride, members))
}

fn default_of(constant: &SpecConstant) -> Scalar {
    output::shortest(constant.default_value(), constant.scalar_type())
}

fn binding_json(binding: &Binding) -> Value {
    let image = binding.image().map(|image| {
        json!({
            "dimensions": image.dimensions(),
            "arrayed": image.is_arrayed(),
            "format": image.format().map(|format| format.to_string()),
            "type": image.scalar_type().name(),
        })
    });
    let element = binding.layouts().iter().find_map(struct_array).map(|(start, stride, members)| {
        json!({
            "start": start,
            "size": stride,
            "members": Value::from_iter(members.iter().map(|member| member_json(member, start))),
        })
    });
    json!({
        "set": binding.set(),
        "binding": binding.binding(),
        "name": binding.name(),
        "kind": binding.kind().to_string().replace(' ', "_"),
        "count": binding.count(),
        "writable": binding.is_writable(),
        "readable": binding.is_readable(),
        "used": binding.is_used(),
        "names": binding.names(),
        "types": Value::from_iter(binding.scalar_types().iter().map(|ty| ty.name())),
        "strides": binding.strides_bytes(),
        "min_size": binding.min_size_bytes(),
        "block": binding.block().map(block_json),
        "image": image,
        "struct": element,
    })
}

fn block_json(block: &Block) -> Value {
    let members = block.members().iter().map(|member| member_json(member, 0));
    json!({ "size": block.size_bytes(), "members": Value::from_iter(members) })
}

/// Its offset is counted from `start`.
fn member_json(member: &Member, start: u32) -> Value {
    let matrix = member.matrix().map(|shape| {
        let order = if shape.by_rows { "rows" } else { "columns" };
        json!({ "rows": shape.rows, "columns": shape.columns, "order": order })
    });
    json!({
        "name": member.name(),
        "offset": member.offset_bytes() - start,
        "type": member.scalar_type().name(),
        "count": member.count(),
        "pointer": member.is_pointer(),
        "matrix": matrix,
    })
}

fn binding_row(binding: &Binding) -> Vec<String> {
    let length = match binding.count() {
        Some(1) => String::new(),
        Some(count) => format!("[{count}]"),
        None => "[]".to_owned(),
    };
    let holds = match binding.image() {
        Some(image) => format!(
            "{}D{} {}",
            image.dimensions(),
            if image.is_arrayed() { " layered" } else { "" },
            image.format().map_or(image.scalar_type().to_string(), |format| format.to_string())
        ),
        None if binding.scalar_types().is_empty()
            && binding.layouts().iter().any(|it| struct_array(it).is_some()) =>
        {
            "structs".into()
        }
        None => Vec::from_iter(binding.scalar_types().iter().map(|ty| ty.name())).join(" or "),
    };
    let access = match (binding.is_readable(), binding.is_writable()) {
        _ if !binding.is_used() => "unused",
        (true, true) => "read, write",
        (false, true) => "write",
        _ => "read",
    };
    let at = format!("{}.{}", binding.set(), binding.binding());
    let stride = Vec::from_iter(binding.strides_bytes().iter().map(u32::to_string)).join(" or ");
    let name = binding.name().to_owned() + &length;
    vec![at, name, binding.kind().to_string(), holds, stride, access.into()]
}

fn member_type(member: &Member) -> String {
    let ty = if member.is_pointer() { "pointer" } else { member.scalar_type().name() };
    match (member.count(), member.matrix()) {
        (count, Some(MatrixShape { rows, columns, by_rows, .. })) => {
            let order = if by_rows { "row by row" } else { "column by column" };
            format!("{count} × {ty} ({rows} rows of {columns}, given {order})")
        }
        (1, None) => ty.to_owned(),
        (count, None) => format!("{count} × {ty}"),
    }
}
