//! Quotes a receiver's answer in a message. An answer may repeat the request, with its secrets.

use std::cmp::Reverse;

use percent_encoding::percent_decode_str;

use crate::Webhook;

const MAX_QUOTE_CHARS: usize = 300;
/// Shorter values are no secrets, and hiding them would garble the answer.
const MIN_SECRET_BYTES: usize = 4;
/// Shorter parts of a path are words such as `send`.
const MIN_SEGMENT_BYTES: usize = 8;

pub(crate) fn quote(body: &[u8], webhook: &Webhook) -> String {
    let text = String::from_utf8_lossy(body).replace("\\/", "/");
    one_line(secrets(webhook).iter().fold(text, |text, secret| text.replace(secret, "***")).trim())
}

/// Its start, with no character that could steer a terminal or pass for a line of ours.
pub(crate) fn one_line(text: &str) -> String {
    let start = text.chars().take(MAX_QUOTE_CHARS).map(|it| if it.is_control() { ' ' } else { it });
    start.chain(text.chars().nth(MAX_QUOTE_CHARS).map(|_| '…')).collect()
}

/// Longest first, since one may hold another.
fn secrets(webhook: &Webhook) -> Vec<String> {
    let (path, query) = (webhook.url.path(), webhook.url.query().unwrap_or_default());
    let segments = path.split('/').filter(|segment| segment.len() >= MIN_SEGMENT_BYTES);
    let parameters = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    // The last word of `Bearer 1234` is the secret.
    let headers = webhook.headers.values().filter_map(|value| value.to_str().ok());
    let headers = headers.flat_map(|value| [value, value.rsplit(' ').next().unwrap_or(value)]);
    let values = segments.chain([path]).chain(parameters).chain(headers);
    let spellings =
        |value: &str| [value.to_owned(), percent_decode_str(value).decode_utf8_lossy().into_owned()];
    let mut secrets =
        Vec::from_iter(values.flat_map(spellings).filter(|value| value.len() >= MIN_SECRET_BYTES));
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    secrets
}

#[cfg(test)]
mod tests {
    use tidewatch::connector::Secret;

    use super::*;

    #[test]
    fn an_answer_is_quoted_without_the_secrets_of_the_request() {
        let webhook = Webhook::new("https://h/robot/send/T0000SECRET?token=a%2Bb123&v=2").unwrap();
        let webhook = webhook.with_header("Authorization", Secret::new("Bearer hunter2")).unwrap();
        let body = b"can't send v2 to \\/robot\\/send\\/T0000SECRET\n(T0000SECRET, a+b123, hunter2)\x1b\n";
        assert_eq!(quote(body, &webhook), "can't send v2 to *** (***, ***, ***) ");
        assert_eq!(quote(&[b'x'; 5000], &webhook).chars().count(), MAX_QUOTE_CHARS + 1);
    }
}
