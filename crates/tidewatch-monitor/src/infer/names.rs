//! What the names of fields and events suggest. A name only weighs a proposal, and never decides an outcome.
//!
//! Each list has words between spaces. One that ends in `*` is a prefix, and a Chinese or Japanese one may be any part of a name.

use std::cell::OnceCell;

pub(super) const ID: &str = "id key no nr num number ref reference uuid guid code identifier pk sn nummer numero número \
    号 编码 番号";
/// Things that start and end.
pub(super) const CASE: &str = "order case ticket issue incident invoice job task run build pipeline request trip ride \
    rental booking shipment tracking parcel claim application transaction txn trace correlation session conversation \
    complaint encounter flight unique pid pedido commande bestell* auftrag* 订单 工单 运单 单号 任务 注文";
/// Things that keep sending.
pub(super) const SENDER: &str = "device dev deveui eui sensor meter station host hostname entity gateway node topic \
    vehicle truck bus bike machine asset mac imei mmsi icao serial instance server service monitor probe turbine \
    inverter tracker beacon thing ean mpan job check gerät* zähler* capteur 设备 传感器 表号 站 主机 车";
/// Things that a case only refers to.
pub(super) const PARTY: &str = "customer user client account buyer seller vendor assignee reporter requester owner agent \
    author actor resource member email phone zip postal product sku item lineitem line parent project location \
    cliente kunde* 用户 客户 买家 会员 商品 手机";
pub(super) const TYPE: &str = "type kind event status state action activity step stage phase transition op operation \
    what concept estado statut 类型 状态 事件 操作 环节";
/// Fields that describe a record, and identify nothing.
pub(super) const FLAG: &str = "type kind status state quality flag level severity priority category result method \
    unit units uom currency mode direction version firmware metric measurement parameter variable field qos retain \
    protocol year month week weekday day hour minute season 类型 状态 质量 单位 级别";
/// Words that make a flag of any name, even of `status_id`.
pub(super) const QUALIFIER: &str = "is has status type quality error profile";
/// Things that count their own cases.
pub(super) const SCOPE: &str = "tenant shop store org organization company project repo repository host 店铺";
pub(super) const LOG_MESSAGE: &str = "msg message log text";
pub(super) const CART: &str = "cart basket addtocart 加购 购物车";
pub(super) const PURCHASE: &str = "purchase purchased buy order transaction 购买 下单";
pub(super) const FIRST_REPLY: &str = "first fr response respond* reply 响应";
pub(super) const MEASUREMENT: &str = "amount cents total price cost fee qty quantity count value val reading temp \
    temperature humidity pressure speed voltage power energy battery rssi snr lat latitude lon lng longitude \
    duration elapsed latency size bytes length weight distance score rating age seq sequence counter cnt port \
    memory wh kwh kw ms seconds percent pct 金额 数量 价 温度 湿度 电量 值";
pub(super) const TIME: &str = "at on ts tst dt time timestamp date datetime when epoch utc seen datum zeit* fecha data \
    时间 日期 日時";
pub(super) const LAST_SEEN: &str = "last latest seen heartbeat 最后 最近";
/// Ends that a failure is no form of: an order whose payment failed is still unpaid.
pub(super) const HANDOVER: &str = "pay paid payment deliver* ship* fulfil* 支付 付款 签收 发货 送达";
/// The start of the work itself, and its end. They belong together, even if the case was created earlier.
pub(super) const WORK: &str = "start* begin* began launch* pickup end ended finish* stop* dropoff 开始 结束";

/// The time of a record's last change.
pub(super) const CHANGE: &str = "update* modif* chang* edit* last geändert actualiz* atualiz* 更新 修改";
pub(super) const NEGATION: &str = "not no never cannot unable without nicht kein keine pas non não";

/// What a time field or a type of event stands for. A weight, up to 1, says how surely.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Start(f64),
    End(f64),
    Reopen,
    Cancel,
    Failure,
    Due,
    /// A time that is no step of a case, such as that of its last change.
    Other,
    Unknown,
}

impl Role {
    /// A word that can only be a start, such as `created`.
    pub(super) const CLEAR_START: Self = Self::Start(1.0);
    /// A word that can only be an end, such as `finished`.
    pub(super) const CLEAR_END: Self = Self::End(1.0);
    /// A word such as `shipped`, which is an end unless the input has a clearer one.
    pub(super) const LIKELY_END: Self = Self::End(0.68);
}

