//! Explains Rust that has no meaning in a guard or an action.

use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{BinOp, Expr, Stmt, Token};

use super::code::Site;
use crate::report::{Loss, Report};

const MUTATES: &str = "a guard only looks: `can` runs it too, and a refused event changes nothing\nhelp: make the change in the arm's body";

/// Methods of the standard collections that change them.
pub(super) const MUTATORS: [&str; 14] = [
    "pop",
    "pop_front",
    "pop_back",
    "pop_first",
    "pop_last",
    "push",
    "push_back",
    "push_str",
    "insert",
    "remove",
    "drain",
    "retain",
    "get_mut",
    "iter_mut",
];

/// Reports each misuse in an expression, and says whether there was one.
pub(super) fn in_expression(expression: &Expr, site: Site, report: &mut Report) -> bool {
    let mut finder = Finder::new(site, report);
    if site == Site::Guard {
        for part in conjuncts(expression) {
            match part {
                Expr::Assign(assign) => finder.found(
                    assign.eq_token,
                    "a guard only looks, and this assigns\nhelp: to compare, write `==`",
                ),
                _ => finder.visit_expr(part),
            }
        }
    } else {
        finder.visit_expr(expression);
    }
    finder.any
}

pub(super) fn in_statements(statements: &[Stmt], report: &mut Report) -> bool {
    let mut finder = Finder::new(Site::Action, report);
    statements.iter().for_each(|each| finder.visit_stmt(each));
    finder.any
}

/// The operands of `a && b && c`.
pub(super) fn conjuncts(mut guard: &Expr) -> Vec<&Expr> {
    let mut parts = Vec::new();
    while let Expr::Binary(both) = guard
        && let BinOp::And(_) = both.op
    {
        parts.push(&*both.right);
        guard = &both.left;
    }
    parts.push(guard);
    parts.reverse();
    parts
}

pub(super) fn is_assignment(op: &BinOp) -> bool {
    use BinOp::*;
    matches!(
        op,
        AddAssign(_)
            | SubAssign(_)
            | MulAssign(_)
            | DivAssign(_)
            | RemAssign(_)
            | BitXorAssign(_)
            | BitAndAssign(_)
            | BitOrAssign(_)
            | ShlAssign(_)
            | ShrAssign(_)
    )
}

fn is_in_context(place: &Expr) -> bool {
    match place {
        Expr::Path(path) => path.path.is_ident("ctx"),
        Expr::Field(field) => is_in_context(&field.base),
        Expr::Index(index) => is_in_context(&index.expr),
        Expr::Paren(inner) => is_in_context(&inner.expr),
        Expr::Unary(inner) => is_in_context(&inner.expr),
        _ => false,
    }
}

fn mutates(call: &syn::ExprMethodCall) -> bool {
    let method = call.method.to_string();
    let changes = MUTATORS.contains(&method.as_str()) || (method == "take" && call.args.is_empty());
    changes && matches!(*call.receiver, Expr::Field(_)) && is_in_context(&call.receiver)
}

struct Finder<'a> {
    site: Site,
    report: &'a mut Report,
    any: bool,
}

impl<'a> Finder<'a> {
    fn new(site: Site, report: &'a mut Report) -> Self {
        Finder {
            site,
            report,
            any: false,
        }
    }

    fn found(&mut self, tokens: impl ToTokens, message: &str) {
        self.any = true;
        self.report.on(tokens, message);
    }
}

impl<'ast> Visit<'ast> for Finder<'_> {
    fn visit_expr(&mut self, expression: &'ast Expr) {
        let in_guard = self.site == Site::Guard;
        match expression {
            // These have their own `return`, `?` and `.await`.
            Expr::Closure(_) | Expr::Async(_) => {}
            Expr::Try(inner) if !matches!(*inner.expr, Expr::Await(_)) => self.found(
                inner.question_token,
                "a step cannot fail, so `?` has nowhere to go\nhelp: do what can fail in an actor, and give its `Err` an arm; or rule the failure out in a guard",
            ),
            Expr::Return(inner) => {
                self.report.lose(Loss::Target);
                self.found(
                    inner.return_token,
                    "a step cannot be cut short with `return`\nhelp: write an arm for each case, with guards; an arm's last expression is its next state",
                );
            }
            Expr::Await(inner) => {
                self.report.lose(Loss::Call);
                self.found(
                    inner.await_token,
                    "a step is synchronous, so it cannot `.await`\nhelp: declare an actor, and wait for it in a state with `match actor(..).await`",
                );
            }
            Expr::Path(name) if name.path.is_ident("self") => self.found(
                name,
                "a state has no `self`\nhelp: the machine's struct is `ctx`",
            ),
            Expr::MethodCall(call) if in_guard && mutates(call) => self.found(call, MUTATES),
            Expr::Assign(assign) if in_guard && is_in_context(&assign.left) => self.found(assign, MUTATES),
            Expr::Binary(change) if in_guard && is_assignment(&change.op) && is_in_context(&change.left) => {
                self.found(change, MUTATES);
            }
            Expr::Reference(borrow) if in_guard && borrow.mutability.is_some() && is_in_context(&borrow.expr) => {
                self.found(borrow, MUTATES);
            }
            _ => visit::visit_expr(self, expression),
        }
    }

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        if call.path.is_ident("run") && call.tokens.is_empty() {
            let message = "`run!()` is the whole of a tool's arm, or what that matches on\nhelp: write `tool => match run!() { Ok(value) => .., Err(error) => .. }` in `match model!(..)`";
            return self.found(call, message);
        }
        if call.path.is_ident("model") {
            self.report.lose(Loss::Arms);
            let message = "a model is something that a state waits for\nhelp: write `match model!(..) { .. }` in the state's own body";
            return self.found(&call.path, message);
        }
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        for argument in arguments.iter().flatten() {
            Visit::visit_expr(self, argument);
        }
    }

    fn visit_item(&mut self, _: &'ast syn::Item) {}
}
