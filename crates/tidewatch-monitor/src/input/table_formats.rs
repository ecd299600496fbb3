//! Refuses the files of a Delta Lake table or its like. Such a folder keeps the files that later commits have replaced,
//! and only its log says which are current. Reading them all would bring back old rows, and time out their cases.

use std::path::Path;

use super::InputFile;
use crate::error::{Error, Result};

pub(super) fn check(file: &InputFile) -> Result<()> {
    let Some(path) = file.path.as_deref() else { return Ok(()) };
    // Only Parquet and metadata files are refused: a CSV export may have been saved in the table's folder.
    if !file.is_plain_parquet() && path.parent().is_none_or(|folder| !folder.ends_with("metadata")) {
        return Ok(());
    }
    let path = path.canonicalize().map_err(|error| Error::input(&file.name, error))?;
    match path.ancestors().skip(1).find_map(|folder| Some((folder, format_of(folder)?))) {
        None => Ok(()),
        Some((folder, (format, export))) => Err(Error::Usage(format!(
            "{} is {format} table, whose files include rows that have since been changed or deleted. \
             Export its current rows to another folder, such as with {export}",
            folder.display()
        ))),
    }
}

/// The table format's name, and a way to export such a table.
fn format_of(folder: &Path) -> Option<(&'static str, &'static str)> {
    const BY_SPARK: &str = "Spark: spark.table('TABLE').write.parquet('rows')";
    let has = |name: &str| folder.join(name).is_dir();
    let mut metadata = folder.join("metadata").read_dir().into_iter().flatten().flatten();
    Some(match () {
        () if has("_delta_log") => ("a Delta", "DuckDB: COPY (FROM delta_scan('TABLE')) TO 'rows.parquet'"),
        () if metadata.any(|file| file.file_name().to_string_lossy().contains(".metadata.json")) => {
            ("an Iceberg", "DuckDB: COPY (FROM iceberg_scan('TABLE')) TO 'rows.parquet'")
        }
        () if has(".hoodie") => ("a Hudi", BY_SPARK),
        () if ["snapshot", "manifest", "schema"].into_iter().all(has) => ("a Paimon", BY_SPARK),
        () => return None,
    })
}
