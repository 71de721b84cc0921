//! Reads the site's file of grants, as a spreadsheet saves it.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::grant::{BILLING, FACTORED_BILLING, GPUS, Grant, Source};
use super::values::{day, number, quoted};

const MAX_BYTES: usize = 4 << 20;
const MAX_LINES_BEFORE_HEADER: usize = 20;
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is larger than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error(
        "found no header with account, hours and start in its first {MAX_LINES_BEFORE_HEADER} lines; save it as CSV"
    )]
    NoHeader,
    #[error("line {line}: {cause}")]
    InLine { line: u64, cause: String },
}

#[derive(Clone, Copy, PartialEq)]
enum Heading {
    Account,
    /// Its name may tell the unit.
    Hours(Option<&'static str>),
    Start,
    End,
    Unit,
    Cluster,
    Other,
}

fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_lowercase()
}

fn unit(name: &str) -> Option<&'static str> {
    match letters(name).trim_end_matches("hours") {
        "gpu" | "gpus" | "gresgpu" => Some(GPUS),
        "billing" => Some(BILLING),
        "factoredbilling" => Some(FACTORED_BILLING),
        _ => None,
    }
}

fn heading(name: &str) -> Heading {
    match letters(name).as_str() {
        "account" | "project" => Heading::Account,
        "start" | "starts" | "startdate" | "from" => Heading::Start,
        "end" | "ends" | "enddate" | "to" | "until" | "expires" | "expiry" => Heading::End,
        "unit" | "units" | "resource" => Heading::Unit,
        "cluster" => Heading::Cluster,
        "hours" => Heading::Hours(None),
        name if name.ends_with("hours") && unit(name).is_some() => Heading::Hours(unit(name)),
        _ => Heading::Other,
    }
}

pub fn read(input: impl Read) -> Result<Vec<Grant>, Error> {
    let mut bytes = Vec::new();
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    if decoded.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_BYTES {
        return Err(Error::TooLarge);
    }
    // With one kind of line end, the csv crate's line numbers are those of an editor.
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n");
    let has_header = |delimiter| {
        let mut rows = rows(&text, delimiter);
        let headings = |(line, row): (u64, csv::StringRecord)| {
            (line, row.iter().map(heading).collect::<Vec<_>>())
        };
        let header =
            rows.by_ref().take(MAX_LINES_BEFORE_HEADER).map(headings).find(|(_, names)| {
                names.contains(&Heading::Account)
                    && names.contains(&Heading::Start)
                    && hours_places(names).count() > 0
            })?;
        Some((header, delimiter, rows))
    };
    let ((line, header), delimiter, rows) =
        DELIMITERS.into_iter().find_map(has_header).ok_or(Error::NoHeader)?;
    let is_twice = |(place, name): (usize, &Heading)| {
        *name != Heading::Other && header[..place].contains(name)
    };
    if hours_places(&header).count() > 1 || header.iter().enumerate().any(is_twice) {
        return Err(Error::InLine {
            line,
            cause: "two columns have the same meaning; keep one".to_owned(),
        });
    }
    let mut grants = Vec::new();
    for (line, row) in rows.filter(|(_, row)| {
        row.iter().any(|field| !field.is_empty())
            && !row.iter().map(heading).eq(header.iter().copied())
    }) {
        grants.push((
            line,
            grant(&header, &row, delimiter).map_err(|cause| Error::InLine { line, cause })?,
        ));
    }
    check_overlaps(&mut grants)?;
    Ok(grants.into_iter().map(|(_, grant)| grant).collect())
}

fn hours_places(header: &[Heading]) -> impl Iterator<Item = (usize, Option<&'static str>)> {
    header.iter().enumerate().filter_map(|(place, name)| {
        if let Heading::Hours(unit) = name { Some((place, *unit)) } else { None }
    })
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (u64, csv::StringRecord)> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    // Text in memory can't fail to be read.
    reader.from_reader(text.as_bytes()).into_records().flatten().map(|row| {
        let (line, byte) = row.position().map_or((0, 0), |at| (at.line(), at.byte() as usize));
        let empty_lines = text.as_bytes()[byte..].iter().take_while(|&&byte| byte == b'\n').count();
        (line + empty_lines as u64, row)
    })
}

