//! What the pages say, and that users' text stays text in them.

use agent_chart::{Chart, Field, Lint, ROOT, WaitKind, rustdoc};
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use crate::outline;

fn payment() -> Chart {
    let mut chart = outline::chart(
        "
Deciding
  - Propose if > Waiting
Waiting
  - SignOff! > Paying
  - after > Deciding
Paying only_after=SignOff!
  Trying
    - ok > Paid
    - err > Trying
Paid terminal",
    );
    chart.name = "Payment".into();
    chart.actors[0].output = "Result<u32, Failure>".into();
    chart
}

/// A chart with `text` in every place that takes free text.
fn saying(text: &str) -> Chart {
    let mut chart = payment();
    let field = Field {
        name: "cents".into(),
        ty: "u32".into(),
        doc: text.into(),
    };
    for state in &mut chart.states {
        (state.doc, state.tags) = (text.into(), vec![text.into()]);
    }
    for event in &mut chart.events {
        (event.doc, event.type_name, event.fields) =
            (text.into(), text.into(), vec![field.clone()]);
    }
    for arm in &mut chart.arms {
        (arm.guard, arm.pattern, arm.reason) =
            (Some(text.into()), Some(text.into()), Some(text.into()));
    }
    chart.waits[0].kind = WaitKind::Timer(text.into());
    chart.actors[0].doc = text.into();
    chart
}

const HOSTILE: [&str; 12] = [
    "</script><script>alert(1)</script>",
    "</title></svg></div><img src=x onerror=\"alert('x')\">",
    "a || b | c \\| d \\",
    "``` ` [link](http://example.com) ![i](x) [Vec] <https://example.com>",
    "# *bold* __under__ ~~gone~~ &amp; $x$ -- ... {#id}",
    "1. 承認 موافقة ✅ é",
    "- item [^1]",
    "> quote",
    "first\r\n\r\n    second\u{0}\u{2028}third",
    "x\" as s9 } %% ; s1 --> s2 : y",
    "direction LR",
    "]]> <!-- <![CDATA[",
];

