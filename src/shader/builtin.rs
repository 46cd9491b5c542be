//! The shaders that `build.rs` embeds from `shaders/`.

use std::sync::OnceLock;

use super::{Shader, origin::ShaderOrigin};
use crate::{
    error::{Result, error},
    spirv::binary,
};

/// Sorted by name.
static TABLE: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/shaders.rs"));

/// Each is reflected when it is first asked for.
static LOADED: [OnceLock<Result<Shader>>; TABLE.len()] = [const { OnceLock::new() }; TABLE.len()];

pub(super) fn get(name: &str) -> Result<Shader> {
    let index = (TABLE.binary_search_by_key(&name, |&(name, _)| name))
        .map_err(|_| error!(InvalidArgument, "there is no built-in shader `{name}`"))?;
    LOADED[index]
        .get_or_init(|| Shader::new(name, binary::words(TABLE[index].1)?, ShaderOrigin::BuiltIn))
        .clone()
}
