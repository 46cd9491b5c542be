//! The command line.

use std::path::PathBuf;

use clap::{ArgGroup, Parser};
use llm::{Precision, Sampling};

/// Runs a Llama-family language model on Vulkan. With no --prompt, --bench or --perplexity, it
/// chats.
#[derive(Parser)]
#[command(version, group = ArgGroup::new("task").args(["prompt", "bench", "perplexity"]))]
pub struct Arguments {
    /// A GGUF file, a folder with safetensors, or on the model hub owner/name or
    /// owner/name/file.gguf
    #[arg(default_value = llm::DEFAULT_MODEL)]
    pub model: PathBuf,

    /// Answer this, and end
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,

    /// Continue the prompt as it stands, without the chat template
    #[arg(long, requires = "prompt", conflicts_with_all = ["bench", "perplexity"])]
    pub raw: bool,

    /// The most tokens of an answer
    #[arg(long, value_name = "N", default_value_t = 512)]
    #[arg(conflicts_with_all = ["bench", "perplexity"])]
    pub tokens: usize,

    /// At 0 the most likely token is always taken; 0.7 gives varied text
    #[arg(long, value_name = "T", default_value_t = 0.0, allow_negative_numbers = true)]
    temperature: f32,

    /// Draw only from the K most likely tokens; 0 keeps all
    #[arg(long, value_name = "K", default_value_t = 40)]
    top_k: usize,

    /// Draw only from the most likely tokens whose probabilities add up to P
    #[arg(long, value_name = "P", default_value_t = 0.95, allow_negative_numbers = true)]
    top_p: f32,

    /// Make the draws repeatable [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// The most tokens in the cache
    /// [default: 4096, or 512 for --perplexity, or the model's if less]
    #[arg(long, value_name = "N")]
    pub context: Option<usize>,

    /// The type of the cache and the activations [default: f16 on a GPU, and else f32]
    #[arg(long, value_name = "TYPE")]
    pub precision: Option<Precision>,

    /// Time a prompt of 512 tokens, and the decoding of 128
    #[arg(long)]
    pub bench: bool,

    /// Start both with N tokens in the cache
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(requires = "bench", conflicts_with_all = ["prompt", "perplexity"])]
    pub depth: usize,

    /// Time each N times, and take the median
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(requires = "bench", conflicts_with_all = ["prompt", "perplexity"])]
    pub repetitions: usize,

    /// In place of the rates, show the time of each operation in the decoding
    #[arg(long, requires = "bench", conflicts_with_all = ["prompt", "perplexity", "json"])]
    pub profile: bool,

    /// Measure the perplexity of a text, as llama-perplexity does
    #[arg(long, value_name = "FILE")]
    pub perplexity: Option<PathBuf>,

    /// Print the result as one JSON object
    #[arg(long, requires = "task")]
    pub json: bool,
}

impl Arguments {
    pub fn sampling(&self) -> Sampling {
        let Self { temperature, top_k, top_p, seed, .. } = *self;
        Sampling { temperature, top_k, top_p, seed: seed.unwrap_or_else(|| fastrand::u64(..)) }
    }
}
