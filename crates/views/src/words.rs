//! A table's cells as pages show them.

use gpuacct_advice::{TimeZone, format};

use crate::table::Cell;

pub fn in_words(cell: &Cell, currency: &str, zone: &TimeZone) -> String {
    let money = |amount| format!("{} {currency}", grouped(amount)).trim_end().to_owned();
    match *cell {
        Cell::Unknown => "unknown".to_owned(),
        Cell::Text(ref text) => text.clone(),
        Cell::List(ref texts) => texts.join(", "),
        Cell::Count(count) => grouped(count.to_string()),
        Cell::Figure(figure) => rounded(figure),
        Cell::Change(change) if change.abs() < 0.05 => "0".to_owned(),
        Cell::Change(change) => format!("{change:+.1}"),
        Cell::Percent(pct) => format!("{pct} %"),
        Cell::Money(sum) => {
            money(if sum < 100.0 { format::amount(sum) } else { format::figure(sum) })
        }
        Cell::Cents(cents) => money(format::amount(cents as f64 / 100.0)),
        Cell::Bytes(bytes) => format::size(bytes),
        Cell::Seconds(secs) => length_of_time(secs),
        Cell::Time(secs) => {
            let time = format::time(secs, zone);
            format::or_unknown(
                time.and_then(|time| Some(time.rsplit_once(':')?.0.replace('T', " "))),
            )
        }
    }
}

/// A tiny figure must read neither as none nor as if it mattered.
pub fn rounded(figure: f64) -> String {
    match figure {
        0.0 => "0".to_owned(),
        0.0..0.995 => format::amount(figure),
        0.995..99.95 => format!("{figure:.1}"),
        _ => grouped(format!("{figure:.0}")),
    }
}

/// Gives the two largest units, as in `2 h 46 min`. Seconds matter only below ten minutes.
pub fn length_of_time(secs: u64) -> String {
    let units = [
        (secs / 86_400, "d"),
        (secs / 3600 % 24, "h"),
        (secs / 60 % 60, "min"),
        (if secs < 600 { secs % 60 } else { 0 }, "s"),
    ];
    let largest = units
        .into_iter()
        .skip_while(|&(count, _)| count == 0)
        .take(2)
        .filter(|&(count, _)| count > 0);
    let words: Vec<_> = largest.map(|(count, unit)| format!("{count} {unit}")).collect();
    if words.is_empty() { "0 s".to_owned() } else { words.join(" ") }
}

/// Puts a comma between the thousands.
fn grouped(mut number: String) -> String {
    let digits = number.bytes().take_while(u8::is_ascii_digit).count();
    (1..digits)
        .rev()
        .filter(|place| (digits - place) % 3 == 0)
        .for_each(|place| number.insert(place, ','));
    number
}

#[cfg(test)]
mod tests {
    #[test]
    fn figures_and_times_are_rounded_as_people_say_them() {
        let figures =
            [0.0, 0.0007, 0.08, 0.5, 0.996, 10.0, 12.34, 99.96, 1234.5678].map(super::rounded);
        assert_eq!(figures.join(" "), "0 <0.01 0.08 0.50 1.0 10.0 12.3 100 1,235");
        assert_eq!(
            [0, 59, 659, 3600, 10_000, 90_000].map(super::length_of_time).join(", "),
            "0 s, 59 s, 10 min, 1 h, 2 h 46 min, 1 d 1 h"
        );
    }
}
