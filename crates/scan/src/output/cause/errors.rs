//! Finds the errors among a file's last lines by their shapes. A known word alone makes none.

use std::collections::BTreeMap;

use super::classes::{self, Class, Nature, class_of, has_any, has_sign};
use super::tail::Line;

/// An error's message is looked for in this many lines.
const MESSAGE_LINES: usize = 8;
const TRACEBACK: &str = "traceback (most recent call last)";
/// The first frame of a traceback that nothing caught is one of these.
const OUTERMOST_FRAMES: &[&str] = &["in <module>", "in _run_module_as_main", "in _bootstrap"];
/// Python goes on after a traceback that follows one of these.
const IGNORED: &[&str] = &[
    "exception ignored",
    "exception in thread",
    "--- logging error ---",
    "error in atexit",
    "exception was never retrieved",
];
/// With these, programs in other languages say that they stop.
const LAST_WORDS: &[&str] = &[
    "^terminate called after throwing",
    "^fatal *error",
    "^error on proc",
    "^error: loaderror",
    "^forrtl: severe",
    "^fortran runtime error",
    "^accelerator fatal error",
    "^error in routine",
    "^error in user input",
    "^inconsistency in user input",
    "^exception in thread \"main\"",
    "^thread 'main'*panicked",
    "error while loading shared libraries",
    "can't open file '*[errno",
    "execve():",
    "an error occurred in mpi_",
    "fatal error in *mpi_",
    "i refuse to continue with this sick job",
    "memory access fault by gpu node",
    "hw exception by gpu node",
    "callback: queue *aborting with error",
];
/// With these, a shell, a launcher or a handler says that a signal ended a process.
const SIGNALLED: &[&str] = &[
    "^segmentation fault",
    "^killed",
    "^aborted",
    ": line *: * segmentation fault",
    ": line *: * killed  ",
    ": line *: * aborted  ",
    "^srun: error: *: task",
    "exited on signal",
    "killed by signal",
    "received signal sig",
    "caught signal",
    "signal: segmentation fault",
    "died from signal",
];
/// With these, a launcher says that a process which it started has failed.
const EXITED: &[&str] = &[
    "childfailederror",
    "calledprocesserror",
    "processraisedexception",
    "processexitedexception",
    "signalexception",
    "initialization failed*see root cause",
    "engine process failed to start",
    "enginedeaderror",
    "failed (exitcode",
    "exits with return code",
    "terminated with code",
    "mpirun detected that one or more",
    " step * on * cancelled at",
    "^srun: job step aborted",
];
/// A process ends with one of these when another has ended before it.
const FOLLOWS: &[&str] = &[
    "connection reset by peer",
    "connection closed by",
    "broken pipe",
    "nccl error",
    "rccl error",
    "communicator was aborted",
    "distnetworkerror",
    "rendezvousconnectionerror",
    "dataloader worker*exited unexpectedly",
    "pin memory thread exited",
    "brokenprocesspool",
    "^keyboardinterrupt",
    "an error occurred in mpi_",
    "fatal error in *mpi_",
];
/// CUDA also says "out of memory" when one of these can't pin main memory.
const PINNING: &[&str] = &["mallochost", "hostalloc", "hostcalloc", "hostregister", "pin_memory"];
/// The call that failed is named within so many lines of the error.
const CALL_LINES: usize = 2;
/// A line with one of these tells of something that the program has dealt with.
const HANDLED: &[&str] = &[
    "warn",
    " info ",
    "^info",
    "[info]",
    "info:",
    "debug ",
    ": w ",
    ": i ",
    "^[w",
    "^note",
    "hint",
    "retry",
    "skip",
    "falling back",
    "fallback",
    "ignor",
    "continu",
    "caught",
    "if you ",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Slurm says that it stopped the job, or killed a process for its memory.
    BySlurm,
    /// It is an exception, or a program's last words.
    Raised,
    Signal,
    /// It is a line that reads like an error.
    Remark,
    /// A process failed, for a reason that this line doesn't give.
    Exit,
}

#[derive(Clone, Copy, Debug)]
pub struct Error {
    /// The place of its line among the file's last.
    pub at: usize,
    /// The place of the line that gave its class.
    pub told_at: usize,
    pub shape: Shape,
    pub class: Option<&'static Class>,
    /// It usually follows from another process's error.
    pub follows: bool,
    /// Its traceback reaches the top of the program, or the program says that it stops.
    pub is_uncaught: bool,
    /// A launcher names this rank as the root cause.
    pub root_rank: Option<u32>,
}

impl Error {
    fn new(at: usize, shape: Shape, kind: &str) -> Self {
        let class = classes::named(kind);
        Self { at, told_at: at, shape, class, follows: false, is_uncaught: false, root_rank: None }
    }

