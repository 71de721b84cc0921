//! Decides which jobs are one run.

use std::collections::BTreeMap;

use gpuacct_record::State;

use super::piece::Piece;

/// A checkpoint can be a little later than the last iteration that the log names.
const UNLOGGED_SHARE: u64 = 10;

/// Each run's jobs come in the order of their starts.
pub fn join(pieces: &[Piece]) -> Vec<Vec<&Piece>> {
    let mut attempts = BTreeMap::<_, Vec<_>>::new();
    for piece in pieces {
        attempts.entry((&piece.user, &piece.cluster, &piece.shared_id)).or_default().push(piece);
    }
    let (mut labelled, mut named) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for mut job in attempts.into_values() {
        job.sort_by_key(|piece| piece.span.start);
        let first = job[0];
        match job.iter().find_map(|piece| piece.label.as_ref()) {
            Some(label) => labelled.entry((&first.user, label)).or_default().extend(job),
            None => named.entry((&first.user, &first.cluster, &first.name)).or_default().push(job),
        }
    }
    let mut runs: Vec<_> =
        labelled.into_values().chain(named.into_values().flat_map(chains)).collect();
    runs.iter_mut().for_each(|run| run.sort_by_key(|piece| piece.span.start));
    runs.sort_by_key(|run| run[0].span.start);
    runs
}

/// Joins a job of one name to the one before it, if no other of that name ran beside either.
fn chains(mut jobs: Vec<Vec<&Piece>>) -> Vec<Vec<&Piece>> {
    jobs.sort_by_key(|job| job[0].span.start);
    let (mut runs, mut open) = (Vec::<Vec<&Piece>>::new(), None::<usize>);
    let mut last_to_end = None::<&Piece>;
    for (nth, job) in jobs.iter().enumerate() {
        let own_last =
            *job.iter().max_by_key(|piece| piece.span.end).expect("a job has an attempt");
        let is_alone = last_to_end.is_none_or(|other| job[0].follows(other))
            && jobs.get(nth + 1).is_none_or(|next| next[0].follows(own_last));
        last_to_end =
            last_to_end.filter(|other| other.span.end > own_last.span.end).or(Some(own_last));
        let counted = job.iter().find(|piece| piece.counter.is_some());
        let before = open.and_then(|run| runs[run].iter().rfind(|piece| piece.counter.is_some()));
        if let Some(run) = open.filter(|_| {
            is_alone && before.zip(counted).is_some_and(|(before, next)| carries_on(before, next))
        }) {
            runs[run].extend(job);
            continue;
        }
        // One that counted nothing may have crashed at its start, and the run may go on after it.
        open = if counted.is_some() { Some(runs.len()) } else { open }.filter(|_| is_alone);
        runs.push(job.clone());
    }
    runs
}

fn carries_on(before: &Piece, next: &Piece) -> bool {
    let [Some(own), Some(other)] = [before, next].map(|piece| piece.counter.as_ref()) else {
        return false;
    };
    let Some(((from, last), (resumed_at, _))) = own.reach.zip(other.reach) else { return false };
    let is_done = own.kind.1.is_some_and(|planned| last >= planned);
    // Jobs that each complete from one checkpoint are variants, and no run.
    let least = from + u64::from(from == 0 || before.state == Some(State::Completed));
    own.kind == other.kind
        && !is_done
        && (least..=last.saturating_add(own.iterations / UNLOGGED_SHARE)).contains(&resumed_at)
}
