//! A decision that no longer borrows its machine.

use std::marker::PhantomData;

use super::offer::Menu;
use super::{Decision, DecisionError, Prompt};
use crate::Failure;
use crate::invocation::{DecidedBy, Invocation, Progress, Purchase};
use crate::machine::{AsOf, Definition, Event, EventError};
use crate::model::{Message, Model, ToolChoice};
use crate::schema::ToolDefinition;
use crate::tool_loop::{
    Cause, Goal, LoopError, NO_TOOLS, StopReason, Toolbox, Transcript, Verdict, sole_call,
};

/// For drivers: a prompt with what the machine offered at one moment. It owns all that it needs.
#[derive(Debug)]
pub struct Question<E> {
    prompt: Prompt<E>,
    menu: Result<Menu, String>,
}

impl<E: Event + Send> Question<E> {
    /// Takes the machine's offer as of the given time.
    pub fn new<M: Definition<Event = E>>(machine: AsOf<'_, M>, mut prompt: Prompt<E>) -> Self {
        let menu = match &prompt.fallback {
            Some(event) if event.is_host() => Err(format!(
                "the fallback {} is a #[host] event, which a model could then send by failing; name another",
                event.type_name()
            )),
            _ if prompt.settings.has_tools() => Err(NO_TOOLS.into()),
            _ => Menu::new(
                machine,
                prompt.only.as_deref(),
                prompt.candidates.take().as_deref(),
            ),
        };
        Self { prompt, menu }
    }

    /// Whether there is nothing to ask: no event to offer, no fallback, and no permission to answer in words.
    pub fn is_empty(&self) -> bool {
        self.menu.as_ref().is_ok_and(|menu| menu.tools.is_empty())
            && self.prompt.fallback.is_none()
            && !self.prompt.may_decline
    }

    /// Asks the prompt's model, or else `model`.
    ///
    /// `check` gets each event that was on offer and has parsed. It hands the event back, or says why the machine
    /// refuses it, which the model then reads.
    pub async fn ask<F>(
        self,
        model: &impl Model,
        call: &Invocation,
        mut check: impl FnMut(E) -> F + Send,
    ) -> Result<Decision<E>, DecisionError>
    where
        F: Future<Output = Result<E, String>> + Send,
    {
        let Prompt {
            start,
            settings,
            model: own_model,
            fallback,
            may_decline,
            take_only_choice,
            ..
        } = self.prompt;
        let menu = self.menu.map_err(DecisionError::BadPrompt)?;
        let scope = call.child("decide");
        scope.report(|| Progress::Offered {
            events: menu.types.iter().map(ToString::to_string).collect(),
            withheld: menu.withheld.clone(),
        });
        let decided = |event: Option<E>, by, transcript| {
            scope.report(|| Progress::Decided {
                event: event.as_ref().map(|event| event.type_name().to_owned()),
                by,
            });
            Ok(Decision {
                event,
                by,
                transcript,
            })
        };

        let nothing_to_ask = menu.tools.is_empty() && !may_decline;
        let may_skip = take_only_choice && !may_decline && !settings.may_have_tools();
        if let Some(event) =
            accepted(may_skip.then(|| menu.only_choice()).flatten(), &mut check).await
        {
            return decided(
                Some(event),
                DecidedBy::OnlyChoice,
                count_unasked(&scope, start).await?,
            );
        }
        if nothing_to_ask {
            return match accepted(fallback, &mut check).await {
                Some(event) => decided(
                    Some(event),
                    DecidedBy::Fallback,
                    count_unasked(&scope, start).await?,
                ),
                None => Err(DecisionError::NothingToOffer(menu.withheld)),
            };
        }

        let earlier_calls = start.spend.calls;
        let goal = Choice {
            menu: &menu,
            check: &mut check,
            may_decline,
            event: PhantomData,
        };
        let ended = match &own_model {
            Some(model) => {
                settings
                    .run_to_goal(goal, model, start, scope.clone())
                    .await
            }
            None => {
                settings
                    .run_to_goal(goal, model, start, scope.clone())
                    .await
            }
        };
        match ended {
            Ok((event, transcript)) => decided(event, DecidedBy::Model, transcript),
            Err(error) => {
                let fallback = fallback.filter(|_| calls_for_fallback(&error));
                let Some(event) = accepted(fallback, &mut check).await else {
                    return Err(error.into());
                };
                let mut transcript = *error.transcript;
                // A transcript that was carried over can stop before this decision has made a request.
                if transcript.spend.calls == earlier_calls {
                    let stop = std::mem::take(&mut transcript.stop);
                    transcript = count_unasked(&scope, transcript).await?;
                    transcript.stop = stop;
                }
                decided(Some(event), DecidedBy::Fallback, transcript)
            }
        }
    }
}

