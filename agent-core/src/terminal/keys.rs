//! What the user types.

use std::io::{BufRead, stdin};

use futures::StreamExt;
use futures::stream::{BoxStream, unfold};
use tokio::sync::mpsc;

pub(super) enum Key {
    Line(String),
    Interrupt,
}

/// The lines of standard input, and Ctrl-C if a person is typing.
pub(super) fn from_stdin(is_live: bool) -> BoxStream<'static, Key> {
    let (sender, lines) = mpsc::channel(1);
    // A read cannot be cancelled, and on one of tokio's threads it would keep the program from ending.
    std::thread::spawn(move || {
        let mut lines = stdin().lock().split(b'\n').map_while(Result::ok);
        lines.try_for_each(|line| {
            sender
                .blocking_send(String::from_utf8_lossy(&line).into())
                .ok()
        })
    });
    let next = move |mut lines: mpsc::Receiver<String>| async move {
        let key = tokio::select! {
            line = lines.recv() => Key::Line(line?),
            Ok(()) = async { tokio::signal::ctrl_c().await }, if is_live => Key::Interrupt,
        };
        Some((key, lines))
    };
    unfold(lines, next).fuse().boxed()
}
