use agent_core::tool;

/// Says it back.
#[tool]
async fn echo<T>(value: T) -> T {
    value
}

fn main() {
    let _ = echo();
}
