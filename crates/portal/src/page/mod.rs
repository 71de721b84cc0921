//! What a view gives, and the three ways in which that is shown.

pub mod assets;
pub mod forms;
mod freshness;
pub mod grid;
pub mod layout;
pub mod links;
pub mod menu;
mod model;
pub mod terms;
pub mod wording;

use serde_json::{Map, Value, json};

pub use self::freshness::{IfEmpty, Source};
use self::model::Body;
pub use self::model::{CSV, Page, Part, Reply, csv_name};
use crate::visit::Visit;

pub fn to_json(visit: &Visit, page: Page) -> Value {
    let (mut notices, mut answer) = (freshness::notices(visit), Map::new());
    let period = page
        .parts
        .iter()
        .find(|part| part.key.is_empty())
        .and_then(|part| part.dates)
        .or(page.parts.iter().find_map(|part| part.dates));
    for Part { key, body, .. } in page.parts.into_iter().filter(|part| !part.key.is_empty()) {
        let value = match body {
            Body::Grid(grid) | Body::Chart(_, grid, _) => {
                let doubt = grid.if_empty.doubt(visit).filter(|_| grid.table.rows.is_empty());
                notices.extend(doubt.map(|words| format!("`{key}` has no rows. {words}")));
                notices.extend(grid.table.notes.iter().cloned());
                json!(grid.table)
            }
            Body::Tiles(grid) => json!(grid.table.records().next()),
            Body::Other(_, value) => value,
        };
        answer.insert(key.to_owned(), value);
    }
    answer.extend([
        ("notices".to_owned(), json!(notices)),
        ("as_of".to_owned(), freshness::as_of(visit)),
        (
            "period".to_owned(),
            json!(period.map(
                |dates| json!({"from": dates.first.to_string(), "to": dates.last.to_string()})
            )),
        ),
        (
            "currency".to_owned(),
            json!(Some(&visit.config.rates.currency).filter(|name| !name.is_empty())),
        ),
        (
            "time_zone".to_owned(),
            json!(gpuacct_views::calendar::zone_name(&visit.portal.site.zone, crate::site::now())),
        ),
    ]);
    answer.into()
}
