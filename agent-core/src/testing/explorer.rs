//! Sets up an exploration.

use std::fmt;
use std::hash::{Hash, Hasher};

use agent_chart::EventId;
use serde::Serialize;
use serde_json::Value;

use super::moment::Moment;
use super::report::{Exploration, ExploreError};
use super::samples::{self, Reply};
use super::search::Search;
use crate::machine::agent::Returned;
use crate::machine::{Event, Input, Machine, Persist};
use crate::{Failure, exact};

/// Starts the machine with this context, to play every choice that a model, the host, the actors
/// and the timers could make, with its real guards and actions.
///
/// Events with no payload, and tools with no arguments, are tried as they are. Give samples for the
/// others, and for results. No actor, tool or model is called. The context must derive `Clone`.
///
/// ```
/// use agent_core::testing::explore;
///
/// agent_core::machine!(
///     #[derive(Clone, Default)]
///     struct Auction {
///         price: u32,
///     }
///
///     enum AuctionEvent {
///         Bid { price: u32 },
///         Sell,
///     }
///
///     #[initial]
///     fn Open() {
///         match event {
///             Bid { price } if price > ctx.price => ctx.price = price,
///             Sell if ctx.price > 0 => Sold,
///         }
///     }
///
///     #[terminal]
///     fn Sold();
/// );
///
/// let report = explore(Auction::default())
///     .events([0, 5, 9].map(|price| AuctionEvent::Bid { price }))
///     .invariant("nothing is given away", |it| !it.is_finished() || it.context().price > 0)
///     .run()?;
/// assert!(report.always_ends);
/// assert_eq!(report.most_decisions, Some(3));
/// # Ok::<(), agent_core::testing::ExploreError>(())
/// ```
pub fn explore<'a, M: Persist>(context: M) -> Explorer<'a, M> {
    Explorer {
        start: Moment::start(context),
        events: Vec::new(),
        results: vec![Vec::new(); M::chart().actors.len()],
        unsampled: Vec::new(),
        replies: Vec::new(),
        tool_results: vec![Vec::new(); M::chart().tools.len()],
        failures: Vec::new(),
        is_hostile: false,
        invariants: Vec::new(),
        key: None,
        max_states: 1_000_000,
        max_decisions: Some(100),
        quiet: false,
        mistake: None,
    }
}

/// Starts the machine with this context and gives it the inputs that a
/// [`Counterexample`](super::Counterexample) printed, on the same clock. A path that poisons the
/// machine returns it poisoned.
///
/// # Errors
/// If `path` is not a JSON list of inputs, or the machine no longer takes one of them.
pub fn follow<M: Persist>(context: M, path: &str) -> Result<Machine<M>, ExploreError> {
    let inputs: Vec<Value> = serde_json::from_str(path).map_err(ExploreError::NotAPath)?;
    let mut moment = Moment::start(context);
    for (index, json) in inputs.iter().enumerate() {
        let astray = |why: String| ExploreError::Astray {
            step: index + 1,
            why,
        };
        let input =
            Input::from_json(json, &moment.machine).map_err(|why| astray(why.to_string()))?;
        if let Err(why) = moment.step(input)
            && !(moment.machine.is_poisoned() && index + 1 == inputs.len())
        {
            return Err(astray(why.to_string()));
        }
    }
    Ok(moment.machine)
}

type Invariant<'a, M> = (String, Box<dyn Fn(&Machine<M>) -> bool + 'a>);
type Key<'a, M> = Box<dyn Fn(&M, &mut dyn Hasher) + 'a>;

