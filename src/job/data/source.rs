//! The text that names an array: `x.npy`, `zeros:f32:1024` and so on.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use vkrun::{Result, Scalar, ScalarType};

use super::{
    Archives, Array, Element,
    array::checked_size,
    generate::{Generator, Pattern},
    npy, png, raw, text,
};
use crate::job::{
    error::{At, invalid, require},
    files::{self, has_extension},
};

/// Every form of source, for messages.
pub const SYNTAX: &str = "FILE.npy, FILE.npz:KEY, FILE.safetensors:KEY, FILE.png, FILE.csv, \
    FILE.csv:COLUMN, raw:TYPE:FILE, zeros:TYPE:N, uninit:TYPE:N, fill:TYPE:N:VALUE, iota:TYPE:N, \
    random:TYPE:N or list:TYPE:1,2,3";

/// Where an array comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum ArraySource {
    File(DataFile),
    Generated(Generator),
}

/// An array in a file, to read or to write.
#[derive(Clone, Debug, PartialEq)]
pub struct DataFile {
    pub path: PathBuf,
    pub(super) format: FileFormat,
    /// Which array, in a format that holds several; or which columns of text.
    pub(super) key: Option<String>,
    /// What its values are, where the file does not say.
    pub(super) named_type: Option<ScalarType>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FileFormat {
    Npy,
    Npz,
    Safetensors,
    Png,
    Raw(ScalarType),
    /// With the delimiter that it is written with. Any is read.
    Text(u8),
}

impl ArraySource {
    /// None if the text has the form of no source. A relative path starts at `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Option<Self>> {
        if let Some(generator) = parse_generator(text)? {
            return Ok(Some(Self::Generated(generator)));
        }
        Ok(DataFile::parse(text, folder)?.map(Self::File))
    }

    /// Whether it stands for memory that is left unset on the device.
    pub fn is_uninit(&self) -> bool {
        matches!(self, Self::Generated(Generator { pattern: Pattern::Uninit, .. }))
    }

    /// Whether it takes its type, and so its layout too, from its binding.
    pub fn is_typeless(&self) -> bool {
        match self {
            Self::File(file) => {
                matches!(file.format, FileFormat::Text(_)) && file.named_type.is_none()
            }
            Self::Generated(generator) => generator.ty.is_none(),
        }
    }

    /// Random data depends on the seed and on the array's name, so that no two arrays are alike.
    pub fn load(
        &self,
        name: &str,
        seed: u64,
        element: &Element,
        archives: &mut Archives,
    ) -> Result<Array> {
        match self {
            Self::File(file) => file.load_from(element, archives),
            Self::Generated(generator) => generator.generate(name, seed, element),
        }
    }
}

fn parse_generator(text: &str) -> Result<Option<Generator>> {
    let Some((kind, rest)) = text.split_once(':') else { return Ok(None) };
    let kind = kind.to_ascii_lowercase();
    let form = match kind.as_str() {
        "zeros" | "uninit" | "iota" => "TYPE:N",
        "fill" => "TYPE:N:VALUE",
        "random" => "TYPE:N` or `random:TYPE:N:LOW:HIGH",
        "list" => "TYPE:1,2,3",
        _ => return Ok(None),
    };
    let fields: Vec<&str> = rest.split(':').collect();
    let (shape, pattern) = match (kind.as_str(), &fields[1..]) {
        ("zeros", [n]) => (parse_shape(n)?, Pattern::Zeros),
        ("uninit", [n]) => (parse_shape(n)?, Pattern::Uninit),
        ("iota", [n]) => (parse_shape(n)?, Pattern::Iota),
        ("fill", [n, value]) => (parse_shape(n)?, Pattern::Fill(value.parse()?)),
        ("random", [n]) => (parse_shape(n)?, Pattern::Random(None)),
        ("random", [n, low, high]) => {
            (parse_shape(n)?, Pattern::Random(Some((low.parse()?, high.parse()?))))
        }
        ("list", [values]) => {
            let values = parse_scalars(values)?;
            (vec![values.len()], Pattern::List(values))
        }
        _ => return Err(invalid!("`{text}` should have the form `{kind}:{form}`")),
    };
    let ty = Some(fields[0].trim()).filter(|ty| *ty != "struct" || kind == "list");
    let ty = ty.map(str::parse).transpose()?;
    checked_size(ty.map_or(1, ScalarType::size_bytes), &shape)?;
    Ok(Some(Generator { ty, shape, pattern }))
}

/// `1024`, or `480x640x4` with the fastest axis last.
pub fn parse_shape(text: &str) -> Result<Vec<usize>> {
    // Read as a shape, `0x100` would be an empty array.
    require!(!text.starts_with("0x"), "`{text}` should be a decimal count, or a shape like 4x8");
    text.split(['x', 'X']).map(parse_count).collect()
}

/// A whole number: `1000000`, `1_000_000` or `1e6`.
pub fn parse_count<T: TryFrom<i128>>(text: &str) -> Result<T> {
    let value = match text.replace('_', "").parse() {
        Ok(Scalar::Int(value)) if value >= 0 => value,
        // A float holds every whole number up to 2^53. `1.000` may be a thousand, so it is refused.
        Ok(Scalar::Float(value))
            if (text.contains(['e', 'E']) || text.ends_with(".0"))
                && value.fract() == 0.0
                && (0.0..=2f64.powi(53)).contains(&value) =>
        {
            value as i128
        }
        _ => return Err(invalid!("`{text}` is not a whole number of 0 or more")),
    };
    T::try_from(value).map_err(|_| invalid!("{value} is too large"))
}

