"""One large flat machine, written in each library's language.

Each state has three arms: a plain one, one with a guard and one with an action. Each program
sends the same events and prints where it ended, which `walk` works out independently.
"""

EVENTS = 12
SENDS = 5000


def chart(states, edit):
    """For each state, `(event, target)` of its three arms. `edit` moves one arm's target."""
    rows = [
        [((s + 4 * arm) % EVENTS, (s + hop) % states) for arm, hop in enumerate((1, 7, 3))]
        for s in range(states)
    ]
    rows[states // 2][1] = (rows[states // 2][1][0], edit % (states // 2))
    return rows


def walk(rows):
    state, count, x = 0, 0, 1
    for _ in range(SENDS):
        x = x * 75 % 65537
        for arm, (event, target) in enumerate(rows[state]):
            if event == x % EVENTS and (arm != 1 or count % 2 == 0):
                state, count = target, count + (arm == 2)
                break
    return f"S{state} {count}"


VARIANTS = ", ".join(f"E{event}" for event in range(EVENTS))
METHODS = """
impl Big {
    fn even(&self) -> bool { self.count % 2 == 0 }
    fn add_one(&mut self) { self.count += 1; }
}"""


def main(event_type, start, send, count):
    events = ", ".join(f"{event_type}::E{event}" for event in range(EVENTS))
    return f"""
fn main() {{
    let mut machine = {start};
    let mut x = 1;
    for _ in 0..{SENDS} {{
        x = x * 75 % 65537;
        let event = [{events}].into_iter().nth(x % {EVENTS}).unwrap();
        let _ = machine.{send};
    }}
    println!("{{:?}} {{}}", machine.state(), machine.{count});
}}
"""


def our_states(rows, model_of=lambda state: "", first_arm=""):
    return "".join(
        f"""
    {"" if state else "#[initial]"}
    fn S{state}() {{{model_of(state)}
        match event {{{"" if state else first_arm}
            E{plain[0]} => S{plain[1]},
            E{guarded[0]} if ctx.even() => S{guarded[1]},
            E{acting[0]} => {{ ctx.add_one(); S{acting[1]} }}
        }}
    }}"""
        for state, (plain, guarded, acting) in enumerate(rows)
    )


def ours(rows, attribute=""):
    return f"""
agent_core::machine!(
    {attribute}
    struct Big {{ count: u32 }}
    enum BigEvent {{ {VARIANTS} }}
    {our_states(rows)}
);
{METHODS}
{main("BigEvent", "Big { count: 0 }.start()", "send(event)", "context().count")}"""


def ours_with_tools(rows):
    """Every tenth state has a model with a tool of its own, and every other tool is untrusted."""

    def model_of(state):
        arm = f"read_{state} => run!()"
        return "" if state % 10 else f'match model!(ctx.chat, "Read.") {{ {arm} }}'

    tools = "".join(
        f"""
        /// Reads a page.
        #[tool(read_only)] {"" if state % 20 else "#[untrusted]"}
        async fn read_{state}(&self, page: u32) -> String;"""
        for state in range(0, len(rows), 10)
    )
    start = "Big { count: 0, chat: Default::default() }.start()"
    return f"""
agent_core::machine!(
    struct Big {{ count: u32, chat: agent_core::Conversation }}
    enum BigEvent {{ {VARIANTS}, #[host] SignOff {{ seen: agent_core::Seen }} }}
    trait BigActors {{{tools}
    }}
    {our_states(rows, model_of, first_arm="SignOff => Approved,")}
    #[terminal]
    #[only_after(SignOff)]
    fn Approved();
);
{METHODS}
{main("BigEvent", start, "send(event)", "context().count")}"""


def ours_without_serde(rows):
    return ours(rows, "#[machine(serde = false)]")


def statig(rows):
    states = "".join(
        f"""
    #[state]
    fn s{state}(&mut self, event: &Event) -> Outcome<State> {{
        match event {{
            Event::E{plain[0]} => Transition(State::s{plain[1]}()),
            Event::E{guarded[0]} if self.even() => Transition(State::s{guarded[1]}()),
            Event::E{acting[0]} => {{ self.add_one(); Transition(State::s{acting[1]}()) }}
            _ => Handled,
        }}
    }}"""
        for state, (plain, guarded, acting) in enumerate(rows)
    )
    return f"""
use statig::prelude::*;
struct Big {{ count: u32 }}
enum Event {{ {VARIANTS} }}
#[state_machine(initial = "State::s0()", state(derive(Debug)))]
impl Big {{{states}
}}
{METHODS}
{main("Event", "Big { count: 0 }.state_machine()", "handle(&event)", "count")}"""


def smlang(rows):
    arms = "".join(
        f"""
        {"" if state else "*"}S{state} + E{plain[0]} = S{plain[1]},
        S{state} + E{guarded[0]} [even] = S{guarded[1]},
        S{state} + E{acting[0]} / add_one = S{acting[1]},"""
        for state, (plain, guarded, acting) in enumerate(rows)
    )
    return f"""
smlang::statemachine! {{
    derive_states: [Debug],
    transitions: {{{arms}
    }}
}}
struct Big {{ count: u32 }}
impl StateMachineContext for Big {{
    fn even(&self) -> Result<bool, ()> {{ Ok(self.count % 2 == 0) }}
    fn add_one(&mut self) -> Result<(), ()> {{ self.count += 1; Ok(()) }}
}}
{main("Events", "StateMachine::new(Big { count: 0 })", "process_event(event)", "context().count")}"""
