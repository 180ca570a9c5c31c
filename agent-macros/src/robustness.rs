//! No input makes `machine!` panic, hang or run out of stack, and no real code is refused for its size.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::format_ident;

/// Less than the 8 MB that rustc and rust-analyzer give a macro.
const STACK: usize = 6 << 20;
const TOO_LARGE: &str = "too long or too deeply nested";

/// Every feature of the language, with no mistake.
const SAMPLE: &str = r#"
    /// A desk.
    #[derive(Clone, Debug)]
    #[machine(handles, version = 2, state_derive(Debug))]
    pub struct Desk { limit: u32, notes: Vec<Note> }

    #[serde(rename_all = "snake_case")]
    pub enum DeskEvent {
        /// Propose.
        Propose { cents: u32, note: Note },
        #[host] SignOff { seen: Seen },
        #[serde(rename = "PAUSE", alias = "HOLD")] Pause,
        Resume,
        #[allow(unused_event)] Spare,
    }

    pub trait DeskActors {
        async fn check(&self, cents: u32, call: &Invocation) -> Result<bool, Failure>;
        async fn pay(&self) -> u32 { 1 }
    }

    #[initial]
    #[tag(open)]
    fn Deciding(#[default(3)] tries: u8) {
        fn entry() { ctx.notes.clear(); }
        match event {
            #[reason = "{cents} is over {ctx.limit}"]
            Propose { cents, note } if tries > 0 && cents <= ctx.limit => {
                ctx.notes.push(note);
                Checking { cents }
            }
            Resume | Pause => raise!(Propose { cents: 1, note: Note::at(now!()) }),
            SignOff => Back,
        }
    }

    #[parallel]
    fn Checking(#[default] cents: u32) {
        fn Fraud() {
            #[initial]
            fn Asking() {
                match check(cents).await {
                    Ok(true) => Clear,
                    Ok(_) | Err(_) => Deciding,
                }
            }
            #[terminal]
            fn Clear();
        }
        fn Stock(#[default] seen: u8) {
            #[initial]
            fn Counting() { if seen > 1 { Counted } else if seen == 0 { Deciding { tries: 1 } } }
            #[terminal]
            fn Counted();
            #[history]
            #[allow(unreachable_state)]
            fn Again() { Counted }
        }
        #[history(deep)]
        fn Back();
        fn exit() { ctx.limit -= 1; }
        match event {
            done!() => Waiting,
            after!(Duration::from_secs(5)) => Deciding,
        }
    }

    fn Waiting() { match event { SignOff => Paying } }

    #[only_after(SignOff)]
    fn Paying() { match pay().await { total => Paid { total } } }

    #[terminal]
    fn Paid(total: u32);
"#;

