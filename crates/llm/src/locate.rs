//! From what the user calls a model to a path, downloading it if need be.

use std::path::{Path, PathBuf};

use hub::Hub;

use crate::{Result, checkpoint::folder, files};

/// The model that runs when none is named.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The path of `model`, which is a GGUF file, a folder, a name on the model hub (`owner/name`), or
/// a GGUF file there (`owner/name/file.gguf`). What is on the hub is downloaded into the user's
/// cache, unless it is there already.
///
/// # Errors
/// If `model` is none of these, or the download fails.
pub fn locate(model: impl AsRef<Path>) -> Result<PathBuf> {
    let path = model.as_ref();
    if path.exists() {
        return Ok(path.to_owned());
    }
    let Some((name, file)) = name_on_hub(path) else {
        return Err(format!(
            "there is no file or folder `{}`; give a GGUF file, a folder with safetensors, or a \
             name on the model hub such as {DEFAULT_MODEL}",
            path.display()
        )
        .into());
    };
    let model = Hub::from_env().model(name, hub::cache_folder("vkrun-llm")?.join(name))?;
    match file {
        Some(file) => model.fetch(file),
        None => fetch_folder(&model),
    }
}

/// The model's name, and the GGUF file within it if one is named.
fn name_on_hub(path: &Path) -> Option<(&str, Option<&str>)> {
    let text = path.to_str()?;
    let (owner, rest) = text.split_once('/')?;
    let file = rest.split_once('/').map(|(_, file)| file);
    let name = &text[..text.len() - file.map_or(0, |file| file.len() + 1)];
    // A path into a folder that exists is more likely mistyped than meant for the hub.
    let is_local = Path::new(owner).is_dir();
    let fits = hub::is_model_name(name) && file.is_some() == text.ends_with(".gguf");
    (fits && !is_local).then_some((name, file))
}

fn fetch_folder(model: &hub::Model) -> Result<PathBuf> {
    let config = model.fetch(files::CONFIG).map_err(|error| {
        format!("{error}\nIf the model has only GGUF files, name one: owner/name/file.gguf")
    })?;
    // A model that cannot run is refused before its weights are downloaded.
    folder::read_config(&config)?;
    model.fetch(files::TOKENIZER)?;
    for file in [files::GENERATION_CONFIG, files::TOKENIZER_CONFIG, files::CHAT_TEMPLATE] {
        model.fetch_optional(file)?;
    }
    model.fetch_optional(files::WEIGHTS_INDEX)?;
    for file in folder::weight_files(model.folder())? {
        model.fetch(&file)?;
    }
    Ok(model.folder().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_on_the_hub_is_told_from_a_mistyped_path() {
        let parse = |text: &'static str| name_on_hub(Path::new(text));
        assert_eq!(parse("owner/name"), Some(("owner/name", None)));
        assert_eq!(parse("owner/name/q4/a.gguf"), Some(("owner/name", Some("q4/a.gguf"))));
        for path in ["a.gguf", "models/a.gguf", "./model", "/a/b", "a/b/c", "src/model", ""] {
            assert_eq!(parse(path), None, "{path}");
        }
    }
}
