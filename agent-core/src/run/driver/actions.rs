//! Carrying out what the engine says.

use std::collections::HashSet;

use super::Driver;
use crate::invocation::HostRequest;
use crate::run::engine::Action;
use crate::run::error::Error;
use crate::run::mailbox::WatcherInput;
use crate::run::meters;
use crate::run::observer::Update;
use crate::run::runnable::Runnable;
use crate::run::updates::updates;

impl<M: Runnable> Driver<M> {
    /// Does all that the engine has to be done. The machine in memory is then the one in the store,
    /// or the run is not ready.
    pub(super) async fn settle(&mut self) {
        let (mut has_moved, mut requests) = (false, Vec::new());
        let mut now = self.shell.now();
        loop {
            self.update_engine(now);
            let shell = &mut self.shell;
            let action = self.engine.next(now, &mut shell.tasks.asker(now));
            let waits = matches!(
                action,
                None | Some(Action::Read(_) | Action::Commit(_) | Action::Post(..))
            );
            if waits {
                shell.tasks.apply_lease(&self.engine, now);
            }
            let Some(action) = action else {
                break;
            };
            shell.has_announced_idle &= !matches!(
                action,
                Action::Start(..) | Action::Tell(..) | Action::Transition(_) | Action::Requests(_)
            );
            match action {
                Action::Read(part) => {
                    let Some(keeper) = &mut shell.keeper else {
                        break;
                    };
                    let id = shell.tasks.run_id();
                    let read = Box::pin(shell.tasks.alongside(keeper.read(&id, part))).await;
                    self.engine.read(read, shell.now());
                    has_moved = true;
                }
                Action::Commit(commit) => {
                    let Some(keeper) = &mut shell.keeper else {
                        break;
                    };
                    let name = &M::chart().name;
                    let committed =
                        Box::pin(shell.tasks.alongside(keeper.commit(*commit, name))).await;
                    if committed.is_ok() && self.engine.has_lapsed() {
                        meters::taken_over(name, 1);
                    }
                    self.engine.committed(committed);
                }
                Action::Post(run, letters) => {
                    let Some(store) = shell.sharing().map(|it| it.store.clone()) else {
                        break;
                    };
                    let posted = Box::pin(shell.tasks.alongside(store.post(&run, letters))).await;
                    self.engine.posted(posted);
                }
                Action::Appended(new) => {
                    (shell.mailbox)
                        .announce_journal(new.are_own, || updates::<M>(&new.entries, new.end));
                }
                Action::Start(task, visit) => {
                    (shell.tasks).start(task, visit, &self.engine, shell.mailbox.clone());
                }
                Action::Void(task) => shell.tasks.void(task),
                Action::Progress(state, visit, progress) => {
                    (shell.tasks).report(
                        (state, visit),
                        *progress,
                        &self.engine,
                        shell.mailbox.clone(),
                    );
                }
                Action::Cancel(task) => shell.tasks.cancel(task),
                Action::Reply(ticket, verdict) | Action::Tell(ticket, verdict) => {
                    if let Some(waiting) = &mut shell.waiting {
                        waiting.answer(ticket, verdict, &self.engine);
                    }
                }
                Action::Transition(transition) => {
                    has_moved = true;
                    shell.mailbox.announce(|| Update::Transition(transition));
                }
                Action::Requests(waiting) => requests.extend(self.publish(waiting)),
                Action::Stopped(error) => {
                    shell.last_stop = Some(Box::new(error.clone()));
                    self.report(error);
                }
                Action::Failed(error) => self.report(error),
            }
            if waits {
                now = self.shell.now();
            }
        }
        for request in requests {
            self.shell.mailbox.announce(|| Update::Request(request));
        }
        if let Some(waiting) = self.shell.waiting.as_mut().filter(|_| has_moved)
            && self.engine.is_ready()
        {
            (waiting.watchers).retain_mut(|it| !it(WatcherInput::Machine(self.engine.machine())));
        }
    }

    /// Shows handles the requests that are `waiting`, and gives those that are new.
    fn publish(&mut self, waiting: Vec<HostRequest>) -> Vec<HostRequest> {
        let mut new = waiting.clone();
        let earlier = std::mem::replace(&mut self.shell.mailbox.contents().requests, waiting);
        let earlier: HashSet<_> = earlier.iter().map(|request| &request.key).collect();
        new.retain(|request| !earlier.contains(&request.key));
        new
    }

    fn report(&mut self, error: Error) {
        self.shell.has_announced_idle = true;
        self.shell
            .mailbox
            .announce(|| Update::Stopped(error.clone()));
        self.shell.unreported.get_or_insert(Box::new(error));
    }
}
