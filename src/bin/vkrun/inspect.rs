//! `vkrun inspect`: a shader's interface. It needs no device.

use std::path::PathBuf;

use clap::ValueHint;
use serde_json::{Value, json};
use vkrun::{
    Binding, Block, EntryPoint, MatrixShape, Member, Result, Scalar, Shader, SpecConstant,
};

use crate::{
    error::{At, Status},
    global::Global,
    job::specialize,
    job_args::SourceArgs,
    output::{self, json_scalar, table},
};

const EXAMPLES: &str = "\
Examples:
  vkrun inspect blur.comp -D RADIUS=3
  vkrun inspect kernels.spv --entry reduce --spec 0=256 --json";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// GLSL, HLSL, SPIR-V or its assembly
    #[arg(value_hint = ValueHint::FilePath)]
    shader: PathBuf,
    #[command(flatten)]
    source: SourceArgs,
}

/// An entry point, with its sizes at the given specialisation or else at the defaults.
struct Interface<'a> {
    entry: &'a EntryPoint,
    local_size: [u32; 3],
    shared_bytes: u64,
    bindings: Vec<Binding>,
    push_constants: Option<Block>,
    requires: Vec<String>,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Status> {
        let (shader, constants) = self.source.compile(&self.shader)?;
        let entries = match &self.source.entry {
            Some(name) => std::slice::from_ref(shader.entry_point(Some(name))?),
            None => shader.entry_points(),
        };
        let interfaces = entries.iter().map(|entry| Interface::new(&shader, entry, &constants));
        let interfaces = interfaces.collect::<Result<Vec<_>>>()?;
        if global.json {
            output::print_json(&json!({
                "shader": shader.name(),
                "spirv_version": shader.version().to_string(),
                "entry_points": Value::from_iter(interfaces.iter().map(Interface::to_json)),
            }))?;
        } else {
            output::print(format_args!("{}: SPIR-V {}", shader.name(), shader.version()))?;
            interfaces.iter().try_for_each(|interface| output::print(interface.to_text()))?;
        }
        Ok(Status::Success)
    }
}

impl<'a> Interface<'a> {
    fn new(shader: &Shader, entry: &'a EntryPoint, constants: &[(String, Scalar)]) -> Result<Self> {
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

    fn to_json(&self) -> Value {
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

    fn to_text(&self) -> String {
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
        let uniforms = self
            .bindings
            .iter()
            .filter_map(|b| Some((format!("uniforms of `{}`", b.name()), b.block()?)));
        let pushed = self.push_constants.iter().map(|block| ("push constants".to_owned(), block));
        for (title, block) in uniforms.chain(pushed) {
            let row =
                |m: &Member| vec![m.offset_bytes().to_string(), m.name().into(), member_type(m)];
            let rows = block.members().iter().map(row).collect();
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
    })
}

fn block_json(block: &Block) -> Value {
    let member = |member: &Member| {
        let matrix = member.matrix().map(|shape| {
            let order = if shape.by_rows { "rows" } else { "columns" };
            json!({ "rows": shape.rows, "columns": shape.columns, "order": order })
        });
        json!({
            "name": member.name(),
            "offset": member.offset_bytes(),
            "type": member.scalar_type().name(),
            "count": member.count(),
            "pointer": member.is_pointer(),
            "matrix": matrix,
        })
    };
    json!({ "size": block.size_bytes(), "members": Value::from_iter(block.members().iter().map(member)) })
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
