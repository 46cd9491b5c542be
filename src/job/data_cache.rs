//! Keeps a job's data for the next variant.

use std::{collections::HashMap, sync::Arc};

use vkrun::Result;

use crate::job::data::{Archives, Array, ArraySource, Element};

/// The arrays of the job that was loaded last, which the next one of a sweep mostly shares.
#[derive(Debug, Default)]
pub(super) struct DataCache {
    previous: HashMap<DataKey, Entry>,
    current: HashMap<DataKey, Entry>,
}

/// A source's text, the array's name and the seed.
type DataKey = (String, String, u64);

type Entry = ((ArraySource, Element), Arc<Array>);

impl DataCache {
    /// Forgets what the last job did not use.
    pub fn begin_job(&mut self) {
        self.previous = std::mem::take(&mut self.current);
    }

    pub fn load(
        &mut self,
        key: DataKey,
        source: &ArraySource,
        element: &Element,
        archives: &mut Archives,
    ) -> Result<Arc<Array>> {
        let recipe =
            (source.clone(), if source.is_typeless() { element.clone() } else { Element::Unknown });
        let array = match self.previous.get(&key).filter(|(known, _)| *known == recipe) {
            Some((_, array)) => array.clone(),
            None => Arc::new(source.load(&key.1, key.2, element, archives)?),
        };
        self.current.insert(key, (recipe, array.clone()));
        Ok(array)
    }
}
