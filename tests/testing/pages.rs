//! The page of a real machine.

use agent_core::{Event, Machine, machine};

machine!(
    /// Takes `one` order </script>.
    pub struct Shop {
        pub stock: u32,
    }

    pub enum ShopEvent {
        /// Order | "注文" <b>now</b>.
        #[serde(rename = "ORDER")]
        Order {
            /// How many.
            count: u8,
            notes: Vec<String>,
        },
        #[host]
        Confirm,
    }

    #[initial]
    fn Browsing() {
        match event {
            Order { count, .. } if count == 0 || u32::from(count) <= ctx.stock => Ordered,
        }
    }

    fn Ordered() {
        match event {
            Confirm => Shipped,
        }
    }

    #[terminal]
    #[only_after(Confirm)]
    fn Shipped();
);

#[test]
fn the_page_has_each_tools_name_description_and_exact_schema() {
    let (page, tools) = (Machine::<Shop>::markdown(), ShopEvent::tools());
    assert_eq!(tools.len(), 1);
    for expected in [
        &format!("### `{}`", tools[0].name()),
        &format!("```json\n{:#}\n```", tools[0].parameters()),
        r#"Order \| \"注文\" \<b\>now\</b\>."#,
        "| `count` | `u8` | How many. |",
        "| `notes` | `Vec<String>` |",
        r"<code>count == 0 \|\| u32::from(count) \<= ctx.stock</code>",
        "Every entry into `Shipped` needs a new `Confirm`.",
    ] {
        assert!(page.contains(expected), "{expected}\n{page}");
    }
}
