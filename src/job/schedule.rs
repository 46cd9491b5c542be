//! The order in which a job's dispatches run: rounds, and the names that are swapped between them.

use std::collections::{HashMap, hash_map::Entry};

use vkrun::Result;

use super::{
    JobSpec,
    data::parse_count,
    dispatch::{LoadedDispatch, Shaders},
    error::require,
    fill::FilledSize,
    key::Key,
    resources::Resources,
    swaps::Swaps,
};

const MAX_ROUNDS: u32 = 1_000_000;
const MAX_STEPS: usize = 10_000_000;
/// A dispatch that differs from all others takes some kilobytes.
const MAX_DISTINCT: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub(super) struct Schedule {
    /// Each dispatch in each form that it takes, with other values or other buffers.
    pub dispatches: Vec<LoadedDispatch>,
    /// Indices among the dispatches, in the order in which they run.
    pub steps: Vec<usize>,
    /// For each kernel, the index of the first dispatch that has it.
    pub kernels: Vec<usize>,
}

impl Schedule {
    /// Afterwards the names of `resources` stand for what they do after the last round.
    pub fn load(
        spec: &JobSpec,
        shaders: &mut Shaders,
        resources: &mut Resources<'_>,
    ) -> Result<Self> {
        let rounds = spec.settings.parse(Key::Rounds, parse_rounds)?.unwrap_or(1);
        let once =
            spec.dispatches.iter().map(|it| it.is_on(Key::Once)).collect::<Result<Vec<_>>>()?;
        // The dispatches from here on run once, after the last round.
        let ending = once.iter().rposition(|once| !once).map_or(0, |last| last + 1);
        let steps = ending * rounds as usize;
        require!(
            steps <= MAX_STEPS,
            "{rounds} rounds are above the limit of {MAX_STEPS} dispatches in all"
        );

        let last_round = rounds.saturating_sub(1);
        let rounds_of =
            |position: usize| match spec.dispatches[position].0.iter().any(|it| it.is_unfilled) {
                _ if position >= ending => last_round..=last_round,
                true if !once[position] => 0..=last_round,
                _ => 0..=0,
            };
        let count: usize = (0..once.len()).map(|position| rounds_of(position).count()).sum();
        check_distinct(count)?;
        let mut schedule = Self::default();
        let (mut forms, mut loaded_size) = (Vec::new(), FilledSize::default());
        for (position, settings) in spec.dispatches.iter().enumerate() {
            let load = |round| {
                let settings = spec.in_round(settings, round)?;
                let size = FilledSize::of(&settings.0);
                loaded_size.add(size)?;
                Ok((LoadedDispatch::load(&settings, position, shaders, resources)?, size))
            };
            forms.push(rounds_of(position).map(load).collect::<Result<Vec<_>>>()?);
        }
        let swaps = spec.settings.all(Key::Swap).map(|it| it.parse(|pair| resources.pair(pair)));
        let swaps = Swaps::new(&swaps.collect::<Result<Vec<_>>>()?);

        let (mut known, mut kernels) = (HashMap::new(), HashMap::new());
        let mut distinct_size = FilledSize::default();
        let mut add = |position: usize, round: u32| {
            let form = (round as usize).min(forms[position].len() - 1);
            let index = match known.entry((position, form, swaps.phase(round))) {
                Entry::Occupied(index) => *index.get(),
                Entry::Vacant(index) => {
                    let (dispatch, size) = &forms[position][form];
                    distinct_size.add(*size)?;
                    let dispatch = dispatch.with_resources(|it| swaps.holder(it, round));
                    *index.insert(schedule.add(dispatch, &mut kernels))
                }
            };
            schedule.steps.push(index);
            check_distinct(schedule.dispatches.len())
        };
        for round in 0..rounds.max(1) {
            let runs = |position: &usize| if once[*position] { round == 0 } else { round < rounds };
            (0..ending).filter(runs).try_for_each(|position| add(position, round))?;
        }
        (ending..once.len()).try_for_each(|position| add(position, rounds))?;
        resources.rename(|index| swaps.holder(index, rounds));
        Ok(schedule)
    }

    /// `kernels` has the index of each kernel so far, by its key.
    fn add(&mut self, mut dispatch: LoadedDispatch, kernels: &mut HashMap<String, usize>) -> usize {
        dispatch.kernel = *kernels.entry(dispatch.kernel_key()).or_insert_with(|| {
            self.kernels.push(self.dispatches.len());
            self.kernels.len() - 1
        });
        self.dispatches.push(dispatch);
        self.dispatches.len() - 1
    }

    /// Each step's dispatch, with its index.
    pub fn in_order(&self) -> impl Iterator<Item = (usize, &LoadedDispatch)> {
        self.steps.iter().map(|&index| (index, &self.dispatches[index]))
    }

    /// A dispatch for each kernel.
    pub fn with_each_kernel(&self) -> impl Iterator<Item = &LoadedDispatch> {
        self.kernels.iter().map(|&index| &self.dispatches[index])
    }
}

fn parse_rounds(text: &str) -> Result<u32> {
    let count: u64 = parse_count(text)?;
    require!(count <= MAX_ROUNDS.into(), "{count} rounds are above the limit of {MAX_ROUNDS}");
    Ok(count as u32)
}

fn check_distinct(count: usize) -> Result<()> {
    require!(
        count <= MAX_DISTINCT,
        "the rounds are above the limit of {MAX_DISTINCT} dispatches that differ; keep the count of \
         rounds in a buffer, in place of {{round}}"
    );
    Ok(())
}
