//! The words by which people name fields and events. They only weigh a proposal, and never decide an outcome.

pub(super) const KEY: &[&str] = &[
    "id", "no", "key", "ref", "number", "order", "case", "ticket", "job", "request", "sensor", "device",
    "host", "号", "编码", "设备",
];
pub(super) const TIME: &[&str] = &["at", "ts", "time", "date", "when", "时间", "日期"];
pub(super) const TYPE: &[&str] = &[
    "type", "kind", "event", "status", "state", "action", "activity", "step", "类型", "状态", "事件", "操作",
];
pub(super) const START: &[&str] = &[
    "new", "creat", "start", "open", "begin", "place", "order", "purchas", "submit", "request", "创建",
    "下单", "开始",
];
pub(super) const END: &[&str] = &[
    "end", "ended", "pay", "payment", "paid", "complet", "done", "finish", "success", "succeed", "deliver",
    "close", "resolv", "respon", "stop", "支付", "付款", "完成", "结束", "签收",
];
pub(super) const CANCEL: &[&str] = &["cancel", "abort", "void", "取消"];
pub(super) const DUE: &[&str] = &["due", "deadline", "promis", "estimat", "expect", "截止", "预计", "承诺"];

/// Whether a name such as `orderId` or `paid_at` has one of the words. A word of four letters or more may be a prefix.
pub(super) fn has_word(name: &str, words: &[&str]) -> bool {
    let mut spaced = String::new();
    for (before, letter) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        spaced.extend((before.is_lowercase() && letter.is_uppercase()).then_some(' '));
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    words.iter().any(|word| match word.is_ascii() {
        true => spaced.split(' ').any(|part| part == *word || word.len() >= 4 && part.starts_with(word)),
        false => name.contains(word),
    })
}
