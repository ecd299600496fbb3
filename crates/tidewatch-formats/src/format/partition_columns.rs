//! Fields that are only in the names of a file's folders, such as `day=2026-03-01`. Spark, Hive and pyarrow leave a
//! dataset's partition columns out of its files.

use std::path::Path;

use percent_encoding::percent_decode_str;

use super::{Layout, Schema};
use crate::projection::Revision;
use crate::text::Caseless;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

impl Layout {
    /// Adds the projected fields that the folders above `file` name. The innermost folder wins.
    pub fn add_folder_fields(&mut self, file: &Path, schema: &Schema) {
        if schema.revision == Revision::First {
            return;
        }
        let file = std::path::absolute(file).unwrap_or_default();
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        let pairs =
            file.ancestors().skip(1).filter_map(|folder| folder.file_name()?.to_str()?.split_once('='));
        let pairs = Vec::from_iter(pairs.map(|(name, value)| (Caseless::new(&decode(name)), value)));
        for (id, field) in schema.projection.fields.iter().enumerate() {
            let value = pairs.iter().find(|(name, _)| name.matches(&field.name)).map(|(_, value)| *value);
            let value =
                value.map(|value| if value == NULL { String::new() } else { decode(value).into_owned() });
            self.folder_fields.extend(value.map(|value| (id, value)));
        }
    }
}
