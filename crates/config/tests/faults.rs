//! The switches for draining nodes and for looking at hung jobs.

use gpuacct_config::Config;

const DRAIN: &str = "[faults]\ndrain = true\nrequeue = true\n";

#[test]
fn a_mistake_that_could_be_about_draining_switches_it_off() {
    let parse = |more: &str| Config::parse(&format!("{DRAIN}{more}")).unwrap();
    let mistakes = [
        "dry_run = 'yes'",
        "dryrun = true",
        "max_drained = '2%'",
        "exempt_nodes = ['n1']",
        "[fault]\nanything = 1",
        "[mail]\nmax_drained = 1",
        "[[advice.patterns]]\nname = 'a'\nregex = 'a'\ntext = 'a'\ndry_run = true",
    ];
    for mistake in mistakes {
        let (config, bad) = parse(mistake);
        assert!(!config.faults.drain && !config.faults.requeues(), "{mistake}");
        assert!(bad[0].cause.starts_with("no node is drained"), "{}", bad[0]);
    }
    assert!(parse("").0.faults.requeues() && parse("[cost]\ncurency = 'EUR'").0.faults.requeues());
}

#[test]
fn stacks_are_read_unless_their_switch_is_off_or_in_doubt() {
    let reads = |text: &str| Config::parse(text).unwrap().0.stacks;
    assert!(reads("") && reads("[hangs]\nstacks = true"));
    for text in ["[hangs]\nstacks = false", "[hangs]\nstacks = 'no'", "[hang]\nstack = false"] {
        assert!(!reads(text), "{text}");
    }
}
