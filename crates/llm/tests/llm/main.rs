//! The crate against the files in `data`, which `scripts/llm_reference.py` makes with `transformers`
//! and `scripts/llm_llama_cpp_reference.py` with llama.cpp.

mod chat;
mod command;
mod folder;
mod gguf;
mod gguf_writer;
mod network;
mod smollm2;
mod support;
mod tiny;
mod tokenizer;
