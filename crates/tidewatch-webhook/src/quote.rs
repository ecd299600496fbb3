//! Quotes a receiver's answer in a message. An answer may repeat the request, with its secrets.

use std::cmp::Reverse;

use percent_encoding::percent_decode_str;

use crate::Webhook;

const LONGEST_QUOTE_CHARS: usize = 300;
/// Shorter values are no secrets, and hiding them would garble the answer.
const SHORTEST_VALUE: usize = 4;
/// Shorter parts of a path are words such as `send`.
const SHORTEST_SEGMENT: usize = 8;

pub(crate) fn answer(body: &[u8], webhook: &Webhook) -> String {
    let text = String::from_utf8_lossy(body).replace("\\/", "/");
    one_line(secrets(webhook).iter().fold(text, |text, secret| text.replace(secret, "***")).trim())
}

/// Its start, with no character that could steer a terminal or pass for a line of ours.
pub(crate) fn one_line(text: &str) -> String {
    let start = text.chars().take(LONGEST_QUOTE_CHARS).map(|it| if it.is_control() { ' ' } else { it });
    start.chain(text.chars().nth(LONGEST_QUOTE_CHARS).map(|_| '…')).collect()
}

/// Longest first, since one may hold another.
fn secrets(webhook: &Webhook) -> Vec<String> {
    let (path, query) = (webhook.url.path(), webhook.url.query().unwrap_or_default());
    let segments = path.split('/').filter(|segment| segment.len() >= SHORTEST_SEGMENT);
    let parameters = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    // The last word of `Bearer 1234` is the secret.
    let headers = webhook.headers.values().filter_map(|value| value.to_str().ok());
    let headers = headers.flat_map(|value| [value, value.rsplit(' ').next().unwrap_or(value)]);
    let values = segments.chain([path]).chain(parameters).chain(headers);
    let spellings =
        |value: &str| [value.to_owned(), percent_decode_str(value).decode_utf8_lossy().into_owned()];
    let mut secrets =
        Vec::from_iter(values.flat_map(spellings).filter(|value| value.len() >= SHORTEST_VALUE));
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
        assert_eq!(answer(body, &webhook), "can't send v2 to *** (***, ***, ***) ");
        assert_eq!(answer(&[b'x'; 5000], &webhook).chars().count(), LONGEST_QUOTE_CHARS + 1);
    }
}
