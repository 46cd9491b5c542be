//! Runs Llama-family language models, on vkrun's public API alone.
//!
//! ```no_run
//! use llm::{Chat, Checkpoint, Decoder, Precision, Sampling, Tokenizer};
//!
//! let checkpoint = Checkpoint::open(&llm::locate(llm::DEFAULT_MODEL)?)?;
//! let tokenizer = Tokenizer::load(&checkpoint)?;
//! let ctx = vkrun::Context::new()?;
//! let precision = Precision::for_device(&ctx);
//! let mut decoder = Decoder::load(&ctx, &checkpoint, 2048, precision, |_, _| {})?;
//! let mut chat = Chat::new(&mut decoder, &tokenizer);
//! let reply = chat.reply("What is a GPU?", &Sampling::GREEDY, 100, |_| Ok(()))?;
//! println!("{}", reply.text);
//! # Ok::<(), llm::Error>(())
//! ```

mod bench;
mod chat;
mod checkpoint;
mod completion;
mod decoder;
mod files;
mod locate;
mod network;
mod perplexity;
mod sampling;
mod tokenizer;
mod upload;

pub use bench::{Bench, Rates};
pub use chat::Chat;
pub use checkpoint::{Checkpoint, Config, LayerWeights, Weight, WeightType, Weights};
pub use completion::{Completion, Stop, complete};
pub use decoder::{Decoder, Precision};
pub use locate::{DEFAULT_MODEL, locate};
pub use perplexity::{Perplexity, perplexity};
pub use sampling::Sampling;
pub use tokenizer::{Message, TextStream, Tokenizer};

/// Any failure, from a missing file to a lost device.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The result of this crate's calls.
pub type Result<T> = std::result::Result<T, Error>;
