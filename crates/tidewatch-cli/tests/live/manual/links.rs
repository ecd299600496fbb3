//! Follows the links between the pages.

use regex::Regex;

use super::page::{pages, root};

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (link, mut checked) = (Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap(), 0);
    for page in pages() {
        for (_, [file, anchor]) in
            link.captures_iter(&std::fs::read_to_string(&page).unwrap()).map(|it| it.extract())
        {
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let as_anchor = |heading: &str| {
                let kept = heading
                    .trim_start_matches('#')
                    .trim()
                    .chars()
                    .filter(|it| it.is_alphanumeric() || " -_".contains(*it));
                kept.collect::<String>().to_lowercase().replace(' ', "-")
            };
            let has_heading = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|it| it.starts_with('#') && as_anchor(it) == anchor)
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_heading()),
                "{}: {file}#{anchor}",
                page.display()
            );
            checked += 1;
        }
    }
    assert!(checked > 100);
}

#[test]
fn the_contents_list_every_page() {
    let docs = root().join("docs");
    let contents = std::fs::read_to_string(docs.join("README.md")).unwrap();
    for page in pages().iter().filter_map(|page| page.strip_prefix(&docs).ok()) {
        let link = format!("]({})", page.display());
        assert!(link == "](README.md)" || contents.contains(&link), "docs/README.md lacks {link}");
    }
}