/// The first group with a word in the name decides. Within a group, the word that comes last in the name does. So
/// `payment_failed` is a failure, `payment_created` a start and `order_paid` an end.
const ROLES: [&[(Role, &str)]; 7] = [
    &[(Role::Other, CHANGE)],
    &[(
        Role::Due,
        "due deadline promis* estimat* expect* sched schedule scheduled planned target required sla eta expir* limit until timeout \
         fällig* échéance previst* 截止 预计 承诺 计划 期限 超时",
    )],
    &[
        (
            Role::Other,
            "view* sync* seen latest export* ingest* etl birth* dob period interval trial refund* 退款",
        ),
        (Role::Reopen, "reopen* 重开 重新打开"),
        (Role::Cancel, "cancel* abort* void* withdraw* storn* annul* 取消 撤销 作废 交易关闭 キャンセル"),
        (Role::Failure, "fail* error* reject* declin* denied killed crash* bounce* 失败 拒绝 驳回"),
    ],
    &[(Role::Start(0.8), "pending awaiting waiting unpaid 待 未")],
    &[
        (
            Role::CLEAR_START,
            "new creat* start* open opened begin* began placed ordered purchased submit* submission requested \
             reported raised queued enqueued launch* pickup depart* admit* admission checkin issued booked filed \
             initiated triggered firing erstellt* angelegt créé* création cread* criad* criação apertura abertura \
             inicio início début 创建 下单 开始 提交 申请 受理 新建 作成 開始",
        ),
        (
            Role::CLEAR_END,
            "end ended pay paid complet* done finish* success* succeed* delivered fulfil* resolv* resolution solve* \
             stop* dropoff disch* settled bezahlt geliefert erledigt abgeschlossen ende livré* payé* résolu* \
             terminé* fin fim entregad* entregue pagad* pago resuelt* 支付 付款 完成 结束 签收 收货 送达 解决 办结 成功 完了 終了",
        ),
        (
            Role::LIKELY_END,
            "close* closure merged ship shipped dispatched arriv* returned cleared answered replied responded \
             geschlossen fermé* clôture* cierre cerrad* fechamento 关闭 发货 回复",
        ),
        (
            Role::End(0.45),
            "approv* assigned accepted confirm* ack acked acknowledg* processed captured 审核 确认",
        ),
    ],
    &[(
        Role::End(0.65),
        "payment delivery deliver shipping response reply answer return checkout clear release* entrega pagamento \
         livraison liefer* zahlung*",
    )],
    &[
        (
            Role::Start(0.8),
            "order purchase request received sent invoice booking insert* register* running inbound incoming question \
             customer down offline alarm login logon pedido compra commande bestell* 注文",
        ),
        (Role::End(0.6), "outbound outgoing agent online recovered logout logoff"),
    ],
];

/// A name, split into words in lower case: `orderID`, `order_id` and `orderid` are all `order` and `id`.
#[derive(Default)]
pub(super) struct Words(Vec<String>, OnceCell<Role>);

impl Words {
    pub(super) fn of(name: &str) -> Self {
        let (letters, mut spaced) = (Vec::from_iter(name.chars()), String::new());
        for (at, &letter) in letters.iter().enumerate() {
            let before = at.checked_sub(1).map_or(' ', |at| letters[at]);
            let is_before_lower = letters.get(at + 1).is_some_and(|it| it.is_lowercase());
            let begins_word = letter.is_uppercase() && (before.is_lowercase() || is_before_lower);
            spaced.extend((begins_word || is_ideograph(letter) != is_ideograph(before)).then_some(' '));
            spaced.extend(if letter.is_alphabetic() { letter } else { ' ' }.to_lowercase());
        }
        let spaced = ["check in", "pick up", "drop off"].iter().fold(spaced, |spaced, phrase| {
            spaced.replace("  ", " ").replace(&format!("{phrase} "), &format!("{} ", phrase.replace(' ', "")))
        });
        Self(
            spaced
                .split_whitespace()
                .flat_map(split_run_on)
                .filter(|it| !it.is_empty())
                .map(String::from)
                .collect(),
            OnceCell::new(),
        )
    }

    pub(super) fn has(&self, list: &str) -> bool {
        self.last_place(list).is_some()
    }

    pub(super) fn ends_with(&self, list: &str) -> bool {
        self.last_place(list).is_some_and(|(word, _)| word + 1 == self.0.len())
    }

