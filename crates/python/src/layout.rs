//! What a binding holds, and whether an array lies as the shader reads it.

use serde_json::{Value, json};
use vkrun::{
    Binding, BindingKind, Block, Result,
    job::data::{Element, Fit, fit_to_layouts, npy},
};

/// Whether it is a bare array of numbers with no padding, which any array of their type fits.
pub fn is_plain(binding: &Binding) -> bool {
    let is_bare = |layout: &Block| {
        matches!(layout.array(), Some((stride, [only])) if layout.members().is_empty()
            && only.name().is_empty()
            && stride as usize == only.scalar_type().size_bytes())
    };
    is_buffer(binding) && binding.layouts().iter().all(is_bare)
}

pub fn is_buffer(binding: &Binding) -> bool {
    matches!(binding.kind(), BindingKind::StorageBuffer | BindingKind::UniformBuffer)
}

/// The fields of `vkrun._interface.Binding`.
pub fn describe(binding: &Binding) -> Value {
    let element = Element::of_binding(binding);
    let mut names = binding.names().to_vec();
    names.push(format!("{}.{}", binding.set(), binding.binding()));
    json!({
        "names": names,
        "kind": format!("{:?}", binding.kind()),
        "count": binding.count(),
        "is_read": binding.is_used() && binding.is_readable(),
        "is_written": binding.is_used() && binding.is_writable(),
        "is_plain": is_plain(binding),
        "types": Vec::from_iter(binding.scalar_types().iter().map(|it| it.name())),
        "record": element.record().filter(|_| element.header().is_none()).map(|it| &it.descr),
        "row": row(binding, &element),
        "format": binding.image().and_then(|it| it.format()).map(|it| it.to_string()),
    })
}

/// How many numbers a vector or a matrix of the buffer's array takes, with its padding.
fn row(binding: &Binding, element: &Element) -> Option<usize> {
    let (Element::Numbers(ty, _), (stride, _)) = (element, binding.layouts().first()?.array()?)
    else {
        return None;
    };
    Some(stride as usize / ty.size_bytes()).filter(|&it| it > 1)
}

/// Why the array in the `.npy` file may not fit, and whether that is certain.
pub fn misfit(binding: &Binding, sample: &[u8]) -> Result<Option<(String, bool)>> {
    Ok(match fit_to_layouts(&npy::read(sample)?, binding.layouts()) {
        Fit::Right => None,
        Fit::Doubtful(reason) => Some((reason, false)),
        Fit::Wrong(reason, _) => Some((reason, true)),
    })
}
