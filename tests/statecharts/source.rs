//! Writes each chart of a folder as `machine!` source.

use std::collections::HashSet;
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

pub fn write() -> Result<(), Box<dyn Error>> {
    let folder = env::var_os("CHARTS_DIR").filter(|folder| !folder.is_empty());
    let folder = PathBuf::from(folder.unwrap_or_else(|| "tests/statecharts/charts".into()));
    println!("cargo::rerun-if-env-changed=CHARTS_DIR");
    println!("cargo::rerun-if-changed={}", folder.display());
    // A bad folder fails the test that needs it, and no other.
    let source = tests(&folder).unwrap_or_else(|error| {
        let message = format!("{}: {error}", folder.display());
        format!("#[test] fn the_charts_can_be_read() {{ panic!(\"{{}}\", {message:?}) }}")
    });
    let output = Path::new(&env::var("OUT_DIR")?).join("charts.rs");
    Ok(fs::write(output, source)?)
}

fn tests(folder: &Path) -> Result<String, Box<dyn Error>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("json"))
        {
            paths.push(path.canonicalize()?);
        }
    }
    if paths.is_empty() {
        return Err("there are no charts here".into());
    }
    paths.sort();
    let mut source = String::new();
    for (index, path) in paths.iter().enumerate() {
        let text = fs::read_to_string(path)?;
        let file: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("{}: {error}", path.display()))?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let stem = stem
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        writeln!(source, "#[test]\nfn chart_{index}_{stem}() {{")?;
        writeln!(source, "agent_core::machine!({});", machine(&file))?;
        writeln!(
            source,
            "impl Counter for Traced {{ fn parts(&self) -> (u64, &[String]) {{ (self.n, &self.log) }} }}"
        )?;
        writeln!(
            source,
            "play::<Traced>({:?});\n}}",
            file["runs"].to_string()
        )?;
    }
    Ok(source)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A chart's name for something, as a Rust name. The doc comment keeps the original.
fn rust_name(name: &Value) -> String {
    let letters = text(name).chars().map(|c| match c.is_ascii_alphanumeric() {
        true => c.to_string(),
        false => format!("U{}", u32::from(c)),
    });
    format!("N{}", letters.collect::<String>())
}

fn machine(file: &Value) -> String {
    let steps = list(&file["runs"]).iter().flat_map(list);
    let logged: HashSet<&str> = steps
        .flat_map(|step| list(&step["log"]))
        .map(text)
        .collect();
    let events = list(&file["events"]).iter();
    let events =
        events.map(|name| format!("#[serde(rename = {:?})] {},", text(name), rust_name(name)));
    let root = &file["chart"];
    let mut states = inside(root, &logged);
    if root["kind"] == "parallel" || !list(&root["transitions"]).is_empty() {
        let parallel = if root["kind"] == "parallel" {
            "#[parallel]"
        } else {
            ""
        };
        states = format!("#[initial] {parallel} fn Root() {{ {states} }}");
    }
    format!(
        "#[derive(Default)]
        #[allow(dead_end, cannot_finish, unused_event, never_done, hidden_arm, eventless_cycle)]
        struct Traced {{ n: u64, log: Vec<String> }}
        #[allow(clippy::enum_variant_names)]
        enum TracedEvent {{ {} }}
        {states}",
        events.collect::<String>(),
    )
}

/// The children and the arms of a state.
fn inside(parent: &Value, logged: &HashSet<&str>) -> String {
    let children = list(&parent["states"]).iter().map(|child| {
        let is_initial = parent["kind"] != "parallel" && parent["initial"] == child["name"];
        state(child, is_initial, logged)
    });
    let arms = list(&parent["transitions"]).iter().map(arm);
    children.chain(arms).collect()
}

fn state(state: &Value, is_initial: bool, logged: &HashSet<&str>) -> String {
    let (name, kind) = (text(&state["name"]), text(&state["kind"]));
    let log = |hook: &str, verb: &str| {
        format!(
            "fn {hook}() {{ ctx.log.push({:?}.into()); }}",
            format!("{verb} {name}")
        )
    };
    let (entry, exit, inside) = (
        log("entry", "enter"),
        log("exit", "exit"),
        inside(state, logged),
    );
    let default = state.get("default").map(rust_name).unwrap_or_default();
    let (attribute, body) = match kind {
        "history" => ("#[history]", default),
        "deep_history" => ("#[history(deep)]", default),
        "final" => ("#[terminal]", entry),
        "parallel" if !list(&state["states"]).is_empty() => {
            ("#[parallel]", entry + &exit + &inside)
        }
        _ => ("", entry + &exit + &inside),
    };
    // A state that some run enters must compile as reachable.
    let entered = logged.contains(format!("enter {name}").as_str());
    let allow = if entered {
        ""
    } else {
        "#[allow(unreachable_state)]"
    };
    let initial = if is_initial { "#[initial]" } else { "" };
    let rust_name = rust_name(&state["name"]);
    format!("#[doc = {name:?}] {allow} {initial} {attribute} fn {rust_name}() {{ {body} }}\n")
}

fn arm(transition: &Value) -> String {
    let part = |key: &str, write: &dyn Fn(&Value) -> String| {
        let value = transition.get(key).filter(|value| !value.is_null());
        value.map(write).unwrap_or_default()
    };
    let guard = part("if", &|it| {
        format!("if ctx.n.rem_euclid({}) == {}", it["mod"], it["is"])
    });
    let body = [
        part("log", &|it| format!("ctx.log.push({:?}.into());", text(it))),
        part("add", &|it| format!("ctx.n += {it};")),
        part("raise", &|it| format!("raise!({});", rust_name(it))),
        part("target", &rust_name),
    ]
    .concat();
    let trigger = [
        part("on", &rust_name),
        part("after_ms", &|it| {
            format!("after!(std::time::Duration::from_millis({it}))")
        }),
        if transition["done"] == true {
            "done!()".to_owned()
        } else {
            String::new()
        },
    ]
    .concat();
    match trigger.as_str() {
        "" => format!("{guard} {{ {body} }}\n"),
        _ => format!("match event {{ {trigger} {guard} => {{ {body} }} }}\n"),
    }
}
