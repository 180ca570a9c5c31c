//! Turns a parsed machine into one chart with its code, and reports what does not add up.

mod access;
mod actors;
mod agents;
pub(crate) mod arms;
pub(crate) mod attributes;
mod bodies;
mod clauses;
mod code;
mod events;
mod guards;
mod lets;
mod marks;
mod misuse;
pub(crate) mod model;
mod offers;
mod patterns;
mod results;
mod states;
mod text;
mod tools;
mod unfinished;
mod uses;

use std::collections::HashMap;

use agent_chart::{Chart, EventId, Kind, Place, ROOT, State, StateId, Trigger};
use quote::format_ident;
use syn::ext::IdentExt;
use syn::{Generics, Ident, ItemStruct, Path, Visibility, parse_quote};

use crate::parse::Source;
use crate::report::{Loss, Report};
use model::{Model, StateCode, WaitCode};

/// Ids must fit the packed table, and the numbers of its signals.
const MAX_EVENTS: usize = 4000;
const MAX_ARMS: usize = 30_000;

struct Resolver<'a> {
    model: Model,
    report: &'a mut Report,
    state_ids: HashMap<String, StateId>,
    event_ids: HashMap<String, EventId>,
    /// The events that a name was taken to be a typo for.
    guessed: Vec<EventId>,
    /// The quarantine that the code in hand is in.
    quarantine: Option<StateId>,
}