    pub(super) fn is_only(&self, list: &str) -> bool {
        self.0.len() == 1 && self.has(list)
    }

    pub(super) fn role(&self) -> Role {
        // By itself, `up` ends an outage. In `follow_up` it says nothing.
        *self.1.get_or_init(|| if self.is_only("up") { Role::End(0.6) } else { self.role_among(&ROLES) })
    }

    /// Whether the name is about something in `list`, and not in `other`. `customer_order_id` is about an order.
    pub(super) fn is_about(&self, list: &str, other: &str) -> bool {
        self.last_place(list) > self.last_place(other)
    }

    /// Whether it says that an end has not come, as `not delivered` does and `delivered, no signature` does not.
    pub(super) fn denies_an_end(&self) -> bool {
        let is_end = |words: &Self| matches!(words.role(), Role::End(_));
        let before = |(at, _)| Self(self.0[..at].to_vec(), OnceCell::new());
        is_end(self) && self.last_place(NEGATION).map(before).is_some_and(|it| !is_end(&it))
    }

    /// For a deadline, the step that it is for.
    pub(super) fn role_beside_due(&self) -> Role {
        self.role_among(&ROLES[2..])
    }

    fn role_among(&self, groups: &[&[(Role, &str)]]) -> Role {
        let last_of = |group: &&[(Role, &str)]| {
            let found = group.iter().filter_map(|&(role, list)| Some((self.last_place(list)?, role)));
            found.max_by_key(|&(place, _)| place).map(|(_, role)| role)
        };
        groups.iter().find_map(last_of).unwrap_or(Role::Unknown)
    }

    /// The last word that is in the list, and where in that word the match begins.
    fn last_place(&self, list: &str) -> Option<(usize, usize)> {
        let find = |word: &str, entry: &str| match entry.strip_suffix('*') {
            Some(prefix) => word.starts_with(prefix).then_some(0),
            None if entry.starts_with(is_ideograph) => word.rfind(entry),
            None => (word == entry).then_some(0),
        };
        let mut words = self.0.iter().enumerate().rev();
        words.find_map(|(at, word)| Some((at, list.split(' ').filter_map(|it| find(word, it)).max()?)))
    }
}

fn is_ideograph(letter: char) -> bool {
    letter >= '\u{3040}'
}

/// Splits `duedate`, `dateclosed` or `deviceid` in two.
fn split_run_on(word: &str) -> [&str; 2] {
    let is_whole = ["timestamp", "datetime", "timeout"].contains(&word);
    // These only seem to end in `date` or `id`.
    let has_whole_end =
        ["update", "paid", "valid", "void", "guid", "uuid"].iter().any(|it| word.ends_with(it));
    let suffix = ["timestamp", "datetime", "date", "time", "datum", "id", "number", "nummer"]
        .iter()
        .find_map(|suffix| word.strip_suffix(suffix).map(str::len).filter(|&at| at >= 3));
    let prefix =
        ["date", "time", "last"].iter().find(|it| word.starts_with(*it) && word.len() >= it.len() + 3);
    let at = prefix.map(|it| it.len()).or(suffix.filter(|_| !has_whole_end)).filter(|_| !is_whole);
    word.split_at(at.unwrap_or(0)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_telling_word_gives_the_role() {
        for (name, role) in [
            ("order_paid", Role::CLEAR_END),
            ("payment_intent.created", Role::CLEAR_START),
            ("payment_failed", Role::Failure),
            ("Resolution Action Updated Date", Role::Other),
            ("lastupdate", Role::Other),
            ("datepaid", Role::CLEAR_END),
            ("order_estimated_delivery_date", Role::Due),
            ("duedate", Role::Due),
            ("last_scheduled_at", Role::Other),
            ("DATECLOSED", Role::LIKELY_END),
            ("Drop Off Time", Role::CLEAR_END),
            ("订单付款时间", Role::CLEAR_END),
            ("待支付", Role::Start(0.8)),
            ("endpoint", Role::Unknown),
        ] {
            assert_eq!(Words::of(name).role(), role, "{name}");
        }
    }

    #[test]
    fn an_id_is_found_however_it_is_joined_on() {
        for name in ["PULocationID", "deviceid", "Issue key", "_id", "订单编号", "用户ID"] {
            assert!(Words::of(name).ends_with(ID), "{name}");
        }
        assert!(!Words::of("unpaid").has(ID));
    }
}
