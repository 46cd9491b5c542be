//! The crate against the files in `data`, which `scripts/llm_reference.py` makes with `transformers`
//! and `scripts/llm_llama_cpp_reference.py` with llama.cpp.

mod chat;
mod command;
mod damaged;
mod folder;
#[allow(dead_code, reason = "vkrun's own tests use the rest")]
#[path = "../../../../tests/support/fuzz.rs"]
mod fuzz;
mod gguf;
mod gguf_writer;
mod network;
mod smollm2;
mod support;
mod tiny;
mod tokenizer;