/// Values with commas between them.
fn parse_scalars(text: &str) -> Result<Vec<Scalar>> {
    text.split_terminator(',').map(str::parse).collect()
}

impl DataFile {
    /// None if the text names no file of a known format. A relative path starts at `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Option<Self>> {
        let typed =
            text.split_once(':').and_then(|(ty, rest)| Some((Some(ty.parse().ok()?), rest)));
        let (named_type, text) = typed.unwrap_or((None, text));
        let file = |path: &str, format, key: Option<&str>| {
            Ok(Some(Self {
                path: folder.join(path),
                format,
                key: key.map(str::to_owned),
                named_type,
            }))
        };
        let lower = text.to_ascii_lowercase();
        if lower.starts_with("raw:") {
            let (ty, path) = text["raw:".len()..]
                .split_once(':')
                .ok_or_else(|| invalid!("`{text}` should have the form `raw:TYPE:FILE`"))?;
            return file(path, FileFormat::Raw(ty.parse()?), None);
        }
        let archives = [("npz", FileFormat::Npz), ("safetensors", FileFormat::Safetensors)];
        for (extension, format) in archives {
            if let Some(dot) = lower.find(&format!(".{extension}:")) {
                let (path, key) = text.split_at(dot + 1 + extension.len());
                return file(path, format, Some(&key[1..]).filter(|key| !key.is_empty()));
            }
        }
        let texts = [("csv", b','), ("tsv", b'\t'), ("txt", b' ')]
            .map(|(it, mark)| (it, FileFormat::Text(mark)));
        let mut formats = [("npy", FileFormat::Npy), ("png", FileFormat::Png)]
            .into_iter()
            .chain(archives)
            .chain(texts);
        if let Some((_, format)) = formats.find(|it| has_extension(Path::new(text), it.0)) {
            return file(text, format, None);
        }
        for (extension, format) in texts {
            if let Some(dot) = lower.find(&format!(".{extension}:")) {
                let (path, columns) = text.split_at(dot + 1 + extension.len());
                return file(path, format, Some(&columns[1..]).filter(|it| !it.is_empty()));
            }
        }
        Ok(None)
    }

    /// Whether it is some columns of a text file, which can be read but not saved.
    pub fn is_columns(&self) -> bool {
        matches!(self.format, FileFormat::Text(_)) && self.key.is_some()
    }

    pub fn load(&self) -> Result<Array> {
        self.load_from(&Element::Unknown, &mut Archives::default())
    }

    fn load_from(&self, element: &Element, archives: &mut Archives) -> Result<Array> {
        let path = &self.path;
        match self.format {
            FileFormat::Text(_) => {
                let named = self.named_type.map(|ty| Element::Numbers(ty, 1));
                return text::read(path, self.key.as_deref(), named.as_ref().unwrap_or(element));
            }
            FileFormat::Npy => npy::read(files::open(path)?),
            FileFormat::Png => png::read(files::open(path)?),
            FileFormat::Raw(ty) => raw::read(files::open(path)?, ty, path),
            format => Ok(archives.read(path, format, self.key.as_deref())?),
        }
        .and_then(|array| self.named_type.into_iter().try_fold(array, Array::named_as))
        .at(format_args!("cannot read `{}`", path.display()))
    }
}

/// The text that parses to this file again.
impl fmt::Display for DataFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.named_type.iter().try_for_each(|ty| write!(f, "{ty}:"))?;
        match (self.format, &self.key) {
            (FileFormat::Raw(ty), _) => write!(f, "raw:{ty}:{}", self.path.display()),
            (_, Some(key)) => write!(f, "{}:{key}", self.path.display()),
            (_, None) => self.path.display().fmt(f),
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Option<ArraySource>> {
        ArraySource::parse(text, Path::new(""))
    }

    pub fn load(text: &str) -> Array {
        parse(text)
            .unwrap()
            .unwrap()
            .load("x", 0, &Element::Unknown, &mut Archives::default())
            .unwrap()
    }

    #[test]
    fn colons_in_paths_and_keys_are_kept() {
        let file = |text| DataFile::parse(text, Path::new("")).unwrap().unwrap();
        assert_eq!(file(r"C:\a b.NPZ:dense/w:0").path, Path::new(r"C:\a b.NPZ"));
        assert_eq!(file(r"C:\a b.NPZ:dense/w:0").key.unwrap(), "dense/w:0");
        assert_eq!(file("raw:f16:12:30.npy").path, Path::new("12:30.npy"));
        for text in ["é.safetensors:a.b", "raw:f16:12:30.npy", "bf16:a.npz", "a.PNG"] {
            assert_eq!(file(text).to_string(), text);
        }
    }

    #[test]
    fn a_wrong_form_is_shown_the_right_one() {
        let error = |text| parse(text).unwrap_err().to_string();
        assert_eq!(error("fill:f32:4"), "`fill:f32:4` should have the form `fill:TYPE:N:VALUE`");
        assert_eq!(error("iota:f32:-1"), "`-1` is not a whole number of 0 or more");
        assert_eq!(error("iota:f32:1.000"), "`1.000` is not a whole number of 0 or more");
        assert!(error("zeros:float:4").starts_with("`float` is not a type"));
        assert!(error("zeros:f32:0x100").contains("decimal"));
        assert!(error("zeros:f32:1e15").ends_with("is above the limit of 64 GiB"));
    }
}
