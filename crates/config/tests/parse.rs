use std::path::Path;
use std::time::Duration;

use gpuacct_config::{Config, Error};

const EXAMPLE: &str = include_str!("../../../slurm-conf-examples/gpuacct.toml");

#[test]
fn the_example_states_the_defaults() {
    assert_eq!(Config::parse(EXAMPLE).unwrap(), (Config::default(), vec![]));
}

#[test]
fn the_examples_commented_keys_exist() {
    let is_setting = |rest: &&str| rest.starts_with("[[") || rest.split(' ').nth(1) == Some("=");
    let lines =
        EXAMPLE.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    let text = lines.collect::<Vec<_>>().join("\n");
    let (config, bad) = Config::parse(&text).unwrap();
    assert_eq!(bad, []);
    assert_eq!(config.deadlines.collect, Some(Duration::from_secs(60)));
    assert_eq!(config.slurm_prefix.unwrap(), Path::new("/opt/slurm"));
    assert_eq!(config.advice.patterns[0].name, "conda_in_home");
    assert_eq!(config.rates.cloud_per_gpu_hour.get("NVIDIA H100 80GB HBM3 MIG 1g.10gb"), Some(1.0));
    for key in gpuacct_config::keys() {
        let name = key.rsplit('.').next().unwrap();
        assert!(
            text.contains(&format!("\n{name} = ")) || text.contains(&format!("[{key}]")),
            "{key} is not in the example"
        );
    }
}

#[test]
fn a_missing_file_gives_the_defaults() {
    let (config, _) = Config::load(Path::new("/nonexistent/gpuacct.toml")).unwrap();
    assert_eq!(config, Config::default());
}

#[test]
fn each_bad_key_has_its_line_and_cause_and_the_others_hold() {
    let text = "enabled = 'no'\ngpu_jobs_only = true\ncolour = 1\n\
                [deadlines]\nprolog_secs = 0\nepilog_secs = 4\n[report]\nquota = ['scratch']\n";
    let (config, bad) = Config::parse(text).unwrap();
    assert_eq!(
        bad.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "line 1: ignored `enabled`: gpuacct is switched off until this is mended: invalid type: string \"no\", expected a boolean",
            "line 3: ignored `colour`: there is no such key",
            "line 5: ignored `deadlines.prolog_secs`: expected a whole number from 1 to 60",
            "line 8: ignored `report.quota`: \"scratch\" is not an absolute path",
        ]
    );
    assert!(!config.enabled && config.gpu_jobs_only);
    assert_eq!(config.deadlines.prolog, Duration::from_secs(8));
    assert_eq!(config.deadlines.epilog, Duration::from_secs(4));
}

#[test]
fn a_switch_that_cannot_be_read_holds_gpuacct_back() {
    type IsHeld = fn(&Config) -> bool;
    let (off, on_trial): (IsHeld, IsHeld) = (|config| !config.enabled, |config| config.trial);
    let cases: [(&str, IsHeld); 14] = [
        ("trial = \"true\"", on_trial),
        ("trial = 1", on_trial),
        ("Trial = true", on_trial),
        ("trail = true", on_trial),
        ("[report]\ntrial = true", on_trial),
        ("[[advice.patterns]]\nname = 'a'\nregex = 'b'\ntext = 'c'\ntrial = true", on_trial),
        ("enabled = 'no'", off),
        ("enable = false", off),
        ("enabled = true\n[deadlines]\nenabled = false", off),
        ("partitions = \"debug\"", off),
        ("[cost]\npartitions = ['debug']", off),
        ("gpu_jobs_only = 'yes'", |config| config.gpu_jobs_only),
        ("change_accounting_mode = 'no'", |config| !config.change_accounting_mode),
        ("names = false", |config| config.record_names == Some(false)),
    ];
    for (text, is_held) in cases {
        let (config, bad) = Config::parse(text).unwrap();
        assert!(is_held(&config) && !is_held(&Config::default()), "{text}");
        assert!(bad[0].to_string().contains("until this is mended"), "{text}: {}", bad[0]);
    }
    for harmless in ["[report]\ntrial = false", "[report]\nenabled = true", "colour = 'no'"] {
        let (config, bad) = Config::parse(harmless).unwrap();
        assert_eq!((config, bad.len()), (Config::default(), 1), "{harmless}");
    }
}

#[test]
fn broken_toml_names_its_line() {
    let error = Config::parse("enabled = true\n[deadlines\n").unwrap_err();
    assert!(matches!(error, Error::Syntax { line: 2, .. }), "{error}");
}

#[test]
fn a_file_from_windows_reads_like_a_clean_one() {
    let saved = Config::parse("\u{feff}enabled\t=\tfalse\r\n[merge]\r\n\tfan_in = 4\r\n").unwrap();
    assert_eq!(saved, Config::parse("enabled = false\nmerge.fan_in = 4").unwrap());
    assert_eq!((saved.0.enabled, saved.0.fan_in), (false, 4));
}

#[test]
fn a_misspelt_key_gets_the_nearest_right_one() {
    let cases = [
        ("enabeld = true", "enabled"),
        ("Gpu-Jobs-Only = true", "gpu_jobs_only"),
        ("[deadline]\nprolog_secs = 3", "deadlines.prolog_secs"),
        ("[deadlines]\nepilog = 3", "deadlines.epilog_secs"),
        ("[slurm]\ntrial = true", "trial"),
        ("textfile_dir = '/x'", "prometheus.textfile_dir"),
        ("[cost]\ncloud_per_hour = 3", "cost.cloud_per_gpu_hour"),
        ("advice.off = ['slep']", "sleep"),
        ("advice.links.unused_gpus = 'https://x'", "unused_gpu"),
    ];
    for (text, nearest) in cases {
        let [bad] = &Config::parse(text).unwrap().1[..] else { panic!("{text}") };
        assert!(bad.cause.ends_with(&format!("; did you mean `{nearest}`?")), "{bad}");
    }
}

#[test]
fn a_bad_pattern_costs_only_itself() {
    let pattern = |name, regex| {
        format!("[[advice.patterns]]\nname = '{name}'\nregex = '{regex}'\ntext = 't'\n")
    };
    let text =
        [pattern("a", "("), pattern("b", "b"), pattern("sleep", "s"), pattern("c d", "c")].concat();
    let (config, bad) = Config::parse(&text).unwrap();
    assert_eq!(
        config.advice.patterns.iter().map(|pattern| &pattern.name).collect::<Vec<_>>(),
        ["b"]
    );
    assert_eq!(bad.iter().map(|key| key.line).collect::<Vec<_>>(), [1, 9, 13]);
    assert!(bad[0].cause.starts_with("bad regex"), "{}", bad[0]);
}

#[test]
fn the_manuals_examples_are_valid() {
    let manual = concat!(
        include_str!("../../../docs/configuration.md"),
        include_str!("../../../docs/idle-jobs.md"),
        include_str!("../../../docs/portal.md"),
        include_str!("../../../docs/relay.md"),
        include_str!("../../../docs/staff.md"),
    );
    let examples: Vec<_> =
        manual.split("```toml").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    assert_eq!(examples.len(), 13);
    for example in examples {
        let (config, bad) = Config::parse(example).unwrap();
        assert!(bad.is_empty() && config != Config::default(), "{example}: {bad:?}");
    }
    let findings = include_str!("../../../docs/report.md");
    assert!(gpuacct_config::FINDINGS.iter().all(|name| findings.contains(&format!("`{name}`"))));
}
