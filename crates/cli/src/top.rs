//! `gpuacct top`

use std::io::Write;

use clap::Args;
use gpuacct_views::Frame;
use gpuacct_views::groups::By;
use gpuacct_views::top::Top;

use crate::error::Error;
use crate::framing::{Both, Framing};
use crate::output::Terminal;
use crate::site::Site;
use crate::{keys, tables};

#[derive(Args)]
#[group(id = "top")]
pub struct Options {
    /// What to rank: one key, or two such as month,account
    #[arg(long, default_value = "user", value_parser = keys::parser(true), value_delimiter = ',', ignore_case = true)]
    by: Vec<By>,
    /// End JSON, CSV and -P with the row of totals that a table has
    #[arg(long)]
    total: bool,
    #[command(flatten)]
    table: tables::Options,
    #[command(flatten)]
    framing: Framing,
}

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let tables::Options { selection, order, format, layout } = &options.table;
    let (advice, zone) = (&site.config.advice, &site.zone);
    keys::check(&options.by)?;
    let mut tops = Both::new(|| Top::new(&options.by, zone.clone()));
    options.table.check(tops.now.table(
        &Frame::new(&site.config.rates, zone.clone()),
        &tops.before,
        advice,
    ))?;
    let frame =
        options.framing.read(selection, site, keys::need_the_tree(&options.by), |when, job| {
            tops.of(when).into_iter().for_each(|top| top.add(job));
        })?;
    let Both { now, before } = &tops;
    keys::check_size(&options.by, [now, before])?;

    let mut all_rows = now.table(&frame, before, advice);
    let is_for_people = !layout.is_for_scripts(*format);
    if is_for_people {
        Top::hide_cpu_rows(&mut all_rows, &frame);
    }
    let has_frame = is_for_people && !all_rows.rows.is_empty();
    let mut table = order.apply(all_rows, 0)?;
    if has_frame || (options.total && !is_for_people) {
        table.rows.push(now.total(&frame, before, advice));
    }
    if has_frame {
        let terminal = Terminal::of_stdout();
        frame
            .heading()
            .iter()
            .try_for_each(|line| writeln!(out, "{}\n", terminal.wrap(line, 0)))?;
        table.notes.extend(now.remarks(&frame, before));
    }
    layout.print(*format, table, &selection.hint().replace("No job", "No GPU job"), zone, out)
}
