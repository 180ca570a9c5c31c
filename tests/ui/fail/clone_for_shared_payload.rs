#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Parcel {
    grams: u32,
}

agent_core::machine!(
    struct Depot {
        weighed: Vec<Parcel>,
        shelved: Vec<Parcel>,
    }

    enum DepotEvent {
        Arrive { parcel: Parcel },
        Close,
    }

    #[initial]
    #[parallel]
    fn Open() {
        fn Weighing() {
            match event {
                Arrive { parcel } => ctx.weighed.push(parcel),
            }
        }
        fn Shelving() {
            match event {
                Arrive { parcel } => ctx.shelved.push(parcel),
                Close => Closed,
            }
        }
    }

    #[terminal]
    fn Closed();
);

fn main() {
    Depot {
        weighed: Vec::new(),
        shelved: Vec::new(),
    }
    .start()
    .send(DepotEvent::Close)
    .unwrap();
}
