//! What librdkafka says has gone wrong. Its calls return only a code, and the reason comes separately.

use std::cell::RefCell;
use std::sync::{Mutex, OnceLock, PoisonError};

use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, TopicPartitionList};
use tidewatch::{Cause, Transient};

/// librdkafka passes on only OpenSSL's words. These are for a certificate that either side refuses or misses, and for no
/// version or cipher in common.
const LASTING_TLS_WORDS: [&str; 8] = [
    "verify failed",
    "alert bad certificate",
    "alert certificate",
    "alert unknown ca",
    "alert handshake failure",
    "alert protocol version",
    "unsupported protocol",
    "wrong version number",
];

thread_local! {
    static LAST_REASON: RefCell<String> = const { RefCell::new(String::new()) };
}

/// The reason for the error that a poll on this thread has just returned.
pub(crate) fn last_reason() -> String {
    LAST_REASON.take()
}

/// A client's context, which keeps the failure that tells the most.
#[derive(Default)]
pub(crate) struct Trouble {
    /// With whether it will last.
    failure: Mutex<Option<(bool, String)>>,
    /// Why the consumer group can't be used. Reading goes on without it.
    pub(crate) group_refusal: OnceLock<Code>,
}

impl Trouble {
    /// Whether something was refused that trying again won't mend.
    pub(crate) fn is_lasting(&self) -> bool {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).as_ref().is_some_and(|failure| failure.0)
    }

    pub(crate) fn forget(&self) -> Option<(bool, String)> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Makes a failed call's error, which is [`Transient`] unless it will last.
    pub(crate) fn explain(&self, error: &KafkaError) -> Cause {
        let (code, said) = match error {
            KafkaError::Transaction(error) => (Some(error.code()), error.string()),
            _ => (
                error.rdkafka_error_code(),
                error.rdkafka_error_code().map_or(error.to_string(), |it| it.to_string()),
            ),
        };
        let has_no_transactions = matches!(error, KafkaError::Transaction(error)
            if error.is_fatal() && error.code() == Code::UnsupportedFeature);
        let own = (has_no_transactions || code.is_some_and(|code| will_last(code, &said)), said);
        match self.forget().filter(|kept| kept.0 >= own.0).unwrap_or(own) {
            (true, reason) => reason.into(),
            (false, reason) => Transient::new(reason).into(),
        }
    }

    fn note(&self, code: Code, reason: &str) {
        let (lasting, mut kept) =
            (will_last(code, reason), self.failure.lock().unwrap_or_else(PoisonError::into_inner));
        if kept.as_ref().is_none_or(|kept| lasting >= kept.0 && code != Code::AllBrokersDown) {
            *kept = Some((lasting, reason.to_owned()));
        }
    }
}

/// Says where an error happened. One that may pass stays so.
pub(crate) fn at(place: impl std::fmt::Display, cause: Cause) -> Cause {
    let message = format!("{place}: {cause}");
    if cause.is::<Transient>() { Transient::new(message).into() } else { message.into() }
}

pub(crate) fn will_last(code: Code, reason: &str) -> bool {
    match code {
        // A broker that dies during the handshake gives these codes too.
        Code::Authentication => {
            !["isconnect", "transport", "imed out"].iter().any(|words| reason.contains(words))
        }
        Code::SSL | Code::BrokerTransportFailure => {
            LASTING_TLS_WORDS.iter().any(|words| reason.contains(words))
        }
        Code::SaslAuthenticationFailed
        | Code::UnsupportedSASLMechanism
        | Code::UnsupportedForMessageFormat
        | Code::UnsupportedCompressionType
        | Code::InvalidRequiredAcks
        | Code::InvalidTimestamp
        | Code::InvalidConfig
        | Code::TopicAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed
        | Code::InvalidTransactionTimeout
        | Code::InvalidTopic
        | Code::InvalidRecord
        | Code::MessageSizeTooLarge
        | Code::MessageBatchTooLarge
        | Code::PolicyViolation
        | Code::BadCompression
        | Code::BadMessage
        | Code::NotImplemented => true,
        _ => false,
    }
}

impl ClientContext for Trouble {
    fn error(&self, error: KafkaError, reason: &str) {
        LAST_REASON.set(reason.to_owned());
        match error.rdkafka_error_code() {
            None | Some(Code::PartitionEOF) => {}
            Some(code @ Code::GroupAuthorizationFailed) => _ = self.group_refusal.set(code),
            Some(code) => self.note(code, reason),
        }
    }
}

impl ConsumerContext for Trouble {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        // A group that has members takes offsets only from them.
        if let Some(code @ (Code::GroupAuthorizationFailed | Code::UnknownMemberId | Code::InvalidGroupId)) =
            result.err().and_then(|error| error.rdkafka_error_code())
        {
            _ = self.group_refusal.set(code);
        }
    }
}

impl ProducerContext for Trouble {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        let code = result.as_ref().err().and_then(|(error, _)| error.rdkafka_error_code());
        if let Some(code) = code.filter(|&code| will_last(code, "")) {
            self.note(code, &code.to_string());
        }
    }
}
