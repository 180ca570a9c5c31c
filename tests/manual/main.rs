//! The README and the manual show what the product really does. `UPDATE=1` redraws the diagram.

#[allow(dead_code)]
#[path = "../../examples/expense.rs"]
mod expense;

use std::fs;
use std::path::Path;

use agent_core::machine::Definition;

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap().replace("\r\n", "\n")
}

/// The first fenced block in this language.
fn block(page: &str, language: &str) -> String {
    let page = read(page);
    let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0.to_owned()
}

#[test]
fn the_readme_shows_the_example() {
    assert!(read("examples/expense.rs").ends_with(&block("README.md", "rust")));
}

#[test]
fn the_readme_shows_the_real_compile_error() {
    assert_eq!(
        block("README.md", "text"),
        read("tests/ui/fail/readme.stderr").replace("fail/readme.rs", "src/main.rs")
    );
}

#[test]
fn the_readme_shows_the_edit_that_breaks_the_inbox_and_its_real_error() {
    let edited = read("examples/inbox/machine.rs").replacen("        #[quarantine]\n", "", 1);
    assert_eq!(read("tests/ui/fail/inbox.rs"), edited + "\nfn main() {}\n");
    let printed = read("tests/ui/fail/inbox.stderr");
    let (error, _) = printed.split_once("  -->").unwrap();
    assert!(read("README.md").contains(error), "{error}");
}

#[test]
fn the_readme_shows_the_real_diagram() {
    let svg = expense::Expense::chart().to_svg();
    if std::env::var_os("UPDATE").is_some() {
        fs::write("docs/expense.svg", &svg).unwrap();
    }
    assert_eq!(read("docs/expense.svg"), svg);
}

#[test]
fn the_tutorials_steps_run_on_the_machine_that_it_shows() {
    assert_eq!(
        block("docs/tutorial.md", "rust"),
        read("tests/manual/reply.rs")
    );
}

#[test]
fn every_page_is_listed_and_compiled_and_its_links_lead_somewhere() {
    let (readme, doctests) = (
        read("README.md"),
        read("tests/support/manual.rs") + &read("agent-temporal/src/lib.rs"),
    );
    let mut pages = vec!["README.md".to_owned(), "ARCHITECTURE.md".to_owned()];
    for entry in fs::read_dir("docs").unwrap() {
        let page = format!("docs/{}", entry.unwrap().file_name().display());
        if page.ends_with(".md") {
            assert!(readme.contains(&page), "the README does not list {page}");
            pages.push(page);
        }
    }
    for page in pages {
        let text = read(&page);
        assert!(
            !text.contains("```rust") || doctests.contains(&page),
            "{page} is not compiled"
        );
        let prose: String = text.split("```").step_by(2).collect();
        let links = prose
            .split("](")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => Path::new(&page).to_owned(),
                _ => Path::new(&page).with_file_name(file),
            };
            assert!(target.exists(), "{page} links to {link}");
            let has_anchor = || {
                read(target.to_str().unwrap())
                    .lines()
                    .any(|line| slug(line) == anchor)
            };
            assert!(anchor.is_empty() || has_anchor(), "{page} links to {link}");
        }
    }
}

/// A heading's anchor.
fn slug(line: &str) -> String {
    let title = line
        .strip_prefix('#')
        .unwrap_or_default()
        .trim_start_matches('#')
        .trim();
    let kept = title
        .chars()
        .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}
