//! Reads numbers and days as spreadsheets write them. Each error says why the text is in doubt.

use jiff::civil::Date;

/// In none of these could a day be taken for a month.
const DAY_FORMS: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%Y%m%d",
];

pub fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(40).collect::<String>())
}

/// A spreadsheet that puts commas between its fields writes numbers the English way.
pub fn number(text: &str, delimiter: u8) -> Result<f64, String> {
    let plain: String =
        text.chars().filter(|c| !c.is_whitespace() && !"'’_".contains(*c)).collect();
    if plain.contains("E+") {
        let hours =
            plain.replace(',', ".").parse().ok().filter(|hours| (0.0..1e15).contains(hours));
        return hours.ok_or_else(|| format!("{} is not a number of hours", quoted(text)));
    }
    let marks: Vec<_> = plain.matches([',', '.']).collect();
    let groups: Vec<_> = plain.split([',', '.']).collect();
    let are_thousands = |groups: &[&str]| {
        (1..=3).contains(&groups[0].len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3)
    };
    let has_fraction = match marks[..] {
        [] => false,
        [mark] if are_thousands(&groups) && delimiter == b',' => mark == ".",
        [_] if are_thousands(&groups) => {
            return Err(format!(
                "{} may have thousands or decimals; write it without the mark",
                quoted(text)
            ));
        }
        [_] => true,
        [first, .., last] => first != last,
    };
    let (whole, fraction) = groups.split_at(groups.len() - usize::from(has_fraction));
    let is_number = (whole.len() == 1 || are_thousands(whole))
        && groups.concat().bytes().all(|byte| byte.is_ascii_digit());
    let hours = format!("{}.{}", whole.concat(), fraction.concat()).parse().ok();
    hours
        .filter(|hours| is_number && *hours < 1e15)
        .ok_or_else(|| format!("{} is not a number of hours", quoted(text)))
}

pub fn day(text: &str) -> Result<Date, String> {
    let plain =
        ["00:00:00", "0:00:00", "00:00", "0:00"].iter().find_map(|time| text.strip_suffix(time));
    let plain = plain.map_or(text, |day| day.trim_end_matches([' ', 'T']));
    let read = |form: &&str| {
        Date::strptime(form, plain).ok().filter(|day| (1970..3000).contains(&day.year()))
    };
    let both_ways = [["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"], ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"]]
        .map(|forms| forms.iter().find_map(read));
    match (DAY_FORMS.iter().find_map(read), both_ways) {
        (Some(day), _) => Ok(day),
        (_, [Some(one), Some(other)]) if one != other => {
            Err(format!("{} may be {one} or {other}; write it as one of those", quoted(text)))
        }
        (_, [one, other]) => {
            one.or(other).ok_or_else(|| format!("{} is not a day such as 2026-03-14", quoted(text)))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::number;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(27), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_number_is_read_in_either_style(thousands in 1..1000_u32, rest in 0..1000_u32, cents in 0..100_u32) {
            let expected: f64 = format!("{thousands}{rest:03}.{cents:02}").parse().unwrap();
            prop_assert_eq!(number(&format!("{thousands},{rest:03}.{cents:02}"), b','), Ok(expected));
            prop_assert_eq!(number(&format!("{thousands}.{rest:03},{cents:02}"), b';'), Ok(expected));
        }
    }
}
