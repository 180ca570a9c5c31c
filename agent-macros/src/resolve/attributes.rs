//! The attributes that `machine!` reads, and takes off before it emits the user's items.

use agent_chart::{Allow, Lint};
use proc_macro2::Ident;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{
    Attribute, Expr, ExprLit, Lit, LitBool, LitInt, Meta, MetaList, MetaNameValue, Path, Token,
    parse_quote,
};

use super::model::Options;
use crate::report::{Loss, Report, closest, list};

/// Those that rustc knows, and that make sense on a generated variant or field.
const PASSED_ON: [&str; 6] = ["doc", "allow", "expect", "warn", "deny", "rustfmt"];
/// What other libraries call our attributes.
const SYNONYMS: [(&str, &str); 4] = [
    ("start", "initial"),
    ("default", "initial"),
    ("end", "terminal"),
    ("done", "terminal"),
];
const OPTIONS: [&str; 4] = ["version", "serde", "handles", "state_derive"];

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

/// Gives the checks that are lifted on the item called `on`, and adds them to `written`.
pub(super) fn allowed(
    attrs: &mut Vec<Attribute>,
    on: &Ident,
    written: &mut Vec<Allow>,
    report: &mut Report,
) -> Vec<Lint> {
    let lifted = lifted(attrs, report);
    note_allows(&lifted, || on.unraw().to_string(), written);
    lifted.into_iter().map(|(lint, _)| lint).collect()
}

pub(super) fn note_allows(
    lifted: &[(Lint, String)],
    on: impl Fn() -> String,
    written: &mut Vec<Allow>,
) {
    written.extend(lifted.iter().cloned().map(|(lint, reason)| Allow {
        lint,
        on: on(),
        reason,
    }));
}

/// The text in `name = "text"`.
pub(super) fn string(meta: &Meta) -> Option<String> {
    match &meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text.value()),
        _ => None,
    }
}

/// Removes our checks from `#[allow(..)]`, each with its reason, and leaves rustc's and clippy's.
pub(super) fn lifted(attrs: &mut Vec<Attribute>, report: &mut Report) -> Vec<(Lint, String)> {
    let names = Lint::ALL.map(|(_, name)| name);
    let mut lints = Vec::new();
    for attr in take(attrs, "allow") {
        let Ok(listed) = attr.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
        else {
            attrs.push(attr);
            continue;
        };
        let reason = listed.iter().find(|meta| meta.path().is_ident("reason"));
        let reason = reason.and_then(string).unwrap_or_default();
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
                    lints.push((Lint::ALL[guess].0, reason.clone()));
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

/// The `#[allow]`s among `attrs`, after those `around` them. An `#[expect]` becomes one, since the
/// code under it is spread over several functions.
pub(super) fn allows(around: &[Attribute], attrs: &mut [Attribute]) -> Vec<Attribute> {
    let mut allows = around.to_vec();
    for attr in attrs {
        if let Meta::List(list) = &mut attr.meta
            && (list.path.is_ident("allow") || list.path.is_ident("expect"))
        {
            list.path = parse_quote!(allow);
            allows.push(attr.clone());
        }
    }
    allows
}

/// Reports each attribute that is not `known`, a doc or a lint level, and puts the one that was
/// meant in its place, or removes it.
pub(super) fn admit(attrs: &mut Vec<Attribute>, known: &[&str], report: &mut Report) {
    attrs.retain_mut(|attr| {
        let Some(first) = attr.path().segments.first().map(|segment| &segment.ident) else {
            return false;
        };
        let typed = first.to_string();
        let is_word = attr.path().get_ident().is_some();
        if PASSED_ON.contains(&typed.as_str()) || (is_word && known.contains(&typed.as_str())) {
            return typed != "rustfmt";
        }
        let synonym = SYNONYMS.iter().find(|(word, meant)| *word == typed && known.contains(meant));
        let meant = synonym.map(|it| it.1).or_else(|| Some(known[closest(&typed, known)?]));
        let help = match meant {
            Some(meant) => format!("did you mean `#[{meant}]`?"),
            None if typed == "cfg" => "put `#[cfg]` on the whole `machine!`".to_owned(),
            None if typed == "derive" => "the state enums take the struct's derives, or those in `#[machine(state_derive(..))]`".to_owned(),
            None => format!("here there can be {}", list(known)),
        };
        report.on(attr.path(), format!("`#[{typed}]` has no meaning here\nhelp: {help}"));
        let Some(meant) = meant else {
            report.lost_attribute |= known.contains(&"initial");
            report.lose(Loss::States);
            return false;
        };
        let meant = Ident::new(meant, first.span()).into();
        match &mut attr.meta {
            Meta::Path(path)
            | Meta::List(MetaList { path, .. })
            | Meta::NameValue(MetaNameValue { path, .. }) => *path = meant,
        }
        true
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
        let listed = attr.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
        for meta in report.keep(listed).into_iter().flatten() {
            let typed = meta.path().to_token_stream().to_string();
            let meant = closest(&typed, &OPTIONS).map(|guess| OPTIONS[guess]);
            let value = meta
                .require_name_value()
                .map(|pair| pair.value.to_token_stream());
            let is_sound = match (meant, &meta) {
                (Some("version"), _) => value
                    .and_then(|it| syn::parse2::<LitInt>(it)?.base10_parse())
                    .map(|number| version = number)
                    .is_ok(),
                (Some("serde"), _) => value
                    .and_then(syn::parse2::<LitBool>)
                    .map(|flag| options.serde = flag.value)
                    .is_ok(),
                (Some("handles"), _) => {
                    options.handles = true;
                    matches!(meta, Meta::Path(_))
                }
                (Some(_), Meta::List(paths)) => paths
                    .parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated)
                    .map(|paths| options.state_derives = Some(paths.into_iter().collect()))
                    .is_ok(),
                _ => false,
            };
            match meant {
                Some(meant) if meant != typed => report.on(
                    meta.path(),
                    format!("there is no option `{typed}`\nhelp: did you mean `{meant}`?"),
                ),
                _ if is_sound => {}
                _ => report.on(
                    &meta,
                    "expected `version = N`, `serde = false`, `handles` or `state_derive(..)`",
                ),
            }
        }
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
