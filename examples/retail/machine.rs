//! The shop's policy. No prompt holds these rules, so no customer can talk the model past them.

use std::collections::BTreeMap;

use agent_core::model::Message;
use agent_core::{Conversation, Failure, machine};

use super::account::Account;
use super::records::Status::{Delivered, Pending};
use super::records::{Order, Product, User};

const MANNERS: &str = "You are a shop's support agent. Make one call at a time. Say only what the customer or \
    a tool has told you. The customer is asked to confirm each change, so explain it before you call. An order's items can \
    be changed, returned or exchanged only once, so collect them all first, and change its address or payment before that.";

machine!(
    /// A chat with one customer.
    #[derive(Default)]
    pub struct Retail {
        pub chat: Conversation,
    }

    pub enum RetailEvent {
        /// Anyone can be a customer, so the compiler requires a confirmation for each change.
        #[host]
        #[untrusted]
        Say { text: String },
    }

    #[allow(clippy::too_many_arguments)]
    pub trait RetailActors {
        #[read_only]
        async fn load_account(&self, user_id: String) -> Result<Account, Failure>;

        /// Finds a customer's id by their email address.
        #[tool(read_only)]
        async fn find_user_id_by_email(&self, email: String) -> Result<String, Failure>;

        /// Finds a customer's id by their name and zip code.
        #[tool(read_only)]
        async fn find_user_id_by_name_zip(
            &self,
            first_name: String,
            last_name: String,
            zip: String,
        ) -> Result<String, Failure>;

        /// Reads the customer's address, payment methods and order ids.
        #[tool(read_only)]
        async fn get_user_details(&self, user_id: String) -> Result<User, Failure>;

        /// Reads an order, whose status can change at any time. Its id starts with `#`.
        #[tool(read_only, polled)]
        async fn get_order_details(&self, order_id: String) -> Result<Order, Failure>;

        /// Reads a product, with the item id of each variant.
        #[tool(read_only)]
        async fn get_product_details(&self, product_id: String) -> Result<Product, Failure>;

        /// Lists the products' names and ids.
        #[tool(read_only)]
        async fn list_all_product_types(&self) -> BTreeMap<String, String>;

        /// Works out a sum, such as `2 * (19.99 - 5)`.
        #[tool(read_only)]
        async fn calculate(&self, expression: String) -> Result<f64, Failure>;

        /// Notes a thought. It changes nothing.
        #[tool(read_only)]
        async fn think(&self, thought: String) {}

        /// Cancels a pending order, and refunds it. The reason is "no longer needed" or "ordered by mistake".
        #[tool(needs_approval, label = "Cancel {order_id} ({reason})")]
        async fn cancel_pending_order(
            &self,
            order_id: String,
            reason: String,
        ) -> Result<Order, Failure>;

        /// Sends a pending order to another address.
        #[tool(
            needs_approval,
            label = "Send {order_id} to {address1} {address2}, {city}, {state} {zip}, {country}"
        )]
        async fn modify_pending_order_address(
            &self,
            order_id: String,
            address1: String,
            address2: String,
            city: String,
            state: String,
            country: String,
            zip: String,
        ) -> Result<Order, Failure>;

        /// Pays for a pending order with another method.
        #[tool(needs_approval, label = "Pay for {order_id} with {payment_method_id}")]
        async fn modify_pending_order_payment(
            &self,
            order_id: String,
            payment_method_id: String,
        ) -> Result<Order, Failure>;

        /// Swaps items of a pending order for other variants. The order cannot be changed or cancelled afterwards.
        #[tool(
            needs_approval,
            label = "Swap {item_ids:?} for {new_item_ids:?} in {order_id}, settled with {payment_method_id}"
        )]
        async fn modify_pending_order_items(
            &self,
            order_id: String,
            item_ids: Vec<String>,
            new_item_ids: Vec<String>,
            payment_method_id: String,
        ) -> Result<Order, Failure>;

        /// Asks to return items of a delivered order.
        #[tool(
            needs_approval,
            label = "Return {item_ids:?} of {order_id}, refunded to {payment_method_id}"
        )]
        async fn return_delivered_order_items(
            &self,
            order_id: String,
            item_ids: Vec<String>,
            payment_method_id: String,
        ) -> Result<Order, Failure>;

        /// Asks to exchange items of a delivered order for other variants.
        #[tool(
            needs_approval,
            label = "Exchange {item_ids:?} for {new_item_ids:?} in {order_id}, settled with {payment_method_id}"
        )]
        async fn exchange_delivered_order_items(
            &self,
            order_id: String,
            item_ids: Vec<String>,
            new_item_ids: Vec<String>,
            payment_method_id: String,
        ) -> Result<Order, Failure>;

        /// Changes the customer's default address.
        #[tool(
            needs_approval,
            label = "Make {address1} {address2}, {city}, {state} {zip}, {country} your address"
        )]
        async fn modify_user_address(
            &self,
            user_id: String,
            address1: String,
            address2: String,
            city: String,
            state: String,
            country: String,
            zip: String,
        ) -> Result<User, Failure>;

        /// Ends the chat, and hands the customer to a person. Only for what your tools cannot do.
        #[allow(tainted_action, reason = "any customer may ask for a person")]
        #[tool(idempotent)]
        async fn transfer_to_human_agents(&self, summary: String) {}
    }

    #[initial]
    fn Open() {
        #[initial]
        fn Anonymous() {
            #[reason = "identify the customer first, by email or by name and zip code"]
            match model!(
                ctx.chat,
                "{MANNERS} First find the customer's id, even if they give it."
            ) {
                find_user_id_by_email { .. } => match run!() {
                    Ok(customer) => Known { customer },
                    Err(_) => {}
                },
                find_user_id_by_name_zip { .. } => match run!() {
                    Ok(customer) => Known { customer },
                    Err(_) => {}
                },
            }
        }

        fn Known(customer: String) {
            /// Each change comes back here, so the guards always see what it did.
            #[initial]
            fn Loading() {
                match load_account(customer.clone()).await {
                    Ok(account) => Serving { account },
                    Err(error) => Transferred {
                        summary: error.to_string(),
                    },
                }
            }

            fn Serving(account: Account) {
                #[reason = "a chat serves one customer, and this one serves {customer}"]
                match model!(ctx.chat, "{MANNERS} You serve {customer}, and nobody else.") {
                    get_product_details | list_all_product_types => run!(),
                    #[reason = "{user_id} is not this customer"]
                    get_user_details { user_id } if user_id == customer => run!(),
                    #[reason = "{order_id} is not one of this customer's orders"]
                    get_order_details { order_id } if account.orders.contains_key(&order_id) => {
                        run!()
                    }
                    #[reason = "{user_id} is not this customer"]
                    modify_user_address { user_id, .. } if user_id == customer => run!(),
                    #[reason = "it must be this customer's pending order, with its items unchanged"]
                    modify_pending_order_address { order_id, .. }
                        if account.is(&order_id, Pending) =>
                    {
                        run!()
                    }
                    #[reason = "it must be this customer's pending order, with its items unchanged, and one of the two reasons"]
                    cancel_pending_order { order_id, reason }
                        if account.is(&order_id, Pending)
                            && matches!(
                                &*reason.trim().to_lowercase(),
                                "no longer needed" | "ordered by mistake"
                            ) =>
                    {
                        match run!() {
                            _ => Loading,
                            unknown!() => Loading,
                        }
                    }
                    #[reason = "it must be this customer's pending order, with its items unchanged, and another of their methods that covers it"]
                    modify_pending_order_payment {
                        order_id,
                        payment_method_id: method,
                    } if account.is(&order_id, Pending)
                        && account.can_move_payment(&order_id, &method) =>
                    {
                        match run!() {
                            _ => Loading,
                            unknown!() => Loading,
                        }
                    }
                    #[reason = "it must be this customer's pending order, with its items unchanged; each item needs another available variant of its product; and their method must cover the difference"]
                    modify_pending_order_items {
                        order_id,
                        item_ids,
                        new_item_ids,
                        payment_method_id: method,
                    } if account.is(&order_id, Pending)
                        && account.can_swap(&order_id, &item_ids, &new_item_ids, &method) =>
                    {
                        match run!() {
                            _ => Loading,
                            unknown!() => Loading,
                        }
                    }
                    #[reason = "it must be this customer's delivered order, with no return or exchange yet; each item needs another available variant of its product; and their method must cover the difference"]
                    exchange_delivered_order_items {
                        order_id,
                        item_ids,
                        new_item_ids,
                        payment_method_id: method,
                    } if account.is(&order_id, Delivered)
                        && account.can_swap(&order_id, &item_ids, &new_item_ids, &method) =>
                    {
                        match run!() {
                            _ => Loading,
                            unknown!() => Loading,
                        }
                    }
                    #[reason = "they must be items of this customer's delivered order, with no return or exchange yet, and the refund goes to the method that paid or to their gift card"]
                    return_delivered_order_items {
                        order_id,
                        item_ids,
                        payment_method_id: method,
                    } if account.is(&order_id, Delivered)
                        && account.can_return(&order_id, &item_ids, &method) =>
                    {
                        match run!() {
                            _ => Loading,
                            unknown!() => Loading,
                        }
                    }
                }
            }
        }

        match tool {
            think => run!(),
            calculate { expression } if expression.len() <= 200 => run!(),
            transfer_to_human_agents { summary } => match run!() {
                () => Transferred { summary },
            },
        }
        match event {
            Say { text } => ctx.chat.push(Message::user(text)),
        }
    }

    #[terminal]
    fn Transferred(summary: String);
);
