//! The modules, container images and frameworks of the job's processes. Only names are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpuacct_config::{HostSettings, HostSource};
use gpuacct_os::read;
use gpuacct_record::Software;
use procfs::process::Stat;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use crate::source::{Found, Lane, Moment, SampleContext, Source};

const LOOKS_A_SAMPLE: usize = 2;
/// A program loads its libraries early, so the pause between two looks doubles up to this.
const LONGEST_PAUSE_MS: u64 = 600_000;
/// A process that has used this many clock ticks is past loading its libraries.
const TICKS_OF_WORK: u64 = 100;
const MAX_NAME_CHARS: usize = 48;
/// The modules that were loaded last say the most.
const MODULES_KEPT: usize = 12;
const MAX_ITEMS: usize = 50_000;
const MAX_COMMAND_BYTES: usize = 2048;

/// The starts of libraries' names, or folders in their paths.
const FRAMEWORKS: [(&str, &str); 3] =
    [("/libtorch", "PyTorch"), ("/jaxlib/", "JAX"), ("/libtensorflow", "TensorFlow")];
const CUDA_LIBRARIES: [&str; 5] =
    ["libcuda.so", "libcudart", "libtorch_cuda", "libcublas", "xla_cuda_plugin"];
const ROCM_LIBRARIES: [&str; 4] =
    ["libamdhip64", "libhsa-runtime64", "libtorch_hip", "xla_rocm_plugin"];
/// The ends of the variables in which Apptainer, Singularity, Slurm, Shifter and pyxis name an image.
const IMAGES: [&str; 5] = [
    "APPTAINER_CONTAINER",
    "SINGULARITY_CONTAINER",
    "SLURM_CONTAINER",
    "SHIFTER_IMAGEREQUEST",
    "_pyxis_container_image",
];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Programs {
    software: Software,
    /// A job has many processes of one program, so only the busiest of each name is looked at.
    #[serde(skip)]
    looks: BTreeMap<String, Look>,
}

#[derive(Clone, Copy)]
struct Look {
    pid: i32,
    /// These two are ages of the job.
    first_ms: u64,
    next_ms: u64,
}

impl Source for Programs {
    fn sample(&mut self, context: &SampleContext) {
        let alive: BTreeSet<_> =
            context.users_processes().map(|process| (process.pid, &process.comm)).collect();
        self.looks.retain(|name, look| alive.contains(&(look.pid, name)));
        let mut busiest: Vec<_> = context.users_processes().collect();
        busiest.sort_by_key(|process| std::cmp::Reverse(ticks(process)));
        let mut names = BTreeSet::new();
        busiest.retain(|process| {
            let look = self.looks.get(&process.comm).filter(|look| look.pid == process.pid);
            names.insert(&process.comm) && look.is_none_or(|look| look.next_ms <= context.age_ms)
        });
        for process in busiest.into_iter().take(LOOKS_A_SAMPLE) {
            let first_ms =
                self.looks.get(&process.comm).map_or(context.age_ms, |look| look.first_ms);
            let next_ms =
                context.age_ms + context.age_ms.saturating_sub(first_ms).min(LONGEST_PAUSE_MS);
            self.looks.insert(process.comm.clone(), Look { pid: process.pid, first_ms, next_ms });
            self.software.add(look_at(context, process));
        }
    }

    fn report(&self, found: &mut Found) {
        found.detail.software = self.software.clone();
    }

    /// CgroupCounters a process's memory waits for any page fault of its own, as on a dead mount.
    fn lane(&self, context: &SampleContext) -> Lane {
        let is_due = context.moment == Moment::Running && !context.processes.is_empty();
        if is_due && context.settings.allows(HostSource::Software) {
            Lane::Apart
        } else {
            Lane::Skip
        }
    }

    fn survey(&self, _: &Path, settings: &HostSettings) -> Option<String> {
        settings.allows(HostSource::Software).then(|| "software".to_owned())
    }
}

fn ticks(process: &Stat) -> u64 {
    process.utime.saturating_add(process.stime)
}

fn look_at(context: &SampleContext, process: &Stat) -> Software {
    let items = |file, end| {
        read::items(&context.file_of(process, file), end).into_iter().flatten().take(MAX_ITEMS)
    };
    let mut found = Software::default();
    items("environ", 0).for_each(|variable| add_variable(&mut found, &variable));
    let (mut last, has_worked) = (String::new(), ticks(process) >= TICKS_OF_WORK);
    for line in items("maps", b'\n') {
        let Some(path) = line.find('/').map(|start| &line[start..]).filter(|path| *path != last)
        else {
            continue;
        };
        found.loaded_cuda = found.loaded_cuda.max(has_worked.then_some(false));
        add_library(&mut found, path);
        path.clone_into(&mut last);
    }
    if !context.settings.applications.is_empty() {
        let mut text =
            read::link(&context.file_of(process, "exe")).unwrap_or_default().display().to_string();
        for word in items("cmdline", 0).take(64) {
            text.push(' ');
            text.extend(word.chars().take(MAX_COMMAND_BYTES.saturating_sub(text.len())));
        }
        let texts: Vec<_> = found.modules.iter().chain(&found.containers).chain([&text]).collect();
        let matches = |regex: &str| {
            Regex::new(regex).is_ok_and(|regex| texts.iter().any(|text| regex.is_match(text)))
        };
        let matching = context.settings.applications.iter().filter(|(_, regex)| matches(regex));
        found.applications = matching.map(|(name, _)| name.clone()).collect();
    }
    found
}

