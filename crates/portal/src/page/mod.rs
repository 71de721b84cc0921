//! What a view gives, and the three ways in which that is shown.

pub mod assets;
pub mod forms;
mod freshness;
pub mod grid;
pub mod layout;
pub mod links;
mod model;

use serde_json::{Map, Value, json};

use self::model::Body;
pub use self::model::{Page, Part, Reply};
use crate::visit::Visit;

pub fn to_json(visit: &Visit, page: Page) -> Value {
    let (mut notices, mut answer) = (freshness::notices(visit), Map::new());
    for Part { key, body, .. } in page.parts.into_iter().filter(|part| !part.key.is_empty()) {
        let value = match body {
            Body::Grid(grid) | Body::Chart(_, grid) => {
                notices.extend(grid.table.notes.iter().cloned());
                json!(grid.table)
            }
            Body::Tiles(table) => json!(table.records().next()),
            Body::Other(_, value) => value,
        };
        answer.insert(key.to_owned(), value);
    }
    answer.extend([
        ("notices".to_owned(), json!(notices)),
        ("as_of".to_owned(), freshness::as_of(visit)),
    ]);
    answer.into()
}
