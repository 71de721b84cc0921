//! sacct has several columns for some facts, and people retype headers.

use gpuacct_slurm::listing::Query;

use crate::{read, sift};

#[test]
fn every_spelling_of_a_column_gives_the_same_job() {
    let spellings = [
        ("JobID", "7", "JobIDRaw", "7"),
        ("Elapsed", "1-02:03:04", "ElapsedRaw", "93784"),
        ("Timelimit", "1-02:03:00", "TimelimitRaw", "1563"),
        ("Timelimit", "00:53:00", "TimelimitRaw", "53"),
        ("Timelimit", "UNLIMITED", "TimelimitRaw", "UNLIMITED"),
        ("Timelimit", "Partition_Limit", "TimelimitRaw", "Partition_Limit"),
        ("NNodes", "2048", "AllocNodes", "2K"),
        ("NCPUS", "8", "AllocCPUS", "8"),
        ("User", "1000", "UID", "1000"),
        ("AllocTRES", "gres/gpu=2,mem=1G", "alloc_tres", "GRES/GPU=2, mem=1024m"),
        ("JobName", "fit", " Job Name ", "fit"),
    ];
    let bare = read("JobID|AdminComment\n1|\n").unwrap();
    for (name, value, other_name, other_value) in spellings {
        let job = |name: &str, value: &str| {
            let (id, number) = if value == "7" { ("", "") } else { ("JobID|", "1|") };
            read(format!("{id}{name}|AdminComment\n{number}{value}|\n")).unwrap()
        };
        let expected = job(name, value);
        assert_ne!(expected, bare, "{name}");
        for name in [other_name.to_owned(), other_name.to_lowercase(), other_name.to_uppercase()] {
            assert_eq!(job(&name, other_value), expected, "{name}");
        }
    }
}

#[test]
fn a_uid_stands_in_only_where_there_is_no_name() {
    assert_eq!(read("JobID|UID|User|AdminComment\n1|1000|ann|\n").unwrap()[0].job.user, "ann");
    let of = |user: &str| {
        let query = Query { users: vec![user.into()], ..Query::default() };
        sift(b"JobID|UID|AdminComment\n1|1000|\n2|1001|\n", &query)
    };
    assert_eq!(of("1001").unwrap().iter().map(|run| run.id()).collect::<Vec<_>>(), ["2"]);
    assert!(of("ann").unwrap_err().contains("-u needs the column User"));
}
