use agent_core::tool;

/// Greets.
#[tool]
async fn greet(name: &str, (row, column): (u8, u8), title: impl ToString) -> String {
    format!("{} {name} at {row}, {column}", title.to_string())
}

fn main() {
    let _ = greet();
}
