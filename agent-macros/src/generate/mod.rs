//! Emits a machine: the user's types, the state enums, and the hooks that the stepper calls.
//!
//! Everything that users do not name goes in one `const _` block, where `__m` is the runtime's
//! support module. In the hooks, `__p` is the machine's parts and `__on` the input.

mod act;
mod actors;
mod agents;
mod bounds;
mod collections;
mod entering;
mod events;
mod handles;
mod layout;
mod persist;
mod select;
mod states;
mod tools;

use std::cell::RefCell;
use std::collections::BTreeSet;

use agent_chart::table::{Table, uses};
use agent_chart::{ArmId, Kind, StateId, Trigger, WaitKind};
use heck::ToSnakeCase;
use proc_macro2::{Ident, Literal, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};

use crate::report::Report;
use crate::resolve::attributes::{derives, ends_in};
use crate::resolve::model::Model;
use bounds::Need;
use layout::Layout;

struct Generator<'a> {
    model: &'a Model,
    layout: Layout<'a>,
    /// The path of `agent-core`.
    core: TokenTree,
    /// A name for its re-exports, since serde's derives take a path only as a string.
    private: Ident,
    report: RefCell<&'a mut Report>,
    /// The compound states that some code enters without saying where in them to start, each with
    /// the first arm that does.
    fresh: RefCell<Vec<(StateId, Option<ArmId>)>>,
    /// The fields already reported as having no default.
    unfilled: RefCell<BTreeSet<(StateId, usize)>>,
}

pub(crate) fn generate(model: &Model, core: TokenTree, report: &mut Report) -> TokenStream {
    let layout = Layout::new(model, report);
    let fatal = report.fatal;
    let generator = Generator {
        model,
        layout,
        core,
        private: format_ident!("__{}_private", model.chart.name.to_snake_case()),
        report: RefCell::new(report),
        fresh: RefCell::default(),
        unfilled: RefCell::default(),
    };
    if fatal {
        generator.user_types()
    } else {
        generator.machine()
    }
}

fn number(value: usize) -> Literal {
    Literal::usize_unsuffixed(value)
}

