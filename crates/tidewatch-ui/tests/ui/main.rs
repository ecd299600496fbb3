//! The page and its endpoints, on a running job.

mod browser;
mod endpoints;
mod page;
mod shop;
