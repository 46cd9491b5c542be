//! A tokenizer from the files that the `transformers` library saves.

use std::{path::Path, slice};

use serde_json::Value;
use tokenizers::EncodeOptions;

use super::{Tokenizer, encode, parse};
use crate::{Result, files};

pub fn load(folder: &Path) -> Result<Tokenizer> {
    let path = folder.join(files::TOKENIZER);
    let inner = parse(&files::map(&path)?).map_err(files::about(&path))?;
    let settings: Value = files::read_optional_json(&folder.join(files::TOKENIZER_CONFIG))?;
    let bos_text = token_text(&settings["bos_token"]);
    let eos_text = token_text(&settings["eos_token"]);

    let first_token = match settings["add_bos_token"].as_bool() {
        Some(true) => inner.token_to_id(&bos_text).or(added_first_token(&inner)?),
        Some(false) => None,
        None => added_first_token(&inner)?,
    };
    let mut end_tokens = Vec::from_iter(inner.token_to_id(&eos_text));
    for name in [files::CONFIG, files::GENERATION_CONFIG] {
        let config: Value = files::read_optional_json(&folder.join(name))?;
        let declared = &config["eos_token_id"];
        let ids = declared.as_array().map_or(slice::from_ref(declared), Vec::as_slice);
        end_tokens.extend(ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()));
    }

    let template_path = folder.join(files::CHAT_TEMPLATE);
    let chat_template = if template_path.exists() {
        Some(files::read_text(&template_path)?)
    } else {
        default_template(&settings["chat_template"]).map(str::to_owned)
    };
    Ok(Tokenizer { inner, bos_text, eos_text, first_token, end_tokens, chat_template })
}

/// A token is given as its text, or as an object with that and its options.
fn token_text(token: &Value) -> String {
    token.as_str().or(token["content"].as_str()).unwrap_or_default().to_owned()
}

/// A model has one template, or a list of named ones.
fn default_template(templates: &Value) -> Option<&str> {
    let Some(list) = templates.as_array() else { return templates.as_str() };
    list.iter().find(|entry| entry["name"] == "default")?["template"].as_str()
}

/// The token that the tokenizer's post-processor puts before a text.
fn added_first_token(inner: &tokenizers::Tokenizer) -> Result<Option<u32>> {
    let with = encode(inner, "a", EncodeOptions::default())?;
    let without = encode(inner, "a", EncodeOptions::no_specials())?;
    Ok(with.first().filter(|&first| Some(first) != without.first()).copied())
}