pub(super) fn add_variable(found: &mut Software, variable: &str) {
    let Some((name, value)) = variable.split_once('=') else { return };
    if name == "LOADEDMODULES" {
        found.modules = value.rsplit(':').filter_map(plain).take(MODULES_KEPT).collect();
    } else if IMAGES.iter().any(|end| name.ends_with(end)) {
        // What comes before the image's own name may hold a password or a private path.
        found
            .containers
            .extend(value.trim_end_matches('/').rsplit(['/', '#']).next().and_then(plain));
    }
}

pub(super) fn add_library(found: &mut Software, path: &str) {
    let frameworks = FRAMEWORKS.iter().filter(|(part, _)| path.contains(part));
    found.frameworks.extend(frameworks.map(|&(_, name)| name.to_owned()));
    let file = path.trim_end_matches(" (deleted)").rsplit('/').next().unwrap_or_default();
    if CUDA_LIBRARIES.iter().any(|start| file.starts_with(start)) {
        found.loaded_cuda = Some(true);
    }
    found.loaded_rocm |= ROCM_LIBRARIES.iter().any(|start| file.starts_with(start));
    let version = |library: &str| {
        let (_, version) = file
            .strip_prefix(library)
            .filter(|rest| rest.starts_with(['.', '-']))?
            .split_once(".so.")?;
        let numbers = version.split('.').take(2).map_while(|part| part.parse::<u16>().ok());
        plain(&numbers.map(|number| number.to_string()).collect::<Vec<_>>().join("."))
    };
    found.cuda.extend(version("libcudart"));
    found.nccl.extend(version("libnccl"));
}

fn plain(name: &str) -> Option<String> {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "+-._/:".contains(c) { c } else { '?' };
    (!name.is_empty()).then(|| name.chars().take(MAX_NAME_CHARS).map(safe).collect())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use gpuacct_slurm::cgroup::CgroupCounters;

    use super::*;
    use crate::made_up::Root;

    fn sample(root: &Root, source: &mut Programs, secs: u64, libraries: &[&str]) -> String {
        let maps = libraries.iter().map(|path| format!("7f00-7f01 r-xp 0000 08:01 12   {path}\n"));
        root.write("proc/7/maps", maps.collect::<String>());
        let applications = [("fold", r"run_fold\.py"), ("md", "^gromacs/")]
            .map(|(name, regex)| (name.into(), regex.into()));
        source.sample(&SampleContext {
            age_ms: secs * 1000,
            settings: Arc::new(HostSettings {
                applications: applications.into(),
                ..HostSettings::default()
            }),
            ..root.context(Some(CgroupCounters { pids: [7].into(), ..CgroupCounters::default() }))
        });
        serde_json::to_string(&source.software).unwrap()
    }

    #[test]
    fn names_are_kept_and_nothing_else_and_libraries_that_load_late_are_found() {
        let (root, mut source) = (Root::new(), Programs::default());
        root.stat("7", "7 (python3) R", 1, 5, 1);
        root.write("proc/7/cmdline", "python3\0run_fold.py\0--token=secret\0");
        root.write(
            "proc/7/environ",
            "KEY=secret\0LOADEDMODULES=gcc/13:a\x1b[2J\0APPTAINER_CONTAINER=docker://ann:secret@hub/nv/torch:25.01\0",
        );
        let names = r#""modules":["a??2J","gcc/13"],"containers":["torch:25.01"]"#;
        assert_eq!(
            sample(&root, &mut source, 1, &["/bin/python3"]),
            format!(r#"{{"applications":["fold"],{names}}}"#)
        );

        root.stat("7", "7 (python3) R", 1, 500, 1);
        let cpu_build = sample(&root, &mut source, 2, &["/v/torch/lib/libtorch_cpu.so"]);
        assert!(
            cpu_build.contains(r#"["PyTorch"]"#) && cpu_build.contains(r#""loaded_cuda":false"#)
        );
        let cuda = [
            "/v/libcudart-9335f6a2.so.12",
            "/c/libcudart.so.12.4.127",
            "/c/libnccl.so.2.21.5 (deleted)",
            "/c/libnccl-net.so",
        ];
        assert_eq!(sample(&root, &mut source, 2, &cuda), cpu_build, "no look is due");
        assert!(
            sample(&root, &mut source, 3, &cuda)
                .ends_with(r#""cuda":["12","12.4"],"nccl":["2.21"],"loaded_cuda":true}"#)
        );
    }
}
