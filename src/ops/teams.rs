//! How `team.glsl` divides a workgroup among rows. Plain data.

use super::call::Call;

/// So many rows that lie side by side fill a cache line.
pub(super) const FULL_WIDTH: usize = 32;

/// A workgroup as teams of `lanes` invocations, with a row for each team.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Teams {
    pub workgroup: usize,
    /// A power of two.
    pub lanes: usize,
    /// How many teams take turns among neighbouring invocations.
    pub neighbours: usize,
}

impl Teams {
    /// Teams of up to `lanes` for rows of which `width` lie side by side, in a workgroup of the
    /// `usual` size, or of up to `most` if that gives them more lanes. It spans at least `span`
    /// of those rows, or else all, so that no cache line is shared between workgroups.
    pub fn new(lanes: usize, [width, span]: [usize; 2], [usual, most]: [usize; 2]) -> Self {
        let is_narrow = width < span;
        let least_teams = width.min(span);
        let lanes = lanes.min(1 << (most / least_teams).ilog2());
        let teams = least_teams * (usual / (least_teams * lanes)).max(1);
        Self {
            workgroup: teams * lanes,
            lanes,
            neighbours: if is_narrow { least_teams } else { teams },
        }
    }

    pub fn count(&self) -> usize {
        self.workgroup / self.lanes
    }

    pub fn specialize<'c, 'a>(&self, call: &'c mut Call<'a>) -> &'c mut Call<'a> {
        call.constant("WORKGROUP", self.workgroup)
            .constant("LANES", self.lanes)
            .constant("NEIGHBOURS", self.neighbours)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn teams_fill_most_of_a_workgroup_that_the_device_runs(
            lanes in 0..12u32,
            width in 1..100usize,
            most in 7..11u32,
        ) {
            let teams = Teams::new(1 << lanes, [width, FULL_WIDTH], [128, 1 << most]);
            prop_assert!((65..=1 << most).contains(&teams.workgroup));
            prop_assert!(teams.lanes.is_power_of_two());
            prop_assert!(teams.workgroup.is_multiple_of(teams.lanes * teams.neighbours));
        }
    }
}
