//! Statements as one page with no script, which prints each on a sheet of its own.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::html::STYLE;
use crate::Frame;
use crate::statement::Statement;
use crate::table::{Cell, DATA_ONLY, Table};
use crate::words::in_words;

pub fn statement_page(statements: &[Statement], frame: &Frame) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                link rel="icon" href="data:,";
                title { @if let [only] = statements { (only.title()) } @else { "Statements" } }
                style { (PreEscaped(STYLE)) }
            }
            body { main {
                @if statements.is_empty() { p { "No account had a job in this period." } }
                @for statement in statements { section.card.statement {
                    h1 { bdi { (statement.title()) } }
                    @for line in frame.heading().iter().chain(&frame.doubts) { p.soft { (line) } }
                    @for (rows, title) in statement.tables(frame).iter().zip(["By user", "By account"]) {
                        h2 { (title) }
                        (table(rows, frame))
                    }
                    @for remark in statement.remarks(&frame.rates) { p { (remark) } }
                } }
            } }
        }
    };
    page.into_string()
}

fn table(table: &Table, frame: &Frame) -> Markup {
    let shown: Vec<_> =
        table.columns.iter().enumerate().filter(|(_, column)| column.rank != DATA_ONLY).collect();
    html! { div.scroll tabindex="0" { table {
        thead { tr { @for &(place, column) in &shown { th.number[place > 0] scope="col" { (column.heading.replace('\n', " ")) } } } }
        tbody { @for row in &table.rows { tr { @for &(place, _) in &shown {
            td.number[place > 0].missing[row[place] == Cell::Unknown] { bdi { (in_words(&row[place], &frame.rates.currency, &frame.zone)) } }
        } } } }
    } } }
}
