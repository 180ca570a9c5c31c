//! What the engine adds to the stepper's rules for models, and for calls that must not run twice.

use std::time::SystemTime;

use agent_chart::{ResultPattern, Trigger};

use super::protocol::{Action, Payload, TaskId};
use super::steps::Stamp;
use super::{Engine, Task};
use crate::machine::agent::{ModelInput, Streamed};
use crate::machine::{Definition, Input, WorkId};
use crate::run::error::{Error, SendError, Stop};
use crate::run::journal::{Entry, Ledger, Source};

impl<M: Definition> Engine<M> {
    /// Adds to what has arrived of the turn that `task` is taking. If the turn is interrupted, that
    /// text is kept; if it comes to nothing, there is an [`Action::Void`].
    pub fn streamed(&mut self, task: TaskId, text: &str) {
        let task = self
            .tasks
            .iter_mut()
            .find(|it| it.id == task && !it.has_ended);
        if let Some(streamed) = task.and_then(|it| it.streamed.as_mut()) {
            streamed.text.push_str(text);
        }
    }

    /// Whether the work of `visit` must not be started again once it may have begun.
    pub fn runs_at_most_once(&self, visit: u64) -> bool {
        let (chart, id) = (M::chart(), WorkId(visit));
        match self.machine.work(id) {
            Some(work) => (chart.arms[chart.arms_of(work.state)].iter())
                .any(|arm| arm.trigger == Trigger::Actor(work.wait, ResultPattern::Unknown)),
            None => self.machine.call_marks(id) == Some((false, false)),
        }
    }

    /// Whether it matters if the work of `visit` has begun.
    fn acts(&self, visit: u64) -> bool {
        match self.machine.call_marks(WorkId(visit)) {
            Some((read_only, _)) => !read_only,
            None => self.runs_at_most_once(visit),
        }
    }

    /// Has the journal say that calls are about to begin, and ends those that must not.
    ///
    /// It comes before the commit that releases them, so it costs no commit of its own.
    pub(super) fn clear_for_start(&mut self, now: SystemTime) {
        while self.may_start() {
            let visits = Vec::from_iter(self.visits().filter(|&it| self.stop_of(it).is_none()));
            let barred = visits
                .iter()
                .find_map(|&visit| Some((visit, self.input_instead_of_start(visit, now)?)));
            let Some((visit, input)) = barred else {
                for visit in visits {
                    if self.acts(visit) && !self.has_begun(visit) {
                        self.note(Entry::Began { visit });
                        self.cleared
                            .extend((!self.has_task(visit)).then_some(visit));
                    }
                }
                return;
            };
            if let Input::Unknown(_) = input {
                let (state, number) = self.name_of(visit);
                tracing::warn!(
                    state,
                    visit = number,
                    "a call was cut off, and its outcome is unknown"
                );
            }
            let stepped = self.step(
                Payload::Typed(input),
                Stamp::new(now, Source::Recovery),
                now,
            );
            let stop = match stepped {
                _ if !self.is_ready() => return,
                Err(SendError::Failed(error)) => error,
                _ if self.machine.waits_for(WorkId(visit)) => {
                    Stop::Value("no arm takes an unknown outcome".into()).into()
                }
                _ => continue,
            };
            self.hold(visit, stop);
        }
    }

    fn has_begun(&self, visit: u64) -> bool {
        self.ledger.work.get(&visit).is_some_and(|work| work.began)
    }

    /// For work that has no task: whether one began it.
    pub(super) fn was_cut_off(&self, visit: u64) -> bool {
        self.has_begun(visit) && !self.cleared.contains(&visit)
    }

    /// Makes `ledger` fit for another engine, which is to run `task` in place of this one's shell.
    /// That must not have started it.
    pub fn hand_over(&self, task: TaskId, ledger: &mut Ledger) {
        if let Some(task) = self.tasks.iter().find(|it| it.id == task)
            && self.has_begun(task.visit)
        {
            ledger.work.entry(task.visit).or_default().began = task.follows_a_loss;
        }
    }

    fn has_task(&self, visit: u64) -> bool {
        (self.tasks.iter()).any(|task| task.visit == visit && !task.has_ended)
    }

    /// The input that takes the place of starting the work of `visit`, if it must not start.
    pub(in crate::run) fn input_instead_of_start(
        &self,
        visit: u64,
        now: SystemTime,
    ) -> Option<Input<M>> {
        let id = WorkId(visit);
        if self.has_task(visit) {
            return None;
        }
        let has_records = (self.ledger.work.get(&visit)).is_some_and(|it| !it.records.is_empty());
        let was_cut_off = self.was_cut_off(visit);
        if was_cut_off && self.runs_at_most_once(visit) {
            return Some(Input::Unknown(id));
        }
        let (read_only, _) = self.machine.call_marks(id)?;
        let may_have_acted = !read_only && (was_cut_off || has_records);
        match self.machine.still_allows(id, now) {
            false if may_have_acted => Some(Input::Unknown(id)),
            true if may_have_acted || read_only || !self.machine.is_overtaken(id) => None,
            _ => Some(Input::Model(id, Box::new(ModelInput::Outdated))),
        }
    }

    /// Stops work that has no task.
    fn hold(&mut self, visit: u64, error: Error) {
        let stop = error.clone().into();
        self.note(Entry::Stopped { visit, stop });
        self.actions.push_back(Action::Stopped(error));
    }

    /// Gives the machine the text of the turns that are under way, other than one that `input` ends.
    pub(super) fn lend_streamed(&mut self, input: &Input<M>) -> Vec<(WorkId, Streamed)> {
        let is_under_way =
            |task: &&Task| !matches!(input, Input::Model(id, _) if id.0 == task.visit);
        let turns = self.tasks.iter().filter(is_under_way);
        let turns = turns.filter_map(|task| Some((WorkId(task.visit), task.streamed.as_ref()?)));
        let turns = turns.filter(|(_, it)| !it.text.is_empty());
        let lent = Vec::from_iter(turns.map(|(id, it)| (id, it.clone())));
        self.machine.set_streamed(&lent);
        lent
    }

    pub(super) fn end(&mut self, task: &Task) {
        if task.streamed.is_some() && !task.is_kept {
            self.release_now(Action::Void(task.id));
        }
        self.release_now(Action::Cancel(task.id));
    }

    /// Acts on what the last step has for the driver.
    pub(super) fn take_news(&mut self) {
        let news = self.machine.take_news();
        for task in &mut self.tasks {
            task.is_kept |= news.kept.contains(&WorkId(task.visit));
        }
        for (state, id, progress) in news.progress {
            let state = &M::chart().states[state].name;
            self.actions
                .push_back(Action::Progress(state, id.0, Box::new(progress)));
        }
        for (id, error) in news.failures {
            if let Some(state) = self.machine.model_state(id) {
                let state = M::chart().states[state].name.clone();
                self.hold(id.0, Error::Model { state, error });
            }
        }
    }
}
