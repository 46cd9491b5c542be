//! How the built-in operations have chosen to do each problem on an adapter.

use std::{any::Any, collections::BTreeMap};

use parking_lot::RwLock;

use crate::error::Result;

/// A program whose shapes keep changing has at most so many choices remembered, besides those that
/// it tuned.
const MAX_RECENT: usize = 4096;

type ByProblem = BTreeMap<u128, Box<dyn Any + Send + Sync>>;

#[derive(Default)]
pub(crate) struct Choices(RwLock<Maps>);

#[derive(Default)]
struct Maps {
    kept: ByProblem,
    recent: ByProblem,
}

impl Choices {
    /// What was kept for the problem, or else what `choose` gives, which is always the same.
    pub fn get<T: Any + Copy + Send + Sync>(
        &self,
        problem: u128,
        choose: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(choice) = self.find(problem) {
            return Ok(choice);
        }
        let choice = choose()?;
        let recent = &mut self.0.write().recent;
        if recent.len() >= MAX_RECENT {
            recent.clear();
        }
        recent.insert(problem, Box::new(choice));
        Ok(choice)
    }

    pub fn keep<T: Any + Send + Sync>(&self, problem: u128, choice: T) {
        self.0.write().kept.insert(problem, Box::new(choice));
    }

    fn find<T: Any + Copy>(&self, problem: u128) -> Option<T> {
        let maps = self.0.read();
        maps.kept.get(&problem).or_else(|| maps.recent.get(&problem))?.downcast_ref().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_choice_outlasts_the_recent_ones() {
        let choices = Choices::default();
        let get = |problem, choice: u8| choices.get(problem, || Ok(choice)).unwrap();
        assert_eq!([get(0, 1), get(1, 2), get(0, 3)], [1, 2, 1]);
        choices.keep(0, 4u8);
        assert_eq!(get(0, 5), 4);
        (2..=MAX_RECENT as u128).for_each(|problem| assert_eq!(get(problem, 6), 6));
        assert_eq!([get(0, 7), get(1, 8)], [4, 8]);
    }
}
