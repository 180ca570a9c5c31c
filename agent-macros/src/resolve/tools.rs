//! Resolves the `#[tool]` and `#[tools]` methods of the actors' trait.

use agent_chart::{Approval, Lint, Tool};
use proc_macro2::TokenStream;
use syn::{Attribute, FnArg, Meta, ReturnType, TraitItemFn, Type, parse_quote};

use super::model::ToolCode;
use super::{actors, attributes, text};
use crate::report::Report;
use crate::tool::{Options, Parameter};

/// What each event's tool is named after.
const EVENT_PREFIX: &str = "send_event_";
/// The options that only make sense where the arguments are known.
const NOT_FOR_GROUPS: [&str; 4] = ["name", "rename_all", "label", "needs_approval_if"];

/// Takes `#[tool]` or `#[tools]` off `method`, if it has one.
pub(super) fn marker(method: &mut TraitItemFn, report: &mut Report) -> Option<Attribute> {
    let is_marker = |attr: &mut Attribute| {
        attributes::ends_in(attr.path(), "tool") || attr.path().is_ident("tools")
    };
    let mut markers = Vec::from_iter(method.attrs.extract_if(.., is_marker)).into_iter();
    let first = markers.next();
    if let Some(second) = markers.next() {
        report.on(second, "put all of a tool's options in one `#[tool(..)]`");
    }
    first
}

pub(super) fn tool(
    marker: &Attribute,
    method: &mut TraitItemFn,
    (earlier, allow): (&[ToolCode], Vec<Lint>),
    report: &mut Report,
) -> (Tool, ToolCode) {
    let is_group = marker.path().is_ident("tools");
    let mut errors = Vec::new();
    let tokens = match &marker.meta {
        Meta::Path(_) => TokenStream::new(),
        Meta::List(list) => list.tokens.clone(),
        Meta::NameValue(pair) => {
            let message = "a tool's options go in parentheses, as in `#[tool(read_only)]`";
            errors.push(syn::Error::new_spanned(pair, message));
            TokenStream::new()
        }
    };
    let options = Options::parse(tokens, &mut errors);
    if let Some(option) = options.given("crate") {
        let message = "`machine!` knows where `agent-core` is\nhelp: remove this";
        errors.push(syn::Error::new_spanned(option, message));
    }
    let before = report.count();
    let signature = &mut method.sig;
    let mut parameters = Vec::new();
    for input in signature
        .inputs
        .iter_mut()
        .filter(|it| matches!(it, FnArg::Typed(_)))
    {
        match Parameter::take(input) {
            Ok(Parameter::State(_, ty @ Type::Reference(_))) => report.on(
                ty,
                "a `#[state]` value is kept with the call, so the tool gets a copy\nhelp: take it by value",
            ),
            Ok(parameter) => parameters.push(parameter),
            Err(error) => errors.push(error),
        }
    }
    actors::require_shared_self(signature, "a tool", report);
    let name = signature.ident.clone();
    let shown = options.tool_name(&name);
    if is_group {
        check_group(method, &options, report);
    } else {
        options.check(&method.attrs, &method.sig, &mut errors);
        if shown.value().starts_with(EVENT_PREFIX) {
            let message = format!(
                "names that start with `{EVENT_PREFIX}` are for events\nhelp: rename this tool"
            );
            report.on(&shown, message);
        } else if let Some(twin) = earlier
            .iter()
            .find(|it| it.options.tool_name(&it.name).value() == shown.value())
        {
            report.on(&shown, format!(
                "the model would know both `{}` and `{name}` as \"{}\"\nhelp: give one another `name`",
                twin.name,
                shown.value()
            ));
        }
    }
    errors.into_iter().for_each(|error| report.add(error));
    let output = match &method.sig.output {
        _ if is_group => parse_quote!(::core::result::Result<__m::Value, __m::Failure>),
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, ty) => (**ty).clone(),
    };

    let mut tool = Tool::default();
    (tool.name, tool.doc) = (name.to_string(), text::docs(&method.attrs));
    for parameter in &parameters {
        match parameter {
            Parameter::Argument(attrs, name, ty) => tool.fields.push(text::field(name, ty, attrs)),
            Parameter::State(name, ty) => tool.state.push(text::field(name, ty, &[])),
            Parameter::Invocation { .. } => {}
        }
    }
    tool.output = match is_group {
        true => "Result<Value, Failure>".to_owned(),
        false => text::of_type(&output),
    };
    (tool.group, tool.allow) = (is_group, allow);
    tool.read_only = options.given("read_only").is_some();
    tool.idempotent = options.given("idempotent").is_some();
    tool.approval = match (&options.approval_if, options.given("needs_approval")) {
        (Some(condition), _) => Approval::If(text::expression(condition)),
        (None, Some(_)) => Approval::Always,
        (None, None) => Approval::Never,
    };
    let code = ToolCode {
        name,
        attrs: method.attrs.clone(),
        options,
        parameters,
        output,
        broken: report.count() > before,
    };
    (tool, code)
}

fn check_group(method: &TraitItemFn, options: &Options, report: &mut Report) {
    let signature = &method.sig;
    let name = &signature.ident;
    if signature.asyncness.is_some()
        || signature.inputs.len() > 1
        || matches!(signature.output, ReturnType::Default)
        || !signature.generics.params.is_empty()
    {
        report.on(name, format!(
            "`#[tools]` names tools that are known only at run time\nhelp: write `fn {name}(&self) -> ToolSet`, or for one tool, `#[tool]`"
        ));
    }
    for option in NOT_FOR_GROUPS.iter().filter_map(|it| options.given(it)) {
        let message = format!(
            "`{option}` is about one tool\nhelp: set it on that `Tool` where the set is made"
        );
        report.on(option, message);
    }
}
