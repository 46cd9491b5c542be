//! `BUFFER`, `IMAGE` and `SAMPLER`.

use vkrun::{AddressMode, BorderColor, Extent, Filter, Result, SamplerConfig};

use super::Parser;
use crate::{
    amber::{
        lexer::{number, unknown},
        script::{Buffer, InitialData},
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

const BUFFER_OPTIONS: [&str; 17] = [
    "DATA_TYPE",
    "FORMAT",
    "STD140",
    "STD430",
    "SIZE",
    "DIM_1D",
    "DIM_2D",
    "DIM_3D",
    "WIDTH",
    "HEIGHT",
    "DEPTH",
    "MIP_LEVELS",
    "SAMPLES",
    "DATA",
    "FILL",
    "SERIES_FROM",
    "FILE",
];

/// What a `BUFFER` or an `IMAGE` says before its contents, in any order.
#[derive(Default)]
struct BufferOptions<'a> {
    ty: Option<&'a str>,
    is_format: bool,
    std140: bool,
    size: Option<usize>,
    dimensions: Option<usize>,
    /// The width, the height and the depth.
    sides: [Option<u32>; 3],
}

impl BufferOptions<'_> {
    fn data_type(&self) -> Result<DataType> {
        let ty = self.ty.ok_or_else(|| invalid!("it needs a DATA_TYPE or a FORMAT"))?;
        if self.is_format { DataType::parse_format(ty) } else { DataType::parse(ty, self.std140) }
    }

    /// Without a `DIM_`, an image is 2D unless it has a depth.
    fn extent(&self, is_image: bool) -> Result<Option<Extent>> {
        if !is_image && self.dimensions.is_none() && self.sides == [None; 3] {
            return Ok(None);
        }
        require!(self.size.is_none(), "an image has a WIDTH, and no SIZE");
        let dimensions = self.dimensions.unwrap_or(if self.sides[2].is_some() { 3 } else { 2 });
        for (axis, (side, name)) in self.sides.iter().zip(["WIDTH", "HEIGHT", "DEPTH"]).enumerate()
        {
            if axis < dimensions {
                require!(side.is_some(), "a {dimensions}D image needs a {name}");
            } else {
                require!(side.unwrap_or(1) == 1, "the {name} of a {dimensions}D image is 1");
            }
        }
        let [width, height, depth] = self.sides.map(|side| side.unwrap_or(1));
        let extent = match dimensions {
            1 => Extent::d1(width),
            2 => Extent::d2(width, height),
            _ => Extent::d3(width, height, depth),
        };
        require!(extent.texels() > 0, "an image cannot be {extent}");
        Ok(Some(extent))
    }
}

impl<'a> Parser<'a> {
    pub(super) fn buffer(&mut self, is_image: bool) -> Result<()> {
        let (line, name) = (self.words.line(), self.buffers.declare(&mut self.words)?);
        let options = self.buffer_options()?;
        let ty = options.data_type()?;
        let extent = options.extent(is_image)?;
        let elements = match extent {
            Some(extent) => Some(usize::try_from(extent.texels()).unwrap_or(usize::MAX)),
            None => options.size,
        };
        let contents = match self.words.peek() {
            None if extent.is_some() => InitialData::Fill(0),
            None if options.is_format && elements.is_none() => InitialData::Unsized,
            _ => self.contents(&ty)?,
        };
        let elements = match (&contents, elements) {
            (InitialData::Data(data), _) => {
                let (given, each) = (data.len(), ty.numbers());
                let elements = elements.unwrap_or(given.div_ceil(each));
                let wanted = elements.saturating_mul(each);
                require!(given == wanted, "`{name}` takes {wanted} numbers, and DATA has {given}");
                elements
            }
            (InitialData::PngFile(_) | InitialData::Unsized, _) => 0,
            (_, elements) => elements.ok_or_else(|| invalid!("`{name}` needs a SIZE"))?,
        };
        self.budget.take(elements.saturating_mul(ty.stride()))?;
        self.script.buffers.push(Buffer { name, line, ty, elements, extent, contents });
        Ok(())
    }

    fn buffer_options(&mut self) -> Result<BufferOptions<'a>> {
        let (words, mut options) = (&mut self.words, BufferOptions::default());
        let is_option = |word: &&str| !["DATA", "FILL", "SERIES_FROM", "FILE"].contains(word);
        while let Some(word) = words.peek().filter(is_option) {
            words.next();
            match word {
                "DATA_TYPE" | "FORMAT" => {
                    options.ty = Some(words.word("a type")?);
                    options.is_format = word == "FORMAT";
                }
                "STD140" | "STD430" => options.std140 = word == "STD140",
                "SIZE" => options.size = Some(words.count()?),
                "DIM_1D" => options.dimensions = Some(1),
                "DIM_2D" => options.dimensions = Some(2),
                "DIM_3D" => options.dimensions = Some(3),
                "WIDTH" => options.sides[0] = Some(words.count()?),
                "HEIGHT" => options.sides[1] = Some(words.count()?),
                "DEPTH" => options.sides[2] = Some(words.count()?),
                "MIP_LEVELS" | "SAMPLES" => {
                    if words.count::<u32>()? != 1 {
                        return Err(unsupported(format_args!("an image with several {word}")));
                    }
                }
                _ => return Err(unknown(word, BUFFER_OPTIONS)),
            }
        }
        Ok(options)
    }

    fn contents(&mut self, ty: &DataType) -> Result<InitialData> {
        match self.words.word("DATA, FILL, SERIES_FROM or FILE")? {
            "DATA" => {
                let mut data = Vec::new();
                while let Some(word) = self.words.next_in("DATA")? {
                    data.push(bits(number(word)?, ty.scalar)?);
                }
                Ok(InitialData::Data(data))
            }
            "FILL" => Ok(InitialData::Fill(bits(self.words.number()?, ty.scalar)?)),
            "SERIES_FROM" => {
                let start = self.words.number()?;
                self.words.keyword("INC_BY")?;
                Ok(InitialData::Series { start, step: self.words.number()? })
            }
            "FILE" => {
                let kinds: [(_, fn(_) -> _); 3] = [
                    ("TEXT", InitialData::TextFile),
                    ("BINARY", InitialData::BinaryFile),
                    ("PNG", InitialData::PngFile),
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
