//! One customer's records, and the tests of them that the machine's guards make.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::records::{Order, PaymentMethod, Product, Status, User, to_the_cent};

/// It holds no order but this customer's, so every test fails for another's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub user: User,
    pub orders: BTreeMap<String, Order>,
    /// The products in those orders.
    pub products: BTreeMap<String, Product>,
}

impl Account {
    pub fn is(&self, order_id: &str, status: Status) -> bool {
        (self.orders.get(order_id)).is_some_and(|order| order.status == status)
    }

    /// Whether the customer has this method, with enough on it if it is a gift card.
    fn can_pay(&self, method: &str, dollars: f64) -> bool {
        match self.user.payment_methods.get(method) {
            Some(PaymentMethod::GiftCard { balance }) => *balance >= to_the_cent(dollars),
            other => other.is_some(),
        }
    }

    pub fn can_move_payment(&self, order_id: &str, method: &str) -> bool {
        (self.orders.get(order_id))
            .is_some_and(|it| it.paid_with() != Some(method) && self.can_pay(method, it.total()))
    }

    pub fn can_return(&self, order_id: &str, item_ids: &[String], method: &str) -> bool {
        let own = self.user.payment_methods.get(method);
        let is_gift_card = matches!(own, Some(PaymentMethod::GiftCard { .. }));
        self.orders.get(order_id).is_some_and(|order| {
            order.places(item_ids).is_some() && (is_gift_card || order.paid_with() == Some(method))
        })
    }

    pub fn can_swap(&self, order_id: &str, old: &[String], new: &[String], method: &str) -> bool {
        (self.price_of_swap(order_id, old, new)).is_some_and(|more| self.can_pay(method, more))
    }

    /// `None` unless each old item has a new one: an available variant of the same product.
    fn price_of_swap(&self, order_id: &str, old: &[String], new: &[String]) -> Option<f64> {
        let order = self.orders.get(order_id)?;
        let places = order.places(old).filter(|_| old.len() == new.len())?;
        let each = places.into_iter().zip(new).map(|(at, new)| {
            let item = &order.items[at];
            let variant = self.products.get(&item.product_id)?.variants.get(new)?;
            (variant.available && *new != item.item_id).then_some(variant.price - item.price)
        });
        each.sum()
    }
}