fn flattened(text: &str) -> String {
    text.replace('\0', " ")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// The kinds of element in a page, and its text.
fn parse(markdown: &str) -> (Vec<String>, String) {
    let (mut shape, mut words) = (Vec::new(), String::new());
    for event in Parser::new_ext(markdown, Options::all()) {
        match event {
            Event::Text(text) | Event::Code(text) => words += &text,
            Event::InlineHtml(html) if matches!(&*html, "<code>" | "</code>") => {}
            Event::Html(_) => {}
            Event::Start(Tag::Heading { id, .. }) => shape.push(format!("heading {id:?}")),
            other => shape.push(format!("{other:?}")),
        }
    }
    (shape, words)
}

#[test]
fn hostile_text_changes_no_page_structure_and_reads_back_whole() {
    let pages = |text: &str| {
        let (chart, schema) = (saying(text), json!({ "description": text }));
        [rustdoc(&chart), chart.to_markdown(&[(1, &schema)])].map(|page| parse(&page))
    };
    for text in HOSTILE {
        for ((shape, words), (tame_shape, tame_words)) in pages(text).into_iter().zip(pages("TAME"))
        {
            assert_eq!(shape, tame_shape, "{text}");
            let count = |words: &str, text: &str| {
                let (_, tables) = words.split_once("States").unwrap();
                tables.matches(text).count() - tables.matches(&format!(": \"{text}\"")).count()
            };
            assert_eq!(
                count(&words, &flattened(text)),
                count(&tame_words, "TAME"),
                "{text}"
            );
        }
    }
}

#[test]
fn hostile_text_adds_no_element_to_the_svg() {
    for text in HOSTILE {
        let svg = saying(text).to_svg();
        assert!(
            !svg.contains("\n\n"),
            "a blank line would end the HTML block in Markdown"
        );
        let document = roxmltree::Document::parse(&svg).unwrap();
        let known = [
            "svg", "style", "g", "rect", "circle", "path", "text", "title",
        ];
        let mut elements = document.descendants().filter(|it| it.is_element());
        assert!(
            elements.all(|it| known.contains(&it.tag_name().name())),
            "{text}"
        );
        assert!(
            document
                .descendants()
                .any(|it| it.text() == Some(&flattened(text))),
            "{text}"
        );
    }
}

#[test]
fn hostile_text_adds_no_syntax_to_mermaid() {
    let syntax = |text: &str| {
        let source = saying(text).to_mermaid();
        assert!(!source.contains("direction "));
        source.replace(|it| !"\n\"{}<>[]:%`*&$-".contains(it), "")
    };
    for text in HOSTILE {
        assert_eq!(syntax(text), syntax("tame"), "{text}");
    }
}

#[test]
fn mermaid_nests_states_and_lists_arms_after_them() {
    let expected = r#"stateDiagram-v2
    state "Deciding" as s1
    state "Waiting" as s2
    state "Paying, only after SignOff" as s3 {
        state "Trying<br>call().await" as s4
        [*] --> s4
    }
    state "Paid" as s5
    s5 --> [*]
    [*] --> s1
    s1 --> s2: Propose if ready
    s2 --> s1: after DAY
    s2 --> s3: SignOff (host)
    s4 --> s4: Err
    s4 --> s5: Ok
"#;
    assert_eq!(payment().to_mermaid(), expected);
}

#[test]
fn the_page_claims_no_check_that_was_lifted() {
    let mut chart = payment();
    let page = chart.to_markdown(&[]);
    assert!(
        page.contains("| `Deciding` | `Propose` | `ready` | `Waiting` |"),
        "{page}"
    );
    assert!(page.contains("`send_event_Propose`") && !page.contains("send_event_SignOff"));
    assert!(page.contains("No model can send an event") && page.contains("no dead end"));

    chart.states[ROOT].allow = vec![Lint::DeadEnd];
    chart.events[1].allow = vec![Lint::ModelAfterApproval];
    let page = chart.to_markdown(&[]);
    assert!(!page.contains("No model can send an event") && !page.contains("no dead end"));
    assert!(page.contains("waived for `Propose`") && page.contains("`dead_end` is allowed on"));
}

#[test]
fn rustdoc_links_only_what_is_sure_to_be_a_type() {
    let links = |ty: &str| {
        let mut chart = payment();
        chart.actors[0].output = ty.into();
        let page = rustdoc(&chart);
        let row = page.lines().find(|it| it.starts_with("| `call`")).unwrap();
        let links = row
            .split(')')
            .filter_map(|it| Some(it.rsplit_once('@')?.1.to_owned()));
        links.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        links("Vec<(u8, crate::money::Cents)>"),
        "Vec u8 crate::money::Cents"
    );
    assert_eq!(links("[&'static str; SIZE]"), "str");
    assert_eq!(
        links("Box<dyn Iterator<Item = String> + Send>"),
        "Box Iterator String Send"
    );
    assert_eq!(links("<Shop as Trade>::Goods"), "");
    assert_eq!(links("shape!(Square)"), "");
}

#[test]
fn a_duration_is_shortened_only_if_it_is_one_call() {
    for (code, shown) in [
        ("std::time::Duration::from_millis(250)", "250 ms"),
        ("Duration::from_secs(1 << tries)", "(1 << tries) s"),
        ("2 * Duration::from_secs(5)", "2 * Duration::from_secs(5)"),
        (
            "Duration::from_secs(5).max(WAIT)",
            "Duration::from_secs(5).max(WAIT)",
        ),
    ] {
        let mut chart = payment();
        chart.waits[0].kind = WaitKind::Timer(code.into());
        assert!(
            chart.to_markdown(&[]).contains(&format!("`after {shown}`")),
            "{code}"
        );
    }
}
