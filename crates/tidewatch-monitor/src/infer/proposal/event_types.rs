//! A field that says which type of event a record is, and the conditions that select some of those types.

use std::collections::{BTreeSet, HashMap};

use regex::Regex;
use tidewatch_formats::text::quote;

use crate::infer::column::{Column, Shape, is_unprintable};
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
    /// For each message, its first word that is an event or a negation. That word decides its type.
    leads: Vec<Option<&'a str>>,
}

/// What a value, or a word of a message, suggests.
#[derive(Clone, Copy)]
struct Meaning {
    role: Role,
    is_negation: bool,
}

impl Meaning {
    fn of(text: &str) -> Self {
        let words = Words::of(text);
        let is_contraction = ["n't", "n’t"].iter().any(|it| text.to_lowercase().ends_with(it));
        Self {
            role: if words.denies_an_end() { Role::Other } else { words.role() },
            is_negation: is_contraction || words.is_only(names::NEGATION),
        }
    }

    /// Whether the word decides the type of its message, if no earlier word has.
    fn leads(self) -> bool {
        self.is_negation
            || matches!(
                self.role,
                Role::CLEAR_START | Role::CLEAR_END | Role::LIKELY_END | Role::Cancel | Role::Failure
            )
    }
}

impl<'a> EventTypes<'a> {
    pub(super) fn of(column: &'a Column) -> Option<Self> {
        let is_message = column.name == MESSAGE || column.words.is_only(names::LOG_MESSAGE);
        let is_by_word = is_message && column.values.iter().any(|it| it.0.contains(' '));
        let is_possible = match column.shape {
            Shape::Text | Shape::Prose => !column.has_cut_values && !column.words.ends_with(names::PARTY),
            Shape::Integer => column.words.has(names::TYPE),
            _ => false,
        };
        if !(is_by_word || is_possible && column.values.len() <= MOST_TYPES) {
            return None;
        }
        let (mut types, mut codes, mut meanings) = (Vec::new(), HashMap::new(), HashMap::new());
        let mut meaning_of = |text: &'a str| *meanings.entry(text).or_insert_with(|| Meaning::of(text));
        let mut leads = Vec::new();
        let of_value = Vec::from_iter(column.values.iter().map(|(value, _)| {
            let name = if is_by_word {
                let words = value.split(|it: char| !it.is_alphanumeric() && !"_'’".contains(it));
                // A word in capitals is a log level.
                let lead = words
                    .map(|it| it.trim_matches(['\'', '’']))
                    .find(|it| !it.contains(char::is_numeric) && *it != "ERROR" && meaning_of(it).leads());
                leads.push(lead);
                lead.filter(|it| !meaning_of(it).is_negation)?
            } else {
                value.as_str()
            };
            // `=` ignores the case of letters, and `~` does not.
            let folded = if is_by_word { name.to_owned() } else { name.to_lowercase() };
            Some(*codes.entry(folded).or_insert_with(|| {
                types.push((name.to_owned(), meaning_of(name).role));
                types.len() - 1
            }))
        }));
        // In a shop's clicks, the purchase is no start. It is the end of a cart.
        if types.len() <= MOST_TYPES && types.iter().any(|it| Words::of(&it.0).has(names::CART)) {
            for (name, role) in &mut types {
                match Words::of(name) {
                    words if words.has(names::CART) && !words.has("remove* view*") => {
                        *role = Role::CLEAR_START
                    }
                    words if words.ends_with(names::PURCHASE) => *role = Role::CLEAR_END,
                    _ => {}
                }
            }
        }
        (2..=MOST_TYPES).contains(&types.len()).then_some(Self { column, types, of_value, is_by_word, leads })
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

    /// The indexes of the messages that have a word of these types, but only after a negation or another event's word.
    fn lookalikes(&self, types: &[usize]) -> Vec<usize> {
        let regex = self.is_by_word.then(|| Regex::new(&any_word(self.names(types))).ok()).flatten();
        let Some(regex) = regex.filter(|_| !types.is_empty()) else { return Vec::new() };
        let is_other = |&value: &usize| self.of_value[value].is_none_or(|it| !types.contains(&it));
        (0..self.of_value.len())
            .filter(is_other)
            .filter(|&it| regex.is_match(&self.column.values[it].0))
            .collect()
    }

    /// Why a search for the words of these types may find messages that are no such events.
    pub(super) fn doubt(&self, types: &[usize]) -> Option<String> {
        let Some(&value) = self.lookalikes(types).first() else {
            return (self.is_by_word && self.column.has_cut_values)
                .then(|| "some messages are long, and only their beginnings were looked at".to_owned());
        };
        let (words, message) = (quote(&self.names(types).join("|")), quote(&self.column.values[value].0));
        Some(format!("{words} also comes in messages that seem to mean something else, such as {message}"))
    }

    /// The condition for the records of these types.
    pub(super) fn condition(&self, types: &[usize]) -> String {
        let (field, values) = (&self.column.name, self.names(types));
        let is_respelled = |((value, _), kind): (&(String, usize), &Option<usize>)| {
            kind.is_some_and(|it| types.contains(&it) && *value != self.types[it].0)
        };
        let regex = if self.is_by_word {
            any_word(self.names(types))
        } else {
            let flag =
                if self.column.values.iter().zip(&self.of_value).any(is_respelled) { "(?i)" } else { "" };
            format!("{flag}^({})$", any_of(self.names(types)))
        };
        let search =
            |regex: &str| format!("(\"{}\" ~ '{}')", field.replace('"', "\"\""), regex.replace('\'', "''"));
        let leads = BTreeSet::from_iter(self.lookalikes(types).into_iter().filter_map(|it| self.leads[it]));
        if !leads.is_empty() {
            format!("({} and not {})", search(&regex), search(&format!("(?s){}.*{regex}", any_word(leads))))
        } else if field.contains(['=', '~']) || field.starts_with('(') || field.ends_with(['!', '<', '>']) {
            search(&regex)
        } else if self.is_by_word || values.iter().any(|it| it.contains('|') || it.contains(is_unprintable)) {
            format!("{field}~{regex}")
        } else {
            format!("{field}={}", values.join("|"))
        }
    }
}

fn any_word<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    format!(r"\b({})\b", any_of(words))
}

/// The texts as the alternatives of a regular expression.
fn any_of<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let spell =
        |it: char| if is_unprintable(it) { format!(r"\x{{{:x}}}", u32::from(it)) } else { it.to_string() };
    let escaped = texts.into_iter().map(|it| regex::escape(it).chars().map(spell).collect::<String>());
    Vec::from_iter(escaped).join("|")
}
