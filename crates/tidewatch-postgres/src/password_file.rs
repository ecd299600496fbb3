//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The password of the first line that matches. As in libpq, a file that others may use counts as missing.
pub(crate) fn look_up(path: &Path, wanted: [&str; 4]) -> Option<String> {
    fs::metadata(path).ok().filter(|it| it.is_file() && it.permissions().mode() & 0o077 == 0)?;
    find(&String::from_utf8_lossy(&fs::read(path).ok()?), wanted)
}

fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
    let matches =
        |fields: &Vec<String>| fields.iter().zip(wanted).all(|(it, wanted)| it == "*" || it == wanted);
    lines.map(fields).filter(matches).find_map(|fields| fields.into_iter().nth(wanted.len()))
}

/// Splits a line at its colons. A backslash escapes the next character.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_matches_gives_the_password() {
        let text = "#*:*:*:*:comment\r\n*:*\r\n\\:\\:1:5432:shop:ann:a\\:b\\\\\r\n*:*:*:ann:other\r\n";
        assert_eq!(find(text, ["::1", "5432", "shop", "ann"]).unwrap(), "a:b\\");
        assert_eq!(find(text, ["::1", "6432", "shop", "ann"]).unwrap(), "other");
        assert_eq!(find(text, ["::1", "5432", "shop", "bob"]), None);
    }
}