    pub fn is(&self, kind: &str) -> bool {
        self.class.is_some_and(|class| class.kind == kind)
    }

    pub fn is_survivable(&self) -> bool {
        self.class.is_some_and(|class| class.nature == Nature::Survivable)
    }
}

/// A traceback whose exception has not come yet.
#[derive(Default)]
struct Traceback {
    is_ignored: bool,
    is_uncaught: Option<bool>,
    /// Python names the exception before it as its direct cause.
    cause: Option<Error>,
}

pub fn find(lines: &[Line]) -> Vec<Error> {
    let mut errors: Vec<Error> = Vec::new();
    let mut open = BTreeMap::<&str, Traceback>::new();
    let mut was_ignored = false;
    for (at, line) in lines.iter().enumerate() {
        let (text, writer) = (line.text.as_str(), line.writer.as_str());
        let before = || lines[..at].iter().rev().take(50).find(|other| other.writer == writer);
        if text.contains(TRACEBACK) {
            let before = before().map_or("", |line| &line.text);
            let is_direct = before.contains("was the direct cause");
            let is_chained = is_direct || before.contains("during handling of the above");
            let is_ignored =
                has_any(before, IGNORED) || is_warning(line) || (is_chained && was_ignored);
            // The earlier exception was caught, and lives on only in this one.
            let own = errors.iter().rposition(|error| lines[error.at].writer == writer);
            let earlier = own.filter(|_| is_chained && !is_ignored).map(|own| errors.remove(own));
            let cause = earlier.filter(|_| is_direct);
            // A data loader quotes its worker's traceback in the exception that it raises.
            let quoting =
                own.filter(|_| text.starts_with("original ")).and_then(|own| errors.get(own));
            open.insert(
                writer,
                Traceback {
                    is_ignored,
                    is_uncaught: quoting.map(|error| error.is_uncaught),
                    cause,
                },
            );
        } else if let Some(traceback) = open.get_mut(writer).filter(|_| line.is_indented()) {
            traceback.is_uncaught.get_or_insert(has_any(text, OUTERMOST_FRAMES));
        } else if is_exception(
            text,
            open.contains_key(writer) && before().is_some_and(Line::is_indented),
        ) {
            let traceback = open.remove(writer).unwrap_or_default();
            was_ignored = traceback.is_ignored || is_warning(line);
            errors.extend((!was_ignored).then(|| exception(lines, at, traceback)));
        } else {
            errors.extend(without_traceback(lines, at));
        }
    }
    errors
}

fn is_warning(line: &Line) -> bool {
    line.logger.starts_with(['w', 'i', 'd'])
}

/// An exception of any name can end a traceback. Elsewhere its name must show what it is.
fn is_exception(text: &str, ends_traceback: bool) -> bool {
    let name = text.split_once(':').map_or(text, |(name, _)| name);
    let name = name.split_once('(').filter(|_| name.ends_with(')')).map_or(name, |(name, _)| name);
    let is_name = name.starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte));
    let is_telling = ["error", "exception", "interrupt"]
        .iter()
        .any(|end| name.ends_with(end) && name != "error" && !name.starts_with("nccl"));
    let is_other_output =
        ["warning", "wandb", "srun", "slurmstepd", "info"].iter().any(|end| name.ends_with(end));
    is_name && (is_telling || (ends_traceback && !is_other_output))
}

fn exception(lines: &[Line], at: usize, traceback: Traceback) -> Error {
    let text = &lines[at].text;
    let is_uncaught = traceback.is_uncaught == Some(true);
    if has_any(text, EXITED) {
        return Error { is_uncaught: true, ..by_signal(at, text) };
    }
    // NCCL and TensorFlow give their reasons further down, as does a message that ends in a colon.
    let goes_on = text.contains("nccl") || text.contains("root error(s)") || text.ends_with(':');
    let own = classed(lines, at, Shape::Raised, if goes_on { MESSAGE_LINES } else { 1 });
    match traceback.cause {
        Some(cause) if own.class.is_none() && cause.class.is_some() => {
            Error { at, is_uncaught, ..cause }
        }
        _ => Error { is_uncaught, ..own },
    }
}

/// Classes the error by so many of its writer's lines, up to the next traceback.
fn classed(lines: &[Line], at: usize, shape: Shape, most_lines: usize) -> Error {
    let own = (at..lines.len())
        .take(10 * most_lines)
        .filter(|&next| lines[next].writer == lines[at].writer);
    let is_message = |&next: &usize| {
        let text = &lines[next].text;
        next == at
            || !(text.contains(TRACEBACK)
                || has_any(text, SIGNALLED)
                || text.contains("slurmstepd"))
    };
    let places: Vec<_> = own.take(most_lines).take_while(is_message).collect();
    let texts: Vec<_> = places.iter().map(|&place| lines[place].text.trim_start()).collect();
    let class = class_of(&texts).filter(|&(class, nth)| {
        class.kind != classes::GPU_MEMORY || !may_be_pinning(lines, places[nth])
    });
    let follows = match class {
        Some((class, _)) => class.nature == Nature::Consequence,
        None => texts.iter().any(|text| has_any(text, FOLLOWS)),
    };
    let told_at = class.map_or(at, |(_, nth)| places[nth]);
    Error { told_at, class: class.map(|(class, _)| class), follows, ..Error::new(at, shape, "") }
}

