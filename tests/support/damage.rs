//! Seeded damage to SPIR-V modules.

/// Repeats, moves or removes a whole instruction, or gives it an operand more or less.
pub fn rearrange(words: &mut Vec<u32>, rng: &mut fastrand::Rng) {
    let next = |&at: &usize| Some(at + (words[at] >> 16) as usize).filter(|&at| at < words.len());
    let starts: Vec<_> = std::iter::successors(Some(5), next).collect();
    let [at, other] = [(); 2].map(|()| starts[rng.usize(..starts.len())]);
    let end = at + (words[at] >> 16) as usize;
    let instruction = words[at..end].to_vec();
    match rng.u8(..5) {
        0 => drop(words.splice(other..other, instruction)),
        1 if other <= at => words[other..end].rotate_right(instruction.len()),
        2 => drop(words.drain(at..end)),
        3 if end - at > 1 => {
            words[at] -= 1 << 16;
            words.remove(end - 1);
        }
        _ => {
            words[at] += 1 << 16;
            words.insert(end, rng.u32(..100));
        }
    }
}

/// Changes a word, or exchanges two. Rearrange first, since this can spoil the lengths.
pub fn mutate(words: &mut [u32], rng: &mut fastrand::Rng) {
    let (at, other) = (rng.usize(1..words.len()), rng.usize(1..words.len()));
    match rng.u8(..8) {
        0 => words[at] ^= 1 << rng.u32(..32),
        1 => words[at] = [0, 1, 0xffff, 1 << 31, u32::MAX][rng.usize(..5)],
        2 => words[at] = words[at] & !0xffff | rng.u32(..80),
        3 => words[at] = words[at].wrapping_add(1 << 16),
        4 => words.swap(at, other),
        // Small words are mostly ids, so this rewires the module and keeps it readable.
        _ if words[at] < 0x100 => words[at] = rng.u32(..words[3].clamp(1, 200)),
        _ => {}
    }
}
