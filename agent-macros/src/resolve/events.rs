//! Resolves the event enum: names in JSON, `#[host]`, and payloads.

use agent_chart::{Allow, Event};
use proc_macro2::Ident;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{Attribute, Fields, ItemEnum, Meta, Token, Variant, parse_quote};

use super::attributes::string;
use super::model::EventCode;
use super::{attributes, text};
use crate::report::Report;

/// A tool's name is `send_event_` and the type, in 64 characters.
const MAX_TYPE_LENGTH: usize = 53;

/// What `#[serde(..)]` on the enum says about every event.
#[derive(Default)]
struct Shared {
    rename_all: Option<String>,
    field_case: Option<String>,
    deny_unknown_fields: bool,
}

pub(super) fn events(
    item: &mut ItemEnum,
    allows: &mut Vec<Allow>,
    report: &mut Report,
) -> (Vec<Event>, Vec<EventCode>) {
    super::reject_generics(&item.generics, report);
    let all_host = attributes::flag(&mut item.attrs, "host", report).is_some();
    let all_allow = attributes::allowed(&mut item.attrs, &item.ident, allows, report);
    let all_untrusted = attributes::flag(&mut item.attrs, "untrusted", report).is_some();
    let shared = shared(&mut item.attrs, report);
    let (mut events, mut codes) = (Vec::<Event>::new(), Vec::new());
    for mut variant in std::mem::take(&mut item.variants) {
        let (mut event, code) = event(&mut variant, &shared, allows, report);
        event.host |= all_host;
        event.untrusted |= all_untrusted;
        event.allow.extend(&all_allow);
        let (name, type_name) = (&variant.ident, &event.type_name);
        if events.iter().any(|other| other.name == event.name) {
            let help = "help: rename or remove one of the two";
            report.on(
                name,
                format!("the event `{name}` is declared twice\n{help}"),
            );
            continue;
        }
        let is_tool_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let fits = (1..=MAX_TYPE_LENGTH).contains(&type_name.len());
        if let Some(other) = events.iter().find(|other| other.type_name == *type_name) {
            report.on(name, format!(
                "`{name}` and `{}` are both \"{type_name}\" in JSON\nhelp: give one another `#[serde(rename = \"..\")]`",
                other.name,
            ));
        } else if !(event.host || fits && type_name.chars().all(is_tool_name)) {
            report.on(name, format!(
                "\"{type_name}\" cannot be part of a tool's name\nhelp: rename it with `#[serde(rename = \"..\")]`, to at most {MAX_TYPE_LENGTH} ASCII letters, digits, `_` and `-`",
            ));
        }
        item.variants.push(variant);
        events.push(event);
        codes.push(code);
    }
    (events, codes)
}

