//! A field that says which type of event a record is, and the conditions that select some of those types.

use std::collections::HashMap;

use super::fields::is_unprintable;
use crate::infer::column::{Column, Shape};
use crate::infer::names::{self, Role, Words};
use crate::infer::text_logs::MESSAGE;

const MOST_TYPES: usize = 100;

pub(super) struct EventTypes<'a> {
    pub(super) column: &'a Column,
    /// Each type's name, and what that suggests.
    pub(super) types: Vec<(String, Role)>,
    /// The type of each of the column's values.
    of_value: Vec<Option<usize>>,
    /// Whether a type is a word in a message, and not a whole value.
    is_by_word: bool,
}

impl<'a> EventTypes<'a> {
    pub(super) fn of(column: &'a Column) -> Option<Self> {
        let is_message = column.name == MESSAGE || column.words.is_only("msg message log text");
        let is_by_word = is_message && column.values.iter().any(|it| it.0.contains(' '));
        let is_possible = match column.shape {
            Shape::Text | Shape::Prose => !column.has_cut_values && !column.words.ends_with(names::PARTY),
            Shape::Integer => column.words.has(names::TYPE),
            _ => false,
        };
        if !(is_by_word || is_possible && column.values.len() <= MOST_TYPES) {
            return None;
        }
        let (mut types, mut codes, mut roles) = (Vec::new(), HashMap::new(), HashMap::new());
        let mut role_of = |text: &'a str| *roles.entry(text).or_insert_with(|| Words::of(text).role());
        let of_value = Vec::from_iter(column.values.iter().map(|(value, _)| {
            let mut words = value.split(|it: char| !it.is_alphanumeric() && it != '_');
            let is_event = |role| {
                matches!(role, Role::Start(1.0) | Role::End(1.0 | 0.68) | Role::Cancel | Role::Failure)
            };
            let name = match is_by_word {
                // A word in capitals is a log level.
                true => words
                    .find(|it| !it.contains(char::is_numeric) && *it != "ERROR" && is_event(role_of(it)))?,
                false => value,
            };
            // `=` ignores the case of letters, and `~` does not.
            let folded = if is_by_word { name.to_owned() } else { name.to_lowercase() };
            Some(*codes.entry(folded).or_insert_with(|| {
                types.push((name.to_owned(), role_of(name)));
                types.len() - 1
            }))
        }));
        // In a shop's clicks, the purchase is no start. It is the end of a cart.
        if types.len() <= MOST_TYPES && types.iter().any(|it| Words::of(&it.0).has(names::CART)) {
            for (name, role) in &mut types {
                match Words::of(name) {
                    words if words.has(names::CART) && !words.has("remove* view*") => {
                        *role = Role::Start(1.0)
                    }
                    words if words.ends_with(names::PURCHASE) => *role = Role::End(1.0),
                    _ => {}
                }
            }
        }
        (2..=MOST_TYPES).contains(&types.len()).then_some(Self { column, types, of_value, is_by_word })
    }

    pub(super) fn type_in(&self, row: usize) -> Option<usize> {
        self.of_value[self.column.value_in(row)?]
    }

    /// Whether the field's name, or the names of its types, say that it holds types of events.
    pub(super) fn is_named(&self) -> bool {
        let has = |test: fn(Role) -> bool| self.types.iter().any(|it| test(it.1));
        self.column.words.has(names::TYPE)
            || has(|it| matches!(it, Role::Start(_))) && has(|it| matches!(it, Role::End(_)))
    }

    pub(super) fn names(&self, types: &[usize]) -> Vec<&str> {
        types.iter().map(|&it| self.types[it].0.as_str()).collect()
    }

    /// The condition for the records of these types.
    pub(super) fn condition(&self, types: &[usize]) -> String {
        let (field, values) = (&self.column.name, self.names(types));
        let escape = |value: &&str| {
            let spell = |it: char| {
                if is_unprintable(it) { format!(r"\x{{{:x}}}", u32::from(it)) } else { it.to_string() }
            };
            regex::escape(value).chars().map(spell).collect::<String>()
        };
        let choice = Vec::from_iter(values.iter().map(escape)).join("|");
        let regex = if self.is_by_word { format!(r"\b({choice})\b") } else { format!("^({choice})$") };
        if field.contains(['=', '~']) || field.starts_with('(') || field.ends_with(['!', '<', '>']) {
            format!("(\"{}\" ~ '{}')", field.replace('"', "\"\""), regex.replace('\'', "''"))
        } else if self.is_by_word || values.iter().any(|it| it.contains('|') || it.contains(is_unprintable)) {
            format!("{field}~{regex}")
        } else {
            format!("{field}={}", values.join("|"))
        }
    }
}
