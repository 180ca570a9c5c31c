//! One error, with its fix, for a field that serde or schemars cannot handle.
//!
//! Their derives would report such a field five times. So the derived impls are made conditional
//! on the user's own field types, generated code reaches them through `IfAble`, which compiles
//! either way, and each of those types is asserted once, where it is written.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Field, Type};

use super::Generator;

/// Types made of these alone need no bound, which spares most machines the cost.
const STANDARD: [&str; 18] = [
    "String", "u32", "bool", "u64", "usize", "Vec", "Option", "u8", "u16", "i8", "i16", "i32",
    "i64", "f32", "f64", "char", "isize", "Box",
];

/// What a field's type must be able to do.
#[derive(Clone, Copy)]
pub(super) enum Need {
    /// The context and all payloads, unless the machine opted out.
    Save,
    /// The payloads that a model sends.
    Describe,
    Both,
}

impl Need {
    /// The trait, and the function that asserts it.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Need::Save => ("Saveable", "codec"),
            Need::Describe => ("ToolParameter", "parameter"),
            Need::Both => ("EventField", "event_field"),
        }
    }
}

impl Generator<'_> {
    /// The types among `fields` that might lack an impl, and that a derive would use directly.
    pub(super) fn doubtful<'f>(
        &self,
        fields: impl IntoIterator<Item = &'f Field>,
    ) -> Vec<&'f Type> {
        let own = [&self.model.context.ident, &self.model.event_enum.ident];
        // A bound on a type that holds its own owner would never finish being checked.
        let is_circular = |word: &Ident| word == "Self" || own.contains(&word);
        let is_custom = |word: &Ident| !STANDARD.contains(&word.to_string().as_str());
        let is_doubtful = |field: &&Field| {
            let ty = field.ty.to_token_stream();
            any_word(ty.clone(), &is_custom)
                && !any_word(ty, &is_circular)
                && is_direct(&field.attrs)
        };
        let fields = fields.into_iter().filter(is_doubtful);
        fields.map(|field| &field.ty).collect()
    }

    /// The context's doubtful types, if both of its derives are ours.
    pub(super) fn doubtful_context(&self) -> Vec<&Type> {
        let context = &self.model.context;
        match self.context_derives().len() == 2 && is_direct(&context.attrs) {
            true => self.doubtful(&context.fields),
            false => Vec::new(),
        }
    }

    /// The attribute that makes the derives of `owner` conditional on `types`, and the aliases
    /// that it uses, since serde takes a bound only as a string.
    pub(super) fn bound(
        &self,
        owner: &Ident,
        need: Need,
        types: &[&Type],
    ) -> (TokenStream, TokenStream) {
        if types.is_empty() {
            return Default::default();
        }
        let (core, name) = (&self.core, format_ident!("{}", need.names().0));
        let rule = format_ident!("__{}Rule", owner, span = Span::call_site());
        let aliases = (0..types.len())
            .map(|index| format_ident!("__{}Field{index}", owner, span = Span::call_site()));
        let aliases: Vec<Ident> = aliases.collect();
        // Without `for`, rustc would check the bound at once.
        let each = |alias| format!("for<'any> {alias}: {rule},");
        let bound: String = aliases.iter().map(each).collect();
        let schema = (!matches!(need, Need::Save)).then(|| quote!(#[schemars(bound = #bound)]));
        (
            quote!(#[serde(bound = #bound)] #schema),
            quote! {
                use #core::machine::support::#name as #rule;
                #(#[allow(dead_code, non_camel_case_types)] type #aliases = #types;)*
            },
        )
    }

    pub(super) fn assertions(need: Need, types: &[&Type]) -> TokenStream {
        let each = types.iter().map(|ty| {
            let function = format_ident!("{}", need.names().1, span = ty.span());
            let asserted = quote_spanned!(ty.span()=> #function::<#ty>);
            quote!(const _: () = { let _ = __m::#asserted; };)
        });
        each.collect()
    }
}

/// Whether no attribute has a derive skip the value, or convert it first.
pub(super) fn is_direct(attrs: &[Attribute]) -> bool {
    const DETOURS: [&str; 11] = [
        "skip",
        "skip_serializing",
        "skip_deserializing",
        "with",
        "serialize_with",
        "deserialize_with",
        "schema_with",
        "from",
        "try_from",
        "into",
        "bound",
    ];
    let is_detour = |word: &Ident| {
        word == "cfg" || word == "serde_as" || DETOURS.iter().any(|detour| word == detour)
    };
    let mut others = attrs.iter().filter(|attr| !attr.path().is_ident("doc"));
    !others.any(|attr| any_word(attr.meta.to_token_stream(), &is_detour))
}

pub(super) fn any_word(tokens: TokenStream, test: &impl Fn(&Ident) -> bool) -> bool {
    tokens.into_iter().any(|tree| match tree {
        TokenTree::Ident(word) => test(&word),
        TokenTree::Group(group) => any_word(group.stream(), test),
        _ => false,
    })
}
