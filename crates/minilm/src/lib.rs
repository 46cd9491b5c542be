//! Sentence embeddings with `sentence-transformers/all-MiniLM-L6-v2`, on vkrun's public API alone.
//!
//! ```no_run
//! let ctx = vkrun::Context::new()?;
//! let mut model = minilm::Model::<vkrun::f16>::load(&ctx, &minilm::download()?)?;
//! let embeddings = model.embed(&["A cat sleeps.", "A kitten naps."])?;
//! # Ok::<(), minilm::Error>(())
//! ```

mod encoder;
mod files;
mod model;
mod tokenizer;
mod weights;

pub use files::download;
pub use model::Model;
pub use tokenizer::Tokenizer;

/// Any failure, from a missing file to a lost device.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The result of this crate's calls.
pub type Result<T> = std::result::Result<T, Error>;