async fn accepted<E, F>(event: Option<E>, check: &mut impl FnMut(E) -> F) -> Option<E>
where
    F: Future<Output = Result<E, String>>,
{
    check(event?).await.ok()
}

/// A pause or a cancellation is no failure, and a fallback must not hide a mistake in the set-up, such as limits
/// that allow the conversation no request at all.
fn calls_for_fallback(error: &LoopError) -> bool {
    !matches!(error.cause, Cause::Setup(_))
        && !matches!(
            error.transcript.stop,
            StopReason::Paused | StopReason::Cancelled
        )
        && error.transcript.spend.calls > 0
}

/// A decision with no request still counts as a call, or a machine could loop through such decisions for ever.
async fn count_unasked(
    scope: &Invocation,
    mut transcript: Transcript,
) -> Result<Transcript, LoopError> {
    transcript.stop = match scope.admit(Purchase::Call).await {
        Ok(()) => StopReason::Completed,
        Err(overspent) => StopReason::Budget(overspent),
    };
    transcript.completed()
}

/// The goal of a decision's loop.
struct Choice<'a, E, C> {
    menu: &'a Menu,
    check: C,
    may_decline: bool,
    event: PhantomData<fn(E)>,
}

impl<E, C, F> Goal for Choice<'_, E, C>
where
    E: Event + Send,
    C: FnMut(E) -> F + Send,
    F: Future<Output = Result<E, String>> + Send,
{
    type Output = Option<E>;

    const TAKES_TOOLS: bool = false;

    fn endings(&self) -> &[ToolDefinition] {
        &self.menu.tools
    }

    fn tool_choice(&self) -> ToolChoice {
        if self.may_decline {
            ToolChoice::Auto
        } else {
            ToolChoice::Required
        }
    }

    async fn judge(&mut self, reply: &Message, toolbox: &Toolbox) -> Verdict<Option<E>> {
        let rejected = |code, message: String| Verdict::Rejected(Failure::new(code, message));
        match reply.calls() {
            [] if self.may_decline && !reply.text().trim().is_empty() => {
                return Verdict::Reached(None);
            }
            [] if self.may_decline => return rejected("no_call", "it was empty".into()),
            [] => {
                return rejected(
                    "no_call",
                    format!(
                        "you must call a tool, not answer in words; {}",
                        toolbox.listing()
                    ),
                );
            }
            _ => {}
        }
        let Some(call) = sole_call(reply) else {
            return rejected(
                "several_calls",
                format!(
                    "none of your calls was taken, because you must choose one; {}",
                    toolbox.listing()
                ),
            );
        };
        let event = match E::from_tool_call(&call.name, &call.arguments) {
            Ok(event) => event,
            Err(EventError::UnknownTool(_)) => {
                return Verdict::Rejected(toolbox.unknown(&call.name));
            }
            Err(error) => return rejected("invalid_arguments", error.to_string()),
        };
        if let Err(reason) = self.menu.admit(&event) {
            return rejected("refused", format!("{reason}; {}", toolbox.listing()));
        }
        match (self.check)(event).await {
            Ok(event) => Verdict::Reached(Some(event)),
            Err(reason) => rejected("refused", reason),
        }
    }
}
