//! Large machines compile and run.

include!(concat!(env!("OUT_DIR"), "/ring.rs"));
include!(concat!(env!("OUT_DIR"), "/regions.rs"));

#[test]
fn a_machine_of_a_thousand_states_goes_round() {
    let mut ring = Ring(0).start();
    for _ in 0..1999 {
        ring.send(RingEvent::Next).unwrap();
    }
    assert!(matches!(ring.state(), RingState::S999));
}

#[test]
fn twelve_regions_each_take_an_event_and_complete_together() {
    let mut wide = Wide(0).start();
    for _ in 0..3 {
        wide.send(WideEvent::Next).unwrap();
    }
    assert!(matches!(wide.state(), WideState::Waiting));
    assert_eq!(wide.context().0, (0..12).sum::<u32>());
}