pub(crate) fn resolve(mut context: ItemStruct, source: Source, report: &mut Report) -> Model {
    reject_generics(&context.generics, report);
    let (options, version) = attributes::options(&mut context.attrs, report);
    let (name, visibility) = (context.ident.clone(), &context.vis);
    let mut event_enum = source.events.unwrap_or_else(|| {
        let events = format_ident!("{name}Event");
        parse_quote!(#[doc = "This machine takes no events."] #visibility enum #events {})
    });
    if event_enum.variants.len() > MAX_EVENTS {
        report.hole(
            Loss::Everything,
            &event_enum.ident,
            format!("a machine has {MAX_EVENTS} events at most"),
        );
        event_enum.variants = event_enum.variants.into_iter().take(MAX_EVENTS).collect();
    }
    if matches!(visibility, Visibility::Public(_))
        && !matches!(event_enum.vis, Visibility::Public(_))
    {
        let events = &event_enum.ident;
        report.on(
            events,
            format!(
                "`{name}` is public, so its events must be too\nhelp: write `pub enum {events}`"
            ),
        );
        event_enum.vis = visibility.clone();
    }
    let mut allows = Vec::new();
    let allow = attributes::allowed(&mut context.attrs, &name, &mut allows, report);
    let untrusted = attributes::flag(&mut context.attrs, "untrusted", report).is_some();
    let (events, event_codes) = events::events(&mut event_enum, &mut allows, report);
    let mut actor_trait = source.actors;
    let actors = actor_trait
        .as_mut()
        .map(|it| actors::actors(it, &mut allows, report));
    let methods = actors.unwrap_or_default();
    let root = State {
        name: name.unraw().to_string(),
        doc: text::docs(&context.attrs),
        kind: Kind::Compound,
        allow,
        ..State::default()
    };
    let mut resolver = Resolver {
        state_ids: HashMap::new(),
        event_ids: event_codes
            .iter()
            .map(|it| it.name.to_string())
            .zip(0..)
            .collect(),
        guessed: Vec::new(),
        quarantine: None,
        report,
        model: Model {
            chart: Chart {
                name: name.unraw().to_string(),
                version,
                states: vec![root],
                events,
                actors: methods.actors,
                tools: methods.tools,
                arms: Vec::new(),
                waits: Vec::new(),
                untrusted,
                allows,
            },
            ctx: Ident::new("ctx", name.span()),
            states: vec![StateCode {
                allows: attributes::allows(&[], &mut context.attrs.clone()),
                ..StateCode::named(name)
            }],
            events: event_codes,
            actors: methods.actor_codes,
            tools: methods.tool_codes,
            arms: Vec::new(),
            waits: Vec::new(),
            uses_time: false,
            has_reported_leaks: false,
            options,
            context,
            event_enum,
            actor_trait,
        },
    };
    resolver.guard_methods(methods.actor_approvals, methods.tool_approvals);
    let mut bodies = Vec::new();
    resolver.declare(ROOT, source.states, &mut bodies);
    resolver.require_initial(ROOT);
    resolver.check_width();
    bodies.into_iter().for_each(|body| resolver.fill(body));
    resolver.check_lets();
    resolver.check_quarantines();
    resolver.find_accesses();
    resolver.check_graph();
    resolver.model
}

impl Resolver<'_> {
    /// A name that is not an event's is an error, never a binding that would take every event.
    fn event_id(&mut self, name: &Ident) -> Option<EventId> {
        let known = self.event_ids.get(&name.to_string()).copied();
        known.or_else(|| {
            let events = self.model.events.iter().map(|event| &event.name);
            let guess = self.report.unknown("event", name, events);
            match guess {
                Some(event) => self.guessed.push(event),
                None => self.report.lose(Loss::Event),
            }
            guess
        })
    }

    fn check_graph(&mut self) {
        let (model, report) = (&mut self.model, &mut *self.report);
        if model.arms.len().max(model.waits.len()) > MAX_ARMS {
            report.hole(
                Loss::Everything,
                &model.context.ident,
                format!("a machine has {MAX_ARMS} arms at most"),
            );
        }
        if report.has_lost(Loss::Everything) || report.fatal {
            return;
        }
        let chart = &mut model.chart;
        chart.states[ROOT].allow.extend(report.excused());
        // A proof that fails names a path, which holds whatever arms were lost, but not if states were.
        if report.has_lost(Loss::States) {
            chart.states.iter_mut().for_each(|it| it.only_after.clear());
        }
        if report.has_lost(Loss::States) || report.has_lost(Loss::Approval) {
            chart.actors.iter_mut().for_each(|it| it.only_after.clear());
            chart.tools.iter_mut().for_each(|it| it.only_after.clear());
        }
        // The arm that was lost may have been `unknown!()`.
        if report.has_lost(Loss::Target) || report.has_lost(Loss::Arms) {
            chart.actors.iter_mut().for_each(|it| it.idempotent = true);
        }
        for finding in agent_chart::check(chart) {
            match finding.place {
                Place::State(state) => report.on(&model.states[state].name, finding.message),
                Place::Event(event) => report.on(&model.events[event].name, finding.message),
                Place::Actor(actor) => report.on(&model.actors[actor].name, finding.message),
                Place::Tool(tool) => report.on(&model.tools[tool].name, finding.message),
                Place::Model(state) => {
                    let mut waits = model.waits[model.chart.waits_of(state)].iter();
                    let name = waits.find_map(|wait| match wait {
                        WaitCode::Model(agent) => Some(&agent.name),
                        _ => None,
                    });
                    report.on(name, finding.message);
                }
                Place::Call(wait) => match &model.waits[wait] {
                    WaitCode::Actor { span, .. } => report.at(*span, finding.message),
                    _ => report.on(&model.context.ident, finding.message),
                },
                // The clash shows that the name was not a typo for this event after all.
                Place::Arm(arm) if matches!(model.chart.arms[arm].trigger, Trigger::Event(event) if self.guessed.contains(&event)) =>
                    {}
                Place::Arm(arm) => report.on(&model.arms[arm].place, finding.message),
                Place::OnlyAfter(state, event) => {
                    let listed = model.chart.states[state].only_after.iter();
                    let mut tokens = listed.zip(&model.states[state].only_after);
                    let token = tokens.find_map(|(&id, token)| (id == event).then_some(token));
                    report.on(token.unwrap_or(&model.states[state].name), finding.message);
                }
            }
        }
    }
}

/// The name in `Name` or `Owner::Name`.
fn own_name<'a>(path: &'a Path, owner: &Ident) -> Option<&'a Ident> {
    let mut segments = path.segments.iter().rev().map(|segment| &segment.ident);
    let name = segments.next()?;
    segments.all(|segment| segment == owner).then_some(name)
}

fn reject_generics(generics: &Generics, report: &mut Report) {
    if !generics.params.is_empty() {
        let message = "a machine's types are concrete, so that it has one chart and one stored form\nhelp: name the types here; what varies can live in the type that implements the actors";
        report.on(generics, message);
        report.fatal = true;
    }
}
