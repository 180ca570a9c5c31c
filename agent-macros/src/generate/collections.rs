//! Lists a machine's collections, each with the code that may do more than add to its end.
//!
//! A durable step trusts this, and saves only what any other code has added. So every use counts as
//! a rewrite, even a read, but for a call of one of a few methods of the standard library. Guards
//! and defaults do not count: they only borrow the machine, and `Plain` refuses items that could change so.

use agent_chart::{ROOT, StateId};
use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Type};

use super::Generator;
use super::bounds::any_word;
use crate::parse::is_punct;
use crate::resolve::model::Code;

/// The name of a collection type, and its methods that leave its items as they are and lend none of them.
///
/// All are the type's own. A trait's, such as `extend`, can be given any meaning.
fn kind(ty: &Type) -> Option<(&Ident, &'static [&'static str])> {
    let name = match ty {
        Type::Group(group) => return kind(&group.elem),
        Type::Path(ty) if ty.qself.is_none() => &ty.path.segments.last()?.ident,
        _ => return None,
    };
    let harmless: &[&str] = match name.to_string().as_str() {
        "String" => &["len", "is_empty", "push", "push_str"],
        "Vec" => &["len", "is_empty", "push", "extend_from_slice", "append"],
        "VecDeque" => &["len", "is_empty", "push_back", "append"],
        "HashMap" | "BTreeMap" => &["len", "is_empty", "contains_key"],
        "HashSet" | "BTreeSet" => &["len", "is_empty", "contains"],
        _ => return None,
    };
    Some((name, harmless))
}

/// Whether serde writes the item under its own name, and by its type's own impl.
fn is_written_plainly(attrs: &[Attribute]) -> bool {
    const HARMLESS: [&str; 3] = ["serde", "default", "deny_unknown_fields"];
    let is_serdes = |word: &Ident| word.to_string().starts_with("serde");
    let is_unknown = |word: &Ident| HARMLESS.iter().all(|it| word != it);
    let options = attrs.iter().filter(|it| !it.path().is_ident("derive"));
    !options
        .map(|it| it.meta.to_token_stream())
        .any(|it| any_word(it.clone(), &is_serdes) && any_word(it, &is_unknown))
}

struct Collection {
    /// The state whose data it is, or the root for a field of the context.
    owner: StateId,
    name: String,
    harmless: &'static [&'static str],
    /// A constant that says whether the type is what its name suggests.
    is_plain: TokenStream,
    /// For a field of the context, all the fields of that.
    siblings: Vec<Ident>,
}

impl Collection {
    fn new(owner: StateId, name: &Ident, ty: &Type, attrs: &[Attribute]) -> Option<Self> {
        let may_be_absent = attrs
            .iter()
            .any(|it| any_word(it.meta.to_token_stream(), &|word| word == "cfg"));
        let (kind, harmless) = kind(ty).filter(|_| is_written_plainly(attrs) && !may_be_absent)?;
        let name = name.unraw().to_string();
        Some(Collection {
            owner,
            name,
            harmless,
            is_plain: quote!(__m::Plain::<#ty>::#kind),
            siblings: Vec::new(),
        })
    }

    fn is_at_risk_in<'a>(&self, codes: impl IntoIterator<Item = &'a Code>) -> bool {
        let variable = if self.owner == ROOT {
            "ctx"
        } else {
            &self.name
        };
        let mut users = codes.into_iter().filter(|it| it.names.contains(variable));
        users.any(|it| self.is_at_risk_among(it.tokens.clone()))
    }

