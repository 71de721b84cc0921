//! File systems, software and the nodes' energy in each view.

use gpuacct_lab::story::Story;
use gpuacct_record::PowerMeter;

use crate::{dump_of, json, printed, rows};

/// Jobs of 10,000 s. The first has two nodes, the second shares its node, and the third has no GPU.
fn jobs() -> String {
    let story = |id, change: fn(&mut Story)| {
        let mut story = Story::with(|story| story.id = id);
        story.use_scratch(1000, 1 << 30, 60);
        (story.host.node_joules, story.host_detail.meter) =
            (Some(18_000_000), Some(PowerMeter::Cray));
        let software = &mut story.host_detail.software;
        software.frameworks = ["PyTorch".to_owned()].into();
        software.modules = ["gcc/13".to_owned(), format!("private/{id}")].into();
        change(&mut story);
        story
    };
    dump_of(&[
        story(1, |story| story.gpus = vec![vec![Some(90); 4]; 2]),
        story(2, Story::share_nodes),
        story(3, |story| {
            (story.gpus, story.host_detail.software.applications) =
                (vec![vec![]], ["fold".to_owned()].into())
        }),
    ])
}

#[test]
fn the_report_says_how_the_energy_was_got_and_is_no_longer_for_the_new_figures() {
    let [whole, split] = ["show 1", "show 2"].map(|words| printed(words, &jobs()));
    assert!(
        whole.contains("(whole nodes, by Cray's counters)") && whole.contains("10.00 kWh"),
        "{whole}"
    );
    assert!(
        split.contains("(its share of the nodes, by Cray's counters)")
            && split.contains("5.00 kWh"),
        "{split}"
    );
    let plain = printed("show 4242", &dump_of(&[Story::default()]));
    assert_eq!(split.lines().count(), plain.lines().count());
}

#[test]
fn show_all_names_file_systems_and_software_and_marks_what_is_shared() {
    let lines = |words| {
        let text = printed(words, &jobs());
        let wanted = text.lines().filter(|line| {
            ["/scratch", "Read from", "Modules", "Frameworks"]
                .iter()
                .any(|start| line.starts_with(start))
        });
        wanted
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
            .join("\n")
    };
    insta::assert_snapshot!([lines("show 1 --all"), lines("show 2 --all")].join("\n\n"));
}

#[test]
fn sums_leave_shared_counters_out_and_software_counts_jobs_without_gpus() {
    let columns = ["filesystem", "jobs", "fs_read_bytes", "fs_metadata_ops"];
    assert_eq!(
        rows(&json("top --by filesystem", &jobs()), &columns),
        ["/scratch 1 2147483648 4000", "(unknown) 1 null null"]
    );
    let by_software = rows(
        &json("summary --by software", &jobs())["by"],
        &["software", "jobs", "allocated_gpu_hours", "cpu_hours"],
    );
    assert_eq!(by_software, ["PyTorch 2 25.0 46.666667", "fold 1 null 15.555556"]);
    assert_eq!(rows(&json("top --by module", &jobs()), &["module", "jobs"])[0], "gcc/13 3");
    assert!(!printed("top --by module", &jobs()).contains("Not measured"));
}

#[test]
fn an_anonymous_page_has_no_module_application_or_mount_point() {
    let has = |words| {
        let page = printed(words, &jobs());
        ["private/3", "/scratch", "\"fold"].map(|name| page.contains(name))
    };
    assert_eq!(has("html 3"), [true; 3]);
    assert_eq!(has("html 3 --anonymize"), [false; 3]);
}