fn grant(header: &[Heading], row: &csv::StringRecord, delimiter: u8) -> Result<Grant, String> {
    if row.iter().skip(header.len()).any(|field| !field.is_empty()) {
        return Err(
            "it has more fields than the header; write the hours without a comma".to_owned()
        );
    }
    let at = |place| row.get(place).filter(|text| !text.is_empty());
    let field = |name| at(header.iter().position(|own| *own == name)?);
    let unread =
        header.iter().zip(row).filter(|(name, _)| **name == Heading::Other).map(|(_, text)| text);
    for text in unread {
        let lacks = |name| !header.contains(&name);
        if lacks(Heading::End) && day(text).is_ok() {
            return Err(format!(
                "{} may be the grant's end; call its column `end`, or add one of that name",
                quoted(text)
            ));
        } else if lacks(Heading::Unit) && unit(text).is_some_and(|unit| unit != GPUS) {
            return Err(format!(
                "{} may be the grant's unit; call its column `unit`",
                quoted(text)
            ));
        }
    }
    let (place, named_unit) = hours_places(header).next().expect("a header has such a column");
    let account = field(Heading::Account).ok_or("it names no account")?.to_lowercase();
    if account.contains(|c: char| c.is_control() || ",|\u{fffd}".contains(c)) {
        return Err(format!("{} is not one account's name", quoted(&account)));
    }
    let told = |text| {
        unit(text).ok_or_else(|| {
            format!("the unit {} is not gpu, billing or factored_billing", quoted(text))
        })
    };
    let resource = field(Heading::Unit).map(told).transpose()?.or(named_unit).unwrap_or(GPUS);
    let hours = number(at(place).ok_or("it has no hours")?, delimiter)?;
    let first = day(field(Heading::Start).ok_or("it has no start")?)?;
    let last = field(Heading::End).map(day).transpose()?;
    if last.is_some_and(|last| last < first) {
        return Err("it ends before it starts".to_owned());
    }
    let cluster = field(Heading::Cluster).map(str::to_lowercase);
    Ok(Grant {
        cluster,
        account,
        resource: resource.to_owned(),
        hours,
        first: Some(first),
        last,
        source: Source::File,
    })
}

/// Each of two such grants would count the same jobs.
fn check_overlaps(grants: &mut [(u64, Grant)]) -> Result<(), Error> {
    let kind =
        |grant: &Grant| (grant.account.clone(), grant.cluster.clone(), grant.resource.clone());
    grants.sort_by_cached_key(|(_, grant)| (kind(grant), grant.first));
    for ((other, earlier), (line, later)) in grants.iter().zip(grants.iter().skip(1)) {
        if kind(earlier) == kind(later) && earlier.last.is_none_or(|last| later.first <= Some(last))
        {
            let cause = format!(
                "its days overlap those of the same account in line {other}; end one sooner, or add their hours up in one line"
            );
            return Err(Error::InLine { line: *line, cause });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn of(text: &str) -> String {
        let line = |grant: &Grant| {
            format!(
                "{} {} {} {:?} {:?}",
                grant.account, grant.resource, grant.hours, grant.first, grant.last
            )
        };
        read(text.as_bytes())
            .map_or_else(|error| error.to_string(), |grants| grants.iter().map(line).collect())
    }

    #[test]
    fn a_spreadsheets_file_reads_like_a_clean_one() {
        let clean = "physics gres/gpu 12500.5 Some(2026-01-15) Some(2026-12-31)";
        for text in [
            "account,hours,start,end\nphysics,12500.5,2026-01-15,2026-12-31\n",
            "\u{feff}Grants 2026;;;\r\n;;;\r\nAccount;GPU-hours;Start date;End date\r\nPhysics;12.500,5;15.01.2026;31.12.2026\r\n;;;\r\n",
            "PI,Project,From,To,Hours\n\"Doe, J\",physics,1/15/2026,12/31/26,\"12,500.50\"",
            "account,hours,start,end\nphysics,1.25005E+04,2026/01/15,\"Dec 31, 2026\"",
            "sep=\t\rACCOUNT\tHOURS\tSTART\tEND\rphysics \t12 500,5\t15-Jan-26\t2026-12-31 00:00:00\r",
        ] {
            assert_eq!(of(text), clean, "{text:?}");
        }
        assert_eq!(
            of("account,billing hours,start\na,\"10,000\",2026-01-01"),
            "a billing 10000 Some(2026-01-01) None"
        );
    }

    #[test]
    fn what_is_in_doubt_is_refused_with_its_line() {
        for (row, cause) in [
            ("a;10.000;2026-01-01;", "may have thousands or decimals"),
            ("a;5;03/04/2026;", "may be 2026-04-03 or 2026-03-04"),
            ("a;5;46023;", "is not a day"),
            ("a;-5;2026-01-01;", "is not a number"),
            ("a;5;2026-02-01;2026-01-01", "ends before it starts"),
            ("Total;5;;", "has no start"),
            ("b;5;2026-06-30;", "overlap those of the same account in line 2"),
            ("a;5;000;2026-01-01;2026-02-01", "more fields than the header"),
        ] {
            let said =
                of(&format!("account;hours;start;end\nb;1;2026-01-01;2026-06-30\n\n{row}\n"));
            assert!(said.starts_with("line 4: ") && said.contains(cause), "{said}");
        }
        assert!(
            of("account,hours,start,valid thru\na,5,2026-01-01,2026-06-30")
                .contains("may be the grant's end")
        );
        assert!(
            of("account,hours,start,kind\na,5,2026-01-01,Billing")
                .contains("may be the grant's unit")
        );
        assert!(of("PK\u{3}\u{4}").contains("save it as CSV"));
        assert!(of(&"\n".repeat(MAX_BYTES + 1)).contains("larger than 4 MiB"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(27), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_rows_give_sound_grants_or_name_a_line(rows in "((a|é|\"|12|[.,;]|2026-01-0[1-3]|1/2/26){0,8}\n){0,4}") {
            match read(format!("account,hours,start,end\n{rows}").as_bytes()) {
                Ok(grants) => prop_assert!(grants.iter().all(|grant| grant.hours >= 0.0 && grant.first.is_some())),
                Err(error) => prop_assert!(error.to_string().starts_with("line ")),
            }
        }
    }
}
