//! Writes users' text into Markdown and Mermaid so that it stays text, on one line.

use super::words::one_line;

/// Text in a Mermaid label. Too much has a meaning there to list it, so this lists what has none.
pub(super) fn mermaid(text: &str) -> String {
    let mut out = String::new();
    for it in one_line(text).chars() {
        // Mermaid takes any line with `direction LR` in it for that statement.
        let follows_keyword = it == ' ' && out.to_ascii_lowercase().ends_with("direction");
        let emphasises = it == '_' && !out.ends_with(char::is_alphanumeric);
        if (it.is_alphanumeric() || " _.,()=!/?".contains(it)) && !follows_keyword && !emphasises {
            out.push(it);
        } else {
            out += &format!("#{};", u32::from(it));
        }
    }
    out
}

/// Text in Markdown, at any place on a line.
fn plain(text: &str) -> String {
    let mut out = String::new();
    let mut chars = text.chars().peekable();
    let mut only_digits = true;
    while let Some(it) = chars.next() {
        let next = chars.peek().copied();
        let has_meaning = match it {
            // These make lists and headings at the start of a line. The first two also make
            // dashes and ellipses when repeated.
            '-' | '.' => only_digits || next == Some(it),
            '+' | '#' | ')' | '=' => only_digits,
            ':' => next == Some('/'),
            _ => "\\`*_[]<>|~&$\"'{@".contains(it),
        };
        only_digits &= it.is_ascii_digit();
        if has_meaning {
            out.push('\\');
        }
        out.push(it);
    }
    out
}

/// Code in a Markdown table.
pub(super) fn code(text: &str) -> String {
    let text = one_line(text);
    if text.is_empty() || text.contains(['`', '\\', '|']) {
        format!("<code>{}</code>", plain(&text))
    } else {
        format!("`{text}`")
    }
}

/// A doc comment or a reason in Markdown. Its code spans are kept, and all else is text.
pub(super) fn prose(text: &str) -> String {
    let text = one_line(text);
    let pieces: Vec<_> = text.split('`').collect();
    if pieces.len() % 2 == 0 || text.contains("``") {
        return plain(&text);
    }
    let pieces = pieces.iter().enumerate();
    pieces
        .map(|(index, it)| if index % 2 == 0 { plain(it) } else { code(it) })
        .collect()
}

/// A Rust type in Markdown, with an intra-doc link on each path that is sure to name a type.
pub(super) fn linked_type(ty: &str) -> String {
    const PRIMITIVES: [&str; 17] = [
        "bool", "char", "str", "f32", "f64", "i8", "i16", "i32", "i64", "i128", "isize", "u8",
        "u16", "u32", "u64", "u128", "usize",
    ];
    let ty = one_line(ty).replace(" :: ", "::");
    // Macros, qualified paths, blocks and literals hold names that only the compiler can sort out.
    if ty.contains(['!', '{', '"']) || ty.contains(">::") || ty.contains("Self") {
        return code(&ty);
    }
    let in_path = |it: char| it.is_alphanumeric() || matches!(it, '_' | ':' | '\'' | '#' | '$');
    let (mut out, mut rest) = ("<code>".to_owned(), &ty[..]);
    while !rest.is_empty() {
        let (word, after) = rest.split_at(rest.find(|it| !in_path(it)).unwrap_or(rest.len()));
        let (gap, after) = after.split_at(after.find(in_path).unwrap_or(after.len()));
        let name = word.rsplit("::").next().unwrap_or(word);
        // A name in capitals may be a constant, and one before `=` is an associated type.
        let is_type = name.starts_with(char::is_uppercase)
            && name.contains(char::is_lowercase)
            && !word.contains(['\'', '#', '$'])
            && !word.starts_with('_')
            && !name.contains(':')
            && !gap.trim_start().starts_with('=');
        out += &match (PRIMITIVES.contains(&word), is_type) {
            (true, _) => format!("[{word}](prim@{word})"),
            (_, true) => format!("[{}](type@{word})", plain(word)),
            _ => plain(word),
        };
        out += &plain(gap);
        rest = after;
    }
    out + "</code>"
}
