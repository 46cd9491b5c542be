//! The `override`s that a WGSL file declares. They leave no trace in its SPIR-V.

use std::path::Path;

use naga::{Expression, Literal, ScalarKind};

use super::{
    frontend::naga::parse,
    source::{SourceFile, read},
};
use crate::{
    error::Result,
    scalar::{Scalar, ScalarType},
};

/// An `override` declaration. It serves the tool, and is no part of the stable API.
#[derive(Clone, Debug)]
pub struct WgslOverride {
    /// Its name.
    pub name: String,
    /// The number in its `@id`.
    pub id: Option<u16>,
    /// Its type.
    pub scalar_type: ScalarType,
    /// None if it has no default, or one that is computed from other overrides.
    pub default: Option<Scalar>,
    /// Whether it has no default.
    pub is_required: bool,
}

impl WgslOverride {
    /// Those of a file, which needs no values for them.
    ///
    /// # Errors
    /// If the file cannot be read or parsed.
    pub fn all_in(path: &Path) -> Result<Vec<Self>> {
        let module = parse(&SourceFile::from_bytes(path, &read(path)?)?)?;
        // naga adds nameless ones for sizes that are expressions.
        let describe = |declared: &naga::Override| {
            let scalar = module.types[declared.ty].inner.scalar()?;
            Some(Self {
                name: declared.name.clone()?,
                id: declared.id,
                scalar_type: match (scalar.kind, scalar.width) {
                    (ScalarKind::Bool, _) => ScalarType::Bool,
                    (ScalarKind::Sint, 8) => ScalarType::I64,
                    (ScalarKind::Sint, _) => ScalarType::I32,
                    (ScalarKind::Uint, 8) => ScalarType::U64,
                    (ScalarKind::Uint, _) => ScalarType::U32,
                    (_, 2) => ScalarType::F16,
                    (_, 8) => ScalarType::F64,
                    _ => ScalarType::F32,
                },
                default: declared.init.and_then(|init| value_of(&module, init)),
                is_required: declared.init.is_none(),
            })
        };
        Ok(module.overrides.iter().filter_map(|(_, declared)| describe(declared)).collect())
    }
}

fn value_of(module: &naga::Module, expression: naga::Handle<Expression>) -> Option<Scalar> {
    let literal = match module.global_expressions[expression] {
        Expression::Literal(literal) => literal,
        Expression::ZeroValue(ty) => Literal::zero(module.types[ty].inner.scalar()?)?,
        Expression::Constant(constant) => return value_of(module, module.constants[constant].init),
        _ => return None,
    };
    Some(match literal {
        Literal::Bool(value) => Scalar::Bool(value),
        Literal::I32(value) => Scalar::Int(value.into()),
        Literal::U32(value) => Scalar::Int(value.into()),
        Literal::I64(value) => Scalar::Int(value.into()),
        Literal::U64(value) => Scalar::Int(value.into()),
        Literal::F16(value) => Scalar::Float(value.into()),
        Literal::F32(value) => Scalar::Float(value.into()),
        Literal::F64(value) => Scalar::Float(value),
        _ => return None,
    })
}
