//! Compares two result files, or times two jobs alternately.

mod jobs;
mod matching;
mod outcome;

pub use self::{
    jobs::interleave,
    outcome::{Outcome, Pair},
};
