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
        Cell::Figure(figure) => grouped(format::figure(figure)),
        Cell::Change(change) => format!("{change:+.1}"),
        Cell::Percent(pct) => format!("{pct} %"),
        Cell::Money(sum) => {
            money(if sum < 100.0 { format::amount(sum) } else { format::figure(sum) })
        }
        Cell::Cents(cents) => money(format::amount(cents as f64 / 100.0)),
        Cell::Bytes(bytes) => format::size(bytes),
        Cell::Seconds(secs) => format::duration(secs),
        Cell::Time(secs) => {
            let time = format::time(secs, zone);
            format::or_unknown(
                time.and_then(|time| Some(time.rsplit_once(':')?.0.replace('T', " "))),
            )
        }
    }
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
