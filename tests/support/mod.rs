#![allow(dead_code)] // Each test binary uses a part.
pub mod seam;
