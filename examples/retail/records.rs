//! What the shop knows of its customers, orders and products.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub name: Name,
    pub address: Address,
    pub email: String,
    pub payment_methods: BTreeMap<String, PaymentMethod>,
    pub orders: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Name {
    pub first_name: String,
    pub last_name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub address1: String,
    pub address2: String,
    pub city: String,
    pub state: String,
    pub country: String,
    pub zip: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "source", rename_all = "snake_case")]
pub enum PaymentMethod {
    GiftCard { balance: f64 },
    CreditCard { brand: String, last_four: String },
    Paypal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub status: Status,
    pub address: Address,
    pub items: Vec<Item>,
    pub payment_history: Vec<Payment>,
    #[serde(default)]
    pub fulfillments: Vec<serde_json::Value>,
    /// What the customer has asked of the warehouse.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    ItemsModified,
    Processed,
    Delivered,
    Cancelled,
    ReturnRequested,
    ExchangeRequested,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub name: String,
    pub product_id: String,
    pub item_id: String,
    pub price: f64,
    pub options: BTreeMap<String, String>,
}

/// A refund has a negative amount.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Payment {
    pub amount: f64,
    pub payment_method_id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Product {
    pub name: String,
    pub variants: BTreeMap<String, Variant>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub options: BTreeMap<String, String>,
    pub available: bool,
    pub price: f64,
}

pub fn to_the_cent(dollars: f64) -> f64 {
    (dollars * 100.0).round() / 100.0
}

impl Order {
    pub fn total(&self) -> f64 {
        to_the_cent(self.items.iter().map(|item| item.price).sum())
    }

    /// The method that it is paid with now.
    pub fn paid_with(&self) -> Option<&str> {
        let last = self.payment_history.iter().rfind(|it| it.amount > 0.0);
        last.map(|payment| &*payment.payment_method_id)
    }

    /// Where these items are in it. `None` if there are none, or it has fewer of one than are named.
    pub fn places(&self, item_ids: &[String]) -> Option<Vec<usize>> {
        let mut places = Vec::new();
        for id in item_ids {
            let is_next = |at: &usize| self.items[*at].item_id == *id && !places.contains(at);
            places.push((0..self.items.len()).find(is_next)?);
        }
        Some(places).filter(|places| !places.is_empty())
    }
}