/// An exploration that has not run yet. [`explore`] makes one.
#[must_use = "nothing is explored until `run` is called"]
pub struct Explorer<'a, M: Persist> {
    pub(super) start: Moment<M>,
    /// Each with its payload, from which it is built again for each step: events need not be `Clone`.
    pub(super) events: Vec<(M::Event, Value)>,
    /// By actor.
    pub(super) results: Vec<Vec<Value>>,
    /// The events that have no sample.
    pub(super) unsampled: Vec<EventId>,
    pub(super) replies: Vec<Reply>,
    /// By tool.
    pub(super) tool_results: Vec<Vec<Returned>>,
    pub(super) failures: Vec<Failure>,
    pub(super) is_hostile: bool,
    pub(super) invariants: Vec<Invariant<'a, M>>,
    pub(super) key: Option<Key<'a, M>>,
    pub(super) max_states: usize,
    pub(super) max_decisions: Option<usize>,
    pub(super) quiet: bool,
    mistake: Option<ExploreError>,
}

impl<'a, M: Persist> Explorer<'a, M> {
    /// Adds samples of events that have a payload, the model's and the host's alike. Any
    /// [`Seen`](crate::Seen) will do in one: the current one takes its place.
    pub fn events(mut self, samples: impl IntoIterator<Item = M::Event>) -> Self {
        for sample in samples {
            match sample.to_json() {
                Ok(mut payload) => {
                    payload.as_object_mut().map(|it| it.shift_remove("type"));
                    match M::Event::build(sample.index(), &payload) {
                        Ok(event) => self.events.push((event, payload)),
                        Err(why) => self.note(ExploreError::BadEvent(why.to_string())),
                    }
                }
                Err(why) => self.note(ExploreError::BadEvent(why.to_string())),
            }
        }
        self
    }

    /// Adds arguments with which a model may call the tool with this name in the trait. For a
    /// `#[tools]` group each is `{"name": .., "arguments": ..}`.
    pub fn calls(mut self, tool: &str, samples: impl IntoIterator<Item = impl Serialize>) -> Self {
        let tools = &M::chart().tools;
        let id = tools.iter().position(|it| it.name == tool.trim());
        let Some(id) = id.filter(|_| M::TABLE.models) else {
            self.note(ExploreError::UnknownTool {
                name: tool.to_owned(),
                known: tools.iter().map(|it| &it.name[..]).collect(),
            });
            return self;
        };
        for sample in samples {
            let json = exact::to_value(&sample).map_err(Failure::from);
            match json.and_then(|it| Reply::of_tool::<M>(id, &it)) {
                Ok(reply) => self.replies.push(reply),
                Err(why) => self.note(ExploreError::BadCall {
                    tool: &tools[id].name,
                    why: why.message.to_string(),
                }),
            }
        }
        self
    }

    /// Adds what a `model!` may reply in words. Without any, one reply stands for all.
    pub fn words(mut self, samples: impl IntoIterator<Item = impl Into<String>>) -> Self {
        (self.replies).extend(samples.into_iter().map(|text| Reply::words(text.into())));
        self
    }

    /// Adds what a `failed!` arm may be given. Without any, that is a failure of `max_rounds`.
    pub fn failures(mut self, samples: impl IntoIterator<Item = Failure>) -> Self {
        self.failures.extend(samples);
        self
    }

    /// Plays a model that has been taken over: it tries every sample call and event in every state,
    /// on offer or not, and each event also comes from outside, as from an MCP client. Its loops are
    /// no fault. [`Exploration::without_host`] then says what it can cause by itself.
    pub fn hostile(mut self) -> Self {
        (self.is_hostile, self.max_decisions) = (true, None);
        self
    }

