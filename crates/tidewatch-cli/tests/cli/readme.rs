//! The README's first command gives what the README shows.

use crate::support::ORDERS;
use crate::terminal::screen;

#[test]
fn the_readme_s_command_prints_the_readme_s_table() {
    let readme = include_str!("../../../../README.md").replace("\\\n", "");
    let args = readme.lines().find_map(|line| line.strip_prefix("cargo run --release -- ")).unwrap();
    let shown: Vec<_> = readme
        .lines()
        .skip_while(|line| !line.starts_with("OUTCOME"))
        .take_while(|line| *line != "```")
        .collect();
    assert_eq!(shown.len(), 8);
    let screen = screen(ORDERS, &args.replace("examples/orders.csv", "-"));
    assert!(screen.contains(&shown.join("\n")), "{screen}");
}
