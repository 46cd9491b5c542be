//! `BUFFER`, `IMAGE` and `SAMPLER`.

use vkrun::{AddressMode, BorderColor, Extent, Filter, Result, SamplerConfig};

use super::Parser;
use crate::{
    amber::{
        lexer::{number, unknown},
        script::{Buffer, Contents},
        types::{DataType, bits},
        unsupported,
    },
    data::as_f64,
    error::{invalid, require},
};

const FILTERS: [(&str, Filter); 2] = [("nearest", Filter::Nearest), ("linear", Filter::Linear)];

const ADDRESS_MODES: [(&str, Option<AddressMode>); 5] = [
    ("repeat", Some(AddressMode::Repeat)),
    ("mirrored_repeat", Some(AddressMode::MirroredRepeat)),
    ("clamp_to_edge", Some(AddressMode::ClampToEdge)),
    ("clamp_to_border", Some(AddressMode::ClampToBorder)),
    ("mirrored_clamp_to_edge", None),
];

const BORDERS: [(&str, BorderColor); 6] = [
    ("float_transparent_black", BorderColor::TransparentBlack),
    ("float_opaque_black", BorderColor::OpaqueBlack),
    ("float_opaque_white", BorderColor::OpaqueWhite),
    ("int_transparent_black", BorderColor::IntTransparentBlack),
    ("int_opaque_black", BorderColor::IntOpaqueBlack),
    ("int_opaque_white", BorderColor::IntOpaqueWhite),
];

const SAMPLER_OPTIONS: [&str; 12] = [
    "MAG_FILTER",
    "MIN_FILTER",
    "ADDRESS_MODE_U",
    "ADDRESS_MODE_V",
    "ADDRESS_MODE_W",
    "BORDER_COLOR",
    "MIN_LOD",
    "MAX_LOD",
    "NORMALIZED_COORDS",
    "UNNORMALIZED_COORDS",
    "COMPARE",
    "COMPARE_OP",
];

