//! The options of `--sampler`.

use vkrun::{AddressMode, BorderColor, Filter, Result, SamplerConfig};

use crate::job::error::{invalid, suggest};

type Apply = fn(SamplerConfig) -> SamplerConfig;

const OPTIONS: [(&str, Apply); 10] = [
    ("nearest", |config| config.filter(Filter::Nearest)),
    ("linear", |config| config.filter(Filter::Linear)),
    ("clamp-to-edge", |config| config.address_mode(AddressMode::ClampToEdge)),
    ("clamp-to-border", |config| config.address_mode(AddressMode::ClampToBorder)),
    ("repeat", |config| config.address_mode(AddressMode::Repeat)),
    ("mirrored-repeat", |config| config.address_mode(AddressMode::MirroredRepeat)),
    ("transparent-black", |config| config.border(BorderColor::TransparentBlack)),
    ("opaque-black", |config| config.border(BorderColor::OpaqueBlack)),
    ("opaque-white", |config| config.border(BorderColor::OpaqueWhite)),
    ("unnormalized", |config| config.unnormalized(true)),
];

/// Options with commas between them. The default is `nearest,clamp-to-edge`.
pub fn parse(text: &str) -> Result<SamplerConfig> {
    let default =
        SamplerConfig::new().filter(Filter::Nearest).address_mode(AddressMode::ClampToEdge);
    text.split_terminator(',').try_fold(default, |config, word| {
        let word = word.trim().to_ascii_lowercase().replace('_', "-");
        let (_, apply) = OPTIONS.iter().find(|(name, _)| *name == word).ok_or_else(|| {
            let advice = suggest(&word, "options", OPTIONS.map(|(name, _)| name));
            invalid!("a sampler has no option `{word}`; {advice}")
        })?;
        Ok(apply(config))
    })
}
