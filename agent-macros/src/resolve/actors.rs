//! Resolves the actors' trait: each `async fn` in it is an actor.

use agent_chart::Actor;
use quote::format_ident;
use syn::{FnArg, ItemTrait, Pat, ReturnType, TraitItem, TraitItemFn, Type, parse_quote};

use super::model::ActorCode;
use super::{attributes, text};
use crate::report::Report;

pub(super) fn actors(item: &mut ItemTrait, report: &mut Report) -> (Vec<Actor>, Vec<ActorCode>) {
    super::reject_generics(&item.generics, report);
    let all_allow = attributes::allowed(&mut item.attrs, report);
    let (mut actors, mut codes) = (Vec::<Actor>::new(), Vec::new());
    item.items.retain_mut(|member| {
        let TraitItem::Fn(method) = member else {
            return true;
        };
        if method.sig.asyncness.is_none() {
            return true;
        }
        let name = &method.sig.ident;
        if actors.iter().any(|other| name == &other.name) {
            let help = "help: rename or remove one of the two";
            report.on(
                name,
                format!("the actor `{name}` is declared twice\n{help}"),
            );
            return false;
        }
        let code = actor(method, report);
        let mut allow = attributes::allowed(&mut method.attrs, report);
        allow.extend(&all_allow);
        let fields = code.parameters.iter();
        actors.push(Actor {
            name: code.name.to_string(),
            doc: text::docs(&method.attrs),
            fields: fields
                .map(|(name, ty)| text::field(name, ty, &[]))
                .collect(),
            output: text::of_type(&code.output),
            allow,
        });
        codes.push(code);
        true
    });
    (actors, codes)
}

fn actor(method: &mut TraitItemFn, report: &mut Report) -> ActorCode {
    let signature = &mut method.sig;
    super::reject_generics(&signature.generics, report);
    let name = signature.ident.clone();
    let shares_self = signature.receiver().is_some_and(
        |receiver| matches!(&*receiver.ty, Type::Reference(shared) if shared.mutability.is_none()),
    );
    if !shares_self {
        let message = "an actor takes `&self`, since several can run at once\nhelp: keep what it changes behind a `Mutex`, or return it for an arm to store";
        match signature.receiver() {
            Some(receiver) => report.on(receiver, message),
            None => report.on(&name, message),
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
