//! The attributes that `machine!` reads, and takes off before it emits the user's items.

use agent_chart::Lint;
use proc_macro2::Ident;
use syn::punctuated::Punctuated;
use syn::{Attribute, LitBool, LitInt, Meta, Path, Token, parse_quote};

use super::model::Options;
use crate::report::{Report, closest};

/// Those that rustc knows, and that make sense on a generated variant or field.
const PASSED_ON: [&str; 6] = ["doc", "allow", "expect", "warn", "deny", "rustfmt"];

/// Removes and gives the attributes called `name`.
pub(super) fn take(attrs: &mut Vec<Attribute>, name: &str) -> Vec<Attribute> {
    attrs
        .extract_if(.., |attr| attr.path().is_ident(name))
        .collect()
}

/// Removes an attribute that takes no arguments.
pub(super) fn flag(
    attrs: &mut Vec<Attribute>,
    name: &str,
    report: &mut Report,
) -> Option<Attribute> {
    let attr = take(attrs, name).into_iter().next()?;
    if !matches!(attr.meta, Meta::Path(_)) {
        report.on(&attr, format!("`#[{name}]` takes no arguments"));
    }
    Some(attr)
}

/// Removes each `#[name(a, b)]`, and gives the words.
pub(super) fn words(
    attrs: &mut Vec<Attribute>,
    name: &str,
    example: &str,
    report: &mut Report,
) -> Vec<Ident> {
    let mut words = Vec::new();
    for attr in take(attrs, name) {
        match attr.parse_args_with(Punctuated::<Ident, Token![,]>::parse_separated_nonempty) {
            Ok(listed) => words.extend(listed),
            Err(_) => report.on(
                &attr,
                format!("expected names, as in `#[{name}({example})]`"),
            ),
        }
    }
    words
}

/// Removes our checks from `#[allow(..)]`, and leaves rustc's and clippy's.
pub(super) fn allowed(attrs: &mut Vec<Attribute>, report: &mut Report) -> Vec<Lint> {
    let names = Lint::ALL.map(|(_, name)| name);
    let mut lints = Vec::new();
    for attr in take(attrs, "allow") {
        let Ok(listed) = attr.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
        else {
            attrs.push(attr);
            continue;
        };
        let mut others = Vec::new();
        for meta in listed {
            let word = meta.require_path_only().ok().and_then(Path::get_ident);
            let typed = word.map(Ident::to_string).unwrap_or_default();
            // rustc's own `dead_code` and `unreachable_code` are near ours, but not this near.
            let guess = closest(&typed, &names);
            match guess.filter(|&guess| strsim::osa_distance(&typed, names[guess]) <= 2) {
                Some(guess) => {
                    if typed != names[guess] {
                        let help = format!("help: did you mean `{}`?", names[guess]);
                        report.on(&meta, format!("there is no check `{typed}`\n{help}"));
                    }
                    lints.push(Lint::ALL[guess].0);
                }
                None => others.push(meta),
            }
        }
        if others.iter().any(|meta| !meta.path().is_ident("reason")) {
            attrs.push(parse_quote!(#[allow(#(#others),*)]));
        }
    }
    lints
}

/// Reports and removes all that are left but docs and lint levels.
pub(super) fn reject_rest(attrs: &mut Vec<Attribute>, known: &[&str], report: &mut Report) {
    attrs.retain(|attr| {
        let Some(first) = attr.path().segments.first().map(|segment| &segment.ident) else {
            return false;
        };
        if PASSED_ON.iter().any(|name| first == name) {
            return first != "rustfmt";
        }
        let help = match closest(&first.to_string(), known) {
            Some(guess) => format!("did you mean `#[{}]`?", known[guess]),
            None if first == "final" || first == "end" => "did you mean `#[terminal]`?".to_owned(),
            None if first == "cfg" => "put `#[cfg]` on the whole `machine!`".to_owned(),
            None => format!("here there can be {}", crate::report::list(known)),
        };
        report.lost_attribute = true;
        report.hole(
            attr.path(),
            format!("`#[{first}]` has no meaning here\nhelp: {help}"),
        );
        false
    });
}

/// Removes `#[machine(..)]`, and gives its options and the version.
pub(super) fn options(attrs: &mut Vec<Attribute>, report: &mut Report) -> (Options, u32) {
    let mut options = Options {
        serde: true,
        handles: false,
        state_derives: None,
    };
    let mut version = 1;
    for attr in take(attrs, "machine") {
        report.keep(attr.parse_nested_meta(|meta| {
            if meta.path.is_ident("serde") {
                options.serde = meta.value()?.parse::<LitBool>()?.value;
            } else if meta.path.is_ident("version") {
                version = meta.value()?.parse::<LitInt>()?.base10_parse()?;
            } else if meta.path.is_ident("handles") {
                options.handles = true;
            } else if meta.path.is_ident("state_derive") {
                let listed;
                syn::parenthesized!(listed in meta.input);
                let paths = listed.parse_terminated(Path::parse_mod_style, Token![,])?;
                options.state_derives = Some(paths.into_iter().collect());
            } else {
                return Err(meta.error(
                    "there is no such option\nhelp: the options are `version = N`, `serde = false`, `handles` and `state_derive(..)`",
                ));
            }
            Ok(())
        }));
    }
    (options, version)
}

/// Everything in the `#[derive(..)]`s.
pub(crate) fn derives(attrs: &[Attribute]) -> impl Iterator<Item = Path> {
    let lists = attrs.iter().filter(|attr| attr.path().is_ident("derive"));
    lists.flat_map(|attr| {
        let paths = attr.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated);
        paths.unwrap_or_default()
    })
}

pub(crate) fn ends_in(path: &Path, name: &str) -> bool {
    path.segments.last().is_some_and(|last| last.ident == name)
}
