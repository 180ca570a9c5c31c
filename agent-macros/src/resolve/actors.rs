//! Resolves the actors' trait: each `async fn` in it is an actor, unless it is marked as a tool.

use agent_chart::{Actor, Allow, Tool};
use proc_macro2::Ident;
use quote::format_ident;
use syn::{
    FnArg, ItemTrait, Pat, ReturnType, Signature, TraitItem, TraitItemFn, Type, parse_quote,
};

use super::marks::{Marks, Method};
use super::model::{ActorCode, ToolCode};
use super::{attributes, text, tools};
use crate::report::Report;

#[derive(Default)]
pub(super) struct Methods {
    pub(super) actors: Vec<Actor>,
    pub(super) actor_codes: Vec<ActorCode>,
    pub(super) tools: Vec<Tool>,
    pub(super) tool_codes: Vec<ToolCode>,
    /// The names in each one's `#[only_after(..)]`.
    pub(super) actor_approvals: Vec<Vec<Ident>>,
    pub(super) tool_approvals: Vec<Vec<Ident>>,
}

pub(super) fn actors(
    item: &mut ItemTrait,
    allows: &mut Vec<Allow>,
    report: &mut Report,
) -> Methods {
    super::reject_generics(&item.generics, report);
    let all_allow = attributes::allowed(&mut item.attrs, &item.ident, allows, report);
    let (mut methods, mut names) = (Methods::default(), Vec::new());
    item.items.retain_mut(|member| {
        let TraitItem::Fn(method) = member else {
            return true;
        };
        let marker = tools::marker(method, report);
        if method.sig.asyncness.is_none() && marker.is_none() {
            return true;
        }
        let name = method.sig.ident.clone();
        if names.contains(&name) {
            let what = if marker.is_some() { "tool" } else { "actor" };
            let help = "help: rename or remove one of the two";
            report.on(
                &name,
                format!("the {what} `{name}` is declared twice\n{help}"),
            );
            return false;
        }
        let mut allow = attributes::allowed(&mut method.attrs, &name, allows, report);
        names.push(name);
        let sort = match &marker {
            Some(marker) if marker.path().is_ident("tools") => Method::Group,
            Some(_) => Method::Tool,
            None => Method::Actor,
        };
        let marks = Marks::take(&mut method.attrs, sort, report);
        allow.extend(&all_allow);
        if let Some(marker) = marker {
            let (mut tool, code) =
                tools::tool(&marker, method, (&methods.tool_codes, allow), report);
            tool.untrusted = marks.untrusted;
            tool.read_only |= marks.read_only;
            methods.tool_approvals.push(marks.only_after);
            methods.tools.push(tool);
            methods.tool_codes.push(code);
            return true;
        }
        let code = actor(method, report);
        let fields = code.parameters.iter();
        methods.actors.push(Actor {
            name: code.name.to_string(),
            doc: text::docs(&method.attrs),
            fields: fields
                .map(|(name, ty)| text::field(name, ty, &[]))
                .collect(),
            output: text::of_type(&code.output),
            only_after: Vec::new(),
            read_only: marks.read_only,
            idempotent: marks.idempotent,
            untrusted: marks.untrusted,
            allow,
        });
        methods.actor_approvals.push(marks.only_after);
        methods.actor_codes.push(code);
        true
    });
    methods
}

/// Reports a method that does not take `&self`, and says whether it does.
pub(super) fn require_shared_self(signature: &Signature, what: &str, report: &mut Report) -> bool {
    let shares_self = signature.receiver().is_some_and(|it| match &it.kind {
        syn::ReceiverKind::Reference(_, _, mutability) => mutability.is_none(),
        syn::ReceiverKind::Typed(_, ty) => {
            matches!(&**ty, Type::Reference(shared) if shared.mutability.is_none())
        }
        _ => false,
    });
    if !shares_self {
        let message = format!(
            "{what} takes `&self`, since several can run at once\nhelp: keep what it changes behind a `Mutex`, or return it for an arm to store"
        );
        match signature.receiver() {
            Some(receiver) => report.on(receiver, message),
            None => report.on(&signature.ident, message),
        }
    }
    shares_self
}

fn actor(method: &mut TraitItemFn, report: &mut Report) -> ActorCode {
    let signature = &mut method.sig;
    super::reject_generics(&signature.generics, report);
    let name = signature.ident.clone();
    let shares_self = require_shared_self(signature, "an actor", report);
    for input in &mut signature.inputs {
        if let FnArg::Typed(input) = input
            && let Some(attr) = attributes::take(&mut input.attrs, "state").pop()
        {
            report.on(attr, format!(
                "`#[state]` is for a tool's parameter, and `{name}` is an actor\nhelp: put `#[tool]` on `{name}`, or remove this and pass the value in the call"
            ));
        }
    }
    let mut code = ActorCode {
        name,
        parameters: Vec::new(),
        invocation: None,
        output: match &signature.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, ty) => (**ty).clone(),
        },
        broken: !shares_self,
    };
    let typed = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(typed),
        FnArg::Receiver(_) => None,
    });
    for (position, input) in typed.enumerate() {
        let is_invocation =
            |ty: &Type| matches!(ty, Type::Path(ty) if attributes::ends_in(&ty.path, "Invocation"));
        match &*input.ty {
            Type::Reference(to) if is_invocation(&to.elem) && code.invocation.is_none() => {
                code.invocation = Some((position, (*to.elem).clone()));
                continue;
            }
            ty if is_invocation(ty) => {
                report.on(
                    ty,
                    "an actor borrows its invocation\nhelp: write `&Invocation`",
                );
                code.broken = true;
                continue;
            }
            ty @ (Type::Reference(syn::TypeReference { lifetime: None, .. })
            | Type::ImplTrait(_)) => {
                let message = "an actor's arguments are kept with the machine while it runs, so each has one owned type\nhelp: take a `String`, a `Vec` or the like, and pass a clone";
                report.on(ty, message);
                code.broken = true;
            }
            _ => {}
        }
        let name = match &*input.pat {
            Pat::Ident(binding) => binding.ident.clone(),
            _ => format_ident!("argument_{position}"),
        };
        code.parameters.push((name, (*input.ty).clone()));
    }
    if code.broken {
        code.parameters.clear();
    }
    code
}