    fn is_at_risk_among(&self, tokens: TokenStream) -> bool {
        let trees = Vec::from_iter(tokens);
        trees.iter().enumerate().any(|(at, tree)| match tree {
            TokenTree::Group(group) => self.is_at_risk_among(group.stream()),
            TokenTree::Ident(word) if word.unraw() == self.name => {
                let is_harmless = |(name, is_call): (Ident, bool)| {
                    is_call && self.harmless.iter().any(|it| name == it)
                };
                !member(&trees[at + 1..]).is_some_and(is_harmless)
            }
            // What is given all of the context can reach any field, and so can its `DerefMut`.
            TokenTree::Ident(word) if self.owner == ROOT && word.unraw() == "ctx" => {
                member(&trees[at + 1..])
                    .is_none_or(|(name, is_call)| is_call || !self.siblings.contains(&name))
            }
            _ => false,
        })
    }
}

/// The name after the dot that `trees` start with, and whether it may be a method.
fn member(trees: &[TokenTree]) -> Option<(Ident, bool)> {
    let [dot, TokenTree::Ident(name), rest @ ..] = trees else {
        return None;
    };
    let is_call = rest.first().is_some_and(|next| match next {
        TokenTree::Group(group) => {
            !matches!(group.delimiter(), Delimiter::Brace | Delimiter::Bracket)
        }
        other => is_punct(other, ':'),
    });
    is_punct(dot, '.').then(|| (name.unraw(), is_call))
}

impl Generator<'_> {
    fn context_collections(&self) -> Vec<Collection> {
        let (context, is_flatten) = (&self.model.context, |word: &Ident| word == "flatten");
        let mut options = context.fields.iter().flat_map(|it| &it.attrs);
        // A conversion, or a flattened field, gives the context a form that is not known here.
        if !is_written_plainly(&context.attrs)
            || options.any(|it| any_word(it.meta.to_token_stream(), &is_flatten))
        {
            return Vec::new();
        }
        let fields = context.fields.iter();
        let found =
            fields.filter_map(|it| Collection::new(ROOT, it.ident.as_ref()?, &it.ty, &it.attrs));
        let siblings = Vec::from_iter(
            context
                .fields
                .iter()
                .flat_map(|it| &it.ident)
                .map(Ident::unraw),
        );
        found
            .map(|it| Collection {
                siblings: siblings.clone(),
                ..it
            })
            .collect()
    }

    fn data_collection(&self, state: StateId, index: usize) -> Option<Collection> {
        let field = self.layout.field(state, index);
        Collection::new(state, &field.name, &field.ty, &field.attrs).filter(|_| !field.is_skipped)
    }

    pub(super) fn context_has_collections(&self) -> bool {
        !self.context_collections().is_empty()
    }

    pub(super) fn is_collection(&self, state: StateId, index: usize) -> bool {
        self.data_collection(state, index).is_some()
    }

    pub(super) fn collection_table(&self) -> TokenStream {
        let (model, states) = (self.model, 1..self.model.states.len());
        let data = states.clone().flat_map(|state| {
            let fields = 0..model.states[state].fields.len();
            fields.filter_map(move |index| self.data_collection(state, index))
        });
        let all = self.context_collections().into_iter().chain(data);
        let rows = all.map(|it| {
            let arms = model.arms.iter().enumerate();
            let arms = arms.filter(|(_, arm)| it.is_at_risk_in(arm.actions()));
            let arms = arms.map(|(arm, _)| arm);
            let entries = (states.clone())
                .filter(|&state| state == it.owner || it.is_at_risk_in(model.entry_code(state)));
            let exits = (states.clone())
                .filter(|&state| state == it.owner || it.is_at_risk_in(&model.states[state].exit));
            let (owner, name, is_plain) = (it.owner, &it.name, &it.is_plain);
            quote!(__m::Collection { owner: #owner, name: #name, is_plain: #is_plain, arms: &[#(#arms),*], entries: &[#(#entries),*], exits: &[#(#exits),*] })
        });
        let rows = Vec::from_iter(rows);
        match rows.is_empty() {
            true => TokenStream::new(),
            false => {
                quote!(const COLLECTIONS: &'static [__m::Collection] = { #[allow(unused_imports)] use __m::NotPlain as _; &[#(#rows),*] };)
            }
        }
    }
}
