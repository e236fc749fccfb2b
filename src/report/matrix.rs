//! Several runs as one table of case by lab and release. Shards of one lab share a column.

use std::collections::{BTreeMap, BTreeSet};

use crate::timeline::{CaseResult, Results};

/// Several runs, as a table of case by lab.
pub struct Matrix<'a> {
    pub columns: Vec<String>,
    /// For each case, its gravest result in each column.
    pub rows: BTreeMap<&'a str, Vec<Option<&'a CaseResult>>>,
}

/// The heading of a run's column.
pub fn column_name(run: &Results) -> String {
    format!(
        "{} {}{}",
        run.lab,
        run.release.as_deref().unwrap_or("unknown"),
        if run.stand_ins { " (stand-ins)" } else { "" }
    )
}

/// What a cell says.
pub fn cell_text(case: Option<&CaseResult>) -> String {
    let trend = case.and_then(|case| case.baseline?.label()).map(|label| format!(" ({label})")).unwrap_or_default();
    case.map_or("-".into(), |case| format!("{}{trend}", case.verdict))
}

impl<'a> Matrix<'a> {
    /// A column for each run.
    pub fn of(runs: &'a [Results]) -> Self {
        let columns = Vec::from_iter(runs.iter().map(column_name).collect::<BTreeSet<_>>());
        let mut rows = BTreeMap::new();
        for run in runs {
            let column = columns.partition_point(|name| *name < column_name(run));
            for case in &run.cases {
                let cell: &mut Option<&CaseResult> =
                    &mut rows.entry(case.info.id.as_str()).or_insert_with(|| vec![None; columns.len()])[column];
                *cell = cell.filter(|earlier| earlier.verdict >= case.verdict).or(Some(case));
            }
        }
        Self { columns, rows }
    }

    /// The table, for a terminal.
    pub fn to_text(&self) -> String {
        let header = ["case".to_owned()].into_iter().chain(self.columns.clone()).collect::<Vec<_>>();
        let rows = self.rows.iter().map(|(id, cells)| {
            [(*id).to_owned()].into_iter().chain(cells.iter().map(|cell| cell_text(*cell))).collect()
        });
        let table: Vec<Vec<String>> = [header].into_iter().chain(rows).collect();
        let widths: Vec<_> = (0..=self.columns.len())
            .map(|column| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0))
            .collect();
        let line = |row: &Vec<String>| {
            row.iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell:<width$}  "))
                .collect::<String>()
                .trim_end()
                .to_owned()
        };
        table.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