fn event(
    variant: &mut Variant,
    shared: &Shared,
    allows: &mut Vec<Allow>,
    report: &mut Report,
) -> (Event, EventCode) {
    let name = variant.ident.clone();
    let written = name.unraw().to_string();
    let mut type_name = shared
        .rename_all
        .as_deref()
        .and_then(|rule| recase(&written, rule));
    let (mut aliases, mut field_case) = (Vec::new(), shared.field_case.clone());
    for meta in serde_options(&variant.attrs, report) {
        match (key(&meta).as_str(), string(&meta)) {
            ("rename", Some(renamed)) => type_name = Some(renamed),
            ("alias", Some(alias)) => aliases.push(alias),
            ("rename_all", Some(rule)) => field_case = Some(rule),
            _ => report.on(
                meta,
                "on an event, serde's options are `rename`, `alias` and `rename_all`, each `= \"..\"`",
            ),
        }
    }
    for attr in attributes::take(&mut variant.attrs, "cfg") {
        report.on(
            attr,
            "an event cannot be conditional\nhelp: put `#[cfg]` on the whole `machine!`",
        );
    }
    let mut serde: Vec<_> = field_case
        .iter()
        .map(|rule| quote!(rename_all = #rule))
        .collect();
    serde.extend(
        shared
            .deny_unknown_fields
            .then(|| quote!(deny_unknown_fields)),
    );
    let broken = !payload_fits(variant, report);
    let fields: Vec<syn::Field> = variant.fields.iter().filter(|_| !broken).cloned().collect();
    let is_seen = |field: &syn::Field| match &field.ty {
        syn::Type::Group(inner) => is_named_seen(&inner.elem),
        ty => is_named_seen(ty),
    };
    let seen = fields.iter().position(is_seen);
    let described =
        |field: &syn::Field| Some(text::field(field.ident.as_ref()?, &field.ty, &field.attrs));
    let event = Event {
        name: written.clone(),
        type_name: type_name.unwrap_or(written),
        doc: text::docs(&variant.attrs),
        host: attributes::flag(&mut variant.attrs, "host", report).is_some(),
        untrusted: attributes::flag(&mut variant.attrs, "untrusted", report).is_some(),
        seen: seen.is_some(),
        fields: fields.iter().filter_map(described).collect(),
        allow: attributes::allowed(&mut variant.attrs, &name, allows, report),
    };
    let code = EventCode {
        name,
        aliases,
        fields,
        seen,
        serde,
        broken,
    };
    (event, code)
}

fn is_named_seen(ty: &syn::Type) -> bool {
    matches!(ty, syn::Type::Path(ty) if attributes::ends_in(&ty.path, "Seen"))
}

/// Whether the payload can stand beside `"type"` in one JSON object.
fn payload_fits(variant: &mut Variant, report: &mut Report) -> bool {
    let name = &variant.ident;
    if let Fields::Unnamed(fields) = &variant.fields {
        let ty = fields.unnamed.first().map(|field| text::of_type(&field.ty));
        let fix = ty.map_or_else(
            || name.to_string(),
            |ty| format!("{name} {{ value: {ty} }}"),
        );
        report.on(fields, format!(
            "an event's payload has named fields, which become its JSON and its tool's parameters\nhelp: write `{fix}`",
        ));
        return false;
    }
    let mut fits = true;
    for field in &mut variant.fields {
        let options = serde_options(&field.attrs, report);
        let renamed = options
            .iter()
            .find(|meta| key(meta) == "rename")
            .and_then(string);
        let written = field.ident.as_ref().map(|name| name.unraw().to_string());
        if renamed.or(written).as_deref() == Some("type") {
            let message = "\"type\" is where JSON names the event\nhelp: call this field something else, such as `kind`";
            report.on(&field.ident, message);
            fits = false;
        } else if let syn::Type::Reference(borrowed) = &mut field.ty {
            report.on(
                &borrowed,
                "an event owns its payload\nhelp: use an owned type, such as `String`",
            );
            borrowed.lifetime = Some(parse_quote!('static));
            fits = false;
        }
    }
    fits
}

/// Reads the enum's `#[serde(..)]`, and leaves it with only what a derive should see.
fn shared(attrs: &mut Vec<Attribute>, report: &mut Report) -> Shared {
    let mut shared = Shared::default();
    let mut kept = Vec::new();
    for meta in serde_options(&attributes::take(attrs, "serde"), report) {
        match (key(&meta).as_str(), string(&meta)) {
            ("rename_all", Some(rule)) if recase("A", &rule).is_some() => {
                shared.rename_all = Some(rule);
            }
            ("rename_all_fields", Some(rule)) => shared.field_case = Some(rule),
            ("deny_unknown_fields", None) => shared.deny_unknown_fields = true,
            ("tag", Some(tag)) if tag == "type" => continue,
            _ => {
                report.on(meta, "events are always `{\"type\": .., ...fields}` in JSON\nhelp: on the enum, serde's options are `rename_all` and `rename_all_fields` with one of serde's cases, and `deny_unknown_fields`");
                continue;
            }
        }
        kept.push(meta);
    }
    attrs.push(parse_quote!(#[serde(tag = "type" #(, #kept)*)]));
    shared
}

fn serde_options(attrs: &[Attribute], report: &mut Report) -> Vec<Meta> {
    let lists = attrs.iter().filter(|attr| attr.path().is_ident("serde"));
    let parse =
        |attr: &Attribute| attr.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
    lists
        .filter_map(|attr| report.keep(parse(attr)))
        .flatten()
        .collect()
}

fn key(meta: &Meta) -> String {
    let word = meta.path().get_ident().map(Ident::to_string);
    word.unwrap_or_else(|| meta.path().to_token_stream().to_string())
}

/// A variant's name under `rename_all`. serde starts a word at every capital, which case
/// libraries do not, and the two must agree.
fn recase(name: &str, rule: &str) -> Option<String> {
    let joined = |separator: char| {
        let mut words = String::new();
        for (at, letter) in name.char_indices() {
            words.extend((at > 0 && letter.is_uppercase()).then_some(separator));
            words.push(letter);
        }
        words
    };
    Some(match rule {
        "PascalCase" => name.to_owned(),
        "lowercase" => name.to_ascii_lowercase(),
        "UPPERCASE" => name.to_ascii_uppercase(),
        "camelCase" => {
            let mut letters = name.chars();
            let first = letters.next()?.to_ascii_lowercase();
            format!("{first}{}", letters.as_str())
        }
        "snake_case" => joined('_').to_ascii_lowercase(),
        "SCREAMING_SNAKE_CASE" => joined('_').to_ascii_uppercase(),
        "kebab-case" => joined('-').replace('_', "-").to_ascii_lowercase(),
        "SCREAMING-KEBAB-CASE" => joined('-').replace('_', "-").to_ascii_uppercase(),
        _ => return None,
    })
}
