//! What `#[tool]` makes of a function.

use std::time::Duration;

use agent_core::{Failure, Invocation, tool};
use serde_json::json;

/// Finds invoices.
///
/// Newest first.
#[tool(name = "find-invoices", rename_all = "camelCase")]
async fn find(
    /// Whose invoices.
    customer_id: String,
    #[serde(default)]
    #[schemars(range(max = 50))]
    mut page_size: u8,
    r#type: Option<String>,
    call: &Invocation,
) -> String {
    page_size += 1;
    format!(
        "{customer_id} {page_size} {type:?} {}",
        call.key(),
        r#type = r#type
    )
}

#[tokio::test]
async fn docs_and_parameters_become_the_definition() {
    let tool = find();
    let (definition, schema) = (tool.definition(), tool.definition().parameters());
    assert_eq!(
        (definition.name(), definition.description()),
        ("find-invoices", "Finds invoices.\n\nNewest first.")
    );
    assert_eq!(
        schema["properties"]
            .as_object()
            .unwrap()
            .keys()
            .collect::<Vec<_>>(),
        ["customerId", "pageSize", "type"]
    );
    assert_eq!(schema["required"], json!(["customerId"]));
    assert_eq!(
        schema["properties"]["customerId"]["description"],
        "Whose invoices."
    );
    assert!(!schema.to_string().contains("Arguments"), "{schema}");
    let result = tool
        .call(
            &json!({"customerId": "c", "type": "due"}),
            &Invocation::keyed("k"),
        )
        .await;
    assert_eq!(result, Ok(json!(r#"c 1 Some("due") k"#)));
}

#[tokio::test]
async fn an_error_under_an_alias_is_a_failure_and_never_a_result() {
    type Fallible = Result<u8, String>;
    /// Fails.
    #[tool]
    async fn fail() -> Fallible {
        Err("no luck".into())
    }
    assert_eq!(
        fail().call(&json!({}), &Invocation::new()).await,
        Err(Failure::new("error", "no luck"))
    );
}

#[tokio::test(start_paused = true)]
async fn parameters_may_share_names_with_generated_code_under_a_renamed_crate() {
    use agent_core as renamed;
    /// Waits.
    #[tool(crate = renamed, timeout = Duration::from_secs(2), cost = 0.1, parallel, polled, needs_approval)]
    async fn nap(#[state] definition: u64, arguments: u64, call: u64, _: Invocation) {
        tokio::time::sleep(Duration::from_secs(definition + arguments + call)).await;
    }
    let call = Invocation::new();
    assert_eq!(
        nap(0)
            .call(&json!({"arguments": 1, "call": 0}), &call)
            .await,
        Ok(json!(null))
    );
    assert_eq!(
        nap(1)
            .call(&json!({"arguments": 1, "call": 1}), &call)
            .await
            .unwrap_err()
            .code,
        "timeout"
    );
}
