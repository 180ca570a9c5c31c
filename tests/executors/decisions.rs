//! A model picks an event.

use agent_core::decide::{Decision, DecisionError, Question};
use agent_core::invocation::{Answer, Budget, DecidedBy, Progress};
use agent_core::model::{ErrorKind, Message, Model, ModelError, Scripted, ToolChoice, Turn};
use agent_core::{Failure, Invocation, Machine, Prompt, ToolLoop, decide, machine};
use serde_json::json;

use crate::fixtures::*;
use crate::server::{Reply, Server};

machine!(
    #[derive(Default)]
    pub struct Claim {
        pub limit: u32,
        pub may_escalate: bool,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub enum ClaimEvent {
        /// Offer a sum.
        Propose { cents: u32 },
        /// Pay in parts.
        Split { now: u32, later: u32 },
        /// Turn it down.
        Reject,
        /// Pass it on.
        Escalate,
        #[host]
        SignOff,
    }

    #[initial]
    fn Deciding() {
        match event {
            #[reason = "{cents} is over the limit"]
            Propose { cents } if cents <= ctx.limit => Proposed { cents },
            Split { now, later } => Proposed {
                cents: now.saturating_add(later),
            },
            Reject => Closed,
            #[reason = "nobody is on duty"]
            Escalate if ctx.may_escalate => Closed,
            SignOff => Paid,
        }
    }

    fn Proposed(cents: u32) {
        match event {
            Reject => Closed,
            SignOff => Paid,
        }
    }

    #[terminal]
    fn Paid();

    #[terminal]
    fn Closed();
);

use ClaimEvent::{Escalate, Propose, Reject, SignOff, Split};

pub fn claim() -> Machine<Claim> {
    Claim {
        limit: 100,
        may_escalate: false,
    }
    .start()
}

pub fn prompt() -> Prompt<ClaimEvent> {
    Prompt::new("Decide.")
}

fn propose(cents: u32) -> Turn {
    Turn::call("send_event_Propose", json!({ "cents": cents }))
}

fn reject() -> Turn {
    Turn::call("send_event_Reject", "")
}

async fn ask(
    model: &impl Model,
    prompt: Prompt<ClaimEvent>,
) -> Result<Decision<ClaimEvent>, DecisionError> {
    decide(model, &claim(), prompt, &Invocation::new()).await
}

fn offered(model: &Scripted) -> Vec<String> {
    model.requests()[0]
        .tools
        .iter()
        .map(|tool| tool.name().replace("send_event_", ""))
        .collect()
}

#[tokio::test]
async fn host_events_and_those_that_guards_rule_out_are_not_offered() {
    let (model, (seen, progress)) = (Scripted::new([propose(50)]), std::sync::mpsc::channel());
    let call = Invocation::new().with_observer(move |it| seen.send(it.clone()).unwrap());
    let earlier = [
        Message::user("My kettle broke."),
        Message::assistant("I see."),
        Message::user("Well?"),
    ];
    let decision = decide(
        &model,
        &claim(),
        Prompt::new(earlier).system("Be fair."),
        &call,
    )
    .await
    .unwrap();
    assert_eq!(
        (decision.event, decision.by),
        (Some(Propose { cents: 50 }), DecidedBy::Model)
    );
    assert_eq!(offered(&model), ["Propose", "Split", "Reject"]);
    assert_eq!(
        (
            model.requests()[0].tool_choice,
            model.requests()[0].messages.len()
        ),
        (ToolChoice::Required, 4)
    );
    assert_valid(&decision.transcript.messages);

    let progress: Vec<_> = progress.try_iter().collect();
    let [
        Progress::Offered { events, withheld },
        Progress::Arguments { .. },
        Progress::Turn { .. },
        Progress::Decided { event, .. },
    ] = &progress[..]
    else {
        panic!("{progress:?}")
    };
    assert_eq!(
        (events.len(), event.as_deref(), &*withheld[0].event),
        (3, Some("Propose"), "Escalate")
    );
    assert!(withheld[0].reason.contains("nobody is on duty"));
}

#[tokio::test]
async fn each_kind_of_bad_reply_is_explained_and_asked_again() {
    for (reply, code, told) in [
        (
            Turn::call("refund", "{}"),
            "unknown_tool",
            "send_event_Reject",
        ),
        (
            Turn::call("send_event_SignOff", "{}"),
            "unknown_tool",
            "no tool named",
        ),
        (
            Turn::call("send_event_Propose", r#"{"cents": -1}"#),
            "invalid_arguments",
            "`cents`",
        ),
        (
            Turn::call("send_event_Propose", "{"),
            "invalid_arguments",
            "not valid JSON",
        ),
        (propose(500), "refused", "500 is over the limit"),
        (
            Turn::call("send_event_Escalate", "{}"),
            "refused",
            "nobody is on duty",
        ),
        (Turn::text("Reject it."), "no_call", "must call a tool"),
        (
            propose(5).and_call("send_event_Reject", "{}"),
            "several_calls",
            "choose one",
        ),
        (
            propose(5).and_call("send_event_Propose", r#"{"cents": 6}"#),
            "several_calls",
            "choose one",
        ),
    ] {
        let model = script([reply, reject()]);
        let decision = ask(&model, prompt()).await.unwrap();
        assert_eq!(
            (
                decision.event,
                &*decision.transcript.attempts[0].problem.code
            ),
            (Some(Reject), code)
        );
        let again = &model.requests()[1].messages;
        assert_valid(again);
        assert!(again.last().unwrap().text().contains(told), "{again:?}");
    }
}

#[tokio::test]
async fn the_same_call_twice_is_one_choice() {
    let model = script([propose(5).and_call("send_event_Propose", r#"{ "cents" : 5 }"#)]);
    assert_eq!(
        ask(&model, prompt()).await.unwrap().event,
        Some(Propose { cents: 5 })
    );
}

#[tokio::test]
async fn after_three_attempts_the_error_lists_them_all() {
    let model = script([
        Turn::text("Hm."),
        propose(500),
        Turn::call("x", ""),
        reject(),
    ]);
    let error = ask(&model, prompt()).await.unwrap_err();
    let replies: Vec<_> = error
        .attempts()
        .iter()
        .map(|attempt| &attempt.reply)
        .collect();
    assert_eq!(
        replies,
        ["Hm.", r#"send_event_Propose({"cents":500})"#, "x()"]
    );
    assert!(Failure::from(error).message.contains("attempt 2: refused"));
    assert_eq!(
        ask(&model, prompt().attempts(4)).await.unwrap().event,
        Some(Reject)
    );
}

#[tokio::test]
async fn a_server_that_refuses_tool_choice_or_a_bad_call_is_survived() {
    let bad_call =
        json!({"error": {"message": "Failed to call a function.", "code": "tool_use_failed"}});
    let server = Server::replying([
        Reply::error(400, "this model does not support this tool_choice"),
        Reply::new(400, bad_call),
        Reply::call("send_event_Reject", "{}"),
    ])
    .await;
    let decision = ask(&server.model(), prompt()).await.unwrap();
    assert_eq!(
        (
            decision.event,
            &*decision.transcript.attempts[0].problem.code
        ),
        (Some(Reject), "malformed")
    );
}

#[tokio::test]
async fn a_fallback_follows_a_failure_if_the_machine_accepts_it() {
    let down = Scripted::from_fn(|_| Err(ModelError::new(ErrorKind::Server, "down")));
    for model in [script([]), down] {
        let decision = ask(&model, prompt().fallback(Reject)).await.unwrap();
        assert_eq!(
            (decision.event, decision.by),
            (Some(Reject), DecidedBy::Fallback)
        );
        assert!(matches!(
            ask(&model, prompt().fallback(Escalate)).await,
            Err(DecisionError::Unanswered(_))
        ));
    }
}

#[tokio::test]
async fn a_prompt_that_does_not_suit_the_machine_fails_before_any_request() {
    let model = script([]);
    for (prompt, words) in [
        (prompt().fallback(SignOff), "#[host]"),
        (prompt().only(["Rejekt"]), "no event \"Rejekt\""),
    ] {
        assert!(
            matches!(ask(&model, prompt).await, Err(DecisionError::BadPrompt(problem)) if problem.contains(words))
        );
    }
    let error = ask(&model, prompt().only(["Escalate", "SignOff"]))
        .await
        .unwrap_err();
    assert!(
        matches!(error, DecisionError::NothingToOffer(_))
            && error.to_string().contains("nobody is on duty")
    );
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn the_model_may_decline_only_where_the_prompt_says_so() {
    let model = script([Turn::text(""), Turn::text("I need the receipt.")]);
    let decision = ask(&model, prompt().may_decline()).await.unwrap();
    assert_eq!(
        (decision.event, &*decision.transcript.text),
        (None, "I need the receipt.")
    );
    assert_eq!(model.requests()[0].tool_choice, ToolChoice::Auto);
}

#[tokio::test]
async fn a_prompt_can_choose_its_model() {
    let (usual, special) = (script([]), script([reject()]));
    assert_eq!(
        ask(&usual, prompt().model(special)).await.unwrap().event,
        Some(Reject)
    );
    assert!(usual.requests().is_empty());
}

#[tokio::test]
async fn a_lone_choice_needs_no_request_but_counts_as_a_call() {
    let (model, call) = (
        script([propose(5)]),
        Invocation::new().with_budget(Budget::new().max_calls(1)),
    );
    let lone = || prompt().only(["Reject"]).take_only_choice();
    let decision = decide(&model, &claim(), lone(), &call).await.unwrap();
    assert_eq!(
        (decision.event, decision.by, model.requests().len()),
        (Some(Reject), DecidedBy::OnlyChoice, 0)
    );
    assert_eq!(
        Failure::from(decide(&model, &claim(), lone(), &call).await.unwrap_err()).code,
        "budget"
    );

    let with_payload = ask(&model, prompt().only(["Propose"]).take_only_choice())
        .await
        .unwrap();
    assert_eq!(with_payload.by, DecidedBy::Model);
}

#[tokio::test]
async fn an_event_that_the_host_left_out_is_refused_though_the_machine_would_take_it() {
    let model = script([reject(), propose(5)]);
    let decision = ask(&model, prompt().only(["Propose"])).await.unwrap();
    assert_eq!(
        (offered(&model), decision.event),
        (vec!["Propose".into()], Some(Propose { cents: 5 }))
    );
}

#[tokio::test]
async fn only_candidates_that_the_machine_accepts_are_offered_or_taken() {
    let model = script([propose(20), propose(500), propose(50)]);
    let candidates = [10, 50, 50, 500]
        .map(|cents| Propose { cents })
        .into_iter()
        .chain([SignOff]);
    let decision = ask(&model, prompt().candidates(candidates).strict())
        .await
        .unwrap();
    let tool = &model.requests()[0].tools[0];
    assert_eq!((offered(&model).len(), tool.is_strict()), (1, true));
    assert_eq!(
        tool.parameters()["properties"]["cents"]["enum"],
        json!([10, 50])
    );
    assert_eq!(decision.event, Some(Propose { cents: 50 }));
    assert!(
        decision.transcript.attempts[1]
            .problem
            .message
            .contains("500 is over the limit")
    );
}

#[tokio::test]
async fn fields_of_different_candidates_cannot_be_mixed() {
    let split =
        |now: u32, later: u32| Turn::call("send_event_Split", json!({"later": later, "now": now}));
    let model = script([split(1, 4), split(3, 4)]);
    let decision = ask(
        &model,
        prompt().candidates([Split { now: 1, later: 2 }, Split { now: 3, later: 4 }]),
    )
    .await;
    assert_eq!(decision.unwrap().event, Some(Split { now: 3, later: 4 }));
    assert!(
        model.requests()[0].tools[0]
            .description()
            .contains(r#"{"now":1,"later":2}"#)
    );
}

#[tokio::test]
async fn a_loop_that_has_tools_or_adds_them_is_an_error_before_any_request() {
    let tool = echo(Log::default());
    let hooked = ToolLoop::new().before_turn(|turn| turn.tools.push(echo(Log::default())));
    for settings in [ToolLoop::new().tools(tool), hooked] {
        let model = script([reject()]);
        let prompt = Prompt::with_loop(settings, "Go.").only(["Reject"]);
        let asked = ask(&model, prompt.take_only_choice().fallback(Reject)).await;
        let failure = agent_core::Failure::from(asked.unwrap_err());
        assert_eq!((&*failure.code, model.requests().len()), ("setup", 0));
        assert!(failure.message.contains("offer them in `match model!(..)`"));
    }
}

#[tokio::test]
async fn a_transcript_that_paused_among_tools_keeps_its_calls_and_runs_no_more() {
    let log = Log::default();
    let tools = ToolLoop::new().tools([echo(log.clone()), pay(log.clone())]);
    let model = script([say("look").and_call("pay", r#"{"cents": 500}"#), propose(5)]);
    let mut paused = run(&tools, &model).await;
    let key = paused.requests().remove(0).key;
    paused.answer(&key, Answer::Approve).unwrap();
    let decision = ask(&model, Prompt::new(paused)).await.unwrap();
    assert_eq!(codes(&decision.transcript), ["ok", "unknown_tool"]);
    assert_eq!(
        (decision.event, log.entries().len()),
        (Some(Propose { cents: 5 }), 1)
    );
}

#[tokio::test]
async fn a_question_outlives_its_machine_and_its_caller_has_the_last_word() {
    let question = Question::new(claim().as_of(std::time::SystemTime::now()), prompt());
    let model = script([propose(5), reject()]);
    let check = |event| async move {
        if event == Reject {
            Ok(event)
        } else {
            Err("too late".into())
        }
    };
    let decision =
        tokio::spawn(async move { question.ask(&model, &Invocation::new(), check).await })
            .await
            .unwrap()
            .unwrap();
    assert_eq!(
        (
            decision.event,
            &*decision.transcript.attempts[0].problem.message
        ),
        (Some(Reject), "too late")
    );
}

#[tokio::test]
async fn a_model_that_rambles_to_the_token_limit_is_asked_again() {
    let cut = json!({"choices": [{"message": {"content": "Well, so"}, "finish_reason": "length"}]});
    let server = Server::replying([
        Reply::new(200, &cut),
        Reply::call("send_event_Reject", "{}"),
        Reply::new(200, &cut),
    ])
    .await;
    let decision = ask(&server.model(), prompt()).await.unwrap();
    assert_eq!(
        (
            decision.event,
            &*decision.transcript.attempts[0].problem.code
        ),
        (Some(Reject), "truncated")
    );

    let text = agent_core::generate::text(&server.model(), "A story.", &Invocation::new()).await;
    assert_eq!(
        (
            &*Failure::from(text.unwrap_err()).code,
            server.requests().len()
        ),
        ("truncated", 3)
    );
}
