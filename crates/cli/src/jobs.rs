//! `gpuacct jobs`, which holds no more rows than its output needs.

use std::env;
use std::io::{self, Seek, Write};

use gpuacct_views::jobs::Jobs;
use gpuacct_views::table::Table;
use tempfile::SpooledTempFile;

use crate::error::{Error, at};
use crate::selection::Whose;
use crate::site::Site;
use crate::tables::Options;

const BATCH: usize = 1000;
/// Finished lines beyond this many bytes wait in a temporary file.
const LINES_IN_MEMORY: usize = 4 << 20;

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let Options { selection, order, format, layout } = options;
    options.check(Jobs::new(layout.picks_columns()).table())?;
    let goes_line_by_line = layout.is_delimited(*format) && order.changes_nothing();
    let (mut jobs, mut layout, mut all) = (Jobs::new(layout.picks_columns()), layout.clone(), 0);
    // Nothing is printed before all is read, so that a failure never leaves half a list.
    let mut lines = SpooledTempFile::new(LINES_IN_MEMORY);
    let mut make_room = |so_far: &mut Table| {
        if !goes_line_by_line {
            return order.thin(so_far);
        }
        let (rows, mut text) = (std::mem::take(&mut so_far.rows), Vec::new());
        layout.print(*format, Table { rows, ..so_far.clone() }, "", &site.zone, &mut text)?;
        layout.leave_out_header();
        lines.write_all(&text).map_err(at(&env::temp_dir()))
    };
    let mut outcome = Ok(());
    selection.each(site, Whose::Own, |job| {
        if outcome.is_ok() {
            jobs.add(job, &site.config.advice);
            all += 1;
            if all % BATCH == 0 {
                outcome = make_room(jobs.so_far());
            }
        }
    })?;
    outcome?;
    lines.rewind()?;
    io::copy(&mut lines, out)?;
    let table = jobs.table();
    let dropped = all - table.rows.len();
    let table = order.apply(table, dropped)?;
    layout.print(*format, table, &selection.hint(), &site.zone, out)
}