/// PyTorch's allocator says how much it tried to allocate, and that is always the GPU's memory.
fn may_be_pinning(lines: &[Line], at: usize) -> bool {
    let near = &lines[at.saturating_sub(CALL_LINES)..lines.len().min(at + 1 + CALL_LINES)];
    !lines[at].text.contains("tried to allocate")
        && near.iter().any(|line| line.writer == lines[at].writer && has_any(&line.text, PINNING))
}

fn without_traceback(lines: &[Line], at: usize) -> Option<Error> {
    let (line, text) = (&lines[at], lines[at].text.trim_start());
    let is_slurms = has_any(text, &["slurmstepd", "^srun: ", "^error: ", "] error: "]);
    if text.contains(" cancelled at ")
        && (text.contains("*** job ") || text.contains("due to time limit"))
    {
        let kind = if text.contains("due to time limit") { classes::TIME_LIMIT } else { "" };
        return Some(Error::new(at, Shape::BySlurm, kind));
    }
    if text.starts_with("root cause (first observed failure)") {
        return root_cause(lines, at);
    }
    let remark = classed(lines, at, Shape::Remark, 1);
    if is_slurms && remark.is(classes::HOST_MEMORY) {
        Some(Error { shape: Shape::BySlurm, ..remark })
    } else if has_any(text, LAST_WORDS) {
        let is_heading = text.ends_with(':') || text.starts_with("terminate");
        let mut error = classed(lines, at, Shape::Raised, if is_heading { 5 } else { 1 });
        // MPI_Abort is only how such a program stops.
        if error.is("mpi_abort") {
            error = Error::new(at, Shape::Raised, "");
        }
        Some(Error { is_uncaught: true, ..error })
    } else if has_any(text, SIGNALLED) || has_any(text, EXITED) {
        Some(by_signal(at, text))
    } else if is_warning(line)
        || (has_any(text, HANDLED) && !remark.is("nccl_timeout"))
        || has_sign(text, "^nccl*error: ")
        || (line.is_indented() && is_source(text))
    {
        None
    } else {
        let reads_like_one = has_any(text, &["^error:", "^error ", "^fatal:", ".py: error: "])
            && !is_slurms_own(text);
        (remark.class.is_some() || reads_like_one).then_some(remark)
    }
}

/// A traceback quotes the program, whose text may have any words.
fn is_source(text: &str) -> bool {
    text.contains(['"', '\'']) && text.contains('(') && !text.starts_with("what():")
}

fn is_slurms_own(text: &str) -> bool {
    text.contains("***")
        || text.starts_with("error executing job")
        || text.starts_with("error termination")
}

/// Only a segmentation fault and SIGKILL say something of their own. After an abort or an exit
/// code, the reason is what the process printed.
fn by_signal(at: usize, text: &str) -> Error {
    let killed = [
        "^killed",
        " killed  ",
        "task*: killed",
        "sigkill",
        "(killed)",
        "signal: 9",
        "signal 9",
        "code -9",
        "code = -9",
        "code: -9",
    ];
    let crashed = [
        "segmentation fault",
        "sigsegv",
        "signal: 11",
        "signal 11",
        "code -11",
        "code = -11",
        "code: -11",
    ];
    match text {
        _ if has_any(text, &crashed) => Error::new(at, Shape::Signal, classes::SEGMENTATION_FAULT),
        _ if has_any(text, &killed) => Error::new(at, Shape::Signal, classes::KILLED),
        _ => Error::new(at, Shape::Exit, ""),
    }
}

/// Reads torchrun's account of the rank that failed first.
fn root_cause(lines: &[Line], at: usize) -> Option<Error> {
    let own = || (at..lines.len()).take(100).filter(|&next| lines[next].writer == lines[at].writer);
    let field = |name| {
        own().take(MESSAGE_LINES + 1).find_map(|next| {
            let (key, value) = lines[next].text.split_once(':')?;
            (key.trim() == name).then(|| (next, value.trim()))
        })
    };
    let root_rank = field("rank").and_then(|(_, rank)| rank.split(' ').next()?.parse().ok());
    let (told_at, _) = field("exitcode")?;
    let error = by_signal(at, &lines[told_at].text.replace("  : ", ": "));
    Some(Error { told_at, root_rank, ..error })
}
