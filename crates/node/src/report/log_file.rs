//! Tells a job's log from its results. Anything in doubt counts as results, and is left as it is.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const LOG_ENDINGS: [&str; 6] = ["out", "log", "err", "stdout", "stderr", "output"];
/// These endings, like none at all, need one of the words too.
const PLAIN_ENDINGS: [&str; 3] = ["txt", "o", "e"];
const LOG_WORDS: [&str; 11] = [
    "log",
    "logs",
    "logfile",
    "logfiles",
    "joblog",
    "joblogs",
    "slurm",
    "slurmlogs",
    "sbatch",
    "stdout",
    "stderr",
];
/// These make a log only of the file that takes the job's errors.
const ERROR_WORDS: [&str; 3] = ["err", "error", "errors"];
/// Before a word that starts like one of these, `log` is a logarithm.
const LOGARITHMS_OF: [&str; 7] = ["prob", "lik", "odds", "loss", "fc", "fold", "ratio"];
/// This much is read at each end of a file.
const SAMPLE_BYTES: usize = 8192;

/// What tells this job's logs by their names.
#[derive(Clone, Serialize, Deserialize)]
pub struct Names {
    /// The job's id, and its array's.
    pub ids: Vec<u32>,
    pub work_dir: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    Output,
    Errors,
}

impl Names {
    pub fn is_log(&self, path: &Path, stream: Stream) -> bool {
        let lower = |path: &Path| {
            path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
        };
        let name = lower(path);
        // Ids may follow the ending, as in `train.out.4242` and `train.o4242`.
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || "._-".contains(c));
        let mut numbers = name[stem.len()..].split(['.', '_', '-']).flat_map(str::parse);
        let has_id = numbers.any(|number| self.ids.contains(&number));
        let ending = stem.rsplit_once('.').map(|(_, ending)| ending);
        // The folder that the job runs in holds all kinds of files, whatever its name.
        let folder = path.parent().filter(|folder| !self.work_dir().starts_with(folder));
        let has_word = || {
            has_log_word(stem, stream)
                || folder.is_some_and(|folder| has_log_word(&lower(folder), Stream::Output))
        };
        match ending {
            Some(ending) if LOG_ENDINGS.contains(&ending) => true,
            Some("o" | "e") if has_id => true,
            Some(ending) => PLAIN_ENDINGS.contains(&ending) && has_word(),
            None => (stem.is_empty() && has_id) || has_word(),
        }
    }

    fn work_dir(&self) -> PathBuf {
        let folder = gpuacct_os::as_user::path(&self.work_dir);
        folder.canonicalize().unwrap_or(folder)
    }
}

fn has_log_word(name: &str, stream: Stream) -> bool {
    let words: Vec<_> =
        name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    let is_logarithm = |pair: &[&str]| {
        pair[0] == "log" && LOGARITHMS_OF.iter().any(|start| pair[1].starts_with(start))
    };
    let is_log_word = |word: &&str| {
        LOG_WORDS.contains(word) || (stream == Stream::Errors && ERROR_WORDS.contains(word))
    };
    words.iter().any(is_log_word) && !words.windows(2).any(is_logarithm)
}

pub fn is_text(file: &File) -> io::Result<bool> {
    let last = file.metadata()?.len().saturating_sub(SAMPLE_BYTES as u64);
    let mut sample = [0; SAMPLE_BYTES];
    for offset in [0, last] {
        let read = file.read_at(&mut sample, offset)?;
        if !looks_like_text(&sample[..read]) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Logs have a stray control character now and then. In packed data they are one byte in eleven.
fn looks_like_text(bytes: &[u8]) -> bool {
    let is_odd = |byte: &&u8| byte.is_ascii_control() && !b"\t\n\r\x07\x08\x0c\x1b".contains(byte);
    !bytes.contains(&0) && bytes.iter().filter(is_odd).count() * 32 <= bytes.len()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn is_log(name: &str, stream: Stream) -> bool {
        let names = Names { ids: vec![4242, 4240], work_dir: b"/nowhere/slurm-jobs".to_vec() };
        names.is_log(&Path::new("/nowhere/slurm-jobs").join(name), stream)
    }

    #[test]
    fn the_names_that_people_give_their_logs_are_logs() {
        let names = "slurm-4242.out slurm-4240_2.out train.LOG a.b.err run.stdout job.output \
            train.o4242 train.o4240-2 train.out.4242 log log.4242 log4242.txt train_logs_4242.txt \
            logs/batch_out.txt logs/train Slurm_Reports/run.txt slurm.4242.o Log/4242.o 4242 \
            outputs/004242 4240_2 stdout.txt";
        for name in names.split_whitespace() {
            assert!(is_log(name, Stream::Output), "{name}");
        }
    }

    #[test]
    fn any_other_name_may_hold_results() {
        let names = "preds.txt preds res_4242.txt output.txt output/4242.txt res.tgz logs/loss.csv \
            log.json slurm-4242.out.gz catalog.txt logits.txt log_probs.txt log2fc.txt errors.txt \
            logs/run1/preds.txt model.o model.o77 77 preds.4242 res.gro ../preds.txt";
        for name in names.split_whitespace() {
            assert!(!is_log(name, Stream::Output), "{name}");
        }
        assert!(is_log("errors.txt", Stream::Errors) && is_log("train.e4242", Stream::Errors));
        assert!(!is_log("errors.csv", Stream::Errors) && !is_log("times.txt", Stream::Errors));
    }

    #[test]
    fn text_may_be_empty_coloured_or_in_any_encoding_and_both_ends_count() {
        let is_text = |parts: &[&[u8]]| {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&parts.concat()).unwrap();
            is_text(&file).unwrap()
        };
        let lines = b"\x1b[32m 10%|#\x08\r caf\xe9\n".repeat(2000);
        let packed: Vec<_> = (1..=255).cycle().take(999).collect();
        assert!(is_text(&[]) && is_text(&[&lines, b"\x0f"]));
        assert!(!is_text(&[b"\x1f\x8b\x08\0", &lines]) && !is_text(&[&lines, b"\x93NUMPY\x01\0"]));
        assert!(!is_text(&[&packed]));
    }
}
