//! Finds the error that a file ends with. One that the job outlived is never the cause.

mod classes;
mod errors;
mod sequel;
mod tail;

use std::collections::BTreeSet;

pub use self::classes::{Culprit, cause_advice, cause_sentence, culprit};
use self::errors::{Error, Shape};
use self::tail::Line;

/// So many unknown lines may follow an error, as the rest of its message or a script's last words.
const OTHER_LINES: usize = 2;
/// More may follow one that nothing caught, if a launcher then says that the process failed.
const OTHER_LINES_BEFORE_EXIT: usize = 3 * OTHER_LINES;

/// How much an error says of why the job ended. The one that says most comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Memory,
    /// Slurm stopped the job, which had thus outlived every error.
    Stopped,
    Raised,
    Signal,
    Remark,
    Consequence,
    Exit,
}

#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub weight: Weight,
    /// This is absent where the line gives no reason.
    pub kind: Option<&'static str>,
    /// How many line breaks follow its line.
    pub breaks_after: u64,
}

/// How a file ends.
#[derive(Clone, Copy, Debug)]
pub struct FileEnd {
    pub error: Option<Found>,
    /// Its last line is no part of an ending.
    pub is_at_work: bool,
    /// srun says there that a task failed.
    pub has_failed_step: bool,
}

/// An error that the job did not outlive.
struct Final<'a> {
    error: Error,
    writer: &'a str,
    /// The unknown lines between it and the next error, or the file's end.
    other_lines: usize,
}

pub fn read_end(tail: &[u8]) -> FileEnd {
    let lines = tail::lines(tail);
    let finals = finals(&lines, &errors::find(&lines));
    let error = choose(&finals).map(|error| {
        let weight = weight(&error);
        let tells = weight != Weight::Stopped && (weight != Weight::Exit || error.is_uncaught);
        let kind = error.class.map(|class| class.kind).or(tells.then_some(classes::OTHER));
        Found { weight, kind, breaks_after: lines[error.told_at].breaks_after }
    });
    let last = &lines[lines.len().saturating_sub(1)..];
    let has_failed_step = finals.iter().any(|last| lines[last.error.at].text.starts_with("srun: "));
    FileEnd {
        has_failed_step,
        error,
        is_at_work: error.is_none() && sequel::other_lines(last, 1) != Some(0),
    }
}

/// Goes back from the file's end until the job is seen to go on. The last error comes first.
fn finals<'a>(lines: &'a [Line], errors: &[Error]) -> Vec<Final<'a>> {
    let raised = errors.iter().filter(|error| error.shape == Shape::Raised);
    let writers = raised.map(|error| &lines[error.at].writer).collect::<BTreeSet<_>>().len();
    let (mut finals, mut end) = (Vec::<Final>::new(), lines.len());
    // A remark that proves harmless is one more unknown line for the error before it.
    let mut carried = 0;
    for error in errors.iter().rev() {
        let after = &lines[error.at + 1..end];
        let Some(own) = sequel::other_lines(after, writers) else { break };
        // Such an error is often harmless, so any later trouble is the likelier cause.
        let until = finals.last().map_or(lines.len(), |later| later.error.at);
        let is_harmless = error.is_survivable()
            && !error.is_uncaught
            && sequel::has_other_trouble(&lines[error.at + 1..until]);
        let has_exit =
            finals.iter().any(|later| matches!(later.error.shape, Shape::Exit | Shape::Signal));
        let most = match error.shape {
            Shape::Remark if error.is_survivable() || error.class.is_none() => 0,
            Shape::Remark | Shape::Signal if !has_exit => OTHER_LINES,
            Shape::Remark if !error.follows => OTHER_LINES,
            Shape::Raised if !(error.is_uncaught && has_exit) => OTHER_LINES,
            _ => OTHER_LINES_BEFORE_EXIT,
        };
        let other_lines = own + std::mem::take(&mut carried);
        end = error.at;
        if other_lines <= most && !is_harmless {
            finals.push(Final { error: *error, writer: &lines[error.at].writer, other_lines });
        } else if error.shape == Shape::Remark {
            carried = other_lines;
        } else {
            break;
        }
    }
    finals
}

