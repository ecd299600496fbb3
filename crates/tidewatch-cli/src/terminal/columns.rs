//! Lays out the rows of a table in aligned columns.

use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};

/// A longer cell is shown whole, but doesn't widen its column.
const WIDEST_COLUMN: usize = 48;

/// A table that is printed in parts. Its columns only grow, and the headings are printed again when they do.
pub struct Columns {
    headings: &'static [&'static str],
    /// Of all the columns but the last. Empty until a row has been laid out.
    widths: Vec<usize>,
}

impl Columns {
    pub fn new(headings: &'static [&'static str]) -> Self {
        Self { headings, widths: Vec::new() }
    }

    /// The lines of these rows, each of which has a cell for every heading.
    pub fn lay_out(&mut self, rows: &[Vec<String>]) -> String {
        let fitted = |column: usize| {
            let least = self.headings[column].len().max(self.widths.get(column).copied().unwrap_or(0));
            let cells = rows.iter().map(|cells| measure_text_width(&cells[column]));
            cells.filter(|&width| width <= WIDEST_COLUMN).fold(least, usize::max)
        };
        let widths = Vec::from_iter((0..self.headings.len() - 1).map(fitted));
        let screen = Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
        let mut text = String::new();
        if !rows.is_empty() && self.widths != widths {
            self.widths = widths;
            text += &format!("{}\n", style(self.line(self.headings, screen)).bold());
        }
        text.extend(rows.iter().map(|cells| self.line(cells, screen) + "\n"));
        text
    }

    /// Pads the cells to their columns. Only the last, which is a record, is truncated to fit the screen.
    fn line(&self, cells: &[impl AsRef<str>], screen: usize) -> String {
        let pad = |(cell, &width): (&str, _)| pad_str(cell, width, Alignment::Left, None).into_owned() + "  ";
        let line = String::from_iter(cells.iter().map(AsRef::as_ref).zip(&self.widths).map(pad));
        match screen.saturating_sub(measure_text_width(&line)) {
            ..12 => line.trim_end().to_owned(),
            room => line + &truncate_str(cells[self.widths.len()].as_ref(), room, "…"),
        }
    }
}
