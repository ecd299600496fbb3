//! Holds the READMEs and the manual to the product: their commands run, show what the page says, and their links lead somewhere.

mod guide;
mod links;
mod page;
mod reader;
mod reference;
mod terminal;
