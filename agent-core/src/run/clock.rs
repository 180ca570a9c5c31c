//! The time that inputs are stamped with, and how it is stored.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// How far the system clock may drift from the monotonic one before stamps follow it.
const MAX_DRIFT: Duration = Duration::from_secs(1);

/// The wall-clock time, counted on tokio's clock so that a test can pause and advance it.
///
/// It follows the system clock when that is set, or when the computer wakes from sleep.
pub(crate) fn now() -> SystemTime {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    static TIME_AT_ORIGIN: AtomicI64 = AtomicI64::new(0);

    let (origin, system) = (*ORIGIN, SystemTime::now());
    let instant = tokio::time::Instant::now().into_std();
    let counted_from = |at_origin| match instant.checked_duration_since(origin) {
        Some(since) => time(at_origin) + since,
        // A paused clock can stand before the origin.
        None => time(at_origin) - (origin - instant),
    };
    let mut at_origin = TIME_AT_ORIGIN.load(Relaxed);
    let counted = counted_from(at_origin);
    if (system - MAX_DRIFT..system + MAX_DRIFT).contains(&counted) {
        return counted;
    }
    // Either the system clock has jumped or tokio's is paused, which a third clock tells apart.
    let measured = nanos(SystemTime::now()) - origin.elapsed().as_nanos() as i64;
    if u128::from(measured.abs_diff(at_origin)) > MAX_DRIFT.as_nanos() {
        // Of threads that see this at once, all must go on with the same time.
        let set = TIME_AT_ORIGIN.compare_exchange(at_origin, measured, Relaxed, Relaxed);
        at_origin = set.err().unwrap_or(measured);
    }
    counted_from(at_origin)
}

/// Nanoseconds since 1970. A time after the year 2262 is stored as that year.
pub(crate) fn nanos(time: SystemTime) -> i64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    i64::try_from(since.as_nanos()).unwrap_or(i64::MAX)
}

/// The reverse of [`nanos`].
pub(crate) fn time(nanos: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(u64::try_from(nanos).unwrap_or_default())
}
