//! Resolves the tree of states: kinds, initial states, data and tags.

use agent_chart::table::MAX_REGIONS;
use agent_chart::{Kind, ROOT, State, StateId};
use heck::ToUpperCamelCase;
use quote::{ToTokens, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Ident, Meta};

use super::code::Site;
use super::model::{Code, DataField, StateCode};
use super::{Resolver, attributes, marks, text};
use crate::parse::{Clause, Hook, StateSource};
use crate::report::{Loss, Report};

const MAX_STATES: usize = 4000;
const ATTRIBUTES: [&str; 8] = [
    "initial",
    "terminal",
    "parallel",
    "history",
    "tag",
    "only_after",
    "quarantine",
    "allow",
];

/// The parts of a state that can name other states, left until all are known.
pub(super) struct Body {
    pub(super) state: StateId,
    pub(super) entry: Option<Hook>,
    pub(super) exit: Option<Hook>,
    pub(super) clauses: Vec<Clause>,
}

impl Resolver<'_> {
    /// Declares `sources` inside `parent`, and collects their bodies in declaration order.
    pub(super) fn declare(
        &mut self,
        parent: StateId,
        sources: Vec<StateSource>,
        bodies: &mut Vec<Body>,
    ) {
        for mut source in sources {
            let (name, id) = (source.name.clone(), self.model.states.len());
            if id > MAX_STATES {
                if !self.report.has_lost(Loss::Everything) {
                    let message = format!(
                        "a machine has {MAX_STATES} states at most\nhelp: make part of it a machine of its own, run as an actor"
                    );
                    self.report.hole(Loss::Everything, &name, message);
                }
                return;
            }
            if self.state_ids.contains_key(&name.to_string()) {
                self.report.on(&name, format!(
                    "the state `{name}` is declared twice\nhelp: rename one; names are unique in a machine, at every depth",
                ));

                drop_state(&source, self.report);
                continue;
            }
            attributes::admit(&mut source.attrs, &ATTRIBUTES, self.report);
            if let Some(attr) = attributes::flag(&mut source.attrs, "initial", self.report) {
                self.set_initial(parent, id, &attr);
            }
            self.state_ids.insert(name.to_string(), id);
            self.model.chart.states[parent].children.push(id);
            let (state, code) = self.state(parent, &mut source);
            let has_states = matches!(state.kind, Kind::Compound | Kind::Parallel);
            self.model.chart.states.push(state);
            self.model.states.push(code);
            bodies.push(Body {
                state: id,
                entry: source.entry,
                exit: source.exit,
                clauses: source.clauses,
            });
            if has_states {
                self.declare(id, source.children, bodies);
                self.require_initial(id);
            }
        }
    }

    fn state(&mut self, parent: StateId, source: &mut StateSource) -> (State, StateCode) {
        let name = source.name.clone();
        let written = name.unraw().to_string();
        if !written.starts_with(char::is_uppercase) {
            self.report.on(&name, format!(
                "every `fn` in a machine is a state, whose name starts with a capital\nhelp: call it `{}`, or move it out of `machine!`",
                written.to_upper_camel_case(),
            ));
            self.report.lose(Loss::States);
        }
        let kind = self.kind(parent, source);
        let attrs = &mut source.attrs;
        let tags = attributes::words(attrs, "tag", "waiting", self.report);
        let mut only_after = marks::only_after(attrs, self.report);
        let proved = self.approvals(&mut only_after);
        let allow = attributes::allowed(attrs, &name, &mut self.model.chart.allows, self.report);
        let quarantine = self.is_quarantine(parent, kind, attrs);

        let fields = self.data(kind, source);
        let state = State {
            name: written,
            doc: text::docs(&source.attrs),
            kind,
            parent,
            fields: fields
                .iter()
                .map(|it| text::field(&it.name, &it.ty, &it.attrs))
                .collect(),
            tags: tags.iter().map(Ident::to_string).collect(),
            only_after: proved,
            quarantine,
            allow,
            ..State::default()
        };
        let code = StateCode {
            allows: attributes::allows(&self.model.states[parent].allows, &mut source.attrs),
            attrs: std::mem::take(&mut source.attrs),
            fields,
            tags,
            only_after,
            ..StateCode::named(name)
        };
        (state, code)
    }

    fn is_quarantine(&mut self, parent: StateId, kind: Kind, attrs: &mut Vec<Attribute>) -> bool {
        let Some(attr) = attributes::flag(attrs, "quarantine", self.report) else {
            return false;
        };
        let chart = &self.model.chart;
        let mistake = match chart.quarantine_of(parent) {
            Some(outer) => format!(
                "this is inside the quarantine `{}` already",
                chart.states[outer].name
            ),
            None if kind.is_history() || kind == Kind::Terminal => {
                "this state waits for nothing, so it reads no text to keep in".to_owned()
            }
            None => return true,
        };
        self.report
            .on(attr, format!("{mistake}\nhelp: remove this"));
        false
    }

    fn kind(&mut self, parent: StateId, source: &mut StateSource) -> Kind {
        let (name, attrs, report) = (&source.name, &mut source.attrs, &mut *self.report);
        let mut marked = Vec::new();
        marked.extend(attributes::flag(attrs, "terminal", report).map(|it| (Kind::Terminal, it)));
        marked.extend(attributes::flag(attrs, "parallel", report).map(|it| (Kind::Parallel, it)));
        for attr in attributes::take(attrs, "history") {
            let deep = attr.parse_args::<Ident>().is_ok_and(|word| word == "deep");
            if !deep && !matches!(attr.meta, Meta::Path(_)) {
                report.on(&attr, "expected `#[history]` or `#[history(deep)]`");
            }
            marked.push((
                if deep {
                    Kind::DeepHistory
                } else {
                    Kind::History
                },
                attr,
            ));
        }
        if let Some((_, second)) = marked.get(1) {
            report.hole(
                Loss::States,
                second,
                "a state is only one of `#[terminal]`, `#[parallel]` and `#[history]`",
            );
        }
        let plain = if source.children.is_empty() {
            Kind::Atomic
        } else {
            Kind::Compound
        };
        let Some((kind, attr)) = marked.into_iter().next() else {
            return plain;
        };
        let mistake = match kind {
            Kind::Parallel if plain == Kind::Atomic => {
                format!("`{name}` has no regions\nhelp: declare an `fn` inside it for each")
            }
            Kind::Terminal | Kind::History | Kind::DeepHistory if plain == Kind::Compound => {
                format!("`{name}` has states inside it, so it cannot have this attribute\nhelp: put it on a state inside")
            }
            _ if kind.is_history() && parent == ROOT => {
                "history remembers where its parent was when that was left, and the machine is never left\nhelp: declare this inside the state to remember".to_owned()
            }
            _ => return kind,
        };
        report.hole(Loss::States, attr, mistake);
        source.clauses.retain(|_| !kind.is_history());
        plain
    }

    fn data(&mut self, kind: Kind, source: &mut StateSource) -> Vec<DataField> {
        let mut fields = Vec::<DataField>::new();
        for mut field in std::mem::take(&mut source.fields) {
            let Some(name) = field.ident else { continue };
            let mistake = if kind.is_history() {
                "a history state has no data of its own: it restores that of the states it stands for".to_owned()
            } else if name == "ctx" {
                "`ctx` is the context, which every guard and action already sees\nhelp: remove this parameter".to_owned()
            } else if fields.iter().any(|other| other.name == name) {
                format!("`{name}` is declared twice in `{}`", source.name)
            } else {
                let is_skipped = is_skipped(&mut field.attrs, self.report);
                attributes::admit(&mut field.attrs, &["default"], self.report);
                let default = attributes::take(&mut field.attrs, "default").pop();
                let default = default.map(|attr| self.default(&attr, &field.ty));

                if let syn::Type::Reference(borrowed @ syn::TypeReference { lifetime: None, .. }) =
                    &field.ty
                {
                    self.report.on(
                        borrowed,
                        "a state owns its data\nhelp: use an owned type, such as `String`",
                    );
                    self.model.options.serde = false;
                    let to = &borrowed.elem;
                    field.ty = syn::parse_quote!(&'static #to);
                }
                fields.push(DataField {
                    name,
                    ty: field.ty,
                    attrs: field.attrs,
                    default,
                    is_skipped,
                });
                continue;
            };
            self.report.on(name, mistake);
        }
        fields
    }

    fn default(&mut self, attr: &Attribute, ty: &syn::Type) -> Code {
        match &attr.meta {
            Meta::List(list) if !list.tokens.is_empty() => {
                self.expression(list.tokens.clone(), Site::Value)
            }
            meta => {
                if !matches!(meta, Meta::Path(_)) {
                    self.report
                        .on(attr, "expected `#[default]` or `#[default(value)]`");
                    return Code::stub();
                }
                Code {
                    tokens: quote_spanned!(ty.span()=> <#ty as ::core::default::Default>::default()),
                    ..Code::default()
                }
            }
        }
    }

    fn set_initial(&mut self, parent: StateId, child: StateId, attr: &Attribute) {
        let states = &mut self.model.chart.states;
        let name = &states[parent].name;
        match states[parent].initial {
            _ if states[parent].kind == Kind::Parallel => self.report.on(
                attr,
                format!("all the regions of `{name}` are entered together, so none is initial\nhelp: remove this"),
            ),
            Some(first) => self.report.hole(Loss::States, attr, format!( "`{name}` already starts in `{}`\nhelp: keep `#[initial]` on one state",
                states[first].name,
            )),
            None => states[parent].initial = Some(child),
        }
    }

    pub(super) fn require_initial(&mut self, parent: StateId) {
        let (chart, name) = (&mut self.model.chart, &self.model.states[parent].name);
        let unfinished = chart
            .substates(parent)
            .find(|&it| chart.states[it].kind != Kind::Terminal);
        let first = unfinished.or_else(|| chart.substates(parent).next());
        let state = &chart.states[parent];
        match first {
            // A mistake that lost the state, or its attribute, has been reported.
            None if parent == ROOT && self.report.has_lost(Loss::States) => {}
            None => self.report.hole(Loss::States, name, format!( "`{name}` has no states to be in\nhelp: declare one, such as `#[initial] fn Idle() {{ .. }}`",
            )),
            Some(_) if state.initial.is_some() || state.kind == Kind::Parallel => return,
            Some(_) if self.report.lost_attribute => self.report.lose(Loss::States),
            Some(first) => self.report.hole(Loss::States, name, format!( "`{name}` has no initial state\nhelp: put `#[initial]` on the state to start in, such as `{}`",
                chart.states[first].name,
            )),
        }
        chart.states[parent].initial = first;
        self.report.fatal |= first.is_none();
    }

    /// The stepper keeps room for one arm from each active leaf and parallel state.
    pub(super) fn check_width(&mut self) {
        let widest = self.model.chart.most_at_once(|state| {
            usize::from(self.model.chart.states[state].kind != Kind::Compound)
        });
        if widest > MAX_REGIONS {
            self.report.hole(Loss::Everything, &self.model.context.ident, format!(
                "this machine has {widest} regions and parallel states active at once, and the most is {MAX_REGIONS}\nhelp: fan out from an actor instead",
            ));
        }
    }
}

/// Removes `#[serde(skip)]`, and says whether it was there.
fn is_skipped(attrs: &mut Vec<Attribute>, report: &mut Report) -> bool {
    let mut is_skipped = false;
    for attr in attributes::take(attrs, "serde") {
        match attr.parse_args::<Ident>() {
            Ok(word) if word == "skip" => is_skipped = true,
            _ => report.on(attr, "on a state's data, serde's only option is `skip`\nhelp: put the others on a type of your own"),
        }
    }
    is_skipped
}

fn drop_state(state: &StateSource, report: &mut Report) {
    report.drop_tokens(state.name.to_token_stream());
    state.children.iter().for_each(|it| drop_state(it, report));
}

impl StateCode {
    pub(super) fn named(name: Ident) -> Self {
        StateCode {
            name,
            attrs: Vec::new(),
            allows: Vec::new(),
            fields: Vec::new(),
            tags: Vec::new(),
            only_after: Vec::new(),
            entry: None,
            exit: None,
            default: None,
        }
    }
}