fn weight(error: &Error) -> Weight {
    match error.shape {
        Shape::BySlurm if error.is(classes::HOST_MEMORY) => Weight::Memory,
        Shape::BySlurm => Weight::Stopped,
        _ if error.follows => Weight::Consequence,
        Shape::Raised => Weight::Raised,
        Shape::Signal => Weight::Signal,
        Shape::Remark => Weight::Remark,
        Shape::Exit => Weight::Exit,
    }
}

fn choose(finals: &[Final]) -> Option<Error> {
    let first_of =
        |wanted| finals.iter().rev().map(|last| last.error).find(|error| weight(error) == wanted);
    let followed = || {
        let all = finals.iter().rev().map(|last| last.error).filter(|error| error.follows);
        all.min_by_key(|error| error.class.is_none())
    };
    let exit = || {
        finals
            .iter()
            .map(|last| last.error)
            .max_by_key(|error| error.is_uncaught)
            .filter(|error| error.shape == Shape::Exit)
    };
    (first_of(Weight::Memory).or(first_of(Weight::Stopped)))
        .or_else(|| named_by_launcher(finals))
        .or_else(|| last_of_its_own(finals))
        .or_else(followed)
        .or_else(exit)
}

/// Each node's launcher names a rank, and those of the other nodes have only lost their peer.
fn named_by_launcher(finals: &[Final]) -> Option<Error> {
    finals.iter().rev().find_map(|Final { error: named, .. }| {
        let mark = format!("[rank{}]", named.root_rank?);
        let raised = finals
            .iter()
            .find(|last| last.writer.contains(&mark) && last.error.shape == Shape::Raised);
        let own = raised.map(|last| last.error).filter(|error| !error.follows);
        let signal = Some(*named).filter(|named| named.shape == Shape::Signal);
        own.or(signal.filter(|_| raised.is_none()))
    })
}

/// Gives the last error that doesn't follow from another.
fn last_of_its_own(finals: &[Final]) -> Option<Error> {
    let mut chosen: Option<&Final> = None;
    let mut between = 0;
    for (nth, earlier) in finals.iter().enumerate() {
        between += earlier.other_lines;
        let (error, later) = (&earlier.error, &finals[..nth]);
        // srun kills the other tasks once one has failed.
        let is_cleared_away = error.is(classes::KILLED)
            && finals[nth + 1..]
                .iter()
                .any(|before| before.error.shape == Shape::Exit && !before.error.is_uncaught);
        if error.follows || error.shape == Shape::Exit || is_cleared_away {
            continue;
        }
        let is_better = match chosen {
            None => !later.iter().any(|later| shows_survival(later, earlier, between)),
            Some(chosen) => between == 0 && explains(earlier, chosen),
        };
        if is_better {
            (chosen, between) = (Some(earlier), 0);
        }
    }
    chosen.map(|chosen| chosen.error)
}

/// A process that raises an error has survived its earlier ones, so those must be another's.
fn shows_survival(later: &Final, earlier: &Final, between: usize) -> bool {
    let is_anothers = match (earlier.writer, later.writer) {
        ("", _) | (_, "") if earlier.error.is_survivable() => {
            earlier.error.is_uncaught && between == 0
        }
        ("", _) | (_, "") => earlier.error.is_uncaught || earlier.error.class.is_some(),
        (one, other) => one != other,
    };
    later.error.follows && !is_anothers
}

/// Whether an error that stands right before the chosen one is the reason for that.
fn explains(earlier: &Final, chosen: &Final) -> bool {
    let is_fatal = earlier.error.class.is_some() && !earlier.error.is_survivable();
    let is_anothers =
        earlier.writer != chosen.writer && !earlier.writer.is_empty() && !chosen.writer.is_empty();
    match (earlier.error.shape, chosen.error.shape) {
        (Shape::Raised, Shape::Raised) => is_anothers && is_fatal && chosen.error.class.is_none(),
        // The remark is then a later part of its message.
        (Shape::Raised, Shape::Remark)
            if earlier.error.class.is_none() && !chosen.error.is_survivable() =>
        {
            chosen.error.class.is_none()
        }
        (Shape::Raised, _) => earlier.error.is_uncaught || is_fatal,
        (Shape::Signal, Shape::Remark | Shape::Signal) => true,
        (Shape::Remark, Shape::Remark | Shape::Signal) => is_fatal,
        _ => false,
    }
}
