//! The shop, in memory. It does as it is told: the rules are the machine's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use agent_core::Failure;
use serde::Deserialize;

use super::account::Account;
use super::machine::RetailActors;
use super::records::{Address, Order, Payment, PaymentMethod, Product, Status, User, to_the_cent};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Records {
    pub users: BTreeMap<String, User>,
    pub orders: BTreeMap<String, Order>,
    pub products: BTreeMap<String, Product>,
}

/// Clones are the same shop.
#[derive(Clone)]
pub struct Shop(Arc<Mutex<Records>>);

fn found<T>(it: Option<T>, what: &str) -> Result<T, Failure> {
    it.ok_or_else(|| Failure::new("not_found", format!("there is no such {what}")))
}

fn is_same(typed: &str, kept: &str) -> bool {
    typed.trim().to_lowercase() == kept.to_lowercase()
}

impl Shop {
    pub fn new(records: Records) -> Self {
        Shop(Arc::new(Mutex::new(records)))
    }

    /// Two customers, with their orders.
    pub fn small() -> Self {
        Self::new(serde_json::from_str(include_str!("shop.json")).expect("shop.json fits"))
    }

    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.0.lock().expect("no change panics")
    }

    fn find_user(&self, is_it: impl Fn(&User) -> bool) -> Result<String, Failure> {
        let records = self.records();
        let user = records.users.iter().find(|(_, user)| is_it(user));
        found(user.map(|(id, _)| id.clone()), "customer")
    }

    /// Changes an order, and takes what it has charged or refunded from the gift cards.
    fn change(
        &self,
        order_id: &str,
        change: impl FnOnce(&mut Order, &BTreeMap<String, Product>) -> Option<()>,
    ) -> Result<Order, Failure> {
        let records = &mut *self.records();
        let mut order = found(records.orders.get(order_id).cloned(), "order")?;
        let earlier = order.payment_history.len();
        found(change(&mut order, &records.products), "item")?;
        let mut users = records.users.values_mut();
        let owner = found(
            users.find(|it| it.orders.iter().any(|id| id == order_id)),
            "customer",
        )?;
        for payment in &order.payment_history[earlier..] {
            let method = owner.payment_methods.get_mut(&payment.payment_method_id);
            if let Some(PaymentMethod::GiftCard { balance }) = method {
                *balance = to_the_cent(*balance - payment.amount);
            }
        }
        records.orders.insert(order_id.into(), order.clone());
        Ok(order)
    }
}

fn charge(order: &mut Order, payment_method_id: String, dollars: f64) {
    let amount = to_the_cent(dollars);
    order.payment_history.push(Payment {
        amount,
        payment_method_id,
    });
}

fn refund(order: &mut Order) -> Option<()> {
    let (method, total) = (order.paid_with()?.to_owned(), order.total());
    charge(order, method, -total);
    Some(())
}

impl RetailActors for Shop {
    async fn load_account(&self, user_id: String) -> Result<Account, Failure> {
        let records = self.records();
        let user = found(records.users.get(&user_id).cloned(), "customer")?;
        let order = |id: &String| Some((id.clone(), records.orders.get(id)?.clone()));
        let orders = BTreeMap::from_iter(user.orders.iter().filter_map(order));
        let product = |id: &String| Some((id.clone(), records.products.get(id)?.clone()));
        let items = orders.values().flat_map(|order| &order.items);
        let products = items.filter_map(|it| product(&it.product_id)).collect();
        Ok(Account {
            user,
            orders,
            products,
        })
    }

    async fn find_user_id_by_email(&self, email: String) -> Result<String, Failure> {
        self.find_user(|user| is_same(&email, &user.email))
    }

    async fn find_user_id_by_name_zip(
        &self,
        first_name: String,
        last_name: String,
        zip: String,
    ) -> Result<String, Failure> {
        self.find_user(|User { name, address, .. }| {
            is_same(&first_name, &name.first_name)
                && is_same(&last_name, &name.last_name)
                && is_same(&zip, &address.zip)
        })
    }

    async fn get_user_details(&self, user_id: String) -> Result<User, Failure> {
        found(self.records().users.get(&user_id).cloned(), "customer")
    }

    async fn get_order_details(&self, order_id: String) -> Result<Order, Failure> {
        found(self.records().orders.get(&order_id).cloned(), "order")
    }

    async fn get_product_details(&self, product_id: String) -> Result<Product, Failure> {
        found(self.records().products.get(&product_id).cloned(), "product")
    }

    async fn list_all_product_types(&self) -> BTreeMap<String, String> {
        let entry = |(id, product): (&String, &Product)| (product.name.clone(), id.clone());
        self.records().products.iter().map(entry).collect()
    }

    async fn calculate(&self, expression: String) -> Result<f64, Failure> {
        let sum = exmex::eval_str(&expression).map_err(|error| Failure::new("syntax", error));
        sum.map(to_the_cent)
    }

    async fn cancel_pending_order(
        &self,
        order_id: String,
        reason: String,
    ) -> Result<Order, Failure> {
        self.change(&order_id, |order, _| {
            (order.status, order.request) = (Status::Cancelled, Some(reason));
            refund(order)
        })
    }

    async fn modify_pending_order_address(
        &self,
        order_id: String,
        address1: String,
        address2: String,
        city: String,
        state: String,
        country: String,
        zip: String,
    ) -> Result<Order, Failure> {
        self.change(&order_id, |order, _| {
            order.address = Address {
                address1,
                address2,
                city,
                state,
                country,
                zip,
            };
            Some(())
        })
    }

    async fn modify_pending_order_payment(
        &self,
        order_id: String,
        method: String,
    ) -> Result<Order, Failure> {
        self.change(&order_id, |order, _| {
            refund(order).map(|()| charge(order, method, order.total()))
        })
    }

    async fn modify_pending_order_items(
        &self,
        order_id: String,
        old: Vec<String>,
        new: Vec<String>,
        method: String,
    ) -> Result<Order, Failure> {
        self.change(&order_id, |order, products| {
            let before = order.total();
            for (at, id) in order.places(&old)?.into_iter().zip(new) {
                let item = &mut order.items[at];
                let variant = products.get(&item.product_id)?.variants.get(&id)?.clone();
                (item.item_id, item.price, item.options) = (id, variant.price, variant.options);
            }
            order.status = Status::ItemsModified;
            charge(order, method, order.total() - before);
            Some(())
        })
    }

    async fn return_delivered_order_items(
        &self,
        order_id: String,
        items: Vec<String>,
        method: String,
    ) -> Result<Order, Failure> {
        self.change(&order_id, |order, _| {
            order.status = Status::ReturnRequested;
            order.request = Some(format!("return {items:?}, refunded to {method}"));
            Some(())
        })
    }

    async fn exchange_delivered_order_items(
        &self,
        order_id: String,
        old: Vec<String>,
        new: Vec<String>,
        method: String,
    ) -> Result<Order, Failure> {
        self.change(&order_id, |order, _| {
            order.status = Status::ExchangeRequested;
            order.request = Some(format!(
                "exchange {old:?} for {new:?}, settled with {method}"
            ));
            Some(())
        })
    }

    async fn modify_user_address(
        &self,
        user_id: String,
        address1: String,
        address2: String,
        city: String,
        state: String,
        country: String,
        zip: String,
    ) -> Result<User, Failure> {
        let mut records = self.records();
        let user = found(records.users.get_mut(&user_id), "customer")?;
        user.address = Address {
            address1,
            address2,
            city,
            state,
            country,
            zip,
        };
        Ok(user.clone())
    }
}