impl Generator<'_> {
    /// What is left when no machine can be made: enough for the user's other code to compile.
    fn user_types(&self) -> TokenStream {
        let (context, actors) = (self.context_struct(None), self.actor_trait());
        let events = self.event_enum(false);
        let (name, visibility) = (&self.model.context.ident, &self.model.context.vis);
        let (parameters, arguments, clause) = self.model.context.generics.split_for_impl();
        // After our error, rustc says nothing of an unknown type, nor of any use of its values.
        quote! {
            #context #events #actors
            impl #parameters #name #arguments #clause {
                #visibility fn start(self) -> Unknown { ::core::unreachable!() }
            }
        }
    }

    fn machine(&self) -> TokenStream {
        let Generator {
            core,
            private,
            model,
            ..
        } = self;
        let json = serde_json::to_string(&model.chart).unwrap_or_default();
        let json = Literal::string(&json);
        let (name, visibility) = (&model.context.ident, &model.context.vis);
        // An editor completes only if the output up to the cursor stays the same when a name is
        // typed there. The chart holds the guards' text, so it comes after all the user's code.
        let context = self.context_struct(Some(&json));
        let public = [
            self.event_enum(model.options.serde),
            self.actor_trait(),
            self.state_enums(),
            self.tag_enum(),
            self.model_enum(),
            self.handle_types(),
        ];
        let definition = self.definition();
        let hidden = [
            self.state_impls(),
            self.actor_impls(),
            self.tool_structs(),
            self.persist_impls(),
            self.memory_type(),
            self.handle_impls(),
            // After all that ask for these.
            self.fresh_functions(),
            self.event_impls(&json),
            Self::assertions(Need::Save, &self.doubtful_context()),
        ];
        quote! {
            #[allow(unused_imports)]
            use #core::__private as #private;

            #(#public)*

            #[allow(
                dead_code, non_camel_case_types, non_shorthand_field_patterns, private_interfaces,
                irrefutable_let_patterns, unreachable_code, unreachable_patterns,
                unused_assignments, unused_imports, unused_mut, unused_variables, clippy::diverging_sub_expression
            )]
            const _: () = {
                use #core::machine::support::{self as __m, Unable as _};

                impl #name {
                    /// Starts the machine with this context, in its initial state.
                    #[must_use]
                    #visibility fn start(self) -> __m::Machine<Self> {
                        __m::start(self)
                    }
                }

                #definition
                #(#hidden)*
            };

            #context
        }
    }

    /// The struct, with serde's derives unless it has them, and the machine's docs.
    fn context_struct(&self, chart: Option<&Literal>) -> TokenStream {
        let mut item = self.model.context.clone();
        let attrs = std::mem::take(&mut item.attrs);
        let Some(chart) = chart else {
            let attrs = attrs.iter().filter(|attr| !attr.path().is_ident("serde"));
            return quote!(#(#attrs)* #item);
        };
        let core = &self.core;
        let (derive, helper) = self.serde_derive(&self.context_derives());
        let (bound, aliases) = self.bound(&item.ident, Need::Save, &self.doubtful_context());
        quote! {
            #aliases
            #derive
            #(#attrs)*
            #helper
            #bound
            #[cfg_attr(doc, doc = "", doc = #core::__private::draw!(#chart))]
            #item
        }
    }

    /// The traits of serde that the context needs and does not derive itself.
    fn context_derives(&self) -> Vec<&'static str> {
        let derived = |name| derives(&self.model.context.attrs).any(|path| ends_in(&path, name));
        let all = ["Serialize", "Deserialize"].into_iter();
        all.filter(|name| self.model.options.serde && !derived(name))
            .collect()
    }

    /// The `#[derive]` of these serde traits through our re-export, and the attribute that it needs.
    fn serde_derive(&self, traits: &[&str]) -> (TokenStream, TokenStream) {
        if traits.is_empty() {
            return Default::default();
        }
        let (core, path) = (&self.core, format!("{}::serde", self.private));
        let traits = traits.iter().map(|name| format_ident!("{name}"));
        (
            quote!(#[derive(#(#core::__private::serde::#traits),*)]),
            quote!(#[serde(crate = #path)]),
        )
    }

    fn definition(&self) -> TokenStream {
        let model = self.model;
        let (name, events) = (&model.context.ident, &model.event_enum.ident);
        let states = self.layout.enum_name(agent_chart::ROOT);
        let (call, reply) = match self.has_nothing_to_bind() {
            true => (quote!(__m::Never), quote!(__m::Never)),
            false => (quote!(__Call), quote!(__Reply)),
        };
        let memory = match self.layout.remembered.is_empty() {
            true => quote!(()),
            false => quote!(__Memory),
        };
        // rustc refuses this line if the enum is more private than the struct.
        let event_type = quote_spanned!(events.span()=> type Event = #events;);
        let hooks = [
            self.tag_hook(),
            self.tip_hook(),
            self.initial_hook(),
            self.select_hook(),
            self.reason_hook(),
            self.act_hook(),
            self.enter_hook(),
            self.exit_hook(),
            self.agent_hooks(),
            self.tool_hooks(),
            self.persist_hooks(),
            self.table(),
        ];
        quote! {
            #[automatically_derived]
            impl __m::Definition for #name {
                type State = #states;
                #event_type
                type Call = #call;
                type Reply = #reply;
                type Memory = #memory;
                #(#hooks)*
            }
        }
    }

    fn table(&self) -> TokenStream {
        let (model, chart) = (self.model, &self.model.chart);
        let mut flags = vec![0; chart.states.len()];
        let flag = |set: bool, flag: u8| if set { flag } else { 0 };
        for (id, (state, code)) in chart.states.iter().zip(&model.states).enumerate() {
            flags[id] = flag(code.entry.is_some(), uses::ENTRY)
                | flag(
                    code.exit.is_some() || self.layout.remembered.contains(&id),
                    uses::EXIT,
                )
                | flag(
                    !state.entry_raises.is_empty() || !state.exit_raises.is_empty(),
                    uses::RAISE,
                );
        }
        for wait in &chart.waits {
            flags[wait.state] |= uses::ENTRY | uses::WAITS;
        }
        for arm in &chart.arms {
            flags[arm.state] |= flag(arm.trigger == Trigger::Always, uses::ALWAYS)
                | flag(arm.trigger == Trigger::Done, uses::DONE)
                | flag(!arm.raises.is_empty(), uses::RAISE)
                | flag(arm.reason.is_some(), uses::REASON);
        }
        let all = flags
            .iter()
            .fold(flag(model.uses_time, uses::TIME), |all, each| all | each);
        let uses_data: Vec<bool> = (0..chart.arms.len())
            .map(|arm| !self.arm_data(arm).is_empty())
            .collect();
        let states = Literal::byte_string(&Table::state_rows(chart, &flags));
        let arms = Literal::byte_string(&Table::arm_rows(chart, &uses_data));
        let depths = (0..chart.states.len()).map(|state| chart.lineage(state).count() - 1);
        let depth = depths.max().unwrap_or(1);
        let parallel = chart
            .states
            .iter()
            .any(|state| state.kind == Kind::Parallel);
        let waits = chart.most_at_once(|state| {
            let waits = chart.waits[chart.waits_of(state)].iter();
            waits
                .filter(|it| !matches!(it.kind, WaitKind::Model(_)))
                .count()
        });
        let models = self.has_models();
        let quarantines = chart.states.iter().any(|it| it.quarantine);
        let seen = chart.events.iter().any(|it| it.seen);
        let mut context =
            (model.context.fields.iter().map(|it| &it.attrs)).chain([&model.context.attrs]);
        let unsaved = !model.options.serde
            || !context.all(|attrs| bounds::is_direct(attrs))
            || model
                .states
                .iter()
                .flat_map(|it| &it.fields)
                .any(|it| it.is_skipped);
        quote! {
            const TABLE: __m::Table = __m::Table {
                states: #states, arms: #arms, uses: #all, depth: #depth, parallel: #parallel, waits: #waits, models: #models,
                quarantines: #quarantines, seen: #seen, has_unsaved_data: #unsaved,
            };
        }
    }
}