    /// Adds results that the actor or the tool with this name may give. They need only serialise as its result
    /// type does, so `Ok("a draft")` stands for a `String`.
    pub fn results(
        mut self,
        actor: &str,
        samples: impl IntoIterator<Item = impl Serialize>,
    ) -> Self {
        let (actors, tools) = (&M::chart().actors, &M::chart().tools);
        if let Some(id) = tools.iter().position(|it| it.name == actor.trim()) {
            for sample in samples {
                match exact::to_value(&sample) {
                    Ok(json) => self.tool_results[id].push(samples::returned(&json)),
                    Err(why) => self.note(ExploreError::BadResult {
                        actor: &tools[id].name,
                        expected: &tools[id].output,
                        why: why.to_string(),
                    }),
                }
            }
            return self;
        }
        let Some(id) = actors.iter().position(|it| it.name == actor.trim()) else {
            self.note(ExploreError::UnknownActor {
                name: actor.to_owned(),
                known: (actors.iter().map(|it| &it.name[..]))
                    .chain(tools.iter().map(|it| &it.name[..]))
                    .collect(),
            });
            return self;
        };
        for sample in samples {
            let json = exact::to_value(&sample).map_err(|why| why.to_string());
            match json.and_then(|it| {
                M::load_reply(id, &it)
                    .map(|_| it)
                    .map_err(|why| why.to_string())
            }) {
                Ok(json) => self.results[id].push(json),
                Err(why) => {
                    let (actor, expected) = (&actors[id].name, &actors[id].output);
                    self.note(ExploreError::BadResult {
                        actor,
                        expected,
                        why,
                    });
                }
            }
        }
        self
    }

    /// Adds something that must hold at the start and after every step.
    pub fn invariant(
        mut self,
        name: impl Into<String>,
        holds: impl Fn(&Machine<M>) -> bool + 'a,
    ) -> Self {
        self.invariants.push((name.into(), Box::new(holds)));
        self
    }

    /// Distinguishes contexts by this key, in place of all that they serialise and of the arguments
    /// of pending actors.
    ///
    /// Use it to leave out a log that only grows, or to take in a `#[serde(skip)]` field or what
    /// a guard reads of a [`Conversation`](crate::Conversation). It must hold everything that guards and invariants depend on.
    pub fn context_key<K: Hash>(mut self, key: impl Fn(&M) -> K + 'a) -> Self {
        self.key = Some(Box::new(move |context, mut hasher| {
            key(context).hash(&mut hasher)
        }));
        self
    }

    /// Stops the search at this many distinct states, a million by default. The report then says
    /// that it is not complete. A large state counts once for each 512 bytes of it.
    pub fn max_states(mut self, states: usize) -> Self {
        self.max_states = states.min(u32::MAX as usize);
        self
    }

    /// A loop that changes the context on each round never comes back to the same state. It counts
    /// as endless once a model has made more than this many decisions with no host event between
    /// them: 100 by default. `None` accepts endless loops of every kind.
    pub fn max_decisions(mut self, decisions: impl Into<Option<usize>>) -> Self {
        self.max_decisions = decisions.into();
        self
    }

    /// Writes no progress. By default a search that takes over two seconds does, to standard error.
    pub fn quiet(mut self) -> Self {
        self.quiet = true;
        self
    }

    /// Keeps the first mistake in the samples, for `run` to return.
    fn note(&mut self, mistake: ExploreError) {
        self.mistake.get_or_insert(mistake);
    }

    /// Explores, breadth first.
    ///
    /// # Errors
    /// [`ExploreError::Found`] has the shortest path to a broken invariant, a panic, a stuck state
    /// or a loop that a model can keep up. The others say which samples are missing or wrong.
    pub fn run(mut self) -> Result<Exploration, ExploreError>
    where
        Machine<M>: Clone,
    {
        if let Some(mistake) = self.mistake.take() {
            return Err(mistake);
        }
        let chart = M::chart();
        for (id, event) in chart.events.iter().enumerate() {
            if self.events.iter().any(|it| it.0.index() == id) {
                continue;
            }
            let (payload, is_bare) = (
                serde_json::json!({}),
                event.fields.len() == usize::from(event.seen),
            );
            match M::Event::build(id, &payload) {
                Ok(event) if is_bare => self.events.push((event, payload)),
                _ => self.unsampled.push(id),
            }
        }
        self.events.sort_by_key(|it| it.0.index());
        for (actor, results) in chart.actors.iter().zip(&mut self.results) {
            if results.is_empty() && matches!(&actor.output[..], "" | "()") {
                results.push(Value::Null);
            }
        }
        self.complete_for_models()?;
        Search::new(&self).run()
    }
}

impl<M: Persist> fmt::Debug for Explorer<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Explorer<{}>", M::chart().name)
    }
}
