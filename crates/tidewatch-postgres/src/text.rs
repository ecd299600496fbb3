//! Rewrites text that PostgreSQL would reject.

use std::borrow::Cow;

/// JSON of this length fits `jsonb`, whatever it holds.
pub(crate) const MAX_VALUE_BYTES: usize = 16 << 20;

/// Replaces NUL with U+FFFD, and truncates to [`MAX_VALUE_BYTES`].
pub(crate) fn sanitize(text: &str) -> Cow<'_, str> {
    let text = &text[..text.floor_char_boundary(MAX_VALUE_BYTES)];
    if text.contains('\0') { text.replace('\0', "\u{FFFD}").into() } else { text.into() }
}
