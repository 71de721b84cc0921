use gpuacct_config::{Config, Subject};

const POLICY: &str = "[idle]\nwarn_secs = 60\ncancel_secs = 120\n";

#[test]
fn an_exemption_wins_and_then_the_first_rule_that_matches() {
    let rules = "exempt_qos = ['Long']\n\
        [[idle.rules]]\npartitions = ['debug']\nusers = ['ann', 'bob']\nwarn_secs = 10\n\
        [[idle.rules]]\npartitions = ['debug']\nwarn_only = true\n\
        [[idle.rules]]\naccounts = ['staff']\nexempt = true\n";
    let (config, bad) = Config::parse(&format!("{POLICY}{rules}")).unwrap();
    assert_eq!(bad, []);
    let secs = |user, account, partition, qos| {
        let terms = config.idle.terms_for(&Subject { user, account, partition, qos })?;
        Some((terms.warn_secs, terms.cancel_secs))
    };
    assert_eq!(secs("ann", "a", "gpu", "normal"), Some((60, Some(120))));
    assert_eq!(secs("ann", "staff", "debug", "normal"), Some((10, Some(120))));
    assert_eq!(secs("cy", "a", "debug", "normal"), Some((60, None)));
    assert_eq!(
        [secs("ann", "a", "debug", "long"), secs("ann", "staff", "gpu", "normal")],
        [None; 2]
    );
}

#[test]
fn any_mistake_in_the_file_turns_the_policy_into_a_dry_run() {
    let mistakes = [
        "exempt_user = ['ann']",
        "exempt_users = 'ann'",
        "exempt_users = ['ann, bob']",
        "dry_run = 'true'",
        "[idel]\ndry_run = true",
        "[[idle.rules]]\nexempt = true",
        "[[idle.rules]]\npartitions = ['debug']\nexmpt = true",
        "[[idle.rules]]\nusers = ['ann']\nwarn_secs = 120",
        "[idle.rules]\nusers = ['ann']\ncancel_secs = 0",
    ];
    for mistake in mistakes {
        let (config, bad) = Config::parse(&format!("{POLICY}{mistake}")).unwrap();
        assert!(
            config.enabled && config.idle.all_terms().iter().all(|terms| terms.dry_run),
            "{mistake}"
        );
        assert!(
            bad[0].cause.starts_with("idle jobs are neither warned nor cancelled until"),
            "{}",
            bad[0]
        );
    }
    let (config, bad) = Config::parse("[idle]\ncancel_secs = 60").unwrap();
    assert!(
        config.idle.all_terms().is_empty()
            && bad[0].line == 2
            && bad[0].cause.contains("warned first")
    );
}

#[test]
fn reports_slow_down_as_the_cluster_grows() {
    let periods =
        [10, 1800, 2500, 12_000].map(|nodes| Config::default().relay.period(nodes).as_secs());
    assert_eq!(periods, [30, 30, 42, 200]);
}
