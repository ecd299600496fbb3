//! Connecting: refusals, TLS and proxies.

use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::{env, fs};

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};
use openssl::{hash::MessageDigest, nid::Nid, pkey::PKey};
use tidewatch::Job;

use crate::receiver::{OK, Receiver};
use crate::{local, post, run, sink, webhook};

#[test]
fn a_receiver_that_is_down_is_waited_for() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let error = local(port).check().unwrap_err().to_string();
    assert!(error.contains("refused") && !error.contains("hush"), "{error}");

    let receiver = Arc::new(OnceLock::new());
    let late = Arc::clone(&receiver);
    let come_up = move || _ = late.get_or_init(|| Receiver::start_with(port, Some, |_| OK));
    let (outcome, notices) = run(Job::new(), 3, sink(local(port)), come_up);
    outcome.unwrap();
    assert_eq!(receiver.get().unwrap().numbers(), [0, 1, 2]);
    assert!(notices.len() == 2 && notices[0].contains("refused"), "{notices:?}");
}

#[test]
fn a_check_sends_no_request() {
    let receiver = Receiver::start(|_| OK);
    local(receiver.port).check().unwrap();
    post(1, sink(local(receiver.port)));
    assert_eq!(receiver.requests().iter().map(|request| request.connection).collect::<Vec<_>>(), [1]);
}

/// The trust store and proxies are set by the environment, so the test runs itself again with another.
#[test]
fn https_needs_a_trusted_certificate_and_only_loopback_skips_the_proxy() {
    if let Ok(origin) = env::var("TRUSTED_ORIGIN") {
        webhook(&origin).check().unwrap();
        assert!(webhook(&origin.replace("127.0.0.1", "localhost")).check().is_err());
        webhook("http://behind-the-proxy.invalid").check().unwrap();
        assert_eq!(post(1, sink(webhook("http://behind-the-proxy.invalid"))), [""; 0]);
        let feishu = run(Job::new(), 1, sink(webhook("http://open.feishu.cn")), || ()).0.unwrap_err();
        assert!(feishu.to_string().contains("no msg_type"), "{feishu}");
        return assert_eq!(post(3, sink(webhook(&origin))), [""; 0]);
    }
    let (acceptor, certificate) = self_signed();
    let receiver = Receiver::start_with(0, move |stream| acceptor.accept(stream).ok(), |_| OK);
    let origin = format!("https://127.0.0.1:{}", receiver.port);
    let error = webhook(&origin).check().unwrap_err().to_string();
    assert!(error.contains("TLS failed") && !error.contains("hush"), "{error}");

    if cfg!(target_os = "linux") {
        // The proxy answers for every host itself, so nothing leaves this machine.
        let proxy = Receiver::start(|_| "200 OK\r\n\r\n{\"code\":19002,\"msg\":\"no msg_type\"}");
        let roots = tempfile::NamedTempFile::new().unwrap();
        fs::write(&roots, certificate.to_pem().unwrap()).unwrap();
        let child = Command::new(env::current_exe().unwrap())
            .arg("https_needs_a_trusted_certificate")
            .envs([("TRUSTED_ORIGIN", origin), ("http_proxy", format!("http://127.0.0.1:{}", proxy.port))])
            .env("SSL_CERT_FILE", roots.path())
            .env_remove("NO_PROXY")
            .env_remove("no_proxy")
            .output()
            .unwrap();
        assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stdout));
        assert_eq!((receiver.numbers(), proxy.numbers()), (vec![0, 1, 2], vec![0, 0]));
    }
}

fn self_signed() -> (SslAcceptor, X509) {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
    let (mut name, mut certificate) = (X509Name::builder().unwrap(), X509::builder().unwrap());
    name.append_entry_by_text("CN", "receiver").unwrap();
    let name = name.build();
    certificate.set_version(2).unwrap();
    certificate.set_subject_name(&name).unwrap();
    certificate.set_issuer_name(&name).unwrap();
    certificate.set_pubkey(&key).unwrap();
    certificate.set_not_before(&Asn1Time::days_from_now(0).unwrap()).unwrap();
    certificate.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    let address =
        SubjectAlternativeName::new().ip("127.0.0.1").build(&certificate.x509v3_context(None, None));
    certificate.append_extension(address.unwrap()).unwrap();
    certificate.sign(&key, MessageDigest::sha256()).unwrap();
    let (certificate, mut acceptor) =
        (certificate.build(), SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap());
    acceptor.set_private_key(&key).unwrap();
    acceptor.set_certificate(&certificate).unwrap();
    (acceptor.build(), certificate)
}
