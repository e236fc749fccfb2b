//! Takes a change to a list back, where others have changed the list since.

use std::ops::Range;

use similar::{Algorithm, DiffOp};

/// Each part of a change is weighed against the whole list, so one with more parts is left as it is.
const MOST_HUNKS: usize = 64;

/// A stretch that a change has replaced.
struct Hunk {
    removed: Range<usize>,
    added: Range<usize>,
}

/// For each item of `from`, where it is in `to`.
fn align(from: &[String], to: &[String]) -> Vec<Option<usize>> {
    let mut places = vec![None; from.len()];
    for operation in similar::capture_diff_slices(Algorithm::Myers, from, to) {
        if let DiffOp::Equal { old_index, new_index, len } = operation {
            for offset in 0..len {
                places[old_index + offset] = Some(new_index + offset);
            }
        }
    }
    places
}

/// How many items must be added or removed to turn one into the other.
fn distance(one: &[String], other: &[String]) -> usize {
    one.len() + other.len() - 2 * align(one, other).into_iter().flatten().count()
}

fn hunks(before: &[String], after: &[String]) -> Vec<Hunk> {
    let kept = align(before, after).into_iter().enumerate().filter_map(|(old, new)| Some((old, new?)));
    let mut hunks = Vec::new();
    let mut next = (0, 0);
    for (old, new) in kept.chain([(before.len(), after.len())]) {
        if (old, new) != next {
            hunks.push(Hunk { removed: next.0..old, added: next.1..new });
        }
        next = (old + 1, new + 1);
    }
    hunks
}

/// `current` without the change from `before` to `after`. What someone has put in the place of our items stays.
pub fn revert_items(before: &[String], after: &[String], current: &[String]) -> Vec<String> {
    let hunks = hunks(before, after);
    let places = align(after, current);
    let mut result = current.to_vec();
    if hunks.len() > MOST_HUNKS {
        return result;
    }
    // From the end, so that the places of earlier items hold.
    for hunk in hunks.iter().rev() {
        let ours: Vec<_> = places[hunk.added.clone()].iter().flatten().copied().collect();
        if ours.is_empty() && !hunk.added.is_empty() {
            continue;
        }
        let behind_its_neighbour =
            places[..hunk.added.start].iter().rev().flatten().next().map_or(0, |place| place + 1);
        let place = ours.first().copied().unwrap_or(behind_its_neighbour).min(result.len());
        let mut reverted = result.clone();
        for index in ours.iter().rev().filter(|index| **index < result.len()) {
            reverted.remove(*index);
        }
        reverted.splice(place..place, before[hunk.removed.clone()].iter().cloned());
        // Where it would lead away from `before`, this part has been taken back already.
        if distance(&reverted, before) < distance(&result, before) {
            result = reverted;
        }
    }
    result
}

/// Whether `current` has again each item that the change removed, and none that it added.
pub fn is_reverted(before: &[String], after: &[String], current: &[String]) -> bool {
    let count = |list: &[String], item: &String| list.iter().filter(|other| *other == item).count();
    let hunks = hunks(before, after);
    hunks.len() <= MOST_HUNKS
        && hunks.iter().all(|hunk| {
            let is_back = |item| count(current, item) >= count(before, item);
            let is_gone =
                |item| count(current, item) < count(after, item) || count(current, item) <= count(before, item);
            before[hunk.removed.clone()].iter().all(is_back) && after[hunk.added.clone()].iter().all(is_gone)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(str::to_owned).collect()
    }

    #[rstest::rstest]
    #[case::repeated_value("-w 2 -v 2", "-w 8 -v 2", "-w 8 -v 2 -t 2", "-w 2 -v 2 -t 2", true)]
    #[case::added_twice("x", "x x", "x x y", "x y", true)]
    #[case::both_appended("a", "a b", "a b c", "a c", true)]
    #[case::removed("a b", "a", "c a d", "c a b d", true)]
    #[case::reordered("a b c", "c a b", "c a b d", "a b c d", true)]
    #[case::neighbour_removed("a b c", "a x c", "x c", "b c", true)]
    #[case::third_value("-w 2", "-w 8", "-w 9", "-w 9", false)]
    #[case::one_of_two_parts("a 1 b 1", "a 2 b 2", "a 3 b 2", "a 3 b 1", false)]
    fn only_our_items_are_taken_back(
        #[case] before: &str,
        #[case] after: &str,
        #[case] current: &str,
        #[case] expected: &str,
        #[case] is_whole: bool,
    ) {
        let [before, after, current, expected] = [before, after, current, expected].map(words);
        assert_eq!(revert_items(&before, &after, &current), expected);
        assert_eq!(revert_items(&before, &after, &expected), expected, "a second undo changes nothing");
        assert_eq!(is_reverted(&before, &after, &expected), is_whole);
    }

    #[test]
    fn a_rivals_item_survives_any_change_to_a_list_full_of_repeats() {
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut list = || (0..random.usize(0..7)).map(|_| random.u8(0..3).to_string()).collect::<Vec<_>>();
            let before = list();
            let after = list();
            let mut current = after.clone();
            current.insert(random.usize(0..=after.len()), "rival".into());
            let mut reverted = revert_items(&before, &after, &current);
            let rival = reverted.iter().position(|item| item == "rival").unwrap();
            reverted.remove(rival);
            assert_eq!(reverted, before, "seed {seed}: {after:?}, then {current:?}");
        }
    }
}
