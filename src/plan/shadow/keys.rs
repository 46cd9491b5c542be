//! Shares out the bits of a key, by which the race check names an access.
//! `shaders/sanitizer/race.glsl` explains the check.

use super::SanitizedKernel;

/// With fewer bits than this, different values would too often pass for the same.
const LEAST_VALUE_BITS: u32 = 6;
const MOST_VALUE_BITS: u32 = 16;
const MOST_EPOCH_BITS: u32 = 31;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Field {
    shift: u32,
    bits: u32,
}

impl Field {
    pub(crate) fn largest(self) -> u32 {
        ((1u64 << self.bits) - 1) as u32
    }

    pub(crate) fn of(self, key: u64) -> u32 {
        (key >> self.shift) as u32 & self.largest()
    }

    fn words(self) -> [u32; 4] {
        let mask = u64::from(self.largest()) << self.shift;
        [mask as u32, (mask >> 32) as u32, self.shift, self.largest()]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct KeyLayout {
    pub group: Field,
    pub epoch: Field,
    subgroup: Field,
    pub subepoch: Field,
    pub local: Field,
    pub tag: Field,
    value: Field,
}

impl KeyLayout {
    /// For memory that `groups` workgroups share. `None` if a key cannot name every access.
    pub(super) fn new(kernel: &SanitizedKernel, groups: u64) -> Option<Self> {
        let bits = |values: u64| values.next_power_of_two().ilog2();
        let (has_epochs, has_subepochs) =
            (kernel.code.has_workgroup_barriers, kernel.code.has_subgroup_barriers);
        let invocations = kernel.local_size.iter().map(|&it| u64::from(it)).product();
        let (group, local, tag) =
            (bits(groups), bits(invocations), bits(kernel.code.tags.len() as u64 + 1));
        let subgroups = invocations.div_ceil(kernel.least_subgroup_size.max(1).into());
        let subgroup = if has_subepochs { bits(subgroups) } else { 0 };
        let spare =
            kernel.key_bits.checked_sub(group + subgroup + local + tag).filter(|_| group <= 32)?;

        let value = if has_epochs || has_subepochs { spare / 3 } else { spare };
        let value = if value < LEAST_VALUE_BITS { 0 } else { value.min(MOST_VALUE_BITS) };
        let counters = (spare - value) / (u32::from(has_epochs) + u32::from(has_subepochs)).max(1);
        let [epoch, subepoch] =
            [has_epochs, has_subepochs].map(|has| u32::from(has) * counters.min(MOST_EPOCH_BITS));

        let mut next = 0;
        let [value, tag, local, subepoch, subgroup, epoch, group] =
            [value, tag, local, subepoch, subgroup, epoch, group].map(|bits| {
                next += bits;
                Field { shift: if bits == 0 { 0 } else { next - bits }, bits }
            });
        Some(Self { group, epoch, subgroup, subepoch, local, tag, value })
    }

    /// As the GLSL declares it.
    pub(super) fn words(&self) -> impl Iterator<Item = u32> {
        let Self { group, epoch, subgroup, subepoch, local, tag, value } = *self;
        [group, epoch, subgroup, subepoch, local, tag, value].into_iter().flat_map(Field::words)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::tests::kernel, *};

    #[test]
    fn the_fields_fit_the_key_and_do_not_overlap() {
        for (key_bits, barriers, groups) in
            (0..4).flat_map(|it| [(32, it, 1), (32, it, 5000), (64, it, 1 << 32)])
        {
            let mut kernel = SanitizedKernel { key_bits, ..kernel() };
            (kernel.code.has_workgroup_barriers, kernel.code.has_subgroup_barriers) =
                (barriers & 1 != 0, barriers & 2 != 0);
            let layout = KeyLayout::new(&kernel, groups).unwrap();
            let words = Vec::from_iter(layout.words());
            let masks = Vec::from_iter(
                words.chunks(4).map(|it| u128::from(it[1]) << 32 | u128::from(it[0])),
            );
            assert_eq!(masks.iter().sum::<u128>(), masks.iter().fold(0, |all, it| all | it));
            assert!(masks.iter().sum::<u128>() < 1 << key_bits);
            assert!(u64::from(layout.group.largest()) >= groups - 1);
            assert_eq!(layout.epoch.largest() > 0, barriers & 1 != 0);
        }
    }

    #[test]
    fn too_many_invocations_have_no_layout() {
        assert_eq!(KeyLayout::new(&SanitizedKernel { key_bits: 32, ..kernel() }, 1 << 27), None);
    }
}