/// What mutation inserts besides the sample's own tokens.
const SPARE: &str = r#"
    _ Self self super crate r#fn r#Raw Ünï 日本 __ _1 é entry exit state return else let impl dyn mut
    ? ; , . .. : = > - < | & # ! @ $ 'a 0 1.5 "" "{" "{a.}" "{0.x}" 'x' () [] {} [initial] [history]
    [terminal] [parallel] [host] [final] [tag(_1, self_, r#fn)] [serde(rename_all = "")] [a::b] [cfg(x)]
"#;

fn trees(source: &str) -> Vec<TokenTree> {
    Vec::from_iter(source.parse::<TokenStream>().unwrap())
}

/// The messages of the errors in the expansion of `input`.
fn errors_in(input: TokenStream) -> Vec<String> {
    let output = Vec::from_iter(crate::expand(format_ident!("agent_core").into(), input));
    let is_error =
        |call: &&[TokenTree]| matches!(&call[0], TokenTree::Ident(it) if it == "compile_error");
    output
        .windows(3)
        .filter(is_error)
        .map(|call| call[2].to_string())
        .collect()
}

fn errors(source: String) -> Vec<String> {
    let thread = std::thread::Builder::new().stack_size(STACK);
    let expansion = thread.spawn(move || errors_in(source.parse().unwrap()));
    expansion.unwrap().join().unwrap()
}

/// Every token and group at every depth.
fn flatten(trees: &[TokenTree], all: &mut Vec<TokenTree>) {
    for tree in trees {
        all.push(tree.clone());
        if let TokenTree::Group(group) = tree {
            flatten(&Vec::from_iter(group.stream()), all);
        }
    }
}

/// Makes one change, at the token that is `target` steps into a walk of the trees.
fn mutate(
    trees: &mut Vec<TokenTree>,
    target: &mut usize,
    spare: &[TokenTree],
    random: &mut fastrand::Rng,
) -> bool {
    for at in 0..trees.len() {
        if *target == 0 {
            let other = spare[random.usize(..spare.len())].clone();
            let end = trees.len().min(at + random.usize(1..8));
            match random.u8(..8) {
                0 => drop(trees.remove(at)),
                1 => drop(trees.drain(at..end)),
                2 => trees.truncate(at),
                3 => trees.insert(at, other),
                4 => trees.swap(at, end - 1),
                5 => trees.extend_from_within(at..end),
                6 => trees[at] = Group::new(Delimiter::None, trees[at].clone().into()).into(),
                _ => trees[at] = other,
            }
            return true;
        }
        *target -= 1;
        if let TokenTree::Group(group) = &trees[at] {
            let mut inner = Vec::from_iter(group.stream());
            if mutate(&mut inner, target, spare, random) {
                trees[at] = Group::new(group.delimiter(), inner.into_iter().collect()).into();
                return true;
            }
        }
    }
    false
}

#[test]
fn no_mutation_of_a_machine_makes_the_macro_panic() {
    let rounds = std::env::var("MUTATIONS").map_or(400, |it| it.parse().unwrap());
    assert_eq!(errors(SAMPLE.to_owned()), [""; 0]);
    let (mut own, odd) = (Vec::new(), trees(SPARE));
    flatten(&trees(SAMPLE), &mut own);
    let mut refused = 0;
    for seed in 0..rounds {
        let (mut random, mut input) = (fastrand::Rng::with_seed(seed), trees(SAMPLE));
        for _ in 0..random.u8(1..6) {
            let spare = if random.bool() { &own } else { &odd };
            mutate(
                &mut input,
                &mut random.usize(..own.len()),
                spare,
                &mut random,
            );
        }
        let input: TokenStream = input.into_iter().collect();
        let expand = std::panic::AssertUnwindSafe(|| errors_in(input.clone()));
        let errors = std::panic::catch_unwind(expand);
        let errors = errors.unwrap_or_else(|_| panic!("seed {seed}: {input}"));
        refused += u64::from(!errors.is_empty());
    }
    assert!(refused > rounds / 2 && refused < rounds, "{refused}");
}

#[test]
fn any_name_can_be_any_identifier() {
    for name in [
        "Desk",
        "DeskEvent",
        "Propose",
        "Stock",
        "Deciding",
        "seen",
        "cents",
        "check",
        "open",
    ] {
        for odd in [
            "r#fn", "r#Raw", "Ünï", "日本", "__", "_1", "Crate", "Self_", "ß",
        ] {
            errors(SAMPLE.replace(name, odd));
        }
    }
    assert_eq!(errors(SAMPLE.replace("Stock", "r#Stock")), [""; 0]);
}

fn with_action(code: &str) -> String {
    format!(
        "struct M; enum E {{ Go }} #[initial] fn A() {{ match event {{ Go => {{ {code}; A }} }} }}"
    )
}

#[test]
fn deep_code_is_expanded_or_refused_and_never_overflows_the_stack() {
    // What stands first, what is repeated, the middle, and what closes each repeat.
    let shapes = [
        ("", "(", "1", ")"),
        ("", "[", "1", "]"),
        ("", "{", "1", "}"),
        ("", "f(0, ", "1", ")"),
        ("", "m!(", "1", ")"),
        ("", "S { a: ", "1", "}"),
        ("", "match a { _ => ", "1", "}"),
        ("", "fn f() {", "", "}"),
        ("", "mod m {", "", "}"),
        ("", "-", "1", ""),
        ("", "& ", "1", ""),
        ("", "&", "1", ""),
        ("", "||", "1", ""),
        ("let a: ", "&", "u8", ""),
        ("let ", "&", "a", ""),
        ("", "- #[a] ", "1", ""),
        ("", "return ", "1", ""),
        ("", "|| ", "1", ""),
        ("", "|a, b| ", "1", ""),
        ("", "a = ", "1", ""),
        ("", ".. ", "1", ""),
        ("", "a + ", "1", ""),
        ("a = ", "{} + ", "1", ""),
        ("a", "", "", "?"),
        ("a", "", "", ".f()"),
        ("a", "", "", " as u8"),
        ("", "if a {} else ", "{}", ""),
        ("", "if ", "a", " {}"),
        ("", "match ", "a", " {}"),
        ("", "for S {} in ", "a", " {}"),
        ("let a: ", "V<", "u8", ">"),
        ("let a: ", "V<u8, ", "u8", ">"),
        ("let a: ", "<", "u8", " as T>::A"),
        ("let a: ", "& ", "u8", ""),
        ("let a: ", "(", "u8", ",)"),
        ("let a: ", "fn() -> ", "u8", ""),
        ("let a: ", "impl Fn() -> ", "u8", ""),
        ("let a: ", "V<A = ", "u8", ">"),
        ("let a: ", "impl T<A: ", "T", ">"),
        ("let a: ", "*const ", "u8", ""),
        ("let ", "& ", "a", ""),
        ("let ", "a @ ", "a", ""),
        ("let ", "S(", "a", ")"),
        ("use ", "a::", "a", ""),
    ];
    for (first, open, middle, close) in shapes {
        let is_refused = |depth: usize| {
            println!("{open}{close}, {depth} deep");
            let code = format!(
                "{first}{}{middle}{}",
                open.repeat(depth),
                close.repeat(depth)
            );
            errors(with_action(&code))
                .iter()
                .any(|it| it.contains(TOO_LARGE))
        };
        // The search ends by expanding the deepest that is let through.
        let depths = Vec::from_iter(0..3000);
        let limit = depths.partition_point(|&depth| !is_refused(depth));
        assert!((30..3000).contains(&limit), "{open}{close}: {limit}");
    }
}

#[test]
fn long_code_is_not_refused() {
    let many = |each: &str, count| each.repeat(count);
    for code in [
        many("let a = b.c(d) + 1;", 2000),
        many("if a < b { c } ", 2000),
        format!(
            "[{}]",
            many("a < b.c(), 1 << 3, a | b, |x, y| x, f::<A, B>(), ", 60)
        ),
        format!("[{}]", many("(1, \"one\"), ", 5000)),
        format!("match a {{ {} }}", many("1 | 2 if a < b => {} ", 2000)),
        format!(
            "json!({{ {} }})",
            many("\"key\": { \"a\": [1, 2] }, ", 2000)
        ),
        format!("a{}", many(".step(|x| x + 1)", 150)),
        format!("{} {{}}", many("if ctx.a == 1 && b { c } else ", 150)),
        format!("{} let a = 1", many("/// A line.\n", 2000)),
    ] {
        assert_eq!(errors(with_action(&code)), [""; 0], "{}", &code[..60]);
    }
}

fn ring(states: usize) -> String {
    let state = |at| {
        format!(
            "fn S{at}() {{ match event {{ Go => S{} }} }}",
            (at + 1) % states
        )
    };
    format!(
        "struct M; enum E {{ Go }} #[initial] {}",
        (0..states).map(state).collect::<String>()
    )
}

fn nest(depth: usize) -> String {
    let open: String = (0..depth)
        .map(|at| format!("#[initial] fn S{at}(#[default] a{at}: u8) {{"))
        .collect();
    let arms = "match event { Go if f(g(h(a0.b().c(|d| d + 1)))) => S0 }";
    format!(
        "struct M; enum E {{ Go }} {open} {arms} {}",
        "}".repeat(depth)
    )
}

fn regions(count: usize) -> String {
    let all: String = (0..count).map(|at| format!("fn R{at}() {{}}")).collect();
    format!(
        "struct M; enum E {{ Go }} #[initial] #[parallel] fn P() {{ {all} match event {{ Go => P }} }}"
    )
}

#[test]
fn a_machine_at_a_limit_is_accepted() {
    for source in [
        ring(4000),
        nest(32),
        regions(agent_chart::table::MAX_REGIONS - 1),
    ] {
        assert_eq!(errors(source), [""; 0]);
    }
}

#[test]
fn a_machine_past_a_limit_gets_one_error_that_states_it() {
    let events: String = (0..4001).map(|at| format!("E{at},")).collect();
    let arms = "Go if a => A,".repeat(30_001);
    for (source, limit) in [
        (ring(4001), "4000 states"),
        (nest(33), "32 deep"),
        (regions(agent_chart::table::MAX_REGIONS), "regions"),
        (
            format!("struct M; enum E {{ {events} }} #[initial] fn A() {{}}"),
            "4000 events",
        ),
        (
            format!("struct M; enum E {{ Go }} #[initial] fn A() {{ match event {{ {arms} }} }}"),
            "30000 arms",
        ),
    ] {
        let errors = errors(source);
        assert!(
            matches!(&errors[..], [only] if only.contains(limit)),
            "{errors:?}"
        );
    }
}

#[test]
fn thousands_of_mistakes_are_all_reported() {
    assert_eq!(errors(ring(2000).replace("=> S", "=> Missing")).len(), 2000);
    let fields = "a: u8 b: u8, ".repeat(2000);
    assert!(errors(ring(2).replace("M;", &format!("M {{ {fields} }}"))).len() >= 2000);
    let arms = format!("Go => a b, {}", "c, ".repeat(20_000));
    assert!(!errors(ring(2).replace("Go => S0", &arms)).is_empty());
}
