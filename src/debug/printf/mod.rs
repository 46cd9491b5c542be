//! `debugPrintfEXT`: checks each call's format, and formats its output.
//!
//! The validation layers' own formatting differs by release. It misreads 64-bit and narrow values,
//! rejects flags, and crashes on `%s`. So the layer only carries the data: each call is changed to
//! print a key and its arguments' 32-bit words, and the text is made here when they come back.

mod encode;
mod format;
mod render;

use std::{
    collections::HashMap,
    hash::{Hash, Hasher},
};

use parking_lot::Mutex;
use xxhash_rust::xxh3::Xxh3Default;

use self::format::Piece;
use crate::{
    error::SourceLocation,
    message::{Message, MessageKind},
};

/// What a changed call prints first. Its key and its words follow in hexadecimal, and then a `;`.
const PREFIX: &str = "vkrun-printf:";

/// One call in a shader's code.
#[derive(Hash)]
struct PrintfCall {
    pieces: Vec<Piece>,
    source: Option<SourceLocation>,
}

/// The calls of all the kernels that a runtime has built, by their keys.
#[derive(Default)]
pub(crate) struct PrintfCalls(Mutex<HashMap<u64, PrintfCall>>);

impl PrintfCalls {
    /// Gives the format that the layer is to print for a call with this many words.
    fn register(&self, call: PrintfCall, words: usize) -> String {
        // A hash is the same in every run, so that pipelines can be cached.
        let mut hasher = Xxh3Default::new();
        call.hash(&mut hasher);
        let key = hasher.finish();
        self.0.lock().insert(key, call);
        format!("{PREFIX}{key:x}{};", " %x".repeat(words))
    }

    /// Replaces what a changed call printed by the text that its shader asked for.
    pub(super) fn decode(&self, message: &mut Message) {
        if message.kind == MessageKind::Printf
            && let Some((before, rest)) = message.text.split_once(PREFIX)
            && let Some((numbers, after)) = rest.split_once(';')
            && let Some((printed, source)) = self.print(numbers)
        {
            message.text = format!("{before}{printed}{after}");
            message.summary = printed.trim_end_matches('\n').to_owned();
            message.source = source.or(message.source.take());
        }
    }

    fn print(&self, numbers: &str) -> Option<(String, Option<SourceLocation>)> {
        let mut numbers = numbers.split(' ').map_while(|it| u64::from_str_radix(it, 16).ok());
        let calls = self.0.lock();
        let call = calls.get(&numbers.next()?)?;
        Some((render::render(&call.pieces, numbers)?, call.source.clone()))
    }
}