impl Parser<'_> {
    pub(super) fn buffer(&mut self, is_image: bool) -> Result<()> {
        let (line, name) = (self.words.line(), self.buffers.declare(&mut self.words)?);
        let is_format = self.words.choice(&[("DATA_TYPE", false), ("FORMAT", true)])?;
        let ty = self.words.word("a type")?;
        let std140 = !self.words.eat("STD430") && self.words.eat("STD140");
        let ty = if is_format { DataType::parse_format(ty)? } else { DataType::parse(ty, std140)? };
        self.single_level()?;
        let extent = self.extent(is_image)?;
        self.single_level()?;
        let elements = match extent {
            Some(extent) => Some(usize::try_from(extent.texels()).unwrap_or(usize::MAX)),
            None => self.words.eat("SIZE").then(|| self.words.count()).transpose()?,
        };
        let contents = match self.words.peek() {
            None if extent.is_some() => Contents::Fill(0),
            None if is_format && elements.is_none() => Contents::Unsized,
            _ => self.contents(&ty)?,
        };
        let elements = match (&contents, elements) {
            (Contents::Data(data), _) => {
                let (given, each) = (data.len(), ty.numbers());
                let elements = elements.unwrap_or(given.div_ceil(each));
                let wanted = elements.saturating_mul(each);
                require!(given == wanted, "`{name}` takes {wanted} numbers, and DATA has {given}");
                elements
            }
            (Contents::PngFile(_) | Contents::Unsized, _) => 0,
            (_, elements) => elements.ok_or_else(|| invalid!("`{name}` needs a SIZE"))?,
        };
        self.allowance.take(elements.saturating_mul(ty.stride()))?;
        self.script.buffers.push(Buffer { name, line, ty, elements, extent, contents });
        Ok(())
    }

    fn single_level(&mut self) -> Result<()> {
        while let Some(word @ ("MIP_LEVELS" | "SAMPLES")) = self.words.peek() {
            if self.words.labelled::<u32>(word)? != 1 {
                return Err(unsupported(format_args!("an image with several {word}")));
            }
        }
        Ok(())
    }

    fn extent(&mut self, is_image: bool) -> Result<Option<Extent>> {
        let words = &mut self.words;
        let dimensions = match words.peek() {
            _ if is_image => words.choice(&[("DIM_1D", 1), ("DIM_2D", 2), ("DIM_3D", 3)])?,
            Some("WIDTH") => 2,
            _ => return Ok(None),
        };
        let width = words.labelled("WIDTH")?;
        let extent = match dimensions {
            1 => Extent::d1(width),
            2 => Extent::d2(width, words.labelled("HEIGHT")?),
            _ => Extent::d3(width, words.labelled("HEIGHT")?, words.labelled("DEPTH")?),
        };
        require!(extent.texels() > 0, "an image cannot be {extent}");
        Ok(Some(extent))
    }

    fn contents(&mut self, ty: &DataType) -> Result<Contents> {
        match self.words.word("DATA, FILL, SERIES_FROM or FILE")? {
            "DATA" => {
                let mut data = Vec::new();
                while let Some(word) = self.words.next_in("DATA")? {
                    data.push(bits(number(word)?, ty.scalar)?);
                }
                Ok(Contents::Data(data))
            }
            "FILL" => Ok(Contents::Fill(bits(self.words.number()?, ty.scalar)?)),
            "SERIES_FROM" => {
                let start = self.words.number()?;
                self.words.keyword("INC_BY")?;
                Ok(Contents::Series { start, step: self.words.number()? })
            }
            "FILE" => {
                let kinds: [(_, fn(_) -> _); 3] = [
                    ("TEXT", Contents::TextFile),
                    ("BINARY", Contents::BinaryFile),
                    ("PNG", Contents::PngFile),
                ];
                Ok(self.words.choice(&kinds)?(self.file_name()?.into()))
            }
            word => Err(unknown(word, ["DATA", "FILL", "SERIES_FROM", "FILE", "SIZE"])),
        }
    }

    pub(super) fn sampler(&mut self) -> Result<()> {
        self.samplers.declare(&mut self.words)?;
        let (mut config, mut lods) = (SamplerConfig::new(), [0.0, 1.0]);
        let (mut filters, mut modes) = ([Filter::Nearest; 2], [AddressMode::Repeat; 3]);
        while let Some(word) = self.words.next() {
            let words = &mut self.words;
            match word {
                "MAG_FILTER" => filters[0] = words.choice(&FILTERS)?,
                "MIN_FILTER" => filters[1] = words.choice(&FILTERS)?,
                "ADDRESS_MODE_U" => modes[0] = self.address_mode()?,
                "ADDRESS_MODE_V" => modes[1] = self.address_mode()?,
                "ADDRESS_MODE_W" => modes[2] = self.address_mode()?,
                "BORDER_COLOR" => config = config.border(words.choice(&BORDERS)?),
                "NORMALIZED_COORDS" => config = config.unnormalized(false),
                "UNNORMALIZED_COORDS" => config = config.unnormalized(true),
                "MIN_LOD" => lods[0] = as_f64(words.number()?),
                "MAX_LOD" => lods[1] = as_f64(words.number()?),
                "COMPARE" if words.switch()? => return Err(unsupported("a depth comparison")),
                "COMPARE" => {}
                "COMPARE_OP" => _ = words.word("an operation")?,
                _ => return Err(unknown(word, SAMPLER_OPTIONS)),
            }
        }
        // With one level, the bounds on the level of detail only choose between the filters.
        let [lowest, highest] = lods.map(|lod| filters[usize::from(lod > 0.0)]);
        self.script.samplers.push(config.filters(lowest, highest).address_modes(modes));
        Ok(())
    }

    fn address_mode(&mut self) -> Result<AddressMode> {
        self.words.choice(&ADDRESS_MODES)?.ok_or_else(|| unsupported("mirrored_clamp_to_edge"))
    }
}
